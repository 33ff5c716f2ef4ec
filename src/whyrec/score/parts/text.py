"""Text: each liked or tried item raises the items whose words are most like its own.

    term(i) = sum over history items j of  weight_j * T[j, i]

Between trained items T is a table like that of the neighbours, which `whyrec.training.parts.text`
fits and validation weighs. An item added since is *linked* to the trained items nearest to it by
words, in both directions. Validation holds no such items, so links have a weight of their own.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import repeat
from typing import Any, NamedTuple, Self

import numpy as np

from whyrec.arrays import Floats, Ints
from whyrec.score.blend import TermWeights
from whyrec.score.formula import HistoryBatch
from whyrec.score.part import AddedItems, Share, Term
from whyrec.score.parts.neighbours import Neighbours, NeighbourTable
from whyrec.score.postings import Postings


@dataclass(frozen=True)
class TextTable(NeighbourTable):
    """The rows of T, which are empty if validation gave them no weight.

    `link_weights: [n_knots]` is the weight of an added item's links, by the history's length.
    """

    link_weights: Floats


class _Links(NamedTuple):
    """History entry `entries[n]` adds `amounts[n]` to the score of `items[n]`."""

    entries: Ints
    items: Ints
    amounts: Floats


_NO_LINKS = _Links(np.zeros(0, np.intp), np.zeros(0, np.intp), np.zeros(0, np.float32))


class _State(NamedTuple):
    n_entries: int
    of_table: Any
    """The table's own state, or None if the table is empty."""
    links: _Links


class Text(Term[TextTable, _State]):
    """The `text` term."""

    arrays_type = TextTable
    scores_added_items = True

    def __init__(self, arrays: TextTable, weights: TermWeights, n_items: int) -> None:
        link_weights = weights.model_copy(update={"weights": arrays.link_weights.tolist()})
        super().__init__(arrays, link_weights, n_items)
        self._table = Neighbours(arrays, weights, n_items) if arrays.items.size else None
        self._word_links = Postings()

    def with_items(self, added: AddedItems) -> Self:
        extended = super().with_items(added)
        extended._table = self._table and self._table.with_items(added)
        extended._word_links = added.word_links
        return extended

    def prepare(self, batch: HistoryBatch) -> list[_State]:
        of_table = self._table.prepare(batch) if self._table else [None] * len(batch)
        links = [_NO_LINKS] * len(batch)
        if len(self._word_links.keys):
            weights = self.entry_weights(batch)
            links = list(map(self._links, *map(batch.per_history, (batch.items, weights))))
        return list(map(_State, map(len, batch.histories), of_table, links))

    def raised(self, states: Sequence[_State]) -> Iterator[tuple[Ints, Floats]]:
        by_table = (
            self._table.raised([state.of_table for state in states])
            if self._table
            else repeat(_NO_LINKS[1:])
        )
        for (items, amounts), (_, _, links) in zip(by_table, states, strict=False):
            if len(links.items):
                items, amounts = np.append(items, links.items), np.append(amounts, links.amounts)
            yield items, amounts

    def split(self, state: _State, items: Ints) -> Share:
        by_entry = self._table.split(state.of_table, items).by_entry if self._table else None
        if by_entry is None:
            by_entry = np.zeros((len(items), state.n_entries), np.float32)
        rows, found = (items[:, None] == state.links.items).nonzero()
        by_entry[rows, state.links.entries[found]] += state.links.amounts[found]
        return Share(by_entry.sum(axis=1), by_entry)

    def _links(self, items: Ints, weights: Floats) -> _Links:
        """The links from a history's trained items to added ones, and from its added items."""
        table = self._word_links
        positions, entries = table.under(items)
        found = [(entries, table.items.take(positions), table.values.take(positions))]
        for entry in (items >= len(self.arrays.items)).nonzero()[0]:
            trained, cosines = table.of_item(items[entry])
            found.append((np.full(len(trained), entry), trained, cosines))
        entries, linked, cosines = map(np.concatenate, zip(*found, strict=True))
        return _Links(entries, linked, cosines * weights.take(entries))
