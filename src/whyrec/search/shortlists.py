"""What the shortlists of a history's items put forward."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from whyrec.arrays import Flags, Floats, Ints, scaled_rows
from whyrec.score.scoring import Query
from whyrec.search.report import RetrievalPlan


@dataclass(frozen=True)
class TopItems:
    """A row of items and scores for each user (precomputed lists) or each item (shortlists)."""

    items: Ints
    scores: Floats


class CandidateScores(NamedTuple):
    """The eligible items on a history's shortlists, and the sum of each one's scores there."""

    items: Ints
    totals: Floats
    overlap: float
    """The share of the shortlists' entries that add no such item."""

    def suffice(self, plan: RetrievalPlan) -> bool:
        """Items whose shortlists agree are much alike, so the index seldom adds to them."""
        return self.overlap > plan.agreement and len(self.items) >= plan.n_agreed

    def best(self, count: int) -> Ints:
        """Up to `count` of the best items, in no order."""
        if (n_surplus := len(self.items) - count) <= 0:
            return self.items
        return self.items.take(self.totals.argpartition(n_surplus - 1)[n_surplus:])

    def among(self, is_kept: Flags) -> "CandidateScores":
        """Only the items that are flagged in `is_kept: [n_items]`."""
        [kept] = is_kept.take(self.items).nonzero()
        return CandidateScores(self.items.take(kept), self.totals.take(kept), self.overlap)


def shortlisted_scores(
    shortlists: TopItems, queries: Sequence[Query], left_out: Sequence[Ints], hidden: Flags
) -> Iterator[CandidateScores]:
    """For each query, the items on its history's shortlists that are not left out or hidden.

    `hidden` covers the trained items. Those added since have no shortlist.
    """
    n_trained, barred = len(hidden), iter(left_out)
    rows, item_weights = [one.items for one in queries], [one.item_weights for one in queries]
    if queries and np.concatenate(rows).max(initial=0) >= n_trained:
        item_weights = [one.item_weights[one.items < n_trained] for one in queries]
        rows = [one.items[one.items < n_trained] for one in queries]
    # An item's scores add up at one of its places, with no pass over the whole catalogue.
    place_of, is_any_hidden = np.empty(n_trained + 1, np.intp), hidden.any()
    for items, scores, bounds in scaled_rows(
        shortlists.items, shortlists.scores, rows, item_weights
    ):
        places, nowhere = np.arange(len(items)), len(items)
        for start, stop in pairwise(bounds):
            own_items, own_places = items[start:stop], places[start:stop]
            place_of[own_items] = own_places
            place_of.put(next(barred), nowhere, mode="clip")
            place_of.take(own_items, out=own_places, mode="clip")
        totals: Any = np.bincount(places, scores, nowhere)[:nowhere]
        [kept] = ((totals > 0) > hidden.take(items) if is_any_hidden else totals > 0).nonzero()
        is_entry, items, totals = scores > 0, items.take(kept), totals.take(kept)
        kept_bounds = pairwise(kept.searchsorted(bounds).tolist())
        for (start, stop), (first, last) in zip(pairwise(bounds), kept_bounds, strict=True):
            overlap = 1 - (last - first) / (int(np.count_nonzero(is_entry[start:stop])) or 1)
            yield CandidateScores(items[first:last], totals[first:last], overlap)
