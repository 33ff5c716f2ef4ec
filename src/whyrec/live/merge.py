"""A user's present history: their events in the bundle together with their live ones."""

import time
from collections.abc import Sequence
from dataclasses import replace
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from whyrec.feedback import (
    AUTHORITIES,
    COPY_SECONDS,
    EVENT_MEANINGS,
    KINDS,
    STRENGTHS,
    TYPE_CODES,
    TYPE_NAMES,
    Events,
    EventType,
    constant,
    counting_events,
    winning_events,
)
from whyrec.history import EventLog, History, events_of
from whyrec.items.catalogue import Catalogue
from whyrec.live.archive import Position
from whyrec.live.mutes import MUTE_TYPES, latest_mutes, muted_facts, trained_mutes
from whyrec.live.records import Deletion, Event, identity
from whyrec.storage.bundle import Bundle

NO_HISTORY = replace(History.of(), recorded_types=np.zeros(0, np.uint8))
STEP_SECONDS = 1 / 1024

_logs: WeakKeyDictionary[Bundle, EventLog] = WeakKeyDictionary()


def event_log(bundle: Bundle) -> EventLog:
    """The events behind a bundle's histories. If it stores none, each entry was its only event."""
    if (log := _logs.get(bundle)) is None:
        if bundle.has_part("events"):
            log = bundle.part("events", EventLog)
        else:
            log = EventLog.of_histories(bundle.histories)
        _logs[bundle] = log
    return log


def trained_events(bundle: Bundle) -> Events:
    """Every user's events that a bundle was trained on."""
    return event_log(bundle).events(0, len(bundle.histories))


def trained_history(bundle: Bundle, user_index: int) -> History:
    """A trained user's history as the bundle has it, with their mutes."""
    history = bundle.histories[user_index]
    history.muted = muted_facts(trained_mutes(bundle).get(user_index, ()))
    return history


def merged_history(
    catalogue: Catalogue, user: str, events: Sequence[Event], deletion: Deletion | None = None
) -> tuple[History, list[str]]:
    """The user's history, and the ids of the items in it that the catalogue lacks.

    `events` are their live ones, earliest first. One that comes twice, or that the bundle has
    already, counts once. `deletion` is their latest, if they have one.
    """
    bundle = catalogue.bundle
    index = bundle.users.index(user)
    if deletion:
        events = [event for event in events if not deletion.covers(event)]
        if deletion.stamp > Position.of(bundle.manifest).deleted:
            index = None
    mutes = None if index is None else trained_mutes(bundle).get(index)
    on_items = [event for event in events if event.type not in MUTE_TYPES]
    history, unknown = _on_items(catalogue, index, on_items)
    if mutes or len(on_items) < len(events):
        history = replace(history, muted=muted_facts(latest_mutes(events, mutes or ())))
    return history, unknown


def _on_items(
    catalogue: Catalogue, index: int | None, events: Sequence[Event]
) -> tuple[History, list[str]]:
    """`merged_history` but for mutes. `index` is the user's row in the bundle, if that counts."""
    bundle = catalogue.bundle
    if not events:
        return NO_HISTORY if index is None else bundle.histories[index], []

    by_identity = {identity(event.key): event for event in reversed(events)}
    trained = NO_HISTORY
    if index is not None:
        log, trained = event_log(bundle), bundle.histories[index]
        own = slice(log.offsets.item(index), log.offsets.item(index + 1))
        if log.is_posted is not None and log.identities is not None:
            for known in log.identities[own][log.is_posted[own]].tolist():
                by_identity.pop(known, None)
        if not by_identity:
            return trained, []

    _, item_ids, type_names, seconds, _, details, _ = zip(*by_identity.values(), strict=True)
    indices: dict[str, Any] = {item: catalogue.index(item) for item in set(item_ids)}
    unknown = [item for item, found in indices.items() if found is None]
    indices |= {item: past_the_end for past_the_end, item in enumerate(unknown, len(catalogue))}
    items = np.array([indices[item] for item in item_ids], np.int32)
    types = np.array([TYPE_CODES[name] for name in type_names], np.uint8)
    strengths, times = STRENGTHS.take(types), np.array(seconds, np.float64)
    if bundle.manifest.format_version == 1:  # Its model was trained with skips at full weight.
        strengths[types == EventType.SKIP.value] = 1

    def all_events() -> Events:
        quantities = [more and more.get("quantity") for more in details] if any(details) else None
        posted = events_of(
            *(constant(index or 0, np.int32, len(items)), items, types, strengths, times),
            quantities=quantities and np.array(quantities, np.float32),
            identities=np.fromiter(by_identity, np.uint64, len(items)),
            is_posted=constant(True, np.bool_, len(items)),
        )
        return Events.joined([posted] if index is None else [log.events(index, index + 1), posted])

    is_plain = not unknown and EVENT_MEANINGS.keys() >= set(type_names)
    if is_plain and (index is None or _are_settled(log, own, {*indices.values()}, min(seconds))):
        # Most requests: nothing here can be a copy or withdraw anything, which saves most steps.
        new: Sequence[Any] = items, types, times, strengths
        old = trained.items, trained.types, trained.times, trained.strengths
        columns: list[Any] = [np.concatenate(pair) for pair in zip(old, new, strict=True)]
        won = winning_events(*columns)
        entries, codes, moments, weights = (column.take(won) for column in columns)
        meanings = KINDS.take(codes), weights, AUTHORITIES.take(codes)
        more = trained.withheld, all_events, (items, types, times)
        return History(entries, *meanings, moments, index, codes, *more), []
    history = History.from_events(joined := all_events(), len(catalogue), index)
    if unknown:
        lacking = counting_events(joined[joined.items >= len(catalogue)]).items - len(catalogue)
        unknown = sorted(unknown[place] for place in lacking.tolist())
    return history, unknown


def _are_settled(log: EventLog, rows: slice, items: set[int], since: float) -> bool:
    """Whether these rows' events on some items are all plain entries, from well before a time."""
    logged = log.items[rows].tolist()
    return items.isdisjoint(logged) or all(
        TYPE_NAMES[log.types.item(row)] in EVENT_MEANINGS
        and log.times.item(row) <= since - COPY_SECONDS
        for row, item in enumerate(logged, rows.start)
        if item in items
    )


def visitor_history(
    catalogue: Catalogue,
    like: Sequence[str],
    tried: Sequence[str],
    dislike: Sequence[str],
    history: Sequence[tuple[str, str, float | None]] = (),
) -> tuple[History, list[str]]:
    """An anonymous history, and the ids in it that the catalogue lacks.

    An item that is in several of the three sets counts as the first. `history` has events, oldest
    first, as (item, a name in `TYPE_NAMES`, Unix seconds or None). Each is given a time.
    """
    index_of, named, unknown = catalogue.index, set(), []
    kinds: tuple[list[int], ...] = [], [], []
    for ids, indices in zip((like, tried, dislike), kinds, strict=True):
        for id_ in ids:
            if id_ not in named:
                named.add(id_)
                if (index := index_of(id_)) is None:
                    unknown.append(id_)
                else:
                    indices.append(index)
    if not history:
        return History.of(*kinds), unknown
    rows = [(index, kind, np.nan) for kind, indices in enumerate(kinds) for index in indices]
    for (id_, type_, _), seconds in zip(history, _ordered_times(history), strict=True):
        if (index := index_of(id_)) is None:
            unknown.append(id_)
        else:
            rows.append((index, TYPE_CODES[type_], seconds))
    items, types, times = np.array(rows, np.float64).reshape(-1, 3).T
    users, codes = constant(0, np.int32, len(rows)), types.astype(np.uint8)
    events = events_of(users, items.astype(np.int32), codes, STRENGTHS.take(codes), times)
    return History.from_events(events, len(catalogue)), list(dict.fromkeys(unknown))


def _ordered_times(history: Sequence[tuple[str, str, float | None]]) -> list[float]:
    """An event with no time comes just before the next one or, if it is the last, now."""
    given = [seconds for _, _, seconds in history if seconds is not None]
    following = (
        max([int(time.time()), *(seconds + STEP_SECONDS for seconds in given)]) + STEP_SECONDS
    )
    times = []
    for _, _, seconds in reversed(history):
        following = following - STEP_SECONDS if seconds is None else seconds
        times.append(following)
    return times[::-1]
