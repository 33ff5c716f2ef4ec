"""The most that whyrec reads from one file. A larger one is refused before it is parsed."""

import re

from whyrec.errors import DataError

MAX_BYTES = 2 * 2**30
MAX_ROWS = 50_000_000
MAX_COLUMNS = 1_000
MAX_CELLS = 400_000_000
MAX_SHEET_CELLS = 100_000_000
MAX_ID_LENGTH = 256


def check_size(path: str, n_bytes: int) -> None:
    """Refuse a file of too many bytes."""
    if n_bytes > MAX_BYTES:
        raise DataError(
            f"{path} holds more than {MAX_BYTES / 2**30:g} GiB once unpacked, which is the limit. "
            "Keep only the recent rows and the columns that whyrec uses."
        )


def check_shape(path: str, n_rows: int, n_columns: int) -> None:
    """Refuse a table of too many rows, columns or cells."""
    for count, limit, what in (
        (n_rows, MAX_ROWS, "rows"),
        (n_columns, MAX_COLUMNS, "columns"),
        (n_rows * n_columns, MAX_CELLS, "cells"),
    ):
        if count > limit:
            raise DataError(
                f"{path} has {count:,} {what}, and the limit is {limit:,}. "
                "Keep only the recent rows and the columns that whyrec uses."
            )


def check_sheet(path: str, start: bytes) -> None:
    """A sheet is loaded as a full grid, so one stray cell far from the table can exhaust memory."""
    if corner := re.search(rb'dimension ref="\w+:([A-Z]{1,3})(\d{1,8})"', start):
        letters, n_rows = corner[1], int(corner[2])
        n_columns = sum((letter - 64) * 26**place for place, letter in enumerate(letters[::-1]))
        if n_rows * n_columns > MAX_SHEET_CELLS:
            raise DataError(
                f"{path} has a sheet that reaches to {letters.decode()}{n_rows}, and the limit is "
                f"{MAX_SHEET_CELLS:,} cells. Delete the rows and columns beyond the table."
            )
