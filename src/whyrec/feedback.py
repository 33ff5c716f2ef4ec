"""What feedback means: the types of event, and the one rule that turns events into a history.

Training and serving both use `settle`, so an event means the same whether it came from
a file, the live store or the archive.
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from enum import IntEnum
from functools import lru_cache
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from whyrec.arrays import Flags, Floats, Ints


class Kind(IntEnum):
    LIKE = 0
    TRIED = 1
    DISLIKE = 2


class Authority(IntEnum):
    """Of two events on one user and item, the higher authority counts, whatever their order."""

    IMPLICIT = 0
    PURCHASE = 1
    EXPLICIT = 2


class Meaning(NamedTuple):
    kind: Kind
    strength: float
    authority: Authority


class EventType(IntEnum):
    """Bundles store these numbers, so a new type takes the next one."""

    LIKE = 0
    TRIED = 1
    DISLIKE = 2
    PURCHASE = 3
    CART = 4
    CLICK = 5
    VIEW = 6
    SKIP = 7
    WATCH = 8
    PLAY = 9
    READ = 10
    INTERACTION = 11
    """A row of a file that does not say what the user did. It counts as a purchase does."""
    RETURN = 12
    UNDO = 13
    IMPRESSION = 14
    IGNORE = 15
    """Keeps the item out of the user's lists, and sets aside all that they did with it."""
    UNIGNORE = 16


TYPE_NAMES = tuple(type_.name.lower() for type_ in EventType)
TYPE_CODES = {name: code for code, name in enumerate(TYPE_NAMES)}

_VIEWED = Meaning(Kind.LIKE, 0.4, Authority.IMPLICIT)
EVENT_MEANINGS = {
    "like": Meaning(Kind.LIKE, 1.0, Authority.EXPLICIT),
    "tried": Meaning(Kind.TRIED, 1.0, Authority.EXPLICIT),
    "dislike": Meaning(Kind.DISLIKE, 1.0, Authority.EXPLICIT),
    "purchase": Meaning(Kind.LIKE, 1.0, Authority.PURCHASE),
    "cart": Meaning(Kind.LIKE, 0.7, Authority.IMPLICIT),
    "click": _VIEWED,
    "view": _VIEWED,
    "skip": Meaning(Kind.TRIED, 0.0, Authority.IMPLICIT),
    "watch": _VIEWED,
    "play": _VIEWED,
    "read": _VIEWED,
    "interaction": Meaning(Kind.LIKE, 1.0, Authority.PURCHASE),
}
"""The types that can be an entry of a history. The others say nothing by themselves."""

COPY_SECONDS = 86_400
"""A file's row and a posted event can be one event if they are closer in time than this. Exports
often have local times, or dates alone."""

_MEANINGS = [EVENT_MEANINGS.get(name, EVENT_MEANINGS["skip"]) for name in TYPE_NAMES]
KINDS = np.array([meaning.kind for meaning in _MEANINGS], np.uint8)
STRENGTHS = np.array([meaning.strength for meaning in _MEANINGS], np.float32)
AUTHORITIES = np.array([meaning.authority for meaning in _MEANINGS], np.uint8)
_IS_ENTRY = np.array([name in EVENT_MEANINGS for name in TYPE_NAMES])
_SYNONYMS = {"interaction": "purchase", "watch": "view", "play": "view", "read": "view"}
_ACTIONS = np.array([TYPE_CODES[_SYNONYMS.get(name, name)] for name in TYPE_NAMES], np.uint8)
"""For each type, the first type that names the same action."""


def likely_types(kinds: Ints, strengths: Floats, authorities: Ints) -> Ints:
    """The event types behind entries that do not record them, as in bundles of format 1."""
    implicit = np.where(strengths < 0.5, EventType.VIEW, EventType.CART)
    implicit[kinds != Kind.LIKE] = EventType.SKIP
    return np.choose(authorities, [implicit, EventType.INTERACTION, kinds]).astype(np.uint8)


@lru_cache(maxsize=1024)
def constant(value: float, dtype: type, length: int) -> NDArray[Any]:
    """A read-only column that repeats one value, and takes no memory."""
    return np.ndarray(length, dtype, np.array(value, dtype).tobytes(), strides=(0,))


def is_constant(column: NDArray[Any]) -> bool:
    """Whether `constant` made this column."""
    return column.strides == (0,) and len(column) > 0


@dataclass(slots=True)
class Events:
    """Events of any number of users, as columns."""

    users: Ints  # int32
    items: Ints  # int32
    types: Ints  # uint8, an EventType
    strengths: Floats  # float32
    times: Floats  # float64 Unix seconds, NaN where unknown
    quantities: Floats  # float32, NaN where unknown
    identities: Ints  # uint64, a hash of the event's id, or 0 if it has none
    is_posted: Flags  # whether it came through the service, and not from a file
    sessions: Ints  # uint64, a hash of the session's id, or 0 if it has none
    values: Floats  # float64, NaN where unknown

    def __len__(self) -> int:
        return len(self.items)

    def __getitem__(self, rows: Ints | Flags) -> Self:
        rows = np.flatnonzero(rows) if rows.dtype == bool else rows
        n_rows = len(rows)
        return type(self)(
            *(
                column[:n_rows] if is_constant(column) and n_rows <= len(column) else column[rows]
                for column in self.columns()
            )
        )

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """The events of all the parts, in their order."""
        if len(filled := [part for part in parts if len(part)]) < 2:
            return (filled or parts)[0]
        return cls(*map(np.concatenate, zip(*(part.columns() for part in filled), strict=True)))

    def columns(self) -> list[NDArray[Any]]:
        return [getattr(self, name) for name in _COLUMNS]

    @property
    def pairs(self) -> Ints:
        """One number for each user and item, which sorts by user and then by item."""
        return (self.users.astype(np.int64) << 32) + self.items

    @property
    def kinds(self) -> Ints:
        return KINDS.take(self.types)

    @property
    def authorities(self) -> Ints:
        return AUTHORITIES.take(self.types)


_COLUMNS = [field.name for field in fields(Events)]


class Fate(IntEnum):
    """What became of an event, once the user's other events on the item were considered."""

    STANDS = 0
    COPY = 1
    """The same event is also there from another source, or under the same id."""
    UNDONE = 2
    RETURNED = 3
    NO_ENTRY = 4
    """An event such as a return or an undo, which is never an entry of a history."""
    IGNORED = 5


class Outcome(NamedTuple):
    """What events add up to. Both parts are sorted by user and then by item."""

    counting: Events
    """The history: the one event that counts for each user and item."""
    withheld: Ints
    """The `pairs` on which the user has made a return, kept nothing, and given no like since; and
    those that they have asked to ignore."""


def settle(events: Events) -> Outcome:
    """Turn events into histories.

    Their order matters only among undated ones, where the later row is the later event.
    """
    pairs, fate = events.pairs, fates(events)
    standing = np.flatnonzero(fate == Fate.STANDS.value)
    types = events.types[standing]
    won = winning_events(pairs[standing], types, events.times[standing], events.strengths[standing])
    return Outcome(events[standing[won]], withheld_pairs(events, fate))


def counting_events(events: Events) -> Events:
    """The `counting` part of `settle`."""
    return settle(events).counting


def withheld_pairs(events: Events, fate: Ints) -> Ints:
    """The `withheld` part of `settle`, given what `fates` says of the events."""
    ignored = ignored_pairs(events, fate)
    is_return = events.types == EventType.RETURN.value
    if not is_return.any():
        return ignored
    is_return &= fate == Fate.NO_ENTRY.value
    stands = fate == Fate.STANDS.value
    is_kept = stands & (_ACTIONS.take(events.types) == EventType.PURCHASE.value)
    pairs, times = events.pairs, np.fmax(events.times, -np.inf)
    rows = np.flatnonzero(is_return | (stands & (events.types == EventType.LIKE.value)))
    rows = rows[np.lexsort((is_return[rows], times[rows], pairs[rows]))]
    latest = rows[np.diff(pairs[rows], append=-1) != 0]
    withheld: Ints = np.setdiff1d(pairs[latest[is_return[latest]]], pairs[is_kept])
    return np.union1d(withheld, ignored)


def ignored_pairs(events: Events, fate: Ints) -> Ints:
    """The `pairs`, in order, with an `ignore` that no `unignore` or explicit event has followed."""
    is_ignore = events.types == EventType.IGNORE.value
    if not is_ignore.any():
        return np.zeros(0, np.int64)
    is_word = is_ignore | (events.types == EventType.UNIGNORE.value)
    is_word |= events.authorities == Authority.EXPLICIT.value
    pairs, is_live = events.pairs, (fate != Fate.COPY.value) & (fate != Fate.UNDONE.value)
    rows = np.flatnonzero(is_word & is_live & np.isin(pairs, pairs[is_ignore]))
    times = np.fmax(events.times[rows], -np.inf)
    rows = rows[np.lexsort((events.types[rows], times, pairs[rows]))]
    latest = rows[np.diff(pairs[rows], append=-1) != 0]
    ignored: Ints = pairs[latest[is_ignore[latest]]]
    return ignored


def winning_events(pairs: Ints, types: Ints, times: Floats, strengths: Floats) -> Ints:
    """The position of the event that counts for each distinct value of `pairs`, in pair order.

    Higher authority wins, then the later time (an unknown time, NaN, is the earliest), then the
    like, and then the stronger event. Of undated events, the later position wins.
    """
    order = pairs.argsort()
    ordered = pairs[order]
    if not np.count_nonzero(ordered[1:] == ordered[:-1]):
        return order
    is_dated = ~np.isnan(times)
    ties = (key * is_dated for key in (types, strengths, ~KINDS.take(types)))
    order = np.lexsort((*ties, np.fmax(times, -np.inf), AUTHORITIES.take(types), pairs))
    is_last = np.ones(len(order), dtype=bool)
    is_last[:-1] = ordered[1:] != ordered[:-1]
    return order[is_last]


def fates(events: Events) -> Ints:
    """Each event's `Fate`. Copies are set aside first, then undos, returns and ignores apply."""
    is_entry = _IS_ENTRY.take(events.types)
    result = np.where(is_entry, np.uint8(Fate.STANDS), np.uint8(Fate.NO_ENTRY))
    is_from_files = not events.is_posted.any()
    if is_from_files and is_entry.all() and not events.identities.any():
        return result
    rows = _sharing_a_pair(events.pairs)
    if not len(rows):
        return result
    rivals = events[rows]
    is_copy, quantities = _copies(rivals)
    result[rows[is_copy]] = Fate.COPY
    if not is_entry[rows].all():
        rows, rivals = rows[~is_copy], replace(rivals, quantities=quantities)[~is_copy]
        is_undone = _undone(rivals)
        result[rows[is_undone]] = Fate.UNDONE
        result[rows[~is_undone][_returned(rivals[~is_undone])]] = Fate.RETURNED
        if len(ignored := ignored_pairs(events, result)):
            result[np.isin(events.pairs, ignored) & (result == Fate.STANDS.value)] = Fate.IGNORED
    return result


def _sharing_a_pair(pairs: Ints) -> Ints:
    """The positions of the values that occur more than once, with equal values together."""
    order = pairs.argsort(kind="stable")
    ordered = pairs[order]
    is_shared = np.zeros(len(pairs), bool)
    is_shared[1:] = ordered[1:] == ordered[:-1]
    is_shared[:-1] |= is_shared[1:]
    return order[is_shared]


def _runs(ordered: Ints) -> tuple[Ints, Ints]:
    """Where each run of equal values starts, and the number of the run at each position."""
    is_first = np.ones(len(ordered), bool)
    is_first[1:] = ordered[1:] != ordered[:-1]
    return np.flatnonzero(is_first), np.cumsum(is_first) - 1


def _copies(events: Events) -> tuple[Flags, Floats]:
    """Which events repeat another, and the quantities with each copy's handed to its original.

    Two events are one if they are the same action on one pair, and either have the same id, or one
    was posted and the other is the nearest row of a file. The posted one is kept, since its time is
    the more exact. `events` must have each pair's events together.
    """
    groups = _runs(events.pairs)[1] * len(EventType) + _ACTIONS.take(events.types)
    is_copy, is_matched = np.zeros((2, len(events)), bool)
    quantities, is_posted = events.quantities.copy(), events.is_posted
    if is_posted.all():  # The store and the archive keep each id only once.
        return is_copy, quantities

    def merge(copies: Ints, originals: Ints) -> None:
        is_copy[copies] = True
        is_matched[copies] = is_matched[originals] = True
        quantities[originals] = np.fmax(quantities[originals], quantities[copies])

    if events.identities[~is_posted].any():
        order = np.lexsort((-events.times, is_posted, events.identities, groups))
        ids, ordered = events.identities[order], groups[order]
        repeats = np.flatnonzero((ids[1:] == ids[:-1]) & (ids[1:] > 0) & (np.diff(ordered) == 0))
        merge(order[repeats], order[repeats + 1])
        is_matched &= is_posted | is_copy

    # Only the groups that have both sources can hold more copies.
    if not is_posted.any():
        return is_copy, quantities
    n_posted, n_all = np.bincount(groups, is_posted), np.bincount(groups)
    order = np.flatnonzero(((n_posted > 0) & (n_posted < n_all))[groups] & ~is_matched)
    order = order[np.lexsort((np.fmax(events.times[order], -np.inf), groups[order]))]
    while len(order) > 1:
        # An undated row matches at any distance, once the dated ones have had their turn.
        gaps = np.nan_to_num(np.diff(events.times[order]), nan=COPY_SECONDS - 1e-3)
        can_match = (np.diff(groups[order]) == 0) & np.diff(is_posted[order])
        gaps[~can_match | (gaps >= COPY_SECONDS)] = np.inf
        around = np.concatenate([[np.inf], gaps, [np.inf]])
        nearest = np.flatnonzero((gaps < around[:-2]) & (gaps <= around[2:]))
        first, second = order[nearest], order[nearest + 1]
        merge(np.where(is_posted[first], second, first), np.where(is_posted[first], first, second))
        order = order[np.isin(groups[order], groups[first]) & ~is_matched[order]]
    return is_copy, quantities


def _undone(events: Events) -> Flags:
    """An undo withdraws every event on its pair up to its own time, undated ones included.

    An undated undo withdraws the undated events before it.
    """
    is_undo = events.types == EventType.UNDO.value
    if not is_undo.any():
        return np.zeros(len(events), bool)
    starts, runs = _runs(events.pairs)
    until = np.fmax.reduceat(np.where(is_undo, events.times, np.nan), starts)[runs]
    places, is_undated = np.arange(len(events)), np.isnan(events.times)
    last_undo = np.maximum.reduceat(np.where(is_undo, places, -1), starts)[runs]
    is_covered = (np.fmax(events.times, -np.inf) <= until) | (is_undated & (places < last_undo))
    is_undone: Flags = ~is_undo & is_covered
    return is_undone


def _returned(events: Events) -> Ints:
    """The positions of the purchases of which nothing is left after the returns.

    A return is set against the purchases up to its own time, or against all if it is undated. One
    with no quantity takes back one purchase of the pair's usual size.
    """
    is_return = events.types == EventType.RETURN.value
    if not is_return.any():
        return np.zeros(0, np.intp)
    pairs = events.pairs
    is_trade = is_return | (_ACTIONS.take(events.types) == EventType.PURCHASE.value)
    rows = np.flatnonzero(is_trade & np.isin(pairs, pairs[is_return]))
    times = events.times[rows]
    times = np.where(np.isnan(times), np.where(is_return[rows], np.inf, -np.inf), times)
    rows = rows[np.lexsort((is_return[rows], times, pairs[rows]))]
    is_return, (starts, runs) = is_return[rows], _runs(pairs[rows])

    quantities = events.quantities[rows].astype(np.float64)
    bought = np.where(is_return, 0, np.nan_to_num(quantities, nan=1))
    n_purchases = np.add.reduceat(~is_return, starts, dtype=np.int64)
    usual = (np.add.reduceat(bought, starts) / np.maximum(n_purchases, 1))[runs]
    changes = np.where(is_return, -np.where(np.isnan(quantities), usual, quantities), bought)
    # In units of the pair's largest change, so that no pair's rounding swamps another's.
    changes /= np.maximum(np.maximum.reduceat(np.abs(changes), starts), 1e-30)[runs]
    balances = np.cumsum(changes)
    balances -= (balances - changes)[starts][runs]
    # The user last had none of the item where the balance was last at its lowest.
    lowest = np.minimum(np.minimum.reduceat(balances, starts), 0)[runs]
    places = np.arange(len(rows))
    last_empty = np.maximum.reduceat(np.where(balances <= lowest + 1e-6, places, -1), starts)
    returned: Ints = rows[~is_return & (places <= last_empty[runs])]
    return returned
