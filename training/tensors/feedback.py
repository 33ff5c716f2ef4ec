"""Feedback on the training device, and the batches that a step takes from it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import torch
from torch import Tensor

from whyrec.arrays import Floats
from whyrec.training.dataset import Interactions
from whyrec.training.tensors.sparse import Edges


@dataclass(frozen=True)
class Feedback:
    """Edges from users to items. `users` gives each row's index in the inventory."""

    users: Tensor
    edges: Edges
    is_like: Tensor
    weights: Tensor

    @classmethod
    def of(
        cls,
        rows: Interactions,
        n_users: int,
        n_items: int,
        device: torch.device,
        weights: Floats | None = None,
    ) -> Self:
        order = np.argsort(rows.users, kind="stable")
        users, items, is_like, strengths = (
            torch.as_tensor(column[order], device=device)
            for column in (
                rows.users.astype(np.int64),
                rows.items.astype(np.int64),
                rows.is_like,
                rows.strengths if weights is None else weights,
            )
        )
        edges = Edges(users, items, n_users, n_items)
        return cls(torch.arange(n_users, device=device), edges, is_like, strengths)

    def where(self, keep: Tensor) -> Self:
        positions = keep.nonzero().squeeze(1)
        return type(self)(
            self.users,
            self.edges.subset(positions),
            self.is_like.index_select(0, positions),
            self.weights.index_select(0, positions),
        )

    def of_rows(self, rows: Tensor) -> Self:
        """Some users' feedback, renumbered in the order given."""
        degrees = self.edges.degrees.index_select(0, rows)
        owners = torch.repeat_interleave(degrees)
        shifts = self.edges.offsets.index_select(0, rows) - degrees.cumsum(0) + degrees
        positions = torch.arange(len(owners), device=rows.device) + shifts.index_select(0, owners)
        items = self.edges.columns.index_select(0, positions)
        return type(self)(
            self.users.index_select(0, rows),
            Edges(owners, items, len(rows), self.edges.n_columns),
            self.is_like.index_select(0, positions),
            self.weights.index_select(0, positions),
        )

    @cached_property
    def likes(self) -> Self:
        return self if bool(self.is_like.all()) else self.where(self.is_like)

    @cached_property
    def item_counts(self) -> Tensor:
        return self.edges.column_sums(self.weights)

    def signed(self, tried_scales: Tensor) -> Tensor:
        """Each edge's weight, times its item's entry of `tried_scales` unless it is a like."""
        scales = tried_scales.expand(self.edges.n_columns).index_select(0, self.edges.columns)
        return self.weights * torch.where(self.is_like, 1.0, scales)


@dataclass(frozen=True)
class Batch:
    """What a step may see, and what it must predict. Both have the same rows."""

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
