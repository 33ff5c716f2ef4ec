"""Finished lists: the score, with a caller's options and the live catalogue applied.

Every list is cut from one order, which does not depend on `k` or `offset`, so pages never repeat
or skip an item. The order starts with a *head* that is cheap to get: a stored list, or the best of
a search's candidates. For a page that reaches past it, a deeper search continues the order, and
then a scan of the other items.
"""

from collections.abc import Collection, Iterator, Sequence

import numpy as np

from whyrec.arrays import Flags, Floats, Ints
from whyrec.history import History
from whyrec.items.catalogue import Catalogue
from whyrec.lists.audience import find_audience
from whyrec.lists.diversity import pooled_depth, varied_page
from whyrec.lists.options import ListOptions
from whyrec.score.ranking import SCORES_PER_BATCH, Ranked, rounding_margin, seen_items, top_k
from whyrec.score.scoring import Query
from whyrec.search.candidates import Seeker, candidates, route_for
from whyrec.search.report import DEEP

__all__ = ["ListOptions", "Recommender"]

NOTHING = Ranked(np.zeros(0, np.intp), np.zeros(0, np.float32))
NARROW_SHARE = 0.25
"""Up to this share of the catalogue, gathering a filter's items is faster than a scan."""
SMALL_TABLE = 1_000_000
"""A scan of this many numbers takes about as long as a search."""
FEW_EXTRAS = 256
"""How many added or revealed items `stored` scores on the spot."""


class Recommender:
    """Lists from one snapshot of the catalogue. It is safe to share between threads."""

    def __init__(self, catalogue: Catalogue) -> None:
        self.catalogue = catalogue
        self._scorer, self._indices = catalogue.scorer, catalogue.indices
        self._n_trained, self._n_added = catalogue.n_trained, len(catalogue) - catalogue.n_trained
        hidden, bundle_hidden = catalogue.hidden[: catalogue.n_trained], catalogue.bundle.hidden
        self._hides_more = bool((hidden > bundle_hidden).any())
        # Stored lists and searches leave out what the bundle hides, so an item that an edit
        # reveals is merged in afterwards, as added items are.
        self._unsearched = hidden | bundle_hidden
        self._revealed = np.flatnonzero(hidden < bundle_hidden)
        self._n_extra = self._n_added + len(self._revealed)
        self._is_small = len(catalogue) * self._scorer.blend.width <= SMALL_TABLE

    def warm_up(self) -> None:
        """Load everything that the first requests would wait for."""
        catalogue, bundle, indices = self.catalogue, self.catalogue.bundle, self._indices
        for vocabulary in (bundle.users, bundle.items):
            vocabulary.index("")
        _ = bundle.titles, bundle.histories, catalogue.tie_order
        _ = indices.report, indices.deep_route, indices.item_index, indices.shortlists
        _ = indices.stored, indices.popular

    def check(self, options: ListOptions) -> None:
        """Raise the RequestError that a list with these options would raise."""
        for text in options.filters:
            self.catalogue.fact_filter.parse(text)

    def is_quick(self, history: History, options: ListOptions) -> bool:
        """Whether a computed list is expected to need no pass over a large table of items."""
        if self._is_small:
            return True
        if options.filters or self._n_extra > FEW_EXTRAS:
            return False
        if pooled_depth(options) > self._indices.head:
            return False
        return not len(history) or bool(route_for(self._indices, history, len(options.exclude)))

    def stored(self, user_index: int, options: ListOptions) -> Ranked | None:
        """The list of a trained user with no new feedback, or None if it takes real work."""
        if options.diversity or self._n_extra > FEW_EXTRAS:
            return None
        if (head := self._usable(self._indices.stored_list(user_index), options)) is None:
            return None
        if self._n_extra:
            history = self.catalogue.bundle.histories[user_index]
            head = self._with_extras(head, self._seekers([(history, options)])[0], options)
        return self._page(head, options) if len(head.items) >= options.depth else None

    def recommend(self, history: History, options: ListOptions) -> Ranked:
        return self.recommend_many([(history, options)])[0]

    def recommend_many(self, requests: Sequence[tuple[History, ListOptions]]) -> list[Ranked]:
        """One list for each request. Their searches and scans are shared, which is faster."""
        lists: dict[int, Ranked] = {}
        rows, heads = [], []
        for row, (history, options) in enumerate(requests):
            head = self._usable(self._indices.known_list(history), options)
            if head and len(head.items) >= pooled_depth(options) and not self._n_extra:
                lists[row] = self._page(head, options)
            else:
                rows.append(row)
                heads.append(head)
        seekers = self._seekers([requests[row] for row in rows])
        pages = self._pages(heads, seekers, [requests[row][1] for row in rows])
        lists.update(zip(rows, pages, strict=True))
        return [lists[row] for row in range(len(requests))]

    def similar(self, item: int, options: ListOptions) -> Ranked:
        """What a like of this item alone raises most, leaving popularity aside."""
        left_out = np.append(self._excluded(options), item)
        seeker = Seeker(History.of([item]), self._scorer.item_query(item), left_out, is_usual=False)
        return self.search_for([seeker], options)[0]

    def search_for(self, seekers: list[Seeker], options: ListOptions) -> list[Ranked]:
        """Lists for queries that are already made."""
        return self._pages([None] * len(seekers), seekers, [options] * len(seekers))

    def audience(self, item: int, k: int, deleted: Collection[str] = ()) -> Ranked:
        """The trained users, as indices, whose score for an item they have not met is highest."""
        return find_audience(self._indices, self._scorer, item, ListOptions(k).k, deleted)

    def why_empty(self, history: History, options: ListOptions) -> str:
        is_eligible = ~self.catalogue.hidden
        if not is_eligible.any():
            return "Every item is hidden."
        if options.filters:
            passing = self.catalogue.fact_filter.passing
            is_eligible &= passing(options.filters)
            if not is_eligible.any():
                unmatched = [text for text in options.filters if not passing((text,)).any()]
                return f"No item matches {' or '.join(map(repr, unmatched)) or 'the filters'}."
        is_eligible[self._left_out(history, options)] = False
        if n_eligible := np.count_nonzero(is_eligible):
            return f"The offset is past the end of the list, which has a length of {n_eligible:,}."
        items = "item that matches the filters" if options.filters else "item"
        return f"Every {items} has been seen{' or excluded' if options.exclude else ''}."

    def _excluded(self, options: ListOptions) -> Ints:
        indices = map(self.catalogue.index, options.exclude)
        return np.array([index for index in indices if index is not None], np.intp)

    def _left_out(self, history: History, options: ListOptions) -> Ints:
        seen = seen_items(history, self._scorer.blend.repeats or options.include_seen)
        return np.concatenate([seen, self._excluded(options)]) if options.exclude else seen

    def _seekers(self, requests: Sequence[tuple[History, ListOptions]]) -> list[Seeker]:
        queries, n_trained = self._scorer.queries([one for one, _ in requests]), self._n_trained
        return [
            Seeker(
                history,
                query,
                self._left_out(history, options),
                not self._n_added or bool(history.items.max(initial=0) < n_trained),
            )
            for (history, options), query in zip(requests, queries, strict=True)
        ]

    def _usable(self, known: Ranked | None, options: ListOptions) -> Ranked | None:
        """A list that was made with no options, as a head for these."""
        if known is None or options.include_seen:
            return None
        items, scores = self._filtered(known, options)
        if self._hides_more or options.exclude:
            is_kept = ~self.catalogue.hidden[items]
            if options.exclude:
                is_kept &= ~np.isin(items, self._excluded(options), kind="sort")
            items, scores = items[is_kept], scores[is_kept]
        depth = pooled_depth(options)
        return Ranked(items[:depth], scores[:depth])

    def _filtered(self, head: Ranked, options: ListOptions) -> Ranked:
        if not options.filters:
            return head
        is_kept = self.catalogue.fact_filter.passing(options.filters)[head.items]
        return Ranked(head.items[is_kept], head.scores[is_kept])

    def _is_worth_a_search(self, options: ListOptions) -> bool:
        """A head is filtered after the search, so it is of use only if most items pass."""
        return (
            not options.filters or self.catalogue.fact_filter.passing(options.filters).mean() > 0.5
        )

    def _pages(
        self, known: list[Ranked | None], seekers: list[Seeker], options: list[ListOptions]
    ) -> list[Ranked]:
        heads = [
            head and self._with_extras(head, seekers[row], options[row])
            for row, head in enumerate(known)
        ]
        unknown = [row for row, head in enumerate(known) if head is None]
        for row, best in self._searched(unknown, seekers, options, deep=False):
            heads[row] = best
        orders, depths = [head or NOTHING for head in heads], list(map(pooled_depth, options))
        if not (short := [row for row, one in enumerate(orders) if len(one.items) < depths[row]]):
            return list(map(self._page, orders, options))

        begun = [row for row in short if heads[row]]
        for row, best in self._searched(begun, seekers, options, deep=True):
            is_new = ~np.isin(best.items, orders[row].items, kind="sort")
            orders[row] = _joined(orders[row], Ranked(best.items[is_new], best.scores[is_new]))
        rest = [row for row in short if len(orders[row].items) < depths[row]]
        for row, items in self._contenders(rest, seekers, options, orders):
            scored = Ranked(items, self._scorer.scores(seekers[row].query, items))
            count = depths[row] - len(orders[row].items)
            orders[row] = _joined(orders[row], self._ordered(scored, count))
        pages = list(map(self._page, orders, options))
        for row in short:
            # An item that a search missed comes later in the order, but is sorted within its page.
            if not options[row].diversity:
                pages[row] = self._ordered(pages[row], options[row].k)
        return pages

    def _searched(
        self, rows: list[int], seekers: list[Seeker], options: list[ListOptions], deep: bool
    ) -> Iterator[tuple[int, Ranked]]:
        """Those of `rows` that a search serves, each with the best of its candidates."""
        rows = [row for row in rows if self._is_worth_a_search(options[row])]
        wanted, count = [seekers[row] for row in rows], DEEP if deep else self._indices.head
        found = candidates(self._indices, self._scorer, wanted, self._unsearched, deep)
        for row, scored in zip(rows, found, strict=True):
            if scored is not None:
                best = self._filtered(self._ordered(scored, count), options[row])
                yield row, self._with_extras(best, seekers[row], options[row])

    def _contenders(
        self,
        rows: list[int],
        seekers: list[Seeker],
        options: list[ListOptions],
        orders: list[Ranked],
    ) -> Iterator[tuple[int, Ints]]:
        """For each of `rows`, eligible items that hold all that its order still lacks."""
        scans = []
        for row in rows:
            is_barred = self._barred(seekers[row], options[row], orders[row])
            if np.count_nonzero(~is_barred) > NARROW_SHARE * len(is_barred):
                scans.append((row, is_barred))
            else:
                yield row, np.flatnonzero(~is_barred)
        all_scores = self._scan([seekers[row].query for row, _ in scans])
        for (row, is_barred), scores in zip(scans, all_scores, strict=True):
            scores[is_barred] = -np.inf
            yield row, _near_best(scores, pooled_depth(options[row]) - len(orders[row].items))

    def _barred(self, seeker: Seeker, options: ListOptions, head: Ranked) -> Flags:
        is_barred = self.catalogue.hidden.copy()
        if options.filters:
            is_barred |= ~self.catalogue.fact_filter.passing(options.filters)
        is_barred[seeker.left_out] = is_barred[head.items] = True
        return is_barred

    def _scan(self, queries: list[Query]) -> Iterator[Floats]:
        size = SCORES_PER_BATCH // len(self.catalogue) + 1
        for start in range(0, len(queries), size):
            yield from self._scorer.all_scores(queries[start : start + size])

    def _with_extras(self, head: Ranked, seeker: Seeker, options: ListOptions) -> Ranked:
        """The head, with added and revealed items let in where they score higher."""
        if not (self._n_extra and len(head.items)):
            return head
        n_trained, vector, added = self._n_trained, seeker.query.vector, self._scorer.keys.added
        cut = head.scores[-1] - rounding_margin(head.scores)
        is_near = np.zeros(len(self.catalogue), bool)
        is_near[n_trained:] = self.catalogue.added_ceilings(vector) >= cut
        if added is not None and np.count_nonzero(is_near) > NARROW_SHARE * len(added):
            is_near[n_trained:] = added @ vector >= cut
        is_near[self._revealed] = True
        is_near[seeker.left_out] = False
        if options.filters:
            is_near &= self.catalogue.fact_filter.passing(options.filters)
        items = np.flatnonzero(is_near > self.catalogue.hidden)
        if not len(items):
            return head
        extras = Ranked(items, self._scorer.scores(seeker.query, items))
        return self._ordered(_joined(head, extras), len(head.items))

    def _ordered(self, scored: Ranked, count: int) -> Ranked:
        best = (-scored.scores).argsort()[: count + 1]
        scores = scored.scores.take(best)
        if len(set(scores.tolist())) < len(best):
            ties = self.catalogue.tie_order[scored.items] if self._n_added else scored.items
            best = np.lexsort((ties, -scored.scores))
        return Ranked(scored.items.take(best[:count]), scores[:count])

    def _page(self, best: Ranked, options: ListOptions) -> Ranked:
        if options.diversity:
            return varied_page(self._scorer, best, options)
        page = slice(options.offset, options.depth)
        return Ranked(best.items[page], best.scores[page])


def _joined(first: Ranked, second: Ranked) -> Ranked:
    items, scores = zip(first, second, strict=True)
    return Ranked(np.concatenate(items), np.concatenate(scores))


def _near_best(scores: Floats, count: int) -> Ints:
    """The items that may be among the best once rounding, which varies by batch, is taken out."""
    best = top_k(scores, count)
    if len(best.items) < count:
        return best.items
    return np.flatnonzero(scores >= best.scores[-1] - rounding_margin(best.scores))
