"""Neighbours: each liked or tried item raises a short list of the items nearest to it.

    term(i) = sum over history items j of  weight_j * N[j, i]

N is sparse. `whyrec.training.parts.neighbours` fits it.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from whyrec.arrays import Floats, Ints, scaled_rows
from whyrec.score.formula import HistoryBatch
from whyrec.score.part import Share, Term


@dataclass(frozen=True)
class NeighbourTable:
    """The rows of N: `[n_trained_items, n_neighbours]` each, padded with zero scores."""

    items: Ints
    scores: Floats


class Entries(NamedTuple):
    items: Ints
    weights: Floats


class Neighbours(Term[NeighbourTable, Entries]):
    """The `neighbours` term. Its state is a history's items and their weights."""

    arrays_type = NeighbourTable

    def prepare(self, batch: HistoryBatch) -> list[Entries]:
        items, weights, n_trained = batch.items, self.entry_weights(batch), len(self.arrays.items)
        if self.n_items > n_trained:  # An added item has no neighbours.
            items, weights = np.minimum(items, n_trained - 1), weights * (items < n_trained)
        return [Entries(items[a:b], weights[a:b]) for a, b in pairwise(batch.bounds)]

    def raised(self, states: Sequence[Entries]) -> Iterator[tuple[Ints, Floats]]:
        rows, weights = [one.items for one in states], [one.weights for one in states]
        table = self.arrays
        for items, amounts, bounds in scaled_rows(table.items, table.scores, rows, weights):
            for start, stop in pairwise(bounds):
                yield items[start:stop], amounts[start:stop]

    def split(self, state: Entries, items: Ints) -> Share:
        neighbours = self.arrays.items.take(state.items, axis=0)
        scores = self.arrays.scores.take(state.items, axis=0)
        by_entry = np.zeros((len(items), len(state.items)), np.float32)
        for amounts, item in zip(by_entry, items.tolist(), strict=True):
            [cells] = (neighbours.ravel() == item).nonzero()
            np.add.at(amounts, cells // neighbours.shape[1], scores.take(cells))
        by_entry *= state.weights
        return Share(by_entry.sum(axis=1), by_entry)
