"""What one fit learns from and is evaluated on, on the training device."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import torch
from torch import Tensor

from whyrec.arrays import Floats, offsets_of, spans
from whyrec.feedback import Kind
from whyrec.score.blend import Fade
from whyrec.score.formula import faded
from whyrec.training.data.loaded import Dataset
from whyrec.training.dataset import Holdout, Interactions, Inventory, Split
from whyrec.training.tensors.facts import Facts
from whyrec.training.tensors.feedback import Feedback
from whyrec.training.tensors.sparse import Edges
from whyrec.training.tensors.validation import Validation


@dataclass(frozen=True)
class Task:
    """The catalogue, the rows to learn from, and the held-out rows to choose settings on."""

    inventory: Inventory
    rows: Interactions
    valid: Holdout | None
    repeats: bool
    device: torch.device
    fade: Fade | None = None
    dislike_strength: float = 0.0

    @classmethod
    def of(cls, dataset: Dataset, split: Split, device: torch.device) -> Self:
        """The task of learning from a split's training rows."""
        return cls(dataset.inventory, split.train, split.valid, dataset.repeats, device)

    def thinned(self, n_rows: int) -> Self:
        """The same task for a random share of the users, with about this many rows."""
        if len(self.rows) <= n_rows:
            return self
        is_kept = np.random.default_rng(0).random(self.inventory.n_users) < n_rows / len(self.rows)

        def kept(rows: Interactions) -> Interactions:
            return rows[is_kept[rows.users]]

        valid = self.valid and Holdout(kept(self.valid.history), kept(self.valid.targets))
        return replace(self, rows=kept(self.rows), valid=valid)

    @cached_property
    def feedback(self) -> Feedback:
        """The rows to learn from."""
        shape = self.inventory.n_users, self.inventory.n_items
        return Feedback.of(self.rows, *shape, self.device, dislike_strength=self.dislike_strength)

    @cached_property
    def validation(self) -> Validation | None:
        """The users to choose settings on, or None if no like was held out."""
        if self.valid is None or not self.valid.targets.is_like.any():
            return None
        hidden = torch.as_tensor(self.inventory.hidden, device=self.device)
        weights = _served_weights(self.valid.history, self.fade)
        users = Validation.of(self.valid, self.inventory.n_users, hidden, self.repeats, weights)
        history = replace(users.history, dislike_strength=self.dislike_strength)
        return replace(users, history=history)

    def under_fades(self, users: Validation, fades: Iterable[Fade | None]) -> Iterator[Validation]:
        """These users of `validation`, with their histories weighted by each fade in turn."""
        assert self.valid is not None
        rows = self.valid.history
        offsets = offsets_of(rows.users, self.inventory.n_users)
        positions, _ = spans(offsets, users.history.users.cpu().numpy())
        rows = rows[np.argsort(rows.users, kind="stable")[positions]]
        for fade in fades:
            weights = torch.as_tensor(_served_weights(rows, fade), device=self.device)
            yield replace(users, history=replace(users.history, weights=weights))

    @cached_property
    def fact_rows(self) -> Edges:
        """An edge from each node with several facts to each item that it is a fact of."""
        edges = Facts.of(self.inventory.graph, self.inventory.n_items, 2, self.device).edges
        pairs = (edges.rows * edges.n_columns + edges.columns)[
            edges.columns < self.inventory.n_items
        ]
        pairs = pairs.unique_consecutive()
        rows, items = pairs // edges.n_columns, pairs % edges.n_columns
        return Edges(rows, items, edges.n_rows, self.inventory.n_items)

    @cached_property
    def is_cold(self) -> Tensor:
        """`[n_items]`, true for an item that nobody liked or tried."""
        return self.feedback.without_dislikes.item_counts == 0


def _served_weights(rows: Interactions, fade: Fade | None) -> Floats:
    """`Scorer.weights` for all users at once, and zero for a dislike, which only pushes."""
    weights: Floats = rows.strengths * (rows.kinds != Kind.DISLIKE.value)
    if fade is None:
        return weights
    latest = np.full(rows.users.max(initial=0) + 1, np.nan)
    np.fmax.at(latest, rows.users, rows.times)
    kept = faded(latest[rows.users] - rows.times, fade)
    return np.where(np.isnan(latest[rows.users]), weights, weights * kept)
