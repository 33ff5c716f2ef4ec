"""Hands the service's feedback, item edits and deletions to a training run."""

from contextlib import closing
from pathlib import Path

from whyrec.live.archive import Archive, Position
from whyrec.live.mirror import Mirror
from whyrec.live.opening import open_store
from whyrec.live.records import Deletion, Event, user_hash
from whyrec.training.data.live_rows import LiveRows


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
        [Event(e.user, e.item, e.type, e.time, e.key) for e in events],
        dict(sorted(mirror.edits.items())),
        {user_hash(user): Deletion(stamp) for user, stamp in mirror.deletions.items()},
    )
    return rows, position._asdict()
