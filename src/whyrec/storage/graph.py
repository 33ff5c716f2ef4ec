"""The facts, as the graph that filters and paths follow."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from whyrec.arrays import Flags, Ints, offsets_of


@dataclass(frozen=True)
class FactGraph:
    """Each fact and its inverse, sorted by head and then by tail.

    Nodes are the items, then the entities: entity e is node `n_items + e`. Node h's edges run from
    `offsets[h]` to `offsets[h + 1]`.
    """

    offsets: Ints
    tails: Ints
    relations: Ints
    inverse: Flags

    @classmethod
    def of(cls, heads: Ints, relations: Ints, tails: Ints, n_nodes: int) -> Self:
        """The graph of the facts (heads[n], relations[n], tails[n]), whose ends are nodes."""
        starts, ends = np.concatenate([heads, tails]), np.concatenate([tails, heads])
        order = np.argsort(starts.astype(np.int64) * n_nodes + ends, kind="stable")
        return cls(
            offsets_of(starts, n_nodes),
            ends[order].astype(np.int32),
            np.tile(relations, 2)[order].astype(np.int32),
            order >= len(heads),
        )

    @property
    def n_nodes(self) -> int:
        return len(self.offsets) - 1

    def heads(self) -> Ints:
        """The head of every edge."""
        return np.repeat(np.arange(self.n_nodes), np.diff(self.offsets))

    def edges(self, node: int) -> slice:
        """The positions of the edges that leave a node."""
        return slice(self.offsets[node], self.offsets[node + 1])
