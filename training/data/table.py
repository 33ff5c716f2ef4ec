"""A table that has been read: text cells, the role of each column, and what was skipped."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass, field

import polars as pl

from whyrec.errors import DataError
from whyrec.terminal import printable
from whyrec.training.data.names import folded
from whyrec.training.data.options import ReadOptions, Role
from whyrec.training.data.summary import FileSummary, Skipped
from whyrec.training.data.text import LINE

N_LINES_SHOWN = 5


class AmbiguousDataError(DataError):
    """The data can be read in several ways. Each of `choices` is the flags that pick one."""

    def __init__(self, cause: str, *choices: Sequence[str]) -> None:
        self.choices = [list(flags) for flags in choices]
        ask = f" Choose with {' or '.join(map(shlex.join, choices))}" if choices else ""
        super().__init__(printable(cause + ask))


@dataclass
class Table:
    """`frame` has LINE and the file's columns as "0", "1"...; readers add columns of their own."""

    path: str
    """What messages call the table. It never holds a password."""
    frame: pl.DataFrame
    names: list[str]
    has_header: bool = True
    separator: str | None = None
    """None for a format whose numbers are not spelled by a locale."""
    roles: dict[Role, int] = field(default_factory=dict)
    more_columns: dict[Role, list[int]] = field(default_factory=dict)
    """Further columns for a role that can have several, such as the status."""
    n_broken: int = 0
    """How many lines were skipped because they are not rows of this table."""
    summary: FileSummary = field(init=False)
    _coded: dict[str, pl.Series] = field(default_factory=dict)
    _distinct: dict[str, pl.Series] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.summary = FileSummary(path=printable(self.path), n_rows=len(self.frame))

    def __contains__(self, role: Role) -> bool:
        return role in self.roles

    def __getitem__(self, role: Role) -> pl.Series:
        return self.frame[str(self.roles[role])]

    def name(self, role: Role) -> str:
        return self.names[self.roles[role]]

    def coded(self, role: Role) -> pl.Series:
        """The column as categories. They are kept until it changes, since finding them is slow."""
        column = self[role]
        if column.name not in self._coded:
            self._coded[column.name] = column.cast(pl.Categorical(pl.Categories.random()))
        return self._coded[column.name]

    def distinct(self, role: Role) -> pl.Series:
        """The column's different values, in no particular order."""
        coded = self.coded(role)
        if coded.name not in self._distinct:
            self._distinct[coded.name] = coded.unique().drop_nulls().cast(pl.String)
        return self._distinct[coded.name]

    def add(self, **columns: pl.Series | pl.Expr) -> None:
        """Add columns to the frame, or replace those of the same names."""
        self._coded = {name: ids for name, ids in self._coded.items() if name not in columns}
        self._distinct = {name: ids for name, ids in self._distinct.items() if name in self._coded}
        self.frame = self.frame.with_columns(**columns)

    def skip(self, rows: pl.Series | pl.Expr, reason: str) -> int:
        """Leave rows out, record why, and return how many. No row is dropped any other way."""
        mask = (
            self.frame.select(rows).to_series() if isinstance(rows, pl.Expr) else rows
        ).fill_null(False)
        if n_rows := int(mask.sum()):
            lines = self.frame[LINE].filter(mask).head(N_LINES_SHOWN).to_list()
            self.summary.skipped.append(Skipped(reason=reason, n_rows=n_rows, first_lines=lines))
            self.frame, self._distinct = self.frame.filter(~mask), {}
            self._coded = {name: coded.filter(~mask) for name, coded in self._coded.items()}
        return n_rows

    def note(self, text: str) -> None:
        self.summary.notes.append(text)

    def error(self, text: str) -> DataError:
        return DataError(printable(f"{self.path}: {text}"))

    def refusal(self, cause: str, *choices: Sequence[str]) -> AmbiguousDataError:
        """An error that names this table and the cause, and lists the flags that settle it."""
        return AmbiguousDataError(f"{self.path}: {cause}", *choices)

    def column_flag(self, role: Role, column: int) -> list[str]:
        """The flag that gives a column a role: by its name, or by position if that is unclear."""
        name = self.names[column]
        is_clear = self.has_header and self.names.count(name) == 1 and name.isprintable()
        return ["--column", f"{role}={name if is_clear and name else column + 1}"]

    def ignore_flag(self, column: int) -> list[str]:
        """The flag that leaves a column unread."""
        return ["--ignore-column", self.names[column] or f"column {column + 1}"]

    def example(self, values: pl.Series, rows: pl.Series) -> str:
        """The first of the marked values and its line, for a message."""
        first = rows.arg_true()[0]
        return f"{values[first][:60]!r} on line {self.frame[LINE][first]}"

    def require_rows(self) -> None:
        if self.frame.is_empty():
            skipped = "; ".join(each.text() for each in self.summary.skipped)
            raise self.error(f"no row can be used: {skipped}." if skipped else "it has no rows.")

    def columns(self, role: Role) -> list[int]:
        """Every column that has the role."""
        return [self.roles[role], *self.more_columns.get(role, [])] if role in self else []

    def other_columns(self, options: ReadOptions) -> list[int]:
        """The columns that have no role, and that no flag says to ignore."""
        ignored = {folded(name) or name for name in options.ignored_columns}
        taken = {column for role in self.roles for column in self.columns(role)}
        return [
            n
            for n, name in enumerate(self.names)
            if n not in taken and (folded(name) or name or f"column{n + 1}") not in ignored
        ]

    def assign(self, role: Role, column: int) -> None:
        self.roles[role] = column
        self.summary.columns[role] = self.names[column]

    def release(self, role: Role) -> int:
        del self.summary.columns[role]
        return self.roles.pop(role)

    def describe_columns(self) -> str:
        """A sentence that lists the columns, for a message."""
        if not self.has_header:
            return f"The file has {len(self.names)} columns and no header."
        return f"Its columns are {', '.join(repr(name[:40]) for name in self.names[:30])}."
