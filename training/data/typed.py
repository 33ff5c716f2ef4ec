"""Reads formats whose cells have types, such as Parquet, frames and JSON, as text."""

import orjson
import polars as pl

from whyrec.errors import DataError
from whyrec.training.data import limits, nested
from whyrec.training.data.table import Table
from whyrec.training.data.text import (
    LINE,
)


def unreadable(path: str, error: Exception) -> DataError:
    """The error for a file that its format's library refused."""
    reason = str(error).partition("\n")[0][:200]
    return DataError(f"{path} cannot be read in the format that its name gives: {reason!r}")


def numbered(frame: pl.DataFrame) -> pl.DataFrame:
    """The frame with its columns named "0", "1"... and its rows numbered in LINE."""
    renamed = frame.rename({name: str(n) for n, name in enumerate(frame.columns)})
    return renamed.with_row_index(LINE, 1)


def typed_table(path: str, frame: pl.DataFrame) -> Table:
    """A frame as a table of text. Nested cells become JSON, and lists are joined by `|`."""
    limits.check_shape(path, *frame.shape)
    if not frame.width:
        raise DataError(f"{path} is empty.")
    names = [name.strip() for name in frame.columns]
    return Table(path, numbered(pl.DataFrame(list(map(_as_text, frame)))), names)


def _as_text(column: pl.Series) -> pl.Series:
    dtype = column.dtype
    if isinstance(dtype, pl.List | pl.Array) and not dtype.inner.is_nested():
        parts = column.cast(pl.List(dtype.inner))
        return parts.cast(pl.List(pl.String), strict=False).list.join("|")
    if dtype.is_nested() or dtype == pl.Object:
        cells = (cell if cell is None else _json(cell) for cell in column.to_list())
        return pl.Series(column.name, cells, pl.String)
    if dtype == pl.Binary:
        return _bytes_as_text(column)
    if dtype == pl.Duration:
        column = column.dt.total_seconds()
    return column.cast(pl.String, strict=False)


def _json(cell: object) -> str:
    if not isinstance(cell, dict | list):
        return str(cell)
    return orjson.dumps(cell, default=str, option=orjson.OPT_NON_STR_KEYS).decode()


def _bytes_as_text(column: pl.Series) -> pl.Series:
    """Text where all the bytes are text, and otherwise hexadecimal, with the dashes of a UUID."""
    try:
        texts = column.cast(pl.String)
        if not texts.str.contains(r"[\x00-\x08]").any():
            return texts
    except pl.exceptions.PolarsError:
        pass
    uuid = r"^(.{8})(.{4})(.{4})(.{4})(.{12})$"
    return column.bin.encode("hex").str.replace(uuid, "$1-$2-$3-$4-$5")


def read_json(path: str, data: bytes) -> Table:
    """The table in JSON Lines, or in one JSON array of objects."""
    try:
        is_array = data[:1000].lstrip().startswith(b"[")
        lines = (
            list(map(orjson.dumps, nested.parse_json(data.decode())))
            if is_array
            else data.split(b"\n")
        )
    except (ValueError, TypeError, RecursionError) as error:
        raise DataError(f"{path} is not valid JSON: {error}.") from None
    if not lines or not lines[-1]:
        lines = lines[:-1]
    fields: dict[str, object] = {}
    broken = []
    for index, line in enumerate(lines):
        try:
            fields.update(orjson.loads(line).items())
        except (orjson.JSONDecodeError, AttributeError):
            fields.update(record := _loose_record(line))
            lines[index] = orjson.dumps(record)
            if not record and line.strip():
                broken.append(index + 1)
    if not fields:
        raise DataError(f"{path} is not JSON Lines: each line should be one whole object.")
    limits.check_shape(path, len(lines), len(fields))
    frame = pl.read_ndjson(b"\n".join(lines), schema=dict.fromkeys(fields, pl.String))
    for column in frame:
        if (is_nested := column.str.contains(r"^[\[{]")).any():
            # Polars writes a nested value out without escaping it, which matters on these lines.
            rows = [n for n in is_nested.arg_true() if b"\\" in lines[n]]
            cells = [_json(nested.parse_json(lines[n].decode())[column.name]) for n in rows]
            frame = frame.with_columns(column.scatter(rows, pl.Series(cells, dtype=pl.String)))
    table = Table(path, numbered(frame), list(fields))
    table.n_broken += table.skip(pl.col(LINE).is_in(broken), "not a JSON object")
    return table


def _loose_record(line: bytes) -> dict[str, object]:
    """A line that strict JSON refuses, as Python's own `NaN` is, or nothing if it is no object."""
    try:
        record = orjson.loads(orjson.dumps(nested.parse_json(line.decode().rstrip(", "))))
    except (ValueError, TypeError, RecursionError):
        return {}
    return record if isinstance(record, dict) else {}
