"""Joins the files' events with the service's, numbers them, and applies the rule for histories."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import polars as pl

from whyrec.arrays import Flags, Ints
from whyrec.feedback import (
    STRENGTHS,
    TYPE_NAMES,
    Events,
    EventType,
    Fate,
    constant,
    fates,
    is_constant,
)
from whyrec.history import events_of
from whyrec.live.mutes import MUTE_TYPES, Mute, latest_mutes
from whyrec.live.records import Event, identity, key_of_id, user_hash
from whyrec.training.data.live_rows import LiveRows
from whyrec.training.data.merge import is_repeated, merged
from whyrec.training.dataset import Interactions, among

EVENT_TYPE = pl.Enum(TYPE_NAMES)
MAX_ITEMS_FROM_ONE_USER = 100
"""How many items one user may bring that no file, edit or other user knows of."""
MIN_ROOM_FOR_SUCH_ITEMS = 1_000
"""All users together may bring as many such items as there are other items, or this many."""

_REASONS = {
    Fate.COPY: "the same event is also in the live data, or on another row with its id",
    Fate.UNDONE: "taken back by an undo",
    Fate.NO_ENTRY: "returns, undos and impressions, which are no feedback by themselves",
    Fate.RETURNED: "purchases that were wholly returned",
    Fate.IGNORED: "the user asked to ignore the item",
}
_POSTED_SCHEMA: dict[str, Any] = {
    "user": pl.String,
    "item": pl.String,
    "type": EVENT_TYPE,
    "time": pl.Float64,
    "identity": pl.UInt64,
    "session": pl.String,
    "value": pl.Float64,
    "quantity": pl.Float64,
}


@dataclass(frozen=True)
class NumberedEvents:
    """Events with users and items as rows of the sorted ids. Tables are sorted by user and item."""

    user_ids: pl.Series
    item_ids: pl.Series
    log: Events
    """Every event of the main table and of the service."""
    events: Interactions
    """`log` without its copies, returns and undos, and without what those withdrew."""
    rows: Interactions
    """`events` with one row for each user and item."""
    from_files: Flags | None
    """For each of `rows`, whether a file has that user and item. None if the service added none."""
    held: dict[str, Interactions] = field(default_factory=dict)
    """The rows of `valid` and `test`. Ids that only `test` has are numbered after the others."""
    n_merged: dict[str, int] = field(default_factory=dict)
    """For each table, how many of its events another one on the same user and item outranked."""
    skipped: dict[str, dict[str, Ints]] = field(default_factory=dict)
    """For each table and each reason, the positions of the rows that were left out."""
    notes: list[str] = field(default_factory=list)
    mutes: dict[int, list[Mute]] = field(default_factory=dict)
    """By user: their last word on each fact that they have muted."""


def number_events(
    frames: Mapping[str, pl.DataFrame], live: LiveRows, listed_items: pl.Series
) -> NumberedEvents:
    """The files' events and the service's as one log, and the histories that it gives.

    `frames` has the main table first, and then any `valid` and `test`. Each has the columns `user`,
    `item` and `type`, and any of `strength`, `time`, `id`, `session`, `value` and `quantity`.
    `listed_items` are the ids in the items file.
    """
    now, main = live.now, next(iter(frames))
    in_files = {name: (_distinct(f["user"]), _distinct(f["item"])) for name, f in frames.items()}
    added = pl.Series([item for item, edit in live.edits.items() if edit.adds], dtype=pl.String)
    listed = _union(listed_items.cast(pl.String), added)
    known = _union(listed, *(items for name, (_, items) in in_files.items() if name != "test"))
    posted, notes = _posted_frame(live, known)
    mutes = _mutes(live)
    muting = pl.Series(list(mutes), dtype=pl.String)
    user_ids = _union(posted["user"], muting, *(users for users, _ in in_files.values()))
    item_ids = _union(posted["item"], listed, *(items for _, items in in_files.values()))
    arrived = _as_events(posted, user_ids, item_ids)
    arrived = replace(arrived, is_posted=constant(True, np.bool_, len(arrived)))
    undos = arrived[arrived.types == EventType.UNDO]
    deleted_until = _deleted_until(user_ids, live)

    logs, standing = {}, {}
    skipped: dict[str, dict[str, Ints]] = {}
    for name, frame in frames.items():
        own, places, reasons = _as_events(frame, user_ids, item_ids), None, {}
        if live.deletions:
            # A row that is dated in the future was written before now, so it proves no return.
            until = deleted_until[own.users]
            is_deleted = ~np.isnan(until) & ~((own.times > until) & (own.times <= now))
            reasons["the user was deleted"] = np.flatnonzero(is_deleted)
            places = np.flatnonzero(~is_deleted)
            own = own[places]
        log = Events.joined([_not_after(own, now, undos), arrived if name == main else undos])
        order = _pair_order(log)
        logs[name] = log = log[order]
        fate = fates(log)
        standing[name] = log[fate == Fate.STANDS.value] if fate.any() else log
        for one, reason in _REASONS.items() if fate.any() else ():
            rows = np.sort(order[(fate == one.value) & ~log.is_posted])
            reasons[reason] = rows if places is None else places[rows]
        skipped[name] = {reason: rows for reason, rows in reasons.items() if len(rows)}

    # Who and what exists does not depend on a test file, nor on what was wholly withdrawn.
    is_user, is_item = np.zeros(len(user_ids), bool), np.zeros(len(item_ids), bool)
    is_user[arrived.users] = is_item[_indices(listed, item_ids)] = True
    is_user[_indices(muting, user_ids)] = True
    for name, events in standing.items():
        if name != "test":
            is_user[events.users] = is_item[events.items] = True
    log = logs[main]
    is_user[log.users[log.types == EventType.RETURN]] = True  # Their lists must leave the item out.
    if not (is_user.all() and is_item.all()):
        log = _renumbered(log[is_user[log.users] & is_item[log.items]], is_user, is_item)
        standing = {name: _renumbered(one, is_user, is_item) for name, one in standing.items()}
        if "test" in standing:
            standing["test"] = standing["test"][standing["test"].pairs.argsort(kind="stable")]
    tables = {name: Interactions.of(events) for name, events in standing.items()}
    counting = {name: merged(table) for name, table in tables.items()}
    n_merged = {name: len(tables[name]) - len(counting[name]) for name in tables}
    entries = counting.pop(main)
    user_ids = user_ids.filter(is_user)
    return NumberedEvents(
        user_ids,
        item_ids.filter(is_item),
        log,
        tables[main],
        entries,
        _in_files(log, entries),
        counting,
        n_merged,
        skipped,
        notes,
        dict(zip(_indices(muting, user_ids).tolist(), mutes.values(), strict=True)),
    )


def _mutes(live: LiveRows) -> dict[str, list[Mute]]:
    by_user: dict[str, list[Event]] = {}
    for event in live.events:
        if event.type in MUTE_TYPES:
            by_user.setdefault(event.user, []).append(event)
    return {user: latest_mutes(own) for user, own in sorted(by_user.items())}


def _distinct(ids: pl.Series) -> pl.Series:
    return ids.unique().cast(pl.String)


def _union(*columns: pl.Series) -> pl.Series:
    return pl.concat([column.alias("id") for column in columns]).unique().sort()


def _indices(column: pl.Series, ids: pl.Series) -> Ints:
    if isinstance(column.dtype, pl.Categorical) and len(column):  # Each id is looked up only once.
        distinct = column.unique()
        codes = distinct.to_physical().to_numpy()
        by_code = np.zeros(codes.max() + 1, np.int32)
        by_code[codes] = _indices(distinct.cast(pl.String), ids)
        indices: Ints = by_code.take(column.to_physical().to_numpy())
        return indices
    return column.cast(pl.Enum(ids)).to_physical().cast(pl.Int32).to_numpy()


def _posted_frame(live: LiveRows, known_items: pl.Series) -> tuple[pl.DataFrame, list[str]]:
    """The service's events, without those on items that look made up, and what to tell the user."""
    events = [event for event in live.events if event.type not in MUTE_TYPES]
    columns: dict[str, list[Any]] = {
        "user": [event.user for event in events],
        "item": [event.item for event in events],
        "type": [event.type for event in events],
        "time": [event.time for event in events],
        "identity": [identity(event.key) if event.key else 0 for event in events],
    }
    for name in ("session", "value", "quantity"):
        columns[name] = [event.details and event.details.get(name) for event in events]
    frame, notes = pl.DataFrame(columns, _POSTED_SCHEMA), []
    if live.events or live.edits or live.deletions:
        notes.append(
            f"From the service: {len(live.events):,} events, {len(live.edits):,} item edits "
            f"and {len(live.deletions):,} deleted users."
        )
    unknown = frame.filter(~pl.col("item").is_in(known_items.implode())).unique(["user", "item"])
    unconfirmed = (
        unknown.filter(pl.len().over("item") == 1)
        .with_columns(n_brought=pl.len().over("user"))
        .sort("n_brought", "user", "item")
    )
    left_out = unconfirmed.filter(
        (pl.col("n_brought") > MAX_ITEMS_FROM_ONE_USER)
        | (pl.int_range(pl.len()) >= max(len(known_items), MIN_ROOM_FOR_SUCH_ITEMS))
    )["item"]
    if len(left_out):
        frame = frame.filter(~pl.col("item").is_in(left_out.implode()))
        notes.append(
            f"{len(left_out):,} items that only one user's feedback names were left out, such as "
            f"{left_out[0][:40]!r}. Each joins once a file, an edit or a second user names it."
        )
    return frame, notes


def _hashes(texts: pl.Series, prefix: str = "") -> Ints:
    distinct = _distinct(texts).drop_nulls()
    hashes = np.array([0, *(identity(prefix + text) for text in distinct.to_list())], np.uint64)
    places = texts.cast(pl.Enum(distinct)).to_physical().cast(pl.Int64).fill_null(-1).to_numpy()
    taken: Ints = hashes[places + 1]
    return taken


def _as_events(frame: pl.DataFrame, user_ids: pl.Series, item_ids: pl.Series) -> Events:
    has = {name for name in frame.columns if frame[name].null_count() < len(frame)}

    def numbers(name: str, dtype: type[pl.DataType]) -> Any:
        return frame[name].cast(dtype).to_numpy() if name in has else None

    types = frame["type"].cast(EVENT_TYPE).to_physical().cast(pl.UInt8).to_numpy()
    strengths = STRENGTHS.take(types)
    if (given := numbers("strength", pl.Float32)) is not None:
        strengths = np.where(np.isnan(given), strengths, given)
    return events_of(
        _indices(frame["user"], user_ids),
        _indices(frame["item"], item_ids),
        types,
        strengths,
        numbers("time", pl.Float64) if "time" in has else constant(np.nan, np.float64, len(frame)),
        quantities=numbers("quantity", pl.Float32),
        identities=(
            _hashes(frame["id"], key_of_id("")) if "id" in has else numbers("identity", pl.UInt64)
        ),
        sessions=_hashes(frame["session"]) if "session" in has else None,
        values=numbers("value", pl.Float64),
    )


def _deleted_until(user_ids: pl.Series, live: LiveRows) -> Any:
    """For each user, the time up to which their rows are skipped, or NaN if none are."""
    if not live.deletions:
        return None
    deletions = map(live.deletions.get, map(user_hash, user_ids.to_list()))
    return np.array([one.covers_rows_until if one else np.nan for one in deletions])


def _not_after(events: Events, now: float, undos: Events) -> Events:
    """With future times moved back to now, or made unknown where an undo must still cover them."""
    if not (is_ahead := events.times > now).any():
        return events
    times = np.minimum(events.times, now)
    times[is_ahead & np.isin(events.pairs, undos.pairs)] = np.nan
    return replace(events, times=times)


def _pair_order(events: Events) -> Ints:
    """By user, item and time. Only among undated events does the order of the rows play a part."""
    pairs = events.pairs
    order = pl.Series(pairs).arg_sort().to_numpy(writable=True)
    places = np.flatnonzero(is_repeated(pairs[order]))
    rows = order[places]
    times = events.times[rows]
    columns = events.sessions, events.quantities, events.strengths, events.types
    ties = [np.where(np.isnan(times), 0, one[rows]) for one in columns if not is_constant(one)]
    order[places] = rows[np.lexsort([rows, *ties, times, pairs[rows]])]
    return order


def _in_files(log: Events, rows: Interactions) -> Flags | None:
    return among(rows.pairs, log.pairs[~log.is_posted]) if log.is_posted.any() else None


def _renumbered(events: Events, is_user: Flags, is_item: Flags) -> Events:
    """With the marked users and items numbered first, in their order, and the others after."""
    users, items = (
        np.argsort(np.argsort(~is_kept, kind="stable")).astype(np.int32)
        for is_kept in (is_user, is_item)
    )
    return replace(events, users=users[events.users], items=items[events.items])
