"""Neighbours: for each item, the items most often liked with it or sharing its facts.

    N[j, i] = degree_j^-a * (sum over rows r that hold both of  size_r^-b) * degree_i^-c

A row is a user's likes, or the items of one entity. Low-rank blocks blur exactly these near ties.
"""

from collections.abc import Sequence

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from whyrec.arrays import Floats
from whyrec.score.parts.neighbours import NeighbourTable
from whyrec.training.parts.base import FitContext, FittedTerm, Learned
from whyrec.training.tensors.sparse import Edges

LONGEST_ROW = 1000
LARGEST_ENTITY = 300
PRODUCTS_PER_CHUNK = 2 * 10**7


def fit(context: FitContext) -> Learned:
    """The `neighbours` term: a table from feedback and, without paths, one from facts."""
    if not (size := context.settings.blend.neighbours):
        return Learned()
    feedback, facts = context.task.feedback, context.task.fact_rows
    weights = feedback.signed(feedback.weights.new_tensor(0.5))
    tables = [nearest(feedback.edges, weights, size, (0.5, 0.5, 0.3))]
    facts = facts.subset((facts.degrees[facts.rows] <= LARGEST_ENTITY).nonzero().squeeze(1))
    # Paths cover shared facts, and learn which of them matter.
    if len(facts) and "paths" not in context.so_far.terms:
        tables.append(nearest(facts, weights.new_ones(len(facts)), -(-size // 2), (0.5, 1.0, 0.5)))
    return Learned(terms={"neighbours": FittedTerm(tables, _side_by_side)})


def _side_by_side(tables: Sequence[NeighbourTable], factors: Floats) -> NeighbourTable:
    scores = [table.scores * own[table.items] for table, own in zip(tables, factors, strict=True)]
    return NeighbourTable(np.hstack([table.items for table in tables]), np.hstack(scores))


def nearest(
    rows: Edges, weights: Tensor, size: int, exponents: tuple[float, float, float]
) -> NeighbourTable:
    """The `size` largest entries in each row of N, for `exponents` (a, b, c)."""
    source, row, target = exponents
    n_items, row_sizes = rows.n_columns, rows.degrees.index_select(0, rows.rows).float()
    degrees = (rows.column_sums(weights) + 2).cpu().numpy()
    # A row makes size^2 products, so a very long one is thinned to a sample.
    chances = (LONGEST_ROW / row_sizes).clamp_max(1)
    weights = weights * row_sizes.pow(-row / 2) * (torch.rand_like(chances) < chances)
    parts = (weights, rows.columns.int(), rows.offsets.int())
    matrix = sparse.csr_array(tuple(p.cpu().numpy().copy() for p in parts), (rows.n_rows, n_items))
    matrix.eliminate_zeros()
    by_item = matrix.T.tocsr()
    matrix.data *= degrees[matrix.indices] ** -target

    items, scores = np.zeros((n_items, size), np.int32), np.zeros((n_items, size), np.float32)
    n_products = np.cumsum(by_item.sign() @ np.diff(matrix.indptr).astype(np.int64))
    cuts = np.flatnonzero(np.diff(n_products // PRODUCTS_PER_CHUNK)) + 1
    for start, stop in zip([0, *cuts], [*cuts, n_items], strict=True):
        products = by_item[start:stop] @ matrix
        bounds = products.indptr.tolist()
        for item, first, last in zip(range(start, stop), bounds, bounds[1:], strict=False):
            others = products.indices[first:last]
            values = products.data[first:last] * (others != item)
            best = np.argpartition(values, -size)[-size:] if len(values) > size else slice(None)
            n_kept = min(len(values), size)
            items[item, :n_kept], scores[item, :n_kept] = others[best], values[best]
    scores *= degrees[:, None] ** -source
    return NeighbourTable(items, scores)
