"""Array types, and the few array operations that several modules share."""

from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.floating[Any]]
Ints: TypeAlias = NDArray[np.integer[Any]]
Flags: TypeAlias = NDArray[np.bool_]


def offsets_of(rows: Ints, n_rows: int) -> Ints:
    """Where each row's entries start once sorted by row: `[n_rows + 1]`."""
    return np.concatenate([[0], np.cumsum(np.bincount(rows, minlength=n_rows))])


def spans(offsets: Ints, rows: Ints) -> tuple[Ints, Ints]:
    """The positions of all entries of `rows`, and for each, its place in `rows`."""
    starts = offsets[rows]
    lengths = offsets[rows + 1] - starts
    owners = np.repeat(np.arange(len(rows)), lengths)
    return np.arange(len(owners)) + (starts - np.cumsum(lengths) + lengths)[owners], owners


@dataclass(frozen=True)
class ItemTable:
    """One row per item: the bundle's mapped rows, then those of items added since training."""

    trained: NDArray[Any]
    added: NDArray[Any] | None = None

    def __len__(self) -> int:
        return len(self.trained) + (0 if self.added is None else len(self.added))

    def take(self, items: Ints) -> NDArray[Any]:
        if self.added is None:
            return self.trained.take(items, axis=0)
        rows = self.trained.take(items, axis=0, mode="clip")
        is_added = items >= len(self.trained)
        rows[is_added] = self.added[items[is_added] - len(self.trained)]
        return rows

    def products(self, vectors: Floats) -> Floats:
        """The inner product of each vector with each row: `[n_vectors, n_items]`."""
        scores = vectors @ self.trained.T
        return scores if self.added is None else np.hstack([scores, vectors @ self.added.T])
