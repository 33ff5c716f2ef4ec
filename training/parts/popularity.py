"""The popularity columns of the served vector, and the list for a user with no history."""

import numpy as np
import torch
from torch import Tensor

from whyrec.training.evaluation import metrics
from whyrec.training.parts.base import FitContext, Learned
from whyrec.training.tensors.task import Task
from whyrec.training.tensors.validation import Validation

DAY = 86_400
HALF_LIVES = [DAY / 4, DAY, 3 * DAY, 10 * DAY, 30 * DAY, 120 * DAY, 500 * DAY]
LEAST_COLD_USERS = 100
MOST_USERS = 4000


def fit(context: FitContext) -> Learned:
    """The popularity columns, which are log counts for each item. `likes` is always first.

    In `reach` every user has the same say, however much they liked, so it leans toward what light
    users like. `recent` fades each like by its age. `new` marks the items with no feedback,
    whose counts are those that their words and facts predict.
    """
    task, previous = context.task, context.previous
    half_life_seconds = previous.notes["popularity"] if previous else _choose_half_life(context)
    feedback, likes = task.feedback, task.feedback.likes
    mean_length = len(likes.edges) / max(len(likes.edges.filled_rows), 1)
    counts = {
        "likes": likes.item_counts,
        "reach": likes.edges.column_sums(likes.edges.shares(likes.weights)) * mean_length,
        "tried": feedback.where(feedback.is_tried).item_counts,
    }
    if half_life_seconds is not None:
        counts["recent"] = recent_counts(task, half_life_seconds)
    columns = context.ridge.fill(torch.column_stack(list(counts.values())).log1p()).clamp_min(0)
    named = {**dict(zip(counts, columns.T.contiguous(), strict=True)), "new": 2.0 * task.is_cold}
    return Learned(popularity=named, notes={"popularity": half_life_seconds})


def _choose_half_life(context: FitContext) -> float | None:
    """The half-life under which recent likes best predict validation, where rows have times."""
    task = context.task
    if not context.settings.blend.time or np.isnan(task.rows.times).all():
        return None
    if task.validation is None or not (users := task.validation.for_search()):
        return None
    return max(HALF_LIVES, key=lambda seconds: list_quality(recent_counts(task, seconds), users))


def recent_counts(task: Task, half_life_seconds: float) -> Tensor:
    """Each item's count of likes, where a like counts half for every half-life of its age."""
    likes = task.rows[task.rows.is_like]
    ages = np.fmax.reduce(task.rows.times) - likes.times
    weights = likes.strengths * np.nan_to_num(np.exp2(-ages / half_life_seconds))
    counts = np.bincount(likes.items, weights, task.inventory.n_items)
    return torch.as_tensor(counts, dtype=torch.float32, device=task.device)


def list_quality(column: Tensor, users: Validation) -> float:
    """The mean validation quality when every user's items are ordered by `column: [n_items]`."""
    lists = [
        users.best_items(column.repeat(rows.stop - rows.start, 1), rows, metrics.K)
        for rows in users.chunks()
    ]
    return float(users.quality(torch.cat(lists)).mean())


def choose_fallback(columns: dict[str, Tensor], validation: Validation | None) -> str:
    """The column that best serves validation's newcomers, or all its users if those are few."""
    if validation is None:
        return "likes"
    rows = (validation.history.edges.degrees == 0).nonzero().squeeze(1)
    if len(rows) < LEAST_COLD_USERS:
        rows = torch.arange(len(validation), device=rows.device)
    users = validation.of_rows(rows[:MOST_USERS])
    names = [name for name in columns if name not in ("tried", "new")]
    return max(names, key=lambda name: list_quality(columns[name], users))
