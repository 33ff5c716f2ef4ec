"""From queries to their scored candidates, by the plan that suits each."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Sequence
from operator import add, attrgetter
from typing import NamedTuple

import numpy as np

from whyrec.arrays import Flags, Floats, Ints
from whyrec.history import History
from whyrec.score.ranking import Ranked, rounding_margin, seen_items, top_k
from whyrec.score.scoring import Query, Scorer
from whyrec.search.indices import Indices
from whyrec.search.report import DEEP, HEAD, RetrievalPlan
from whyrec.search.shortlists import shortlisted_scores

FEW_EXCLUDED, MAX_EXCLUDED = 2, 100
"""Excluding a list's top items pushes it deeper: onto the wide plan, and then to a scan."""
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
    """Whether the query is like those that the plans were measured on."""


def plain_requests(scorer: Scorer, histories: Sequence[History]) -> list[RetrievalRequest]:
    """The requests for these histories' lists, with no options."""
    return [
        RetrievalRequest(history, query, seen_items(history, scorer.blend.repeats))
        for history, query in zip(histories, scorer.queries(histories), strict=True)
    ]


def plan_for(
    indices: Indices, history: History, n_excluded: int, is_usual: bool = True, deep: bool = False
) -> RetrievalPlan | None:
    """The plan that was measured on requests like this one, if there is one."""
    report, n_met = indices.report, history.n_met
    n_disliked = len(history.items) - n_met
    if report is None or not report.plans:
        return None
    if n_excluded > MAX_EXCLUDED or n_disliked > (MAX_DISLIKES if n_met else 0):
        return None
    own = report.plans[bisect_right(report.plans, n_met, 1, key=_min_length) - 1]
    if own.is_scan:
        return None
    if is_usual and not (deep or n_disliked) and n_excluded <= FEW_EXCLUDED:
        return own
    if (other := indices.deep_plan if deep else report.wide_plan) is None or other.is_scan:
        return None
    # That was measured on all lengths together, and a long history may need more.
    join = add if deep else max
    return RetrievalPlan(
        n_indexed=join(own.n_indexed, other.n_indexed),
        n_shortlisted=join(own.n_shortlisted, other.n_shortlisted),
    )


def candidates(
    indices: Indices,
    scorer: Scorer,
    requests: Sequence[RetrievalRequest],
    hidden: Flags,
    deep: bool = False,
) -> list[Ranked | None]:
    """For each request, eligible items that hold the top of its list, or None if it needs a scan.

    They have exact scores and no order. Only trained items are searched, and `hidden` has a flag
    for each of those.
    """
    if indices.report is None or not requests:
        return [None] * len(requests)
    if indices.is_flat and deep:
        return [None] * len(requests)
    if indices.is_flat:
        found = _from_flat_index(indices, scorer, requests, hidden)
    else:
        found = follow(indices, _plans(indices, requests, hidden, deep), requests, hidden)
        for row, (request, items) in enumerate(zip(requests, found, strict=True)):
            if items is not None and not request.is_usual:
                found[row] = np.union1d(items, _most_raised(scorer, request, hidden, deep))
    queries = [one.query for one, items in zip(requests, found, strict=True) if items is not None]
    scores = iter(scorer.scores_of(queries, [items for items in found if items is not None]))
    return [None if items is None else Ranked(items, next(scores)) for items in found]


def _most_raised(scorer: Scorer, request: RetrievalRequest, hidden: Flags, deep: bool) -> Ints:
    """The eligible items that the terms raise most. No shortlist has these for an added item."""
    scorer.add_terms([request.query], terms := np.zeros((1, scorer.n_items), np.float32))
    terms[0, request.left_out] = 0
    [raised] = ((terms[0, : len(hidden)] > 0) > hidden).nonzero()
    return raised[top_k(terms[0, raised], 3 * (DEEP if deep else HEAD)).items]


def _plans(
    indices: Indices, requests: Sequence[RetrievalRequest], hidden: Flags, deep: bool
) -> list[RetrievalPlan | None]:
    n_listed = len(hidden) - np.count_nonzero(indices.bundle.hidden)
    is_usual = bool(len(hidden) - np.count_nonzero(hidden) >= 0.75 * n_listed)
    # Shortlists still hold the items that a cut fact raised, so a request with cuts is scanned.
    return [
        None
        if query.context.without
        else plan_for(
            indices, history, len(left_out) - len(history.items), is_usual and is_own, deep
        )
        for history, query, left_out, is_own in requests
    ]


def follow(
    indices: Indices,
    plans: Sequence[RetrievalPlan | None],
    requests: Sequence[RetrievalRequest],
    hidden: Flags,
) -> list[Ints | None]:
    """Each request's candidates by its plan, or None where it does not yield enough."""
    found: list[Ints | None] = [None] * len(requests)
    planned = [(row, plan, requests[row]) for row, plan in enumerate(plans) if plan]
    queries, left_out = [one.query for *_, one in planned], [one.left_out for *_, one in planned]
    to_search = []
    all_shortlisted = shortlisted_scores(indices.shortlists, queries, left_out, hidden)
    for (row, plan, _), listed in zip(planned, all_shortlisted, strict=True):
        if listed.suffice(plan):
            found[row] = listed.best(plan.n_agreed)
        elif plan.n_indexed:
            to_search.append((row, plan, listed))
        elif len(listed.items) >= plan.n_shortlisted:
            found[row] = listed.best(plan.n_shortlisted)
    wanted = [(requests[row], plan.n_indexed) for row, plan, _ in to_search]
    results = _search(indices, wanted, hidden, MAX_PASSED_OVER)
    for (row, plan, listed), hits in zip(to_search, results, strict=True):
        if hits is not None:
            is_new = np.ones(len(hidden), bool)
            is_new[hits.items] = False
            shortlisted = listed.among(is_new).best(plan.n_shortlisted)
            found[row] = np.concatenate([hits.items, shortlisted])
    for row, _, request in planned:
        if request.left_out is not request.history.items and (items := found[row]) is not None:
            # Seen items may be eligible, and no item is on its own shortlist.
            own = np.setdiff1d(request.history.items, request.left_out)
            own = own[own < len(hidden)]
            found[row] = np.union1d(items, own[~hidden[own]])
    return found


def _search(
    indices: Indices, wanted: Sequence[tuple[RetrievalRequest, int]], hidden: Flags, max_passed: int
) -> list[Ranked | None]:
    """So many of each request's first eligible results in the index, if there are so many."""
    found: list[Ranked | None] = [None] * len(wanted)
    if not wanted or (index := indices.item_index) is None:
        return found
    n_hidden = int(np.count_nonzero(hidden))
    hidden_per_result = 2 * n_hidden / max(len(hidden) - n_hidden, 1)
    # A search is as slow as its deepest query, so only those of like depth share one.
    groups = defaultdict(list)
    for row, (request, count) in enumerate(wanted):
        n_passed = min(n_hidden, 16 + int(count * hidden_per_result)) + len(request.left_out)
        depth = count + min(n_passed, max_passed)
        groups[max(depth, 255).bit_length()].append((row, depth))
    # The last flag stands for any added item, and for the -1 that FAISS pads with.
    is_open = np.append(~hidden, False)
    for group in groups.values():
        vectors = np.array([wanted[row][0].query.vector for row, _ in group])
        deepest = min(max(depth for _, depth in group), index.ntotal)
        for (row, depth), scores, items in zip(group, *index.search(vectors, deepest), strict=True):
            request, count = wanted[row]
            is_eligible = is_open.copy()
            is_eligible.put(request.left_out, False, mode="clip")
            kept = is_eligible.take(items[:depth]).nonzero()[0][:count]
            if len(kept) == count:
                found[row] = Ranked(items.take(kept), scores.take(kept))
    return found


def _from_flat_index(
    indices: Indices, scorer: Scorer, requests: Sequence[RetrievalRequest], hidden: Flags
) -> list[Ints | None]:
    """With a flat index nothing is missed: only its terms can lift an item below the results."""
    results = _search(indices, [(one, 3 * HEAD) for one in requests], hidden, MAX_FLAT_PASSED_OVER)
    terms = np.zeros((len(requests), scorer.n_items), np.float32)
    scorer.add_terms([request.query for request in requests], terms)
    return [
        None if hits is None else _in_reach(hits, own[: len(hidden)], request.left_out, hidden)
        for request, hits, own in zip(requests, results, terms, strict=True)
    ]


def _in_reach(hits: Ranked, terms: Floats, left_out: Ints, hidden: Flags) -> Ints | None:
    """The eligible items that may be in the head, or None if even one that no term raises may."""
    totals = hits.scores + terms.take(hits.items)
    cut = np.partition(totals, -HEAD)[-HEAD] - rounding_margin(hits.scores)
    if (term_needed := cut - hits.scores[-1]) <= 0:
        return None
    is_candidate = (terms >= term_needed) > hidden
    is_candidate[hits.items] = totals >= cut
    is_candidate[left_out[left_out < len(hidden)]] = False
    return np.flatnonzero(is_candidate)
