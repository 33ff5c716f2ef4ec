"""Popularity: the last columns of an item's embedding hold its log counts of feedback.

A user's embedding holds only the weights for those columns, which depend on the length of the
history. The `popularity` share is how far an item is from the typical item that people like, so
it can be negative. What that typical item gets is the same for every item, and is the `base` share.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from whyrec.arrays import Floats, Ints
from whyrec.score.blend import Blend
from whyrec.score.formula import HistoryBatch, ItemTables, LengthWeights
from whyrec.score.part import Share, VectorPart


@dataclass(frozen=True)
class TypicalItem:
    """`typical: [n_columns]`, each popularity column's mean over all likes."""

    typical: Floats

    @classmethod
    def of(cls, columns: Floats, n_likes: Ints) -> Self:
        """From `columns: [n_items, n_columns]` and how many likes each item has."""
        return cls((n_likes @ columns / max(n_likes.sum(), 1)).astype(np.float32))


class Popularity(VectorPart[TypicalItem]):
    """The popularity columns, which give the shares `popularity` and `base`."""

    arrays_type = TypicalItem

    def __init__(self, blend: Blend, tables: ItemTables, arrays: TypicalItem) -> None:
        self._first_column, self._typical = tables.blocks_width, arrays.typical
        self._by_length = LengthWeights(list(blend.popularity.values()))

    def embed(self, batch: HistoryBatch, users: Floats) -> None:
        users[:, self._first_column :] = self._by_length.at(batch.n_met)

    def embed_item(self, batch: HistoryBatch, users: Floats) -> None:
        """Being popular does not make an item similar to another."""

    def split(self, batch: HistoryBatch, embeddings: Floats) -> Iterator[dict[str, Share]]:
        weights = self._by_length.at(batch.n_met)
        above_typical = np.matvec(embeddings[..., self._first_column :] - self._typical, weights)
        bases = (weights @ self._typical)[:, None].repeat(embeddings.shape[1], axis=1)
        for popularity, base in zip(above_typical, bases, strict=True):
            yield {"popularity": Share(popularity), "base": Share(base)}
