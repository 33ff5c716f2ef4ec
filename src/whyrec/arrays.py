"""Array types, and the few array operations that several modules share."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.floating[Any]]
Ints: TypeAlias = NDArray[np.integer[Any]]
Flags: TypeAlias = NDArray[np.bool_]

ROWS_PER_GATHER = 256
"""So many rows stay in the processor's cache between being gathered and being used."""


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
        """A copy of these items' rows."""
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

    def products_at(self, vector: Floats, items: Ints) -> Floats:
        """With some rows only. Each product is the same to the last bit, whatever the others."""
        if len(items) > ROWS_PER_GATHER:
            parts = np.split(items, range(ROWS_PER_GATHER, len(items), ROWS_PER_GATHER))
            return np.concatenate([self.products_at(vector, part) for part in parts])
        products: Floats = np.vecdot(self.take(items), vector)
        return products


def scaled_rows(
    items: Ints, values: Floats, rows: Sequence[Ints], factors: Sequence[Floats]
) -> Iterator[tuple[Ints, Floats, list[int]]]:
    """Look up lists of rows in a padded table, whose `items` and `values` are `[n_rows, width]`.

    It yields the items of those rows, their values times each row's factor, and the bounds
    between the lists. Several lists come at a time, flat and end to end.
    """
    width, first, bounds = items.shape[1], 0, [0]
    for stop, own in enumerate(rows, 1):
        bounds.append(bounds[-1] + len(own) * width)
        if bounds[-1] > ROWS_PER_GATHER * width or stop == len(rows):
            taken = np.concatenate(rows[first:stop])
            scaled = values.take(taken, axis=0) * np.concatenate(factors[first:stop])[:, None]
            yield items.take(taken, axis=0).ravel().astype(np.intp), scaled.ravel(), bounds
            first, bounds = stop, [0]
