"""Orders and their lines: joins the two, and gives each line what its order says."""

import polars as pl

from whyrec.training.data import names
from whyrec.training.data.names import folded
from whyrec.training.data.options import ReadOptions, Role
from whyrec.training.data.roles import named_column
from whyrec.training.data.table import Table
from whyrec.training.data.text import LINE

Opened = tuple[Table, str | None]
"""A table, and the event that its name implies."""


def joined(opened: list[Opened], options: ReadOptions) -> list[Opened]:
    """The tables that have items. One that has none is joined to those that share its order ids."""
    with_items = [
        each
        for each in opened
        if not each[0].has_header or named_column("item", each[0].names, options) is not None
    ]
    if not with_items:
        return opened
    for table, implied in opened:
        if any(table is other for other, _ in with_items):
            continue
        is_joined = [_join(lines, table, options) for lines, _ in with_items]
        with_items = [
            (lines, own or implied if is_its else own)
            for (lines, own), is_its in zip(with_items, is_joined, strict=True)
        ]
        if not any(is_joined):
            with_items.append((table, implied))
    return with_items


def _join(lines: Table, orders: Table, options: ReadOptions) -> bool:
    """Add the columns of each line's order, and return whether the two tables have such a link."""
    if (key := named_column("basket", lines.names, options)) is None:
        return False
    theirs = [folded(name) for name in orders.names]
    found = [theirs.index(name) for name in (folded(lines.names[key]), "id") if name in theirs]
    other = found[0] if found else named_column("basket", orders.names, options)
    if other is None:
        return False
    # A spreadsheet or a data frame may have saved one side's ids as `17850.0`.
    ids, line_ids = (
        table.frame[str(n)].str.replace(r"^(\d+)\.0+$", "$1")
        for table, n in ((orders, other), (lines, key))
    )
    # An order that is listed again was updated, so its last row counts.
    rows = orders.frame.with_columns(key=ids).drop_nulls("key").unique("key", keep="last")
    matched = pl.DataFrame({"key": line_ids}).join(rows, "key", "left", maintain_order="left")
    for n, name in enumerate(orders.names):
        is_shared = folded(name) in map(folded, lines.names)
        if n != other and (not is_shared or names.rank("status", name) is not None):
            lines.add(**{str(len(lines.names)): matched[str(n)]})
            lines.names.append(f"order {name}" if is_shared else name)
    n_lone = matched[LINE].null_count()
    lone = f"; {n_lone:,} lines have no order there" if n_lone else ""
    lines.note(f"Joined with {orders.path} on {lines.names[key]}{lone}.")
    return True


def fill_in_lines(table: Table) -> None:
    """Copy to all of an order's lines what only its first line says, as in Shopify's exports."""
    if "basket" not in table:
        return
    basket = pl.col(str(table.roles["basket"]))
    roles: tuple[Role, ...] = ("user", "visitor", "time", "status", "cancelled")
    gapped = [
        (role, column)
        for role in roles
        for column in table.columns(role)
        if table.frame[str(column)].null_count()
    ]
    is_first_line_only = False
    for role, column in gapped:
        cells = pl.col(str(column))
        is_same_order = basket == basket.shift()
        if not table.frame.select(
            (is_same_order & (cells.is_null() != cells.shift().is_null())).any()
        ).item():
            continue
        # A mark on some lines, such as `returned`, is about those lines alone.
        is_on_every_order = (
            table.frame.select((cells.count().over(basket) == 1).mean()).item() > 0.9
        )
        is_first_line_only |= is_on_every_order and role != "cancelled"
        if role not in ("status", "cancelled") or is_first_line_only:
            of_order = pl.when(basket.is_not_null()).then(cells.drop_nulls().first().over(basket))
            table.add(**{str(column): pl.coalesce(cells, of_order)})
