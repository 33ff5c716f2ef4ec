"""Opens a file of any supported format as a `Table` of text cells."""

import re
import zipfile
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import fastexcel
import orjson
import polars as pl

from whyrec.errors import DataError
from whyrec.training.data import limits
from whyrec.training.data.columns import INTERACTIONS, Layout, n_roles_named
from whyrec.training.data.options import ReadOptions
from whyrec.training.data.sources import EXCEL_SUFFIXES, JSON_SUFFIXES, plain_name
from whyrec.training.data.table import Table
from whyrec.training.data.text import (
    LINE,
    N_HEAD_LINES,
    SEPARATORS,
    head_rows,
    read_cells,
    read_utf8,
)

Rows = Sequence[tuple[int, list[str]]]
USER_LISTS = ["user (first on a line)", "item (the rest)"]
_NUMBER = re.compile(r"\s*[-+]?\d[\d.,:/ -]*")


def read_table(
    path: Path, layout: Layout, options: ReadOptions, *, has_user_lists: bool | None = None
) -> Table:
    """Read a file and choose its columns. `has_user_lists` is None where the file has to tell."""
    table = open_table(path, layout, options, has_user_lists=has_user_lists)
    if not table.roles:
        table.choose_columns(layout, options)
    return table


def open_table(
    path: Path, layout: Layout, options: ReadOptions, *, has_user_lists: bool | None = None
) -> Table:
    suffix = plain_name(path).suffix
    try:
        if suffix == ".parquet":
            table = _read_parquet(path)
        elif suffix in EXCEL_SUFFIXES:
            table = _read_workbook(path, layout, options)
        else:
            data, encoding = read_utf8(path, options.encoding)
            if not data or data.isspace():
                raise DataError(f"{path} is empty.")
            limits.check_shape(path, data.count(b"\n"), 1)
            if suffix in JSON_SUFFIXES:
                table = _read_json(path, data)
            elif layout is INTERACTIONS and _are_user_lists(data, suffix, has_user_lists):
                return _read_user_lists(path, data)
            else:
                table = _read_delimited(path, data, layout, options)
            if encoding not in ("utf_8", "utf-8"):
                table.note(f"The text was read as {encoding}; --encoding changes that.")
    except (pl.exceptions.PolarsError, fastexcel.FastExcelError) as error:
        reason = str(error).partition("\n")[0][:200]
        raise DataError(f"{path} cannot be read as a {suffix} file: {reason!r}") from None
    _tidy(table)
    return table


def _tidy(table: Table) -> None:
    cells = pl.exclude(LINE)
    for column in table.frame.select(cells):
        if column.str.contains(r"^\s|\s$|^$").any():
            table.add(**{column.name: column.str.strip_chars().replace("", None)})
    table.skip(pl.all_horizontal(cells.is_null()), "empty rows")
    if (spare := str(len(table.names))) in table.frame:
        table.skip(pl.col(spare).is_not_null(), "more cells than there are columns")
        table.frame = table.frame.drop(spare)
    table.skip(pl.col("0") == "```", "the end of a code block")
    if table.has_header and len(table.names) > 1:
        same = [pl.col(str(n)) == name for n, name in enumerate(table.names) if name]
        table.skip(pl.all_horizontal(same or [False]), "the header again")


def _read_delimited(path: Path, data: bytes, layout: Layout, options: ReadOptions) -> Table:
    heads = {separator: head_rows(data, separator) for separator in SEPARATORS}
    first_row = data[: 2**20].partition(b"\n")[0]
    limits.check_shape(path, 1, max(first_row.count(mark) for mark in (b",", b"\t", b";")))

    def fit(separator: str) -> tuple[bool, bool, bool, float]:
        # Spaces and bars also stand inside cells, so they separate only where nothing else does.
        rows = heads[separator]
        width, share = _usual_width(rows)
        is_named = _named_header(rows, layout, options) is not None
        is_regular = width > 1 and share > 0.5
        return is_regular and separator not in "| ", is_named, is_regular, share

    named = [each for each in SEPARATORS[:-1] if _named_header(heads[each], layout, options)]
    separator = max(named or SEPARATORS, key=fit)
    first_line, names, has_header = _find_header(heads[separator], layout, options)
    limits.check_shape(path, data.count(b"\n"), len(names))
    cells = read_cells(data, separator, first_line, len(names) + 1)
    return _table(path, cells, names, has_header, heads[separator], separator)


def _table(
    path: Path,
    cells: pl.DataFrame,
    names: list[str],
    has_header: bool,
    head: Rows,
    separator: str | None = None,
) -> Table:
    """`cells` start at the header, if there is one."""
    table = Table(path, cells.slice(int(has_header)), names, has_header, separator)
    if len(cells) and any(any(row) for line, row in head if line < cells[LINE][0]):
        table.note(f"The table starts on line {cells[LINE][0]}; the lines above are left out.")
    return table


def _filled_width(row: list[str]) -> int:
    return max((n + 1 for n, cell in enumerate(row) if cell.strip()), default=0)


def _usual_width(rows: Rows) -> tuple[int, float]:
    """The most common number of cells in a row, and the share of rows that have it."""
    widths = Counter(len(row) for _, row in rows if _filled_width(row))
    width, count = max(widths.items(), key=lambda pair: pair[::-1], default=(0, 0))
    return width, count / max(widths.total(), 1)


def _named_header(rows: Rows, layout: Layout, options: ReadOptions) -> tuple[int, list[str]] | None:
    """The first row that names the needed columns."""
    named = [
        (line, row)
        for line, row in rows
        if len(row) <= limits.MAX_COLUMNS
        and n_roles_named(row, layout.needed, options) == len(layout.needed)
    ]
    if len(layout.needed) > 1:
        return next(iter(named), None)
    # One name is weak evidence: it counts only above the first row that fills the table's width.
    width = max((_filled_width(row) for _, row in rows), default=0)
    full = (line for line, row in rows if sum(bool(cell.strip()) for cell in row) == width > 2)
    last = next(full, N_HEAD_LINES)
    above = [(line, row) for line, row in named if line <= last and not _NUMBER.fullmatch(row[0])]
    return max(above, key=lambda pair: sum(map(bool, pair[1])), default=None)


def _find_header(rows: Rows, layout: Layout, options: ReadOptions) -> tuple[int, list[str], bool]:
    """The table's first line, its column names, and whether that line is a header."""
    if header := _named_header(rows, layout, options):
        return header[0], [name.strip() for name in header[1]], True
    width = _usual_width(rows)[0]
    body = [
        (n, row) for n, row in rows if len(row) >= width and _filled_width(row) >= min(width, 2)
    ]
    if not body:
        return 1, [""], True
    (line, first), rest = body[0], [row for _, row in body[1:]]
    if _is_header(first, rest, layout, options):
        return line, [name.strip() for name in first], True
    width = max(_filled_width(row[:width]) for _, row in body)
    # Without a header, a short row above may be data: it is read, and skipped with a reason if not.
    return 1, [f"column {n + 1}" for n in range(width)], False


def _is_header(
    first: list[str], rest: Sequence[list[str]], layout: Layout, options: ReadOptions
) -> bool:
    """Whether a row that lacks the needed names is a header all the same."""
    if any(map(_NUMBER.fullmatch, first)):
        return False
    columns = list(zip(first, *rest, strict=False))
    if rest and any(top.strip() and all(map(_NUMBER.fullmatch, below)) for top, *below in columns):
        return True
    if any(top.strip() and top in below for top, *below in columns):
        return False
    by_position = all(options.columns.get(role, "").isdecimal() for role in layout.needed)
    return not by_position or n_roles_named(first, layout.needed, ReadOptions()) > 0


def _are_user_lists(data: bytes, suffix: str, is_known: bool | None) -> bool:
    """Whether each line is a user and then their items, as the KGAT authors write them."""
    if suffix != ".txt" or is_known is False:
        return False
    lines = [line.split() for line in data[: 2**20].split(b"\n")[:1000] if line.strip()]
    if not all(token.isdigit() for line in lines for token in line):
        return False
    widths = {len(line) for line in lines}
    is_one_line_each = len({line[0] for line in lines}) == len(lines)
    return is_known or (is_one_line_each and (len(widths) > 1 or max(widths, default=0) > 4))


def _read_user_lists(path: Path, data: bytes) -> Table:
    limits.check_shape(path, data.count(b" "), 2)
    tokens = pl.Series(data.decode().split("\n")).str.extract_all(r"\S+")
    lines = pl.DataFrame({"0": tokens.list.first(), "1": tokens.list.slice(1)})
    cells = lines.with_row_index(LINE, 1).drop_nulls("0").explode("1", empty_as_null=True)
    table = Table(path, cells, USER_LISTS, has_header=False)
    table.assign("user", 0)
    table.assign("item", 1)
    return table


def _read_workbook(path: Path, layout: Layout, options: ReadOptions) -> Table:
    limits.check_size(path, path.stat().st_size)
    if zipfile.is_zipfile(path):
        limits.check_workbook(path)
    workbook = fastexcel.read_excel(path.read_bytes())
    sheets = []
    for name in workbook.sheet_names:
        sheet = workbook.load_sheet(name, header_row=None, skip_rows=0, dtypes="string")
        limits.check_shape(path, sheet.height, sheet.width)
        if sheet.height and sheet.width and sheet.visible == "visible":
            cells = _numbered(sheet.to_polars())
            head = [
                (line, [cell or "" for cell in row])
                for line, *row in cells.head(N_HEAD_LINES).rows()
            ]
            sheets.append((name, cells, head))
    if not sheets:
        raise DataError(f"{path} is empty.")
    fitting = [sheet for sheet in sheets if _named_header(sheet[2], layout, options)] or sheets[:1]
    name, cells, head = max(fitting, key=lambda sheet: len(sheet[1]))
    first_line, names, has_header = _find_header(head, layout, options)
    table = _table(path, cells.slice(first_line - 1), names, has_header, head)
    if len(sheets) > 1:
        others = ", ".join(repr(other) for other, *_ in sheets if other != name)
        table.note(f"Only the sheet {name!r} was read, and not {others}.")
    return table


def _numbered(frame: pl.DataFrame) -> pl.DataFrame:
    renamed = frame.rename({name: str(n) for n, name in enumerate(frame.columns)})
    return renamed.with_row_index(LINE, 1)


def _read_parquet(path: Path) -> Table:
    limits.check_size(path, path.stat().st_size)
    scan = pl.scan_parquet(path, glob=False, hive_partitioning=False)
    limits.check_shape(path, scan.select(pl.len()).collect().item(), len(scan.collect_schema()))
    frame = scan.collect()
    return Table(path, _numbered(pl.DataFrame(list(map(_as_text, frame)))), frame.columns)


def _as_text(column: pl.Series) -> pl.Series:
    dtype = column.dtype
    if isinstance(dtype, pl.List | pl.Array) and not dtype.inner.is_nested():
        return column.cast(pl.List(pl.String), strict=False).list.join("|")
    if dtype.is_nested():
        cells = (orjson.dumps(cell, default=str).decode() for cell in column.to_list())
        return pl.Series(column.name, cells, pl.String)
    if dtype == pl.Duration:
        column = column.dt.total_seconds()
    return column.cast(pl.String, strict=False)


def _read_json(path: Path, data: bytes) -> Table:
    try:
        is_array = data[:1000].lstrip().startswith(b"[")
        lines = list(map(orjson.dumps, orjson.loads(data))) if is_array else data.split(b"\n")
    except orjson.JSONDecodeError as error:
        raise DataError(f"{path} is not valid JSON: {error}.") from None
    if not lines or not lines[-1]:
        lines = lines[:-1]
    fields: dict[str, object] = {}
    broken = []
    for index, line in enumerate(lines):
        try:
            fields.update(orjson.loads(line).items())
        except (orjson.JSONDecodeError, AttributeError):
            lines[index] = b"{}"
            if line.strip():
                broken.append(index + 1)
    if not fields:
        raise DataError(f"{path} is not JSON Lines: each line should be one whole object.")
    limits.check_shape(path, len(lines), len(fields))
    frame = pl.read_ndjson(b"\n".join(lines), schema=dict.fromkeys(fields, pl.String))
    table = Table(path, _numbered(frame), list(fields))
    table.skip(pl.col(LINE).is_in(broken), "not a JSON object")
    return table
