"""Forward tests on a shop's export: train up to a date, and predict the next 14 days' purchases.

    python -m benchmarks.retail

The exit status is 1 if a figure is below its floor. Floors hold for the default date alone.
"""

from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta
from pathlib import Path
from typing import Annotated

import numpy as np
import polars as pl
import typer
from scipy import sparse

import whyrec
from benchmarks.runs import DATA, Run, figures_text, print_table
from whyrec.training.evaluation.metrics import margin

DATE = datetime(2011, 11, 10)
FLOORS = {"Discover": 0.153, "Again": 0.46, "Together, 1 item": 0.235, "Together, 3 items": 0.31}
DRAWS = 5
"""A basket's figure is the mean over this many random choices of the given items."""
DISCOUNTS = 1 / np.log2(np.arange(10) + 2)


def ndcg(listed: Iterable[str], wanted: set[str]) -> float:
    hits = [discount for item, discount in zip(listed, DISCOUNTS, strict=False) if item in wanted]
    return float(sum(hits) / DISCOUNTS[: len(wanted)].sum())


def purchases(lines: pl.DataFrame) -> pl.DataFrame:
    """The distinct purchases of identified customers."""
    bought = lines.filter(pl.col("CustomerID").is_not_null(), pl.col("Quantity").cast(int) > 0)
    user = pl.col("CustomerID").str.strip_suffix(".0")
    columns = bought.select(user=user, item="StockCode", basket="InvoiceNo", time="InvoiceDate")
    return columns.unique(["basket", "item"], maintain_order=True)


class SimpleRules:
    """Recent popularity, the user's own order counts, and cosine co-occurrence in baskets."""

    def __init__(self, earlier: pl.DataFrame, since: str) -> None:
        def by_count(rows: pl.DataFrame, *keys: str) -> pl.DataFrame:
            return rows.group_by(keys).len().sort("len", *keys, descending=True)

        self.popular = by_count(earlier.filter(pl.col("time") >= since), "item")["item"].to_list()
        own = by_count(earlier, "user", "item").group_by("user", maintain_order=True).agg("item")
        self.own: dict[str, list[str]] = dict(own.iter_rows())
        self._items, columns = np.unique(earlier["item"], return_inverse=True)
        rows = np.unique(earlier["basket"], return_inverse=True)[1]
        baskets = sparse.csr_array((np.bincount(columns)[columns] ** -0.5, (rows, columns)))
        self._cosines = (baskets.T @ baskets).toarray()

    def together(self, given: Sequence[str]) -> list[str]:
        is_given = np.isin(self._items, given)
        scores = np.where(is_given, -1, self._cosines[is_given].sum(axis=0))
        return self._items[np.argsort(-scores)[:10]].tolist()


def measure(model: whyrec.Model, rules: SimpleRules, later: pl.DataFrame) -> dict[str, np.ndarray]:
    """For each test, NDCG@10 of whyrec and of the simple rule: `[n_cases, 2]`."""
    found: dict[str, list[tuple[float, float]]] = {name: [] for name in FLOORS}

    def add(name: str, ours: whyrec.Recommendations, simple: Iterable[str], wanted: set) -> None:
        found[name].append((ndcg((one.item for one in ours.items), wanted), ndcg(simple, wanted)))

    later = later.filter(pl.col("user").is_in(list(rules.own)))
    for user, items in later.group_by("user", maintain_order=True).agg("item").iter_rows():
        own = set(rules.own[user])
        if new := set(items) - own:
            add("Discover", model.recommend(user), (i for i in rules.popular if i not in own), new)
        if repeated := set(items) & own:
            add("Again", model.again(user), rules.own[user], repeated)
    rng, known = np.random.default_rng(0), {item for items in rules.own.values() for item in items}
    for _, items in later.group_by("basket", maintain_order=True).agg("item").iter_rows():
        for size, name in ((1, "Together, 1 item"), (3, "Together, 3 items")):
            if len(usable := [item for item in items if item in known]) >= size < len(items):
                for _ in range(DRAWS):
                    given = rng.permutation(usable)[:size].tolist()
                    add(name, model.together(given), rules.together(given), {*items} - {*given})
                found[name][-DRAWS:] = [tuple(np.mean(found[name][-DRAWS:], axis=0))]
    return {name: np.array(pairs) for name, pairs in found.items()}


def main(
    work: Annotated[Path, typer.Option(help="Keeps and reuses runs.")] = Path("artifacts/runs"),
    date: Annotated[datetime, typer.Option(help="The day of the export.")] = DATE,
) -> None:
    lines = pl.read_csv(DATA / "online-retail" / "online_retail.csv.gz", infer_schema=False)
    before, cut, end = (f"{date + timedelta(days):%Y-%m-%d}" for days in (-14, 0, 14))
    earlier, time = lines.filter(pl.col("InvoiceDate") < cut), pl.col("InvoiceDate")
    work.mkdir(parents=True, exist_ok=True)
    earlier.write_csv(export := work / f"retail-{cut}.csv")
    run = Run(export, (), 0, work / f"retail-{cut}")
    run.result()
    with whyrec.load(run.artifacts) as model:
        rules = SimpleRules(purchases(earlier), before)
        figures = measure(model, rules, purchases(lines.filter(time >= cut, time < end)))
    rows = [
        [
            name,
            f"{len(pairs):,}",
            figures_text([pairs[:, 1].mean()]),
            f"{figures_text([pairs[:, 0].mean()])} ±{margin(pairs[:, 0]):.3f}",
            figures_text([FLOORS[name]]),
        ]
        for name, pairs in figures.items()
    ]
    print_table("Retail, NDCG@10", ["Test", "Cases", "Simple rule", "whyrec", "Floor"], rows)
    is_short = any(pairs[:, 0].mean() < FLOORS[name] for name, pairs in figures.items())
    raise typer.Exit(is_short and date == DATE)


if __name__ == "__main__":
    typer.run(main)
