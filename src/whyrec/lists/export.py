"""Writes exported rows as CSV, JSON Lines or Parquet, a batch at a time."""

import csv
import os
import re
import tempfile
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path
from typing import Any, TypeAlias

import orjson

from whyrec.errors import SettingsError

Batch: TypeAlias = list[list[Any]]
"""Some rows, as a list of cells for each column."""
_FORMULA_START = re.compile(r"""(^|;)(?=[\s"]*[=+\-@\uff1d\uff0b\uff0d\uff20])""")
_NUMBER = re.compile(r"[-+]?[0-9]+(\.[0-9]+)?([eE][-+]?[0-9]+)?")


def check_destination(out: Path) -> None:
    """Raise a SettingsError unless `out` can name a file of a known format."""
    if out.suffix.lower() not in _WRITERS:
        raise SettingsError(f"--out must end in {', '.join(_WRITERS)}, and {out.name!r} does not.")
    if out.is_dir():
        raise SettingsError(f"--out must name a file, and {out} is a folder.")


def write_rows(out: Path, columns: list[str], batches: Iterable[Batch]) -> int:
    """Write in the format that the name's ending stands for. `out` changes only on success.

    Returns how many cells were changed so that they cannot run as formulas.
    """
    out.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=f".{out.name}.", dir=out.parent) as scratch:
        draft = Path(scratch) / "draft"
        n_altered = _WRITERS[out.suffix.lower()](draft, columns, batches)
        with draft.open("rb+") as file:
            os.fsync(file.fileno())
        draft.replace(out)
    return n_altered


@lru_cache(maxsize=2**17)
def inert(cell: str) -> str:
    """The cell with an apostrophe wherever a spreadsheet could start a formula.

    That includes after a semicolon, where spreadsheets in many countries start a new cell.
    """
    if not _FORMULA_START.search(cell) or _NUMBER.fullmatch(cell):
        return cell
    return _FORMULA_START.sub(r"\1'", cell)


def _write_csv(path: Path, columns: list[str], batches: Iterable[Batch]) -> int:
    n_altered = 0
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(columns)
        for batch in batches:
            texts = []
            for name, cells in zip(columns, batch, strict=True):
                if name in ("rank", "score"):  # Several times faster than `repr`.
                    cells = orjson.dumps(cells)[1:-1].decode().split(",")[: len(cells)]
                elif unsafe := {c for c in set(cells) if c and not c.isalnum() and inert(c) != c}:
                    n_altered += sum(map(unsafe.__contains__, cells))
                    cells = [inert(cell) if cell in unsafe else cell for cell in cells]
                texts.append(cells)
            writer.writerows(zip(*texts, strict=True))
    return n_altered


def _write_json_lines(path: Path, columns: list[str], batches: Iterable[Batch]) -> int:
    line = ("{" + ",".join(f'"{name}":%b' for name in columns) + "}\n").encode()
    with path.open("wb") as file:
        for batch in batches:
            rows = zip(*(map(orjson.dumps, cells) for cells in batch), strict=True)
            file.write(b"".join(map(line.__mod__, rows)))
    return 0


def _write_parquet(path: Path, columns: list[str], batches: Iterable[Batch]) -> int:
    import polars as pl  # From the train extra, which the other formats do without.

    types = {"rank": pl.Int32(), "score": pl.Float64()}
    schema = pl.Schema({name: types.get(name, pl.String()) for name in columns})
    lines = path.with_suffix(".jsonl")
    _write_json_lines(lines, columns, batches)
    with lines.open("rb") as file:
        pl.scan_ndjson(file, schema=schema).sink_parquet(path)
    return 0


_WRITERS = {
    ".csv": _write_csv,
    ".jsonl": _write_json_lines,
    ".ndjson": _write_json_lines,
    ".parquet": _write_parquet,
}
