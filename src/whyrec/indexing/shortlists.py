"""For each item, the others whose score it raises most."""

import math
from collections.abc import Sequence

import numpy as np

from whyrec.arrays import Floats
from whyrec.history import History
from whyrec.score.formula import knot_mix
from whyrec.score.ranking import top_k
from whyrec.score.scoring import Query, Scorer
from whyrec.search.indices import Indices
from whyrec.search.shortlists import TopItems

LENGTH = 128
BATCH = 512
POPULARITY_SHARE = 0.4
"""Popularity counts once in a score, and an item may be on several of a user's shortlists."""
BASELINE = 0.8
"""Scores count from this far between the mean item's and the last listed: unlisted ones' level."""


def build_shortlists(indices: Indices, histories: Sequence[History]) -> TopItems:
    """An item's term of the score depends on the rest of a history, so take a typical one's."""
    scorer, hidden = indices.bundle.scorer, indices.bundle.hidden
    vectors, n_items = scorer.vectors, scorer.n_items
    gains, fixed, neighbour_gain = _typical_factors(scorer, histories)
    mean_key, one = vectors.item_embeddings.mean(axis=0), np.ones(1, np.float32)
    lists = TopItems(np.zeros((n_items, LENGTH), np.int32), np.zeros((n_items, LENGTH), np.float32))
    for start in range(0, n_items, BATCH):
        rows = vectors.history[start : start + BATCH] * gains
        queries = np.hstack([rows, np.tile(fixed, (len(rows), 1))])
        results = indices.item_index.search(queries, min(2 * LENGTH, n_items))[1]
        for item, (vector, found) in enumerate(zip(queries, results, strict=True), start):
            others = np.union1d(found[found >= 0], vectors.neighbour_items[item])
            others = others[(others != item) & ~hidden[others]]
            query = Query(vector, np.array([item]), neighbour_gain * one, one)
            best, scores = top_k(scorer.scores(query, others), LENGTH)
            if len(best):
                lists.items[item, : len(best)] = others[best]
                for_being_listed = (1 - BASELINE) * abs(scores[-1] - vector @ mean_key)
                lists.scores[item, : len(best)] = scores - scores[-1] + for_being_listed
    return lists


def _typical_factors(scorer: Scorer, histories: Sequence[History]) -> tuple[Floats, Floats, float]:
    """Each history column's factor, the popularity columns' values and the co-liked term's factor.

    All are per unit of `1 / sqrt(length)`, by which every term but popularity shrinks.
    """
    blend = scorer.blend
    widths = [block.width for block in blend.blocks]
    starts = np.cumsum(widths) - widths
    lengths = [max(len(history), 1) for history in histories]
    tastes = np.array([scorer.history.take(history.items).sum(axis=0) for history in histories])
    norms = np.sqrt(np.add.reduceat(tastes**2, starts, axis=1) / np.array(lengths)[:, None])
    length = int(np.median(lengths))
    mix = knot_mix(length)
    weights = [mix @ block.weights * (not block.stored) for block in blend.blocks]
    gains = np.repeat(weights / np.maximum(np.median(norms, axis=0), 1e-6), widths)
    fixed = (
        np.array([mix @ row for row in blend.popularity.values()])
        * math.sqrt(length)
        * POPULARITY_SHARE
    )
    neighbour_gain = 0.0 if blend.neighbours is None else float(mix @ blend.neighbours)
    return gains.astype(np.float32), fixed.astype(np.float32), neighbour_gain
