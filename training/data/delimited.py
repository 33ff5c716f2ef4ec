"""Finds the table in delimited text: its separator, its header and its first row."""

import re
from collections import Counter
from collections.abc import Sequence

import polars as pl

from whyrec.training.data import limits
from whyrec.training.data.options import ReadOptions
from whyrec.training.data.roles import Layout, named_column
from whyrec.training.data.table import Table
from whyrec.training.data.text import (
    LINE,
    N_HEAD_LINES,
    SEPARATORS,
    head_rows,
    read_cells,
)

Rows = Sequence[tuple[int, list[str]]]
USER_LISTS = ["user (first on a line)", "item (the rest)"]
_NUMBER = re.compile(r"\s*[-+]?\d[\d.,:/ -]*")


def read_delimited(path: str, data: bytes, layout: Layout, options: ReadOptions) -> Table:
    """The table in UTF-8 text. A row that names the layout's columns shows the separator."""
    heads = {separator: head_rows(data, separator) for separator in SEPARATORS}
    first_row = data[: 2**20].partition(b"\n")[0]
    limits.check_shape(path, 1, max(first_row.count(mark) for mark in (b",", b"\t", b";")))

    def fit(separator: str) -> tuple[bool, bool, bool, float]:
        # Spaces and bars also stand inside cells, so they separate only where nothing else does.
        rows = heads[separator]
        width, share = _usual_width(rows)
        is_named = separator in named
        is_regular = width > 1 and share > 0.5
        return is_regular and separator not in "| ", is_named, is_regular, share

    named = [each for each in SEPARATORS if named_header(heads[each], layout, options)]
    separator = max([each for each in named if each != " "] or SEPARATORS, key=fit)
    first_line, names, has_header = find_header(heads[separator], layout, options)
    limits.check_shape(path, data.count(b"\n"), len(names))
    cells = read_cells(data, separator, first_line, len(names) + 1)
    return table_from(path, cells, names, has_header, heads[separator], separator)


def table_from(
    path: str,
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


def named_header(rows: Rows, layout: Layout, options: ReadOptions) -> tuple[int, list[str]] | None:
    """The first row that names the needed columns."""
    named = [
        (line, row)
        for line, row in rows
        if len(layout.needed) <= sum(not _NUMBER.fullmatch(cell) for cell in row)
        and len(row) <= limits.MAX_COLUMNS
        and _n_roles_named(row, layout, options) == len(layout.needed)
    ]
    if len(layout.needed) > 1:
        return next(iter(named), None)
    # One name is weak evidence: it counts only above the first row that fills the table's width.
    width = max((_filled_width(row) for _, row in rows), default=0)
    full = (line for line, row in rows if sum(bool(cell.strip()) for cell in row) == width > 2)
    last = next(full, N_HEAD_LINES)
    above = [(line, row) for line, row in named if line <= last and not _NUMBER.fullmatch(row[0])]
    return max(above, key=lambda pair: sum(map(bool, pair[1])), default=None)


def find_header(rows: Rows, layout: Layout, options: ReadOptions) -> tuple[int, list[str], bool]:
    """The table's first line, its column names, and whether that line is a header."""
    if header := named_header(rows, layout, options):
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
    if rest and all(re.search(r"\d", cell) for column in columns for cell in column):
        return False
    by_position = all(any(map(str.isdecimal, options.wanted(role))) for role in layout.needed)
    return not by_position or _n_roles_named(first, layout, ReadOptions()) > 0


def _n_roles_named(row: list[str], layout: Layout, options: ReadOptions) -> int:
    """How many of the needed roles have a column of their own in this row, taken as a header."""
    return len({named_column(role, row, options) for role in layout.needed} - {None})


def are_user_lists(data: bytes, suffix: str, is_known: bool | None) -> bool:
    """Whether each line is a user and then their items, as the KGAT authors write them."""
    if suffix != ".txt" or is_known is False:
        return False
    lines = [line.split() for line in data[: 2**20].split(b"\n")[:1000] if line.strip()]
    if not all(token.isdigit() for line in lines for token in line):
        return False
    widths = {len(line) for line in lines}
    is_one_line_each = len({line[0] for line in lines}) == len(lines)
    return is_known or (is_one_line_each and (len(widths) > 1 or max(widths, default=0) > 4))


def read_user_lists(path: str, data: bytes) -> Table:
    """A row for each user and item, from lines that each hold a user and then their items."""
    limits.check_shape(path, data.count(b" "), 2)
    tokens = pl.Series(data.decode().split("\n")).str.extract_all(r"\S+")
    lines = pl.DataFrame({"0": tokens.list.first(), "1": tokens.list.slice(1)})
    cells = lines.with_row_index(LINE, 1).drop_nulls("0").explode("1", empty_as_null=True)
    table = Table(path, cells, USER_LISTS, has_header=False)
    table.assign("user", 0)
    table.assign("item", 1)
    return table
