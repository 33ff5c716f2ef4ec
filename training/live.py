"""Hands the service's feedback, item edits and deletions to a training run."""

from contextlib import closing
from pathlib import Path

from whyrec.feedback import EVENT_MEANINGS
from whyrec.live.archive import Archive, Position
from whyrec.live.merge import UNDO
from whyrec.live.mirror import Mirror
from whyrec.live.opening import open_store
from whyrec.live.store import STAMPS_PER_SECOND
from whyrec.training.data.live_rows import ItemEdit, LiveEvent, LiveRows, Undo


def read_live(artifacts: Path, *, collect: bool = True) -> tuple[LiveRows, dict[str, int]]:
    """All live data so far, and the manifest's record of how far that is.

    The store's events are first collected into the archive, and stay in the store: the service
    trims them once it serves the new model, so a run that fails or is refused changes no answer.
    With `collect=False` nothing is written, and the events are those of the last collection.
    """
    with closing(open_store(artifacts)) as store, closing(Archive(artifacts)) as archive:
        mirror = Mirror(deletions=archive.deletions()).updated(store.changes(0))
        if collect:
            archive.purge(mirror.deletions)  # A service on a read-only folder leaves this to us.
            archive.collect(store)
            mirror = mirror.updated(store.changes(mirror.stamp))
            archive.purge(mirror.deletions)  # Someone may have been deleted while we copied.
        position = Position(archive.latest_run(), max(mirror.deletions.values(), default=0))
        events = [e for e in archive.all_events() if e.stamp > mirror.deletions.get(e.user, 0)]
    rows = LiveRows(
        [
            LiveEvent(e.user, e.item, *EVENT_MEANINGS[e.type], e.time)
            for e in events
            if e.type != UNDO
        ],
        [Undo(e.user, e.item, e.time) for e in events if e.type == UNDO],
        {item: ItemEdit(e.title, e.facts, e.hidden) for item, e in sorted(mirror.edits.items())},
        {user: stamp / STAMPS_PER_SECOND for user, stamp in mirror.deletions.items()},
    )
    return rows, position._asdict()
