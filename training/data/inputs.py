"""Turns what a caller gives for a table, a path, a URL or a frame, into a local path."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl

from whyrec import remote
from whyrec.errors import DataError
from whyrec.training.data.options import Input


@contextmanager
def local_copy(given: Input, table: str) -> Iterator[Path]:
    """Yield a path that holds the given table for as long as the block runs."""
    if isinstance(given, str | Path):
        with remote.fetched(given) as path:
            yield path
        return
    if not hasattr(given, "__arrow_c_stream__"):
        raise DataError(
            f"The {table} must be a path, a URL, or a pandas, Polars or Arrow frame, "
            f"and not a {type(given).__name__}."
        )
    with TemporaryDirectory(prefix="whyrec-") as scratch:
        path = Path(scratch) / f"{table}.parquet"
        pl.DataFrame(given).write_parquet(path)
        yield path
