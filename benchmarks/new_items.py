"""Items with no feedback: whyrec against TF-IDF neighbours, ranking among those items alone.

    python -m benchmarks.new_items

A random tenth of beauty-next's items is left out of training, with all of their rows. They are then
added as `PUT /items` adds them, with title, brand and categories, and those rows are the targets.
`benchmarks.quality` makes the same test on MovieLens, with the new films in the items file.
"""

import shutil
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import polars as pl
import typer
from scipy import sparse

from benchmarks.runs import DATA, Run, figures_text, print_table
from whyrec.arrays import Floats, Ints
from whyrec.items.catalogue import Catalogue, ItemEdit
from whyrec.score.ranking import rank_exactly
from whyrec.score.words import tokens_of
from whyrec.storage import versions
from whyrec.storage.graph import FactGraph
from whyrec.training.data.load import load_dataset
from whyrec.training.data.options import ReadOptions
from whyrec.training.dataset import Holdout, Interactions
from whyrec.training.evaluation.metrics import K, recall
from whyrec.training.evaluation.users import EvaluationUsers

HIDDEN_SHARE = 0.1
FLOOR, GOAL = 0.33, 0.40
N_MIXED_LISTS = 2000


def _read(path: Path) -> pl.DataFrame:
    return pl.read_csv(path, infer_schema=False)


def _new_ids(items_file: Path, seed: int) -> list[str]:
    ids = _read(items_file).to_series().sort()
    return ids.filter(np.random.default_rng(seed).random(len(ids)) < HIDDEN_SHARE).to_list()


def _write_rows(source: Path, folder: Path, new_ids: list[str]) -> None:
    """Copy a split, with every row of the new items moved to `test` and no other row there."""
    folder.mkdir(parents=True, exist_ok=True)
    is_new = pl.col("item").is_in(new_ids)
    tables = {name: _read(source / f"{name}.csv") for name in ("train", "valid", "test")}
    for name in ("train", "valid"):
        tables[name].filter(~is_new).write_csv(folder / f"{name}.csv")
    pl.concat(tables.values()).filter(is_new).write_csv(folder / "test.csv")


def write_without_new_items(source: Path, folder: Path, seed: int) -> None:
    """Copy the MovieLens split. The new films stay in the items file."""
    _write_rows(source, folder, _new_ids(source / "movies.csv", seed))
    for name in ("movies.csv", "kg.csv"):
        shutil.copyfile(source / name, folder / name)


def new_item_recalls(folder: Path, artifacts: Path, seed: int) -> tuple[float, float]:
    """Recall@20 on MovieLens, of whyrec and of TF-IDF neighbours by facts."""
    dataset = load_dataset(folder, ReadOptions())
    known, rows, test = dataset.inventory, dataset.rows, dataset.test
    assert test is not None
    is_new = np.isin(known.item_ids, _new_ids(folder / "movies.csv", seed))
    users = EvaluationUsers.of(Holdout(rows, test), known.n_users, ~is_new)
    ours = users.evaluate(versions.open_current(artifacts).scorer).per_user("recall").mean()
    return float(ours), _neighbours_recall(users, rows, _facts(known.graph, known.n_items))


def _facts(graph: FactGraph, n_items: int) -> sparse.csr_array:
    edges = sparse.csr_array((np.ones(len(graph.tails)), graph.tails.copy(), graph.offsets.copy()))
    return sparse.csr_array(edges[:n_items].sign())


def incidence(items: Iterable[Iterable[object]]) -> sparse.csr_array:
    """A row for each item, with a 1 in the column of each of its features."""
    columns: dict[object, int] = {}
    rows = [[columns.setdefault(feature, len(columns)) for feature in own] for own in items]
    offsets = np.cumsum([0, *map(len, rows)])
    return sparse.csr_array((np.ones(offsets[-1]), [n for row in rows for n in row], offsets))


def tf_idf(has: sparse.csr_array) -> sparse.csr_array:
    """The same rows, weighed by each feature's rarity and scaled to length 1."""
    rows: Any = has * np.log(has.shape[0] / (has.sum(axis=0) + 1))
    return sparse.csr_array(rows / np.sqrt((rows * rows).sum(axis=1) + 1e-12)[:, None])


def _neighbours_recall(users: EvaluationUsers, rows: Interactions, has: sparse.csr_array) -> float:
    """Recall@20 when a new item's score is the sum of its cosines with the user's likes."""
    shape, vectors, is_new = (len(users.histories), has.shape[0]), tf_idf(has), ~users.hidden
    liked, wanted = (
        sparse.csr_array((table.is_like * 1.0, (table.users, table.items)), shape)[users.users]
        for table in (rows, users.targets)
    )
    scores = (liked @ vectors @ vectors[is_new].T).toarray()
    is_wanted = wanted[:, is_new].toarray() > 0
    hits = np.take_along_axis(is_wanted, np.argsort(-scores, axis=1, kind="stable")[:, :K], axis=1)
    return float(recall(hits, is_wanted.sum(axis=1)).mean())


def _edit(title: str | None, brand: str | None, categories: str | None) -> ItemEdit:
    facts = [("brand", brand), *(("categories", name) for name in (categories or "").split("|"))]
    return ItemEdit(title, [(relation, tail) for relation, tail in facts if tail])


def _likes(catalogue: Catalogue, table: pl.DataFrame) -> Interactions:
    """A table's rows as likes, for the users whom the model knows."""
    table = table.filter(pl.col("user").is_in(catalogue.bundle.users.ids))
    users: Ints = np.array(list(map(catalogue.bundle.users.index, table["user"])), np.int32)
    items: Ints = np.array(list(map(catalogue.require, table["item"])), np.int32)
    times: Floats = table["timestamp"].cast(pl.Float64).to_numpy()
    zeros = np.zeros(len(table), np.uint8)
    return Interactions(users, items, zeros, np.ones(len(table), np.float32), zeros, times)


def main(
    work: Annotated[Path, typer.Option(help="Keeps and reuses runs.")] = Path("artifacts/runs"),
    seed: int = 0,
) -> None:
    source, folder = DATA / "beauty-next", work / f"new-beauty-data-{seed}"
    items, new_ids = _read(source / "items.csv.gz"), _new_ids(source / "items.csv.gz", seed)
    _write_rows(source, folder, new_ids)
    targets = _read(folder / "test.csv")
    (folder / "test.csv").unlink()
    items.filter(~pl.col("item").is_in(new_ids)).write_csv(folder / "items.csv")
    run = Run(folder, (), seed, work / f"new-beauty-{seed}")
    run.result()

    edits = {item: _edit(*cells) for item, *cells in items.iter_rows()}
    trained = Catalogue(versions.open_current(run.artifacts))
    catalogue = trained.edited({item: edits[item] for item in new_ids})
    rows = _likes(catalogue, pl.concat(_read(folder / f"{n}.csv") for n in ("train", "valid")))
    is_trained = np.arange(len(catalogue)) < catalogue.n_trained
    holdout = Holdout(rows, _likes(catalogue, targets))
    users = EvaluationUsers.of(holdout, len(catalogue.bundle.users), is_trained)
    ours = float(users.evaluate(catalogue.scorer).per_user("recall").mean())

    in_order = [edits[catalogue.item_id(item)] for item in range(len(catalogue))]
    words = incidence(tokens_of(edit.title or "") for edit in in_order)
    facts = incidence(edit.facts or () for edit in in_order)
    rivals = {"facts": facts, "words": words, "both": sparse.hstack([facts, words], format="csr")}
    recalls = {name: _neighbours_recall(users, rows, has) for name, has in rivals.items()}
    verdict = "goal" if ours >= GOAL else "floor" if ours >= FLOOR else "**below the floor**"
    print_table(
        f"New items on beauty-next: Recall@20 among the {len(new_ids):,} added items",
        [*(f"TF-IDF neighbours, {name}" for name in recalls), "whyrec", "Floor", "Goal", "Reaches"],
        [[*(figures_text([x]) for x in (*recalls.values(), ours, FLOOR, GOAL)), verdict]],
    )
    histories = [users.histories[user] for user in users.users[:N_MIXED_LISTS].tolist()]
    lists = [ranked.items for ranked in rank_exactly(catalogue.scorer, histories, K)]
    print(f"In lists over all items, {np.mean(~is_trained[lists]):.0%} of the top 20 are new.")
    raise typer.Exit(ours < FLOOR)


if __name__ == "__main__":
    typer.run(main)
