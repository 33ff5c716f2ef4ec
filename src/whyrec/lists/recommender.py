"""Finished lists: the score, with a caller's options and the live catalogue applied."""

from collections.abc import Collection, Sequence

import numpy as np

from whyrec.history import History
from whyrec.items.catalogue import Catalogue
from whyrec.lists.audience import find_audience
from whyrec.lists.diversity import pooled_depth
from whyrec.lists.eligibility import excluded, filtered, left_out
from whyrec.lists.options import ListOptions
from whyrec.lists.ordering import NOTHING, Ordering, PartialRanking
from whyrec.score.formula import EPSILON, NO_CONTEXT, Context
from whyrec.score.ranking import Ranked
from whyrec.score.scoring import Query
from whyrec.search.candidates import RetrievalRequest, plan_for

__all__ = ["ListOptions", "Recommender"]

SMALL_TABLE = 8_000_000
"""A scan of this many numbers takes about a millisecond."""
FEW_EXTRAS = 256
"""How many added or revealed items `precomputed` scores on the spot."""


class Recommender:
    """Lists from one snapshot of the catalogue. It is safe to share between threads."""

    def __init__(self, catalogue: Catalogue) -> None:
        self.catalogue = catalogue
        self._scorer, self._indices = catalogue.scorer, catalogue.indices
        self._ordering = Ordering(catalogue)
        self._n_extra = self._ordering.n_extra
        hidden = catalogue.barred[: catalogue.n_trained]
        self._hides_more = bool((hidden > catalogue.bundle.hidden).any())
        self._is_small = len(catalogue) * self._scorer.blend.width <= SMALL_TABLE

    def warm_up(self) -> None:
        """Load everything that the first requests would wait for."""
        catalogue, bundle, indices = self.catalogue, self.catalogue.bundle, self._indices
        for vocabulary in (bundle.users, bundle.items):
            vocabulary.index("")
        _ = bundle.titles, bundle.histories, catalogue.tie_order
        _ = indices.report, indices.deep_plan, indices.item_index, indices.shortlists
        _ = indices.precomputed, indices.popular

    def check(self, options: ListOptions) -> None:
        """Raise the RequestError that a list with these options would raise."""
        for text in options.filters:
            self.catalogue.fact_filter.parse(text)

    def context(self, options: ListOptions) -> Context:
        """What these options say about the score itself."""
        if not options.without:
            return NO_CONTEXT
        return Context(without=self.catalogue.resolve_facts(options.without))

    def is_quick(self, history: History, options: ListOptions) -> bool:
        """Whether a computed list is expected to need no pass over a large table of items."""
        if self._is_small:
            return True
        if options.filters or options.without or self._n_extra > FEW_EXTRAS:
            return False
        if pooled_depth(options) > self._indices.head:
            return False
        return not len(history) or bool(plan_for(self._indices, history, len(options.exclude)))

    def precomputed(self, user_index: int, options: ListOptions) -> Ranked | None:
        """The list of a trained user with no new feedback, or None if it takes real work."""
        if options.diversity or options.without or self._n_extra > FEW_EXTRAS:
            return None
        head = self._usable(self._indices.precomputed_list(user_index), options)
        if len(head.items) < options.depth:
            return None
        if self._n_extra:
            [ranking] = self._rankings(
                [(self.catalogue.bundle.histories[user_index], options, head)]
            )
            head = self._ordering.with_extras(head, ranking)
        return self._ordering.page(head, options)

    def recommend(self, history: History, options: ListOptions) -> Ranked:
        """One page of the list for a history: item indices and their exact scores."""
        return self.recommend_many([(history, options)])[0]

    def queries(self, requests: Sequence[tuple[History, ListOptions]]) -> list[Query]:
        """The query that each request's list is scored by."""
        contexts = [self.context(options) for _, options in requests]
        return self._scorer.queries([history for history, _ in requests], contexts)

    def recommend_many(
        self,
        requests: Sequence[tuple[History, ListOptions]],
        queries: Sequence[Query] | None = None,
        starts: Sequence[Ranked] | None = None,
    ) -> list[Ranked]:
        """One list for each request. Their searches and scans are shared, which is faster.

        Pass their `queries`, and shorter lists for them as `starts`, if those are known.
        """
        ready: dict[int, Ranked] = {}
        unready = {}
        for row, (history, options) in enumerate(requests):
            head = self._usable(self._indices.known_list(history), options)
            if len(head.items) >= pooled_depth(options) and not self._n_extra:
                ready[row] = self._ordering.page(head, options)
            else:  # A start would hold the extras already, and they would be merged in twice.
                head = head if starts is None or self._n_extra else starts[row]
                unready[row] = history, options, head
        known = None if queries is None else [queries[row] for row in unready]
        pages = iter(self._ordering.pages(self._rankings(list(unready.values()), known)))
        return [ready[row] if row in ready else next(pages) for row in range(len(requests))]

    def similar(self, item: int, options: ListOptions) -> Ranked:
        """What a like of this item alone raises most, plus what is like it in words and facts.

        Popularity is left aside.
        """
        barred = np.append(excluded(self.catalogue, options), item)
        query = self.similar_query(item, options)
        request = RetrievalRequest(History.of([item]), query, barred, is_usual=False)
        return self._ordering.pages([PartialRanking(request, options)])[0]

    def similar_query(self, item: int, options: ListOptions) -> Query:
        """The query that `similar` ranks by."""
        query = self._scorer.item_query(item, self.context(options))
        if (cosines := self.catalogue.content_cosines(item)) is not None:
            # The same content counts as much as the same embedding, or a typical one if more.
            own = self._scorer.item_embeddings.products_at(query.vector, np.array([item])).item()
            typical = sum(block.weights[1] for block in self._scorer.blend.blocks)
            query = query._replace(bonus=cosines * max(own, typical, EPSILON))
        return query

    def audience(self, item: int, k: int, deleted: Collection[str] = ()) -> Ranked:
        """The trained users, as indices, whose score for an item they have not met is highest."""
        return find_audience(self._indices, self._scorer, item, ListOptions(k).k, deleted)

    def _rankings(
        self,
        requests: Sequence[tuple[History, ListOptions, Ranked]],
        queries: Sequence[Query] | None = None,
    ) -> list[PartialRanking]:
        catalogue, rankings = self.catalogue, []
        if queries is None:
            queries = self.queries([request[:2] for request in requests])
        for (history, options, head), query in zip(requests, queries, strict=True):
            has_added = catalogue.n_added and history.items.max(initial=0) >= catalogue.n_trained
            request = RetrievalRequest(
                history, query, left_out(catalogue, history, options), not has_added
            )
            rankings.append(PartialRanking(request, options, head))
        return rankings

    def _usable(self, known: Ranked | None, options: ListOptions) -> Ranked:
        """A list that was made with no options, as a head for these."""
        if known is None or options.include_seen or options.without:
            return NOTHING
        items, scores = filtered(self.catalogue, known, options)
        if self._hides_more or options.exclude:
            is_kept = ~self.catalogue.barred[items]
            if options.exclude:
                is_kept &= ~np.isin(items, excluded(self.catalogue, options), kind="sort")
            items, scores = items[is_kept], scores[is_kept]
        depth = pooled_depth(options)
        return Ranked(items[:depth], scores[:depth])
