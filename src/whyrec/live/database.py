"""An SQLite file of live data that comes into being with its first write."""

import os
import shutil
import sqlite3
import threading
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import orjson

from whyrec.errors import StoreError
from whyrec.live.records import Change, Event, deletion_subject, events_from_rows
from whyrec.live.store import FORMAT_VERSION, check_format
from whyrec.storage.copies import COPY_MARK

LOCK_TIMEOUT_SECONDS = 10
FORMAT_1_EVENT = """user, iif(id IS NULL, '@' || stamp, '#' || id) AS key, item, type,
    CAST(round(time * 1e6) AS INT) AS time, NULL AS details, stamp"""


class Layout(NamedTuple):
    schema: str
    """The statements that create the tables, separated by semicolons."""
    from_format_1: Mapping[str, str]
    """For each table, the query that gives its rows from a file of format 1, whose own tables are
    named with the prefix `{old}`."""
    write_ahead: bool


def select_events(
    db: sqlite3.Connection, after: Mapping[str, int], condition: str = "1", limit: int = -1
) -> list[list[Event]]:
    """Each user's first rows of the table `events` after a stamp.

    They come as one JSON text: each step of a cursor gives up the interpreter lock, and in a busy
    service must wait to regain it.
    """
    query = f"""SELECT json_group_array(json((
        SELECT json_group_array(json_array(stamp, time, key, item, type, json(details))) FROM (
            SELECT * FROM events WHERE user = wanted.key AND stamp > wanted.value AND {condition}
            ORDER BY stamp LIMIT {limit:d})))) FROM json_each(?) AS wanted"""
    found = orjson.loads(db.execute(query, (as_json(after),)).fetchone()[0])
    return [events_from_rows(user, rows) for user, rows in zip(after, found, strict=True)]


def select_changes(db: sqlite3.Connection, condition: str = "1") -> list[Change]:
    """The rows of the table `changes` that meet a condition."""
    query = "SELECT json_group_array(json_array(subject, value, stamp)) FROM changes WHERE "
    rows = orjson.loads(db.execute(query + condition).fetchone()[0])
    return [Change(subject, value.encode(), stamp) for subject, value, stamp in rows]


def keep_later_changes(db: sqlite3.Connection, changes: list[Change]) -> None:
    """Write each change to the table `changes`, unless its subject has a later one there."""
    query = f"""INSERT INTO changes SELECT {json_fields(3)} FROM json_each(?) WHERE 1
        ON CONFLICT (subject) DO UPDATE SET value = excluded.value, stamp = excluded.stamp
        WHERE excluded.stamp > stamp"""
    db.execute(query, (as_json([(one.subject, one.value.decode(), one.stamp) for one in changes]),))


def as_json(value: object) -> str:
    return orjson.dumps(value).decode()


def json_fields(count: int) -> str:
    """The first fields of each row of a JSON list, so that many rows are written in one step."""
    return ", ".join(f"json_extract(value, '$[{place}]')" for place in range(count))


class Database:
    """Gives each thread its own connection.

    Reading changes nothing on disk: a missing file reads as empty, and one of format 1 is read
    through views. The first write creates or upgrades the file, in one transaction.
    """

    def __init__(self, path: Path, layout: Layout) -> None:
        self.path = path
        self._layout = layout
        self._connections: dict[int, sqlite3.Connection] = {}
        self._recovered: tuple[object, TemporaryDirectory[str]] | None = None
        self._recovering = threading.Lock()

    @property
    def is_writable(self) -> bool:
        folder = next(folder for folder in self.path.absolute().parents if folder.exists())
        return os.access(folder, os.W_OK) and not self.path.with_name(COPY_MARK).exists()

    @contextmanager
    def reading(self) -> Iterator[sqlite3.Connection]:
        """A connection that sees one state of the data."""
        with self._failing("read"), ExitStack() as stack:
            found, connection = 0, self._connect(create=False)
            try:
                found = self._begin(stack, connection, "BEGIN") if connection else 0
            except sqlite3.OperationalError as error:
                if error.sqlite_errorcode != sqlite3.SQLITE_READONLY_ROLLBACK:
                    raise
                connection = stack.enter_context(closing(self._open_recovered_copy()))
                found = self._begin(stack, connection, "BEGIN")
            if connection is None or not found:
                connection = self._empty()
            elif found == 1:
                for table, query in self._layout.from_format_1.items():
                    connection.execute(f"CREATE TEMP VIEW {table} AS {query.format(old='main.')}")
            yield connection

    @contextmanager
    def writing(self) -> Iterator[sqlite3.Connection]:
        """A transaction that is on disk when the block ends."""
        with self._failing("written"), ExitStack() as stack:
            if not self.is_writable:
                raise OSError("its folder is read-only, or a copy from an object store")
            connection = self._connect(create=True)
            assert connection is not None
            if (found := self._begin(stack, connection, "BEGIN IMMEDIATE")) != FORMAT_VERSION:
                self._create_tables(connection, from_format_1=found == 1)
            yield connection
            connection.commit()

    def stored_format(self) -> int:
        """The format of the file as it is on disk, or 0 if there is none."""
        with self.reading() as db:
            return 0 if db is self._empty() else db.execute("PRAGMA user_version").fetchone()[0]

    def scrub(self) -> None:
        """Empty the write-ahead log, which still holds copies of deleted rows."""
        with self._failing("written"):
            if connection := self._connect(create=False):
                connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")

    def close(self) -> None:
        while self._connections:
            self._connections.popitem()[1].close()
        if self._recovered:
            self._recovered[1].cleanup()

    def _begin(self, stack: ExitStack, connection: sqlite3.Connection, statement: str) -> int:
        """Start a transaction that `stack` rolls back, and return the file's format."""
        connection.execute(statement)
        stack.callback(connection.rollback)
        found: int = connection.execute("PRAGMA user_version").fetchone()[0]
        check_format(found, self.path)
        return found

    def _connect(self, *, create: bool) -> sqlite3.Connection | None:
        thread = threading.get_ident()
        if thread not in self._connections and (create or self.path.exists()):
            uri = self.path.absolute().as_uri()
            if self.is_writable:
                self.path.parent.mkdir(parents=True, exist_ok=True)
            elif self._layout.write_ahead and not Path(f"{self.path}-wal").exists():
                uri += "?immutable=1"  # Otherwise SQLite must create a log, even to read.
            else:
                uri += "?mode=ro"
            self._connections[thread] = self._open(uri, is_for_writing=self.is_writable)
        return self._connections.get(thread)

    def _open(self, uri: str, *, is_for_writing: bool = False) -> sqlite3.Connection:
        connection = sqlite3.connect(
            uri, LOCK_TIMEOUT_SECONDS, isolation_level=None, check_same_thread=False, uri=True
        )
        try:
            connection.create_function("deletion_subject", 1, deletion_subject, deterministic=True)
            connection.execute("PRAGMA temp_store = MEMORY")
            if is_for_writing:
                connection.executescript("PRAGMA synchronous = EXTRA; PRAGMA secure_delete = ON")
                if self._layout.write_ahead:
                    connection.execute("PRAGMA journal_mode = WAL")
        except BaseException:
            connection.close()
            raise
        return connection

    def _empty(self) -> sqlite3.Connection:
        key = -threading.get_ident()
        if key not in self._connections:
            self._connections[key] = self._open("file::memory:")
            self._create_tables(self._connections[key], from_format_1=False)
        return self._connections[key]

    def _open_recovered_copy(self) -> sqlite3.Connection:
        """A writer was killed in a commit, and only a writer can roll its journal back.

        So a reader rolls back a copy of both files, and reads that for as long as they stay so.
        """
        files = self.path, Path(f"{self.path}-journal")

        def state() -> object:
            return [(file.stat().st_size, file.stat().st_mtime_ns) for file in files]

        with self._recovering:
            if self._recovered is None or self._recovered[0] != state():
                before, folder = state(), TemporaryDirectory(prefix="whyrec-")
                if self._recovered:
                    self._recovered[1].cleanup()
                self._recovered = None, folder
                for file in files:
                    shutil.copyfile(file, Path(folder.name, file.name))
                if state() != before:
                    raise OSError("it changed while an interrupted write was being rolled back")
                self._recovered = before, folder
            return self._open(Path(self._recovered[1].name, self.path.name).as_uri())

    def _create_tables(self, connection: sqlite3.Connection, *, from_format_1: bool) -> None:
        listing = "SELECT name FROM sqlite_master WHERE type = 'table'"
        old_tables = [name for (name,) in connection.execute(listing)]
        for table in old_tables:
            connection.execute(f"ALTER TABLE {table} RENAME TO old_{table}")
        for statement in self._layout.schema.split(";"):
            connection.execute(statement)
        for table, query in self._layout.from_format_1.items() if from_format_1 else ():
            connection.execute(f"DELETE FROM {table}")
            connection.execute(f"INSERT INTO {table} {query.format(old='old_')}")
        for table in old_tables:
            connection.execute(f"DROP TABLE old_{table}")
        connection.execute(f"PRAGMA user_version = {FORMAT_VERSION}")

    @contextmanager
    def _failing(self, verb: str) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            raise StoreError(f"The live data in {self.path} cannot be {verb}: {error}.") from error
