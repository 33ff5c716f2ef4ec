"""Reads what is known about items: titles, whether they are hidden, and facts from columns."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import polars as pl

from whyrec.items.relations import RelationRules
from whyrec.training.data import names
from whyrec.training.data.events import Events
from whyrec.training.data.formats import open_table
from whyrec.training.data.inputs import Source
from whyrec.training.data.item_columns import FACT_SCHEMA, facts_of_columns, plain_text
from whyrec.training.data.live_rows import ItemEdit
from whyrec.training.data.options import ReadOptions
from whyrec.training.data.roles import ITEMS, assign_roles, named_column
from whyrec.training.data.rules import Evidence
from whyrec.training.data.table import Table
from whyrec.training.data.text import LINE
from whyrec.training.data.values import read_ids, read_truths

MAX_PROPERTIES = 200
_DETAILS = pl.Schema(
    {"item": pl.String, "title": pl.String, "hidden": pl.Boolean, "description": pl.String}
)


@dataclass(frozen=True)
class ItemDetails:
    details: pl.DataFrame
    """With the columns of _DETAILS. Of an item's rows, the first that has a value counts."""
    facts: pl.DataFrame

    def before(self, other: Self) -> Self:
        """Both sources, of which this one wins."""
        return type(self)(
            pl.concat([self.details, other.details]), pl.concat([self.facts, other.facts])
        )

    def column(self, name: str, item_ids: pl.Series) -> pl.Series:
        known = self.details.drop_nulls(name).unique("item", keep="first")
        return item_ids.replace_strict(
            known["item"], known[name], default=None, return_dtype=_DETAILS[name]
        )


def read_items(
    source: Source, options: ReadOptions, interactions: Table
) -> tuple[Table, ItemDetails]:
    """Read a table of items. Its key is the column that holds the ids of `interactions`."""
    hint = (interactions.name("item"),) if interactions.has_header else ()
    hinted = {"item_key": options.wanted("item_key") or hint}
    table = open_table(
        source, ITEMS, options.model_copy(update={"columns": options.columns | hinted})
    )
    if table.has_header and not options.wanted("item_key"):
        _choose_key_by_ids(table, interactions.distinct("item"), hint)
    _spread_properties(table, options)
    _drop_personal_columns(table, options)
    assign_roles(table, ITEMS, options)
    if not table.has_header and len(table.names) == 3:
        table.names[2] = "genres" if table.separator == "::" else "category"
    read_ids(table, "item_key", "item")
    is_untitled = table["title"].is_null() if "title" in table else False
    is_total = table["item_key"].str.contains("(?i)^(grand )?totals?:?$") & is_untitled
    table.skip(is_total, "a row of totals")
    table.require_rows()
    items = table["item_key"]
    if not (is_first := items.is_first_distinct()).all():
        table.note(
            f"{(~is_first).sum():,} rows repeat an item, such as "
            f"{table.example(items, ~is_first)}. It keeps its first title and all of its facts."
        )
    details = table.frame.select(
        item=items,
        title=plain_text(pl.lit(table["title"])) if "title" in table else None,
        hidden=_hidden(table) if "hidden" in table else None,
        description=plain_text(pl.lit(table["description"])) if "description" in table else None,
    )
    facts = facts_of_columns(table, items, table.other_columns(options), options)
    return table, ItemDetails(details.cast(_DETAILS), facts)


def _choose_key_by_ids(table: Table, met: pl.Series, hint: tuple[str, ...]) -> None:
    """Take the column that holds the interactions' item ids, if one stands out."""

    def share(column: int) -> float:
        cells = table.frame[str(column)].drop_nulls().str.replace(r"^(\d+)\.0+$", "$1")
        return int(met.is_in(cells.implode()).sum()) / len(met)

    own = [n for n, name in enumerate(table.names) if names.folded(name) in map(names.folded, hint)]
    ranks = {n: names.known_rank("item_key", name) for n, name in enumerate(table.names)}
    best = min((rank for rank in ranks.values() if rank is not None), default=-1)
    if own and share(own[0]):
        table.assign("item_key", own[0])
        return
    shares = {n: share(n) for n, rank in ranks.items() if rank == best}
    most = max(shares.values(), default=0)
    matching = [n for n, each in shares.items() if each > most / 2] or [
        n
        for n, name in enumerate(table.names)
        if name and table.frame[str(n)].n_unique() > len(table.frame) / 2 and share(n) > 0.5
    ]
    if len(matching) == 1 or own:
        table.assign("item_key", (matching or own)[0])


def _spread_properties(table: Table, options: ReadOptions) -> None:
    """Turn rows of item, property and value into a column for each property."""
    relation, tail, time = (
        named_column(role, table.names, options) for role in ("relation", "tail", "time")
    )
    if (
        relation is None
        or tail is None
        or "item_key" not in table
        or table["item_key"].is_unique().all()
    ):
        return
    rows = table.frame.select(LINE, item=table["item_key"], name=str(relation), value=str(tail))
    if time is not None:  # A property that changed has its latest value.
        times = table.frame[str(time)].str.zfill(30)
        rows = rows.with_columns(time=times).filter(
            (pl.col("time") == pl.max("time").over("item", "name")).fill_null(True)
        )
    counts = (
        rows["name"].drop_nulls().value_counts().sort("count", "name", descending=[True, False])
    )
    kept = counts["name"].head(MAX_PROPERTIES).sort().to_list()
    cells = (
        rows.drop_nulls()
        .group_by("item", "name", maintain_order=True)
        .agg(pl.col("value").str.join("|"))
    )
    frame = rows.group_by("item", maintain_order=True).agg(pl.min(LINE))
    parts = cells.partition_by("name", as_dict=True)
    for n, name in enumerate(kept, 1):
        own = parts.get((name,), cells.clear()).select("item", pl.col("value").alias(str(n)))
        frame = frame.join(own, "item", "left", maintain_order="left")
    table.frame, table.names = frame.rename({"item": "0"}), [table.name("item_key"), *kept]
    table.assign("item_key", 0)
    rare = f", but for the {len(counts) - len(kept):,} rarest" if len(counts) > len(kept) else ""
    table.note(f"Each row is one property of an item, and each property is a column{rare}.")


def _drop_personal_columns(table: Table, options: ReadOptions) -> None:
    """An export of order lines can serve as the items, but not its columns about the buyers."""
    user = named_column("user", table.names, options)
    if user is None or "item_key" not in table or table["item_key"].is_unique().all():
        return
    evidence = Evidence.of(table)
    evidence.chosen |= {"user": evidence.columns[user], "item": evidence.chosen["item_key"]}
    others = [evidence.columns[n] for n in table.other_columns(options)]
    personal = [each for each in others if each.index == user or evidence.is_personal(each)]
    table.add(**{str(each.index): pl.lit(None, pl.String) for each in personal})
    table.note(
        f"Not used, since they are about users: {', '.join(each.name for each in personal)}."
    )


def _hidden(table: Table) -> pl.Series:
    texts = table["hidden"]
    hidden = read_truths(texts.str.replace("(?i)^(x|hidden)$", "yes"))
    if (is_unread := hidden.is_null() & texts.is_not_null()).any():
        raise table.error(
            f"{table.name('hidden')} holds {table.example(texts, is_unread)}. "
            "Write yes or no, true or false, 1 or 0, or leave the cell empty."
        )
    return hidden


def items_in_events(events: Events, options: ReadOptions, *, with_facts: bool) -> ItemDetails:
    """Each item's most common title and, if asked, facts from columns that depend on it alone."""
    table, item = events.table, str(events.table.roles["item"])
    details, facts = pl.DataFrame(schema=_DETAILS), pl.DataFrame(schema=FACT_SCHEMA)
    if "title" in table:
        titles = pl.DataFrame({"item": table["item"], "title": table["title"]}).drop_nulls()
        counted = titles.group_by("item", "title").len()
        details = titled_items(counted.sort(["len", "title"], descending=[True, False])).details
    others = table.other_columns(options)
    if with_facts and table.has_header and (candidates := _about_items(table, others)):
        n_values = table.frame.group_by(item).agg(
            pl.len(), *(pl.col(str(n)).drop_nulls().n_unique() for n in candidates)
        )
        repeated = n_values.filter(pl.col("len") > 1)
        own = [n for n in candidates if (repeated[str(n)] <= 1).sum() >= 0.98 * len(repeated) > 0]
        if own:
            rows = table.frame
            table.frame = rows.unique([item, *map(str, own)], keep="first", maintain_order=True)
            facts = facts_of_columns(table, table["item"], own, options)
            table.frame = rows
        others = [n for n in others if n not in own]
    if unused := [
        table.names[n] or f"column {n + 1}" for n in others if table.frame[str(n)].count()
    ]:
        table.note(f"Columns not used: {', '.join(unused)}.")
    return ItemDetails(details, facts)


def _about_items(table: Table, others: list[int]) -> list[int]:
    """The columns that may describe items, by a sample. None of them follows the user."""
    evidence, candidates = Evidence.of(table), sorted(others + table.columns("price"))
    return [
        n
        for n in candidates
        if table.frame[str(n)].count() > len(table.frame) / 2
        and not evidence.varies_within_items(evidence.columns[n])
        and not evidence.is_personal(evidence.columns[n])
    ]


def titled_items(titles: pl.DataFrame) -> ItemDetails:
    """Details from a frame of `item` and `title`."""
    details = titles.select(
        "item", plain_text(pl.col("title")), hidden=None, description=None
    ).cast(_DETAILS)
    return ItemDetails(details, pl.DataFrame(schema=FACT_SCHEMA))


def edited_items(edits: Mapping[str, ItemEdit], rules: RelationRules) -> ItemDetails:
    """The titles, hidden marks and public facts that the service's item edits give."""
    details = [(item, edit.title, edit.hidden, edit.description) for item, edit in edits.items()]
    facts = [
        (item, relation, tail, None)
        for item, edit in edits.items()
        for relation, tail in edit.pairs()
        if not rules.is_private(relation)
    ]
    return ItemDetails(
        pl.DataFrame(details, _DETAILS, orient="row"),
        pl.DataFrame(facts, FACT_SCHEMA, orient="row"),
    )
