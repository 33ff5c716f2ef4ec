"""Reads tables and queries from PostgreSQL, MySQL and SQLite. No message holds the password."""

import re
import sqlite3
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import quote, unquote

import polars as pl

from whyrec.errors import DataError, SettingsError
from whyrec.remote.bucket import without_secrets
from whyrec.training.data.inputs import Source
from whyrec.training.data.options import Input

_URL = re.compile(r"(?s)(postgres|postgresql|mysql|mariadb|sqlite)(?:\+\w+)?://(.*)")
_SCHEMES = {"postgres": "postgresql", "mariadb": "mysql"}
_SQLITE_SUFFIXES = (".db", ".sqlite", ".sqlite3")
_TABLE_NAMES = {
    "sqlite": "SELECT name FROM sqlite_master WHERE type IN ('table', 'view')",
    "mysql": "SELECT table_name FROM information_schema.tables WHERE table_schema = DATABASE()",
    "postgresql": "SELECT table_name::text FROM information_schema.tables "
    "WHERE table_schema = current_schema()",
}
# connectorx fails on types such as tsvector and money, so all but arrays and times come as text.
_POSTGRESQL_COLUMNS = """
SELECT quote_ident(attname) || CASE WHEN typcategory IN ('A', 'D') THEN '' ELSE '::text' END
FROM pg_attribute JOIN pg_type ON pg_type.oid = atttypid
WHERE attrelid = '{}'::regclass AND attnum > 0 ORDER BY attnum
"""


def is_query(text: str) -> bool:
    """Whether the text is a SQL query, and not the name of a table or a file."""
    return re.match(r"(?is)(\s|\(|--[^\n]*\n|/\*.*?\*/)*(select|with)\s", text) is not None


@dataclass(frozen=True)
class Database:
    kind: str
    address: str = field(repr=False)
    """What follows `://` in its URL, password included, or the path of a SQLite file."""

    @classmethod
    def at(cls, given: Input) -> "Database | None":
        """The database that a URL or a SQLite file's path names, or None for anything else."""
        if not isinstance(given, str | Path):
            return None
        if url := _URL.fullmatch(str(given)):
            return cls(_SCHEMES.get(url[1], url[1]), url[2])
        return cls("sqlite", str(given)) if str(given).endswith(_SQLITE_SUFFIXES) else None

    @property
    def name(self) -> str:
        is_file = self.kind == "sqlite"
        return self.address if is_file else without_secrets(f"{self.kind}://{self.address}")

    def table_names(self) -> list[str]:
        return sorted(self._read(_TABLE_NAMES[self.kind]).to_series().cast(pl.String))

    def source(self, wanted: str) -> Source:
        """A table by its name, or the result of a query."""
        text = wanted.strip().rstrip(";")
        if is_query(text):
            shown = " ".join(text.split())[:60]
            return Source(f"{self.name} ({shown})", "", fetch=lambda: self._read(text))
        parts = [part.strip('"`') for part in text.split(".")]
        return Source(f"{self.name} ({text})", parts[-1], fetch=lambda: self._read_table(parts))

    def _read_table(self, parts: list[str]) -> pl.DataFrame:
        mark = "`" if self.kind == "mysql" else '"'
        table = ".".join(mark + part.replace(mark, 2 * mark) + mark for part in parts)
        columns = "*"
        if self.kind == "postgresql":
            listing = _POSTGRESQL_COLUMNS.format(table.replace("'", "''"))
            columns = ", ".join(self._read(listing).to_series())
        return self._read(f"SELECT {columns} FROM {table}")

    def _read(self, query: str) -> pl.DataFrame:
        try:
            if self.kind == "sqlite":
                return self._read_sqlite(query)
            return pl.read_database_uri(query, f"{self.kind}://{self._escaped()}")
        except ModuleNotFoundError:
            raise SettingsError(
                f"{self.name} needs the sql extra. In the whyrec checkout, run: "
                "pip install '.[sql]'"
            ) from None
        except (KeyboardInterrupt, SystemExit):
            raise
        except BaseException as error:  # A column of an unknown type makes connectorx panic.
            cause = " ".join(str(error).split()).rstrip(".")
        for password in self._passwords():
            cause = cause.replace(password, "***")
        if "not implemented" in cause:
            cause += ". Leave the column of that type out of the query, or cast it to text"
        # Raised out here so that the library's own error is not attached to it.
        raise DataError(f"Cannot read {self.name}: {cause}.")

    def _credentials(self) -> tuple[str, str, str]:
        """The user, the password and the rest of the address."""
        if re.match(r"[^@]*[?&]password=", self.address):
            return "", "", self.address
        credentials, _, rest = self.address.rpartition("@")
        user, _, password = credentials.partition(":")
        return user, unquote(password), rest

    def _escaped(self) -> str:
        """The address, with any `@`, `/` or `#` in its password escaped as a URL needs."""
        user, password, rest = self._credentials()
        return f"{user}:{quote(password, safe='')}@{rest}" if password else self.address

    def _passwords(self) -> list[str]:
        found = [self._credentials()[1], *re.findall(r"[?&]password=([^&]+)", self.address)]
        return [form for each in found if each for form in (quote(each, safe=""), each)]

    def _read_sqlite(self, query: str) -> pl.DataFrame:
        """SQLite lets one column mix types, which connectorx refuses, so Python reads it."""
        # Three slashes start a relative path for SQLAlchemy, and an absolute one for connectorx.
        path = Path(self.address).expanduser()
        path = path if path.exists() else Path(self.address.removeprefix("/"))
        with closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True)) as database:
            cursor = database.execute(query)
            names, rows = [column[0] for column in cursor.description], cursor.fetchall()
        return pl.DataFrame(
            pl.Series(
                name + " " * names[:n].count(name), [_text(row[n]) for row in rows], pl.String
            )
            for n, name in enumerate(names)
        )


def _text(cell: object) -> str | None:
    return None if cell is None else cell.hex() if isinstance(cell, bytes) else str(cell)
