"""Filters on facts: OR within one relation, AND across relations, ranges, and negation."""

import math
import unicodedata
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import orjson

from whyrec.arrays import Flags, Floats, Ints, offsets_of
from whyrec.errors import RequestError
from whyrec.storage.bundle import Bundle

RELATIONS_NAMED = 20
RESULTS_KEPT = 64
_TRUTH_WORDS = {
    **dict.fromkeys(["yes", "true", "1", "y", "t"], "yes"),
    **dict.fromkeys(["no", "false", "0", "n", "f"], "no"),
}
_entities_by_bundle: WeakKeyDictionary[Bundle, dict[str, int]] = WeakKeyDictionary()


def caseless(text: str) -> str:
    """The form in which relations and values are compared: `Drama` and `DRAMA` have the same."""
    return unicodedata.normalize("NFC", text).casefold().strip()


def truth_word(text: str) -> str | None:
    """`yes` or `no` for any way to write them, such as `TRUE` or `0`, and otherwise None."""
    return _TRUTH_WORDS.get(caseless(text))


def spellings(relation: str, value: str) -> list[str]:
    """The caseless tails that are this value of this relation.

    A column's codes and answers carry their relation, as in `brand_id 5` and `organic yes`.
    """
    relation, value = caseless(relation), caseless(value)
    found = [value, f"{relation} {value}"]
    if word := _TRUTH_WORDS.get(value.removeprefix(f"{relation} ")):
        found.append(f"{relation} {word}")
        if value not in "yntf":  # Alone, a letter is more often a grade or a size.
            found += ("yes", "true", "1") if word == "yes" else ("no", "false", "0")
    return list(dict.fromkeys(found))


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


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return math.nan


def _value_key(relation: str, tail: str) -> object:
    """What is the same for every spelling of one value of a caseless relation."""
    value = caseless(tail).removeprefix(f"{relation} ")
    if math.isfinite(number := _number(value)) and abs(number) < 2**53:
        return number
    return value if value in "yntf" else _TRUTH_WORDS.get(value, value)


def _bounds(value: str) -> tuple[float, float]:
    low, dots, high = value.partition("..")
    if not dots:
        return _number(value), _number(value)
    return _number(low or "-inf"), _number(high or "inf")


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
        self.bundle = bundle
        self._pairs: dict[str, tuple[Ints, Ints]] = {}
        self._numbers: dict[str, tuple[Ints, Floats]] = {}
        self._tails: dict[str, dict[str, list[int]]] = {}

    @cached_property
    def exact_numbers(self) -> dict[str, Floats]:
        if not self.bundle.has_part("numbers"):
            return {}
        names = orjson.loads((self.bundle.folder / "numbers.json").read_bytes())
        return dict(zip(names, self.bundle.part("numbers", Numbers).values, strict=True))

    def matching(self, condition: Condition) -> Ints:
        """The trained items that meet the condition. An item can be listed more than once."""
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
                numbers = np.array([_number(self.bundle.entities[e]) for e in entities])[places]
            self._numbers[relation] = items, numbers
        return self._numbers[relation]


class FactFilter:
    """Applies filters to one snapshot of the catalogue, whose live facts replace the bundle's."""

    def __init__(
        self,
        trained: TrainedFacts,
        live_facts: Mapping[int, Sequence[tuple[str, str]]],
        n_items: int,
    ) -> None:
        self._trained, self._live_facts, self._n_items = trained, live_facts, n_items
        self._live_numbers: dict[str, Floats] = {}
        self._results: dict[tuple[str, ...], Flags] = {}
        self._groups: dict[str, Groups] = {}

    def passing(self, filters: tuple[str, ...], *, lenient: bool = False) -> Flags:
        """A flag for each item. The array is shared, and read-only.

        An unknown relation raises a RequestError or, with `lenient`, is one that no item has.
        """
        if lenient and (unknown := [text for text in filters if not self._split(text)]):
            if not all(text.startswith("!") for text in unknown):
                return np.zeros(self._n_items, bool)
            filters = tuple(text for text in filters if text not in unknown)
        if (passing := self._results.get(filters)) is None:
            if len(self._results) >= RESULTS_KEPT:
                self._results = {}
            passing = self._results[filters] = self._evaluate(filters)
            passing.flags.writeable = False
        return passing

    def _evaluate(self, filters: tuple[str, ...]) -> Flags:
        by_relation: dict[str, Flags] = defaultdict(lambda: np.zeros(self._n_items, bool))
        refused = np.zeros(self._n_items, bool)
        for condition in map(self.parse, filters):
            flags = refused if condition.is_negated else by_relation[caseless(condition.relation)]
            for relation in self._relations[caseless(condition.relation)]:
                own = condition._replace(relation=relation)
                trained = self._trained.matching(own)
                flags[trained[~self._is_edited[trained]]] = True
                flags[self._live_matching(own)] = True
        passing: Flags = np.all([~refused, *by_relation.values()], axis=0)
        return passing

    def groups(self, relation: str) -> Groups:
        """The items by their values of a relation. With an unknown relation, no item has any."""
        if (key := caseless(relation)) not in self._groups:
            numbers: dict[object, int] = {}
            items: list[Ints] = [np.zeros(0, np.intp)]
            values = items.copy()
            for name in self._relations.get(key, ()):
                owners, tails, places = self._trained.values(name)
                found = [numbers.setdefault(_value_key(key, t), len(numbers)) for t in tails]
                is_kept = ~self._is_edited[owners]
                items.append(owners[is_kept])
                values.append(np.array(found, np.intp)[places[is_kept]])
                for tail, edited in self._live.get(name, {}).items():
                    number = numbers.setdefault(_value_key(key, tail), len(numbers))
                    items.append(np.array(edited, np.intp))
                    values.append(np.full(len(edited), number))
            self._groups[key] = Groups(np.concatenate(items), np.concatenate(values), self._n_items)
        return self._groups[key]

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

    def require(self, relation: str) -> None:
        """Raise a RequestError that lists the relations, unless some item has this one."""
        if caseless(relation) not in self._relations:
            names = sorted(each[0] for each in self._relations.values())
            known = ", ".join(map(repr, names[:RELATIONS_NAMED])) or "none"
            more = ", and more" if len(self._relations) > RELATIONS_NAMED else ""
            raise RequestError(f"No fact has the relation {relation!r}. Relations: {known}{more}.")

    def _split(self, text: str) -> tuple[str, str] | None:
        """Either side may hold colons, so the relation is the longest known one that fits."""
        relation = text = text.removeprefix("!")
        while ":" in relation:
            relation = relation.rpartition(":")[0]
            if caseless(relation) in self._relations and (value := text[len(relation) + 1 :]):
                return relation, value
        return None

    @cached_property
    def _relations(self) -> dict[str, list[str]]:
        """Each relation's spellings, by its caseless name."""
        names = {*self._trained.bundle.relations.ids, *self._trained.exact_numbers, *self._live}
        by_name: dict[str, list[str]] = {}
        for name in sorted(names):
            by_name.setdefault(caseless(name), []).append(name)
        return by_name

    @cached_property
    def _is_edited(self) -> Flags:
        is_edited = np.zeros(self._n_items, bool)
        is_edited[list(self._live_facts)] = True
        return is_edited

    @cached_property
    def _live(self) -> dict[str, dict[str, list[int]]]:
        """The edited items, by relation and then by caseless tail."""
        live: dict[str, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
        for item, facts in self._live_facts.items():
            for relation, tail in facts:
                live[relation][caseless(tail)].append(item)
        return live

    def _live_matching(self, condition: Condition) -> list[int]:
        by_tail = self._live.get(condition.relation, {})
        tails = condition.names
        if not math.isnan(condition.low):
            if condition.relation not in self._live_numbers:
                self._live_numbers[condition.relation] = np.array(list(map(_number, by_tail)))
            covered = condition.covers(self._live_numbers[condition.relation]).tolist()
            tails += [tail for tail, is_covered in zip(by_tail, covered, strict=True) if is_covered]
        return [item for tail in tails for item in by_tail.get(tail, ())]
