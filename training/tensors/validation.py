"""Evaluating blocks on held-out likes, on the training device, while settings are being chosen."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import torch
from torch import Tensor

from whyrec.arrays import Floats
from whyrec.training.dataset import Holdout
from whyrec.training.evaluation import metrics
from whyrec.training.tensors.blocks import BlockVectors
from whyrec.training.tensors.feedback import Feedback

SCORES_PER_CHUNK = {"cpu": 2**22, "cuda": 2**28}
GROUP = 16


@dataclass(frozen=True)
class Validation:
    """Users who have a held-out like, in random order. Both tables have the same rows."""

    history: Feedback
    targets: Feedback
    excluded: Tensor
    """`[n_items]`, true for the items that no list may hold."""
    repeats: bool

    @classmethod
    def of(
        cls,
        holdout: Holdout,
        n_users: int,
        excluded: Tensor,
        repeats: bool,
        weights: Floats | None = None,
    ) -> Self:
        """The users of a holdout. `weights` replaces the strengths of its history rows."""
        shape = (n_users, len(excluded), excluded.device)
        targets = Feedback.of(holdout.targets[holdout.targets.is_like], *shape)
        users = targets.edges.filled_rows
        order = torch.randperm(len(users), generator=torch.Generator().manual_seed(0))
        everyone = cls(Feedback.of(holdout.history, *shape, weights), targets, excluded, repeats)
        return everyone.of_rows(users[order.to(users.device)])

    def __len__(self) -> int:
        return len(self.history.users)

    def of_rows(self, rows: Tensor) -> Self:
        """Only these users, in this order."""
        return replace(self, history=self.history.of_rows(rows), targets=self.targets.of_rows(rows))

    def with_history(self, n_users: int) -> Self:
        """At most this many of the users who have a history."""
        return self.of_rows(self.history.edges.filled_rows[:n_users])

    def for_search(self) -> Self:
        """As many users with a history as can be scored many times over."""
        return self.with_history(min(max(10**8 // len(self.excluded), 1000), 4000))

    def chunks(self) -> Iterator[slice]:
        """Runs of users whose scores for every item fit in memory together."""
        size = max(SCORES_PER_CHUNK[self.excluded.device.type] // len(self.excluded), 64)
        return (slice(start, min(start + size, len(self))) for start in range(0, len(self), size))

    def best_items(self, scores: Tensor, rows: slice, k: int) -> Tensor:
        """The top k of these rows' scores, which it overwrites; -1 where eligible items run out."""
        edges = (self.history.dislikes if self.repeats else self.history).edges
        own = slice(int(edges.offsets[rows.start]), int(edges.offsets[rows.stop]))
        scores[edges.rows[own] - rows.start, edges.columns[own]] = -torch.inf
        scores[:, self._excluded_items] = -torch.inf
        values, items = _top_k(scores, min(k, scores.shape[1]))
        return items.masked_fill_(values == -torch.inf, -1)

    def hits(self, lists: Tensor) -> Tensor:
        """Which places of `lists: [n_users, k]` hold a held-out like."""
        rows = torch.arange(len(self), device=lists.device)[:, None]
        return self.targets.edges.has(rows, lists) & (lists >= 0)

    def quality(self, lists: Tensor) -> Floats:
        """What settings are chosen by, per user: the mean of NDCG and recall, which is steadier
        than either alone."""
        hits = self.hits(lists[:, : metrics.K]).cpu().numpy()
        n_targets = self.targets.edges.degrees.cpu().numpy()
        return (metrics.ndcg(hits, n_targets) + metrics.recall(hits, n_targets)) / 2

    @torch.no_grad()
    def evaluate(self, block: BlockVectors) -> float:
        """The mean quality of one block alone."""
        users = block.user_vectors(self.history)
        bias = users.new_zeros(()) if block.bias is None else block.bias
        lists = [
            self.best_items((users[rows] @ block.item_embeddings.T).add_(bias), rows, metrics.K)
            for rows in self.chunks()
        ]
        return float(np.mean(self.quality(torch.cat(lists))))

    @cached_property
    def _excluded_items(self) -> Tensor:
        return self.excluded.nonzero().squeeze(1)


def _top_k(scores: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """Exact, and several times faster than `topk`: the best k lie in the k groups with the highest
    maxima."""
    n_rows, n_items = scores.shape
    n_groups = n_items // GROUP
    if n_groups < 2 * k:
        values, items = scores.topk(k)
        return values, items
    maxima = scores[:, : n_groups * GROUP].view(n_rows, GROUP, n_groups).amax(1)
    members = n_groups * torch.arange(GROUP, device=scores.device)
    near = (maxima.topk(k, sorted=False).indices[:, :, None] + members).flatten(1)
    rest = torch.arange(n_groups * GROUP, n_items, device=scores.device).expand(n_rows, -1)
    near = torch.cat([near, rest], 1)
    values, places = scores.gather(1, near).topk(k)
    return values, near.gather(1, places)
