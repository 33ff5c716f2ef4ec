"""Filters on facts: OR within one relation, AND across relations, ranges, and negation."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from whyrec.arrays import Flags, Floats, Ints, offsets_of
from whyrec.errors import RequestError
from whyrec.items.columns import Column, LiveFacts, PrivateFacts, Values
from whyrec.items.relations import RelationRules, is_out_of_stock
from whyrec.items.spelling import (
    caseless,
    number_in,
    spelled_number,
    spellings,
    truth_word,
    value_key,
)
from whyrec.storage.bundle import Bundle, read_texts

RELATIONS_NAMED = 20
RESULTS_KEPT = 64
MATCHES_KEPT = 512
_entities_by_bundle: WeakKeyDictionary[Bundle, dict[str, int]] = WeakKeyDictionary()


def entity_of(bundle: Bundle, relation: str, tail: str) -> int | None:
    """The index of the trained entity that a live fact's tail names in any spelling, or None."""
    if (exact := bundle.entities.index(tail)) is not None and truth_word(tail) is None:
        return exact
    entities = _caseless_entities(bundle)
    names = sorted(spellings(relation, tail), key=lambda name: " " not in name)
    return next((entities[name] for name in names if name in entities), None)


def _caseless_entities(bundle: Bundle) -> dict[str, int]:
    if bundle not in _entities_by_bundle:
        numbered = reversed(list(enumerate(bundle.entities.ids)))
        _entities_by_bundle[bundle] = {caseless(name): number for number, name in numbered}
    return _entities_by_bundle[bundle]


@dataclass(frozen=True)
class Numbers:
    """Each item's value of each relation in `numbers.json`: `[n_names, n_items]`, NaN if unknown.

    The graph holds only the range that a number falls in.
    """

    values: Floats


class Condition(NamedTuple):
    """A tail to match by name, or by number from `low` to `high`, both NaN for a plain name."""

    relation: str
    value: str
    low: float
    high: float
    is_negated: bool = False

    @property
    def names(self) -> list[str]:
        return spellings(self.relation, self.value)

    def covers(self, numbers: Floats) -> Flags:
        return (self.low <= numbers) & (numbers <= self.high)

    def rows_of(self, column: Column) -> Ints:
        """The items that meet the condition in a column. An item can be listed more than once."""
        is_matching = column.values.matching(self.names, self.low, self.high)
        return column.items[is_matching.take(column.codes)]


def _bounds(value: str) -> tuple[float, float]:
    low, dots, high = value.partition("..")
    if not dots:
        return number_in(value), number_in(value)
    return number_in(low or "-inf"), number_in(high or "inf")


class Groups:
    """Which values of one relation each item has. Values are numbered, in no particular way."""

    def __init__(self, items: Ints, values: Ints, n_items: int) -> None:
        pairs = np.unique((items.astype(np.int64) << 32) + values)
        self._items, self._values = pairs >> 32, pairs & (2**32 - 1)
        self._offsets, self._n_items = offsets_of(self._items, n_items).data, n_items

    def of_item(self, item: int) -> Sequence[int]:
        """The values of one item."""
        values: Sequence[int] = self._values.data[self._offsets[item] : self._offsets[item + 1]]
        return values

    def having(self, items: Ints, values: Sequence[int]) -> Flags:
        """Which of `items` have any of these values."""
        flags = np.zeros(self._n_items, bool)
        flags[self._items[np.isin(self._values, values)]] = True
        return flags[items]


class TrainedFacts:
    """A bundle's facts about items, gathered by relation when a filter first names it."""

    def __init__(self, bundle: Bundle) -> None:
        self.bundle, self.rules = bundle, RelationRules.of(bundle.manifest.reading)
        self.groups: dict[str, tuple[Flags, Column | None, Groups]] = {}
        """For each caseless relation, the latest `Groups`, after the live facts behind it."""
        self._pairs: dict[str, tuple[Ints, Ints]] = {}
        self._numbers: dict[str, tuple[Ints, Floats]] = {}
        self._tails: dict[str, dict[str, list[int]]] = {}
        self._matches: dict[tuple[str, str], Ints] = {}

    @cached_property
    def exact_numbers(self) -> dict[str, Floats]:
        if not self.bundle.has_part("numbers"):
            return {}
        names = read_texts(self.bundle.folder, "numbers")
        return dict(zip(names, self.bundle.part("numbers", Numbers).values, strict=True))

    @cached_property
    def private(self) -> dict[str, Column]:
        """The relations that training kept out of the graph."""
        if not self.bundle.has_part("private"):
            return {}
        stored, columns = self.bundle.part("private", PrivateFacts), {}
        for place, (name, texts) in enumerate(read_texts(self.bundle.folder, "private")):
            own = slice(*stored.offsets[place : place + 2])
            columns[name] = Column(name, stored.items[own], stored.places[own] + 2, Values(texts))
        return columns

    @cached_property
    def relations(self) -> dict[str, list[str]]:
        """Each relation's spellings, by its caseless name."""
        by_name: dict[str, list[str]] = {}
        for name in sorted({*self.bundle.relations.ids, *self.exact_numbers, *self.private}):
            by_name.setdefault(caseless(name), []).append(name)
        return by_name

    @cached_property
    def out_of_stock(self) -> dict[str, Ints]:
        """For each caseless relation of availability, the items that it says cannot be had."""
        return {
            key: np.concatenate([_out_of_stock(name, *self.values(name)) for name in names])
            for key, names in self.relations.items()
            if self.rules.is_availability(names[0])
        }

    def of_item(self, item: int) -> Iterator[tuple[str, str]]:
        """A trained item's facts as (relation, tail), with exact numbers and bare codes."""
        bundle, graph, n_items = self.bundle, self.bundle.graph, len(self.bundle.items)
        numbers = {name: values.item(item) for name, values in self.exact_numbers.items()}
        numbers = {name: number for name, number in numbers.items() if not math.isnan(number)}
        edges = graph.edges(item)
        columns = (
            column[edges].tolist() for column in (graph.relations, graph.tails, graph.inverse)
        )
        for index, node, is_inverse in zip(*columns, strict=True):
            if (relation := bundle.relations[index]) in numbers:
                continue
            if node >= n_items:
                yield relation, bundle.entities[node - n_items].removeprefix(f"{relation} ")
            elif not is_inverse:
                yield relation, bundle.items[node]
        yield from ((name, spelled_number(number)) for name, number in numbers.items())
        for name, column in self.private.items():
            for code in column.codes[column.items == item].tolist():
                yield name, column.values.texts[code]

    def matching(self, condition: Condition) -> Ints:
        """The trained items that meet the condition. An item can be listed more than once."""
        if (items := self._matches.get(key := condition[:2])) is None:
            if len(self._matches) >= MATCHES_KEPT:
                self._matches = {}
            items = self._matches[key] = self._matching(condition)
        return items

    def _matching(self, condition: Condition) -> Ints:
        if (column := self.private.get(condition.relation)) is not None:
            return condition.rows_of(column)
        by_name = self._tails_of(condition.relation)
        nodes = [node for name in condition.names for node in by_name.get(name, ())]
        if (item := self.bundle.items.index(condition.value)) is not None:
            nodes.append(item)
        items, tails = self._pairs_of(condition.relation)
        named = items[np.isin(tails, nodes, kind="sort")]
        if math.isnan(condition.low):
            return named
        items, numbers = self._numbers_of(condition.relation)
        return np.concatenate([named, items[condition.covers(numbers)]])

    def values(self, relation: str) -> tuple[Ints, list[str], Ints]:
        """The relation's facts: each one's item, the distinct values, and each one's value."""
        if (column := self.private.get(relation)) is not None:
            return column.facts()
        if (numbers := self.exact_numbers.get(relation)) is not None:
            items: Ints = np.flatnonzero(~np.isnan(numbers))
            distinct, places = np.unique(numbers[items], return_inverse=True)
            return items, list(map(str, distinct.tolist())), places
        (items, tails), bundle = self._pairs_of(relation), self.bundle
        nodes, places = np.unique(tails, return_inverse=True)
        n_items = len(bundle.items)
        names = [
            bundle.items[n] if n < n_items else bundle.entities[n - n_items] for n in nodes.tolist()
        ]
        return items, names, places

    def _tails_of(self, relation: str) -> dict[str, list[int]]:
        """The relation's entities by caseless name. Older bundles have several to a name."""
        if relation not in self._tails:
            tails, n_items = self._pairs_of(relation)[1], len(self.bundle.items)
            by_name = defaultdict(list)
            for node in np.unique(tails[tails >= n_items]).tolist():
                by_name[caseless(self.bundle.entities[node - n_items])].append(node)
            self._tails[relation] = dict(by_name)
        return self._tails[relation]

    def _pairs_of(self, relation: str) -> tuple[Ints, Ints]:
        """Items and their tails. A fact that links an entity to an item counts both ways."""
        if relation not in self._pairs:
            graph, n_items = self.bundle.graph, len(self.bundle.items)
            from_items = graph.relations[: graph.offsets[n_items]]
            index = self.bundle.relations.index(relation)
            edges = np.flatnonzero(from_items == (-1 if index is None else index))
            edges = edges[~graph.inverse[edges] | (graph.tails[edges] >= n_items)]
            items = np.searchsorted(graph.offsets, edges, side="right") - 1
            self._pairs[relation] = items, graph.tails[edges]
        return self._pairs[relation]

    def _numbers_of(self, relation: str) -> tuple[Ints, Floats]:
        if relation not in self._numbers:
            n_items = len(self.bundle.items)
            if (numbers := self.exact_numbers.get(relation)) is not None:
                items: Ints = np.arange(n_items)
            else:
                items, tails = self._pairs_of(relation)
                items, tails = items[tails >= n_items], tails[tails >= n_items]
                entities, places = np.unique(tails - n_items, return_inverse=True)
                numbers = np.array([number_in(self.bundle.entities[e]) for e in entities])[places]
            self._numbers[relation] = items, numbers
        return self._numbers[relation]


def _out_of_stock(relation: str, items: Ints, tails: list[str], places: Ints) -> Ints:
    """The items whose every value says so. One with a row for each size may have both answers."""
    is_out = np.array([is_out_of_stock(relation, tail) for tail in tails], bool).take(places)
    is_in_stock = np.zeros(items.max(initial=0) + 1, bool)
    is_in_stock[items[~is_out]] = True
    return items[~is_in_stock.take(items)]


class FactFilter:
    """Applies filters to one snapshot of the catalogue, whose live facts replace the bundle's."""

    def __init__(self, trained: TrainedFacts, live: LiveFacts) -> None:
        self._trained, self._live, self._n_items = trained, live, len(live.is_replaced)
        self._results: dict[tuple[object, ...], Flags] = {}
        self._overridden: dict[str, Flags] = {}

    def passing(self, filters: tuple[str, ...], *, lenient: bool = False) -> Flags:
        """A flag for each item. The array is shared, and read-only.

        An unknown relation raises a RequestError or, with `lenient`, is one that no item has.
        """
        if lenient and (unknown := [text for text in filters if not self._split(text)]):
            if not all(text.startswith("!") for text in unknown):
                return np.zeros(self._n_items, bool)
            filters = tuple(text for text in filters if text not in unknown)
        if (passing := self._results.get(filters)) is None:
            passing = self._kept(filters, self._evaluate(filters))
        return passing

    def having(self, facts: tuple[tuple[str, str], ...]) -> Flags:
        """Flags the items that have any of these (relation, tail) pairs. The array is shared."""
        if (flags := self._results.get(key := (facts,))) is None:
            flags = np.zeros(self._n_items, bool)
            for relation, tail in facts:
                self._mark(Condition(relation, tail, *_bounds(tail)), flags)
            self._kept(key, flags)
        return flags

    def unavailable(self, departed: Ints) -> Flags:
        """Flags the items that are out of stock, or `departed` with no edit of their stock."""
        flags, has_left = np.zeros((2, self._n_items), bool)
        has_left[departed] = True
        for key, items in self._trained.out_of_stock.items():
            flags[items[~self._is_overridden(key).take(items)]] = True
        for column in self._live.columns.values():
            if self._trained.rules.is_availability(column.relation):
                facts = column.facts()
                flags[_out_of_stock(column.relation, *facts)] = True
                has_left[facts[0]] = False
        unavailable: Flags = flags | has_left
        return unavailable

    def _kept(self, key: tuple[object, ...], flags: Flags) -> Flags:
        if len(self._results) >= RESULTS_KEPT:
            self._results = {}
        flags.flags.writeable = False
        self._results[key] = flags
        return flags

    def _evaluate(self, filters: tuple[str, ...]) -> Flags:
        by_relation: dict[str, Flags] = defaultdict(lambda: np.zeros(self._n_items, bool))
        refused = np.zeros(self._n_items, bool)
        for condition in map(self.parse, filters):
            flags = refused if condition.is_negated else by_relation[caseless(condition.relation)]
            self._mark(condition, flags)
        passing: Flags = np.all([~refused, *by_relation.values()], axis=0)
        return passing

    def _mark(self, condition: Condition, flags: Flags) -> None:
        key = caseless(condition.relation)
        for relation in self._trained.relations.get(key, ()):
            trained = self._trained.matching(condition._replace(relation=relation))
            flags[trained[~self._is_overridden(key).take(trained)]] = True
        if (column := self._live.columns.get(key)) is not None:
            flags[condition.rows_of(column)] = True

    def _is_overridden(self, relation: str) -> Flags:
        if relation not in self._overridden:
            self._overridden[relation] = self._live.is_overridden(relation)
        return self._overridden[relation]

    def groups(self, relation: str) -> Groups:
        """The items by their values of a relation. With an unknown relation, no item has any."""
        key, is_replaced = caseless(relation), self._live.is_replaced
        column, known = self._live.columns.get(key), self._trained.groups.get(key)
        if known is not None and known[0] is is_replaced and known[1] is column:
            return known[2]
        parts = []
        for name in self._trained.relations.get(key, ()):
            owners, tails, places = self._trained.values(name)
            is_kept = ~self._is_overridden(key).take(owners)
            parts.append((owners[is_kept], tails, places[is_kept]))
        numbers: dict[object, int] = {}
        items: list[Ints] = [np.zeros(0, np.intp)]
        values = items.copy()
        for owners, tails, places in [*parts, column.facts()] if column else parts:
            found = [numbers.setdefault(value_key(key, tail), len(numbers)) for tail in tails]
            items.append(owners)
            values.append(np.array(found, np.intp)[places])
        groups = Groups(np.concatenate(items), np.concatenate(values), self._n_items)
        self._trained.groups[key] = is_replaced, column, groups
        return groups

    def parse(self, text: str) -> Condition:
        """The condition that a filter states. Raises a RequestError that says what is wrong."""
        if (parts := self._split(text)) is None:
            relation, _, value = text.removeprefix("!").partition(":")
            if value:
                self.require(relation)
            raise RequestError(
                f"The filter {text!r} must look like relation:value or relation:low..high."
            )
        relation, value = parts
        low, high = _bounds(value)
        if low > high:
            raise RequestError(f"The range in the filter {text!r} ends before it starts.")
        return Condition(relation, value, low, high, text.startswith("!"))

    def require(self, relation: str, *, must_be_public: bool = False) -> None:
        """Raise a RequestError that lists the public relations, unless some item has this one."""
        is_private = self._trained.rules.is_private
        name = self._relations.get(caseless(relation))
        if name is None or (must_be_public and is_private(name)):
            names = sorted(name for name in self._relations.values() if not is_private(name))
            known = ", ".join(map(repr, names[:RELATIONS_NAMED])) or "none"
            more = ", and more" if len(names) > RELATIONS_NAMED else ""
            raise RequestError(f"No fact has the relation {relation!r}. Relations: {known}{more}.")

    def spelled(self, relation: str) -> str:
        """A relation's name as the catalogue spells it."""
        return self._relations.get(caseless(relation), relation)

    def _split(self, text: str) -> tuple[str, str] | None:
        """Either side may hold colons, so the relation is the longest known one that fits."""
        relation = text = text.removeprefix("!")
        while ":" in relation:
            relation = relation.rpartition(":")[0]
            if caseless(relation) in self._relations and (value := text[len(relation) + 1 :]):
                return relation, value
        return None

    @cached_property
    def _relations(self) -> dict[str, str]:
        """Each relation's name, by its caseless one."""
        live = {key: column.relation for key, column in self._live.columns.items()}
        return live | {key: names[0] for key, names in self._trained.relations.items()}
