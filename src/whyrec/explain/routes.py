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
from functools import cached_property, lru_cache, partial
from itertools import islice
from operator import itemgetter
from typing import TypeAlias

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
KEPT_TARGETS, KEPT_NEIGHBOURHOODS, KEPT_HOPS = 1_024, 2_048, 8_192

Way: TypeAlias = tuple[Key, ...]
"""The nodes between the two items."""
Route: TypeAlias = tuple[float, list[Hop]]
"""A quality, and the hops that have it."""


class Target:
    """The surroundings of an item that is explained. They are the same for every user."""

    def __init__(self, links: Links, n_items: int, item: int) -> None:
        self._links = links
        self.node = links.key(item)
        self._few = n_items * FEW
        self._log_items = math.log(max(n_items, 8) / (2 + self._few))
        nodes, relations = links.facts(self.node)
        self.crowds = crowds = {
            relation: max(count, links.usual_crowds.get(relation, 1))
            for relation, count in Counter(relations).items()
        }
        self.near: dict[Key, tuple[float, Way]] = {}
        """Its neighbours, each with the short way through it, after that way's specificity."""
        for node, relation in zip(nodes, relations, strict=True):
            degree, crowd = links.degree(node), crowds[relation]
            elsewhere = degree - 1 or 1  # One of a large cast counts if known from other items.
            prominence = (1 + 1 / crowd) * elsewhere / (2 * elsewhere + crowd - 1)
            value = self._rarity(degree) * prominence
            if node not in self.near or value > self.near[node][0]:
                self.near[node] = value, (node,)

    def chains(self, around: list[Key]) -> Iterator[tuple[float, Way]]:
        """The ways of two or three entities from a start's neighbours, with their specificity."""
        way: Way
        for first, second in self._second_ring(around):
            if second in self.near:
                way = first, second
            elif (third := self._ring.get(second, first)) != first:
                way = first, second, third
            else:
                continue
            others = (LONGER * self._rarity(self._links.degree(node)) for node in way[:-1])
            yield self.near[way[-1]][0] * math.prod(others), way

    def _rarity(self, degree: int) -> float:
        """1 for a node with two edges; nearly 0 for one that all items share."""
        if degree <= 2:
            return 1
        rest = 1 - math.log((degree + self._few) / (2 + self._few)) / self._log_items
        return rest * rest if rest > 0.05 else 0.0025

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
    def _ring(self) -> dict[Key, Key]:
        """Entities two hops away, each with the most specific entity on the way."""
        return {second: first for first, second in [*self._second_ring([*self.near])][::-1]}


class Atlas:
    """The links, with the latest look-ups kept: most explanations meet the same popular items."""

    def __init__(self, links: Links, hidden: Flags) -> None:
        self.links, self.hidden = links, hidden
        self.target = lru_cache(KEPT_TARGETS)(partial(Target, links, len(hidden)))
        self.neighbours = lru_cache(KEPT_NEIGHBOURHOODS)(links.neighbours)
        self.hops = lru_cache(KEPT_HOPS)(links.hops)


class RouteFinder:
    """Finds routes to one item. The work for each start is bounded, whatever the graph."""

    def __init__(self, atlas: Atlas, item: int) -> None:
        self._atlas, self._target = atlas, atlas.target(item)
        self._n_chain_searches = MAX_CHAIN_SEARCHES if atlas.links.has_chains else 0

    def routes_from(self, item: int, at_least: float) -> list[Route]:
        """Routes of up to four hops, or none if the quality of all would be below `at_least`."""
        if not self._target.near:
            return []
        start = self._atlas.links.key(item)
        ways = self._ways(start)
        if not ways or ways[0][0] < at_least:
            return []
        found: list[tuple[float, float, float, list[Hop]]] = []
        for specificity, way in ways:
            if found and (specificity < found[0][1] * OUTCLASSED or len(found) == MAX_ROUTES):
                break
            if hops := self._hops(start, way):
                attention = _attention(hops)
                found.append((specificity * attention, specificity, attention, hops))
        if len(found) < 2:
            return [(specificity, hops) for _, specificity, _, hops in found]
        found.sort(key=_first, reverse=True)
        _, best, attended, _ = found[0]
        return [
            (min(best, specificity * min(attention / attended, 1)), hops)
            for _, specificity, attention, hops in found
        ]

    def _ways(self, start: Key) -> list[tuple[float, Way]]:
        """What may lie between a start and the target, the most specific first."""
        around = self._atlas.neighbours(start)
        ways = list(filter(None, map(self._target.near.get, around)))
        if start in self._target.near:
            ways.append((1.0, ()))
        if self._n_chain_searches and all(specificity < WEAK for specificity, _ in ways):
            self._n_chain_searches -= 1
            ways += self._target.chains(around)
        ways.sort(key=_first, reverse=True)
        return ways

    def _hops(self, start: Key, way: Way) -> list[Hop] | None:
        """One edge per step: a relation that both items share, or else the most attended."""
        atlas, end = self._atlas, self._target.node
        if start in way or end in way:
            return None
        if len(way) != 1:
            choices = list(map(atlas.hops, (start, *way), (*way, end)))
            return list(map(_most_attended, choices)) if all(choices) else None
        [middle] = way
        if (item := atlas.links.item(middle)) is not None and atlas.hidden[item]:
            return None
        there, back = atlas.hops(start, middle), atlas.hops(middle, end)
        if not (there and back):
            return None
        if len(there) == len(back) == 1:
            return there + back
        if shared := [[a, b] for a in there for b in back if is_shared(a, b)]:
            return min(shared, key=lambda hops: self._target.crowds.get(hops[1].relation, 1))
        return [_most_attended(there), _most_attended(back)]


_first = itemgetter(0)


def _most_attended(hops: list[Hop]) -> Hop:
    return max(hops, key=lambda hop: hop.attention or 0.0)


def _attention(hops: list[Hop]) -> float:
    lift = 1.0
    for hop in hops:
        lift *= hop.lift
    lift = math.pow(lift, 1 / len(hops))
    return 1 + lift / (1 + lift)


def is_shared(there: Hop, back: Hop) -> bool:
    """Whether two hops say that both of their outer nodes have the same fact."""
    return there.relation == back.relation and back.inverse and not there.inverse
