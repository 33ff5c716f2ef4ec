"""Joining the fitted parts and their weights into the score that is served."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from whyrec.score.blend import LENGTH_KNOTS, Blend, Block, TermWeights
from whyrec.score.formula import ItemVectors
from whyrec.score.parts.popularity import TypicalItem
from whyrec.score.parts.transductive import UserEmbeddings
from whyrec.score.scoring import Scorer
from whyrec.training.parts.base import Learned
from whyrec.training.tensors.task import Task

FALLBACK_WEIGHT = 0.25
TIE_BREAK = 1e-6
"""Keeps a list in order of popularity when no block knows the user, as under the paper recipe."""


@dataclass(frozen=True)
class Weights:
    """The weights of a blend. Rows are the length knots after zero.

    A *component* is a block, or one table of a term, in that order.

    blocks: `[n_knots, n_blocks]`. popularity: `[n_knots, n_columns]`. terms: `[n_knots, n_terms]`.
    tried: `[n_terms]`, how much a tried item counts in each term.
    tables: `[n_tables]`, each table's weight within its term.
    exponents: `[n_components]`. A component's score for an item is multiplied by that item's
        popularity, relative to a typical item's, to this power.
    """

    blocks: Tensor
    popularity: Tensor
    terms: Tensor
    tried: Tensor
    tables: Tensor
    exponents: Tensor


def centred_log_popularity(learned: Learned, task: Task) -> Tensor:
    """`[n_items]`: each item's log count of likes, less that of the typical liked item."""
    likes = learned.popularity["likes"]
    return likes - likes[task.feedback.likes.edges.columns].mean()


def weighed_scorer(learned: Learned, task: Task, weights: Weights, fallback: str) -> Scorer:
    """The score to serve. `fallback` names the popularity column for users with no history."""

    def by_knot(column: Tensor, first: float | None = None) -> list[float]:
        values: list[float] = column.tolist()
        return [values[0] if first is None else first, *values]

    factors = (weights.exponents[:, None] * centred_log_popularity(learned, task)).exp()
    n_blocks, embeddings, block_weights = len(learned.blocks), [], []
    for block, factor, column in zip(
        learned.blocks.values(), factors[:n_blocks], weights.blocks.T, strict=True
    ):
        # A mean square norm of 1 in every block suits the quantised indices.
        size = float((block.item_embeddings.norm(dim=1) * factor).square().mean().sqrt()) or 1.0
        embeddings.append(block.item_embeddings * (factor / size)[:, None])
        block_weights.append(by_knot(column * size))
    with_no_history = {fallback: FALLBACK_WEIGHT, "new": -FALLBACK_WEIGHT}
    popularity = {
        name: by_knot(column + TIE_BREAK * (name == fallback), with_no_history.get(name, 0.0))
        for name, column in zip(learned.popularity, weights.popularity.T, strict=True)
    }
    terms, first = {}, 0
    for (name, term), column, tried in zip(
        learned.terms.items(), weights.terms.T, weights.tried.tolist(), strict=True
    ):
        own, first = slice(first, first + len(term.tables)), first + len(term.tables)
        if not column.any():
            continue
        if term.merge is None:
            arrays, column = term.tables[0], column * weights.tables[own]
        else:
            table_factors = weights.tables[own, None] * factors[n_blocks:][own]
            arrays = term.merge(term.tables, table_factors.cpu().numpy())
        terms[name] = TermWeights(weights=by_knot(column), tried=tried), arrays
    return _scorer(learned, task, embeddings, block_weights, popularity, terms)


def unweighed_scorer(learned: Learned, task: Task) -> Scorer:
    """A score with every block as it was fitted and at weight 1, and with no terms."""
    embeddings, ones = (
        [b.item_embeddings for b in learned.blocks.values()],
        [1.0] * len(LENGTH_KNOTS),
    )
    popularity = dict.fromkeys(learned.popularity, ones)
    return _scorer(learned, task, embeddings, [ones] * len(embeddings), popularity, {})


def _scorer(
    learned: Learned,
    task: Task,
    embeddings: Sequence[Tensor],
    block_weights: Sequence[list[float]],
    popularity: dict[str, list[float]],
    terms: dict[str, tuple[TermWeights, Any]],
) -> Scorer:
    blocks, n_items = list(learned.blocks.values()), task.inventory.n_items
    blend = Blend(
        blocks=[
            Block(
                name=name,
                kind=block.kind if block.users is None else "transductive",
                width=block.item_embeddings.shape[1],
                weights=weights,
            )
            for (name, block), weights in zip(learned.blocks.items(), block_weights, strict=True)
        ],
        popularity=popularity,
        terms={name: weights for name, (weights, _) in terms.items()},
        dislike_strength=task.dislike_strength,
        fade=task.fade,
        repeats=task.repeats,
    )
    vectors = ItemVectors(
        _joined([*embeddings, *learned.popularity.values()], n_items),
        _joined([block.history for block in blocks], n_items),
        _joined([block.tried_scales.expand(n_items) for block in blocks], n_items),
    )
    n_likes = task.feedback.likes.edges.columns.bincount(minlength=n_items).cpu().numpy()
    arrays = {name: own for name, (_, own) in terms.items()}
    arrays |= {b.kind: learned.arrays[b.kind] for b in blocks if b.kind in learned.arrays}
    arrays["popularity"] = TypicalItem.of(vectors.item_embeddings[:, blend.blocks_width :], n_likes)
    if any(block.users is not None for block in blocks):
        users = np.zeros((task.inventory.n_users, blend.blocks_width), np.float32)
        for block, columns in zip(blocks, blend.columns, strict=True):
            if block.users is not None:
                users[:, columns] = block.users.cpu().numpy()
        arrays["transductive"] = UserEmbeddings(users)
    return Scorer(blend, vectors, arrays)


def _joined(columns: list[Tensor], n_rows: int) -> NDArray[Any]:
    if not columns:
        return np.zeros((n_rows, 0), np.float32)
    return torch.column_stack(columns).detach().cpu().numpy()
