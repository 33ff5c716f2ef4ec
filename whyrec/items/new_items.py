"""Vectors for an item that has facts and no feedback.

Training fits a ridge regression from IDF-weighted facts to item vectors. It is stored in its dual
form, one row per trained item, because a graph has many more entities than items: a new item is
the mean item plus the rows of the items it shares facts with, weighted by how alike the facts are.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from whyrec.arrays import Floats
from whyrec.score.scoring import ItemVectors
from whyrec.storage.bundle import Bundle

ROWS_PER_CHUNK = 4096
KEPT_EFFECTS = 4096


@dataclass(frozen=True)
class FactRegression:
    """A vector here is an item's key followed by its history vector, `d` columns in all.

    mean: `[d]`. coefficients: `[n_items, d]`, already divided by the norm of the item's facts.
    specificity: `[n_nodes]`, each node's IDF weight. tried_scales: the mean over items.
    """

    mean: Floats
    coefficients: Floats
    specificity: Floats
    tried_scales: Floats


def vectors_from_facts(bundle: Bundle, facts: Sequence[Sequence[tuple[str, str]]]) -> ItemVectors:
    """One row for each list of (relation, tail). Tails that training never met add nothing."""
    regression, effect = _effects(bundle)
    rows = np.tile(regression.mean, (len(facts), 1))
    for row, item_facts in zip(rows, facts, strict=True):
        entities = {bundle.entities.index(tail) for _, tail in item_facts}
        nodes = [len(bundle.items) + entity for entity in entities if entity is not None]
        if norm := float(np.linalg.norm(regression.specificity[nodes])):
            row += sum(map(effect, sorted(nodes))) / norm
    trained = bundle.scorer.vectors
    n_key_columns, n_neighbours = trained.keys.shape[1], trained.neighbour_items.shape[1]
    return ItemVectors(
        np.ascontiguousarray(rows[:, :n_key_columns]),
        np.ascontiguousarray(rows[:, n_key_columns:]),
        np.tile(regression.tried_scales, (len(facts), 1)),
        np.zeros((len(facts), n_neighbours), trained.neighbour_items.dtype),
        np.zeros((len(facts), n_neighbours), trained.neighbour_scores.dtype),
    )


@lru_cache(maxsize=1)
def _effects(bundle: Bundle) -> tuple[FactRegression, Callable[[int], Floats]]:
    regression, graph = bundle.part("fact_regression", FactRegression), bundle.graph

    @lru_cache(maxsize=KEPT_EFFECTS)
    def effect(node: int) -> Floats:
        """What one fact adds to a vector."""
        neighbours = graph.tails[graph.edges(node)]  # ascending
        is_counted = neighbours < len(regression.coefficients)
        is_counted[1:] &= neighbours[1:] != neighbours[:-1]
        items, total = neighbours[is_counted], np.zeros_like(regression.mean)
        for start in range(0, len(items), ROWS_PER_CHUNK):
            rows = regression.coefficients[items[start : start + ROWS_PER_CHUNK]]
            total += rows.sum(axis=0, dtype=np.float32)
        total *= regression.specificity[node] ** 2
        return total

    return regression, effect
