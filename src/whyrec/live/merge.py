"""A user's present history: their events in the bundle together with their live ones."""

import time
from collections.abc import Sequence
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from whyrec.feedback import STRENGTHS, TYPE_CODES, Events, EventType, constant, counting_events
from whyrec.history import EventLog, History, events_of
from whyrec.items.catalogue import Catalogue
from whyrec.live.archive import Position
from whyrec.live.records import Deletion, Event, identity
from whyrec.storage.bundle import Bundle

NO_HISTORY = History.of()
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
    if not events:
        return NO_HISTORY if index is None else bundle.histories[index], []

    by_identity = {identity(event.key): event for event in reversed(events)}
    parts = []
    if index is not None:
        parts.append(trained := event_log(bundle).events(index, index + 1))
        for known in trained.identities[trained.is_posted].tolist():
            by_identity.pop(known, None)
        if not by_identity:
            return bundle.histories[index], []
    posted, unknown = _as_columns(catalogue, index or 0, by_identity)
    if bundle.manifest.format_version == 1:  # Its model was trained with skips at full weight.
        posted.strengths[posted.types == EventType.SKIP.value] = 1
    history = History.from_events(Events.joined([*parts, posted]), len(catalogue), index)
    if unknown:
        lacking = counting_events(posted[posted.items >= len(catalogue)]).items - len(catalogue)
        unknown = sorted(unknown[place] for place in lacking.tolist())
    return history, unknown


def _as_columns(
    catalogue: Catalogue, user_index: int, by_identity: dict[int, Event]
) -> tuple[Events, list[str]]:
    """Also gives the ids that the catalogue lacks, which are numbered after its own."""
    _, item_ids, type_names, times, _, details, _ = zip(*by_identity.values(), strict=True)
    indices: dict[str, Any] = {item: catalogue.index(item) for item in set(item_ids)}
    unknown = [item for item, index in indices.items() if index is None]
    indices |= {item: index for index, item in enumerate(unknown, len(catalogue))}
    n_events = len(item_ids)
    types = np.fromiter(map(TYPE_CODES.__getitem__, type_names), np.uint8, n_events)
    quantities = [more and more.get("quantity") for more in details] if any(details) else None
    columns = events_of(
        constant(user_index, np.int32, n_events),
        np.fromiter(map(indices.__getitem__, item_ids), np.int32, n_events),
        types,
        STRENGTHS.take(types),
        np.array(times, np.float64),
        quantities=quantities and np.array(quantities, np.float32),
        identities=np.fromiter(by_identity, np.uint64, n_events),
        is_posted=constant(True, np.bool_, n_events),
    )
    return columns, unknown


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
