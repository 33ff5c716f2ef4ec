"""Fitting the ridge regression from facts to item vectors; see `whyrec.items.new_items`."""

import torch
from torch import Tensor

from whyrec.storage.graph import FactGraph
from whyrec.training.tensors.sparse import Edges, strips

RIDGE = 1.0
N_ITERATIONS = 10


class FactRidge:
    """Kernel ridge regression, where two items are as alike as the cosine of their facts."""

    def __init__(self, graph: FactGraph, is_cold: Tensor) -> None:
        n_items, end = len(is_cold), graph.offsets[len(is_cold)]
        pairs = torch.as_tensor(graph.heads()[:end] * graph.n_nodes + graph.tails[:end])
        pairs = pairs.to(is_cold.device).unique_consecutive()
        edges = Edges(pairs // graph.n_nodes, pairs % graph.n_nodes, n_items, graph.n_nodes)
        counts = edges.column_sums(torch.ones(len(edges), device=is_cold.device))
        self.specificity = (n_items / counts.clamp_min(1)).log1p()
        weights = self.specificity[edges.columns]
        self.norms = edges.row_sums(weights.square()).sqrt().clamp_min(0.1)
        weights = weights / self.norms[edges.rows]
        # A fact of one item adds only to that item's likeness to itself.
        is_shared = counts[edges.columns] > 1
        self._diagonal = RIDGE + edges.row_sums(weights.square() * ~is_shared)
        shared, columns = edges.columns[is_shared].unique(return_inverse=True)
        self._edges = Edges(edges.rows[is_shared], columns, n_items, len(shared))
        self.has_shared_facts = bool(len(shared))
        self._weights, self._is_warm = weights[is_shared], ~is_cold

    @torch.no_grad()
    def fit(self, vectors: Tensor) -> tuple[Tensor, Tensor]:
        """The mean `[d]` and dual coefficients `[n_items, d]`."""
        mean, solution = vectors[self._is_warm].mean(0), torch.zeros_like(vectors)
        if self.has_shared_facts:
            for part, targets in zip(strips(solution), strips(vectors - mean), strict=True):
                part.copy_(self._solve(targets))
        return mean, solution

    def _solve(self, targets: Tensor) -> Tensor:
        """By conjugate gradients, each column on its own."""
        is_warm = self._is_warm[:, None]
        residual = targets * is_warm
        solution = torch.zeros_like(residual)
        direction, error = residual.clone(), residual.square().sum(0)
        for _ in range(N_ITERATIONS):
            image = (
                self._spread(direction).addcmul_(direction, self._diagonal[:, None]).mul_(is_warm)
            )
            step = error / (direction * image).sum(0).clamp_min(1e-30)
            solution.addcmul_(direction, step)
            residual.addcmul_(image, -step)
            error, previous = residual.square().sum(0), error
            direction = torch.addcmul(residual, direction, error / previous.clamp_min(1e-30))
        return solution

    @torch.no_grad()
    def fill(self, vectors: Tensor) -> Tensor:
        """Give the items that have no feedback the vectors that their facts predict."""
        if bool(self._is_warm.all()):
            return vectors
        mean, coefficients = self.fit(vectors)
        return torch.where(self._is_warm[:, None], vectors, mean + self._spread(coefficients))

    def _spread(self, vectors: Tensor) -> Tensor:
        return self._edges.gather(self._weights, self._edges.scatter(self._weights, vectors))
