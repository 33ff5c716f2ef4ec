"""Reads the table in an Excel or OpenDocument workbook."""

import io
import re
import zipfile
import zlib

from whyrec.errors import DataError
from whyrec.training.data import limits
from whyrec.training.data.delimited import find_header, named_header, table_from
from whyrec.training.data.options import ReadOptions
from whyrec.training.data.roles import Layout
from whyrec.training.data.table import Table
from whyrec.training.data.text import (
    N_HEAD_LINES,
)
from whyrec.training.data.typed import numbered, unreadable

_NEW_CELL_ERROR = re.compile(rb"<v>#(SPILL|CALC|FIELD|BLOCKED|CONNECT|UNKNOWN|BUSY|PYTHON)!</v>")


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


def read_workbook(path: str, data: bytes, layout: Layout, options: ReadOptions) -> Table:
    """The longest visible sheet that has the layout's columns, or else the first."""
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
        raise unreadable(path, error) from None
    sheets = []
    for name, sheet in zip(workbook.sheet_names, loaded, strict=True):
        limits.check_shape(path, sheet.height, sheet.width)
        if sheet.height and sheet.width and sheet.visible == "visible":
            cells = numbered(sheet.to_polars())
            head = [
                (line, [cell or "" for cell in row])
                for line, *row in cells.head(N_HEAD_LINES).rows()
            ]
            sheets.append((name, cells, head))
    if not sheets:
        raise DataError(f"{path} is empty.")
    fitting = [sheet for sheet in sheets if named_header(sheet[2], layout, options)] or sheets[:1]
    name, cells, head = max(fitting, key=lambda sheet: len(sheet[1]))
    first_line, names, has_header = find_header(head, layout, options)
    table = table_from(path, cells.slice(first_line - 1), names, has_header, head)
    if len(sheets) > 1:
        others = ", ".join(repr(other) for other, *_ in sheets if other != name)
        table.note(f"Only the sheet {name!r} was read, and not {others}.")
    return table
