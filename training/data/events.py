"""Reads tables of interactions as events: who met what, when, and what that says."""

from dataclasses import dataclass

import polars as pl

from whyrec.training.data import names, orders
from whyrec.training.data.delimited import USER_LISTS
from whyrec.training.data.formats import open_table
from whyrec.training.data.inputs import Source
from whyrec.training.data.meanings import read_meanings
from whyrec.training.data.options import ReadOptions, Role
from whyrec.training.data.roles import INTERACTIONS, assign_roles
from whyrec.training.data.sources import event_of
from whyrec.training.data.table import Table
from whyrec.training.data.text import LINE
from whyrec.training.data.times import read_times
from whyrec.training.data.users import name_anonymous_users
from whyrec.training.data.values import blanked, read_ids, warn_of_lookalikes

MAX_BAD_SHARE = 0.3
"""More unusable rows than this stop the reading. A shop's guest orders are often a quarter."""
MIN_BAD_ROWS = 5
_DETAILS = ("strength", "time", "value", "quantity")


@dataclass(frozen=True)
class Events:
    table: Table
    frame: pl.DataFrame
    """One row for each row of `table.frame`, with the columns that `number_events` takes."""
    options: ReadOptions
    """With the like threshold and date order that this table showed, for `valid` and `test`."""


def read_interactions(sources: list[Source], options: ReadOptions) -> list[Events]:
    """The events of each table, after orders have been joined to their lines."""
    opened = [(open_table(source, INTERACTIONS, options), event_of(source)) for source in sources]
    found = []
    for table, implied in orders.joined(opened, options):
        if not table.roles:
            assign_roles(table, INTERACTIONS, options)
        found.append(_read_events(table, implied, options, is_held_out=False))
    return found


def read_held_out(source: Source, train: Events) -> Events:
    """The events of a `valid` or `test` table, which is read as the `train` table was."""
    has_user_lists = train.table.names == USER_LISTS
    table = open_table(source, INTERACTIONS, train.options, has_user_lists=has_user_lists)
    if table.names == train.table.names:
        for role, column in train.table.roles.items():
            table.assign(role, column)
        table.more_columns = train.table.more_columns
    else:
        assign_roles(table, INTERACTIONS, train.options)
    return _read_events(table, event_of(source), train.options, is_held_out=True)


def _read_events(
    table: Table, implied: str | None, options: ReadOptions, *, is_held_out: bool
) -> Events:
    orders.fill_in_lines(table)
    _skip_events_about_no_item(table)
    name_anonymous_users(table)
    as_read = table.frame
    read_ids(table, "user", "user")
    read_ids(table, "item", "item")
    if not is_held_out:
        table.require_rows()
    n_bad = len(as_read) - len(table.frame)
    threshold, n_unclear = read_meanings(table, implied, options, is_held_out=is_held_out)
    _refuse_a_large_loss(table, as_read, n_bad + n_unclear, options)
    order = options.date_order
    if "time" in table:
        times, order = read_times(table, options)
        table.add(time=times)
    if not is_held_out:
        table.require_rows()
    for role in INTERACTIONS.needed:
        warn_of_lookalikes(table, role)
    groups: dict[str, tuple[Role, ...]] = {"id": ("event_id",), "session": ("basket", "session")}
    frame = table.frame.select("type", *(name for name in _DETAILS if name in table.frame))
    frame = frame.with_columns(
        **{role: table.coded(role) for role in INTERACTIONS.needed},
        **{
            name: pl.coalesce(cells)
            for name, roles in groups.items()
            if (cells := [blanked(table[role]) for role in roles if role in table])
        },
    )
    settled = options.model_copy(update={"like_threshold": threshold, "date_order": order})
    return Events(table, frame, settled)


def _skip_events_about_no_item(table: Table) -> None:
    """An event stream also holds logins and page views. A purchase with no item is a fault."""
    if "event" not in table or not (is_bare := blanked(table["item"]).is_null()).any():
        return
    shares = pl.DataFrame({"name": table["event"], "is_bare": is_bare}).group_by("name").mean()
    usually_bare = shares.filter(pl.col("is_bare") > 0.5)["name"].drop_nulls()
    others = [name for name in usually_bare if names.event_meaning(name) != "purchase"]
    is_other = table["event"].is_in(others).fill_null(True)
    if (~is_bare).any():
        table.skip(is_bare & is_other, "an event that is not about an item")


def _refuse_a_large_loss(
    table: Table, as_read: pl.DataFrame, n_bad: int, options: ReadOptions
) -> None:
    """Stop if many rows were unusable, and offer the columns that would have kept them."""
    n_bad += table.n_broken
    n_rows = len(as_read) + table.n_broken
    if options.skip_bad_rows or n_bad < MIN_BAD_ROWS or n_bad <= MAX_BAD_SHARE * n_rows:
        return
    choices = []
    lost = as_read.filter(~pl.col(LINE).is_in(table.frame[LINE].implode()))
    for role in INTERACTIONS.needed:
        blank = lost.filter(blanked(lost[str(table.roles[role])]).is_null())
        choices += [
            table.column_flag(role, n)
            for n, name in enumerate(table.names)
            if names.known_rank(role, name) is not None
            and len(blank) > n_bad / 2
            and blanked(as_read[str(n)]).null_count() <= MAX_BAD_SHARE * n_rows
        ]
    reasons = {skipped.reason for skipped in table.summary.skipped}
    if "no rating" in reasons:
        choices.append(["--unrated", "blank=view"])
    columns = ", ".join(f"the {role} is {table.name(role)!r}" for role in INTERACTIONS.needed)
    worst = max(table.summary.skipped, key=lambda skipped: skipped.n_rows)
    raise table.refusal(
        f"{n_bad:,} of its {n_rows:,} rows cannot be used, where {columns}: {worst.text()}.",
        *choices,
        ["--skip-bad-rows"],
    )
