"""What the nodes and relations of a path are called, and which of them may be said aloud."""

import re
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from whyrec.explain.answer import Node
from whyrec.explain.english import is_code, value_of
from whyrec.items.catalogue import Catalogue
from whyrec.items.spelling import caseless, spellings
from whyrec.storage.bundle import Bundle

N_SAMPLED_VALUES = 100
CODED_SHARE = 0.8
LONGEST_TITLE, SHORTENED_TITLE = 120, 80
_WIKIDATA_ID = re.compile(r"(?<=\S) \(Q\d+\)$")
"""It tells two people of one name apart in the data, and says nothing in a sentence."""


class Hop(NamedTuple):
    """One step of a path, to `node`. It is `inverse` if it runs from a fact's tail to its head."""

    node: Node
    relation: str
    inverse: bool
    attention: float


def spoken(node: Node) -> str:
    """What a sentence calls an item or an entity. A very long title is cut after a word."""
    name = node.get("name") or _WIKIDATA_ID.sub("", node["id"] or "")
    if len(name) <= LONGEST_TITLE:
        return name
    return re.sub(r"\W*\s\S{0,20}$", "", name[:SHORTENED_TITLE]) + "…"


class Names:
    """For one state of the catalogue. A graph node is a trained item or else an entity."""

    def __init__(self, catalogue: Catalogue) -> None:
        self._catalogue, self._bundle = catalogue, catalogue.bundle
        if self._bundle not in _CODED:
            _CODED[self._bundle] = _coded_relations(self._bundle)
        self._coded = _CODED[self._bundle]

    def item(self, item: int) -> Node:
        """An item, trained or added, by its index in the catalogue."""
        item_id = self._catalogue.item_id(item)
        return {"type": "item", "id": item_id, "name": self._catalogue.title(item) or item_id}

    def node(self, node: int) -> Node | None:
        """A node of the graph, or None for a hidden item, which no answer may name."""
        if node >= (n_trained := self._catalogue.n_trained):
            return {"type": "entity", "id": self._bundle.entities[node - n_trained]}
        return None if self._catalogue.hidden[node] else self.item(node)

    def relation(self, index: int) -> str:
        return self._bundle.relations[index]

    def is_code(self, hop: Hop) -> bool:
        """Whether a hop ends at a value that means nothing to a customer, such as `brand 2`.

        A name like U2 looks like a code too, so most values of the relation must look like one.
        """
        name = hop.node["id"] or ""
        is_suspect = (hop.relation, hop.inverse) in self._coded or value_of(hop.relation, name)
        return hop.node["type"] == "entity" and bool(is_suspect) and is_code(hop.relation, name)

    def still_holds(self, item: int, directed_relation: int, node: int) -> bool:
        """Whether a step between an item and a node is still a fact, after any live edits."""
        catalogue, is_from_node = self._catalogue, directed_relation & 1
        if is_from_node and node >= catalogue.n_trained:
            return True
        edit = catalogue.edit_of(node if is_from_node else item)
        if not edit.overrides(relation := caseless(self.relation(directed_relation >> 1))):
            return True
        tail = self.item(item) if is_from_node else self.node(node)
        name, own = caseless((tail and tail["id"]) or ""), edit.relations().get(relation)
        return own is not None and any(name in spellings(relation, value) for value in own.tails)


_CODED: WeakKeyDictionary[Bundle, set[tuple[str, bool]]] = WeakKeyDictionary()


def _coded_relations(bundle: Bundle) -> set[tuple[str, bool]]:
    """The (relation, inverse) pairs that mostly lead to codes, judged by a sample of each."""
    graph, n_items, coded = bundle.graph, len(bundle.items), set[tuple[str, bool]]()
    if "paths" not in bundle.scorer.terms:
        return coded
    edges = np.arange(0, len(graph.tails), len(graph.tails) // 500_000 + 1)
    edges = edges[graph.tails[edges] >= n_items]
    directed = 2 * graph.relations[edges].astype(np.int64) + graph.inverse[edges]
    pairs = np.unique(directed * graph.n_nodes + graph.tails[edges])
    kinds, starts = np.unique(pairs // graph.n_nodes, return_index=True)
    for kind, tails in zip(
        kinds.tolist(), np.split(pairs % graph.n_nodes, starts)[1:], strict=True
    ):
        relation, sample = bundle.relations[kind >> 1], tails[:: len(tails) // N_SAMPLED_VALUES + 1]
        looks = [is_code(relation, bundle.entities[node - n_items]) for node in sample.tolist()]
        if np.mean(looks) >= CODED_SHARE:
            coded.add((relation, bool(kind & 1)))
    return coded
