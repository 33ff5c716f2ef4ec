"""Paths: each route through the facts, from a history item to an item, adds to that item's score.

    contribution(j -> t -> i) = weight_j * attention(j -> t) * attention(t -> i)

A longer path multiplies further. Training sums the paths between each two items, and keeps the
largest sums for each history item. Two items that it kept are *linked*, and only the paths between
linked items count. So scoring reads one short row for each history item, whatever hubs the graph
has, and paths are only walked to explain a score, to cut a fact, or for an item added since.
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np

from whyrec.arrays import Flags, Floats, Ints, scaled_rows
from whyrec.score.blend import TermWeights
from whyrec.score.formula import HistoryBatch
from whyrec.score.part import AddedItems, Share, Term
from whyrec.score.parts.path_steps import (
    ARRIVING,
    LEAVING,
    MAX_ARRIVALS,
    N_LINKED,
    PathArrays,
    Reach,
    StepIndex,
    Steps,
    Walks,
    matches,
)


class PathState(NamedTuple):
    """A history's items and their weights, and the (relation, node) facts that are cut."""

    items: Ints
    weights: Floats
    without: tuple[tuple[int, int], ...]


class _Links(NamedTuple):
    """History entry `entries[n]` adds `amounts[n]` to the score of `items[n]`. Repeats add up."""

    entries: Ints
    items: Ints
    amounts: Floats


class Paths(Term[PathArrays, PathState]):
    arrays_type = PathArrays
    scores_added_items = True

    def __init__(self, arrays: PathArrays, weights: TermWeights, n_items: int) -> None:
        super().__init__(arrays, weights, n_items)
        self._n_trained = len(arrays.items)
        self._trained = arrays.step_index()
        self._added: StepIndex | None = None

    def with_items(self, added: AddedItems) -> Self:
        """An added item's fact takes the mean attention of the trained facts with its tail."""
        extended = super().with_items(added)
        attention = self.arrays.typical.take(added.tails, axis=0)
        attention[added.relations < 0] = 0
        _, places, counts = np.unique(added.tails, return_inverse=True, return_counts=True)
        attention[counts[places] > MAX_ARRIVALS, ARRIVING] = 0
        steps = Steps(added.items, added.tails, 2 * added.relations, attention)
        kept = np.flatnonzero(attention.any(axis=1))
        extended._added = StepIndex.of(steps.take(kept)) if len(kept) else None
        return extended

    def prepare(self, batch: HistoryBatch) -> list[PathState]:
        items, weights = batch.items, self.entry_weights(batch)
        return [
            PathState(items[start:stop], weights[start:stop], context.without)
            for (start, stop), context in zip(pairwise(batch.bounds), batch.contexts, strict=True)
        ]

    def raised(self, states: Sequence[PathState]) -> Iterator[tuple[Ints, Floats]]:
        if self.n_items > self._n_trained or any(state.without for state in states):
            yield from (self._links(state)[1:] for state in states)
            return
        rows, weights = [one.items for one in states], [one.weights for one in states]
        table = self.arrays
        for items, amounts, bounds in scaled_rows(table.items, table.scores, rows, weights):
            for start, stop in pairwise(bounds):
                yield items[start:stop], amounts[start:stop]

    def split(self, state: PathState, items: Ints) -> Share:
        links = self._links(state)
        by_entry = np.zeros((len(items), len(state.items)), np.float32)
        for amounts, item in zip(by_entry, items.tolist(), strict=True):
            [cells] = (links.items == item).nonzero()
            np.add.at(amounts, links.entries.take(cells), links.amounts.take(cells))
        return Share(by_entry.sum(axis=1), by_entry)

    def walks(self, state: PathState, item: int, by_entry: Floats) -> Walks:
        """Every path that is part of an item's score. `by_entry` is the item's row of `split`."""
        reach = self._reach(state, by_entry.nonzero()[0])
        last, _ = self._steps_of(np.array([item]))
        is_open = (last.attention[:, ARRIVING] > 0) & ~_is_cut(last, state)
        [usable] = is_open.nonzero()
        usable = usable[last.nodes[usable].argsort(kind="stable")]
        positions, rows = matches(last.nodes[usable], reach.nodes)
        reach, last = reach.take(rows), last.take(usable[positions])
        return Walks(reach, last, reach.amounts * last.attention[:, ARRIVING])

    def _links(self, state: PathState) -> _Links:
        """All that a history adds to any item, with added items and cuts allowed for."""
        table = self.arrays
        weights = np.where(state.items < self._n_trained, state.weights, 0)
        links = _Links(
            np.arange(len(weights)).repeat(table.items.shape[1]),
            table.items.take(state.items, axis=0, mode="clip").ravel(),
            (table.scores.take(state.items, axis=0, mode="clip") * weights[:, None]).ravel(),
        )
        if self._added is None and not state.without:
            return links
        reach = self._reach(state, state.weights.nonzero()[0])
        if self._added is not None:
            links = _joined(links, self._links_of_added(state, reach, self._added))
        return self._cut(links, state, reach) if state.without else links

    def _links_of_added(self, state: PathState, reach: Reach, added: StepIndex) -> _Links:
        """The links from and to added items that training would have kept."""
        table = self.arrays
        found = self._arrive(reach, added)[0]
        is_added = state.items >= self._n_trained
        if is_added.any():
            from_added = reach.take(is_added[reach.entries].nonzero()[0])
            found = _joined(found, self._arrive(from_added, self._trained)[0])
        pairs, places = np.unique(self._pairs(found), return_inverse=True)
        sums = np.bincount(places, found.amounts, len(pairs)).astype(np.float32)
        entries, items = np.divmod(pairs, self.n_items)
        sums[items == state.items[entries]] = 0
        bars = table.scores[np.minimum(state.items, self._n_trained - 1), -1] * state.weights
        for entry in is_added.nonzero()[0]:
            own = sums[entries == entry]
            bars[entry] = np.partition(own, -N_LINKED)[-N_LINKED] if len(own) > N_LINKED else 0
        [kept] = (sums >= bars[entries]).nonzero()
        return _Links(entries[kept], items[kept], sums[kept])

    def _cut(self, links: _Links, state: PathState, reach: Reach) -> _Links:
        """`links`, less the paths that arrive by a fact that is cut."""
        reach = reach.take(np.isin(reach.nodes, [node for _, node in state.without]).nonzero()[0])
        linked = self._pairs(links)[links.amounts != 0]
        for index in filter(None, (self._trained, self._added)):
            paths, last = self._arrive(reach, index)
            [cut] = (_is_cut(last, state) & np.isin(self._pairs(paths), linked)).nonzero()
            links = _joined(
                links, _Links(paths.entries[cut], paths.items[cut], -paths.amounts[cut])
            )
        return links

    def _steps_of(self, items: Ints) -> tuple[Steps, Ints]:
        steps, owners = self._trained.of_items(items)
        if self._added is None or items.max(initial=0) < self._n_trained:
            return steps, owners
        more, more_owners = self._added.of_items(items)
        both = Steps._make(map(np.concatenate, zip(steps, more, strict=True)))
        return both, np.concatenate([owners, more_owners])

    def _reach(self, state: PathState, entries: Ints) -> Reach:
        """Every node that paths from these history entries get to."""
        first, owners = self._steps_of(state.items[entries])
        entries = entries[owners]
        amounts = state.weights[entries] * first.attention[:, LEAVING]
        reach = Reach(entries, first, np.full(len(entries), -1), first.nodes, amounts)
        starts, ends, _ = self.arrays.chain_nodes
        if not len(starts):
            return reach
        chains, rows = matches(starts, first.nodes)
        both = np.concatenate([np.arange(len(entries)), rows])
        along = self.arrays.chain_attention.take(chains, axis=0).prod(axis=1)
        return Reach(
            entries[both],
            first.take(both),
            np.concatenate([reach.chains, chains]),
            np.concatenate([first.nodes, ends[chains]]),
            np.concatenate([amounts, amounts[rows] * along]),
        )

    @staticmethod
    def _arrive(reach: Reach, index: StepIndex) -> tuple[_Links, Steps]:
        """Each path that goes on from `reach` to an item of `index`, and its last step."""
        last, rows = index.from_nodes(reach.nodes)
        amounts = reach.amounts[rows] * last.attention[:, ARRIVING]
        return _Links(reach.entries[rows], last.items, amounts), last

    def _pairs(self, links: _Links) -> Ints:
        return links.entries * self.n_items + links.items


def _joined(first: _Links, second: _Links) -> _Links:
    return _Links._make(map(np.concatenate, zip(first, second, strict=True)))


def _is_cut(steps: Steps, state: PathState) -> Flags:
    is_cut = np.zeros(len(steps.nodes), bool)
    for relation, node in state.without:
        is_cut |= (steps.nodes == node) & (steps.relations >> 1 == relation)
    return is_cut
