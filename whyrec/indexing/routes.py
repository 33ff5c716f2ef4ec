"""Choosing how many candidates a search takes: the fewest that hold 99% of the exact top 10."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from whyrec.arrays import Ints
from whyrec.history import History
from whyrec.score.ranking import rank_exactly, seen_items
from whyrec.score.scoring import DISLIKE, Scorer
from whyrec.search import HEAD, MAX_DISLIKES, SCAN, Route, Search, Seeker

RECALL, HEAD_RECALL, UNRELATED_RECALL = 0.994, 0.97, 0.98
"""To pass on a sample. `RECALL` is above 99% as the first count to pass may have been lucky."""
LENGTHS = (0, 4, 8, 16, 32, 64, 128, 256, 512)
N_SAMPLED, MIN_SAMPLED = 300, 30
NARROW = [(0, 64), (0, 128), (32, 24), (32, 32), (48, 32), (48, 48), (64, 48), (96, 48)]
NARROW += [(96, 64), (128, 64), (128, 96), (192, 96)]
WIDE = [(256, 128), (256, 192), (384, 192), (512, 256), (1024, 256)]
"""Counts from the index and from the shortlists, the quickest first."""
AGREEMENTS = [(0.3, 96), (0.3, 128), (0.4, 96), (0.4, 128), (0.5, 128), (0.6, 192), (0.7, 256)]
"""Overlaps past which the shortlists alone may do, and how many to take from them."""


def seeker_of(scorer: Scorer, history: History) -> Seeker:
    return Seeker(history, scorer.query(history), seen_items(history, scorer.blend.repeats))


def share_found(exact: Sequence[Ints], found: Sequence[Ints | None], k: int) -> float:
    """The share of the exact top k that is among the items found. None, a scan, finds all."""
    hits = [
        np.isin(best[:k], best if items is None else items, kind="sort")
        for best, items in zip(exact, found, strict=True)
    ]
    n_wanted = sum(map(len, hits))
    return sum(map(np.count_nonzero, hits)) / n_wanted if n_wanted else 1.0


def choose_routes(search: Search, rng: np.random.Generator) -> tuple[list[Route], Route]:
    """A route for each range of history lengths, and the wide one.

    Each is measured on trained users. Their items tend to agree, which makes a search easy, so a
    route must also hold for histories of unrelated items, such as a new visitor's may be.
    """
    histories = search.bundle.histories
    lengths = np.diff(histories.offsets)
    users = rng.permutation(len(histories))
    awkward = _with_dislikes(search, [histories[user] for user in users[:N_SAMPLED].tolist()], rng)
    wide = _first_to_pass(search, awkward, [], WIDE)
    routes = []
    for low, high in pairwise((*LENGTHS, 2**62)):
        in_range = users[(low <= lengths[users]) & (lengths[users] < high)][:N_SAMPLED]
        sample = [histories[user] for user in in_range.tolist()]
        if len(sample) < MIN_SAMPLED:
            sample += _made_up(search, max(low, 2), N_SAMPLED // 3, rng)
        unrelated = at_random(search, sample[: N_SAMPLED // 2], rng)
        route = _first_to_pass(search, sample, unrelated, NARROW + WIDE)
        routes.append(route.model_copy(update={"min_length": low}))
    return routes, wide


def at_random(search: Search, like: list[History], rng: np.random.Generator) -> list[History]:
    """Histories as long as these. Half draw their items by popularity, and half evenly."""
    met, n_items = search.bundle.histories.items, search.bundle.scorer.n_items
    draws = (
        rng.choice(met if row % 2 and len(met) else n_items, max(len(history), 1))
        for row, history in enumerate(like)
    )
    return [History.of(np.unique(items).tolist()) for items in draws]


class _Trial:
    def __init__(self, search: Search, histories: list[History]) -> None:
        self._search, bundle = search, search.bundle
        self._exact = [
            one.items for one in rank_exactly(bundle.scorer, histories, HEAD, bundle.hidden)
        ]
        self._seekers = [seeker_of(bundle.scorer, history) for history in histories]

    def recalls(self, route: Route) -> tuple[float, float]:
        """Of the top 10 and of the head. A route that often gives way to a scan gets zeros."""
        search, seekers = self._search, self._seekers
        found = search.follow([route] * len(seekers), seekers, search.bundle.hidden)
        if sum(items is None for items in found) > len(found) // 50:
            return 0, 0
        return share_found(self._exact, found, 10), share_found(self._exact, found, HEAD)


def _first_to_pass(
    search: Search, real: list[History], unrelated: list[History], ladder: list[tuple[int, int]]
) -> Route:
    on_real, on_unrelated = _Trial(search, real), _Trial(search, unrelated)

    def passes(route: Route) -> bool:
        if on_unrelated.recalls(route)[0] < UNRELATED_RECALL:
            return False
        route.recall, head_recall = on_real.recalls(route)
        return route.recall >= RECALL and head_recall >= HEAD_RECALL

    routes = (Route(n_indexed=indexed, n_shortlisted=listed) for indexed, listed in ladder)
    route = next(filter(passes, routes), SCAN)
    if not (route.n_indexed and unrelated):
        return route
    quicker = (route.model_copy(update={"agreement": a, "n_agreed": n}) for a, n in AGREEMENTS)
    return next(filter(passes, quicker), route)


def _made_up(search: Search, length: int, count: int, rng: np.random.Generator) -> list[History]:
    """Histories of a length that few users have, as runs of the items that real users met."""
    items = search.bundle.histories.items
    starts = rng.integers(max(len(items) - length, 1), size=count)
    return [History.of(np.unique(items[start : start + length]).tolist()) for start in starts]


def _with_dislikes(
    search: Search, histories: list[History], rng: np.random.Generator
) -> list[History]:
    """The users after disliking a few of their top items."""
    lists = rank_exactly(search.bundle.scorer, histories, 10, search.bundle.hidden)
    return [
        History.of(
            history.items[history.kinds != DISLIKE].tolist(),
            dislike=np.setdiff1d(
                rng.permutation(best)[: 1 + row % MAX_DISLIKES], history.items
            ).tolist(),
        )
        for row, (history, (best, _)) in enumerate(zip(histories, lists, strict=True))
    ]
