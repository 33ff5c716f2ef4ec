"""From histories to queries, and from queries to exact scores.

score = user embedding . item embedding  +  the sum of the terms
"""

from collections.abc import Mapping, Sequence
from copy import copy
from itertools import pairwise
from typing import Any, NamedTuple, Self

import numpy as np

from whyrec.arrays import Floats, Ints
from whyrec.history import History
from whyrec.score.blend import Blend
from whyrec.score.formula import (
    NO_CONTEXT,
    Context,
    HistoryBatch,
    ItemTables,
    ItemVectors,
    feedback_weights,
)
from whyrec.score.part import AddedItems
from whyrec.score.parts import TERMS, VECTOR_PARTS


class Query(NamedTuple):
    """A history, made ready to score items against."""

    vector: Floats
    """The user embedding."""
    states: dict[str, Any]
    """What each term has prepared, by the term's name."""
    items: Ints
    """The history's items."""
    item_weights: Floats
    """How much each of `items` counts, averaged over the parts. Retrieval goes by these."""
    context: Context = NO_CONTEXT
    bonus: Floats | None = None
    """`[n_items]`, added to the scores along with the terms. `/similar` puts content here."""


def part_names(blend: Blend) -> list[str]:
    """The names of the vector parts and terms that a blend uses, as `parts` registers them."""
    return [*dict.fromkeys(block.kind for block in blend.blocks), "popularity", *blend.terms]


class Scorer:
    """A trained score. `arrays` holds each part's own arrays, by the part's name."""

    def __init__(self, blend: Blend, vectors: ItemVectors, arrays: Mapping[str, Any]) -> None:
        self.blend, self.vectors, self.arrays = blend, vectors, arrays
        self.terms = self._trained_terms = {
            name: TERMS[name](arrays[name], weights, len(vectors.item_embeddings))
            for name, weights in blend.terms.items()
        }
        self._use(ItemTables(blend, vectors, None))

    def with_items(self, vectors: ItemVectors, added: AddedItems) -> Self:
        """The same score over the trained items and these, in place of any added before."""
        extended = copy(self)
        extended.terms = {name: t.with_items(added) for name, t in self._trained_terms.items()}
        extended._use(ItemTables(self.blend, self.vectors, vectors))
        return extended

    def _use(self, tables: ItemTables) -> None:
        self.tables, self.item_embeddings = tables, tables.item_embeddings
        self.n_items, self._width = len(tables.item_embeddings), self.blend.width
        self.vector_parts = [
            VECTOR_PARTS[name](self.blend, tables, self.arrays.get(name))
            for name in part_names(self.blend)
            if name not in self.terms
        ]

    def weights(self, history: History) -> Floats:
        """Each history entry's strength, faded by its age."""
        return feedback_weights(history, self.blend.fade, self.blend.session_since)

    def batch(
        self, histories: Sequence[History], contexts: Sequence[Context] | None = None
    ) -> HistoryBatch:
        """One or more histories in the form that the parts take."""
        return HistoryBatch(histories, self.blend.fade, contexts, self.blend.session_since)

    def query(self, history: History, context: Context = NO_CONTEXT) -> Query:
        """The query for one history."""
        return self.queries([history], [context])[0]

    def queries(
        self, histories: Sequence[History], contexts: Sequence[Context] | None = None
    ) -> list[Query]:
        """One query for each history, under the context in the same place."""
        if not histories:
            return []
        batch = self.batch(histories, contexts)
        users = np.zeros((len(batch), self._width), np.float32)
        for part in self.vector_parts:
            part.embed(batch, users)
        return self.queries_with(batch, users)

    def item_query(self, item: int, context: Context = NO_CONTEXT) -> Query:
        """The query whose best items are those most similar to `item`."""
        batch = self.batch([History.of([item])], [context])
        users = np.zeros((1, self._width), np.float32)
        for part in self.vector_parts:
            part.embed_item(batch, users)
        return self.queries_with(batch, users)[0]

    def queries_with(self, batch: HistoryBatch, users: Floats) -> list[Query]:
        """The queries for a batch whose user embeddings, `[n_histories, width]`, are given."""
        states = [(name, term.prepare(batch)) for name, term in self.terms.items()]
        items, weights = batch.items, batch.weights
        if batch.has_tried:
            scales = self.tables.tried_scales.take(items)
            totals = scales.sum(axis=1) + sum(term.tried for term in self.blend.terms.values())
            means = totals / max(scales.shape[1] + len(states), 1)
            weights = np.where(batch.is_tried, weights * means, weights)
        return [
            Query(
                users[row],
                {name: prepared[row] for name, prepared in states},
                items[start:stop],
                weights[start:stop],
                batch.contexts[row],
            )
            for row, (start, stop) in enumerate(pairwise(batch.bounds))
        ]

    def scores(self, query: Query, items: Ints) -> Floats:
        """The exact scores of some items. Each is the same to the last bit, whatever the others."""
        return self.scores_of([query], [items])[0]

    def scores_of(self, queries: Sequence[Query], wanted: Sequence[Ints]) -> list[Floats]:
        """`scores` for each query and its own items."""
        found = self.term_scores(queries, wanted)
        for scores, query, items in zip(found, queries, wanted, strict=True):
            scores += self.item_embeddings.products_at(query.vector, items)
        return found

    def term_scores(self, queries: Sequence[Query], wanted: Sequence[Ints]) -> list[Floats]:
        """The sum of the terms, without the inner product, for each query and its own items."""
        found: list[Floats] | None = None
        for name, term in self.terms.items() if queries else ():
            values = term.scores([query.states[name] for query in queries], wanted)
            found = values if found is None else list(map(np.add, found, values))
        if found is None:
            found = [np.zeros(len(items), np.float32) for items in wanted]
        for scores, query, items in zip(found, queries, wanted, strict=True):
            if query.bonus is not None:
                scores += query.bonus.take(items)
        return found

    def added_terms(self, query: Query) -> Floats | float:
        """The sum of the terms for each item added since training, or 0 if none can reach them."""
        added = np.arange(len(self.vectors.item_embeddings), self.n_items)
        total: Floats | float = 0.0 if query.bonus is None else query.bonus.take(added)
        for name, term in self.terms.items():
            if term.scores_added_items and len(added):
                total = total + term.scores([query.states[name]], [added])[0]
        return total

    def add_terms(self, queries: Sequence[Query], scores: Floats) -> None:
        """Add every item's terms to `scores: [n_queries, n_items]`."""
        for name, term in self.terms.items():
            term.add_to([query.states[name] for query in queries], scores)
        for row, query in zip(scores, queries, strict=True):
            if query.bonus is not None:
                row += query.bonus

    def all_scores(self, queries: Sequence[Query]) -> Floats:
        """The exact scores of every item: `[n_queries, n_items]`. Keep the batch small."""
        scores = self.item_embeddings.products(np.stack([query.vector for query in queries]))
        self.add_terms(queries, scores)
        return scores
