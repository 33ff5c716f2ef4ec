"""What the attention knows about a step: sizes, popularity, and whether its items go together.

Features are computed from the feedback that they are given and from nothing else. Training gives
them the visible feedback only, so no target can leak into the attention that must predict it.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from whyrec.training.parts.paths.steps import Steps
from whyrec.training.tensors.dense import unit_rows
from whyrec.training.tensors.feedback import Feedback
from whyrec.training.tensors.sparse import Edges
from whyrec.training.tensors.svd import top_singular

RANK = 64
HEAD_SIZE, TAIL_SIZE = 0, 1
"""The columns that hold the log degrees of a step's two ends."""
LEAST_COMPARED = 5
"""An entity needs this many other items before it matters whether they go together. With fewer,
that says more about two items than about the entity, and a bit-part actor would pass for a star."""
LEAST_EVIDENCE = 3
"""In standard errors: how much more than random items a relation's items must go together."""
NO_POWER = 0.03
"""With a standard error above this, the data is too small to call a relation random."""


class Features(NamedTuple):
    table: Tensor
    """`[n_steps, n_features]`."""
    is_random: Tensor
    """`[n_relations]`, true where the items that a relation joins go together only by chance."""


@torch.no_grad()
def step_features(steps: Steps, likes: Feedback) -> Features:
    """The features of these steps, given the likes that may be known."""
    heads, tails = torch.from_numpy(steps.heads), torch.from_numpy(steps.tails)
    edges = Edges(heads, tails, steps.n_nodes, steps.n_nodes)
    is_to_item = tails < steps.n_items
    degrees = torch.from_numpy(steps.degrees).float().clamp_min(1)

    popularity = torch.zeros(steps.n_nodes)
    popularity[: steps.n_items] = likes.item_counts.log1p()
    around = edges.column_sums(popularity[heads]) / degrees
    popularity[steps.n_items :] = around[steps.n_items :]
    popularity -= popularity[: steps.n_items].mean()

    vectors = _audience_vectors(likes)
    known = vectors[vectors.any(1)]
    spread = (known.T @ known / max(len(known), 1)).norm().clamp_min(1e-6)  # of a random cosine
    agreement, n_compared = _agreement(steps, edges, vectors)
    n_pairs = edges.column_sums(n_compared)
    cohesion = edges.column_sums(agreement * n_compared) / (n_pairs + 1)
    is_telling = is_to_item | (n_compared >= LEAST_COMPARED)
    columns = [
        edges.degrees.clamp_min(1).log()[heads],
        degrees.log()[tails],
        _repeats(steps.heads * steps.n_relations + steps.relations).log(),
        _repeats(steps.heads * steps.n_nodes + steps.tails).log(),
        popularity[heads],
        popularity[tails],
        is_to_item.float(),
        (agreement * 10).asinh() * is_telling,
        (cohesion * 10).asinh()[tails] * is_telling,
        (cohesion * (n_pairs / 2).sqrt() / spread).asinh()[tails]
        * is_telling,  # how far from chance that is
    ]
    sums, counts = (
        torch.from_numpy(np.bincount(steps.relations, values.numpy(), steps.n_relations))
        for values in (agreement * n_compared, n_compared)
    )
    errors = spread * (2 / counts).sqrt()  # A pair is compared once from each end.
    is_random = (errors < NO_POWER) & (sums / counts < LEAST_EVIDENCE * errors)
    return Features(torch.stack(columns, 1), is_random)


def _audience_vectors(likes: Feedback) -> Tensor:
    """Centred unit vectors, close for items that the same people like. Zero for an unliked item."""
    edges, counts = likes.edges, likes.item_counts
    values = likes.weights * (edges.degrees[edges.rows] * counts[edges.columns] + 4).rsqrt()
    squares, vectors = top_singular(edges, values, RANK, n_rounds=2)
    vectors = unit_rows(vectors * squares)
    is_liked = (counts > 0)[:, None]
    return (vectors - (vectors * is_liked).sum(0) / is_liked.sum().clamp_min(1)) * is_liked


def _agreement(steps: Steps, edges: Edges, item_vectors: Tensor) -> tuple[Tensor, Tensor]:
    """For each step, a mean cosine, and how many cosines that is the mean of.

    A step to an item compares its two ends. A step to an entity compares its head with the
    entity's *other* neighbours. An entity's own vector is the direction of its items.
    """
    vectors = torch.zeros(steps.n_nodes, item_vectors.shape[1])
    vectors[: steps.n_items] = item_vectors
    ones = torch.ones(len(edges))
    totals = edges.scatter(ones, vectors)
    if len(steps) > steps.n_item_steps:
        vectors[steps.n_items :] = unit_rows(totals[steps.n_items :])
        totals = edges.scatter(ones, vectors)
    totals[: steps.n_items] = item_vectors
    is_known = vectors.any(1).float()
    own, is_to_item = is_known[edges.rows], edges.columns < steps.n_items
    n_others = edges.column_sums(own)[edges.columns] - own
    n_compared = own * torch.where(is_to_item, is_known[edges.columns], n_others)
    n_compared *= edges.rows != edges.columns
    sums = edges.dots(vectors, totals) - vectors.square().sum(1)[edges.rows] * ~is_to_item
    return sums * (n_compared > 0) / n_compared.clamp_min(1), n_compared


def _repeats(codes: np.typing.NDArray[np.integer]) -> Tensor:
    """How often each entry's code occurs."""
    _, places, counts = torch.from_numpy(codes).unique(return_inverse=True, return_counts=True)
    repeats: Tensor = counts.float()[places]
    return repeats
