"""Joining the weighed parts into the concatenated vectors that are served."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from whyrec.items.new_items import FactRegression
from whyrec.score.blend import Blend, Block
from whyrec.score.formula import ItemVectors
from whyrec.training.closed_form.fact_regression import FactRidge
from whyrec.training.fitting.blending import Parts, Weights
from whyrec.training.fitting.choosing import Choices

FALLBACK_WEIGHT = 0.25
TIE_BREAK = 1e-6
"""Keeps a list in order of popularity when no block knows the user, as under the paper recipe."""


def served_blend(
    parts: Parts, weights: Weights, choices: Choices, fallback: str, repeats: bool
) -> Blend:
    def by_knot(column: Tensor, first: float | None = None) -> list[float]:
        values: list[float] = column.tolist()
        return [values[0] if first is None else first, *values]

    sizes = _key_sizes(parts, weights)
    blocks = [
        Block(
            name=name,
            model="sigformer" if name == "spectrum" else name,
            width=block.item_embeddings.shape[1],
            stored=block.users is not None,
            weights=by_knot(column * size),
        )
        for (name, block), column, size in zip(
            parts.blocks.items(), weights.blocks.T, sizes, strict=True
        )
    ]
    with_no_history = {fallback: FALLBACK_WEIGHT, "new": -FALLBACK_WEIGHT}
    popularity = {
        name: by_knot(column + TIE_BREAK * (name == fallback), with_no_history.get(name, 0.0))
        for name, column in zip(parts.popularity, weights.popularity.T, strict=True)
    }
    return Blend(
        blocks=blocks,
        popularity=popularity,
        neighbours=by_knot(weights.neighbours[:, 0]) if _has_neighbours(parts, weights) else None,
        dislike_strength=choices.settings.blend.dislike_strength,
        fade=choices.fade,
        repeats=repeats,
    )


def served_vectors(parts: Parts, weights: Weights) -> ItemVectors:
    """Each block's keys are scaled to a mean square norm of 1, which suits quantised indices."""
    blocks, n_items = list(parts.blocks.values()), len(parts.renown)
    tilts, sizes = weights.item_factors(parts.renown), _key_sizes(parts, weights)
    keys = [
        b.item_embeddings * (tilt / size)[:, None]
        for b, tilt, size in zip(blocks, tilts, sizes, strict=False)
    ]
    items = [torch.zeros(n_items, 0, dtype=torch.int32, device=tilts.device)]
    scores = [tilts.new_zeros(n_items, 0)]
    if _has_neighbours(parts, weights):
        tables = zip(parts.neighbours.values(), weights.tables, tilts[len(blocks) :], strict=True)
        for table, weight, tilt in tables:
            items.append(table.items)
            scores.append(table.scores * weight * tilt[table.items])
    tried_scales = [
        scales.expand(n_items) for scales in (*(b.tried_scales for b in blocks), weights.tried)
    ]
    stored_users = None
    if n_users := max((len(b.users) for b in blocks if b.users is not None), default=0):
        stored_users = _joined(
            [
                b.item_embeddings.new_zeros(n_users, b.item_embeddings.shape[1])
                if b.users is None
                else b.users
                for b in blocks
            ]
        )
    return ItemVectors(
        _joined([*keys, *parts.popularity.values()]),
        _joined([block.history for block in blocks]),
        _joined(tried_scales),
        _joined(items),
        _joined(scores),
        stored_users,
    )


def fact_regression(ridge: FactRidge, vectors: ItemVectors) -> FactRegression:
    means, coefficients = [], []
    for table in (vectors.item_embeddings, vectors.history):
        mean, dual = ridge.fit(torch.as_tensor(table, device=ridge.norms.device))
        means.append(mean.cpu().numpy())
        coefficients.append((dual / ridge.norms[:, None]).half())
    return FactRegression(
        np.concatenate(means),
        # With no fact that two items share, every new item is the mean item.
        _joined(coefficients)[: None if ridge.has_shared_facts else 0],
        ridge.specificity.cpu().numpy(),
        vectors.tried_scales.mean(axis=0),
    )


def _key_sizes(parts: Parts, weights: Weights) -> list[float]:
    tilts = zip(parts.blocks.values(), weights.item_factors(parts.renown), strict=False)
    return [
        float((b.item_embeddings.norm(dim=1) * tilt).square().mean().sqrt()) or 1.0
        for b, tilt in tilts
    ]


def _has_neighbours(parts: Parts, weights: Weights) -> bool:
    return bool(parts.neighbours) and bool(weights.neighbours.any())


def _joined(columns: list[Tensor]) -> NDArray[Any]:
    return torch.column_stack(columns).detach().cpu().numpy()
