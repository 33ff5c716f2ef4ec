"""The form that the default recipe trains: a user is a function of their history alone.

A subclass's layers turn the visible feedback into one output per item. The head here turns that
into the item embedding and the history vector of the served score, and the loss scores the hidden
feedback with the served formula.
"""

import math
from abc import abstractmethod

import torch
from torch import Tensor, nn

from whyrec.training.models.base import Model, Settings
from whyrec.training.models.objectives import softmax_loss
from whyrec.training.tensors.blocks import BlockVectors
from whyrec.training.tensors.dense import unit_rows
from whyrec.training.tensors.feedback import Batch, Feedback

EDGES_PER_PASS = 2_000_000


class InductiveModel(Model[Settings]):
    """A model with no parameters for users, so that new feedback counts without training."""

    n_passes = 1
    """How many outputs the served block averages. More than one only where `propagate` samples."""

    def __init__(self, settings: Settings, feedback: Feedback, n_nodes: int) -> None:
        super().__init__(settings, feedback.edges.n_columns, n_nodes)
        self.like_counts = feedback.likes.item_counts
        self.popularity = self.like_counts.log1p() - self.like_counts.log1p().mean()
        self.intercepts = nn.Parameter(torch.tensor([0.0, 0.5, 0.0]))
        self.slopes = nn.Parameter(torch.tensor([-0.4, 0.0, 0.9]))

    @abstractmethod
    def propagate(self, feedback: Feedback) -> Tensor:
        """Run the layers over the feedback, and return the items' outputs: `[n_items, width]`."""

    def ranking_loss(self, batch: Batch) -> Tensor:
        block = self._head(self.propagate(batch.visible))
        users = block.user_vectors(batch.visible)
        return softmax_loss(users, block, batch, self.like_counts, self.settings)

    @torch.no_grad()
    def block(self, feedback: Feedback, *, quick: bool = False) -> BlockVectors:
        """Feedback that is too large for one pass is split by user, and the outputs averaged."""
        self.eval()
        n_groups = math.ceil(len(feedback.edges) / EDGES_PER_PASS)
        groups = (
            [feedback.of_rows(rows) for rows in feedback.users.tensor_split(n_groups)]
            if n_groups > 1
            else [feedback]
        )
        passes = groups * math.ceil((1 if quick else self.n_passes) / len(groups))
        mean = self.nodes.new_zeros(())
        for group in passes:
            mean = mean + self.propagate(group) / len(passes)
        return self._head(mean)

    def input_nodes(self) -> Tensor:
        """Layer 0 of the items and entities: centred unit vectors, `[n_nodes, d]`.

        Training adds noise, which keeps an embedding from memorising its own edges.
        """
        nodes = self._centred(unit_rows(self.nodes))
        if self.training and self.settings.noise:
            bound = self.settings.noise * (3 / self.dimension) ** 0.5
            nodes = torch.empty_like(nodes).uniform_(-bound, bound).add_(nodes)
        return unit_rows(nodes)

    def input_users(self, feedback: Feedback, items: Tensor) -> Tensor:
        """Layer 0 of the users: the served formula over their items' vectors, `[n_users, d]`."""
        _, tried_scales, _ = self._item_factors().detach()
        return BlockVectors(items, items, tried_scales).user_vectors(feedback)

    def edge_weights(self, feedback: Feedback) -> Tensor:
        """How strongly each feedback edge links its ends. A dislike does not link them."""
        _, tried_scales, _ = self._item_factors().detach()
        return feedback.signed(tried_scales.clamp(0.01, 1))

    def _head(self, outputs: Tensor) -> BlockVectors:
        log_weights, tried_scales, bias = self._item_factors()
        embeddings = unit_rows(self._centred(outputs))
        history = embeddings * log_weights.exp()[:, None]
        return BlockVectors(embeddings, history, tried_scales, bias * self.settings.temperature)

    def _centred(self, nodes: Tensor) -> Tensor:
        """Subtract the typical liked item, which would otherwise dominate every long history."""
        return nodes + -self.popularity.softmax(0) @ nodes[: self.n_items]

    def _item_factors(self) -> Tensor:
        """`[3, n_items]`: each item's log weight in a history, its factor when it was only tried,
        and its bias. Each is a learned linear function of the item's centred log popularity."""
        return self.intercepts[:, None] + self.slopes[:, None] * self.popularity
