"""The most that whyrec reads from one file. A larger one is refused before it is parsed."""

from pathlib import Path

from whyrec.errors import DataError

MAX_BYTES = 2 * 2**30
MAX_ROWS = 50_000_000
MAX_COLUMNS = 1_000
MAX_CELLS = 400_000_000
MAX_ID_LENGTH = 256


def check_size(path: Path, n_bytes: int) -> None:
    if n_bytes > MAX_BYTES:
        raise DataError(
            f"{path} holds more than {MAX_BYTES / 2**30:g} GiB once unpacked, which is the limit. "
            "Keep only the recent rows and the columns that whyrec uses."
        )


def check_shape(path: Path, n_rows: int, n_columns: int) -> None:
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
