"""From queries to their scored candidates, by the route that suits each."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Sequence
from operator import add, attrgetter
from typing import NamedTuple

import numpy as np

from whyrec.arrays import Flags, Floats, Ints
from whyrec.history import History
from whyrec.score.ranking import Ranked, rounding_margin, seen_items
from whyrec.score.scoring import Query, Scorer
from whyrec.search.indices import Indices
from whyrec.search.report import HEAD, Route
from whyrec.search.shortlists import pulls_of

FEW_EXCLUDED, MAX_EXCLUDED = 2, 100
"""Excluding a list's top items pushes it deeper: onto the wide route, and then to a scan."""
MAX_DISLIKES = 5
"""More than this, or dislikes alone, turn a query too far from those that were measured."""
MAX_PASSED_OVER, MAX_FLAT_PASSED_OVER = 2_048, 192
"""The most results that an index search reads past because they are seen, excluded or hidden."""
_min_length = attrgetter("min_length")


class RetrievalRequest(NamedTuple):
    """Someone to find items for, and the items that they must not be given."""

    history: History
    query: Query
    left_out: Ints
    is_usual: bool = True
    """Whether the query is like those that the routes were measured on."""


def seekers_of(scorer: Scorer, histories: Sequence[History]) -> list[RetrievalRequest]:
    """For lists with no options."""
    return [
        RetrievalRequest(history, query, seen_items(history, scorer.blend.repeats))
        for history, query in zip(histories, scorer.queries(histories), strict=True)
    ]


def route_for(
    indices: Indices, history: History, n_excluded: int, is_usual: bool = True, deep: bool = False
) -> Route | None:
    """The route that was measured on requests like this one, if there is one."""
    report, n_met = indices.report, history.n_met
    n_disliked = len(history.items) - n_met
    if report is None or not report.routes:
        return None
    if n_excluded > MAX_EXCLUDED or n_disliked > (MAX_DISLIKES if n_met else 0):
        return None
    own = report.routes[bisect_right(report.routes, n_met, 1, key=_min_length) - 1]
    if own.is_scan:
        return None
    if is_usual and not (deep or n_disliked) and n_excluded <= FEW_EXCLUDED:
        return own
    if (other := indices.deep_route if deep else report.wide_route) is None or other.is_scan:
        return None
    # That was measured on all lengths together, and a long history may need more.
    join = add if deep else max
    return Route(
        n_indexed=join(own.n_indexed, other.n_indexed),
        n_shortlisted=join(own.n_shortlisted, other.n_shortlisted),
    )


def candidates(
    indices: Indices,
    scorer: Scorer,
    seekers: Sequence[RetrievalRequest],
    hidden: Flags,
    deep: bool = False,
) -> list[Ranked | None]:
    """For each seeker, eligible items that hold the top of their list, or None: scan.

    They have exact scores and no order. Only trained items are searched, and `hidden` has a flag
    for each of those.
    """
    if indices.report is None or not seekers:
        return [None] * len(seekers)
    if indices.is_flat:
        return [None] * len(seekers) if deep else _from_flat_index(indices, scorer, seekers, hidden)
    n_listed = len(hidden) - np.count_nonzero(indices.bundle.hidden)
    is_usual = bool(len(hidden) - np.count_nonzero(hidden) >= 0.75 * n_listed)
    routes = [
        route_for(indices, history, len(left_out) - len(history.items), is_usual and is_own, deep)
        for history, _, left_out, is_own in seekers
    ]
    found = follow(indices, routes, seekers, hidden)
    queries = [one.query for one, items in zip(seekers, found, strict=True) if items is not None]
    scores = iter(scorer.scores_of(queries, [items for items in found if items is not None]))
    return [None if items is None else Ranked(items, next(scores)) for items in found]


def follow(
    indices: Indices,
    routes: Sequence[Route | None],
    seekers: Sequence[RetrievalRequest],
    hidden: Flags,
) -> list[Ints | None]:
    """Each seeker's candidates by their route, or None where it does not yield enough."""
    found: list[Ints | None] = [None] * len(seekers)
    routed = [(row, route, seekers[row]) for row, route in enumerate(routes) if route]
    queries, left_out = [one.query for *_, one in routed], [one.left_out for *_, one in routed]
    to_search = []
    all_pulls = pulls_of(indices.shortlists, queries, left_out, hidden)
    for (row, route, _), pulls in zip(routed, all_pulls, strict=True):
        if pulls.suffice(route):
            found[row] = pulls.hardest(route.n_agreed)
        elif route.n_indexed:
            to_search.append((row, route, pulls))
        elif len(pulls.items) >= route.n_shortlisted:
            found[row] = pulls.hardest(route.n_shortlisted)
    wanted = [(seekers[row], route.n_indexed) for row, route, _ in to_search]
    results = _search(indices, wanted, hidden, MAX_PASSED_OVER)
    for (row, route, pulls), hits in zip(to_search, results, strict=True):
        if hits is not None:
            is_new = np.ones(len(hidden), bool)
            is_new[hits.items] = False
            shortlisted = pulls.among(is_new).hardest(route.n_shortlisted)
            found[row] = np.concatenate([hits.items, shortlisted])
    for row, _, seeker in routed:
        if seeker.left_out is not seeker.history.items and (items := found[row]) is not None:
            # Seen items may be eligible, and no item is on its own shortlist.
            own = np.setdiff1d(seeker.history.items, seeker.left_out)
            own = own[own < len(hidden)]
            found[row] = np.union1d(items, own[~hidden[own]])
    return found


def _search(
    indices: Indices, wanted: Sequence[tuple[RetrievalRequest, int]], hidden: Flags, max_passed: int
) -> list[Ranked | None]:
    """So many of each seeker's first eligible results in the index, if there are so many."""
    found: list[Ranked | None] = [None] * len(wanted)
    if not wanted or (index := indices.item_index) is None:
        return found
    n_hidden = int(np.count_nonzero(hidden))
    hidden_per_result = 2 * n_hidden / max(len(hidden) - n_hidden, 1)
    # A search is as slow as its deepest query, so only those of like depth share one.
    groups = defaultdict(list)
    for row, (seeker, count) in enumerate(wanted):
        n_passed = min(n_hidden, 16 + int(count * hidden_per_result)) + len(seeker.left_out)
        depth = count + min(n_passed, max_passed)
        groups[max(depth, 255).bit_length()].append((row, depth))
    # The last flag stands for any added item, and for the -1 that FAISS pads with.
    is_open = np.append(~hidden, False)
    for group in groups.values():
        vectors = np.array([wanted[row][0].query.vector for row, _ in group])
        deepest = min(max(depth for _, depth in group), index.ntotal)
        for (row, depth), scores, items in zip(group, *index.search(vectors, deepest), strict=True):
            seeker, count = wanted[row]
            is_eligible = is_open.copy()
            is_eligible.put(seeker.left_out, False, mode="clip")
            kept = is_eligible.take(items[:depth]).nonzero()[0][:count]
            if len(kept) == count:
                found[row] = Ranked(items.take(kept), scores.take(kept))
    return found


def _from_flat_index(
    indices: Indices, scorer: Scorer, seekers: Sequence[RetrievalRequest], hidden: Flags
) -> list[Ranked | None]:
    """With a flat index nothing is missed: an item below its results needs a boost to enter."""
    wanted = [(seeker, 3 * HEAD) for seeker in seekers]
    results = _search(indices, wanted, hidden, MAX_FLAT_PASSED_OVER)
    every_item, found = np.arange(len(hidden)), []
    for seeker, hits in zip(seekers, results, strict=True):
        scored = None
        if hits is not None:
            [boosts] = scorer.boosts([seeker.query], [every_item])
            if (items := _in_reach(hits, boosts, seeker.left_out, hidden)) is not None:
                products = scorer.item_embeddings.products_at(seeker.query.vector, items)
                scored = Ranked(items, boosts.take(items) + products)
        found.append(scored)
    return found


def _in_reach(hits: Ranked, boosts: Floats, left_out: Ints, hidden: Flags) -> Ints | None:
    """The eligible items that may be in the head, or None if even one with no boost may."""
    totals = hits.scores + boosts.take(hits.items)
    cut = np.partition(totals, -HEAD)[-HEAD] - rounding_margin(hits.scores)
    if (boost_needed := cut - hits.scores[-1]) <= 0:
        return None
    is_candidate = (boosts >= boost_needed) > hidden
    is_candidate[hits.items] = totals >= cut
    is_candidate[left_out[left_out < len(hidden)]] = False
    return np.flatnonzero(is_candidate)
