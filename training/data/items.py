"""Reads what is known about items: titles, whether they are hidden, and facts from columns."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import polars as pl

from whyrec.training.data.columns import ITEMS, candidates
from whyrec.training.data.events import Events
from whyrec.training.data.formats import open_table
from whyrec.training.data.item_columns import FACT_SCHEMA, facts_of_columns, plain_text
from whyrec.training.data.live_rows import ItemEdit
from whyrec.training.data.options import ReadOptions, Role
from whyrec.training.data.table import Table
from whyrec.training.data.values import read_ids, read_truths

_DETAILS = pl.Schema({"item": pl.String, "title": pl.String, "hidden": pl.Boolean})


@dataclass(frozen=True)
class ItemDetails:
    details: pl.DataFrame
    """`item`, `title` and `hidden`. Of an item's rows, the first that has a value counts."""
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


def read_items(path: Path, options: ReadOptions, train: Events) -> tuple[Table, ItemDetails]:
    named_alike = {"item": train.table.name("item")} if train.table.has_header else {}
    hinted = options.model_copy(update={"columns": options.columns | named_alike})
    table = open_table(path, ITEMS, hinted)
    may_match = table.has_header and "item_key" not in options.columns
    if may_match and (key := _matching_column(table, train.table.distinct("item"), hinted)):
        hinted = options.model_copy(update={"columns": options.columns | key})
    table.choose_columns(ITEMS, hinted)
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
    )
    facts = facts_of_columns(table, items, table.other_columns(options), options)
    return table, ItemDetails(details.cast(_DETAILS), facts)


def _matching_column(table: Table, met: pl.Series, options: ReadOptions) -> dict[Role, str]:
    """The one column that holds the interactions' item ids, where names alone do not find it."""

    def n_matches(column: int) -> int:
        return int(met.is_in(table.frame[str(column)].drop_nulls().implode()).sum())

    named = candidates("item_key", table.names, options)
    matching = [n for n in named if n_matches(n)] or [
        n
        for n, name in enumerate(table.names)
        if name
        and n_matches(n) > len(met) / 2
        and table.frame[str(n)].n_unique() > len(table.frame) / 2
    ]
    return {"item_key": table.names[matching[0]]} if len(matching) == 1 else {}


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
        details = counted.sort(["len", "title"], descending=[True, False]).select(
            "item", plain_text(pl.col("title")), hidden=pl.lit(None, pl.Boolean)
        )
    others = table.other_columns(options)
    if with_facts and table.has_header and others:
        n_values = table.frame.group_by(item).agg(
            pl.len(), *(pl.col(str(n)).drop_nulls().n_unique() for n in others)
        )
        repeated = n_values.filter(pl.col("len") > 1)
        filled = [n for n in others if table.frame[str(n)].count() > len(table.frame) / 2]
        own = [n for n in filled if (repeated[str(n)] <= 1).sum() >= 0.98 * len(repeated) > 0]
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


def edited_items(edits: Mapping[str, ItemEdit]) -> ItemDetails:
    details = [(item, edit.title, edit.hidden) for item, edit in edits.items()]
    facts = [(item, *fact, None) for item, edit in edits.items() for fact in edit.facts or ()]
    return ItemDetails(
        pl.DataFrame(details, _DETAILS, orient="row"),
        pl.DataFrame(facts, FACT_SCHEMA, orient="row"),
    )
