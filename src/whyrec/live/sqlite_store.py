"""The store for one machine: SQLite in the artifacts folder, with cached answers in memory."""

import sqlite3
import threading
import time
from collections import OrderedDict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

import orjson

from whyrec.live.database import (
    FORMAT_1_EVENT,
    Database,
    Layout,
    as_json,
    json_fields,
    keep_later_changes,
    select_changes,
    select_events,
)
from whyrec.live.records import STAMPS_PER_SECOND, Change, Event, with_keys
from whyrec.live.store import PAGE, CacheLookup, Marks, Slot, Store, StoreMismatchError

FILE = "live/store.sqlite"
CACHE_BYTES = 32 * 2**20
ENTRY_BYTES = 500
LAYOUT = Layout(
    """
    CREATE TABLE events (
        user TEXT, key TEXT, item TEXT, type TEXT, time INTEGER, details TEXT, stamp INTEGER,
        PRIMARY KEY (user, stamp), UNIQUE (user, key)) WITHOUT ROWID;
    CREATE INDEX events_in_order ON events (stamp);
    CREATE TABLE changes (subject TEXT PRIMARY KEY, value TEXT, stamp INTEGER);
    CREATE INDEX changes_in_order ON changes (stamp);
    CREATE TABLE marks (
        stamped INTEGER, changed INTEGER, trimmed INTEGER, restored INTEGER, retired INTEGER);
    INSERT INTO marks VALUES (0, 0, 0, 0, 0)
    """,
    {
        "events": f"SELECT {FORMAT_1_EVENT} FROM {{old}}events",
        "changes": """SELECT iif(subject GLOB 'deleted:*', deletion_subject(substr(subject, 9)),
            subject) AS subject, iif(subject GLOB 'deleted:*', '[]', value) AS value, stamp
            FROM {old}changes""",
        "marks": "SELECT *, 0 AS restored, 0 AS retired FROM {old}marks",
    },
    write_ahead=True,
)
RETIRED = (
    "This folder's live data has moved to Redis. Set WHYREC_REDIS_URL and start again or, if the "
    "move was cut short, run `whyrec store adopt`."
)


class SqliteStore(Store):
    def __init__(self, artifacts: Path, *, cache_seconds: int = 300) -> None:
        self.database = Database(artifacts / FILE, LAYOUT)
        self._cache = _MemoryCache(cache_seconds)

    def append(self, events: Sequence[Event]) -> None:
        query = f"INSERT OR IGNORE INTO events SELECT {json_fields(7)} FROM json_each(?)"
        with self.database.writing() as db:
            rows = [
                (
                    *(event.user, event.key, event.item, event.type),
                    *(round(min(event.time * STAMPS_PER_SECOND, stamp)), event.details, stamp),
                )
                for stamp, event in enumerate(with_keys(events), _take_stamps(db, len(events)))
            ]
            db.execute(query, (as_json(rows),))

    def event_pages(self, after: Mapping[str, int]) -> list[list[Event]]:
        with self.database.reading() as db:
            return select_events(db, after, limit=PAGE)

    def users(self, after: int = 0) -> Iterator[list[str]]:
        query = f"""SELECT DISTINCT user FROM events
            WHERE user > ? {f"AND stamp > {after:d}" if after else ""} ORDER BY user LIMIT 200"""
        users = [""]
        while True:
            with self.database.reading() as db:
                users = [user for (user,) in db.execute(query, (users[-1],))]
            if not users:
                return
            yield users

    def drop_events(self, through: Mapping[str, int]) -> None:
        with self.database.writing() as db:
            db.executemany("DELETE FROM events WHERE user = ? AND stamp <= ?", through.items())
        self._cache.forget(through)
        self.database.scrub()

    def marks(self) -> Marks:
        with self.database.reading() as db:
            return Marks(*db.execute("SELECT changed, trimmed, restored FROM marks").fetchone())

    def mark_trimmed(self, run: int) -> bool:
        with self.database.writing() as db:
            query = "UPDATE marks SET trimmed = :run WHERE trimmed < :run"
            return db.execute(query, {"run": run}).rowcount > 0

    def change(self, values: Mapping[str, bytes]) -> int:
        with self.database.writing() as db:
            stamp = _take_stamps(db, 1)
            db.execute("UPDATE marks SET changed = ?", (stamp,))
            keep_later_changes(db, [Change(*pair, stamp) for pair in values.items()])
        return stamp

    def restore(self, changes: Sequence[Change]) -> None:
        with self.database.writing() as db:
            stamp = _take_stamps(db, 1, after=max(change.stamp for change in changes))
            db.execute("UPDATE marks SET changed = :stamp, restored = :stamp", {"stamp": stamp})
            keep_later_changes(db, list(changes))

    def change_page(self, after: int) -> list[Change]:
        last = f"""SELECT max(stamp) FROM (
            SELECT stamp FROM changes WHERE stamp > {after:d} ORDER BY stamp LIMIT {PAGE})"""
        with self.database.reading() as db:
            return select_changes(db, f"stamp > {after:d} AND stamp <= ({last})")

    def begin(self, latest_stamp: int, trimmed: int) -> None:
        with self.database.writing() as db:
            db.execute("UPDATE marks SET retired = 0, trimmed = ?", (trimmed,))
            stamp = _take_stamps(db, 1, after=latest_stamp)
            db.execute("UPDATE marks SET changed = :stamp, restored = :stamp", {"stamp": stamp})

    def retire(self) -> None:
        with self.database.writing() as db:
            db.execute("UPDATE marks SET retired = 1")

    def drop_changes(self) -> None:
        with self.database.writing() as db:
            db.execute("DELETE FROM changes")
        self.database.scrub()

    def is_in_use(self) -> bool:
        """Whether this store has ever been written to, and still holds records or takes them."""
        query = """SELECT (stamped > 0 AND NOT retired) OR EXISTS (SELECT * FROM events)
            OR EXISTS (SELECT * FROM changes) FROM marks"""
        with self.database.reading() as db:
            return bool(db.execute(query).fetchone()[0])

    def look_up(self, slots: Sequence[Slot], to_cache: Mapping[Slot, bytes]) -> CacheLookup:
        """Cache some answers, then read slots and their users' revisions."""
        answers, users = self._cache.exchange(to_cache, slots), [user for user, _ in slots]
        query = """SELECT changed, trimmed, retired, (
            SELECT json_group_array((SELECT ifnull(max(stamp), 0) FROM events WHERE user = value))
            FROM json_each(?)) FROM marks"""
        with self.database.reading() as db:
            changed, trimmed, retired, revisions = db.execute(query, (as_json(users),)).fetchone()
        if retired:
            raise StoreMismatchError(RETIRED)
        return CacheLookup(changed, trimmed, orjson.loads(revisions), answers, [None] * len(slots))

    def close(self) -> None:
        self.database.close()


def _take_stamps(db: sqlite3.Connection, count: int, after: int = 0) -> int:
    """The first of `count` consecutive stamps, all later than any before and than `after`."""
    stamped, retired = db.execute("SELECT stamped, retired FROM marks").fetchone()
    if retired:
        raise StoreMismatchError(RETIRED)
    first: int = max(time.time_ns() // 1000, stamped + 1, after + 1)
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
