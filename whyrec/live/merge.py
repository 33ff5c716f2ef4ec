"""A user's present history: their history in the bundle, with their live events laid over it.

Of the events on one item only one counts, so an event that is met twice, in the bundle and the
store or in the store and the archive, changes nothing.
"""

from collections.abc import Sequence

import numpy as np

from whyrec.feedback import EVENT_MEANINGS, winning_events
from whyrec.history import History
from whyrec.items.catalogue import Catalogue
from whyrec.live.archive import Archive, Position
from whyrec.live.store import Event, Store

UNDO = "undo"
NO_HISTORY = History.of()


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
            undone[event.item] = max(event.time, undone.get(event.item, -np.inf))
    rows, unknown = [], set()
    for event in events:
        if event.time > undone.get(event.item, -np.inf):
            if (item := catalogue.index(event.item)) is None:
                unknown.add(event.item)
            else:
                rows.append((item, *EVENT_MEANINGS[event.type], event.time))

    stays = np.ones(len(trained), bool)
    for item_id, time in undone.items():
        stays &= (trained.items != catalogue.index(item_id)) | (trained.times > time)
    # The bundle's entries go last, and so win over their own copies.
    old = trained.items, trained.kinds, trained.strengths, trained.authorities, trained.times
    items, kinds, strengths, authorities, times = (
        np.concatenate([new.astype(column.dtype), column[stays] if undone else column])
        for new, column in zip(np.array(rows, float).reshape(-1, 5).T, old, strict=True)
    )
    won = winning_events(items, authorities, times, kinds)
    history = History(
        items[won], kinds[won], strengths[won], authorities[won], times[won], trained.user_index
    )
    return history, sorted(unknown)


def visitor_history(
    catalogue: Catalogue, like: Sequence[str], tried: Sequence[str], dislike: Sequence[str]
) -> tuple[History, list[str]]:
    """An anonymous history, and its unknown ids. An item named twice counts once, as the first."""
    indices = {id_: catalogue.index(id_) for id_ in (*like, *tried, *dislike)}
    unknown = [id_ for id_, index in indices.items() if index is None]
    kinds = (
        [index for id_ in ids if (index := indices.pop(id_, None)) is not None]
        for ids in (like, tried, dislike)
    )
    return History.of(*kinds), unknown
