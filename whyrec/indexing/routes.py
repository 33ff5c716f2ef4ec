"""Choosing how many candidates a search takes: the fewest that hold 99% of the exact top 10."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from whyrec.arrays import Ints
from whyrec.history import History
from whyrec.score.ranking import rank_exactly
from whyrec.score.scoring import DISLIKE
from whyrec.search.candidates import MAX_DISLIKES, follow, seekers_of
from whyrec.search.indices import Indices
from whyrec.search.report import DEEP, HEAD, SCAN, Route

RECALL, HEAD_RECALL, DEEP_RECALL = 0.994, 0.97, 0.99
"""To pass on a sample. `RECALL` is above 99% as the first count to pass may have been lucky."""
LENGTHS = (0, 4, 8, 16, 32, 64, 128, 256, 512)
N_SAMPLED, MIN_SAMPLED = 300, 30
NARROW = [(0, 64), (0, 96), (0, 128), (0, 192), (32, 32), (48, 32), (48, 48), (64, 48), (96, 48)]
NARROW += [(96, 64), (128, 64), (128, 96), (192, 96)]
WIDE = [(256, 128), (256, 192), (384, 192), (512, 256), (1024, 256)]
DEEPER = [(128, 128), (256, 256), (384, 384), (512, 512), (1024, 512), (2048, 1024)]
"""Counts from the index and from the shortlists, the quickest first."""
AGREEMENTS = [(0.3, 96), (0.3, 128), (0.4, 96), (0.4, 128), (0.5, 128), (0.6, 192), (0.7, 256)]
"""Overlaps past which the shortlists alone may do, and how many to take from them."""


def share_found(exact: Sequence[Ints], found: Sequence[Ints | None], k: int) -> float:
    """The share of the exact top k that is among the items found. None, a scan, finds all."""
    hits = [
        np.isin(best[:k], best if items is None else items, kind="sort")
        for best, items in zip(exact, found, strict=True)
    ]
    n_wanted = sum(map(len, hits))
    return int(sum(map(np.count_nonzero, hits))) / n_wanted if n_wanted else 1.0


def choose_routes(indices: Indices, rng: np.random.Generator) -> tuple[list[Route], Route, Route]:
    """A route for each range of history lengths, the wide one and the deep one.

    Each is measured on trained users. Their items tend to agree, which makes a search easy, so a
    route must also hold for histories of unrelated items, such as a new visitor's may be.
    """
    histories = indices.bundle.histories
    lengths = np.diff(histories.offsets)
    users = rng.permutation(len(histories))
    awkward = _with_dislikes(indices, [histories[user] for user in users[:N_SAMPLED].tolist()], rng)
    wide = _first_to_pass(indices, awkward, [], WIDE)
    routes = []
    for low, high in pairwise((*LENGTHS, 2**62)):
        in_range = users[(low <= lengths[users]) & (lengths[users] < high)][:N_SAMPLED]
        sample = [histories[user] for user in in_range.tolist()]
        if len(sample) < MIN_SAMPLED:
            sample += _made_up(indices, max(low, 2), N_SAMPLED // 3, rng)
        unrelated = at_random(indices, sample[: N_SAMPLED // 2], rng)
        route = _first_to_pass(indices, sample, unrelated, NARROW + WIDE)
        routes.append(route.model_copy(update={"min_length": low}))
    on_awkward = _Trial(indices, awkward, DEEP)
    deep = (route for route in _routes(DEEPER) if on_awkward.passes(route, DEEP_RECALL))
    return routes, wide, next(deep, SCAN)


def at_random(indices: Indices, like: list[History], rng: np.random.Generator) -> list[History]:
    """Histories as long as these. Half draw their items by popularity, and half evenly."""
    met, n_items = indices.bundle.histories.items, indices.bundle.scorer.n_items
    draws = (
        rng.choice(met if row % 2 and len(met) else n_items, max(len(history), 1))
        for row, history in enumerate(like)
    )
    return [History.of(np.unique(items).tolist()) for items in draws]


class _Trial:
    """Histories with their exact lists, to try routes on."""

    def __init__(self, indices: Indices, histories: list[History], depth: int = HEAD) -> None:
        self._indices, self._depth, bundle = indices, depth, indices.bundle
        lists = rank_exactly(bundle.scorer, histories, depth, bundle.hidden)
        self._exact = [one.items for one in lists]
        self._seekers = seekers_of(bundle.scorer, histories)

    def passes(self, route: Route, depth_recall: float) -> bool:
        """Sets the route's `recall`. A route that often gives way to a scan fails."""
        indices, seekers = self._indices, self._seekers
        found = follow(indices, [route] * len(seekers), seekers, indices.bundle.hidden)
        if sum(items is None for items in found) > len(found) // 50:
            return False
        route.recall = share_found(self._exact, found, 10)
        return (
            route.recall >= RECALL and share_found(self._exact, found, self._depth) >= depth_recall
        )


def _routes(ladder: list[tuple[int, int]]) -> list[Route]:
    return [Route(n_indexed=indexed, n_shortlisted=listed) for indexed, listed in ladder]


def _first_to_pass(
    indices: Indices, real: list[History], unrelated: list[History], ladder: list[tuple[int, int]]
) -> Route:
    on_real, on_unrelated = _Trial(indices, real), _Trial(indices, unrelated)

    def passes(route: Route) -> bool:
        return on_unrelated.passes(route, 0) and on_real.passes(route, HEAD_RECALL)

    route = next(filter(passes, _routes(ladder)), SCAN)
    if not (route.n_indexed and unrelated):
        return route
    quicker = (route.model_copy(update={"agreement": a, "n_agreed": n}) for a, n in AGREEMENTS)
    return next(filter(passes, quicker), route)


def _made_up(indices: Indices, length: int, count: int, rng: np.random.Generator) -> list[History]:
    """Histories of a length that few users have, as runs of the items that real users met."""
    items = indices.bundle.histories.items
    starts = rng.integers(max(len(items) - length, 1), size=count)
    return [History.of(np.unique(items[start : start + length]).tolist()) for start in starts]


def _with_dislikes(
    indices: Indices, histories: list[History], rng: np.random.Generator
) -> list[History]:
    """The users after disliking a few of their top items."""
    lists = rank_exactly(indices.bundle.scorer, histories, 10, indices.bundle.hidden)
    return [
        History.of(
            history.items[history.kinds != DISLIKE].tolist(),
            dislike=np.setdiff1d(
                rng.permutation(best)[: 1 + row % MAX_DISLIKES], history.items
            ).tolist(),
        )
        for row, (history, (best, _)) in enumerate(zip(histories, lists, strict=True))
    ]
