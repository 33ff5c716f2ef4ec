"""Reads a data folder, and the live data that joins it, into a `Dataset`."""

from contextlib import ExitStack
from pathlib import Path

import polars as pl

from whyrec.errors import DataError
from whyrec.training.data import audit
from whyrec.training.data.columns import folded
from whyrec.training.data.event_log import number_events
from whyrec.training.data.events import read_events
from whyrec.training.data.facts import (
    TRIPLE_SCHEMA,
    build_facts,
    read_links,
    read_triples,
)
from whyrec.training.data.inputs import local_copy
from whyrec.training.data.items import edited_items, items_in_events, read_items
from whyrec.training.data.live_rows import LiveRows
from whyrec.training.data.loaded import Dataset
from whyrec.training.data.options import Input, ReadOptions
from whyrec.training.data.sources import find_sources
from whyrec.training.data.summary import Skipped, Summary
from whyrec.training.data.table import N_LINES_SHOWN, Table
from whyrec.training.data.text import LINE
from whyrec.training.dataset import Inventory


def load_dataset(data: Input, options: ReadOptions, live: LiveRows | None = None) -> Dataset:
    """Read `data`, and the tables that `options` names, each a path, a URL or a frame."""
    with ExitStack() as stack:
        paths = {
            table: stack.enter_context(local_copy(given, table))
            for table in ("interactions", "items", "kg")
            if (given := getattr(options, table)) is not None
        }
        data = stack.enter_context(local_copy(data, "interactions"))
        return _load(data, options.model_copy(update=paths), live)


def _load(data: Path, options: ReadOptions, live: LiveRows | None) -> Dataset:
    live = live or LiveRows()
    sources = find_sources(data, options)
    paths = sources.paths
    main = "train" if "train" in paths else "interactions"
    train = read_events(paths[main], options)
    held = {
        name: read_events(paths[name], options, train)
        for name in ("valid", "test")
        if name in paths
    }
    tables = {main: train.table} | {name: events.table for name, events in held.items()}
    summary = Summary(
        like_threshold=train.options.like_threshold if "rating" in train.table else None
    )

    known = [table for name, table in tables.items() if name != "test"]
    met_ids = pl.concat([table.distinct("item") for table in known]).unique().sort()

    details = items_in_events(train, options, with_facts="items" not in paths)
    if "items" in paths:
        tables["items"], listed = read_items(paths["items"], options, train)
        audit.compare_items(tables["items"], met_ids)
        details = listed.before(details)
    edits = edited_items(live.edits)
    frames = {main: train.frame} | {name: events.frame for name, events in held.items()}
    numbered = number_events(frames, live, details.details["item"])
    user_ids, item_ids = numbered.user_ids, numbered.item_ids
    summary.notes += numbered.notes
    for name, reasons in numbered.skipped.items():
        for reason, places in reasons.items():
            lines = tables[name].frame[LINE].gather(places[:N_LINES_SHOWN]).to_list()
            skipped = Skipped(reason=reason, n_rows=len(places), first_lines=lines)
            tables[name].summary.skipped.append(skipped)
    triples = pl.DataFrame(schema=TRIPLE_SCHEMA)
    if "kg" in paths:
        if "links" in paths:
            tables["links"] = read_links(paths["links"], options)
        tables["facts"], triples = read_triples(
            paths["kg"], tables.get("links"), item_ids, train.table.name("item"), options
        )
        audit.compare_triples(tables["facts"], triples, item_ids)
    _check_named_columns(list(tables.values()), options)
    edited = [item for item, edit in live.edits.items() if edit.facts is not None]
    column_facts = details.facts.filter(pl.col("head").is_in(item_ids.implode()))
    facts = build_facts(triples, column_facts, edits.facts, edited, item_ids)
    details = edits.before(details)
    titles = details.column("title", item_ids)
    inventory = Inventory(
        user_ids.to_list(),
        item_ids.to_list(),
        titles.to_list(),
        details.column("hidden", item_ids).fill_null(False).to_numpy(),
        facts.entity_ids,
        facts.relation_names,
        facts.graph,
        facts.numbers,
    )
    _add_title_years(inventory, titles, summary)

    for name, table in tables.items():
        table.frame = table.frame.clear()
        table.summary.table = name
        summary.files.append(table.summary)
    rows = numbered.rows
    if not rows.is_like.any():
        raise DataError(
            f"{paths[main]} holds no like, so there is nothing to learn. "
            "Check the feedback column, --like-threshold and --event."
        )
    parts = numbered.held
    for name in parts:
        if n_merged := numbered.n_merged[name]:
            tables[name].note(f"{n_merged:,} repeated rows were merged.")
        audit.compare_held_out(tables[name], parts[name], rows)
    if facts.n_repeated:
        summary.notes.append(f"{facts.n_repeated:,} facts were given twice, and count once.")
    if sources.unread:
        summary.notes.append(f"Not read: {', '.join(path.name for path in sources.unread[:20])}.")
    valid, test = parts.get("valid"), parts.get("test")
    dataset = Dataset(
        inventory,
        summary,
        numbered.events,
        rows,
        valid,
        test,
        options.repeats,
        numbered.log,
        numbered.from_files,
    )
    audit.take_stock(dataset)
    return dataset


def _add_title_years(inventory: Inventory, titles: pl.Series, summary: Summary) -> None:
    years = titles.str.extract(r"\(((?:18|19|20)[0-9]{2})\)$").cast(pl.Float64)
    if years.count() > 0.8 * len(titles) and "year" not in (
        *inventory.numbers,
        *inventory.relation_names,
    ):
        inventory.numbers["year"] = years.to_numpy()
        summary.notes.append("Titles end in a year, which filters can use as `year`.")


def _check_named_columns(tables: list[Table], options: ReadOptions) -> None:
    """Refuse a flag that names a column which no file has, since it would do nothing."""
    names = {folded(name) for table in tables for name in table.names}
    flags = [
        f"--ignore-column {name}" for name in options.ignored_columns if folded(name) not in names
    ]
    flags += [
        f"--column {role}={name}"
        for role, name in options.columns.items()
        if not any(role in table for table in tables)
    ]
    if flags:
        raise DataError(f"{flags[0]} names a column that none of the files has.")
