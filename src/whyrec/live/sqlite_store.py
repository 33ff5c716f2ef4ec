"""The store for one machine: SQLite in the artifacts folder, with cached answers in memory."""

import sqlite3
import threading
import time
from collections import OrderedDict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

import orjson

from whyrec.live.database import Database, as_json, select_events
from whyrec.live.store import STAMPS_PER_SECOND, CacheLookup, Change, Event, Slot, Store

FILE = "live/store.sqlite"
CACHE_BYTES = 32 * 2**20
ENTRY_BYTES = 500
SCHEMA = """
CREATE TABLE IF NOT EXISTS events (
    user TEXT, key TEXT, item TEXT, type TEXT, time REAL, id TEXT, stamp INTEGER,
    PRIMARY KEY (user, key)) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS revisions ON events (user, stamp);
CREATE TABLE IF NOT EXISTS changes (subject TEXT PRIMARY KEY, value TEXT, stamp INTEGER);
CREATE INDEX IF NOT EXISTS latest_changes ON changes (stamp);
CREATE TABLE IF NOT EXISTS marks (stamped INTEGER, changed INTEGER, trimmed INTEGER);
INSERT INTO marks SELECT 0, 0, 0 WHERE NOT EXISTS (SELECT * FROM marks)
"""


class SqliteStore(Store):
    def __init__(self, artifacts: Path, *, cache_seconds: int = 300) -> None:
        self._database = Database(artifacts / FILE, SCHEMA, write_ahead=True)
        self._cache = _MemoryCache(cache_seconds)

    def append(self, events: Sequence[Event]) -> None:
        query = f"""INSERT INTO events SELECT {_fields(4)}, json_extract(value, '$[4]') / 1e6,
            json_extract(value, '$[5]'), json_extract(value, '$[6]') FROM json_each(?) WHERE 1
            ON CONFLICT (user, key) DO UPDATE SET time = excluded.time, stamp = excluded.stamp
            WHERE events.id IS NULL AND excluded.time > time"""
        with self._database.writing() as db:
            rows = [
                (
                    e.user,
                    e.key,
                    e.item,
                    e.type,
                    round(min(e.time * STAMPS_PER_SECOND, at)),
                    e.id,
                    at,
                )
                for at, e in enumerate(events, _take_stamps(db, len(events)))
            ]
            db.execute(query, (as_json(rows),))

    def events(self, users: Sequence[str]) -> tuple[list[list[Event]], int]:
        with self._database.reading() as db:
            return select_events(db, users), db.execute("SELECT trimmed FROM marks").fetchone()[0]

    def users(self) -> Iterator[list[str]]:
        query = "SELECT DISTINCT user FROM events WHERE user > ? ORDER BY user LIMIT 200"
        users = [""]
        while True:
            with self._database.reading() as db:
                users = [user for (user,) in db.execute(query, (users[-1],))]
            if not users:
                return
            yield users

    def drop_events(self, through: Mapping[str, int]) -> None:
        with self._database.writing() as db:
            db.executemany("DELETE FROM events WHERE user = ? AND stamp <= ?", through.items())
        self._cache.forget(through)
        self._database.scrub()

    def mark_trimmed(self, run: int) -> bool:
        with self._database.writing() as db:
            query = "UPDATE marks SET trimmed = :run WHERE trimmed < :run"
            return db.execute(query, {"run": run}).rowcount > 0

    def change(self, values: Mapping[str, bytes]) -> int:
        with self._database.writing() as db:
            stamp = _take_stamps(db, 1)
            db.execute("UPDATE marks SET changed = ?", (stamp,))
            rows = [(subject, value.decode()) for subject, value in values.items()]
            query = f"REPLACE INTO changes SELECT {_fields(2)}, ? FROM json_each(?)"
            db.execute(query, (stamp, as_json(rows)))
        return stamp

    def changes(self, after: int) -> list[Change]:
        query = """SELECT json_group_array(json_array(subject, value, stamp))
            FROM changes WHERE stamp > ?"""
        with self._database.reading() as db:
            rows = orjson.loads(db.execute(query, (after,)).fetchone()[0])
        return [Change(subject, value.encode(), stamp) for subject, value, stamp in rows]

    def glance(self, slots: Sequence[Slot], to_cache: Mapping[Slot, bytes]) -> CacheLookup:
        """Cache some answers, then read slots and their users' revisions."""
        answers, users = self._cache.exchange(to_cache, slots), [user for user, _ in slots]
        query = """SELECT changed, trimmed, (
            SELECT json_group_array((SELECT ifnull(max(stamp), 0) FROM events WHERE user = value))
            FROM json_each(?)) FROM marks"""
        with self._database.reading() as db:
            changed, trimmed, revisions = db.execute(query, (as_json(users),)).fetchone()
        return CacheLookup(changed, trimmed, orjson.loads(revisions), answers, [None] * len(slots))

    def close(self) -> None:
        self._database.close()


def _fields(count: int) -> str:
    """The first fields of each row of a JSON list, which is how many rows go in one step."""
    return ", ".join(f"json_extract(value, '$[{place}]')" for place in range(count))


def _take_stamps(db: sqlite3.Connection, count: int) -> int:
    """The first of `count` consecutive stamps, all later than any before."""
    first: int = max(
        time.time_ns() // 1000, db.execute("SELECT stamped + 1 FROM marks").fetchone()[0]
    )
    db.execute("UPDATE marks SET stamped = ?", (first + count - 1,))
    return first


class _MemoryCache:
    """A user's answers leave together, the oldest user's first, on expiry or to make room."""

    def __init__(self, lifetime_seconds: int) -> None:
        self._lifetime_seconds = lifetime_seconds
        self._users: OrderedDict[str, tuple[float, dict[str, bytes]]] = OrderedDict()
        self._n_bytes = 0
        self._lock = threading.Lock()

    def exchange(self, answers: Mapping[Slot, bytes], slots: Sequence[Slot]) -> list[bytes | None]:
        now, users = time.monotonic(), self._users
        with self._lock:
            for (user, name), answer in answers.items():
                own = users.setdefault(user, (now + self._lifetime_seconds, {}))[1]
                self._n_bytes += len(answer) - (len(own[name]) if name in own else -ENTRY_BYTES)
                own[name] = answer
            while users and (self._n_bytes > CACHE_BYTES or next(iter(users.values()))[0] < now):
                self._remove(next(iter(users)))
            return [users[user][1].get(name) if user in users else None for user, name in slots]

    def forget(self, users: Iterable[str]) -> None:
        with self._lock:
            for user in users:
                if user in self._users:
                    self._remove(user)

    def _remove(self, user: str) -> None:
        answers = self._users.pop(user)[1].values()
        self._n_bytes -= sum(len(answer) + ENTRY_BYTES for answer in answers)
