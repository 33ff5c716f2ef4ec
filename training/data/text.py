"""Reads delimited text into cells. Every cell stays text: `007` is not 7."""

import csv
import math
from collections.abc import Iterator
from contextlib import suppress

import charset_normalizer
import polars as pl

from whyrec.errors import DataError

LINE = "line"
SEPARATORS = (",", "\t", ";", "::", "|", " ")
N_HEAD_LINES = 60
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_HEAD_BYTES = 2**20
_UNIT_SEPARATOR = "\x1f"


def as_utf8(path: str, data: bytes, encoding: str | None) -> tuple[bytes, str]:
    """A file's text as UTF-8 with plain line ends, and the encoding that it was saved in."""
    if encoding is None:
        # Ids are not prose, so how odd a text looks must not count: the first to decode wins.
        matches = charset_normalizer.from_bytes(data, cp_isolation=_ENCODINGS, threshold=math.inf)
        if not matches:
            raise DataError(
                f"{path} is not text in UTF-8, UTF-16 or Windows-1252. "
                "If it is in another encoding, name that with --encoding."
            )
        encoding = min((match.encoding for match in matches), key=_ENCODINGS.index)
        del matches  # Each holds a copy of the text.
    try:
        if not (encoding == "utf_8" and data.isascii()):
            data = data.decode(encoding).removeprefix("\ufeff").encode()
    except UnicodeError as error:
        raise DataError(f"{path} is not {encoding} text: {error}. Check --encoding.") from None
    if b"\r" in data:
        data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    return data, encoding


def head_rows(data: bytes, separator: str) -> list[tuple[int, list[str]]]:
    """The first rows, each with its line number."""
    lines = data[:_HEAD_BYTES].decode(errors="ignore").split("\n", N_HEAD_LINES)[:N_HEAD_LINES]
    return list(_rows(lines, separator))


def _rows(lines: list[str], separator: str) -> Iterator[tuple[int, list[str]]]:
    """Rows by the rules of CSV. In a line that breaks them, a quote is an ordinary character."""
    if separator == "::":
        yield from enumerate((line.split("::") for line in lines), start=1)
        return
    n_read = 0
    while n_read < len(lines):
        start = n_read
        rest = (lines[n] + "\n" for n in range(start, len(lines)))
        reader = csv.reader(rest, delimiter=separator, skipinitialspace=True, strict=True)
        try:
            for row in reader:
                yield n_read + 1, row
                n_read = start + reader.line_num
        except csv.Error:
            yield n_read + 1, lines[n_read].split(separator)
            n_read += 1


def read_cells(data: bytes, separator: str, first_line: int, width: int) -> pl.DataFrame:
    """The first `width` cells of each row from `first_line` on, as columns "0", "1"... and LINE."""
    schema = {str(n): pl.String for n in range(width)}
    if separator == "::":
        return _read_strictly(data.replace(b"::", b"\x1f"), _UNIT_SEPARATOR, first_line, schema)
    # Polars reads neither a stray quote, as in `7" nail`, nor spaces that pad the separators.
    if not (separator == " " and (b"  " in data or b"\n " in data or data.startswith(b" "))):
        with suppress(pl.exceptions.ComputeError):
            cells = _read_strictly(data, separator, first_line, schema)
            if b' "' not in data or not any(cells[n].str.contains('^ +"').any() for n in schema):
                return cells
    rows = (
        (*(row + [None] * width)[:width], line)
        for line, row in _rows(data.decode().removesuffix("\n").split("\n"), separator)
        if line >= first_line
    )
    return pl.DataFrame(rows, schema={**schema, LINE: pl.UInt32}, orient="row")


def _read_strictly(
    data: bytes, separator: str, first_line: int, schema: dict[str, type[pl.String]]
) -> pl.DataFrame:
    has_quotes = separator != _UNIT_SEPARATOR and b'"' in data
    cells = pl.read_csv(
        data,
        has_header=False,
        separator=separator,
        quote_char='"' if has_quotes else None,
        skip_lines=first_line - 1,
        schema=schema,
        missing_columns="insert",
        extra_columns="ignore",
        truncate_ragged_lines=True,
        raise_if_empty=False,
    )
    line = pl.int_range(first_line, first_line + pl.len(), dtype=pl.UInt32)
    if has_quotes:
        breaks = pl.sum_horizontal(pl.all().str.count_matches("\n", literal=True))
        line += breaks.cum_sum() - breaks
    return cells.with_columns(line.alias(LINE))
