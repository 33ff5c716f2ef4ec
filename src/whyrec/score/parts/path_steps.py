"""The stored attention on facts, and the paths that it gives between two items.

A path leaves a history item by one of its facts, may follow a chain of one or two facts between
entities, and arrives at the scored item by one of that item's facts.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from whyrec.arrays import Floats, Ints

LEAVING, ARRIVING = 0, 1
NO_RELATION = -1
"""Marks an item's step to itself, which makes a fact between two items a path of its own."""
N_LINKED = 128
"""The most items that the paths from one history item raise."""
MAX_ARRIVALS = 256
"""The most items that paths arrive at from one node. It bounds the work that a hub can cause."""


def matches(ascending: Ints, wanted: Ints) -> tuple[Ints, Ints]:
    """Every position in `ascending` that holds one of `wanted`, and the place of that one."""
    wanted = wanted.astype(ascending.dtype, copy=False)  # Or NumPy would convert the long array.
    starts = ascending.searchsorted(wanted)
    lengths = ascending.searchsorted(wanted, "right") - starts
    owners = np.arange(len(wanted)).repeat(lengths)
    return np.arange(len(owners)) + (starts - lengths.cumsum() + lengths).take(owners), owners


class Steps(NamedTuple):
    """Some facts of items. Each is a step that can be taken in both directions.

    `relations` holds twice the relation's index, plus one if the item is the fact's tail.
    `attention: [n, 2]` is that of `LEAVING` the item for the node, and of `ARRIVING` from it.
    """

    items: Ints
    nodes: Ints
    relations: Ints
    attention: Floats

    def take(self, positions: Ints) -> "Steps":
        return Steps._make(column.take(positions, axis=0) for column in self)


class StepIndex(NamedTuple):
    """Steps sorted by item. `arrivals` lists those that paths arrive by, sorted by their node."""

    steps: Steps
    arrivals: Ints
    arrival_nodes: Ints

    @classmethod
    def of(cls, steps: Steps) -> Self:
        arrivals = np.flatnonzero(steps.attention[:, ARRIVING]).astype(np.int32)
        arrivals = arrivals[steps.nodes[arrivals].argsort(kind="stable")]
        return cls(steps, arrivals, steps.nodes[arrivals])

    def of_items(self, items: Ints) -> tuple[Steps, Ints]:
        """The steps of these items, and for each step its item's place in `items`."""
        positions, owners = matches(self.steps.items, items)
        return self.steps.take(positions), owners

    def from_nodes(self, nodes: Ints) -> tuple[Steps, Ints]:
        """The steps that arrive from these nodes, and for each its node's place in `nodes`."""
        positions, owners = matches(self.arrival_nodes, nodes)
        return self.steps.take(self.arrivals.take(positions)), owners


@dataclass(frozen=True)
class PathArrays:
    """What training exports for the path term.

    items, scores: `[n_items, n_linked]`. For each item, the items that its paths raise most, and
        the sum over all the paths to each. Rows descend, and are padded with zero scores.
    step_*, arrivals, arrival_nodes: the trained items' `StepIndex`.
    chain_nodes: `[3, n_chains]`. Each chain's start (ascending), its end, and the entity between
        them or -1. chain_relations and chain_attention, `[n_chains, 2]`, describe its one or two
        steps. A second step that is not there has attention 1.
    typical: `[n_nodes, 2]`, the mean attention of each node's steps, for items added later.
    """

    items: Ints
    scores: Floats
    step_items: Ints
    step_nodes: Ints
    step_relations: Ints
    step_attention: Floats
    arrivals: Ints
    arrival_nodes: Ints
    chain_nodes: Ints
    chain_relations: Ints
    chain_attention: Floats
    typical: Floats

    def step_index(self) -> StepIndex:
        steps = Steps(self.step_items, self.step_nodes, self.step_relations, self.step_attention)
        return StepIndex(steps, self.arrivals, self.arrival_nodes)


class Reach(NamedTuple):
    """The first parts of paths: all but the step that arrives at the scored item.

    Row r starts at history entry `entries[r]`, takes step `first.take(r)`, follows the chain
    `chains[r]` unless that is -1, and ends at `nodes[r]`. `amounts[r]` is the entry's weight times
    the attention of each step so far.
    """

    entries: Ints
    first: Steps
    chains: Ints
    nodes: Ints
    amounts: Floats

    def take(self, rows: Ints) -> Self:
        entries, first, chains, nodes, amounts = self
        return type(self)(entries[rows], first.take(rows), chains[rows], nodes[rows], amounts[rows])


class Walks(NamedTuple):
    """Whole paths to one item. Path p is row p of `reach`, and then step p of `last`."""

    reach: Reach
    last: Steps
    contributions: Floats
