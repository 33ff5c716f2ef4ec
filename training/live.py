"""Hands the service's feedback, item edits and deletions to a training run."""

import time
from collections.abc import Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

from whyrec.live.log import LiveLog
from whyrec.live.ownership import Folder, new_folder_id
from whyrec.live.state import State
from whyrec.live.store import StoreMismatchError
from whyrec.training.data.item_values import ItemValues
from whyrec.training.data.live_rows import LiveRows


def read_live(
    artifacts: Path, *, collect: bool = True, resume: Mapping[str, Any] | None = None
) -> tuple[LiveRows, dict[str, Any]]:
    """All live data so far, and the manifest's record of how far that is.

    The store's records are first collected into the archive, and stay in the store: the service
    trims them once it serves the new model, so a run that fails or is refused changes no answer.
    With `collect=False` nothing is written, and the events are those of the last collection.

    `resume` is the record that an interrupted run was given. That run's data is then given again,
    so that its checkpoints still fit, unless a user was deleted or another run collected since.
    """
    with closing(LiveLog(artifacts)) as log:
        folder, now = log.open(), time.time()
        id_ = (log.redis and log.redis.owner) or next(iter(folder.ids), None)
        id_ = id_ or (resume or {}).get("folder") or new_folder_id()
        reached = {"run": log.archive.latest_run(), "deleted": log.state.latest_deletion}
        if resume and all(resume.get(name) == value for name, value in reached.items()):
            state, now = State.of(log.archive.changes()), resume.get("time", now)
        elif collect:
            _collect(log, folder, id_)
            state, now = log.state, time.time()
        else:
            state = log.state
        events, run = log.archive.all_events()
        kept = [event for event in events if not log.is_deleted(event)]
    edits = {item: state.edits[item] for item in sorted(state.edits)}
    rows = LiveRows(kept, edits, state.deletions, now, ItemValues.served(artifacts))
    return rows, {"run": run, "deleted": state.latest_deletion, "folder": id_, "time": now}


def _collect(log: LiveLog, folder: Folder, id_: str) -> None:
    if (trimmed := log.store.marks().trimmed) and not log.archive.has_run(trimmed):
        raise StoreMismatchError(
            f"The archive in {folder.path} lacks feedback that has since left the live store: it "
            "was lost, or another copy of this folder was trained and served. Bring back the "
            f"latest live/archive.sqlite or, to do without that feedback, run "
            f"{folder.command('adopt')}."
        )
    if log.redis and folder.has_claimed_store:
        folder.record_redis(id_, log.redis.address)
        log.move_earlier_records()
    elif log.redis and not log.sqlite.is_in_use():
        folder.record(id_, folder.addresses or [])
    log.collect()
