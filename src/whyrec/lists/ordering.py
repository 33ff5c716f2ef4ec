"""The order that a list's pages are cut from.

It does not depend on `k` or `offset`, so pages never repeat or skip an item. It starts with a
*head* that is cheap to get: a precomputed list, or the best of a search's candidates. For a
page that reaches past the head, a deeper search continues it, and then a scan of the rest.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from whyrec.arrays import Floats, Ints
from whyrec.items.catalogue import Catalogue
from whyrec.lists.diversity import pooled_depth, varied_page
from whyrec.lists.eligibility import filtered, on_offer
from whyrec.lists.options import ListOptions
from whyrec.score.ranking import SCORES_PER_BATCH, Ranked, rounding_margin
from whyrec.search.candidates import RetrievalRequest, candidates
from whyrec.search.report import DEEP

NOTHING = Ranked(np.zeros(0, np.intp), np.zeros(0, np.float32))
NARROW_SHARE = 0.25
"""Up to this share of a table's rows, gathering them is faster than a pass over it."""


@dataclass(slots=True)
class PartialRanking:
    """A request, and as much of its order as is known."""

    request: RetrievalRequest
    options: ListOptions
    order: Ranked = NOTHING

    @property
    def n_missing(self) -> int:
        return pooled_depth(self.options) - len(self.order.items)

    def extend(self, more: Ranked) -> None:
        """Continue the known order with `more`."""
        self.order = _joined(self.order, more)


class Ordering:
    """Completes partial rankings, for one snapshot of the catalogue."""

    def __init__(self, catalogue: Catalogue) -> None:
        self._catalogue, self._scorer = catalogue, catalogue.scorer
        self._indices = catalogue.indices
        hidden, bundle_hidden = catalogue.barred[: catalogue.n_trained], catalogue.bundle.hidden
        # Precomputed lists and searches leave out what the bundle hides, so an item that an edit
        # reveals is merged in afterwards, as added items are. Both are *extras*.
        self._unsearched = hidden | bundle_hidden
        self._revealed = np.flatnonzero(hidden < bundle_hidden)
        self.n_extra = catalogue.n_added + len(self._revealed)

    def pages(self, rankings: list[PartialRanking]) -> list[Ranked]:
        """The page of each ranking. Their searches and scans are shared."""
        for ranking in rankings if self.n_extra else ():
            ranking.order = self.with_extras(ranking.order, ranking)
        for ranking, best in self._searched([one for one in rankings if one.order is NOTHING]):
            ranking.order = best
        are_short = [ranking.n_missing > 0 for ranking in rankings]
        if any(are_short):
            self._continue([ranking for ranking in rankings if ranking.n_missing > 0])
        pages = [self.page(ranking.order, ranking.options) for ranking in rankings]
        # An item that a search missed comes later in the order, but is sorted within its page.
        return [
            self._best(page, ranking.options.k)
            if is_short and not ranking.options.diversity
            else page
            for ranking, page, is_short in zip(rankings, pages, are_short, strict=True)
        ]

    def page(self, order: Ranked, options: ListOptions) -> Ranked:
        """The page that `options` asks for, cut from an order that is long enough."""
        if options.diversity:
            return varied_page(self._scorer, order, options)
        page = slice(options.offset, options.depth)
        return Ranked(order.items[page], order.scores[page])

    def with_extras(self, best: Ranked, ranking: PartialRanking) -> Ranked:
        """As long a list as `best`, with added and revealed items let in by their scores."""
        if not (self.n_extra and len(best.items)):
            return best
        catalogue, query, added = (
            self._catalogue,
            ranking.request.query,
            self._scorer.item_embeddings.added,
        )
        cut = best.scores[-1] - rounding_margin(best.scores)
        is_near = np.zeros(len(catalogue), bool)
        needed = cut - self._scorer.added_terms(query)
        is_near[catalogue.n_trained :] = catalogue.added_upper_bounds(query.vector) >= needed
        if added is not None and np.count_nonzero(is_near) > NARROW_SHARE * len(added):
            is_near[catalogue.n_trained :] = added @ query.vector >= needed
        is_near[self._revealed] = True
        is_near[ranking.request.left_out] = False
        if not len(items := np.flatnonzero(is_near & on_offer(catalogue, ranking.options))):
            return best
        extras = Ranked(items, self._scorer.scores(query, items))
        return self._best(_joined(best, extras), len(best.items))

    def _continue(self, rankings: list[PartialRanking]) -> None:
        begun = [ranking for ranking in rankings if ranking.order is not NOTHING]
        for ranking, (items, scores) in self._searched(begun, deep=True):
            is_new = ~np.isin(items, ranking.order.items, kind="sort")
            ranking.extend(Ranked(items[is_new], scores[is_new]))
        for ranking, items in self._contenders([one for one in rankings if one.n_missing > 0]):
            scored = Ranked(items, self._scorer.scores(ranking.request.query, items))
            ranking.extend(self._best(scored, ranking.n_missing))

    def _searched(
        self, rankings: list[PartialRanking], deep: bool = False
    ) -> Iterator[tuple[PartialRanking, Ranked]]:
        """The rankings that a search serves, each with the best of its candidates."""
        rankings = [ranking for ranking in rankings if self._is_worth_a_search(ranking.options)]
        requests, count = (
            [ranking.request for ranking in rankings],
            DEEP if deep else self._indices.head,
        )
        found = candidates(self._indices, self._scorer, requests, self._unsearched, deep)
        for ranking, scored in zip(rankings, found, strict=True):
            if scored is not None:
                best = filtered(self._catalogue, self._best(scored, count), ranking.options)
                yield ranking, self.with_extras(best, ranking)

    def _is_worth_a_search(self, options: ListOptions) -> bool:
        if self._indices.is_flat and pooled_depth(options) > self._indices.head:
            return False  # The scan that must follow gives the same head.
        # A head is filtered after the search, so it is of use only if most items pass.
        filters = options.filters
        return not filters or self._catalogue.fact_filter.passing(filters).mean() > 0.5

    def _contenders(self, rankings: list[PartialRanking]) -> Iterator[tuple[PartialRanking, Ints]]:
        """For each ranking, eligible items that hold all that its order lacks."""
        scans = []
        for ranking in rankings:
            is_eligible = on_offer(self._catalogue, ranking.options)
            is_eligible[ranking.request.left_out] = is_eligible[ranking.order.items] = False
            if np.count_nonzero(is_eligible) > NARROW_SHARE * len(is_eligible):
                scans.append((ranking, is_eligible))
            else:
                yield ranking, np.flatnonzero(is_eligible)
        size = SCORES_PER_BATCH // len(self._catalogue) + 1
        for batch in (scans[start : start + size] for start in range(0, len(scans), size)):
            all_scores = self._scorer.all_scores([ranking.request.query for ranking, _ in batch])
            for (ranking, is_eligible), scores in zip(batch, all_scores, strict=True):
                scores[~is_eligible] = -np.inf
                yield ranking, _near_best(scores, ranking.n_missing)

    def _best(self, scored: Ranked, count: int) -> Ranked:
        best = (-scored.scores).argsort()[: count + 1]
        scores = scored.scores.take(best)
        if len(set(scores.tolist())) < len(best):
            best = np.lexsort((self._catalogue.tie_order[scored.items], -scored.scores))
        return Ranked(scored.items.take(best[:count]), scores[:count])


def _joined(first: Ranked, second: Ranked) -> Ranked:
    items, scores = zip(first, second, strict=True)
    return Ranked(np.concatenate(items), np.concatenate(scores))


def _near_best(scores: Floats, count: int) -> Ints:
    """The items that may be among the best once rounding, which varies by batch, is taken out."""
    first = max(len(scores) - count, 0)
    best = np.partition(scores, first)[first:]
    best = best[best > -np.inf]
    return np.flatnonzero(scores >= best.min(initial=np.inf) - rounding_margin(best))
