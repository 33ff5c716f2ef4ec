"""Facts that are kept outside the graph, a relation at a time: private ones, and live edits."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from whyrec.arrays import Flags, Floats, Ints
from whyrec.items.edits import ItemEdit
from whyrec.items.spelling import caseless, number_in

NO_VALUE, FROM_FILES = 0, 1
"""The codes of two rows that hold no value: an edit has removed it, or leaves it to the files."""
_NO_ROWS = np.zeros(0, np.int32)


@dataclass(frozen=True)
class PrivateFacts:
    """The files' private facts. `private.json` has each relation's name and distinct values.

    Relation r's facts run from `offsets[r]` to `offsets[r + 1]`. Each has an item, and the place
    of its value among that relation's.
    """

    offsets: Ints
    items: Ints
    places: Ints


class Values:
    """One relation's distinct values, each with a code. Snapshots share it, so it only grows."""

    def __init__(self, texts: Iterable[str] = ()) -> None:
        self.texts = ["", ""]
        self._numbers: list[float] = [np.nan, np.nan]
        self._codes: dict[str, int] = {}
        self._by_name: dict[str, list[int]] = {}
        for text in texts:
            self.code(text)

    def code(self, text: str) -> int:
        """A value's code. A new value gets the next one."""
        if (code := self._codes.get(text)) is None:
            code = self._codes[text] = len(self.texts)
            self._numbers.append(number_in(text))
            self.texts.append(text)
            self._by_name.setdefault(caseless(text), []).append(code)
        return code

    def matching(self, names: Iterable[str], low: float, high: float) -> Flags:
        """For each code, whether it has one of these caseless names or is a number in the range."""
        named = [code for name in names for code in self._by_name.get(name, ())]
        numbers: Floats = np.array(self._numbers)
        is_matching: Flags = (low <= numbers) & (numbers <= high)
        is_matching[named] = True
        return is_matching


@dataclass(frozen=True, eq=False)
class Column:
    """One relation's facts: a row for each, with its item and its value's code."""

    relation: str
    items: Ints = field(default_factory=lambda: _NO_ROWS)
    codes: Ints = field(default_factory=lambda: _NO_ROWS)
    values: Values = field(default_factory=Values)

    def facts(self) -> tuple[Ints, list[str], Ints]:
        """Each fact's item, the distinct values, and the place of each fact's value among them."""
        has_value = self.codes > FROM_FILES
        return self.items[has_value], self.values.texts[2:], self.codes[has_value] - 2

    def updated(self, tails: Mapping[int, Sequence[str] | int | None], n_items: int) -> Self:
        """With new rows for some items: their tails, or a code, or for None no row."""
        is_changed = np.zeros(n_items, bool)
        is_changed[list(tails)] = True
        items, codes, code = [], [], self.values.code
        for item, own in tails.items():
            if own is not None:
                new = [own] if isinstance(own, int) else [*map(code, own)] or [NO_VALUE]
                items += [item] * len(new)
                codes += new
        is_kept = ~is_changed.take(self.items)
        return replace(
            self,
            items=np.concatenate([self.items[is_kept], np.array(items, np.int32)]),
            codes=np.concatenate([self.codes[is_kept], np.array(codes, np.int32)]),
        )


@dataclass(frozen=True)
class LiveFacts:
    """The facts that edits give, by caseless relation. An update copies only what it touches."""

    is_replaced: Flags
    """For each item, whether an edit has replaced all of its facts."""
    columns: Mapping[str, Column] = field(default_factory=dict)

    def is_overridden(self, relation: str) -> Flags:
        """For each item, whether an edit gives its values of a caseless relation."""
        if (column := self.columns.get(relation)) is None:
            return self.is_replaced
        flags = self.is_replaced.copy()
        flags[column.items] = column.codes != FROM_FILES
        return flags

    def updated(self, changes: Iterable[tuple[int, ItemEdit, ItemEdit]], n_items: int) -> Self:
        """The facts of `n_items` items. Each change is an item, with its edit before and after."""
        is_replaced, names, replacing = self.is_replaced, {}, {}
        tails: dict[str, dict[int, Sequence[str] | int | None]] = defaultdict(dict)
        for item, before, after in changes:
            if (before.facts is None) != (after.facts is None):
                replacing[item] = after.facts is not None
            old, new = before.relations(), after.relations()
            for key in (*old, *before.given_way):
                if key not in new:
                    tails[key][item] = None
            for key in after.given_way if after.facts is not None else ():
                if key not in new:
                    tails[key][item] = FROM_FILES
            for key, own in new.items():
                if key not in old or old[key].tails != own.tails:
                    tails[key][item], names[key] = own.tails, own.relation
        if replacing or n_items != len(is_replaced):
            is_replaced = np.concatenate([is_replaced, np.zeros(n_items - len(is_replaced), bool)])
            is_replaced[list(replacing)] = list(replacing.values())
        columns = dict(self.columns)
        for key, own_tails in tails.items():
            column = columns.pop(key, None) or Column(names.get(key, key))
            if len((column := column.updated(own_tails, n_items)).items):
                columns[key] = column
        return type(self)(is_replaced, columns)

    def renumbered(self, kept: Ints) -> Self:
        """The facts once item `kept[n]` has become item n. No other item may have any."""
        indices = np.zeros(len(self.is_replaced), np.int32)
        indices[kept] = np.arange(len(kept))
        columns = {key: replace(one, items=indices[one.items]) for key, one in self.columns.items()}
        return type(self)(self.is_replaced[kept], columns)
