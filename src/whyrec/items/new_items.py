"""Vectors for an item that has facts and no feedback.

Training fits a ridge regression from IDF-weighted facts to item vectors. It is stored in its dual
form, one row per trained item, because a graph has many more entities than items: a new item is
the mean item plus the rows of the items it shares facts with, weighted by how alike the facts are.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from whyrec.arrays import Floats
from whyrec.score.formula import ItemVectors
from whyrec.storage.bundle import Bundle

ROWS_PER_CHUNK = 32
KEPT_EFFECTS = 4096
_WIDENED = np.arange(2**16, dtype=np.uint16).view(np.float16).astype(np.float32)
"""Every float16, by its bits. Looking one up is several times faster than NumPy's cast."""


@dataclass(frozen=True)
class FactRegression:
    """A vector here is an item's embedding followed by its history vector, `d` columns in all.

    mean: `[d]`. coefficients: `[n_items, d]`, float16, divided by the norm of the item's facts.
    specificity: `[n_nodes]`, each node's IDF weight. tried_scales: the mean over items.
    """

    mean: Floats
    coefficients: Floats
    specificity: Floats
    tried_scales: Floats


def vectors_from_facts(bundle: Bundle, facts: Sequence[Sequence[tuple[str, str]]]) -> ItemVectors:
    """One row for each list of (relation, tail). Tails that training never met add nothing.

    A row is the same to the last bit whatever the other lists, so replicas agree.
    """
    regression, effect = _effects(bundle)
    rows = np.zeros((len(facts), len(regression.mean)), np.float32)
    norms = np.ones((len(facts), 1), np.float32)
    rows_by_entity = defaultdict(list)
    weights = regression.specificity[len(bundle.items) :].data
    for place, (row, item_facts) in enumerate(zip(rows, facts, strict=True)):
        found = {bundle.entities.index(tail) for _, tail in item_facts}
        entities = sorted(entity for entity in found if entity is not None)
        norms[place] = math.hypot(*map(weights.__getitem__, entities)) or 1
        for entity in entities:
            rows_by_entity[entity].append(row)
    for entity in sorted(rows_by_entity):
        term = effect(len(bundle.items) + entity)
        for row in rows_by_entity[entity]:
            row += term
    rows /= norms
    rows += regression.mean
    trained = bundle.scorer.vectors
    width, n_blocks = trained.item_embeddings.shape[1], trained.tried_scales.shape[1]
    return ItemVectors(
        np.ascontiguousarray(rows[:, :width]),
        np.ascontiguousarray(rows[:, width:]),
        np.tile(regression.tried_scales[:n_blocks], (len(facts), 1)),
    )


@lru_cache(maxsize=1)
def _effects(bundle: Bundle) -> tuple[FactRegression, Callable[[int], Floats]]:
    regression, graph = bundle.part("fact_regression", FactRegression), bundle.graph

    offsets, tails, n_items = graph.offsets.data, graph.tails.data, len(regression.coefficients)
    bits = regression.coefficients.view(np.uint16)

    def compute(node: int) -> Floats:
        neighbours = dict.fromkeys(tails[offsets[node] : offsets[node + 1]])
        items = [neighbour for neighbour in neighbours if neighbour < n_items]
        total = np.zeros(len(regression.mean), np.float32)
        for start in range(0, len(items), ROWS_PER_CHUNK):
            rows = bits.take(items[start : start + ROWS_PER_CHUNK], axis=0)
            total += np.add.reduce(_WIDENED.take(rows, mode="wrap"))
        total *= regression.specificity.item(node) ** 2
        return total

    kept = lru_cache(KEPT_EFFECTS)(compute)

    def effect(node: int) -> Floats:
        """What one fact adds to a vector. Those of facts that many items share are kept."""
        return kept(node) if offsets[node + 1] - offsets[node] > ROWS_PER_CHUNK else compute(node)

    return regression, effect
