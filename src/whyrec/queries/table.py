"""A small table type, so that results need no data frame library but convert to any."""

from collections.abc import Iterator, Mapping, Sequence
from html import escape
from importlib import import_module
from itertools import islice
from typing import Any, Self

from whyrec.terminal import table as plain_text

ROWS_SHOWN = 50


class Table:
    """Named columns of equal length. `table["item"]` is a column, and iterating gives rows."""

    def __init__(self, columns: Mapping[str, list[Any]]) -> None:
        self._columns = dict(columns)

    @classmethod
    def of_rows(cls, rows: Sequence[Mapping[str, Any]]) -> Self:
        """A table of these rows' plain values. Nested objects and lists are left out."""
        names = dict.fromkeys(
            name for row in rows for name, cell in row.items() if not isinstance(cell, dict | list)
        )
        return cls({name: [row.get(name) for row in rows] for name in names})

    @property
    def columns(self) -> list[str]:
        """The columns' names, in order."""
        return list(self._columns)

    def __len__(self) -> int:
        return len(next(iter(self._columns.values()), ()))

    def __getitem__(self, name: str) -> list[Any]:
        return self._columns[name]

    def __iter__(self) -> Iterator[dict[str, Any]]:
        for cells in zip(*self._columns.values(), strict=True):
            yield dict(zip(self._columns, cells, strict=True))

    def to_dict(self) -> dict[str, list[Any]]:
        """Each column as a list, by name."""
        return dict(self._columns)

    def to_pandas(self) -> Any:
        """A pandas DataFrame. pandas must be installed."""
        return import_module("pandas").DataFrame(self._columns)

    def to_polars(self) -> Any:
        """A Polars DataFrame. Polars must be installed."""
        return import_module("polars").DataFrame(self._columns)

    def to_arrow(self) -> Any:
        """An Arrow table. PyArrow must be installed."""
        return import_module("pyarrow").table(self._columns)

    def __repr__(self) -> str:
        text = plain_text(self.columns, self._shown(), "<" * len(self.columns))
        return f"{text}\n{self._footer()}".strip()

    def _repr_html_(self) -> str:
        def row(tag: str, cells: Sequence[str]) -> str:
            opening = f'<{tag} style="text-align:left">'
            return f"<tr>{''.join(f'{opening}{escape(cell)}</{tag}>' for cell in cells)}</tr>"

        body = "".join(row("td", cells) for cells in self._shown())
        head = row("th", self.columns)
        # These classes keep Jupyter from reading the text between two dollar signs as TeX.
        return (
            '<table class="tex2jax_ignore mathjax_ignore">'
            f"<thead>{head}</thead><tbody>{body}</tbody></table>{self._footer()}"
        )

    def _shown(self) -> list[list[str]]:
        return [list(map(_cell, row.values())) for row in islice(self, ROWS_SHOWN)]

    def _footer(self) -> str:
        if len(self) > ROWS_SHOWN:
            return f"The first {ROWS_SHOWN} of {len(self):,} rows."
        return "" if len(self) else "No rows."


def _cell(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.3f}"
    return "" if value is None else str(value)
