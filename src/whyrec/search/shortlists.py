"""What the shortlists of a history's items put forward."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from whyrec.arrays import Flags, Floats, Ints, ItemTable, scaled_rows
from whyrec.score.scoring import Query
from whyrec.search.report import Route


@dataclass(frozen=True)
class TopItems:
    """A row of items and scores for each user (stored lists) or each item (shortlists)."""

    items: Ints
    scores: Floats


class CandidateScores(NamedTuple):
    """The eligible items on a history's shortlists, and how hard the history pulls each."""

    items: Ints
    totals: Floats
    overlap: float
    """The share of the shortlists' entries that add no such item."""

    def suffice(self, route: Route) -> bool:
        """Items whose shortlists agree share a taste, and the index seldom adds to them."""
        return self.overlap > route.agreement and len(self.items) >= route.n_agreed

    def hardest(self, count: int) -> Ints:
        """Up to `count` items, in no order."""
        if (n_surplus := len(self.items) - count) <= 0:
            return self.items
        return self.items.take(self.totals.argpartition(n_surplus - 1)[n_surplus:])

    def among(self, is_kept: Flags) -> "CandidateScores":
        [kept] = is_kept.take(self.items).nonzero()
        return CandidateScores(self.items.take(kept), self.totals.take(kept), self.overlap)


def pulls_of(
    shortlists: TopItems, queries: Sequence[Query], left_out: Sequence[Ints], hidden: Flags
) -> Iterator[CandidateScores]:
    """For each query. `hidden` covers the trained items; those added since have no shortlist."""
    n_trained, barred = len(hidden), iter(left_out)
    rows, likings = [one.items for one in queries], [one.likings for one in queries]
    if queries and np.concatenate(rows).max(initial=0) >= n_trained:
        likings = [one.likings[one.items < n_trained] for one in queries]
        rows = [one.items[one.items < n_trained] for one in queries]
    tables = ItemTable(shortlists.items), ItemTable(shortlists.scores)
    # An item's pulls add up at one of its places, with no pass over the whole catalogue.
    place_of, is_any_hidden = np.empty(n_trained + 1, np.intp), hidden.any()
    for items, pulls, bounds in scaled_rows(*tables, rows, likings):
        places, nowhere = np.arange(len(items)), len(items)
        for start, stop in pairwise(bounds):
            own_items, own_places = items[start:stop], places[start:stop]
            place_of[own_items] = own_places
            place_of.put(next(barred), nowhere, mode="clip")
            place_of.take(own_items, out=own_places, mode="clip")
        totals: Any = np.bincount(places, pulls, nowhere)[:nowhere]
        [kept] = ((totals > 0) > hidden.take(items) if is_any_hidden else totals > 0).nonzero()
        is_entry, items, totals = pulls > 0, items.take(kept), totals.take(kept)
        kept_bounds = pairwise(kept.searchsorted(bounds).tolist())
        for (start, stop), (first, last) in zip(pairwise(bounds), kept_bounds, strict=True):
            overlap = 1 - (last - first) / (int(np.count_nonzero(is_entry[start:stop])) or 1)
            yield CandidateScores(items[first:last], totals[first:last], overlap)
