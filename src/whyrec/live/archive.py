"""The archive: the lasting copy of the log, which training runs collect from the store.

Events carry the *run* that collected them, and a bundle records the latest run that it learned
from. So the store can be trimmed through the run of the bundle that serves, and an older bundle can
look up what it lacks.
"""

import sqlite3
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self

import orjson

from whyrec.live.database import (
    FORMAT_1_EVENT,
    Database,
    Layout,
    as_json,
    keep_later_changes,
    select_changes,
    select_events,
)
from whyrec.live.records import (
    DELETED,
    STAMPS_PER_SECOND,
    Change,
    Deletion,
    Event,
    deletion_subject,
)
from whyrec.live.store import Source, Store
from whyrec.storage.manifest import Manifest

FILE = "live/archive.sqlite"
LAYOUT = Layout(
    """
    CREATE TABLE events (
        user TEXT, key TEXT, item TEXT, type TEXT, time INTEGER, details TEXT, stamp INTEGER,
        run INTEGER, PRIMARY KEY (user, key)) WITHOUT ROWID;
    CREATE TABLE changes (subject TEXT PRIMARY KEY, value TEXT, stamp INTEGER) WITHOUT ROWID;
    CREATE TABLE runs (run INTEGER PRIMARY KEY);
    CREATE TABLE folder (name TEXT PRIMARY KEY, value TEXT)
    """,
    {
        "events": f"SELECT {FORMAT_1_EVENT}, run FROM {{old}}events",
        "changes": """SELECT deletion_subject(user) AS subject, '[]' AS value, stamp
            FROM {old}deletions""",
        "runs": "SELECT * FROM {old}runs",
        "folder": "SELECT '' AS name, '' AS value WHERE 0",
    },
    # Replicas on other machines read this file, from read-only mounts too.
    write_ahead=False,
)
LATEST_RUN = "SELECT ifnull(max(run), 0) FROM runs"


class Position(NamedTuple):
    """How far a bundle has read the live data, from its manifest's `live`."""

    run: int = 0
    deleted: int = 0
    """The stamp of the latest deletion that was applied to its histories."""

    @classmethod
    def of(cls, manifest: Manifest) -> Self:
        return cls(manifest.live.get("run", 0), manifest.live.get("deleted", 0))


class Archive:
    def __init__(self, artifacts: Path) -> None:
        self.database = Database(artifacts / FILE, LAYOUT)

    def collect(self, source: Source) -> list[str]:
        """Copy a store's events, and return those of its users who have ever been deleted.

        Copying twice changes nothing. Each step takes its own run number, so a number is never
        given to later rows, even when two trainings collect at once.
        """
        deleted_users: list[str] = []
        for users in source.users():
            events = [event for own in source.events(users) for event in own]
            with self.database.writing() as db:
                deletions = _deletions_of(db, users)
                deleted_users += deletions
                run = max(time.time_ns() // 1000, db.execute(LATEST_RUN).fetchone()[0] + 1)
                db.execute("INSERT INTO runs VALUES (?)", (run,))
                # An event that was sent again takes its new stamp, so that it is trimmed again.
                db.executemany(
                    """INSERT INTO events VALUES (?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT (user, key)
                    DO UPDATE SET stamp = excluded.stamp, run = excluded.run
                    WHERE excluded.stamp > stamp""",
                    [
                        (*_as_row(event), run)
                        for event in events
                        if event.user not in deletions or not deletions[event.user].covers(event)
                    ],
                )
        return deleted_users

    def keep(self, changes: Sequence[Change], deleted_user: str | None = None) -> None:
        """Record changes, and erase the events that a deletion among them covers.

        Naming the one `deleted_user` saves a search through all users.
        """
        if not changes:
            return
        with self.database.writing() as db:
            users = [deleted_user] if deleted_user is not None else _newly_deleted(db, changes)
            keep_later_changes(db, list(changes))
            for user, deletion in _deletions_of(db, users).items():
                [events] = select_events(db, {user: 0})
                covered = [(user, event.key) for event in events if deletion.covers(event)]
                db.executemany("DELETE FROM events WHERE user = ? AND key = ?", covered)

    def changes(self) -> list[Change]:
        with self.database.reading() as db:
            return select_changes(db)

    def latest_run(self) -> int:
        with self.database.reading() as db:
            return int(db.execute(LATEST_RUN).fetchone()[0])

    def latest_stamp(self) -> int:
        query = """SELECT max(ifnull((SELECT max(stamp) FROM events), 0),
            ifnull((SELECT max(stamp) FROM changes), 0))"""
        with self.database.reading() as db:
            return int(db.execute(query).fetchone()[0])

    def has_run(self, run: int) -> bool:
        with self.database.reading() as db:
            return db.execute("SELECT * FROM runs WHERE run = ?", (run,)).fetchone() is not None

    def all_events(self) -> tuple[list[Event], int]:
        """Every event, by user and then by key, and the latest run."""
        query = "SELECT user, item, type, time, key, details, stamp FROM events ORDER BY user, key"
        with self.database.reading() as db:
            events = [
                Event(
                    user,
                    item,
                    type_,
                    at / STAMPS_PER_SECOND,
                    key,
                    more and orjson.loads(more),
                    stamp,
                )
                for user, item, type_, at, key, more, stamp in db.execute(query)
            ]
            return events, db.execute(LATEST_RUN).fetchone()[0]

    def events(self, users: Sequence[str], after_run: int, limit: int = -1) -> list[list[Event]]:
        """Each of some distinct users' events that were collected after a run, up to a limit."""
        with self.database.reading() as db:
            return select_events(db, dict.fromkeys(users, 0), f"run > {after_run:d}", limit)

    def users(self, after_run: int) -> list[str]:
        query = "SELECT DISTINCT user FROM events WHERE run > ?"
        with self.database.reading() as db:
            return [user for (user,) in db.execute(query, (after_run,))]

    def folder_facts(self) -> dict[str, Any]:
        """What has been recorded about the artifacts folder: its id, and which store it uses."""
        with self.database.reading() as db:
            return {name: orjson.loads(value) for name, value in db.execute("SELECT * FROM folder")}

    def record_folder_facts(self, facts: Mapping[str, Any]) -> None:
        with self.database.writing() as db:
            rows = [(name, as_json(value)) for name, value in facts.items()]
            db.executemany("REPLACE INTO folder VALUES (?, ?)", rows)

    def trim(self, store: Store, run: int) -> Iterator[int]:
        """Drop from the store what was collected up to a run. Yields the users done in each step.

        Nothing is dropped unless this archive holds that run, or if another replica has begun.
        """
        if self.has_run(run) and store.mark_trimmed(run):
            for users in store.users():
                if stamps := self._collected_stamps(users, run):
                    store.drop_events(stamps)
                yield len(stamps)

    def close(self) -> None:
        self.database.close()

    def _collected_stamps(self, users: Sequence[str], run: int) -> dict[str, int]:
        query = """SELECT user, max(stamp) FROM events
            WHERE run <= ? AND user IN (SELECT value FROM json_each(?)) GROUP BY user"""
        with self.database.reading() as db:
            return dict(db.execute(query, (run, as_json(users))))


def _as_row(event: Event) -> tuple[object, ...]:
    time, details = round(event.time * STAMPS_PER_SECOND), event.details and as_json(event.details)
    return event.user, event.key, event.item, event.type, time, details or None, event.stamp


def _deletions_of(db: sqlite3.Connection, users: Sequence[str]) -> dict[str, Deletion]:
    query = """SELECT wanted.value, changes.value, stamp FROM json_each(?) AS wanted
        JOIN changes ON subject = deletion_subject(wanted.value)"""
    rows = db.execute(query, (as_json(users),))
    return {user: Deletion.of(value, stamp) for user, value, stamp in rows}


def _newly_deleted(db: sqlite3.Connection, changes: Sequence[Change]) -> list[str]:
    """The users with events here whose deletion is among `changes`, and not yet recorded."""
    recorded = {one.subject: one.stamp for one in select_changes(db, f"subject GLOB '{DELETED}:*'")}
    subjects = {
        subject
        for subject, _, stamp in changes
        if subject.startswith(f"{DELETED}:") and stamp > recorded.get(subject, 0)
    }
    users = db.execute("SELECT DISTINCT user FROM events") if subjects else ()
    return [user for (user,) in users if deletion_subject(user) in subjects]
