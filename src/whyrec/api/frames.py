"""Turns what Python callers pass, such as columns and data frames, into plain lists."""

from collections.abc import Iterable, Mapping
from typing import Any

import narwhals


def as_list(values: Any) -> list[Any]:
    """The entries of a collection or a column, or the rows of a frame as dictionaries.

    A single text, number or dictionary becomes a list of one, and None an empty list. A row leaves
    out its missing cells.
    """
    if values is None:
        return []
    if isinstance(values, str | Mapping):
        return [values]
    data = narwhals.from_native(values, allow_series=True, pass_through=True)
    if isinstance(data, narwhals.DataFrame):
        missing = data.select(narwhals.all().is_null()).iter_rows(named=True)
        return [
            {name: cell for name, cell in row.items() if not is_missing[name]}
            for row, is_missing in zip(data.iter_rows(named=True), missing, strict=True)
        ]
    if isinstance(data, narwhals.Series):
        return data.to_list()
    return list(values) if isinstance(values, Iterable) else [values]
