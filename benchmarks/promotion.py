"""The promotion check on a shop's replayed weeks: it must pass them, and refuse broken exports.

    python -m benchmarks.promotion [--every 1] [--set kgat.epochs=50 ...]

Each step trains a model on `online-retail` as it stood in one week, and checks it against the
model of the step before. The settings are cheap ones, and no search index is built, since the
check reads neither. The exit status is 1 if a sound model is refused or a broken one passes.
"""

import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated
from unittest.mock import patch

import polars as pl
import typer

from benchmarks.runs import DATA, print_table
from whyrec.errors import PromotionError
from whyrec.storage import versions
from whyrec.storage.manifest import Manifest
from whyrec.training import pipeline, progress, promotion
from whyrec.training.data.load import load_dataset
from whyrec.training.data.options import ReadOptions
from whyrec.training.recipes import resolve_settings

CHEAP = ["models=kgat", "kgat.epochs=2", "kgat.dimension=16", "kgat.temperature=0.15"]
CHEAP += ["blend.time=false", "spectrum.enabled=false"]
CHEAP += ["spectrum.rank=16", "spectrum.negative_weight=0.25"]
START, N_WEEKS = datetime(2010, 11, 29), 54
BROKEN_WEEK = 20


@dataclass(frozen=True)
class Step:
    """One check. The shares are of the serving model's figures."""

    name: str
    objections: list[str]
    size: float
    """The smallest share among rows, users and items."""
    users_kept: float
    agreement: float
    quality: float
    """NDCG@20 on validation."""
    lead: float
    """How far that is above the popular list's."""


class Shop:
    """An artifacts folder that is trained again and again."""

    def __init__(self, artifacts: Path, settings: list[str], first: pl.DataFrame) -> None:
        self._artifacts, self._settings = artifacts, resolve_settings(None, None, settings)
        self._train(first, 0)

    def retrain(self, name: str, rows: pl.DataFrame, seed: int, *, switch: bool = True) -> Step:
        """With `switch`, even a refused model serves next, so that each step is one week."""
        serving = versions.open_current(self._artifacts)
        change = promotion.compare_data(serving, load_dataset(rows, ReadOptions()))
        with suppress(PromotionError):
            self._train(rows, seed, switch=switch, force=switch)
        manifest = versions.list_versions(self._artifacts)[-1].manifest
        assert manifest is not None
        (ndcg, lead), (ndcg_before, lead_before) = map(_quality, (manifest, serving.manifest))
        step = Step(
            name,
            manifest.promotion["objections"],
            min(n / change.counts_before[kind] for kind, n in change.counts_now.items()),
            change.users_kept,
            change.agreement,
            ndcg / ndcg_before,
            lead / lead_before,
        )
        typer.echo(step, err=True)
        versions.prune(self._artifacts, 0)
        return step

    def _train(self, rows: pl.DataFrame, seed: int, **flags: bool) -> None:
        job = pipeline.Job(rows, self._artifacts, ReadOptions(), seed, "cpu", **flags)
        pipeline.run_training(job, self._settings)


def _quality(manifest: Manifest) -> tuple[float, float]:
    ours, popular = (
        manifest.metrics.get(name, {}).get("ndcg@20", float("nan"))
        for name in ("valid", "valid_popularity")
    )
    return ours, ours - popular


def weeks(log: pl.DataFrame, first: int, stop: int) -> pl.DataFrame:
    start, end = (str(START + timedelta(weeks=n)) for n in (first, stop))
    return log.filter(pl.col("InvoiceDate").is_between(pl.lit(start), pl.lit(end), "left"))


def broken_exports(rows: pl.DataFrame) -> Iterator[tuple[str, pl.DataFrame]]:
    user, item = pl.col("CustomerID"), pl.col("StockCode")
    yield "customers shuffled", rows.with_columns(user.shuffle(0))
    yield "items shuffled", rows.with_columns(item.shuffle(0))
    yield "customers moved down 200 rows", rows.with_columns(user.shift(200))
    yield "one user", rows.with_columns(CustomerID=pl.lit("guest"))
    yield "user and item swapped", rows.with_columns(CustomerID=item, StockCode=user)
    yield "cut to the first tenth", rows.head(len(rows) // 10)
    yield "cut to the last tenth", rows.tail(len(rows) // 10)
    yield "a random tenth", rows.sample(fraction=0.1, seed=0)
    yield "new customer ids", rows.with_columns(CustomerID="c" + user)


def _figures(steps: list[Step]) -> list[str]:
    """The lowest of each measure."""
    measures = ("size", "users_kept", "agreement", "quality", "lead")
    lowest = (pl.Series([getattr(step, name) for step in steps]).min() for name in measures)
    return [f"{value:.2f}".replace("nan", "-") for value in lowest]


def main(
    every: Annotated[int, typer.Option(help="Weeks between two trainings.")] = 1,
    more: Annotated[list[str] | None, typer.Option("--set", help="Training settings.")] = None,
) -> None:
    log = pl.read_csv(DATA / "online-retail" / "online_retail.csv.gz", infer_schema=False)
    log = log.drop("Description", "UnitPrice", "Country").drop_nulls("CustomerID")
    settings, progress.console.quiet = [*CHEAP, *(more or [])], True
    sound: dict[str, list[Step]] = {}
    with TemporaryDirectory() as scratch, patch.object(pipeline, "add_indices"):
        shop = Shop(Path(scratch, "one week"), settings, rows := weeks(log, 0, BROKEN_WEEK))
        broken = [shop.retrain(*bad, 0, switch=False) for bad in broken_exports(rows)]
        sound["Another seed"] = [shop.retrain(f"seed {n}", rows, n) for n in range(1, 6)]
        for name, first, length in [
            ("Rolling window of 4 weeks", 4, 4),
            ("Rolling window of 13 weeks", 13, 13),
            ("Growth from the first week", 1, N_WEEKS),
        ]:
            shop = Shop(Path(scratch, name), settings, weeks(log, 0, first))
            sound[name] = [
                shop.retrain(f"{name}, week {end}", weeks(log, end - length, end), end)
                for end in range(first + every, N_WEEKS + 1, every)
            ]
    header = ["Size", "Users kept", "Agreement", "Quality", "Lead"]
    print_table(
        "Sound retrains: the lowest of each measure",
        ["Series", "Retrains", "Refused", *header],
        [
            [name, str(len(steps)), str(sum(bool(s.objections) for s in steps)), *_figures(steps)]
            for name, steps in sound.items()
        ],
    )
    print_table(
        f"Broken exports of the first {BROKEN_WEEK} weeks",
        ["Export", "Refused", *header],
        [[step.name, "yes" if step.objections else "NO", *_figures([step])] for step in broken],
    )
    wrong = [step for steps in sound.values() for step in steps if step.objections]
    wrong += [step for step in broken if not step.objections]
    for step in wrong:
        print(f"Wrong verdict on {step.name}: {' '.join(step.objections) or 'it passed.'}")
    print(f"{time.process_time():.0f} CPU seconds")
    raise typer.Exit(bool(wrong))


if __name__ == "__main__":
    typer.run(main)
