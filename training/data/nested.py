"""Turns cells that hold JSON objects into columns with dotted names, such as `product.id`."""

import json
from collections.abc import Callable
from typing import Any

import polars as pl

from whyrec.training.data.table import Table
from whyrec.training.data.text import LINE

MAX_DEPTH = 8
Record = dict[str, str]
# Numbers stay as spelled: as floats, ids above 2^64 would merge.
parse_json = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=str).decode


def flatten(table: Table, is_item: Callable[[str], bool] | None) -> None:
    """Replace each column of JSON objects by a column for each field.

    A list of objects that have a field for which `is_item` holds, such as the products of an
    order, gives one row for each of them.
    """
    columns = {n: table.frame[str(n)] for n in range(len(table.names))}
    nested = [n for n, cells in columns.items() if _is_nested(cells, is_item)]
    if not nested:
        return
    records: list[Record] = []
    origins: list[int] = []
    for row, cells in enumerate(zip(*(columns[n] for n in nested), strict=True)):
        record: Record = {}
        lines: list[Record] = []
        for n, cell in zip(nested, cells, strict=True):
            _gather(table.names[n], _parsed(cell), record, lines, is_item, 0)
        records += [record | line for line in lines] if lines else [record]
        origins += [row] * max(len(lines), 1)
    names = list({name: None for record in records for name in record})
    fields = pl.from_dicts(records, dict.fromkeys(names, pl.String)) if names else pl.DataFrame()
    flat = [
        (table.names[n], cells.gather(origins)) for n, cells in columns.items() if n not in nested
    ]
    flat = _with_lists_merged(flat + [(field.name, field) for field in fields])
    table.names = [name for name, _ in flat]
    table.frame = pl.DataFrame(
        [
            table.frame[LINE].gather(origins),
            *(cells.alias(str(n)) for n, (_, cells) in enumerate(flat)),
        ]
    )
    table.summary.n_rows += len(origins) - len(columns[0])


def _is_nested(cells: pl.Series, is_item: Callable[[str], bool] | None) -> bool:
    first = cells.first() or cells.drop_nulls().first()
    if not str(first).startswith(("{", "[")):
        return False
    filled = cells.filter(~cells.is_in(["[]", "{}"])).drop_nulls().head(1).to_list()
    value = _parsed(filled[0]) if filled else None
    is_list = isinstance(value, list) and all(isinstance(each, dict) for each in value)
    return isinstance(value, dict) or (is_list and (is_item is not None or _are_settings(value)))


def _parsed(cell: str | None) -> Any:
    try:
        return cell and parse_json(cell)
    except (ValueError, RecursionError):
        return cell


def _are_settings(value: Any) -> bool:
    """Whether a list holds named values, as GA4's `event_params` and Metarank's `fields` do."""
    return all(each.keys() in ({"key", "value"}, {"name", "value"}) for each in value)


def _gather(
    name: str,
    value: Any,
    record: Record,
    lines: list[Record],
    is_item: Callable[[str], bool] | None,
    depth: int,
) -> None:
    """Put a value's fields into `record`, and the objects of its list of items into `lines`."""
    if isinstance(value, str):
        record[name] = value
    elif isinstance(value, dict) and depth < MAX_DEPTH:
        for key, inner in value.items():
            _gather(f"{name}.{key}", inner, record, lines, is_item, depth + 1)
    elif isinstance(value, list) and value and all(isinstance(each, dict) for each in value):
        if _are_settings(value):
            for each in value:
                inner = each["value"]
                if isinstance(inner, dict):  # GA4 has one field for each type, and fills one.
                    inner = next((typed for typed in inner.values() if typed is not None), None)
                key = each.get("key", each.get("name"))
                _gather(f"{name}.{key}", inner, record, [], None, depth + 1)
        elif is_item is None:
            record[name] = json.dumps(value, ensure_ascii=False)
        elif not lines and any(map(is_item, value[0])):
            for each in value:
                lines.append({})
                _gather(name, each, lines[-1], [], None, depth + 1)
    elif value is not None and value != []:
        record[name] = json.dumps(value, ensure_ascii=False)


def _with_lists_merged(columns: list[tuple[str, pl.Series]]) -> list[tuple[str, pl.Series]]:
    """Join `properties.products.sku` to `properties.sku`, where each event has one or the other."""
    merged: list[tuple[str, pl.Series]] = []
    for name, cells in sorted(columns, key=lambda column: column[0].count(".")):
        parts = name.split(".")
        outer = (
            ".".join(parts[:-2] + parts[-1:]) if parts[-2:-1] and parts[-2][-1:] == "s" else None
        )
        place = next((n for n, (other, _) in enumerate(merged) if other == outer), None)
        if place is None or (merged[place][1].is_not_null() & cells.is_not_null()).any():
            merged.append((name, cells))
        else:
            merged[place] = (merged[place][0], merged[place][1].fill_null(cells))
    return merged
