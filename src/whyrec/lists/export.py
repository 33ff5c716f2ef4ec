"""Writes every known user's list to a file, a batch of users at a time."""

import csv
import os
import re
import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain, islice, repeat
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import orjson

from whyrec.errors import SettingsError
from whyrec.explain import Explainer
from whyrec.history import History
from whyrec.lists.options import ListOptions
from whyrec.lists.recommender import Recommender
from whyrec.score.ranking import Ranked

KnownUser: TypeAlias = tuple[str, int | History]
"""An id with a history, or with the row of a trained user who has no new feedback."""
Batch: TypeAlias = list[list[Any]]
"""Some rows, as a list of cells for each column."""
USERS_PER_BATCH = 256
_FORMULA_START = re.compile(r"""(^|;)(?=[\s"]*[=+\-@\uff1d\uff0b\uff0d\uff20])""")
_NUMBER = re.compile(r"[-+]?[0-9]+(\.[0-9]+)?([eE][-+]?[0-9]+)?")


@dataclass
class Tally:
    """What an export wrote."""

    n_rows: int = 0
    n_users: int = 0
    n_empty: int = 0
    """Users whose list is empty, and who so have no row."""
    n_altered: int = 0
    """CSV cells that got an apostrophe, so that a spreadsheet does not run them as formulas."""


class Lists:
    """The rows of the export. The columns `title` and `reason` are optional."""

    def __init__(
        self,
        recommender: Recommender,
        options: ListOptions,
        *,
        titles: bool = False,
        explainer: Explainer | None = None,
    ) -> None:
        recommender.check(options)
        self._recommender, self._options, self._explainer = recommender, options, explainer
        catalogue = recommender.catalogue
        items = range(len(catalogue))
        self._ids = np.array(list(map(catalogue.item_id, items)), object)
        self._titles = np.array(list(map(catalogue.title, items)), object) if titles else None
        self.columns = ["user", "rank", "item", "score"]
        self.columns += ["title"] * titles + ["reason"] * (explainer is not None)
        self.tally = Tally()

    def batches(self, users: Iterator[KnownUser]) -> Iterator[Batch]:
        """The rows for these users, a few hundred users at a time. `tally` counts them."""
        first = self._options.offset + 1
        while some := list(islice(users, USERS_PER_BATCH)):
            lists = self._lists([known for _, known in some])
            lengths = [len(ranked.items) for ranked in lists]
            items, scores = map(np.concatenate, zip(*lists, strict=True))
            self.tally.n_rows += len(items)
            self.tally.n_users += len(some) - lengths.count(0)
            self.tally.n_empty += lengths.count(0)
            batch: Batch = [
                list(chain.from_iterable(map(repeat, (user for user, _ in some), lengths))),
                list(chain.from_iterable(range(first, first + length) for length in lengths)),
                self._ids.take(items).tolist(),
                scores.tolist(),
            ]
            if self._titles is not None:
                batch.append(self._titles.take(items).tolist())
            if self._explainer is not None:
                reasons = (
                    self._explainer.best_reasons(user, self._history(known), ranked.items)
                    for (user, known), ranked in zip(some, lists, strict=True)
                )
                batch.append([reason["text"] for reason in chain.from_iterable(reasons)])
            yield batch

    def _lists(self, users: list[int | History]) -> list[Ranked]:
        recommender, options = self._recommender, self._options
        stored = [
            recommender.precomputed(one, options) if isinstance(one, int) else None for one in users
        ]
        rest = [one for one, ranked in zip(users, stored, strict=True) if ranked is None]
        computed = iter(recommender.recommend_many([(self._history(one), options) for one in rest]))
        return [next(computed) if ranked is None else ranked for ranked in stored]

    def _history(self, known: int | History) -> History:
        histories = self._recommender.catalogue.bundle.histories
        return histories[known] if isinstance(known, int) else known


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
