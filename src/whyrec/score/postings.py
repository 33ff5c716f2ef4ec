"""A sparse table of items that is looked up by key, and grows as items are added."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from whyrec.arrays import Floats, Ints


@dataclass(frozen=True)
class Postings:
    """Entry n says that item `items[n]` has `values[n]` under `keys[n]`. The keys ascend."""

    keys: Ints = field(default_factory=lambda: np.zeros(0, np.int64))
    items: Ints = field(default_factory=lambda: np.zeros(0, np.int32))
    values: Floats = field(default_factory=lambda: np.zeros(0, np.float32))

    def with_items(self, first_item: int, rows: Sequence[tuple[Ints, Floats]]) -> Self:
        """A copy with more items, numbered from `first_item`. Each row is (keys, values)."""
        keys, values = map(np.concatenate, zip(*rows, strict=True))
        items = np.arange(first_item, first_item + len(rows)).repeat([len(k) for k, _ in rows])
        order = keys.argsort(kind="stable")
        places = self.keys.searchsorted(keys[order], "right")
        return type(self)(
            np.insert(self.keys, places, keys[order]),
            np.insert(self.items, places, items[order]),
            np.insert(self.values, places, values[order]),
        )

    def renumbered(self, kept: Ints, first_item: int) -> Self:
        """Only the `kept` items, which ascend, numbered from `first_item`."""
        is_kept = np.isin(self.items, kept)
        items = (first_item + kept.searchsorted(self.items[is_kept])).astype(np.int32)
        return type(self)(self.keys[is_kept], items, self.values[is_kept])

    def under(self, keys: Ints) -> tuple[Ints, Ints]:
        """The positions of all entries under these keys, and for each, its place in `keys`."""
        starts = self.keys.searchsorted(keys)
        lengths = self.keys.searchsorted(keys, "right") - starts
        owners = np.arange(len(keys)).repeat(lengths)
        return np.arange(len(owners)) + (starts - lengths.cumsum() + lengths)[owners], owners

    def of_item(self, item: int) -> tuple[Ints, Floats]:
        """One item's keys and values. It takes a pass over the table."""
        [positions] = (self.items == item).nonzero()
        return self.keys.take(positions), self.values.take(positions)
