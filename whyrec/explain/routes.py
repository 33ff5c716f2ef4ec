"""Routes through the facts from a history item to the explained item, and how telling each is.

*Specificity* falls with the route's length, with the number of edges at each node on the way, and
with the number of facts of the last relation that the explained item has, or that items usually
have: a director says more than one of several studios, or a bit part.

The routes from one item rank by specificity * (1 + x / (1 + x)), where x is the geometric mean
over the hops of KGAT's attention divided by an even split of the same edges. So attention can at
most double a route's standing. A route's *quality* is its specificity, less what it loses to the
winner in attention: attention picks the route, and has no say in the start.
"""

import math
from collections import Counter
from collections.abc import Iterator
from functools import cached_property
from itertools import islice, pairwise
from operator import itemgetter
from typing import NamedTuple, TypeAlias

from whyrec.arrays import Flags
from whyrec.explain.links import Hop, Key, Links

LONGER = 0.6
"""What each hop past the second keeps of a route's specificity."""
FEW = 0.002
"""Up to about this part of the catalogue, being rarer hardly makes an entity more telling."""
MAX_ROUTES = 3
OUTCLASSED = 0.25
"""A route is dropped below this part of the most specific one from the same start."""
WEAK = 0.1
"""Longer chains are tried only for a start whose short routes are all less specific than this."""
MAX_CHAIN_SEARCHES = 6
MAX_RING = 256

Way: TypeAlias = tuple[Key, ...]
"""The nodes between the two items."""


class Route(NamedTuple):
    quality: float
    hops: list[Hop]


class RouteFinder:
    """Finds routes to one item. The work for each start is bounded, whatever the graph."""

    def __init__(self, links: Links, item: int, hidden: Flags) -> None:
        self._links, self._hidden = links, hidden
        self._target = links.key(item)
        self._few = len(hidden) * FEW
        self._log_items = math.log(max(len(hidden), 8) / (2 + self._few))
        nodes, relations = links.facts(self._target)
        self._crowds = crowds = {
            relation: max(count, links.usual_crowds.get(relation, 1))
            for relation, count in Counter(relations).items()
        }
        self._near: dict[Key, float] = {}
        """The target's neighbours, each with the specificity of the short route through it."""
        for node, relation in zip(nodes, relations, strict=True):
            degree, crowd = links.degree(node), crowds[relation]
            elsewhere = degree - 1 or 1  # One of a large cast counts if known from other items.
            prominence = (1 + 1 / crowd) * elsewhere / (2 * elsewhere + crowd - 1)
            value = self._rarity(degree) * prominence
            if value > self._near.get(node, 0):
                self._near[node] = value
        self._n_chain_searches = MAX_CHAIN_SEARCHES if links.has_chains else 0

    def routes_from(self, item: int, at_least: float) -> list[Route]:
        """Routes of up to four hops, or none if the quality of all would be below `at_least`."""
        if not self._near:
            return []
        start = self._links.key(item)
        ways = self._ways(start)
        if not ways or ways[0][0] < at_least:
            return []
        found: list[tuple[float, float, list[Hop]]] = []
        for specificity, way in ways:
            if found and (specificity < found[0][0] * OUTCLASSED or len(found) == MAX_ROUTES):
                break
            if hops := self._hops(start, way):
                found.append((specificity, self._attention(hops), hops))
        if not found:
            return []
        found.sort(key=lambda route: -route[0] * route[1])
        best, attended, _ = found[0]
        return [
            Route(min(best, value * min(attention / attended, 1)), hops)
            for value, attention, hops in found
        ]

    def _rarity(self, degree: int) -> float:
        """1 for a node with two edges; nearly 0 for one that all items share."""
        spread = (degree + self._few) / (2 + self._few) if degree > 2 else 1
        rest = 1 - math.log(spread) / self._log_items
        return rest * rest if rest > 0.05 else 0.0025

    def _ways(self, start: Key) -> list[tuple[float, Way]]:
        """What may lie between a start and the target, the most specific first."""
        around, near = self._links.neighbours(start), self._near
        shared = dict.fromkeys(filter(near.__contains__, around))
        ways: list[tuple[float, Way]] = [(near[node], (node,)) for node in shared]
        if start in near:
            ways.append((1.0, ()))
        if self._n_chain_searches and all(specificity < WEAK for specificity, _ in ways):
            self._n_chain_searches -= 1
            for way in self._chains(around):
                others = (LONGER * self._rarity(self._links.degree(node)) for node in way[:-1])
                ways.append((near[way[-1]] * math.prod(others), way))
        ways.sort(key=itemgetter(0), reverse=True)
        return ways

    def _chains(self, around: list[Key]) -> Iterator[Way]:
        """The entities between a start and the target, where there are two or three."""
        for first, second in self._second_ring(around):
            if second in self._near:
                yield first, second
            elif (third := self._target_ring.get(second, first)) != first:
                yield first, second, third

    def _second_ring(self, around: list[Key]) -> Iterator[tuple[Key, Key]]:
        links = self._links
        entities = dict.fromkeys(node for node in around if links.item(node) is None)
        pairs = (
            (first, second)
            for first in sorted(entities, key=links.degree)
            for second in links.neighbours(first, entities_only=True)
            if second != first
        )
        return islice(pairs, MAX_RING)

    @cached_property
    def _target_ring(self) -> dict[Key, Key]:
        """Entities two hops from the target, each with the most specific entity on the way."""
        return {second: first for first, second in [*self._second_ring([*self._near])][::-1]}

    def _hops(self, start: Key, way: Way) -> list[Hop] | None:
        """One edge per step: a relation that both items share, or else the most attended."""
        links = self._links
        if start in way or self._target in way:
            return None
        if len(way) == 1 and (item := links.item(way[0])) is not None and self._hidden[item]:
            return None
        choices = [links.hops(*pair) for pair in pairwise((start, *way, self._target))]
        if not all(choices):
            return None
        if sum(map(len, choices)) == len(choices):
            return [edges[0] for edges in choices]
        shared = [[a, b] for a in choices[0] for b in choices[-1] if is_shared(a, b)]
        if shared and len(choices) == 2:
            return min(shared, key=lambda hops: self._crowds.get(hops[1].relation, 1))
        return [max(edges, key=lambda hop: hop.attention or 0.0) for edges in choices]

    def _attention(self, hops: list[Hop]) -> float:
        lift = 1.0
        for hop in hops:
            if hop.attention is not None:
                lift *= hop.attention * self._links.degree(hop.head)
        lift = math.pow(lift, 1 / len(hops))
        return 1 + lift / (1 + lift)


def is_shared(there: Hop, back: Hop) -> bool:
    """Whether two hops say that both of their outer nodes have the same fact."""
    return there.relation == back.relation and back.inverse and not there.inverse
