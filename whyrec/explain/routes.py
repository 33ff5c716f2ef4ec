"""Routes through the facts from a history item to the explained item, and how telling each is.

    quality = attention * specificity * LONGER ** (hops beyond two)

`attention` is x / (1 + x), where x is the geometric mean over the hops of KGAT's attention divided
by an even split over the same edges; without KGAT, x is 1. `specificity` falls with the number of
edges at each node on the way, and with the number of facts of the same relation that the explained
item has: its one director says more than one of its forty actors.
"""

import math
from collections.abc import Iterator
from functools import cached_property
from itertools import islice, pairwise
from typing import NamedTuple

from whyrec.arrays import Flags
from whyrec.explain.links import Hop, Key, Links

LONGER = 0.6
CROWD_EXPONENT = 0.25
MAX_MIDDLES = 8
MAX_RING = 256
MAX_CHAINS = 4
MAX_CHAIN_SEARCHES = 6
WEAK = 0.1
"""Longer chains are tried only for a start whose short routes are all below this quality."""


class Route(NamedTuple):
    quality: float
    hops: list[Hop]


class RouteFinder:
    """Finds routes to one item. The work for each start is bounded, whatever the graph."""

    def __init__(self, links: Links, item: int, hidden: Flags) -> None:
        self._links, self._hidden = links, hidden
        self._target = links.key(item)
        self._near = set(links.neighbours(self._target))
        self._n_chain_searches = MAX_CHAIN_SEARCHES if links.has_chains else 0
        self._log_items = math.log(max(len(hidden), 8) / 2)

    def routes_from(self, item: int, at_least: float) -> list[Route]:
        """Routes of one or two hops or, failing those, of up to four through entities alone."""
        if not self._near:
            return []
        start = self._links.key(item)
        around = self._links.neighbours(start)
        middles = self._near.intersection(around)
        ways: list[tuple[Key, ...]] = [
            (middle,) for middle in sorted(middles, key=self._order)[:MAX_MIDDLES]
        ]
        if start in self._near:
            ways.append(())
        routes = [route for way in ways if (route := self._route(start, way, at_least))]
        if self._n_chain_searches and all(route.quality < WEAK for route in routes):
            self._n_chain_searches -= 1
            ways = sorted(self._chains(around), key=self._specificity)
            longer = (self._route(start, way, at_least) for way in ways[-MAX_CHAINS:])
            routes += filter(None, longer)
        return routes

    def _order(self, node: Key) -> tuple[int, str]:
        return self._links.degree(node), str(node)

    def _chains(self, around: list[Key]) -> Iterator[tuple[Key, ...]]:
        """The entities between a start and the target, where there are two or three."""
        for first, second in self._second_ring(around):
            if second in self._near:
                yield first, second
            elif (third := self._target_ring.get(second, first)) != first:
                yield first, second, third

    def _second_ring(self, around: list[Key]) -> Iterator[tuple[Key, Key]]:
        links = self._links
        entities = sorted({node for node in around if links.item(node) is None}, key=self._order)
        pairs = (
            (first, second)
            for first in entities
            for second in links.neighbours(first, entities_only=True)
            if second != first
        )
        return islice(pairs, MAX_RING)

    @cached_property
    def _target_ring(self) -> dict[Key, Key]:
        """Entities two hops from the target, each with the most specific entity on the way."""
        return {second: first for first, second in [*self._second_ring([*self._near])][::-1]}

    @cached_property
    def _crowds(self) -> dict[str, int]:
        return self._links.relation_counts(self._target)

    def _specificity(self, way: tuple[Key, ...]) -> float:
        """1 where every node has only two edges; nearly 0 for a node that all items share."""
        value = LONGER ** max(len(way) - 1, 0)
        for node in way:
            spread = math.log(max(self._links.degree(node), 2) / 2) / self._log_items
            value *= max(1 - spread, 0.05) ** 2
        return value

    def _route(self, start: Key, way: tuple[Key, ...], at_least: float) -> Route | None:
        links = self._links
        specificity = self._specificity(way)
        if specificity < at_least or start in way or self._target in way:
            return None
        if len(way) == 1 and (item := links.item(way[0])) is not None and self._hidden[item]:
            return None
        choices = [links.hops(*pair) for pair in pairwise((start, *way, self._target))]
        if not all(choices):
            return None
        hops = self._choose(choices)
        lift = 1.0
        for hop in hops:
            if hop.attention is not None:
                lift *= hop.attention * links.degree(hop.head)
        lift **= 1 / len(hops)
        crowd = max(self._crowds.get(hops[-1].relation, 1), 1) ** CROWD_EXPONENT
        return Route(lift / (1 + lift) * specificity / crowd, hops)

    def _choose(self, choices: list[list[Hop]]) -> list[Hop]:
        """One edge per step: a relation that both items share, or else the most attended."""
        if len(choices) == 2 and len(choices[0]) + len(choices[1]) > 2:
            shared = [[a, b] for a in choices[0] for b in choices[1] if is_shared(a, b)]
            if shared:
                return min(shared, key=lambda hops: self._crowds.get(hops[1].relation, 1))
        return [edges[0] if len(edges) == 1 else max(edges, key=_attention) for edges in choices]


def _attention(hop: Hop) -> float:
    return hop.attention or 0.0


def is_shared(there: Hop, back: Hop) -> bool:
    """Whether two hops say that both of their outer nodes have the same fact."""
    return there.relation == back.relation and back.inverse and not there.inverse
