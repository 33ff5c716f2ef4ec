"""Opens a table of any supported format as a `Table` of text cells."""

import io
import re
from urllib.parse import unquote

import polars as pl

from whyrec.errors import DataError
from whyrec.training.data import limits, nested
from whyrec.training.data.delimited import are_user_lists, read_delimited, read_user_lists
from whyrec.training.data.inputs import (
    EXCEL_SUFFIXES,
    JSON_SUFFIXES,
    PARQUET_SUFFIXES,
    File,
    Source,
)
from whyrec.training.data.names import HEADERS, folded, known_rank
from whyrec.training.data.options import ReadOptions
from whyrec.training.data.roles import INTERACTIONS, Layout, assign_roles
from whyrec.training.data.table import Table
from whyrec.training.data.text import (
    LINE,
    as_utf8,
)
from whyrec.training.data.typed import read_json, typed_table, unreadable
from whyrec.training.data.workbooks import read_workbook

PREVIEW_BYTES = 2**18


def read_table(source: Source, layout: Layout, options: ReadOptions) -> Table:
    """Read a table, and give its columns their roles."""
    table = open_table(source, layout, options)
    assign_roles(table, layout, options)
    return table


def open_table(
    source: Source, layout: Layout, options: ReadOptions, *, has_user_lists: bool | None = None
) -> Table:
    """Read a table's cells as text. `has_user_lists` is None where the file has to tell."""
    if source.fetch is not None:
        return _tidied(typed_table(source.name, source.fetch()), layout)
    parts = [file for file in source.parts if file.size] or source.parts[:1]
    tables = [_open_file(file, layout, options, has_user_lists) for file in parts]
    if parts[0].name == source.name:
        return tables[0]
    for file, table in zip(parts, tables, strict=True):
        # Folders such as `event=view` hold a column that their files leave out.
        for name, value in re.findall(r"/(\w+)=([^/]*)(?=/)", file.name):
            if table.has_header and name not in table.names:
                table.add(**{str(len(table.names)): pl.lit(unquote(value))})
                table.names.append(name)
    return _stacked(source.name, tables)


def preview(source: Source, layout: Layout, options: ReadOptions) -> Table | None:
    """The first rows of a file that may not be a table at all, or None if it cannot be read."""
    try:
        if source.fetch is not None:
            return open_table(source, layout, options)
        return _open_file(source.parts[0], layout, options, None, is_preview=True)
    except DataError:
        return None


def _stacked(name: str, parts: list[Table]) -> Table:
    """One table from its parts, whose columns may come in different orders."""
    names = list(parts[0].names)
    frames = []
    for part in parts:
        keys = [folded(each) for each in names]
        own = [folded(each) for each in part.names]
        if own != keys and len({*own} & {*keys}) < max(2, len(keys) / 2):
            raise part.error(
                f"its columns are not those of {parts[0].path}, so they are not parts of one "
                f"table. {part.describe_columns()}"
            )
        names += [each for each in part.names if folded(each) not in keys]
        keys = [folded(each) for each in names]
        places = range(len(own)) if own == keys else map(keys.index, own)
        columns = {place: pl.col(str(n)).alias(str(place)) for n, place in enumerate(places)}
        frames.append(part.frame.select(LINE, *columns.values()))
    frame = pl.concat(frames, how="diagonal")
    limits.check_shape(name, len(frame), len(names))
    table = Table(name, frame, names, parts[0].has_header, parts[0].separator)
    table.n_broken = sum(part.n_broken for part in parts)
    table.summary.n_rows = sum(part.summary.n_rows for part in parts)
    table.summary.skipped = [skipped for part in parts for skipped in part.summary.skipped]
    table.summary.notes = list(dict.fromkeys(note for part in parts for note in part.summary.notes))
    if len(parts) > 1:
        table.note(f"It has {len(parts):,} parts, and a line's number counts within its part.")
    return table


def _open_file(
    file: File,
    layout: Layout,
    options: ReadOptions,
    has_user_lists: bool | None,
    is_preview: bool = False,
) -> Table:
    path, suffix = file.name, file.plain_name.suffix
    try:
        if suffix in PARQUET_SUFFIXES:
            scan = pl.scan_parquet(io.BytesIO(file.read()))
            scan = scan.head(1000) if is_preview else scan
            n_rows = scan.select(pl.len()).collect().item()
            limits.check_shape(path, n_rows, len(scan.collect_schema()))
            return _tidied(typed_table(path, scan.collect()), layout)
        if suffix in EXCEL_SUFFIXES:
            return _tidied(read_workbook(path, file.read(), layout, options), layout)
        data = file.read(PREVIEW_BYTES if is_preview and suffix != ".json" else -1)
        if is_preview and len(data) == PREVIEW_BYTES:
            data = data[: data.rfind(b"\n") // 2 * 2]  # An even length keeps UTF-16 whole.
        data, encoding = as_utf8(path, data, options.encoding)
        if not data or data.isspace():
            raise DataError(f"{path} is empty.")
        limits.check_shape(path, data.count(b"\n"), 1)
        if suffix in JSON_SUFFIXES:
            table = read_json(path, data)
        elif layout is INTERACTIONS and are_user_lists(data, suffix, has_user_lists):
            return read_user_lists(path, data)
        else:
            table = read_delimited(path, data, layout, options)
    except pl.exceptions.PolarsError as error:
        raise unreadable(path, error) from None
    if encoding not in ("utf_8", "utf-8"):
        table.note(f"The text was read as {encoding}; --encoding changes that.")
    table = _tidied(table, layout)
    if not table.has_header and len(header := HEADERS.get(file.plain_name.name, [])) == len(
        table.names
    ):
        _give_header(table, header)
    return table


def _give_header(table: Table, header: list[str]) -> None:
    """Name the columns of a published file. Flags such as `genres=Drama` become one list."""
    columns: dict[str, list[pl.Expr]] = {}
    for n, name in enumerate(header):
        name, _, value = name.partition("=")
        cells = pl.col(str(n))
        columns.setdefault(name, []).append(
            pl.when(cells == "1").then(pl.lit(value)) if value else cells
        )
    joined = (pl.concat_str(parts, separator="|", ignore_nulls=True) for parts in columns.values())
    table.frame = table.frame.select(
        LINE, *(each.replace("", None).alias(str(n)) for n, each in enumerate(joined))
    )
    table.names, table.has_header = list(columns), True


def _tidied(table: Table, layout: Layout) -> Table:
    if table.has_header:
        nested.flatten(table, _is_item_name if layout is INTERACTIONS else None)
        limits.check_shape(table.path, len(table.frame), len(table.names))
    cells = pl.exclude(LINE)
    for column in table.frame.drop(LINE):
        if column.str.contains(r"^\s|\s$|^$").any():
            table.add(**{column.name: column.str.strip_chars().replace("", None)})
    table.skip(pl.all_horizontal(cells.is_null()), "empty rows")
    if (spare := str(len(table.names))) in table.frame:
        table.n_broken += table.skip(
            pl.col(spare).is_not_null(), "more cells than there are columns"
        )
        table.frame = table.frame.drop(spare)
    table.skip(pl.col("0") == "```", "the end of a code block")
    if table.has_header and len(table.names) > 1:
        same = [pl.col(str(n)) == name for n, name in enumerate(table.names) if name]
        table.skip(pl.all_horizontal(same or [False]), "the header again")
    return table


def _is_item_name(name: str) -> bool:
    rank = known_rank("item", name)
    return rank is not None and rank < 2
