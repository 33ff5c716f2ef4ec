"""Simulated data of any size, with skewed popularity and planted tastes.

    python -m benchmarks.simulated FOLDER --rows 10000000

Items fall into tastes of about 200. Each user draws most rows from two tastes and the rest from the
whole catalogue, by popularity. Most of an item's facts point to entities of its own taste.
"""

from pathlib import Path
from typing import Annotated

import numpy as np
import polars as pl
import typer

from whyrec.arrays import Ints

ITEMS_PER_TASTE = 200
IN_TASTE_SHARE = 0.8
FACTS_PER_ITEM = 10
_RELATIONS = ["brand", "designer", "material", "series", "tag"]
_START_SECONDS = 1_672_531_200  # 2023-01-01
_SPAN_SECONDS = 2 * 365 * 86_400


def write_simulated(
    folder: Path,
    n_rows: int,
    n_users: int | None = None,
    n_items: int | None = None,
    n_facts: int | None = None,
    seed: int = 0,
) -> None:
    """Write `interactions.csv`, `items.csv` and `kg.csv`.

    By default there are 20 rows a user, 100 an item and 10 a fact. Of `n_rows`, a few repeat a
    pair, as in a real log.
    """
    n_users = n_users or max(n_rows // 20, 1)
    n_items = n_items or max(n_rows // 100, 20)
    n_facts = n_items * FACTS_PER_ITEM if n_facts is None else n_facts
    n_tastes = max(n_items // ITEMS_PER_TASTE, 4)
    rng = np.random.default_rng(seed)
    # Item r, counted from the most popular, has taste r % n_tastes; its id shows neither.
    item_ids = rng.permutation(n_items).astype(np.int32)
    folder.mkdir(parents=True, exist_ok=True)
    _interactions(rng, n_rows, n_users, item_ids, n_tastes).write_csv(folder / "interactions.csv")
    pl.DataFrame({"item_id": np.arange(n_items)}).with_columns(
        title=pl.format("Simulated item {}", "item_id")
    ).write_csv(folder / "items.csv")
    if n_facts:
        _facts(rng, n_facts, item_ids, n_tastes).write_csv(folder / "kg.csv")


def _skewed(rng: np.random.Generator, n_values: int, size: int, power: float = 2.5) -> Ints:
    """Draws from 0 to `n_values - 1`, falling off as a power law."""
    return (rng.random(size) ** power * n_values).astype(np.int32)


def _interactions(
    rng: np.random.Generator, n_rows: int, n_users: int, item_ids: Ints, n_tastes: int
) -> pl.DataFrame:
    activity = rng.lognormal(0, 0.8, n_users)
    counts = rng.multinomial(n_rows, activity / activity.sum())
    users = rng.permutation(np.repeat(np.arange(n_users, dtype=np.int32), counts))
    tastes = _skewed(rng, n_tastes, 2 * n_users, 1.5)[2 * users + rng.integers(2, size=n_rows)]
    in_taste = rng.random(n_rows) < IN_TASTE_SHARE
    ranks = np.where(
        in_taste,
        _skewed(rng, len(item_ids) // n_tastes, n_rows, 2) * n_tastes + tastes,
        _skewed(rng, len(item_ids), n_rows, 3),
    )
    ratings = np.rint(rng.normal(3.0 + 1.4 * in_taste, 0.8)).clip(1, 5).astype(np.int8)
    times = _START_SECONDS + np.sort(rng.integers(_SPAN_SECONDS, size=n_rows))
    return pl.DataFrame(
        {"user_id": users, "item_id": item_ids[ranks], "rating": ratings, "timestamp": times}
    )


def _facts(rng: np.random.Generator, n_facts: int, item_ids: Ints, n_tastes: int) -> pl.DataFrame:
    ranks = np.arange(n_facts) % len(item_ids)
    in_taste = rng.random(n_facts) < IN_TASTE_SHARE
    tastes = np.where(in_taste, ranks % n_tastes, _skewed(rng, n_tastes, n_facts, 4))
    relations = pl.Series(_RELATIONS).gather(rng.integers(len(_RELATIONS), size=n_facts))
    entities = tastes * 40 + _skewed(rng, 40, n_facts, 1.5)
    frame = pl.DataFrame({"head": item_ids[ranks], "relation": relations, "tail": entities})
    return frame.with_columns(tail=pl.format("{} {}", "relation", "tail"))


def main(
    folder: Path,
    rows: Annotated[int, typer.Option(min=1)] = 1_000_000,
    users: int | None = None,
    items: int | None = None,
    facts: int | None = None,
    seed: int = 0,
) -> None:
    """Write a folder of simulated data."""
    write_simulated(folder, rows, users, items, facts, seed)


if __name__ == "__main__":
    typer.run(main)
