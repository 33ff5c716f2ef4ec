"""Items with facts and no feedback: whyrec against TF-IDF neighbours, ranking among those alone."""

import shutil
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from scipy import sparse

from whyrec.storage import versions
from whyrec.storage.graph import FactGraph
from whyrec.training.data.load import load_dataset
from whyrec.training.data.options import ReadOptions
from whyrec.training.dataset import Holdout
from whyrec.training.evaluation.metrics import K, recall
from whyrec.training.evaluation.users import EvaluationUsers

HIDDEN_SHARE = 0.1


def _new_ids(source: Path, seed: int) -> list[str]:
    ids = pl.read_csv(source / "movies.csv", infer_schema=False).to_series().sort()
    return ids.filter(np.random.default_rng(seed).random(len(ids)) < HIDDEN_SHARE).to_list()


def write_without_new_items(source: Path, folder: Path, seed: int) -> None:
    """Copy the MovieLens split, with every row of some films moved to `test` and no other there."""
    folder.mkdir(parents=True, exist_ok=True)
    is_new = pl.col("item").is_in(_new_ids(source, seed))
    tables = {
        name: pl.read_csv(source / f"{name}.csv", infer_schema=False)
        for name in ("train", "valid", "test")
    }
    for name in ("train", "valid"):
        tables[name].filter(~is_new).write_csv(folder / f"{name}.csv")
    pl.concat(tables.values()).filter(is_new).write_csv(folder / "test.csv")
    for name in ("movies.csv", "kg.csv"):
        shutil.copyfile(source / name, folder / name)


def new_item_recalls(folder: Path, artifacts: Path, seed: int) -> tuple[float, float]:
    """Recall@20 of whyrec and of TF-IDF neighbours."""
    dataset = load_dataset(folder, ReadOptions())
    known, rows, test = dataset.inventory, dataset.rows, dataset.test
    assert test is not None
    is_new = np.isin(known.item_ids, _new_ids(folder, seed))
    panel = EvaluationUsers.of(Holdout(rows, test), known.n_users, ~is_new)
    ours = panel.evaluate(versions.open_current(artifacts).scorer)

    liked, wanted = (
        sparse.csr_array(
            (table.is_like * 1.0, (table.users, table.items)), (len(panel.histories), known.n_items)
        )[panel.users]
        for table in (rows, test)
    )
    facts = _tf_idf(known.graph, known.n_items)
    scores = (liked @ facts @ facts[is_new].T).toarray()
    lists = np.argsort(-scores, axis=1, kind="stable")[:, :K]
    hits = np.take_along_axis(wanted[:, is_new].toarray() > 0, lists, axis=1)
    return float(ours.per_user("recall").mean()), float(recall(hits, ours.n_targets).mean())


def _tf_idf(graph: FactGraph, n_items: int) -> sparse.csr_array:
    """A row of unit length per item, and a column per entity."""
    edges = sparse.csr_array((np.ones(len(graph.tails)), graph.tails.copy(), graph.offsets.copy()))
    facts: Any = (edges[:n_items] > 0).astype(float)
    facts = facts * np.log(n_items / (facts.sum(axis=0) + 1))
    return sparse.csr_array(facts / np.sqrt((facts * facts).sum(axis=1) + 1e-12)[:, None])
