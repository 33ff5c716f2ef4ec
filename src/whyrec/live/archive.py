"""The archive: every event and deletion that a training run has collected from the store.

Rows carry the *run* that last collected them, and a bundle records its run. So the store can be
trimmed through the run of the bundle that serves, and an older bundle can look up what it lacks.
"""

import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, Self

from whyrec.live.database import Database, select_events
from whyrec.live.store import Event, Store
from whyrec.storage.manifest import Manifest

SCHEMA = """
CREATE TABLE IF NOT EXISTS events (
    user TEXT, key TEXT, item TEXT, type TEXT, time REAL, id TEXT, stamp INTEGER, run INTEGER,
    PRIMARY KEY (user, key)) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS deletions (user TEXT PRIMARY KEY, stamp INTEGER) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS runs (run INTEGER PRIMARY KEY)
"""
LATEST_RUN = "SELECT ifnull(max(run), 0) FROM runs"


class Position(NamedTuple):
    """How far a bundle has read the live data: its manifest's `live`."""

    run: int = 0
    deleted: int = 0
    """The stamp of the latest deletion that was applied to its histories."""

    @classmethod
    def of(cls, manifest: Manifest) -> Self:
        return cls(**manifest.live)


class Archive:
    def __init__(self, artifacts: Path) -> None:
        # No write-ahead log: replicas on other machines read this file, from read-only mounts too.
        self._database = Database(artifacts / "live" / "archive.sqlite", SCHEMA, write_ahead=False)

    def collect(self, store: Store) -> None:
        """Copy the store's events. Copying twice changes nothing.

        Each step takes its own run number, so a number is never given to later rows, even when
        two trainings collect at once.
        """
        for users in store.users():
            events = [event for own in store.events(users)[0] for event in own]
            with self._database.writing() as db:
                run = max(time.time_ns() // 1000, db.execute(LATEST_RUN).fetchone()[0] + 1)
                db.execute("INSERT INTO runs VALUES (?)", (run,))
                db.executemany(
                    """INSERT INTO events VALUES (?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT (user, key)
                    DO UPDATE SET stamp = excluded.stamp, run = excluded.run,
                    time = CASE WHEN id IS NULL THEN max(time, excluded.time) ELSE time END
                    WHERE excluded.stamp > stamp""",
                    [(event.user, event.key, *event[1:], run) for event in events],
                )

    def latest_run(self) -> int:
        with self._database.reading() as db:
            return int(db.execute(LATEST_RUN).fetchone()[0])

    def all_events(self) -> list[Event]:
        query = "SELECT user, item, type, time, id, stamp FROM events"
        with self._database.reading() as db:
            return list(map(Event._make, db.execute(query)))

    def events(self, users: Sequence[str], after_run: int) -> list[list[Event]]:
        with self._database.reading() as db:
            return select_events(db, users, f"run > {after_run:d}")

    def users(self, after_run: int) -> list[str]:
        query = "SELECT DISTINCT user FROM events WHERE run > ?"
        with self._database.reading() as db:
            return [user for (user,) in db.execute(query, (after_run,))]

    def deletions(self) -> dict[str, int]:
        with self._database.reading() as db:
            return dict(db.execute("SELECT user, stamp FROM deletions"))

    def purge(self, deletions: Mapping[str, int]) -> None:
        """Record these deletions, and erase the events that came before each."""
        if deletions:
            with self._database.writing() as db:
                db.executemany("REPLACE INTO deletions VALUES (?, ?)", deletions.items())
                db.executemany(
                    "DELETE FROM events WHERE user = ? AND stamp <= ?", deletions.items()
                )

    def trim(self, store: Store, run: int) -> Iterator[int]:
        """Drop from the store what was collected up to a run. Yields the users done in each step.

        Nothing is dropped unless this archive holds that run, or if another replica has begun.
        """
        with self._database.reading() as db:
            is_held = db.execute("SELECT * FROM runs WHERE run = ?", (run,)).fetchone()
        if is_held and store.mark_trimmed(run):
            for users in store.users():
                if stamps := self._collected_stamps(users, run):
                    store.drop_events(stamps)
                yield len(stamps)

    def close(self) -> None:
        self._database.close()

    def _collected_stamps(self, users: Sequence[str], run: int) -> dict[str, int]:
        query = f"""SELECT user, max(stamp) FROM events
            WHERE run <= ? AND user IN ({",".join("?" * len(users))}) GROUP BY user"""
        with self._database.reading() as db:
            return dict(db.execute(query, (run, *users)))
