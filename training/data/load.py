"""Reads a data folder into a `Dataset`."""

from pathlib import Path

import numpy as np
import polars as pl

from training.data.live_rows import LiveRows
from training.data.merge import merged
from training.data.options import ReadOptions
from training.data.summary import Summary
from training.dataset import Dataset, Interactions, Inventory
from whyrec.graph import FactGraph


def _read(data: Path, *names: str) -> pl.DataFrame | None:
    for path in (data / f"{name}.csv" for name in names):
        if path.exists():
            frame = pl.read_csv(path, infer_schema=False)
            return frame.rename({"userId": "user", "movieId": "item"}, strict=False)
    return None


def _index(values: pl.Series, ids: list[str]) -> np.ndarray:
    return values.cast(pl.Enum(ids)).to_physical().to_numpy().astype(np.int32)


def _rows(frame: pl.DataFrame, users: list[str], items: list[str]) -> Interactions:
    n = len(frame)
    likes, times = np.ones(n, bool), np.full(n, np.nan)
    for name, threshold in (("rating", 3.5), ("label", 1)):
        if name in frame:
            likes = frame[name].cast(pl.Float64).to_numpy() >= threshold
    if "timestamp" in frame:
        times = frame["timestamp"].cast(pl.Float64).to_numpy()
    users = users + sorted(set(frame["user"]) - set(users))
    items = items + sorted(set(frame["item"]) - set(items))
    rows = Interactions(
        _index(frame["user"], users), _index(frame["item"], items), (~likes).astype(np.uint8),
        np.ones(n, np.float32), np.full(n, 2, np.uint8), times,
    )  # fmt: skip
    return rows[np.lexsort((rows.items, rows.users))]


def load_dataset(data: Path, options: ReadOptions, live: LiveRows | None = None) -> Dataset:
    train, valid, test = _read(data, "ratings", "train"), _read(data, "valid"), _read(data, "test")
    table, kg = _read(data, "items", "movies"), _read(data, "kg")
    assert train is not None
    users = sorted({u for f in (train, valid) if f is not None for u in f["user"].unique()})
    items = sorted({i for f in (train, valid, table) if f is not None for i in f["item"].unique()})
    titles = (
        dict(table.select("item", "title").rows()) if table is not None and "title" in table else {}
    )
    nodes = {item: index for index, item in enumerate(items)}
    entities: dict[str, int] = {}
    relations: dict[str, int] = {}

    def node(id_: str, is_item: bool) -> int:
        if is_item and id_ in nodes:
            return nodes[id_]
        return len(items) + entities.setdefault(id_, len(entities))

    facts = [
        (node(h, True), relations.setdefault(r, len(relations)), node(t, kind == ["item"]))
        for h, r, t, *kind in ([] if kg is None else kg.rows())
    ]
    graph = FactGraph.of(*np.array(facts, np.int32).reshape(-1, 3).T, len(items) + len(entities))
    inventory = Inventory(
        users, items, [titles.get(item) for item in items], np.zeros(len(items), bool),
        list(entities), list(relations), graph,
    )  # fmt: skip
    events = _rows(train, users, items)
    rows = merged(events)
    n_likes = int(rows.is_like.sum())
    counts = {
        "users": len(users), "items": len(items), "titled_items": len(titles), "hidden_items": 0,
        "interactions": len(rows), "likes": n_likes, "tried": len(rows) - n_likes, "dislikes": 0,
        "merged": len(events) - len(rows), "facts": len(facts), "entities": len(entities),
        "items_with_facts": int(np.count_nonzero(np.diff(graph.offsets)[: len(items)])),
    }  # fmt: skip
    held = [None if f is None else merged(_rows(f, users, items)) for f in (valid, test)]
    return Dataset(inventory, Summary(counts=counts), events, rows, held[0], held[1])
