"""Puts together what is known of the items: the files' values, with the edits laid over them."""

import numpy as np
import polars as pl

from whyrec.items.edits import ItemEdit
from whyrec.items.relations import RelationRules, is_out_of_stock, same_relation
from whyrec.training.data.facts import build_facts, indices_of, named_as_in
from whyrec.training.data.item_values import ItemValues, as_text, item_values
from whyrec.training.data.items import ItemDetails, edited_items
from whyrec.training.data.live_rows import LiveRows
from whyrec.training.data.summary import Summary
from whyrec.training.dataset import Inventory, PrivateColumn


def build_inventory(
    ids: tuple[pl.Series, pl.Series],
    listing: tuple[pl.Series, pl.Series],
    details: ItemDetails,
    triples: pl.DataFrame,
    live: LiveRows,
    rules: RelationRules,
    summary: Summary,
) -> tuple[Inventory, ItemValues]:
    """Who and what exists, and the files' values for the next training to compare with.

    `ids` are those of the users and of the items. `listing` has the items that are in the items
    file, and those that have left it. Private facts are kept apart, and no edit is laid over them.
    """
    (user_ids, item_ids), (listed, departed) = ids, listing
    departed = departed.filter(departed.is_in(item_ids.implode()))
    columns = details.facts.filter(pl.col("head").is_in(item_ids.implode()))
    names = {*columns["relation"].unique(), *triples["relation"].unique()}
    is_private = pl.col("relation").is_in([name for name in names if rules.is_private(name)])
    private = pl.concat(
        [as_text(columns.filter(is_private)), _about_items(triples.filter(is_private))]
    )
    columns, triples = columns.filter(~is_private), triples.filter(~is_private)
    stated = named_as_in(as_text(columns), triples["relation"]), _about_items(triples)
    in_files = pl.DataFrame(
        {"item": item_ids}
        | {name: details.column(name, item_ids) for name in ("title", "description", "hidden")}
    )
    all_facts = pl.concat([*stated, private])
    values = item_values(in_files, all_facts, listed, departed)
    values = values.after(live.earlier, live.edits, rules)
    edits = _edits_in_force(live, values, item_ids, summary)

    edited = edited_items(edits, rules)
    columns = named_as_in(columns, triples["relation"])
    facts = build_facts(triples, columns, edited.facts, edits, item_ids)
    if facts.n_repeated:
        summary.notes.append(f"{facts.n_repeated:,} facts were given twice, and count once.")
    details = edited.before(details)
    titles, descriptions = (details.column(name, item_ids) for name in ("title", "description"))
    years = titles.str.extract(r"\(((?:18|19|20)[0-9]{2})\)$").cast(pl.Float64)
    has_years = "year" in (*facts.numbers, *facts.relation_names, *names)
    if years.count() > 0.8 * len(titles) and not has_years:
        facts.numbers["year"] = years.to_numpy()
        summary.notes.append("Titles end in a year, which filters can use as `year`.")
    summary.public_relations = sorted({*facts.relation_names, *facts.numbers})
    summary.private_relations = sorted(name for name in names if rules.is_private(name))
    _note_rules(rules, names, summary)
    out_of_stock = _out_of_stock(all_facts, rules, summary)
    inventory = Inventory(
        user_ids.to_list(),
        item_ids.to_list(),
        titles.to_list(),
        details.column("hidden", item_ids).fill_null(False).to_numpy(),
        facts.entity_ids,
        facts.relation_names,
        facts.graph,
        facts.numbers,
        hidden_in_files=in_files["hidden"].fill_null(False).to_numpy(),
        descriptions=descriptions.to_list() if descriptions.count() else None,
        private=_private_columns(private, item_ids),
        departed=indices_of(departed, item_ids),
        unavailable=item_ids.is_in([*departed, *out_of_stock]).to_numpy(),
    )
    return inventory, values


def _about_items(triples: pl.DataFrame) -> pl.DataFrame:
    """The triples that say something of an item, in the form that `as_text` gives."""
    inward = triples.filter("tail_is_item", ~pl.col("head_is_item"))
    return pl.concat(
        [
            triples.filter("head_is_item").select("head", "relation", value="tail"),
            inward.select(head="tail", relation="relation", value="head"),
        ]
    )


def _edits_in_force(
    live: LiveRows, values: ItemValues, item_ids: pl.Series, summary: Summary
) -> dict[str, ItemEdit]:
    known, outdated = set(item_ids) if live.edits else set(), values.outdated
    before = live.earlier.outdated if live.earlier else {}
    if n_new := sum(not own.items() <= before.get(i, {}).items() for i, own in outdated.items()):
        summary.notes.append(
            f"Edits of {n_new:,} items gave way, because the files have changed the same values."
        )
    return {i: edit.in_force(outdated.get(i, {})) for i, edit in live.edits.items() if i in known}


def _private_columns(facts: pl.DataFrame, item_ids: pl.Series) -> dict[str, PrivateColumn]:
    columns = {}
    for (name,), own in facts.unique().sort(pl.all()).group_by("relation", maintain_order=True):
        texts = own["value"].unique().sort()
        items, places = indices_of(own["head"], item_ids), indices_of(own["value"], texts)
        columns[name] = PrivateColumn(items, texts.to_list(), places)
    return columns


def _note_rules(rules: RelationRules, names: set[str], summary: Summary) -> None:
    """A mistyped name would leave a relation in sight. It may also be one that only edits have."""
    flagged = [("--private", name) for name in rules.private]
    flagged += [("--public", name) for name in rules.public]
    if rules.availability not in (None, "none"):
        flagged.append(("--availability", str(rules.availability)))
    summary.warnings += [
        f"{flag} {wanted} names no relation in the files, so it applies only to item edits."
        for flag, wanted in flagged
        if not any(same_relation(wanted, name) for name in names)
    ]


def _out_of_stock(facts: pl.DataFrame, rules: RelationRules, summary: Summary) -> list[str]:
    """The items that the files have out of stock. The summary gets a note on each relation."""
    found: list[str] = []
    for name in sorted(filter(rules.is_availability, facts["relation"].unique())):
        own = facts.filter(pl.col("relation") == name)
        texts = [text for text in own["value"].unique().sort() if is_out_of_stock(name, text)]
        by_item = own.group_by("head").agg(is_out=pl.col("value").is_in(texts).all())
        found += by_item.filter("is_out")["head"].to_list()
        said = f" ({', '.join(map(repr, texts[:5]))})" if texts else ""
        n_out = int(np.count_nonzero(by_item["is_out"]))
        note = f"`{name}` marks {n_out:,} items as out of stock{said}. They are not recommended."
        (summary.warnings if n_out > 0.9 * len(by_item) else summary.notes).append(note)
    return found
