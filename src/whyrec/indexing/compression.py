"""FAISS inner-product indices, compressed so as to keep scores rather than distances."""

from typing import Any

import faiss
import numpy as np

from whyrec.arrays import Floats

MIN_ROWS = 1_024
"""Fewer rows than this are too few to fit a quantiser on."""
MIN_CODES, MAX_COLUMNS_PER_CODE = 32, 4
VARIANCE_CODED = 0.999
"""There are two codes for each direction that it takes to hold this share of the variance."""


class IndexBuilder:
    """Takes rows in batches. Without `queries`, the index is flat and exact.

    Otherwise rows are projected onto the directions along which real queries' scores vary most,
    and kept as 4-bit product codes that FAISS scans with SIMD. Queries take the dual projection,
    which is stored in the index, so the finished index is searched with ordinary vectors.
    """

    def __init__(self, sample: Floats, queries: Floats | None, max_codes: int) -> None:
        width = sample.shape[1]
        self._row_projection: Floats | None = None
        if queries is None:
            self.name = "Flat"
            self._codes: Any = faiss.IndexFlatIP(width)
            self.index: Any = self._codes
            return
        # The mean row adds the same to every score of a query.
        self._mean = sample.mean(axis=0)
        for_rows, for_queries, shares = _projections(sample - self._mean, queries)
        n_needed = 2 * np.count_nonzero(np.cumsum(shares) < VARIANCE_CODED)
        n_codes = min(max(int(n_needed), MIN_CODES), max_codes, max(width // 2, 1))
        n_columns = n_codes * min(MAX_COLUMNS_PER_CODE, width // n_codes)
        # Each code gets one strong direction and some weak ones.
        columns = np.arange(n_columns).reshape(-1, n_codes).T.ravel()
        self._row_projection = for_rows[:, columns]
        self.name = f"PQ{n_codes}x4fs"
        self._codes = faiss.IndexPQFastScan(n_columns, n_codes, 4, faiss.METRIC_INNER_PRODUCT)
        self._codes.pq.cp.niter = 10
        self._codes.train(self._projected(sample))
        transform = faiss.LinearTransform(width, n_columns, False)
        faiss.copy_array_to_vector(for_queries[:, columns].T.ravel(), transform.A)
        transform.is_trained = True
        self.index = faiss.IndexPreTransform(transform, self._codes)

    def add(self, rows: Floats) -> None:
        """Add `rows: [n, width]` at the end of the index."""
        self._codes.add(self._projected(rows))
        self.index.ntotal = self._codes.ntotal

    def _projected(self, rows: Floats) -> Floats:
        return rows if self._row_projection is None else (rows - self._mean) @ self._row_projection


def _projections(rows: Floats, queries: Floats) -> tuple[Floats, Floats, Floats]:
    """A and B with `(query @ B) . (row @ A) = query . row`, and each column's share of variance.

    Queries are whitened, and rows stretched to match, so that an error in a row costs the same
    score in every direction. The rows' principal axes then order the columns, largest first.
    """
    spreads, axes = np.linalg.eigh((queries.T @ queries).astype(np.float64))
    scales = np.sqrt(np.maximum(spreads, 1e-8 * spreads[-1]) + 1e-30)
    scales /= scales[-1]
    stretch = axes * scales
    variances, principal = np.linalg.eigh(stretch.T @ (rows.T @ rows) @ stretch)
    for_rows, for_queries = stretch @ principal[:, ::-1], axes / scales @ principal[:, ::-1]
    shares = variances[::-1] / max(variances.sum(), 1e-30)
    return for_rows.astype(np.float32), for_queries.astype(np.float32), shares
