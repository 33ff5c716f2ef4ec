"""Differentiable operations over a list of edges. None of them makes a dense matrix.

Autograd's own sparse constructors allocate rows x columns in the backward pass, so the two
products are written as Functions, each with the other as its derivative.
"""

import warnings
from functools import cached_property
from typing import Any, Self

import torch
from torch import Tensor
from torch.nn import functional

warnings.filterwarnings("ignore", "Sparse CSR tensor support is in beta")

STRIP_WIDTH = 32
LEAST_RADIX_SORTED = 2**15
"""Torch sorts fewer keys by comparisons, several times slower than NumPy does."""


def offsets_of(rows: Tensor, n_rows: int) -> Tensor:
    """Where each row starts in `rows`, which ascend: `[n_rows + 1]`."""
    if rows.is_cuda or len(rows) > 40 * n_rows:  # On a GPU, bincount waits for the host.
        return torch.searchsorted(rows, torch.arange(n_rows + 1, device=rows.device))
    return functional.pad(rows.bincount(minlength=n_rows).cumsum(0), (1, 0))


def strips(vectors: Tensor) -> tuple[Tensor, ...]:
    """Groups of columns, narrow enough that their sparse products stay in the processor's cache."""
    return (vectors,) if vectors.is_cuda else vectors.split(STRIP_WIDTH, 1)


class Edges:
    """Edges from `rows` (ascending) to `columns`, both int64 `[n_edges]`. Repeats are allowed."""

    def __init__(self, rows: Tensor, columns: Tensor, n_rows: int, n_columns: int) -> None:
        self.rows, self.columns = rows, columns
        self.n_rows, self.n_columns = n_rows, n_columns
        self.offsets = offsets_of(rows, n_rows)

    def __len__(self) -> int:
        return len(self.rows)

    def subset(self, positions: Tensor) -> Self:
        """The edges at these positions, which must ascend."""
        rows, columns = (
            self.rows.index_select(0, positions),
            self.columns.index_select(0, positions),
        )
        return type(self)(rows, columns, self.n_rows, self.n_columns)

    def head(self, n_rows: int) -> Self:
        """The edges of the first `n_rows` rows."""
        if n_rows == self.n_rows:
            return self
        end = int(self.offsets[n_rows])
        return type(self)(self.rows[:end], self.columns[:end], n_rows, self.n_columns)

    @cached_property
    def degrees(self) -> Tensor:
        """The number of edges of each row: `[n_rows]`."""
        return self.offsets.diff()

    @cached_property
    def filled_rows(self) -> Tensor:
        """The rows that have an edge."""
        return self.degrees.nonzero().squeeze(1)

    @cached_property
    def reverse_order(self) -> Tensor:
        """Where each edge of `reversed` is in this list."""
        # The radix sort takes time in proportion to the key's width.
        keys = self.columns.to(torch.int16 if self.n_columns < 2**15 else torch.int32)
        if keys.is_cpu and len(keys) < LEAST_RADIX_SORTED:
            return torch.from_numpy(keys.numpy().argsort(kind="stable"))
        return keys.argsort(stable=True)

    @cached_property
    def reversed(self) -> "Edges":
        """The same edges, from the columns to the rows."""
        order = self.reverse_order
        rows, columns = self.columns.index_select(0, order), self.rows.index_select(0, order)
        return Edges(rows, columns, self.n_columns, self.n_rows)

    def gather(self, weights: Tensor, vectors: Tensor) -> Tensor:
        """For each row, the weighted sum of its columns' vectors: `[n_rows, d]`."""
        result: Tensor = _Gather.apply(self, weights, vectors)  # type: ignore[no-untyped-call]
        return result

    def scatter(self, weights: Tensor, vectors: Tensor) -> Tensor:
        """For each column, the weighted sum of its rows' vectors: `[n_columns, d]`."""
        return self.reversed.gather(weights.index_select(0, self.reverse_order), vectors)

    def dots(self, queries: Tensor, keys: Tensor) -> Tensor:
        """For each edge, its row's query times its column's key: `[n_edges]`."""
        result: Tensor = _Dots.apply(self, queries, keys)  # type: ignore[no-untyped-call]
        return result

    def row_sums(self, values: Tensor) -> Tensor:
        """From one value per edge, the sum for each row: `[n_rows]`."""
        return values.new_zeros(self.n_rows).index_add(0, self.rows, values)

    def column_sums(self, values: Tensor) -> Tensor:
        """From one value per edge, the sum for each column: `[n_columns]`."""
        return values.new_zeros(self.n_columns).index_add(0, self.columns, values)

    def shares(self, values: Tensor) -> Tensor:
        """Each edge's value, divided by the sum of the values in its row."""
        return values / self.row_sums(values).clamp_min(1e-12).index_select(0, self.rows)

    def softmax(self, logits: Tensor) -> Tensor:
        """A softmax over the edges of each row."""
        peaks = torch.segment_reduce(logits.detach(), "max", offsets=self.offsets, unsafe=True)
        return self.shares((logits - peaks.index_select(0, self.rows)).exp())

    def has(self, rows: Tensor, columns: Tensor) -> Tensor:
        """Whether each pair is an edge. The columns of each row must ascend."""
        known, asked = self.rows * self.n_columns + self.columns, rows * self.n_columns + columns
        if not len(known):
            return torch.zeros_like(asked, dtype=torch.bool)
        return known[torch.searchsorted(known, asked).clamp_max(len(known) - 1)] == asked

    def pick(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        """A random edge of each given row, and whether the row has any. There must be an edge."""
        degrees = self.degrees.index_select(0, rows)
        places = (torch.rand(len(rows), device=rows.device) * degrees).long().minimum(degrees - 1)
        return (self.offsets.index_select(0, rows) + places).clamp_min(0), degrees > 0


class _Gather(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, edges: Edges, weights: Tensor, vectors: Tensor) -> Tensor:
        ctx.edges = edges
        ctx.save_for_backward(weights, vectors)
        # Detached, embedding_bag skips the bookkeeping for its own backward pass.
        return functional.embedding_bag(
            edges.columns,
            vectors.detach().contiguous(),
            edges.offsets,
            mode="sum",
            per_sample_weights=weights.detach().contiguous(),
            include_last_offset=True,
        )

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[None, Tensor | None, Tensor | None]:
        (weights, vectors), (gradient,) = ctx.saved_tensors, gradients
        return (
            None,
            ctx.edges.dots(gradient, vectors) if ctx.needs_input_grad[1] else None,
            ctx.edges.scatter(weights, gradient) if ctx.needs_input_grad[2] else None,
        )


class _Dots(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, edges: Edges, queries: Tensor, keys: Tensor) -> Tensor:
        ctx.edges = edges
        ctx.save_for_backward(queries, keys)
        if queries.is_cuda or len(edges) > edges.n_rows * edges.n_columns:
            # cuSPARSE does not promise to take repeated or unsorted columns.
            rows, columns = queries.index_select(0, edges.rows), keys.index_select(0, edges.columns)
            return (rows * columns).sum(dim=1)
        shape, zeros = (edges.n_rows, edges.n_columns), queries.new_zeros(len(edges))
        pattern = torch.sparse_csr_tensor(
            edges.offsets, edges.columns, zeros, shape, check_invariants=False
        )
        products = torch.sparse.sampled_addmm(
            pattern, queries.contiguous(), keys.contiguous().T, beta=0
        )
        values: Tensor = products.values()
        return values

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[None, Tensor | None, Tensor | None]:
        (queries, keys), (gradient,) = ctx.saved_tensors, gradients
        return (
            None,
            ctx.edges.gather(gradient, keys) if ctx.needs_input_grad[1] else None,
            ctx.edges.scatter(gradient, queries) if ctx.needs_input_grad[2] else None,
        )
