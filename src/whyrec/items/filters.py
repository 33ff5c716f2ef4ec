"""Filters on facts: OR within one relation, AND across relations, and ranges of numbers."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import orjson

from whyrec.arrays import Flags, Floats, Ints
from whyrec.errors import RequestError
from whyrec.storage.bundle import Bundle

RELATIONS_NAMED = 20
RESULTS_KEPT = 64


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

    @property
    def names(self) -> tuple[str, str]:
        """A yes-or-no column's entities carry their relation, as in `organic yes`."""
        return self.value, f"{self.relation} {self.value}"

    def covers(self, numbers: Floats) -> Flags:
        return (self.low <= numbers) & (numbers <= self.high)


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return math.nan


def _bounds(value: str) -> tuple[float, float]:
    low, dots, high = value.partition("..")
    if not dots:
        return _number(value), _number(value)
    return _number(low or "-inf"), _number(high or "inf")


class TrainedFacts:
    """A bundle's facts about items, gathered by relation when a filter first names it."""

    def __init__(self, bundle: Bundle) -> None:
        self.bundle = bundle
        self._pairs: dict[str, tuple[Ints, Ints]] = {}
        self._numbers: dict[str, tuple[Ints, Floats]] = {}

    @cached_property
    def exact_numbers(self) -> dict[str, Floats]:
        if not self.bundle.has_part("numbers"):
            return {}
        names = orjson.loads((self.bundle.folder / "numbers.json").read_bytes())
        return dict(zip(names, self.bundle.part("numbers", Numbers).values, strict=True))

    def matching(self, condition: Condition) -> Ints:
        bundle = self.bundle
        entities = map(bundle.entities.index, condition.names)
        nodes = [len(bundle.items) + entity for entity in entities if entity is not None]
        if (item := bundle.items.index(condition.value)) is not None:
            nodes.append(item)
        items, tails = self._pairs_of(condition.relation)
        named = items[np.isin(tails, nodes, kind="sort")]
        if math.isnan(condition.low):
            return named
        items, numbers = self._numbers_of(condition.relation)
        return np.concatenate([named, items[condition.covers(numbers)]])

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

    def passing(self, filters: tuple[str, ...]) -> Flags:
        """A flag for each item. The array is shared, and read-only."""
        if (passing := self._results.get(filters)) is None:
            if len(self._results) >= RESULTS_KEPT:
                self._results = {}
            passing = self._results[filters] = self._evaluate(filters)
            passing.flags.writeable = False
        return passing

    def _evaluate(self, filters: tuple[str, ...]) -> Flags:
        by_relation: dict[str, Flags] = defaultdict(lambda: np.zeros(self._n_items, bool))
        for condition in map(self.parse, filters):
            trained = self._trained.matching(condition)
            by_relation[condition.relation][trained[~self._is_edited[trained]]] = True
            by_relation[condition.relation][self._live_matching(condition)] = True
        passing: Flags = np.all(list(by_relation.values()), axis=0)
        return passing

    def parse(self, text: str) -> Condition:
        """Either side may hold colons, so the relation is the longest known one that fits."""
        relation, rest = text, ""
        while ":" in relation:
            relation, rest = relation.rpartition(":")[0], text[relation.rindex(":") + 1 :]
            if relation in self._relations and rest:
                low, high = _bounds(rest)
                if low > high:
                    raise RequestError(f"The range in the filter {text!r} ends before it starts.")
                return Condition(relation, rest, low, high)
        if not rest:
            raise RequestError(
                f"The filter {text!r} must look like relation:value or relation:low..high."
            )
        known = ", ".join(map(repr, sorted(self._relations)[:RELATIONS_NAMED])) or "none"
        more = ", and more" if len(self._relations) > RELATIONS_NAMED else ""
        raise RequestError(f"No fact has the relation {relation!r}. Relations: {known}{more}.")

    @cached_property
    def _relations(self) -> set[str]:
        return {*self._trained.bundle.relations.ids, *self._trained.exact_numbers, *self._live}

    @cached_property
    def _is_edited(self) -> Flags:
        is_edited = np.zeros(self._n_items, bool)
        is_edited[list(self._live_facts)] = True
        return is_edited

    @cached_property
    def _live(self) -> dict[str, dict[str, list[int]]]:
        """The edited items, by relation and then by tail."""
        live: dict[str, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
        for item, facts in self._live_facts.items():
            for relation, tail in facts:
                live[relation][tail].append(item)
        return live

    def _live_matching(self, condition: Condition) -> list[int]:
        by_tail = self._live.get(condition.relation, {})
        tails = list(condition.names)
        if not math.isnan(condition.low):
            if condition.relation not in self._live_numbers:
                self._live_numbers[condition.relation] = np.array(list(map(_number, by_tail)))
            covered = condition.covers(self._live_numbers[condition.relation]).tolist()
            tails += [tail for tail, is_covered in zip(by_tail, covered, strict=True) if is_covered]
        return [item for tail in tails for item in by_tail.get(tail, ())]
