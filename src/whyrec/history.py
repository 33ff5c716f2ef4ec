"""Users' feedback as arrays, with one entry per user and item."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from whyrec.arrays import Flags, Floats, Ints, offsets_of
from whyrec.feedback import Authority, Events, Kind, constant, is_constant, likely_types, settle

_DISLIKE = bytes([Kind.DISLIKE])
_NO_ITEMS = np.frombuffer(b"", np.int32)


@dataclass(slots=True)
class History:
    """One user's feedback. `times` are Unix seconds, NaN where unknown."""

    items: Ints
    kinds: Ints
    strengths: Floats
    authorities: Ints
    times: Floats
    user_index: int | None = None
    """The row of a trained user, which transductive blocks need."""
    recorded_types: Ints | None = None
    withheld: Ints = field(default_factory=lambda: _NO_ITEMS)
    """Items that the user returned or ignores, which their lists leave out. Few are in `items`."""
    read_events: Callable[[], Events] | None = None
    activity: tuple[Ints, Ints, Floats] | None = None
    """The items, types and times of its live events, if any, whether they count or not. Older
    events may be among them. Where this is given, `items` ascends."""
    muted: tuple[tuple[str, str], ...] = ()
    """The facts, as (relation, tail), whose items no list of theirs holds."""

    @classmethod
    def from_events(cls, events: Events, n_items: int, user_index: int | None = None) -> Self:
        """The history that one user's events give, on the items with an index below `n_items`."""
        counting, withheld = settle(events)
        if len(counting) and counting.items[-1] >= n_items:
            counting = counting[counting.items < n_items]
        returned = _NO_ITEMS
        if len(withheld):
            returned = withheld.astype(np.int32)  # A pair's lower half is its item.
            returned = returned[returned < n_items]
        columns = counting.kinds, counting.strengths, counting.authorities, counting.times
        details = returned, lambda: events, (events.items, events.types, events.times)
        return cls(counting.items, *columns, user_index, counting.types, *details)

    @classmethod
    def of(
        cls, like: Sequence[int] = (), tried: Sequence[int] = (), dislike: Sequence[int] = ()
    ) -> Self:
        """An explicit, undated history of distinct item indices."""
        items = np.array([*like, *tried, *dislike], dtype=np.int32)
        return cls(items, *_undated(len(like), len(tried), len(dislike)))

    def __len__(self) -> int:
        return len(self.items)

    @property
    def events(self) -> Events | None:
        """All the events behind it, if any are live. Items may be past the catalogue's end."""
        return self.read_events() if self.read_events else None

    @property
    def types(self) -> Ints:
        """The `EventType` of each entry."""
        if self.recorded_types is None:
            return likely_types(self.kinds, self.strengths, self.authorities)
        return self.recorded_types

    @property
    def n_met(self) -> int:
        """How many items were liked or tried. At zero, the user gets the popular list."""
        return len(self.kinds) - self.kinds.tobytes().count(_DISLIKE)


@lru_cache(maxsize=64)
def _undated(*counts: int) -> tuple[Ints, Floats, Ints, Floats]:
    """The columns for so many entries of each kind. Histories share them, so they are read-only."""
    n_items = sum(counts)
    columns = (
        np.array(list(Kind), np.uint8).repeat(counts),
        np.ones(n_items, np.float32),
        np.full(n_items, Authority.EXPLICIT, np.uint8),
        np.full(n_items, np.nan),
    )
    for column in columns:
        column.flags.writeable = False
    return columns


@dataclass(frozen=True)
class Histories:
    """Every user's feedback: user u owns the entries from `offsets[u]` to `offsets[u + 1]`."""

    offsets: Ints
    items: Ints
    kinds: Ints
    strengths: Floats
    authorities: Ints
    times: Floats
    types: Ints | None = None
    """Bundles of format 1 do not have these."""
    withheld_offsets: Ints | None = None
    withheld: Ints | None = None
    """Each user's `History.withheld`, by `withheld_offsets`. None if nobody has any."""

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, user_index: int) -> History:
        own = slice(self.offsets[user_index], self.offsets[user_index + 1])
        withheld: Ints = _NO_ITEMS
        if self.withheld is not None and (bounds := self.withheld_offsets) is not None:
            withheld = self.withheld[bounds[user_index] : bounds[user_index + 1]]
        return History(
            self.items[own],
            self.kinds[own],
            self.strengths[own],
            self.authorities[own],
            self.times[own],
            user_index,
            None if self.types is None else self.types[own],
            withheld,
        )


_OPTIONAL_COLUMNS: dict[str, tuple[float, type]] = {
    "quantities": (np.nan, np.float32),
    "identities": (0, np.uint64),
    "is_posted": (False, np.bool_),
    "sessions": (0, np.uint64),
    "values": (np.nan, np.float64),
}


def events_of(
    users: Ints, items: Ints, types: Ints, strengths: Floats, times: Floats, **given: Any
) -> Events:
    """Events from their columns. One that is not `given`, or is None, is unknown throughout."""
    optional: dict[str, Any] = {
        name: constant(*default, len(items)) if given.get(name) is None else given[name]
        for name, default in _OPTIONAL_COLUMNS.items()
    }
    return Events(users, items, types, strengths, times, **optional)


@dataclass(frozen=True)
class EventLog:
    """Every event behind a bundle's histories, laid out by user as `Histories` is.

    A later event can change which of them count, as a return or an undo does. The columns are those
    of `Events`, and one that is unknown throughout is None.
    """

    offsets: Ints
    items: Ints
    types: Ints
    strengths: Floats
    times: Floats
    quantities: Floats | None = None
    identities: Ints | None = None
    is_posted: Flags | None = None
    sessions: Ints | None = None
    values: Floats | None = None

    @classmethod
    def of(cls, events: Events, n_users: int) -> Self:
        """`events` must be sorted by user."""
        optional: dict[str, NDArray[Any]] = {}
        for name, (default, _) in _OPTIONAL_COLUMNS.items():
            column = getattr(events, name)
            sample = column[:1] if is_constant(column) else column
            if (~np.isnan(sample) if np.isnan(default) else sample).any():
                optional[name] = column
        columns = events.items, events.types, events.strengths, events.times
        return cls(offsets_of(events.users, n_users), *columns, **optional)

    @classmethod
    def of_histories(cls, histories: Histories) -> Self:
        """The log in which each entry of a history is the only event on its user and item."""
        types = histories.types
        if types is None:
            types = likely_types(histories.kinds, histories.strengths, histories.authorities)
        return cls(histories.offsets, histories.items, types, histories.strengths, histories.times)

    @property
    def has_details(self) -> bool:
        """Whether any of the optional columns is there."""
        return any(getattr(self, name) is not None for name in _OPTIONAL_COLUMNS)

    def events(self, first_user: int, stop_user: int) -> Events:
        """The events of the users from `first_user` up to, but not including, `stop_user`."""
        bounds = self.offsets[first_user : stop_user + 1]
        own = slice(bounds[0], bounds[-1])
        users = np.arange(first_user, stop_user, dtype=np.int32).repeat(bounds[1:] - bounds[:-1])
        columns = self.items[own], self.types[own], self.strengths[own], self.times[own]
        optional = {name: getattr(self, name) for name in _OPTIONAL_COLUMNS}
        given = {name: column[own] for name, column in optional.items() if column is not None}
        return events_of(users, *columns, **given)


@dataclass(frozen=True)
class Likers:
    """Who liked each item: `users[offsets[i]:offsets[i + 1]]`, ascending."""

    offsets: Ints
    users: Ints

    def __getitem__(self, item_index: int) -> Ints:
        return self.users[self.offsets[item_index] : self.offsets[item_index + 1]]
