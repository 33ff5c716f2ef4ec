"""From histories to queries, and from queries to exact scores."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from whyrec.arrays import Floats, Ints, scaled_rows
from whyrec.history import History
from whyrec.score.formula import Formula


class Query(NamedTuple):
    """A user, ready to search. Item i scores `vector . key[i]` plus its co-liked term, or *boost*:
    the sum over the history's `items` j of `boost_factors[j] * N[j, i]`."""

    vector: Floats
    items: Ints
    boost_factors: Floats
    likings: Floats
    """How much each of `items` counts toward the taste, averaged over the terms."""


class Scorer(Formula):
    def query(self, history: History) -> Query:
        return self.queries([history])[0]

    def queries(self, histories: Sequence[History]) -> list[Query]:
        if not histories:
            return []
        terms = self.terms(histories, (self.history.take(one.items) for one in histories))
        items, vectors, boost_factors = terms.items, terms.fixed, terms.boost_factors
        blocks = vectors[:, : self.n_columns]
        blocks += terms.tastes * terms.gains.repeat(self.widths, axis=1)
        if terms.pushes is not None:
            for owner in set(terms.dislikers.tolist()):
                blocks[owner] += terms.pushes[terms.dislikers == owner].sum(axis=0)
        likings = terms.factors.sum(axis=0) / len(terms.factors)
        return [
            Query(vector, items[start:stop], boost_factors[start:stop], likings[start:stop])
            for vector, (start, stop) in zip(vectors, pairwise(terms.bounds), strict=True)
        ]

    def item_query(self, item: int) -> Query:
        """A like of one item, without popularity. In a stored block, its key stands for a user."""
        query = self.query(History.of([item]))
        key = self.item_embeddings.take(np.array([item]))[0, : self.n_columns]
        weights = self._weights_by_length[1, : len(self.widths)]
        gains = weights * self._is_stored / self._block_norms(key)
        query.vector[: self.n_columns] += key * gains.repeat(self.widths)
        query.vector[self.n_columns :] = 0
        return query

    def scores(self, query: Query, items: Ints) -> Floats:
        """The exact scores of some items. Each is the same to the last bit, whatever the others."""
        return self.scores_of([query], [items])[0]

    def scores_of(self, queries: Sequence[Query], wanted: Sequence[Ints]) -> list[Floats]:
        """`scores` for each query and its own items."""
        found = self.boosts(queries, wanted)
        for scores, query, items in zip(found, queries, wanted, strict=True):
            scores += self.item_embeddings.products_at(query.vector, items)
        return found

    def boosts(self, queries: Sequence[Query], wanted: Sequence[Ints]) -> list[Floats]:
        """The co-liked term alone, for each query and its own items."""
        table, found = np.zeros(self.n_items, np.float32), []
        for (boosted, boosts), items in zip(self._boosted(queries), wanted, strict=True):
            table[items] = 0
            np.add.at(table, boosted, boosts)
            found.append(table.take(items))
        return found

    def all_scores(self, queries: Sequence[Query]) -> Floats:
        """The exact scores of every item: `[n_queries, n_items]`. Keep the batch small."""
        scores = self.item_embeddings.products(np.stack([query.vector for query in queries]))
        for row, (boosted, boosts) in zip(scores, self._boosted(queries), strict=True):
            np.add.at(row, boosted, boosts)
        return scores

    def _boosted(self, queries: Sequence[Query]) -> Iterator[tuple[Ints, Floats]]:
        """For each query, the items that it boosts, repeats included, and each one's boost."""
        rows, factors = [one.items for one in queries], [one.boost_factors for one in queries]
        for items, boosts, bounds in scaled_rows(self.neighbours, self.closeness, rows, factors):
            for start, stop in pairwise(bounds):
                yield items[start:stop], boosts[start:stop]
