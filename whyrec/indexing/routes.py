"""Choosing how many candidates a search takes: the fewest that hold 99% of the exact top 10."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from whyrec.arrays import Ints
from whyrec.history import History
from whyrec.ranking import rank_exactly, seen_items
from whyrec.scoring import DISLIKE, Scorer
from whyrec.search import HEAD, MAX_DISLIKES, SCAN, Route, Search, Seeker

RECALL, HEAD_RECALL = 0.994, 0.97
"""To pass on a sample: above 99% of the top 10, as the first to pass may have been lucky."""
LENGTHS = (0, 4, 8, 16, 32, 64, 128, 256, 512)
N_SAMPLED, MIN_SAMPLED = 300, 30
FROM_SHORTLISTS = [(0, 32), (0, 48), (0, 64), (0, 96), (0, 128), (0, 192), (0, 256)]
FROM_BOTH = [(64, 64), (128, 128), (256, 192), (512, 256), (1024, 256)]
"""Counts from the index and from the shortlists, the quickest first."""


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
    """A route for each range of history lengths, and the wide one, measured on trained users."""
    histories = search.bundle.histories
    lengths = np.diff(histories.offsets)
    users = rng.permutation(len(histories))
    awkward = _with_dislikes(search, [histories[user] for user in users[:N_SAMPLED].tolist()], rng)
    wide = _first_to_pass(search, awkward, FROM_BOTH[2:])
    routes = []
    for low, high in pairwise((*LENGTHS, 2**62)):
        in_range = users[(low <= lengths[users]) & (lengths[users] < high)][:N_SAMPLED]
        sample = [histories[user] for user in in_range.tolist()]
        if len(sample) < MIN_SAMPLED:
            sample += _made_up(search, max(low, 1), N_SAMPLED // 3, rng)
        route = _first_to_pass(search, sample, FROM_SHORTLISTS + FROM_BOTH)
        routes.append(route.model_copy(update={"min_length": low}))
    return routes, wide


def _first_to_pass(
    search: Search, histories: list[History], ladder: list[tuple[int, int]]
) -> Route:
    scorer, hidden = search.bundle.scorer, search.bundle.hidden
    exact = [ranked.items for ranked in rank_exactly(scorer, histories, HEAD, hidden)]
    seekers = [seeker_of(scorer, history) for history in histories]
    for n_indexed, n_shortlisted in ladder:
        route = Route(n_indexed=n_indexed, n_shortlisted=n_shortlisted)
        found = search.follow([route] * len(seekers), seekers, hidden)
        recall = share_found(exact, found, 10)
        is_seldom_scan = sum(items is None for items in found) <= len(found) // 50
        if is_seldom_scan and recall >= RECALL and share_found(exact, found, HEAD) >= HEAD_RECALL:
            return route.model_copy(update={"recall": recall})
    return SCAN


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
