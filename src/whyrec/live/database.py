"""An SQLite file of live data that comes into being with its first write."""

import os
import sqlite3
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import orjson

from whyrec.errors import StoreError
from whyrec.live.store import FORMAT_VERSION, Event, check_format

LOCK_TIMEOUT_SECONDS = 10


def select_events(
    db: sqlite3.Connection, users: Sequence[str], condition: str = "1"
) -> list[list[Event]]:
    """Each user's rows of the table `events`.

    They come as one JSON text: each step of a cursor gives up the interpreter lock, and in a busy
    service must wait to regain it. Times travel as integers, since SQLite's JSON rounds the rest.
    """
    query = f"""SELECT json_group_array(json((
        SELECT json_group_array(json_array(item, type, CAST(round(time * 1e6) AS INT), id, stamp))
        FROM events WHERE user = wanted.value AND {condition}))) FROM json_each(?) AS wanted"""
    found = orjson.loads(db.execute(query, (as_json(users),)).fetchone()[0])
    return [
        [Event(user, item, type_, time / 1e6, id_, stamp) for item, type_, time, id_, stamp in own]
        for user, own in zip(users, found, strict=True)
    ]


def as_json(value: object) -> str:
    return orjson.dumps(value).decode()


class Database:
    """Gives each thread its own connection. Until the file has tables, readers see empty ones."""

    def __init__(self, path: Path, schema: str, *, write_ahead: bool) -> None:
        self.path = path
        self._schema = schema.split(";")
        self._write_ahead = write_ahead
        self._connections: dict[tuple[int, bool], sqlite3.Connection] = {}

    @contextmanager
    def reading(self) -> Iterator[sqlite3.Connection]:
        """A connection that sees one state of the data."""
        with self._failing("read"), self._connect(create=False) as connection:
            connection.execute("BEGIN")
            yield connection

    @contextmanager
    def writing(self) -> Iterator[sqlite3.Connection]:
        """A transaction that is on disk when the block ends."""
        with self._failing("written"), self._connect(create=True) as connection:
            connection.execute("BEGIN IMMEDIATE")
            yield connection

    def scrub(self) -> None:
        """Empty the write-ahead log, which still holds copies of deleted rows."""
        with self._failing("written"):
            self._connect(create=True).execute("PRAGMA wal_checkpoint(TRUNCATE)")

    def close(self) -> None:
        while self._connections:
            self._connections.popitem()[1].close()

    def _connect(self, *, create: bool) -> sqlite3.Connection:
        thread = threading.get_ident()
        if (thread, True) not in self._connections and (opened := self._open(create=create)):
            self._connections[thread, True] = opened
        if connection := self._connections.get((thread, True)):
            return connection
        if (thread, False) not in self._connections:
            self._connections[thread, False] = sqlite3.connect(":memory:", check_same_thread=False)
            self._create_tables(self._connections[thread, False])
        return self._connections[thread, False]

    def _open(self, *, create: bool) -> sqlite3.Connection | None:
        if create:
            self.path.parent.mkdir(exist_ok=True)
        elif not self.path.exists():
            return None
        uri = self.path.absolute().as_uri()
        is_read_only = not os.access(self.path.parent, os.W_OK)
        if self._write_ahead and is_read_only and not Path(f"{self.path}-wal").exists():
            uri += "?immutable=1"  # Otherwise SQLite must create a log, even to read.
        connection = sqlite3.connect(
            uri, LOCK_TIMEOUT_SECONDS, isolation_level=None, check_same_thread=False, uri=True
        )
        try:
            connection.executescript("PRAGMA synchronous = EXTRA; PRAGMA secure_delete = ON")
            if found := connection.execute("PRAGMA user_version").fetchone()[0]:
                check_format(found, self.path)
            elif create:
                self._create_tables(connection)
            else:
                connection.close()
                return None
        except BaseException:
            connection.close()
            raise
        return connection

    def _create_tables(self, connection: sqlite3.Connection) -> None:
        if self._write_ahead:
            connection.execute("PRAGMA journal_mode = WAL")
        with connection:
            connection.execute("BEGIN IMMEDIATE")
            for statement in self._schema:
                connection.execute(statement)
            connection.execute(f"PRAGMA user_version = {FORMAT_VERSION}")

    @contextmanager
    def _failing(self, verb: str) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            raise StoreError(f"The live data in {self.path} cannot be {verb}: {error}.") from error
