"""Reads the two tables of a mailing, for `export`: who gets a list, and what they were sent."""

from pathlib import Path

from whyrec.errors import DataError
from whyrec.training.data.formats import read_table
from whyrec.training.data.inputs import frame_source, locate, source_of
from whyrec.training.data.options import Input, ReadOptions
from whyrec.training.data.roles import Layout
from whyrec.training.data.table import Table
from whyrec.training.data.values import read_ids

RECIPIENTS = Layout(("user",), ("user",), 1)
SENT = Layout(("user", "item"), ("user", "item"), 2)


def read_recipients(given: Input) -> dict[str, list[str]]:
    """Each user's id, with the filters in their `filter` column. A user may have several rows."""
    table = _read(given, RECIPIENTS, "users")
    names = [name.strip().lower() for name in table.names]
    cells = (
        table.frame[str(names.index("filter"))] if "filter" in names else [None] * len(table.frame)
    )
    recipients: dict[str, list[str]] = {}
    for user, cell in zip(table["user"], cells, strict=True):
        recipients.setdefault(user, []).extend([cell] if cell else [])
    return recipients


def read_sent(given: Input) -> dict[str, list[str]]:
    """The ids of the items that each user was sent. An earlier export is such a table."""
    table = _read(given, SENT, "sent items")
    pairs = table["user"].alias("user").to_frame().with_columns(item=table["item"])
    return dict(pairs.group_by("user").agg("item").iter_rows())


def _read(given: Input, layout: Layout, what: str) -> Table:
    if not isinstance(given, str | Path):
        source = frame_source(given, what)
    elif len(files := locate(given)) == 1:
        source = source_of(files[0])
    else:
        raise DataError(f"The table of {what} must be one file or folder that exists.")
    table = read_table(source, layout, ReadOptions())
    for role in layout.needed:
        read_ids(table, role, role)
    return table
