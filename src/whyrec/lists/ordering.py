"""The order that a list's pages are cut from.

It does not depend on `k` or `offset`, so pages never repeat or skip an item. It starts with a
*head* that is cheap to get: a stored list, or the best of a search's candidates. For a page that
reaches past the head, a deeper search continues it, and then a scan of the other items.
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

    seeker: RetrievalRequest
    options: ListOptions
    order: Ranked = NOTHING

    @property
    def n_missing(self) -> int:
        return pooled_depth(self.options) - len(self.order.items)

    def extend(self, more: Ranked) -> None:
        self.order = _joined(self.order, more)


class Ordering:
    def __init__(self, catalogue: Catalogue) -> None:
        self._catalogue, self._scorer = catalogue, catalogue.scorer
        self._indices = catalogue.indices
        hidden, bundle_hidden = catalogue.hidden[: catalogue.n_trained], catalogue.bundle.hidden
        # Stored lists and searches leave out what the bundle hides, so an item that an edit
        # reveals is merged in afterwards, as added items are. Both are *extras*.
        self._unsearched = hidden | bundle_hidden
        self._revealed = np.flatnonzero(hidden < bundle_hidden)
        self.n_extra = catalogue.n_added + len(self._revealed)

    def pages(self, drafts: list[PartialRanking]) -> list[Ranked]:
        """The page of each draft. Their searches and scans are shared."""
        for draft in drafts if self.n_extra else ():
            draft.order = self.with_extras(draft.order, draft)
        for draft, best in self._searched([one for one in drafts if one.order is NOTHING]):
            draft.order = best
        are_short = [draft.n_missing > 0 for draft in drafts]
        if any(are_short):
            self._continue([draft for draft in drafts if draft.n_missing > 0])
        pages = [self.page(draft.order, draft.options) for draft in drafts]
        # An item that a search missed comes later in the order, but is sorted within its page.
        return [
            self._best(page, draft.options.k) if is_short and not draft.options.diversity else page
            for draft, page, is_short in zip(drafts, pages, are_short, strict=True)
        ]

    def page(self, order: Ranked, options: ListOptions) -> Ranked:
        if options.diversity:
            return varied_page(self._scorer, order, options)
        page = slice(options.offset, options.depth)
        return Ranked(order.items[page], order.scores[page])

    def with_extras(self, best: Ranked, draft: PartialRanking) -> Ranked:
        """As many items, with extras let in where they score higher."""
        if not (self.n_extra and len(best.items)):
            return best
        catalogue, query, added = (
            self._catalogue,
            draft.seeker.query,
            self._scorer.item_embeddings.added,
        )
        cut = best.scores[-1] - rounding_margin(best.scores)
        is_near = np.zeros(len(catalogue), bool)
        is_near[catalogue.n_trained :] = catalogue.added_ceilings(query.vector) >= cut
        if added is not None and np.count_nonzero(is_near) > NARROW_SHARE * len(added):
            is_near[catalogue.n_trained :] = added @ query.vector >= cut
        is_near[self._revealed] = True
        is_near[draft.seeker.left_out] = False
        if not len(items := np.flatnonzero(is_near & on_offer(catalogue, draft.options))):
            return best
        extras = Ranked(items, self._scorer.scores(query, items))
        return self._best(_joined(best, extras), len(best.items))

    def _continue(self, drafts: list[PartialRanking]) -> None:
        begun = [draft for draft in drafts if draft.order is not NOTHING]
        for draft, (items, scores) in self._searched(begun, deep=True):
            is_new = ~np.isin(items, draft.order.items, kind="sort")
            draft.extend(Ranked(items[is_new], scores[is_new]))
        for draft, items in self._contenders([one for one in drafts if one.n_missing > 0]):
            scored = Ranked(items, self._scorer.scores(draft.seeker.query, items))
            draft.extend(self._best(scored, draft.n_missing))

    def _searched(
        self, drafts: list[PartialRanking], deep: bool = False
    ) -> Iterator[tuple[PartialRanking, Ranked]]:
        """The drafts that a search serves, each with the best of its candidates."""
        drafts = [draft for draft in drafts if self._is_worth_a_search(draft.options)]
        seekers, count = [draft.seeker for draft in drafts], DEEP if deep else self._indices.head
        found = candidates(self._indices, self._scorer, seekers, self._unsearched, deep)
        for draft, scored in zip(drafts, found, strict=True):
            if scored is not None:
                best = filtered(self._catalogue, self._best(scored, count), draft.options)
                yield draft, self.with_extras(best, draft)

    def _is_worth_a_search(self, options: ListOptions) -> bool:
        if self._indices.is_flat and pooled_depth(options) > self._indices.head:
            return False  # The scan that must follow gives the same head.
        # A head is filtered after the search, so it is of use only if most items pass.
        filters = options.filters
        return not filters or self._catalogue.fact_filter.passing(filters).mean() > 0.5

    def _contenders(self, drafts: list[PartialRanking]) -> Iterator[tuple[PartialRanking, Ints]]:
        """For each draft, eligible items that hold all that its order lacks."""
        scans = []
        for draft in drafts:
            is_eligible = on_offer(self._catalogue, draft.options)
            is_eligible[draft.seeker.left_out] = is_eligible[draft.order.items] = False
            if np.count_nonzero(is_eligible) > NARROW_SHARE * len(is_eligible):
                scans.append((draft, is_eligible))
            else:
                yield draft, np.flatnonzero(is_eligible)
        size = SCORES_PER_BATCH // len(self._catalogue) + 1
        for batch in (scans[start : start + size] for start in range(0, len(scans), size)):
            all_scores = self._scorer.all_scores([draft.seeker.query for draft, _ in batch])
            for (draft, is_eligible), scores in zip(batch, all_scores, strict=True):
                scores[~is_eligible] = -np.inf
                yield draft, _near_best(scores, draft.n_missing)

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
