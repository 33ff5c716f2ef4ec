"""The form in which KGAT and SIGformer were published: an embedding per user, trained by BPR.

Its user vectors are precomputed, so it ignores feedback that arrives after training.
"""

from abc import abstractmethod

import torch
from torch import Tensor, nn

from whyrec.training.models.base import Model, Settings
from whyrec.training.models.objectives import bpr_losses, unseen_items
from whyrec.training.tensors.blocks import BlockVectors
from whyrec.training.tensors.feedback import Batch, Feedback


class TransductiveModel(Model[Settings]):
    """A model that also learns `users: [n_users, d]`, and sees the whole graph in every step."""

    n_passes = 1
    """How many outputs the served block averages. More than one only where `propagate` samples."""

    def __init__(self, settings: Settings, feedback: Feedback, n_nodes: int) -> None:
        super().__init__(settings, feedback.edges.n_columns, n_nodes)
        self.users = nn.Parameter(0.1 * torch.randn(feedback.edges.n_rows, self.dimension))

    @abstractmethod
    def propagate(self, feedback: Feedback) -> Tensor:
        """Run the layers, and return the outputs of the items and then of the users:
        `[n_items + n_users, width]`."""

    def ranking_loss(self, batch: Batch) -> Tensor:
        """BPR against one random item per target, plus L2 on the three embeddings involved."""
        items, users = self.propagate(batch.visible).split([self.n_items, len(self.users)])
        beta = self.settings.beta or 0.0
        targets = batch.targets if beta else batch.targets.likes
        edges = targets.edges
        others = unseen_items(edges, edges)
        item_norms = self.nodes[: self.n_items].square().sum(1)
        norms = self.users.square().sum(1).index_select(0, edges.rows)
        norms = norms + item_norms.index_select(0, edges.columns)
        norms = norms + item_norms.index_select(0, others)
        losses = bpr_losses(users, items, targets, others, beta) + self.settings.l2 / 2 * norms
        return losses.sum() / max(len(edges), 1)

    @torch.no_grad()
    def block(self, feedback: Feedback, *, quick: bool = False) -> BlockVectors:
        self.eval()
        n_passes = 1 if quick else self.n_passes
        mean = self.nodes.new_zeros(())
        for _ in range(n_passes):
            mean = mean + self.propagate(feedback) / n_passes
        items, users = mean[: self.n_items], mean[self.n_items :]
        # A user with no feedback has only a random start, and must get the popular list.
        users = users * (feedback.edges.degrees > 0)[:, None]
        return BlockVectors(items, items, items.new_zeros(self.n_items), users=users)
