"""The facts as they stand now: the bundle's graph, with the catalogue's live edits laid over it.

A search touches a few dozen edges, so this reads them through memory views, which give Python
numbers several times faster than NumPy does.
"""

from bisect import bisect_left
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from operator import itemgetter
from typing import TypeAlias
from weakref import WeakKeyDictionary

import numpy as np

from whyrec.items.catalogue import Catalogue
from whyrec.storage.bundle import Bundle

MAX_NEIGHBOURS = 256

Key: TypeAlias = int | str
"""A node of the bundle's graph; `~i` for an added item i; or the name of a newer entity."""
Edit: TypeAlias = dict[Key, list[str]]
"""An item's live facts: its relations to each entity."""
_UNEDITED: tuple[Edit | None, Edit | None] = None, None


@dataclass(slots=True)
class Hop:
    tail: Key
    relation: str
    inverse: bool
    attention: float | None
    lift: float
    """The attention, over an even split between the head's edges. 1 where there is none."""


def _hop(tail: Key, relation: str, inverse: bool, attention: float | None, degree: int) -> Hop:
    return Hop(tail, relation, inverse, attention, 1 if attention is None else attention * degree)


class _Trained:
    """What depends on the bundle alone, and so outlives a change of the catalogue."""

    def __init__(self, bundle: Bundle) -> None:
        self.graph = graph = bundle.graph
        self.n_items = len(bundle.items)
        self.relation_names = bundle.relations.ids
        self.offsets, self.tails = graph.offsets.data, graph.tails.data
        self.relations, self.inverse = graph.relations.data, graph.inverse.data
        self.attention = None if graph.attention is None else graph.attention.data
        entity_edges = graph.tails[graph.offsets[self.n_items] :]
        self.has_chains = bool(entity_edges.max(initial=-1) >= self.n_items)
        self.usual_crowds = self._usual_crowds()
        self._narrowed: dict[tuple[int, int], list[int]] = {}

    def _usual_crowds(self) -> dict[str, float]:
        """By relation, the mean number of its edges at an item that has any."""
        graph, n_relations = self.graph, max(len(self.relation_names), 1)
        own = slice(graph.offsets[self.n_items])
        owners = np.arange(self.n_items).repeat(np.diff(graph.offsets[: self.n_items + 1]))
        pairs = np.sort(owners * n_relations + graph.relations[own])
        pairs = pairs[np.diff(pairs, prepend=-1) != 0]  # Many times faster than np.unique.
        n_edges = np.bincount(graph.relations[own])
        means = n_edges / np.maximum(np.bincount(pairs % n_relations), 1)
        return dict(zip(self.relation_names, means.tolist(), strict=False))

    def tails_between(self, first: int, last: int) -> list[int]:
        """The tails of these edges or, where there are too many, those with fewest edges."""
        if last - first <= MAX_NEIGHBOURS:
            return self.tails[first:last].tolist()
        if (first, last) not in self._narrowed:
            tails, offsets = self.graph.tails[first:last], self.graph.offsets
            degrees = offsets[tails + 1] - offsets[tails]
            order = np.lexsort((degrees, degrees == 1))  # Dead ends go last.
            self._narrowed[first, last] = tails[order[:MAX_NEIGHBOURS]].tolist()
        return self._narrowed[first, last]

    @cached_property
    def mean_attention(self) -> dict[tuple[str | None, bool], float]:
        """By relation and direction. The relation None stands for all of them."""
        graph, means = self.graph, dict[tuple[str | None, bool], float]()
        if graph.attention is None:
            return means
        for inverse in (False, True):
            own = graph.inverse == inverse
            counts = np.bincount(graph.relations[own])
            sums = np.bincount(graph.relations[own], graph.attention[own])
            means[None, inverse] = float(sums.sum() / counts.sum()) if len(counts) else 1.0
            for row in np.flatnonzero(counts):
                means[self.relation_names[row], inverse] = float(sums[row] / counts[row])
        return means


_TRAINED: WeakKeyDictionary[Bundle, _Trained] = WeakKeyDictionary()


class Links:
    """An edited item's live facts replace the trained facts of which it is the head."""

    def __init__(self, catalogue: Catalogue) -> None:
        self._catalogue = catalogue
        bundle = catalogue.bundle
        if bundle not in _TRAINED:
            _TRAINED[bundle] = _Trained(bundle)
        self._trained = _TRAINED[bundle]
        self.has_attention = bundle.graph.attention is not None
        self.has_chains = self._trained.has_chains
        self.usual_crowds = self._trained.usual_crowds
        self._live_facts = catalogue.live_facts
        self._edits: dict[int, Edit] = {}

    def key(self, item: int) -> int:
        return item if item < self._trained.n_items else ~item

    def item(self, node: Key) -> int | None:
        """The item index of a node, or None for an entity."""
        if isinstance(node, str) or node >= self._trained.n_items:
            return None
        return node if node >= 0 else ~node

    def entity_name(self, node: Key) -> str:
        if isinstance(node, str):
            return node
        return self._catalogue.bundle.entities[node - self._trained.n_items]

    def degree(self, node: Key) -> int:
        """How many edges a node has. Trained edges that an edit replaced still count."""
        first, last = self._span(node)
        if not self._live_facts:
            return last - first
        if (item := self.item(node)) is None:
            return last - first + self._live_counts[self.entity_name(node)]
        return last - first + len(self._live_facts.get(item, ()))

    def neighbours(self, node: Key, *, entities_only: bool = False) -> list[Key]:
        """A bounded list of the nodes that `hops` may reach from here."""
        first, last = self._span(node)
        if entities_only:
            first = bisect_left(self._trained.tails, self._trained.n_items, first, last)
        nodes = [*self._trained.tails_between(first, last), *(self._edit(node) or ())]
        return nodes if entities_only else list(dict.fromkeys(nodes))

    def hops(self, head: Key, tail: Key) -> list[Hop]:
        """Every edge from one node to another."""
        trained = self._trained
        first, last = self._span(head)
        degree, edits = last - first, _UNEDITED
        if self._live_facts:
            degree, edits = self.degree(head), (self._edit(head), self._edit(tail))
        found = []
        attention: float | None
        if isinstance(tail, int):
            edge = bisect_left(trained.tails, tail, first, last)
            while edge < last and trained.tails[edge] == tail:
                inverse = bool(trained.inverse[edge])
                if edits[inverse] is None:
                    relation = trained.relation_names[trained.relations[edge]]
                    attention = None if trained.attention is None else trained.attention[edge]
                    found.append(_hop(tail, relation, inverse, attention, degree))
                edge += 1
        if self._live_facts:
            for inverse, edit, entity in (False, edits[0], tail), (True, edits[1], head):
                for relation in edit.get(entity, ()) if edit else ():
                    means = trained.mean_attention
                    attention = means.get((relation, inverse), means.get((None, inverse)))
                    found.append(_hop(tail, relation, inverse, attention, degree))
        return found

    def facts(self, item: int) -> tuple[list[Key], list[str]]:
        """The far end and the relation of an item's edges: a bounded number of them."""
        first, last = self._span(item)
        if self._edit(item) is not None or last - first > MAX_NEIGHBOURS:
            hops = [hop for node in self.neighbours(item) for hop in self.hops(item, node)]
            return [hop.tail for hop in hops], [hop.relation for hop in hops]
        trained = self._trained
        relations = map(trained.relation_names.__getitem__, trained.relations[first:last])
        return [*trained.tails[first:last]], [*relations]

    def _span(self, node: Key) -> tuple[int, int]:
        if isinstance(node, str) or node < 0:
            return 0, 0
        return self._trained.offsets[node], self._trained.offsets[node + 1]

    def _edit(self, node: Key) -> Edit | None:
        if not self._live_facts or (item := self.item(node)) not in self._live_facts:
            return None
        if item not in self._edits:
            edit: Edit = {}
            for relation, name in self._live_facts[item]:
                row = self._catalogue.bundle.entities.index(name)
                tail = name if row is None else self._trained.n_items + row
                edit.setdefault(tail, []).append(relation)
            self._edits[item] = edit
        return self._edits[item]

    @cached_property
    def _live_counts(self) -> Counter[str]:
        """How many live facts name each entity."""
        return Counter(map(itemgetter(1), chain.from_iterable(self._live_facts.values())))
