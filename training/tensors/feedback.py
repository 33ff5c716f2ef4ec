"""Feedback on the training device, and the batches that a step takes from it."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import torch
from torch import Tensor

from whyrec.arrays import Floats
from whyrec.feedback import Kind
from whyrec.training.dataset import Interactions
from whyrec.training.tensors.sparse import Edges


@dataclass(frozen=True)
class Feedback:
    """Edges from users to items. `users` gives each row's index in the inventory.

    `kinds` and `weights` have one entry per edge. `dislike_strength` is the served score's delta:
    how far each dislike pushes a user's vector away from the item.
    """

    users: Tensor
    edges: Edges
    kinds: Tensor
    weights: Tensor
    dislike_strength: float = 0.0

    @classmethod
    def of(
        cls,
        rows: Interactions,
        n_users: int,
        n_items: int,
        device: torch.device,
        weights: Floats | None = None,
        dislike_strength: float = 0.0,
    ) -> Self:
        """The rows as tensors on the device. `weights`, one per row, replace their strengths."""
        order = np.argsort(rows.users, kind="stable")
        users, items, kinds, strengths = (
            torch.as_tensor(column[order], device=device)
            for column in (
                rows.users.astype(np.int64),
                rows.items.astype(np.int64),
                rows.kinds,
                rows.strengths if weights is None else weights,
            )
        )
        edges = Edges(users, items, n_users, n_items)
        return cls(torch.arange(n_users, device=device), edges, kinds, strengths, dislike_strength)

    def where(self, keep: Tensor) -> Self:
        """The edges for which `keep: [n_edges]` is true, with the same rows."""
        positions = keep.nonzero().squeeze(1)
        return self._taken(self.users, self.edges.subset(positions), positions)

    def of_rows(self, rows: Tensor) -> Self:
        """Some users' feedback, renumbered in the order given."""
        degrees = self.edges.degrees.index_select(0, rows)
        owners = torch.repeat_interleave(degrees)
        shifts = self.edges.offsets.index_select(0, rows) - degrees.cumsum(0) + degrees
        positions = torch.arange(len(owners), device=rows.device) + shifts.index_select(0, owners)
        items = self.edges.columns.index_select(0, positions)
        edges = Edges(owners, items, len(rows), self.edges.n_columns)
        return self._taken(self.users.index_select(0, rows), edges, positions)

    def _taken(self, users: Tensor, edges: Edges, positions: Tensor) -> Self:
        kinds, weights = (each.index_select(0, positions) for each in (self.kinds, self.weights))
        return replace(self, users=users, edges=edges, kinds=kinds, weights=weights)

    @cached_property
    def is_like(self) -> Tensor:
        return self.kinds == Kind.LIKE.value

    @cached_property
    def is_tried(self) -> Tensor:
        return self.kinds == Kind.TRIED.value

    @cached_property
    def is_dislike(self) -> Tensor:
        return self.kinds == Kind.DISLIKE.value

    @cached_property
    def likes(self) -> Self:
        """Only the likes, with the same rows."""
        return self if bool(self.is_like.all()) else self.where(self.is_like)

    @cached_property
    def dislikes(self) -> Self:
        """Only the dislikes, with the same rows."""
        return self.where(self.is_dislike)

    @cached_property
    def without_dislikes(self) -> Self:
        """The likes and tried items: the feedback that shows an interest."""
        return self.where(~self.is_dislike) if len(self.dislikes.edges) else self

    @cached_property
    def item_counts(self) -> Tensor:
        """`[n_items]`, the sum of the weights of each item's edges."""
        return self.edges.column_sums(self.weights)

    def signed(self, tried_scales: Tensor) -> Tensor:
        """What each edge adds to a user's history, `[n_edges]`, as in the served score.

        A like has its weight, a tried item its weight times the item's entry of `tried_scales`
        (one number, or `[n_items]`), and a dislike nothing.
        """
        scales = tried_scales.expand(self.edges.n_columns).index_select(0, self.edges.columns)
        return self.weights * torch.where(self.is_tried, scales, self.is_like)


@dataclass(frozen=True)
class Batch:
    """The feedback that a step may see, and the feedback that it must predict, by the same rows."""

    visible: Feedback
    targets: Feedback


def take_batch(feedback: Feedback, rows: Tensor, hidden_share: float) -> Batch:
    """Hide a share of these users' edges as targets, and leave other users out of the graph.

    With nothing hidden, as in the papers, the whole graph is visible and all of these users' edges
    are targets.
    """
    edges = feedback.edges
    if not hidden_share:
        is_taken = torch.zeros_like(feedback.users, dtype=torch.bool).index_fill_(0, rows, True)
        return Batch(feedback, feedback.where(is_taken.index_select(0, edges.rows)))
    if len(rows) < edges.n_rows:
        feedback = feedback.of_rows(rows)
    is_hidden = torch.rand_like(feedback.weights) < hidden_share
    return Batch(feedback.where(~is_hidden), feedback.where(is_hidden))
