"""Writes every known user's list to a file, a batch of users at a time."""

import csv
import os
import re
import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, TypeAlias

import orjson

from whyrec.errors import SettingsError
from whyrec.explain import Explainer
from whyrec.history import History
from whyrec.lists.answers import listed_items
from whyrec.lists.options import ListOptions
from whyrec.lists.recommender import Recommender

Row: TypeAlias = dict[str, Any]
USERS_PER_BATCH = 256
_FORMULA_START = re.compile(r"""(^|;)(?=[\s"]*[=+\-@\uff1d\uff0b\uff0d\uff20])""")
_NUMBER = re.compile(r"[-+]?[0-9]+(\.[0-9]+)?([eE][-+]?[0-9]+)?")


@dataclass
class Written:
    n_rows: int = 0
    n_users: int = 0
    n_empty: int = 0
    """Users whose list is empty, and who so have no row."""
    n_altered: int = 0
    """CSV cells that were changed so that they cannot run as formulas."""


def export_columns(*, titles: bool, reasons: bool) -> list[str]:
    return ["user", "rank", "item", "score"] + ["title"] * titles + ["reason"] * reasons


def user_lists(
    recommender: Recommender,
    histories: Iterator[tuple[str, History]],
    options: ListOptions,
    explainer: Explainer | None = None,
) -> Iterator[list[Row]]:
    """Each user's rows, with every column but `reason`, which needs an explainer."""
    while batch := list(islice(histories, USERS_PER_BATCH)):
        lists = recommender.recommend_many([(history, options) for _, history in batch])
        for (user, history), ranked in zip(batch, lists, strict=True):
            rows = listed_items(recommender.catalogue, ranked)
            for rank, row in enumerate(rows, start=1):
                row["user"], row["rank"] = user, rank
            if explainer is not None:
                reasons = explainer.best_reasons(user, history, ranked.items)
                for row, reason in zip(rows, reasons, strict=True):
                    row["reason"] = reason["text"]
            yield rows


def check_destination(out: Path) -> None:
    if out.suffix.lower() not in _WRITERS:
        raise SettingsError(f"--out must end in {', '.join(_WRITERS)}, and {out.name!r} does not.")
    if out.is_dir():
        raise SettingsError(f"--out must name a file, and {out} is a folder.")


def write_rows(out: Path, columns: list[str], lists: Iterable[list[Row]]) -> Written:
    """Write in the format that the name's ending stands for. `out` changes only on success."""
    written = Written()

    def cells() -> Iterator[list[Any]]:
        for rows in lists:
            written.n_rows += len(rows)
            written.n_users += bool(rows)
            written.n_empty += not rows
            yield from ([row[name] for name in columns] for row in rows)

    out.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=f".{out.name}.", dir=out.parent) as scratch:
        draft = Path(scratch) / "draft"
        written.n_altered = _WRITERS[out.suffix.lower()](draft, columns, cells())
        with draft.open("rb+") as file:
            os.fsync(file.fileno())
        draft.replace(out)
    return written


def inert(cell: str) -> str:
    """The cell with an apostrophe wherever a spreadsheet could start a formula.

    That includes after a semicolon, where spreadsheets in many countries start a new cell.
    """
    if not _FORMULA_START.search(cell) or _NUMBER.fullmatch(cell):
        return cell
    return _FORMULA_START.sub(r"\1'", cell)


def _write_csv(path: Path, columns: list[str], rows: Iterable[list[Any]]) -> int:
    """Like the other writers, returns how many cells it had to change."""
    n_altered = 0
    texts = [n for n, name in enumerate(columns) if name not in ("rank", "score")]
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(columns)
        for row in rows:
            for n in texts:
                if (cell := row[n]) and not cell.isalnum():
                    row[n] = inert(cell)
                    n_altered += row[n] != cell
            writer.writerow(row)
    return n_altered


def _write_json_lines(path: Path, columns: list[str], rows: Iterable[list[Any]]) -> int:
    with path.open("wb") as file:
        file.writelines(orjson.dumps(dict(zip(columns, row, strict=True))) + b"\n" for row in rows)
    return 0


def _write_parquet(path: Path, columns: list[str], rows: Iterable[list[Any]]) -> int:
    import polars as pl  # From the train extra, which the other formats do without.

    types = {"rank": pl.Int32(), "score": pl.Float64()}
    schema = pl.Schema({name: types.get(name, pl.String()) for name in columns})
    lines = path.with_suffix(".jsonl")
    _write_json_lines(lines, columns, rows)
    with lines.open("rb") as file:
        pl.scan_ndjson(file, schema=schema).sink_parquet(path)
    return 0


_WRITERS = {
    ".csv": _write_csv,
    ".jsonl": _write_json_lines,
    ".ndjson": _write_json_lines,
    ".parquet": _write_parquet,
}
