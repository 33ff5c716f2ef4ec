"""The paths in one item's score, grouped by the item's facts and by the route that they take."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from whyrec.arrays import Flags, Ints
from whyrec.explain.answer import FactContribution
from whyrec.explain.names import Hop, Names
from whyrec.score.parts.path_steps import ARRIVING, LEAVING, NO_RELATION, PathArrays, Walks


class Route(NamedTuple):
    """Paths that differ only in the history item that they start from, the strongest first."""

    total: float
    paths: list[int]
    """Positions among the item's paths."""


class ItemPaths:
    """Every path of the path term that ends at one item, for one history."""

    def __init__(self, names: Names, arrays: PathArrays, walks: Walks, item: int) -> None:
        self._names, self._arrays, self._walks, self._item = names, arrays, walks, item
        self.contributions: list[float] = walks.contributions.tolist()
        self.entries: list[int] = walks.reach.entries.tolist()

    def facts(self) -> list[FactContribution]:
        """The whole term, split by the fact that each path arrives by, the largest first."""
        last, sums = self._walks.last, defaultdict[tuple[int, int], float](float)
        keys = zip((last.relations >> 1).tolist(), last.nodes.tolist(), strict=True)
        for key, contribution in zip(keys, self.contributions, strict=True):
            sums[key] += contribution
        facts = []
        for (relation, node), amount in sorted(sums.items(), key=lambda pair: -pair[1]):
            tail, name = self._names.node(node), self._names.relation(relation)
            fact: FactContribution = {
                "relation": name,
                "tail": tail["id"] if tail else None,
                "contribution": amount,
            }
            if tail and "name" in tail:
                fact["name"] = tail["name"]
            if amount:
                facts.append(fact)
        return facts

    def routes(self, is_citable: Flags, types: Ints, count: int) -> list[Route]:
        """The `count` routes from citable history entries with the largest totals, in that order.

        Entries with different event `types` need different verbs, so they do not share a route.
        """
        reach, last, amounts = self._walks
        [usable] = (is_citable[reach.entries] & (amounts > 0)).nonzero()
        if not len(usable):
            return []
        columns = types[reach.entries], reach.first.relations, reach.chains, last.relations
        keys = np.array([*columns, last.nodes]).take(usable, axis=1)
        order = np.lexsort((-amounts[usable], *keys))
        keys, paths = keys.take(order, axis=1), usable[order]
        changes = np.flatnonzero((keys[:, 1:] != keys[:, :-1]).any(axis=0)) + 1
        bounds = np.concatenate([[0], changes, [len(paths)]])
        totals = np.add.reduceat(amounts[paths], bounds[:-1])
        return [
            Route(totals.item(route), paths[bounds[route] : bounds[route + 1]].tolist())
            for route in (-totals).argsort(kind="stable")[:count].tolist()
        ]

    def showable(self, route: Route) -> list[int]:
        """The route's paths that pass no hidden item, and no fact that an edit has removed."""
        names, (reach, last, _), lead = self._names, self._walks, route.paths[0]
        leaving, arriving = reach.first.relations.item(lead), last.relations.item(lead)
        before = names.node(last.nodes.item(lead))
        if before is None or not names.still_holds(self._item, arriving, last.nodes.item(lead)):
            return []
        starts, after = reach.first.items, reach.first.nodes.item(lead)
        if leaving == NO_RELATION:
            return route.paths
        return [
            path for path in route.paths if names.still_holds(starts.item(path), leaving, after)
        ]

    def hops(self, path: int) -> list[Hop]:
        """The steps of a showable path, from its history item on."""
        names, last, hops, scale = self._names, self._walks.last, [], 1.0
        for node, directed, attention in self._steps_before_last(path):
            if directed == NO_RELATION:  # A fact between the two items is shown as one step.
                scale = attention
            elif tail := names.node(node):
                hops.append(Hop(tail, names.relation(directed >> 1), bool(directed & 1), attention))
        directed, attention = last.relations.item(path), last.attention.item(path, ARRIVING)
        end, relation = names.item(self._item), names.relation(directed >> 1)
        return [*hops, Hop(end, relation, not directed & 1, scale * attention)]

    def _steps_before_last(self, path: int) -> Iterator[tuple[int, int, float]]:
        """The node that each step ends at, its directed relation, and its attention."""
        first, arrays = self._walks.reach.first, self._arrays
        yield (
            first.nodes.item(path),
            first.relations.item(path),
            first.attention.item(path, LEAVING),
        )
        if (chain := self._walks.reach.chains.item(path)) >= 0:
            _, end, bridge = arrays.chain_nodes[:, chain].tolist()
            relations, attention = arrays.chain_relations[chain], arrays.chain_attention[chain]
            nodes = [end] if bridge < 0 else [bridge, end]
            yield from zip(nodes, relations.tolist(), attention.tolist(), strict=False)
