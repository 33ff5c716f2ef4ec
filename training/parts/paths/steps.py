"""The steps that a path may take through the fact graph."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from whyrec.arrays import Ints, offsets_of, spans
from whyrec.storage.graph import FactGraph

MAX_CHAINS = 64
"""The most chains that are followed from one entity."""
MAX_BRIDGES = 8
"""The most entities that the two-step chains from one entity pass through."""


@dataclass(frozen=True)
class Steps:
    """Edges of the graph that can be on a path, sorted by head.

    First come the items' edges, then the edges between entities. An item that has a fact about
    another item also has an edge to itself, so that this fact alone is a path.

    `relations` numbers each relation and direction apart, with the last number for self-edges.
    `edges` has each step's position in the graph, or -1 for a self-edge.
    """

    heads: Ints
    tails: Ints
    relations: Ints
    edges: Ints
    n_items: int
    n_nodes: int
    n_relations: int

    @classmethod
    def of(cls, graph: FactGraph, n_items: int) -> Self:
        """The steps of a graph. An entity with one edge links nothing, and is left out."""
        heads, tails = graph.heads(), graph.tails
        is_link = np.diff(graph.offsets) > 1
        is_link[:n_items] = True
        edges = np.flatnonzero(
            is_link[heads] & is_link[tails] & ((heads < n_items) | (tails >= n_items))
        )
        relations = 2 * graph.relations[edges].astype(np.int64) + graph.inverse[edges]
        n_relations = 2 * int(graph.relations.max(initial=-1)) + 3
        looped = np.flatnonzero(np.bincount(heads[(heads < n_items) & (tails < n_items)]))
        places = heads[edges].searchsorted(looped)
        return cls(
            np.insert(heads[edges], places, looped),
            np.insert(tails[edges].astype(np.int64), places, looped),
            np.insert(relations, places, n_relations - 1),
            np.insert(edges, places, -1),
            n_items,
            graph.n_nodes,
            n_relations,
        )

    def __len__(self) -> int:
        return len(self.heads)

    @cached_property
    def offsets(self) -> Ints:
        """Node h's steps run from `offsets[h]` to `offsets[h + 1]`."""
        return offsets_of(self.heads, self.n_nodes)

    @property
    def n_item_steps(self) -> int:
        return int(self.offsets[self.n_items])

    @cached_property
    def degrees(self) -> Ints:
        """`[n_nodes]`, how many steps arrive at each node."""
        return np.bincount(self.tails, minlength=self.n_nodes)


@dataclass(frozen=True)
class Chains:
    """Walks of one or two steps between entities that items have, sorted by where they start.

    `first` and `second` are positions among the `Steps`; `second` is -1 for a one-step chain.
    """

    starts: Ints
    ends: Ints
    first: Ints
    second: Ints

    @classmethod
    def of(cls, steps: Steps) -> Self:
        """The chains through the smallest entities, where there are too many to follow all."""
        heads, tails, degrees = steps.heads, steps.tails, steps.degrees
        has_items = np.bincount(tails[: steps.n_item_steps], minlength=steps.n_nodes) > 0
        between = np.arange(steps.n_item_steps, len(steps))
        leaving, arriving = between[has_items[heads[between]]], between[has_items[tails[between]]]
        arriving = arriving[first_of_each(heads[arriving], degrees[tails[arriving]], MAX_CHAINS)]
        onward = offsets_of(heads[arriving], steps.n_nodes)
        leaving = leaving[np.diff(onward)[tails[leaving]] > 1]
        leaving = leaving[first_of_each(heads[leaving], degrees[tails[leaving]], MAX_BRIDGES)]
        positions, owners = spans(onward, tails[leaving])
        single = arriving[has_items[heads[arriving]]]
        first = np.concatenate([single, leaving[owners]])
        second = np.concatenate([np.full(len(single), -1), arriving[positions]])
        starts, ends = heads[first], tails[np.where(second < 0, first, second)]
        sizes = np.where(second < 0, 0, degrees[tails[first]]) + degrees[ends]
        kept = np.flatnonzero(starts != ends)
        kept = kept[first_of_each(starts[kept], sizes[kept], MAX_CHAINS)]
        return cls(starts[kept], ends[kept], first[kept], second[kept])


def first_of_each(groups: Ints, order_keys: np.typing.NDArray[np.number], count: int) -> Ints:
    """The positions of each group's `count` entries with the lowest keys, by group and then key."""
    order = np.argsort(order_keys, kind="stable")
    order = order[np.argsort(groups[order], kind="stable")]
    ordered = groups[order]
    starts = offsets_of(ordered, 0)
    kept: Ints = order[np.arange(len(order)) - starts[ordered] < count]
    return kept
