"""Where a table lies: in files on a disk or in an object store, in a database, or in memory."""

import bz2
import gzip
import lzma
import re
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import Any

import polars as pl
from fsspec.implementations.local import LocalFileSystem

from whyrec.errors import DataError
from whyrec.remote.bucket import TransferError, open_file_system, without_secrets
from whyrec.training.data import limits
from whyrec.training.data.options import Input, is_url

EXCEL_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
JSON_SUFFIXES = (".jsonl", ".ndjson", ".json")
PARQUET_SUFFIXES = (".parquet", ".pq")
RDF_SUFFIXES = (".nt", ".ttl")
RECBOLE_SUFFIXES = {".inter": "interactions", ".item": "items", ".kg": "kg", ".link": "links"}
_SUFFIXES = (
    *(".csv", ".tsv", ".txt", ".dat", ".data", *RECBOLE_SUFFIXES),
    *(*PARQUET_SUFFIXES, *JSON_SUFFIXES, *EXCEL_SUFFIXES, *RDF_SUFFIXES),
)
_UNCHECKED_BYTES = 2**27
"""A packed file up to this size is unpacked once. A larger one is measured first."""
_PACKERS: dict[str, Any] = {".gz": gzip, ".bz2": bz2, ".xz": lzma}


@dataclass(frozen=True)
class File:
    """A file or a folder, on any of fsspec's file systems."""

    name: str
    """Its path or URL as messages give it, with no password."""
    key: str
    files: Any = field(repr=False, compare=False)
    is_folder: bool = False
    size: int = 0

    @cached_property
    def plain_name(self) -> PurePosixPath:
        """The last part of its name in lower case, without an ending such as `.gz`."""
        name = PurePosixPath(PurePosixPath(self.name).name.lower())
        return PurePosixPath(name.stem) if name.suffix in _PACKERS else name

    @property
    def is_hidden(self) -> bool:
        """Whether it is a tool's own file, such as Spark's `_SUCCESS` or Excel's lock."""
        name = self.plain_name.name
        return name.startswith((".", "~$")) or (name.startswith("_") and not self.is_table)

    @property
    def is_table(self) -> bool:
        is_text = self.plain_name.name.startswith(("readme", "license"))
        return not (self.is_folder or is_text) and self.plain_name.suffix in _SUFFIXES

    def children(self) -> list["File"]:
        """What lies directly in this folder, in order of name."""
        with _failing(self.name):
            entries = self.files.ls(self.key, detail=True)
        found = [self._below(entry) for entry in entries if entry["name"].rstrip("/") != self.key]
        return sorted((each for each in found if not each.is_hidden), key=_natural_order)

    def _below(self, entry: dict[str, Any]) -> "File":
        key = entry["name"].rstrip("/")
        name = f"{self.name.rstrip('/')}/{key.removeprefix(self.key).lstrip('/')}"
        is_folder = entry["type"] == "directory"
        return File(name.removeprefix("./"), key, self.files, is_folder, entry.get("size") or 0)

    def read(self, n_bytes: int = -1) -> bytes:
        """The unpacked contents, or their first `n_bytes`."""
        packer = _PACKERS.get(PurePosixPath(self.name).suffix.lower())
        if n_bytes < 0:
            limits.check_size(self.name, self.size)
        # fsspec seeks in a local file to open it, which fails on a pipe such as /dev/stdin.
        open_ = open if isinstance(self.files, LocalFileSystem) else self.files.open
        with _failing(self.name), open_(self.key, "rb") as raw:
            if packer is None:
                return bytes(raw.read(n_bytes))
            try:
                with packer.open(raw) as file:
                    start: bytes = file.read(_UNCHECKED_BYTES if n_bytes < 0 else n_bytes)
                    if n_bytes >= 0:
                        return start
                    # Seeking unpacks and keeps nothing, so a huge file needs little memory.
                    limits.check_size(self.name, end := file.seek(limits.MAX_BYTES + 1))
                    if end == len(start):
                        return start
                    del start
                    file.seek(0)
                    return bytes(file.read())
            except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
                raise DataError(
                    f"{self.name} is not a whole {packer.__name__} file: {error}."
                ) from None


@dataclass(frozen=True)
class Source:
    """One table: the files that are its parts, or a function that returns it as a frame."""

    name: str
    """What messages call it."""
    label: str
    """The name that its owner gave it, such as `views` for `shop/views.csv`, or nothing."""
    parts: tuple[File, ...] = ()
    fetch: Callable[[], pl.DataFrame] | None = None


@contextmanager
def _failing(name: str) -> Iterator[None]:
    try:
        yield
    except DataError:
        raise
    except Exception as error:  # Each of fsspec's back ends raises its own library's errors.
        cause = re.sub(r"\w+://\S+", lambda url: without_secrets(url[0]), str(error)).rstrip(".")
        failure = TransferError if is_url(name) else DataError
        raise failure(f"Cannot read {name}: {cause or type(error).__name__}.") from None


def _natural_order(file: File) -> str:
    """So that `part-2` comes before `part-10`."""
    return re.sub(r"\d+", lambda number: number[0].zfill(20), file.name)


def locate(location: str | Path) -> list[File]:
    """The file or folder at a path or URL, or the files that a pattern such as `*.csv` matches."""
    text = str(location).removeprefix("file://")
    if is_url(text):
        name, (files, key) = without_secrets(text), open_file_system(text)
    else:
        name, files = str(Path(text).expanduser()), LocalFileSystem()
        key = Path(name).absolute().as_posix()
    key = key.rstrip("/")
    with _failing(name):
        try:
            entry = files.info(key)
            return [File(name, key, files, entry["type"] == "directory", entry.get("size") or 0)]
        except FileNotFoundError:
            if not (pattern := re.search(r"(^|/)[^/]*[*?\[].*", name)):
                return []
        shown, root = name[: pattern.start()], key.removesuffix(pattern[0].lstrip("/"))
        folder = File(shown or ".", root.rstrip("/"), files)
        matches = [folder._below(entry) for entry in files.glob(key, detail=True).values()]
    return sorted((each for each in matches if not each.is_hidden), key=_natural_order)


def tables_under(file: File) -> list[File]:
    """The file itself, or every table in a folder and in the folders below it."""
    if not file.is_folder:
        return [file]
    below = (each for each in file.children() if each.is_folder or each.is_table)
    return [table for each in below for table in tables_under(each)]


def source_of(file: File) -> Source:
    """A file as a table, or a folder as one table made of all the files below it."""
    label = file.plain_name.name if file.is_folder else file.plain_name.stem
    return Source(file.name, label, tuple(tables_under(file)))


def frame_source(frame: Input, table: str) -> Source:
    """A pandas, Polars or Arrow frame as a table. `table` says what it holds, for messages."""
    if not hasattr(frame, "__arrow_c_stream__"):
        raise DataError(
            f"The {table} must be a path, a URL, or a pandas, Polars or Arrow frame, "
            f"and not a {type(frame).__name__}."
        )
    return Source(f"the {table} frame", "", fetch=lambda: _as_polars(frame))


def _as_polars(frame: Input) -> pl.DataFrame:
    if not hasattr(frame, "reset_index"):
        return pl.DataFrame(frame)
    # In pandas, ids are often the index, and one column can mix numbers with text.
    frame = frame.reset_index(allow_duplicates=True) if any(frame.index.names) else frame.copy()
    names = [str(name) for name in frame.columns]
    frame.columns = [name + " " * names[:n].count(name) for n, name in enumerate(names)]
    for name in frame.columns[frame.dtypes == "object"]:
        if len({type(cell) for cell in frame[name].dropna()}) > 1:
            frame[name] = frame[name].map(str, na_action="ignore")
    return pl.from_pandas(frame)
