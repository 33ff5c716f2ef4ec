"""Small data folders, and datasets as plain values."""

import numpy as np

from whyrec.feedback import Kind
from whyrec.training.data.load import load_dataset
from whyrec.training.data.options import ReadOptions


def load(folder, files, live=None, **options):
    """Write `files`, or one text as `interactions.csv`, and read the folder."""
    folder.mkdir(exist_ok=True)
    named = files if isinstance(files, dict) else {"interactions.csv": files}
    for name, content in named.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return load_dataset(folder, ReadOptions.of(options), live)


def feedback(dataset, rows=None):
    """{(user, item): kind}"""
    rows, ids = dataset.rows if rows is None else rows, dataset.inventory
    return {
        (ids.user_ids[user], ids.item_ids[item]): Kind(kind).name.lower()
        for user, item, kind in zip(rows.users, rows.items, rows.kinds, strict=True)
    }


def facts(dataset):
    """{(head, relation, tail)}, with items as `item:ID`."""
    ids, graph = dataset.inventory, dataset.inventory.graph
    names = [f"item:{item}" for item in ids.item_ids] + ids.entity_ids
    edges = np.column_stack([graph.heads(), graph.relations, graph.tails])[~graph.inverse]
    return {(names[head], ids.relation_names[rel], names[tail]) for head, rel, tail in edges}


def everything(dataset):
    """All that a model could depend on, in a form that compares with ==."""
    ids, rows = dataset.inventory, dataset.events
    return {
        "ids": (ids.user_ids, ids.item_ids, ids.entity_ids, ids.relation_names),
        "titles": ids.titles,
        "hidden": ids.hidden.tolist(),
        "numbers": {name: repr(values.tolist()) for name, values in ids.numbers.items()},
        "facts": facts(dataset),
        "events": {name: repr(column.tolist()) for name, column in vars(rows).items()},
    }


def skipped(dataset, file=0):
    """{reason: first lines}"""
    return {each.reason: each.first_lines for each in dataset.summary.files[file].skipped}
