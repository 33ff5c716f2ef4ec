"""Looks over what was read for the things that a user should know."""

import numpy as np
import polars as pl

from whyrec.feedback import Kind
from whyrec.training.data.loaded import Dataset
from whyrec.training.data.odd_items import point_out_items
from whyrec.training.data.table import Table
from whyrec.training.dataset import Interactions, among

HUB_SHARE = 0.1
MIN_HUB_ITEMS = 20
REPEAT_SHARE = 0.1


def _examples(ids: pl.Series) -> str:
    return ", ".join(repr(id_[:40]) for id_ in ids.sort().head(3))


def _absent(ids: pl.Series, others: pl.Series) -> pl.Series:
    return ids.filter(~ids.is_in(others.implode()))


def compare_items(table: Table, met: pl.Series) -> None:
    listed = table["item_key"].unique()
    if len(unlisted := _absent(met, listed)):
        text = f"{len(unlisted):,} of the {len(met):,} items with interactions are not in this file"
        said = table.summary.warnings if len(unlisted) > len(met) / 2 else table.summary.notes
        said.append(f"{text}, such as {_examples(unlisted)}; it has {_examples(listed)}.")
    if len(unmet := _absent(listed, met)):
        table.note(f"{len(unmet):,} items have no interactions, such as {_examples(unmet)}.")


def compare_triples(table: Table, triples: pl.DataFrame, item_ids: pl.Series) -> None:
    if len(triples) and not (triples["head_is_item"] | triples["tail_is_item"]).any():
        table.summary.warnings.append(
            f"No fact is about an item: heads look like {_examples(triples['head'].unique())}, "
            f"and item ids like {_examples(item_ids)}."
        )
    elif "head_type" not in table:
        heads = triples.filter(~pl.col("head_is_item"))["head"].unique()
        if len(loose := _absent(heads, triples["tail"].unique())):
            table.note(
                f"{len(loose):,} heads are neither an item nor any fact's tail, such as "
                f"{_examples(loose)}. They are kept as entities."
            )


def compare_held_out(table: Table, rows: Interactions, train: Interactions) -> None:
    for what, own, trained in (
        ("users", rows.users, train.users),
        ("items", rows.items, train.items),
    ):
        if n_new := len(np.unique(own[~np.isin(own, trained)])):
            table.note(f"{n_new:,} of its {what} have no training row.")
    if n_shared := int(among(rows.pairs, train.pairs).sum()):
        table.note(f"{n_shared:,} of its user-item pairs are also training rows. They are kept.")


def take_stock(dataset: Dataset) -> None:
    """Fill in the summary's totals, relations and hubs, and add advice."""
    inventory, summary, rows = dataset.inventory, dataset.summary, dataset.rows
    graph, n_items = inventory.graph, inventory.n_items
    kinds = np.bincount(rows.kinds, minlength=len(Kind)).tolist()
    n_merged = len(dataset.events) - len(rows)
    private = {name: len(column.items) for name, column in inventory.private.items()}
    summary.counts = {
        "users": inventory.n_users,
        "items": n_items,
        "titled_items": sum(title is not None for title in inventory.titles),
        "hidden_items": int(inventory.hidden.sum()),
        "interactions": len(rows),
        "likes": kinds[Kind.LIKE],
        "tried": kinds[Kind.TRIED],
        "dislikes": kinds[Kind.DISLIKE],
        "merged": n_merged,
        "facts": len(graph.tails) // 2 + sum(private.values()),
        "private_facts": sum(private.values()),
        "entities": len(inventory.entity_ids),
        "items_with_facts": int(np.count_nonzero(np.diff(graph.offsets[: n_items + 1]))),
    }
    n_facts = np.bincount(graph.relations[~graph.inverse])
    summary.relations = {
        inventory.relation_names[n]: int(n_facts[n]) for n in np.argsort(-n_facts, kind="stable")
    } | private
    # An item may reach one entity by two relations; its edges are sorted, so those are neighbours.
    own = slice(graph.offsets[n_items])
    heads, tails = graph.heads()[own], graph.tails[own]
    is_new = (np.diff(heads, prepend=-1) != 0) | (np.diff(tails, prepend=-1) != 0)
    sharing = np.bincount(tails[is_new], minlength=graph.n_nodes)[n_items:]
    summary.hubs = {
        inventory.entity_ids[n]: int(sharing[n])
        for n in np.argsort(-sharing, kind="stable")[:50]
        if sharing[n] >= max(HUB_SHARE * n_items, MIN_HUB_ITEMS)
    }
    if n_merged >= REPEAT_SHARE * len(dataset.events) and not dataset.repeats:
        summary.notes.append(
            f"{n_merged / len(dataset.events):.0%} of the rows repeat a user and item. If people "
            "come back for the same things, train with --repeats, which can recommend them again."
        )
    point_out_items(dataset)
    if kinds[Kind.LIKE] < 0.05 * len(rows):
        summary.warnings.append(
            f"Only {kinds[Kind.LIKE] / len(rows):.1%} of the interactions are likes. "
            "Check the feedback column and --like-threshold."
        )
