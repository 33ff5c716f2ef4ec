"""Two tests on validation that decide whether the sequence part is worth its time."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from whyrec.arrays import Floats, offsets_of, spans
from whyrec.score.parts.sequence import StepWeights
from whyrec.training.dataset import Interactions
from whyrec.training.evaluation import metrics
from whyrec.training.parts.sequence.timelines import Timelines, successor_scores
from whyrec.training.tensors.blocks import BlockVectors, spread
from whyrec.training.tensors.task import Task
from whyrec.training.tensors.validation import Validation

MOST_COUNTED_ROWS, COUNTED_USERS = 1_000_000, 2000
LEAST_ORDER_GAIN, LEAST_BLEND_GAIN = 1.2, 1.01


def order_matters(task: Task) -> bool:
    """Whether "what followed the user's latest like" beats the same rule with times shuffled."""
    if np.isnan(task.rows.times).all():
        return False
    task = task.thinned(MOST_COUNTED_ROWS)
    if task.valid is None or task.validation is None:
        return False
    users, rng = task.validation.with_history(COUNTED_USERS), np.random.default_rng(0)
    if not len(users):
        return False
    known = task.valid.history[np.isin(task.valid.history.users, users.history.users.cpu().numpy())]
    tables = task.rows, known
    shuffled = [_with_times_shuffled(rows, rng) for rows in tables]
    in_order, at_random = (
        _successor_quality(Timelines(rows, rng), Timelines(history, rng), users, task)
        for rows, history in (tables, shuffled)
    )
    return _is_better(in_order, at_random, LEAST_ORDER_GAIN, n_errors=2)


def _with_times_shuffled(rows: Interactions, rng: np.random.Generator) -> Interactions:
    """Each user keeps their own times, so their baskets keep their sizes."""
    times = np.empty_like(rows.times)
    shuffled = np.argsort(rows.users + rng.random(len(rows)) / 2)
    times[np.argsort(rows.users, kind="stable")] = rows.times[shuffled]
    return replace(rows, times=times)


def _successor_quality(
    learned: Timelines, histories: Timelines, users: Validation, task: Task
) -> Floats:
    """Each user's quality when items are ordered by how often they followed the latest like."""
    counts, is_latest = successor_scores(learned, task.inventory.n_items), histories.steps == 0
    pairs = histories.users[is_latest], histories.items[is_latest]
    shape = task.inventory.n_users, task.inventory.n_items
    latest = sparse.csr_array((histories.strengths[is_latest], pairs), shape)
    scores = latest[users.history.users.cpu().numpy()] @ counts
    lists = [
        users.best_items(
            torch.as_tensor(scores[rows].toarray(), device=task.device), rows, metrics.K
        )
        for rows in users.chunks()
    ]
    return users.quality(torch.cat(lists))


def block_gains(
    block: BlockVectors, arrays: StepWeights, others: Sequence[BlockVectors], task: Task
) -> bool:
    """Whether validation gains when the block joins the other blocks, with as much say as all."""
    assert task.valid is not None
    assert task.validation is not None
    if not others:
        return True
    users, rows = task.validation.for_search(), task.valid.history
    offsets = offsets_of(rows.users, task.inventory.n_users)
    positions, owners = spans(offsets, users.history.users.cpu().numpy())
    rows = rows[np.argsort(rows.users, kind="stable")[positions]]
    weights = rows.strengths * rows.is_like
    weights[rows.is_like] *= arrays.of_likes(owners[rows.is_like], rows.times[rows.is_like])
    by_step = replace(users.history, weights=torch.as_tensor(weights, device=task.device))
    blocks = [*others, block]
    vectors = [
        *(other.user_vectors(users.history) for other in others),
        block.user_vectors(by_step),
    ]

    def scores(block: BlockVectors, own: Tensor) -> Tensor:
        products = own @ block.item_embeddings.T
        return products if block.bias is None else products.add_(block.bias)

    sample = users.with_history(128).history
    units = [
        max(spread(scores(block, own[:128]), sample), 1e-9)
        for block, own in zip(blocks, vectors, strict=True)
    ]
    without, with_block = [], []
    for chunk in users.chunks():
        *rest, own_scores = (
            scores(block, own[chunk]).div_(unit)
            for block, own, unit in zip(blocks, vectors, units, strict=True)
        )
        mean = sum(rest[1:], rest[0]) / len(rest)
        with_block.append(users.best_items(own_scores.add_(mean), chunk, metrics.K))
        without.append(users.best_items(mean, chunk, metrics.K))
    better, worse = (users.quality(torch.cat(lists)) for lists in (with_block, without))
    return _is_better(better, worse, LEAST_BLEND_GAIN, n_errors=1)


def _is_better(quality: Floats, rival: Floats, least_gain: float, n_errors: float) -> bool:
    """Whether the users' `quality` beats `rival` by this factor, and by so many standard errors."""
    gains = quality - rival
    is_clear = gains.mean() > n_errors * gains.std() / math.sqrt(len(gains))
    return bool(is_clear and quality.mean() > least_gain * rival.mean())
