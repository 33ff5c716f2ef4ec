"""The vectors of items added since training."""

from typing import Self

import numpy as np

from whyrec.arrays import Floats, Ints
from whyrec.score.blend import Blend
from whyrec.score.formula import ItemVectors

FIELDS = ("item_embeddings", "history", "tried_scales")


class AddedRows:
    """Tables with room to grow. Snapshots share them, so rows are only ever appended.

    Embeddings that come from facts lie near `centre`, the vectors of an item with no facts. A
    row's distance from it gives a cheap upper bound on its inner product with a user embedding,
    which rules most rows out of most lists.
    """

    def __init__(self, blend: Blend, centre: ItemVectors, capacity: int) -> None:
        self.capacity, self.n_rows = capacity, 0
        self._blend, self._centre = blend, centre
        self._tables = {
            name: np.empty_like(table := getattr(centre, name), shape=(capacity, table.shape[1]))
            for name in FIELDS
        }
        widths = np.array([block.width for block in blend.blocks], np.intp)
        self._starts, self._n_block_columns = np.cumsum(widths) - widths, widths.sum()
        self._distances = np.empty((capacity, len(widths) + len(blend.popularity)), np.float32)

    def append(self, vectors: ItemVectors) -> None:
        """Add rows at the end. There must be room for them."""
        rows = slice(self.n_rows, self.n_rows + len(vectors.item_embeddings))
        for name, table in self._tables.items():
            table[rows] = getattr(vectors, name)
        self._distances[rows] = self._by_block(
            vectors.item_embeddings - self._centre.item_embeddings
        )
        self.n_rows = rows.stop

    def take(self, rows: slice | Ints) -> ItemVectors:
        """The vectors in these rows."""
        return ItemVectors(**{name: table[rows] for name, table in self._tables.items()})

    def compacted(self, kept: Ints, room: int) -> Self:
        """Fresh tables with only the `kept` rows, and space for at least `room` more."""
        fresh = type(self)(self._blend, self._centre, (len(kept) + room) * 3 // 2 + 64)
        fresh.append(self.take(kept))
        return fresh

    def upper_bounds(self, vector: Floats, n_rows: int) -> Floats:
        """No less than each row's product with `vector`, by Cauchy-Schwarz within each block."""
        bounds: Floats = self._distances[:n_rows] @ self._by_block(vector)
        bounds += self._centre.item_embeddings[0] @ vector
        return bounds

    def _by_block(self, vectors: Floats) -> Floats:
        """The norm of each block, then the popularity columns as they are."""
        blocks, popularity = np.split(vectors, [self._n_block_columns], axis=-1)
        norms = np.sqrt(np.add.reduceat(blocks * blocks, self._starts, axis=-1))
        return np.concatenate([norms, popularity], axis=-1)
