"""A user's present history: their history in the bundle, with their live events laid over it.

Of the events on one item only one counts, so an event that is met twice, in the bundle and the
store or in the store and the archive, changes nothing.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from whyrec.feedback import EVENT_MEANINGS, likely_types, winning_events
from whyrec.history import History
from whyrec.items.catalogue import Catalogue
from whyrec.live.archive import Archive, Position
from whyrec.live.store import Event, Store

UNDO = "undo"
NO_HISTORY = History.of()
_MEANINGS = {name: (int(k), s, int(a)) for name, (k, s, a) in EVENT_MEANINGS.items()}
"""As plain numbers, which NumPy converts far faster than members of an enum."""


def unread_events(
    store: Store, archive: Archive, position: Position, users: Sequence[str]
) -> list[list[Event]]:
    """Each user's events that a bundle may lack: the store's, and what was trimmed after it."""
    events, trimmed = store.events(users)
    if trimmed > position.run:
        for own, archived in zip(events, archive.events(users, position.run), strict=True):
            repeats = {event.id for event in archived} - {None}
            own[:] = archived + [event for event in own if event.id not in repeats]
    return events


def merged_history(
    catalogue: Catalogue, user: str, events: Sequence[Event], deleted: int = 0
) -> tuple[History, list[str]]:
    """The history, and the ids in `events` that the catalogue lacks.

    `deleted` is the stamp of the user's latest deletion, or 0.
    """
    bundle = catalogue.bundle
    index = bundle.users.index(user)
    is_masked = deleted > 0 and deleted > Position.of(bundle.manifest).deleted
    trained = NO_HISTORY if index is None or is_masked else bundle.histories[index]
    if not events:
        return trained, []

    events = [event for event in events if event.stamp > deleted]
    undone: dict[str, float] = {}
    for event in events:
        if event.type == UNDO:
            undone[event.item] = max(event.time, undone.get(event.item, -math.inf))
    rows, unknown, index_of = [], set(), catalogue.index
    for _, item_id, type_, time, _, _ in events:
        if time > undone.get(item_id, -math.inf):
            if (item := index_of(item_id)) is None:
                unknown.add(item_id)
            else:
                rows.append((item, *_MEANINGS[type_], time))

    columns: list[Any] = [
        trained.items,
        trained.kinds,
        trained.strengths,
        trained.authorities,
        trained.times,
    ]
    if undone:
        stays = np.ones(len(trained), bool)
        for item_id, time in undone.items():
            stays &= (trained.items != index_of(item_id)) | (trained.times > time)
        columns = [column[stays] for column in columns]
    if rows:
        # The bundle's entries go last, and so win over their own copies.
        pairs = zip(zip(*rows, strict=True), columns, strict=True)
        columns = [np.concatenate([np.array(new, old.dtype), old]) for new, old in pairs]
    items, kinds, strengths, authorities, times = columns
    won = winning_events(items, likely_types(kinds, strengths, authorities), times, strengths)
    items, kinds, strengths, authorities, times = (column.take(won) for column in columns)
    return History(items, kinds, strengths, authorities, times, trained.user_index), sorted(unknown)


def visitor_history(
    catalogue: Catalogue, like: Sequence[str], tried: Sequence[str], dislike: Sequence[str]
) -> tuple[History, list[str]]:
    """An anonymous history, and its unknown ids. An item named twice counts once, as the first."""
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
    return History.of(*kinds), unknown
