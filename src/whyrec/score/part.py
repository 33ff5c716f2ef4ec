"""What a part of the score must do. `docs/models.md` walks through adding one.

    score = user embedding . item embedding  +  the sum of the terms

A `VectorPart` owns some columns of the two embeddings, so the search indices cover it. A `Term` is
any other summand, such as a sparse table of co-liked items. Both kinds score a batch of histories,
and split a score over the history.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import dataclass, field
from typing import Any, ClassVar, Generic, NamedTuple, Self, TypeVar

import numpy as np

from whyrec.arrays import Floats, Ints
from whyrec.score.blend import Blend, TermWeights
from whyrec.score.formula import HistoryBatch, ItemTables, LengthWeights
from whyrec.score.postings import Postings

Arrays = TypeVar("Arrays")
State = TypeVar("State")


class Share(NamedTuple):
    """One named share of the scores of some items, for one history.

    `by_entry: [n_items, n_entries]` is what each history entry adds, or None for a share that
    does not come from the entries. `total: [n_items]` is the whole share.
    """

    total: Floats
    by_entry: Floats | None = None


@dataclass(frozen=True)
class AddedItems:
    """The items added since training, which follow the trained ones, and their facts.

    Fact f says that item `items[f]` has relation `relations[f]` to the graph node `tails[f]`.
    `items` ascends. A relation that training never met is -1, and such a tail is left out.
    """

    n_items: int
    """How many items there are now, the trained ones included."""
    items: Ints
    relations: Ints
    tails: Ints
    word_links: Postings = field(default_factory=Postings)
    """Under each trained item, the added items that are linked to it by words, and how closely."""


class VectorPart(ABC, Generic[Arrays]):
    """A part that is an inner product over some columns of the user and item embeddings."""

    arrays_type: ClassVar[type | None] = None
    """The dataclass of arrays that the bundle stores for this part, if it has any of its own."""

    @abstractmethod
    def __init__(self, blend: Blend, tables: ItemTables, arrays: Arrays) -> None: ...

    @abstractmethod
    def embed(self, batch: HistoryBatch, users: Floats) -> None:
        """Add this part's columns to `users: [n_histories, width]`."""

    @abstractmethod
    def embed_item(self, batch: HistoryBatch, users: Floats) -> None:
        """As `embed`, for histories of one liked item each, whose similar items are wanted."""

    @abstractmethod
    def split(self, batch: HistoryBatch, embeddings: Floats) -> Iterator[dict[str, Share]]:
        """For each history, the named shares of its items' scores.

        `embeddings: [n_histories, n_items, width]` holds those items' embeddings.
        """


class Term(ABC, Generic[Arrays, State]):
    """A part that is added to the inner product.

    A subclass gives `prepare`, `raised` and `split`. It may override `scores` and `add_to` where
    it knows a faster way. A `State` is whatever the term needs to know about one history.
    """

    arrays_type: ClassVar[type]
    """The dataclass of arrays that the bundle stores for this term."""
    share: ClassVar[str | None] = None
    """The share that this term adds to, if it has none under its own name."""
    scores_added_items: ClassVar[bool] = False
    """Whether an item that was added since training can get anything but zero."""

    def __init__(self, arrays: Arrays, weights: TermWeights, n_items: int) -> None:
        self.arrays, self.n_items = arrays, n_items
        self._tried_weight = np.float32(weights.tried)
        self._by_length = LengthWeights([weights.weights])

    def entry_weights(self, batch: HistoryBatch) -> Floats:
        """`weight_j` for every entry of the batch, with the blend's weight for this term in it.

        Each history's weights are scaled to length 1 first. A dislike weighs nothing.
        """
        weights = batch.unit_weights * self._by_length.at(batch.n_met)[:, 0].take(batch.owners)
        if batch.has_tried:
            np.multiply(weights, self._tried_weight, out=weights, where=batch.is_tried)
        return weights

    @abstractmethod
    def prepare(self, batch: HistoryBatch) -> list[State]:
        """One state for each history. Histories may hold items added since training."""

    @abstractmethod
    def raised(self, states: Sequence[State]) -> Iterator[tuple[Ints, Floats]]:
        """For each state, the items whose score it changes, and by how much. Repeats add up."""

    @abstractmethod
    def split(self, state: State, items: Ints) -> Share:
        """This term's share of the scores of `items`, by history entry."""

    def scores(self, states: Sequence[State], wanted: Sequence[Ints]) -> list[Floats]:
        """The term's value for each state's own items.

        An item's value must be the same to the last bit whatever else is asked for with it, or
        the pages of a list could overlap.
        """
        table, found = np.zeros(self.n_items, np.float32), []
        for (raised, amounts), items in zip(self.raised(states), wanted, strict=True):
            table[items] = 0
            np.add.at(table, raised, amounts)
            found.append(table.take(items))
        return found

    def add_to(self, states: Sequence[State], scores: Floats) -> None:
        """Add the term's value for every item to `scores: [n_states, n_items]`."""
        for row, (raised, amounts) in zip(scores, self.raised(states), strict=True):
            np.add.at(row, raised, amounts)

    def with_items(self, added: AddedItems) -> Self:
        """A copy of the trained term that also knows the added items.

        No score between two trained items may change, because precomputed lists hold those.
        """
        extended = copy(self)
        extended.n_items = added.n_items
        return extended


AnyTerm = Term[Any, Any]
