"""The data as training sees it: numbered, merged and split."""

from dataclasses import dataclass, field, fields
from typing import NamedTuple, Self

import numpy as np

from whyrec.arrays import Flags, Floats, Ints, offsets_of
from whyrec.feedback import Events, Kind, likely_types
from whyrec.history import Histories
from whyrec.live.mutes import Mute
from whyrec.storage.graph import FactGraph


def pair_codes(users: Ints, items: Ints | int) -> Ints:
    """One number per user and item, in their order. Item -1 matches no real pair."""
    return (users.astype(np.int64) << 32) + items


def among(codes: Ints, ascending: Ints) -> Flags:
    if not len(ascending):
        return np.zeros(codes.shape, bool)
    found: Flags = ascending.take(ascending.searchsorted(codes), mode="clip") == codes
    return found


@dataclass(frozen=True)
class Interactions:
    """Feedback rows as columns, with the types and meanings of `whyrec.history.History`."""

    users: Ints  # int32
    items: Ints  # int32
    kinds: Ints  # uint8
    strengths: Floats  # float32
    authorities: Ints  # uint8
    times: Floats  # float64 Unix seconds, NaN where unknown
    types: Ints = None  # type: ignore[assignment]  # uint8; if not given, the likeliest ones

    def __post_init__(self) -> None:
        if self.types is None:
            types = likely_types(self.kinds, self.strengths, self.authorities)
            object.__setattr__(self, "types", types)

    @classmethod
    def of(cls, events: Events) -> Self:
        """The rows for events that are all entries of a history: no returns and no undos."""
        times = np.ascontiguousarray(events.times)
        columns = events.kinds, events.strengths, events.authorities, times, events.types
        return cls(events.users, events.items, *columns)

    def __len__(self) -> int:
        return len(self.users)

    def __getitem__(self, rows: Ints | Flags) -> Self:
        return type(self)(*(getattr(self, column.name)[rows] for column in fields(self)))

    @property
    def is_like(self) -> Flags:
        is_like: Flags = self.kinds == Kind.LIKE.value
        return is_like

    @property
    def pairs(self) -> Ints:
        return pair_codes(self.users, self.items)

    def by_user(self, n_users: int) -> Histories:
        rows = self[np.lexsort((self.items, self.users))]
        return Histories(
            offsets_of(rows.users, n_users),
            rows.items,
            rows.kinds,
            rows.strengths,
            rows.authorities,
            rows.times,
            rows.types,
        )


class PrivateColumn(NamedTuple):
    """A private relation: each fact's item, the distinct values, and each fact's place in those."""

    items: Ints
    values: list[str]
    places: Ints


@dataclass(frozen=True)
class Inventory:
    """Who and what exists. Ids are sorted as text, and none of this depends on a `test` file."""

    user_ids: list[str]
    item_ids: list[str]
    titles: list[str | None]
    hidden: Flags
    entity_ids: list[str]
    relation_names: list[str]
    graph: FactGraph
    numbers: dict[str, Floats] = field(default_factory=dict)
    """For each relation that is a number, every item's exact value: float64, NaN if unknown."""
    descriptions: list[str | None] | None = None
    """Each item's description, or None if no item has one."""
    hidden_in_files: Flags | None = None
    """`hidden` without the service's edits, which holds again when one is withdrawn."""
    private: dict[str, PrivateColumn] = field(default_factory=dict)
    """The files' private relations. They are for filters and rules, and no model may read them."""
    departed: Ints | None = None
    """The items that have left the items file."""
    unavailable: Flags | None = None
    """Those, and the ones that the files have out of stock. Models still learn from both."""
    mutes: dict[int, list[Mute]] = field(default_factory=dict)
    """By user: the facts that they have muted or unmuted, which only lists heed."""

    @property
    def n_users(self) -> int:
        return len(self.user_ids)

    @property
    def n_items(self) -> int:
        return len(self.item_ids)


@dataclass(frozen=True)
class Holdout:
    """Rows to evaluate a model on, and the feedback that it may know for their users.

    Each table has one row per user and item. `targets` holds every kind of feedback. Those from a
    `test` file may have indices past the inventory: users with no history, items no list can hold.
    """

    history: Interactions
    targets: Interactions


@dataclass(frozen=True)
class Split:
    """What to learn from, choose on and report on. Tables have one row per user and item."""

    train: Interactions
    valid: Holdout | None
    """None when the data is too small to validate on."""
    test: Holdout | None
    refit: Interactions | None
    """Every row, when whyrec made the split itself: the served model learns from these."""
    method: str
    """One sentence for the user on how the rows were split."""
    by_time: bool = False
    log: Events | None = None
    """Every event behind the served model's histories, which the bundle keeps."""
