"""Fitting the ridge regression from content to item vectors; see `whyrec.items.new_items`."""

import numpy as np
import torch
from torch import Tensor

from whyrec.items.content import Content
from whyrec.items.new_items import FactRegression, stretch
from whyrec.score.scoring import Scorer
from whyrec.training.tensors.sparse import Edges, strips

RIDGE = 0.8
N_ITERATIONS = 12
NEW_DISTANCE = 0.8
"""How far from the mean an item with no feedback is put, where a typical trained item is at 1."""


class FactRidge:
    """Kernel ridge regression, where two items are as alike as the cosine of their content."""

    def __init__(self, content: Content, is_cold: Tensor) -> None:
        self.content, self._is_warm = content, ~is_cold
        sizes, device = np.diff(content.offsets), is_cold.device
        # A feature of one item adds only to that item's likeness to itself.
        is_shared = (sizes > 1).repeat(sizes)
        own = np.bincount(content.items, content.values**2 * ~is_shared, len(is_cold))
        self._diagonal = torch.tensor(own, dtype=torch.float32, device=device)[:, None]
        sizes = sizes[sizes > 1]
        features = torch.tensor(np.arange(len(sizes)).repeat(sizes), device=device)
        items = torch.tensor(content.items[is_shared], dtype=torch.int64, device=device)
        self._by_feature = Edges(features, items, len(sizes), len(is_cold))
        self._values = torch.tensor(content.values[is_shared], device=device)
        self._values_by_item = self._values[self._by_feature.reverse_order]

    @torch.no_grad()
    def fit(self, vectors: Tensor) -> tuple[Tensor, Tensor]:
        """The mean `[d]` and dual coefficients `[n_items, d]` for `vectors: [n_items, d]`."""
        mean, solution = vectors[self._is_warm].mean(0), torch.zeros_like(vectors)
        if len(self._values):
            for part, targets in zip(strips(solution), strips(vectors - mean), strict=True):
                part.copy_(self._solve(targets))
        return mean, solution

    @torch.no_grad()
    def fill(self, vectors: Tensor, *, is_embedding: bool = False) -> Tensor:
        """Give the items that have no feedback the rows of `vectors` that their content predicts.

        A block's item embeddings are stretched, as those of items added later are.
        """
        if bool(self._is_warm.all()):
            return vectors
        mean, coefficients = self.fit(vectors)
        predicted = self._spread(coefficients)
        if is_embedding:
            predicted *= stretch(predicted.norm(dim=1, keepdim=True), self._distance(vectors))
        return torch.where(self._is_warm[:, None], vectors, mean + predicted)

    def served(self, scorer: Scorer) -> FactRegression:
        """The regression onto a score's vectors, which serving uses for items added later."""
        vectors, device = scorer.vectors, self._is_warm.device
        embeddings = torch.as_tensor(vectors.item_embeddings, device=device)
        means, coefficients = [], []
        for table in (embeddings, torch.as_tensor(vectors.history, device=device)):
            mean, dual = self.fit(table)
            means.append(mean)
            coefficients.append(dual.half())
        distances = [self._distance(embeddings[:, columns]) for columns in scorer.blend.columns]
        return FactRegression(
            torch.cat(means).cpu().numpy(),
            # With no feature that two items share, every new item is the mean item.
            torch.cat(coefficients, 1)[: None if len(self._values) else 0].cpu().numpy(),
            vectors.tried_scales.mean(axis=0),
            np.array(distances, np.float32),
        )

    def _distance(self, embeddings: Tensor) -> float:
        warm = embeddings[self._is_warm]
        return NEW_DISTANCE * float((warm - warm.mean(0)).square().sum(1).mean().sqrt())

    def _solve(self, targets: Tensor) -> Tensor:
        """Solve (K + ridge) x = targets by conjugate gradients, each column on its own.

        The inner products are taken through K. The steps are then those of the primal problem,
        and each improves the predictions, K x. Without that, an early stop leaves a small error in
        x along the commonest features, which K multiplies by the thousands of items that have them.
        """
        is_warm = self._is_warm[:, None].to(targets.dtype)

        def through_kernel(vectors: Tensor) -> Tensor:
            return self._spread(vectors).addcmul_(vectors, self._diagonal).mul_(is_warm)

        residual = targets * is_warm
        solution, direction = torch.zeros_like(residual), residual.clone()
        spread_direction = through_kernel(residual)
        error = (residual * spread_direction).sum(0)
        for _ in range(N_ITERATIONS):
            image = spread_direction.add(direction, alpha=RIDGE)
            step = _ratio(error, (spread_direction * image).sum(0))
            solution.addcmul_(direction, step)
            residual.addcmul_(image, -step)
            spread_residual = through_kernel(residual)
            error, previous = (residual * spread_residual).sum(0), error
            kept = _ratio(error, previous)
            direction = torch.addcmul(residual, direction, kept)
            spread_direction = spread_residual.addcmul_(spread_direction, kept)
        return solution

    def _spread(self, vectors: Tensor) -> Tensor:
        """K times `vectors`, through the features that items share."""
        by_feature = self._by_feature.gather(self._values, vectors)
        return self._by_feature.reversed.gather(self._values_by_item, by_feature)


def _ratio(top: Tensor, bottom: Tensor) -> Tensor:
    """Zero for a column that is already solved, where rounding may leave either below zero."""
    return torch.where((top > 1e-12) & (bottom > 1e-12), top / bottom, 0)
