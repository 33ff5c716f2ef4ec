"""A table that has been read: text cells, the role of each column, and what was skipped."""

from dataclasses import dataclass, field
from pathlib import Path

import polars as pl

from whyrec.errors import DataError
from whyrec.terminal import printable
from whyrec.training.data.columns import Layout, candidates, folded
from whyrec.training.data.options import ReadOptions, Role
from whyrec.training.data.summary import FileSummary, Skipped
from whyrec.training.data.text import LINE

N_LINES_SHOWN = 5


@dataclass
class Table:
    """`frame` has LINE and the file's columns as "0", "1"...; readers add columns of their own."""

    path: Path
    frame: pl.DataFrame
    names: list[str]
    has_header: bool = True
    separator: str | None = None
    """None for a format whose numbers are not spelled by a locale."""
    roles: dict[Role, int] = field(default_factory=dict)
    summary: FileSummary = field(init=False)
    _distinct: dict[str, pl.Series] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.summary = FileSummary(path=printable(str(self.path)), n_rows=len(self.frame))

    def __contains__(self, role: Role) -> bool:
        return role in self.roles

    def __getitem__(self, role: Role) -> pl.Series:
        return self.frame[str(self.roles[role])]

    def name(self, role: Role) -> str:
        return self.names[self.roles[role]]

    def distinct(self, role: Role) -> pl.Series:
        """The column's different values, kept until it changes since finding them is slow."""
        column = self[role]
        if column.name not in self._distinct:
            self._distinct[column.name] = column.unique().drop_nulls()
        return self._distinct[column.name]

    def add(self, **columns: pl.Series | pl.Expr) -> None:
        self._distinct = {name: ids for name, ids in self._distinct.items() if name not in columns}
        self.frame = self.frame.with_columns(**columns)

    def skip(self, rows: pl.Series | pl.Expr, reason: str) -> None:
        """Leave rows out, and record why: no row is dropped any other way."""
        mask = (
            self.frame.select(rows).to_series() if isinstance(rows, pl.Expr) else rows
        ).fill_null(False)
        if n_rows := int(mask.sum()):
            lines = self.frame[LINE].filter(mask).head(N_LINES_SHOWN).to_list()
            self.summary.skipped.append(Skipped(reason=reason, n_rows=n_rows, first_lines=lines))
            self.frame, self._distinct = self.frame.filter(~mask), {}

    def note(self, text: str) -> None:
        self.summary.notes.append(text)

    def error(self, text: str) -> DataError:
        return DataError(printable(f"{self.path}: {text}"))

    def example(self, values: pl.Series, rows: pl.Series) -> str:
        """The first of the marked values and its line, for a message."""
        first = rows.arg_true()[0]
        return f"{values[first][:60]!r} on line {self.frame[LINE][first]}"

    def require_rows(self) -> None:
        if self.frame.is_empty():
            skipped = "; ".join(each.text() for each in self.summary.skipped)
            raise self.error(f"no row can be used: {skipped}." if skipped else "it has no rows.")

    def other_columns(self, options: ReadOptions) -> list[int]:
        ignored = {folded(name) for name in options.ignored_columns}
        return [
            n
            for n, name in enumerate(self.names)
            if n not in self.roles.values() and folded(name) not in ignored
        ]

    def assign(self, role: Role, column: int) -> None:
        self.roles[role] = column
        self.summary.columns[role] = self.names[column]

    def release(self, role: Role) -> int:
        del self.summary.columns[role]
        return self.roles.pop(role)

    def choose_columns(self, layout: Layout, options: ReadOptions) -> None:
        for role in (*layout.needed, *layout.optional):
            wanted = options.columns.get(role, "")
            names = ["" if n in self.roles.values() else name for n, name in enumerate(self.names)]
            found = candidates(role, names, options)
            if not found and wanted.isdecimal() and 1 <= int(wanted) <= len(names):
                found = [int(wanted) - 1]
            if len(found) > 1 and role == "item_key":
                found = [n for n in found if self.frame[str(n)].is_unique().all()] or found
            if len(found) > 1 and role not in ("time", "title"):
                rivals = " or ".join(repr(self.names[n]) for n in found)
                raise self.error(
                    f"the {role} could be column {rivals}. Choose with --column {role}=NAME."
                )
            if found:
                self.assign(role, found[0])
            elif wanted and role != "title":
                raise self.error(f"--column {role}={wanted} names no free column. {self._found()}")
        if not self.has_header and not self.roles:
            self._choose_by_position(layout)
        if missing := [role for role in layout.needed if role not in self]:
            flags = " ".join(f"--column {role}=NAME" for role in missing)
            raise self.error(
                f"no {' or '.join(missing)} column was found. {self._found()} It needs "
                f"{', '.join(layout.needed)}: choose by name or position with {flags}."
            )

    def _choose_by_position(self, layout: Layout) -> None:
        if len(self.names) > len(layout.positional) + (layout.positional[-1] == "title"):
            return
        for column, role in enumerate(layout.positional[: len(self.names)]):
            self.assign(role, column)
        self.note("There is no header, so the columns are taken in their usual order.")

    def _found(self) -> str:
        if not self.has_header:
            return f"The file has {len(self.names)} columns and no header."
        return f"Its columns are {', '.join(repr(name[:40]) for name in self.names[:30])}."
