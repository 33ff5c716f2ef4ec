"""Events from files and from the service, without those that were undone or deleted."""

import numpy as np
import polars as pl

from whyrec.training.data.events import EVENT_SCHEMA, Events
from whyrec.training.data.live_rows import LiveRows

_UNDO_SCHEMA = pl.Schema({"user": pl.String, "item": pl.String, "until": pl.Float64})


def file_events(events: Events, live: LiveRows, now: float) -> pl.DataFrame:
    frame = events.frame
    if live.deletions:
        deleted = frame["user"].replace_strict(
            dict(live.deletions), default=None, return_dtype=pl.Float64
        )
        is_deleted = _is_covered(frame["time"], deleted, now)
        events.table.skip(is_deleted, "the user was deleted")
        frame = frame.filter(~is_deleted)
    if live.undos:
        is_undone = _is_undone(frame, live, now)
        events.table.skip(is_undone, "undone through the service")
        frame = frame.filter(~is_undone)
    return frame


def live_events(live: LiveRows, now: float) -> pl.DataFrame:
    rows = [
        (user, item, int(kind), strength, int(authority), min(time, now))
        for user, item, kind, strength, authority, time in live.events
    ]
    frame = pl.DataFrame(rows, EVENT_SCHEMA, orient="row")
    return frame.filter(~_is_undone(frame, live, now))


def _is_undone(frame: pl.DataFrame, live: LiveRows, now: float) -> pl.Series:
    undos = pl.DataFrame(list(live.undos), _UNDO_SCHEMA, orient="row")
    latest = undos.group_by("user", "item").max()
    undone = frame.join(latest, on=["user", "item"], how="left", maintain_order="left")["until"]
    return _is_covered(frame["time"], undone, now)


def _is_covered(times: pl.Series, until: pl.Series, now: float) -> pl.Series:
    # A row dated in the future was written before now, so it is no proof of a later event.
    moments = pl.when(times <= now).then(times).otherwise(-np.inf)
    return pl.select(moments <= until).to_series().fill_null(False)
