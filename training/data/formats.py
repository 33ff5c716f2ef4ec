"""Opens a table of any supported format as a `Table` of text cells."""

import io
import re
import zipfile
import zlib
from collections import Counter
from collections.abc import Sequence
from urllib.parse import unquote

import orjson
import polars as pl

from whyrec.errors import DataError
from whyrec.training.data import limits, nested
from whyrec.training.data.inputs import (
    EXCEL_SUFFIXES,
    JSON_SUFFIXES,
    PARQUET_SUFFIXES,
    File,
    Source,
)
from whyrec.training.data.names import HEADERS, folded, known_rank
from whyrec.training.data.options import ReadOptions
from whyrec.training.data.roles import INTERACTIONS, Layout, assign_roles, named_column
from whyrec.training.data.table import Table
from whyrec.training.data.text import (
    LINE,
    N_HEAD_LINES,
    SEPARATORS,
    as_utf8,
    head_rows,
    read_cells,
)

Rows = Sequence[tuple[int, list[str]]]
USER_LISTS = ["user (first on a line)", "item (the rest)"]
PREVIEW_BYTES = 2**18
_NUMBER = re.compile(r"\s*[-+]?\d[\d.,:/ -]*")
_NEW_CELL_ERROR = re.compile(rb"<v>#(SPILL|CALC|FIELD|BLOCKED|CONNECT|UNKNOWN|BUSY|PYTHON)!</v>")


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
        return _tidied(_typed_table(source.name, source.fetch()), layout)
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
            return _tidied(_typed_table(path, scan.collect()), layout)
        if suffix in EXCEL_SUFFIXES:
            return _tidied(_read_workbook(path, file.read(), layout, options), layout)
        data = file.read(PREVIEW_BYTES if is_preview and suffix != ".json" else -1)
        if is_preview and len(data) == PREVIEW_BYTES:
            data = data[: data.rfind(b"\n") // 2 * 2]  # An even length keeps UTF-16 whole.
        data, encoding = as_utf8(path, data, options.encoding)
        if not data or data.isspace():
            raise DataError(f"{path} is empty.")
        limits.check_shape(path, data.count(b"\n"), 1)
        if suffix in JSON_SUFFIXES:
            table = _read_json(path, data)
        elif layout is INTERACTIONS and _are_user_lists(data, suffix, has_user_lists):
            return _read_user_lists(path, data)
        else:
            table = _read_delimited(path, data, layout, options)
    except pl.exceptions.PolarsError as error:
        raise _unreadable(path, error) from None
    if encoding not in ("utf_8", "utf-8"):
        table.note(f"The text was read as {encoding}; --encoding changes that.")
    table = _tidied(table, layout)
    if not table.has_header and len(header := HEADERS.get(file.plain_name.name, [])) == len(
        table.names
    ):
        _give_header(table, header)
    return table


def _unreadable(path: str, error: Exception) -> DataError:
    reason = str(error).partition("\n")[0][:200]
    return DataError(f"{path} cannot be read in the format that its name gives: {reason!r}")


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
    for column in table.frame.select(cells):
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


def _read_delimited(path: str, data: bytes, layout: Layout, options: ReadOptions) -> Table:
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

    named = [each for each in SEPARATORS if _named_header(heads[each], layout, options)]
    separator = max([each for each in named if each != " "] or SEPARATORS, key=fit)
    first_line, names, has_header = _find_header(heads[separator], layout, options)
    limits.check_shape(path, data.count(b"\n"), len(names))
    cells = read_cells(data, separator, first_line, len(names) + 1)
    return _table(path, cells, names, has_header, heads[separator], separator)


def _table(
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


def _named_header(rows: Rows, layout: Layout, options: ReadOptions) -> tuple[int, list[str]] | None:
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
    if rest and all(re.search(r"\d", cell) for column in columns for cell in column):
        return False
    by_position = all(any(map(str.isdecimal, options.wanted(role))) for role in layout.needed)
    return not by_position or _n_roles_named(first, layout, ReadOptions()) > 0


def _n_roles_named(row: list[str], layout: Layout, options: ReadOptions) -> int:
    """How many of the needed roles have a column of their own in this row, taken as a header."""
    return len({named_column(role, row, options) for role in layout.needed} - {None})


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


def _read_user_lists(path: str, data: bytes) -> Table:
    limits.check_shape(path, data.count(b" "), 2)
    tokens = pl.Series(data.decode().split("\n")).str.extract_all(r"\S+")
    lines = pl.DataFrame({"0": tokens.list.first(), "1": tokens.list.slice(1)})
    cells = lines.with_row_index(LINE, 1).drop_nulls("0").explode("1", empty_as_null=True)
    table = Table(path, cells, USER_LISTS, has_header=False)
    table.assign("user", 0)
    table.assign("item", 1)
    return table


def _checked_workbook(path: str, data: bytes) -> bytes:
    """A zipped workbook that is within the limits, and has no cell error that calamine refuses."""
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            limits.check_size(path, sum(member.file_size for member in archive.infolist()))
            members = {name: archive.read(name) for name in archive.namelist()}
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise DataError(f"{path} is not a whole workbook: {error}.") from None
    for content in members.values():
        limits.check_sheet(path, content[:4096])
    if not any(map(_NEW_CELL_ERROR.search, members.values())):
        return data
    with zipfile.ZipFile(repaired := io.BytesIO(), "w") as archive:
        for name, content in members.items():
            archive.writestr(name, _NEW_CELL_ERROR.sub(b"<v>#N/A</v>", content))
    return repaired.getvalue()


def _read_workbook(path: str, data: bytes, layout: Layout, options: ReadOptions) -> Table:
    import fastexcel  # Slow to import, and most files are not workbooks.

    try:
        workbook = fastexcel.read_excel(
            _checked_workbook(path, data) if data[:2] == b"PK" else data
        )
        loaded = [
            workbook.load_sheet(name, header_row=None, skip_rows=0, dtypes="string")
            for name in workbook.sheet_names
        ]
    except fastexcel.FastExcelError as error:
        raise _unreadable(path, error) from None
    sheets = []
    for name, sheet in zip(workbook.sheet_names, loaded, strict=True):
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


def _typed_table(path: str, frame: pl.DataFrame) -> Table:
    limits.check_shape(path, *frame.shape)
    if not frame.width:
        raise DataError(f"{path} is empty.")
    names = [name.strip() for name in frame.columns]
    return Table(path, _numbered(pl.DataFrame(list(map(_as_text, frame)))), names)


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


def _read_json(path: str, data: bytes) -> Table:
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
            lines[index] = b"{}"
            if line.strip():
                broken.append(index + 1)
    if not fields:
        raise DataError(f"{path} is not JSON Lines: each line should be one whole object.")
    limits.check_shape(path, len(lines), len(fields))
    frame = pl.read_ndjson(b"\n".join(lines), schema=dict.fromkeys(fields, pl.String))
    table = Table(path, _numbered(frame), list(fields))
    table.n_broken += table.skip(pl.col(LINE).is_in(broken), "not a JSON object")
    return table
