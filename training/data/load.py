"""Reads a team's tables, and the live data that joins them, into a `Dataset`."""

from collections.abc import Mapping
from dataclasses import replace
from functools import reduce

import polars as pl

from whyrec.arrays import Ints
from whyrec.errors import DataError
from whyrec.training.data import audit
from whyrec.training.data.event_log import number_events
from whyrec.training.data.events import Events, read_held_out, read_interactions
from whyrec.training.data.facts import TRIPLE_SCHEMA
from whyrec.training.data.inventory import build_inventory
from whyrec.training.data.item_values import departed_items
from whyrec.training.data.items import (
    ItemDetails,
    items_in_events,
    read_items,
    titled_items,
)
from whyrec.training.data.live_rows import LiveRows
from whyrec.training.data.loaded import Dataset
from whyrec.training.data.names import folded
from whyrec.training.data.options import Input, ReadOptions
from whyrec.training.data.roles import flagged
from whyrec.training.data.sources import find_sources
from whyrec.training.data.summary import Skipped, Summary
from whyrec.training.data.table import N_LINES_SHOWN, Table
from whyrec.training.data.text import LINE
from whyrec.training.data.triples import read_graph


def load_dataset(data: Input, options: ReadOptions, live: LiveRows | None = None) -> Dataset:
    """Read `data` and the tables that `options` names, and join them with the service's data.

    `data` is a folder, a file, a pattern, a URL of any of these or of a database, a frame, or a
    list of tables of interactions. Raises DataError if it is unusable or ambiguous.
    """
    live, sources = live or LiveRows(), find_sources(data, options)
    main, others = "train" if sources.is_train else "interactions", sources.others
    learned = read_interactions(sources.interactions, options)
    events = {main: learned}
    events |= {n: [read_held_out(others[n], learned[0])] for n in ("valid", "test") if n in others}
    tables = [(name, each.table) for name, own in events.items() for each in own]
    thresholds = (each.options.like_threshold for each in learned if "rating" in each.table)
    summary = Summary(like_threshold=next(thresholds, None), unread=sources.unread)

    met = [table.distinct("item") for name, table in tables if name != "test"]
    met_ids = pl.concat(met).unique().sort()
    described = [
        items_in_events(each, options, with_facts="items" not in others) for each in learned
    ]
    details = reduce(ItemDetails.before, described)
    listed_ids, item_column = met_ids.clear(), learned[0].table.name("item")
    departed = met_ids.clear()
    if "items" in others:
        table, listed = read_items(others["items"], options, learned[0].table)
        audit.compare_items(table, met_ids)
        tables.append(("items", table))
        details, listed_ids = listed.before(details), listed.details["item"]
        if not options.partial_items:
            departed = departed_items(listed_ids, met_ids, live.earlier, live.edits)

    frames = {name: _together(own) for name, own in events.items()}
    numbered = number_events(frames, live, listed_ids)
    item_ids = numbered.item_ids
    summary.notes += numbered.notes
    for name, reasons in numbered.skipped.items():
        _record_skipped(events[name], reasons)
    if not numbered.rows.is_like.any():
        raise DataError(
            f"{' and '.join(each.table.path for each in learned)} holds no like, so there is "
            "nothing to learn. Check the feedback column, --like-threshold and --event."
        )

    triples = pl.DataFrame(schema=TRIPLE_SCHEMA)
    if "kg" in others:
        graph = read_graph(others, item_ids, item_column, options)
        triples, details = graph.triples, details.before(titled_items(graph.titles))
        audit.compare_triples(graph.tables["facts"], triples, item_ids)
        tables += graph.tables.items()
    elif "names" in others:
        raise DataError(
            "--names gives names to the entities of a table of facts, and there is none."
        )
    _check_named_columns([table for _, table in tables], options)
    ids, listing = (numbered.user_ids, item_ids), (listed_ids, departed)
    inventory, values = build_inventory(
        ids, listing, details, triples, live, options.rules, summary
    )

    for name, table in tables:
        if name in numbered.held:
            if n_merged := numbered.n_merged[name]:
                table.note(f"{n_merged:,} repeated rows were merged.")
            audit.compare_held_out(table, numbered.held[name], numbered.rows)
        table.summary.table = name
        summary.files.append(table.summary)
    dataset = Dataset(
        replace(inventory, mutes=numbered.mutes),
        summary,
        numbered.events,
        numbered.rows,
        numbered.held.get("valid"),
        numbered.held.get("test"),
        options.repeats,
        numbered.log,
        numbered.from_files,
        values,
    )
    audit.take_stock(dataset)
    return dataset


def _together(tables: list[Events]) -> pl.DataFrame:
    """The events of several tables as one frame. Each table has its own categories of ids."""
    if len(tables) == 1:
        return tables[0].frame
    as_text = pl.col("user", "item").cast(pl.String)
    return pl.concat([each.frame.with_columns(as_text) for each in tables], how="diagonal")


def _record_skipped(tables: list[Events], reasons: Mapping[str, Ints]) -> None:
    """Tell each table which of its rows were left out, given their places among all the rows."""
    start = 0
    for table in (each.table for each in tables):
        end = start + len(table.frame)
        for reason, places in reasons.items():
            if len(own := places[(start <= places) & (places < end)] - start):
                lines = table.frame[LINE].gather(own[:N_LINES_SHOWN]).to_list()
                skipped = Skipped(reason=reason, n_rows=len(own), first_lines=lines)
                table.summary.skipped.append(skipped)
        start, table.frame = end, table.frame.clear()


def _check_named_columns(tables: list[Table], options: ReadOptions) -> None:
    """Refuse a flag that names a column which no table has, since it would do nothing."""
    names = {
        folded(name or f"column {n + 1}") for table in tables for n, name in enumerate(table.names)
    }
    flags = [
        f"--ignore-column {name}" for name in options.ignored_columns if folded(name) not in names
    ]
    flags += [
        f"--column {role}={options.wanted(role)[0]}"
        for role in options.columns
        if not any(
            role in table and flagged(role, table.names, options) is not None for table in tables
        )
    ]
    if flags:
        raise DataError(f"{flags[0]} names a column that none of the files has.")
