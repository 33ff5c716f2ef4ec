"""Whether `/similar` stays in an item's category, on a grocer's log with three random columns.

    python -m benchmarks.similar

The category is one of the columns that training reads. `--hide-category` trains without it.
"""

from pathlib import Path
from typing import Annotated

import numpy as np
import polars as pl
import typer
from scipy import sparse

import whyrec
from benchmarks.new_items import incidence, tf_idf
from benchmarks.runs import DATA, Run, print_table
from whyrec.score.words import tokens_of

N_BEST_SELLERS, K = 200, 10
FLOOR, GOAL = 0.70, 0.85


def _nearest(has: sparse.csr_array, ids: list[str], asked: list[str]) -> list[list[str]]:
    """The K nearest items to each of `asked`, by the cosine of their TF-IDF rows."""
    vectors, rows = tf_idf(has), [ids.index(item) for item in asked]
    cosines = (vectors[rows] @ vectors.T).toarray()
    cosines[np.arange(len(rows)), rows] = -1
    return [[ids[n] for n in best] for best in np.argsort(-cosines, kind="stable")[:, :K]]


def main(
    work: Annotated[Path, typer.Option(help="Keeps and reuses runs.")] = Path("artifacts/runs"),
    hide_category: bool = False,
) -> None:
    source, name = DATA / "grocery", "grocery-no-category" if hide_category else "grocery"
    products = pl.read_csv(source / "products.csv.gz", infer_schema=False)
    lines = pl.read_csv(source / "transactions.csv.gz", infer_schema=False)
    if hide_category:
        (source := work / f"{name}-data").mkdir(parents=True, exist_ok=True)
        products.drop("product_category").write_csv(source / "products.csv")
        lines.write_csv(source / "transactions.csv")
    run = Run(source, (), 0, work / f"{name}-0")
    run.result()

    category = dict(products.select("product_id", "product_category").drop_nulls().iter_rows())
    sales = lines.filter(pl.col("product_id").is_in(list(category))).group_by("product_id").len()
    best = sales.sort("len", "product_id", descending=True)["product_id"][:N_BEST_SELLERS].to_list()
    buyers = lines.group_by("product_id").agg(pl.col("household_id").unique()).sort("product_id")
    titles = incidence(tokens_of(title or "") for title in products["title"])
    model = whyrec.load(run.artifacts)
    lists = {
        "Item-kNN": _nearest(incidence(buyers["household_id"]), list(buyers["product_id"]), best),
        "TF-IDF of titles": _nearest(titles, list(products["product_id"]), best),
        "whyrec": [[one.item for one in model.similar(item, k=K).items] for item in best],
    }
    wanted = np.array([category[item] for item in best])[:, None]
    shares = {
        rule: float(np.mean(np.array([list(map(category.get, own)) for own in found]) == wanted))
        for rule, found in lists.items()
    }
    ours = shares["whyrec"]
    verdict = "goal" if ours >= GOAL else "floor" if ours >= FLOOR else "**below the floor**"
    print_table(
        f"Share of the top {K} in the item's category, for grocery's {N_BEST_SELLERS} best sellers",
        [*shares, "Floor", "Goal", "Reaches"],
        [[*(f"{share:.0%}" for share in (*shares.values(), FLOOR, GOAL)), verdict]],
    )
    raise typer.Exit(ours < FLOOR)


if __name__ == "__main__":
    typer.run(main)
