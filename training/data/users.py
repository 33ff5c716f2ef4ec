"""Gives a user to the rows of people who were not signed in."""

import polars as pl

from whyrec.training.data.options import Role
from whyrec.training.data.table import Table
from whyrec.training.data.values import blanked

_PLACEHOLDERS = ["0", "0.0", "-1", "guest", "Guest", "anonymous", "Anonymous", "unknown"]
_STAND_INS: tuple[Role, ...] = ("visitor", "session")


def name_anonymous_users(table: Table) -> None:
    """Fill the user column's gaps from the visitor's or the session's id.

    A visitor who signed in as one user elsewhere in the table is that user. Any other is a user
    of their own: `session:17` for a session, and a visitor's id as it is unless it is a number.
    """
    column = str(table.roles["user"])
    stand_ins = [role for role in _STAND_INS if table.roles.get(role) not in (None, int(column))]
    if guests := _guest_ids(table):
        table.add(**{column: table["user"].replace(guests, None)})
        table.note(f"The user {guests[0]!r} stands for every guest, so it counts as no user.")
    if not stand_ins or not (users := blanked(table["user"])).null_count():
        return
    n_anonymous = users.null_count()
    for role in stand_ins:
        rows = pl.DataFrame({"user": users, "key": blanked(table[role])})
        user, key = pl.col("user"), pl.col("key")
        is_one = (user.drop_nulls().n_unique().over(key) == 1) & key.is_not_null()
        signed_in = pl.when(is_one).then(user.drop_nulls().first().over(key))
        is_plain = role == "visitor" and not rows["key"].str.contains(r"^\d+$").any()
        own = key if is_plain else f"{role}:" + key
        users = rows.select(pl.coalesce(user, signed_in, own)).to_series()
    if (n_named := n_anonymous - users.null_count()) > 0:
        saved_as_floats = blanked(table["user"]).str.contains(r"^\d+\.0+$").all()
        table.add(**{column: users.str.replace(r"^(\d+)\.0+$", "$1") if saved_as_floats else users})
        by = " or ".join(table.name(role) for role in stand_ins)
        table.note(f"{n_named:,} rows have no {table.name('user')}, and are known by their {by}.")


def _guest_ids(table: Table) -> list[str]:
    """Ids such as WooCommerce's 0, which have far more rows or visitors than any real user."""
    ids = table.distinct("user")
    if not (suspects := ids.filter(ids.is_in(_PLACEHOLDERS)).to_list()) or len(ids) < 3:
        return []
    is_suspect = table.coded("user").is_in(suspects)
    if int(is_suspect.sum()) < 0.02 * len(is_suspect):
        return []
    rows = pl.DataFrame({"user": table["user"]})
    rows = rows.with_columns(visitor=table["visitor"] if "visitor" in table.roles else None)
    counts = rows.drop_nulls("user").group_by("user").agg(pl.len(), pl.n_unique("visitor"))
    is_real = ~pl.col("user").is_in(suspects)
    has_many_rows = pl.col("len") >= (5 * pl.col("len").filter(is_real).max()).clip(20)
    has_many_visitors = pl.col("visitor") >= 2 * pl.col("visitor").filter(is_real).max()
    return counts.filter(~is_real & (has_many_rows | has_many_visitors))["user"].sort().to_list()
