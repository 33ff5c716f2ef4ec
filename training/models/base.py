"""What the three models share: embeddings, and the head that makes their output servable."""

import math
from dataclasses import dataclass
from typing import Generic, TypeVar

import torch
from torch import Tensor, nn

from whyrec.training.model_settings import ModelSettings
from whyrec.training.tensors.blocks import BlockVectors
from whyrec.training.tensors.dense import unit_rows
from whyrec.training.tensors.facts import Facts
from whyrec.training.tensors.feedback import Feedback
from whyrec.training.tensors.validation import Validation

EDGES_PER_PASS = 2_000_000
Settings = TypeVar("Settings", bound=ModelSettings)


@dataclass(frozen=True)
class Outputs:
    """The last layer: `items: [n_items, d]`, and `users` where users have embeddings."""

    items: Tensor
    users: Tensor | None = None


class Model(nn.Module, Generic[Settings]):
    """A subclass gives `propagate`, and `side_loss` if it also learns from the facts.

    Under the pairwise objective users have embeddings, as in the papers, and the block is stored.
    Otherwise a user starts as the normalised sum of their visible items, and has no parameters.
    """

    uses_facts = True
    n_passes = 1
    """How many outputs to average for the final block, where `propagate` samples."""

    def __init__(self, settings: Settings, feedback: Feedback, facts: Facts) -> None:
        super().__init__()
        assert settings.dimension is not None
        self.settings, self.facts, self.dimension = settings, facts, settings.dimension
        self.n_items = facts.n_items
        self.stored = settings.objective == "pairwise"
        n_users = feedback.edges.n_rows if self.stored else 0
        self.nodes = nn.Parameter(
            0.1 * torch.randn(facts.n_nodes if self.uses_facts else self.n_items, self.dimension)
        )
        self.users = nn.Parameter(0.1 * torch.randn(n_users, self.dimension))
        popularity = feedback.likes.item_counts.log1p()
        self.popularity = popularity - popularity.mean()
        # A like's log weight, a tried item's factor and the bias are each a line in popularity.
        self.intercepts = nn.Parameter(torch.tensor([0.0, 0.5, 0.0]))
        self.slopes = nn.Parameter(torch.tensor([-0.4, 0.0, 0.9]))
        self.spectrum_gain = nn.Parameter(torch.tensor(0.5))

    def propagate(self, feedback: Feedback) -> Outputs:
        raise NotImplementedError

    def side_loss(self) -> Tensor | float:
        return 0.0

    def forward(self, feedback: Feedback) -> BlockVectors:
        return self._head(self.propagate(feedback))

    @torch.no_grad()
    def block(self, feedback: Feedback, n_passes: int | None = None) -> BlockVectors:
        """The vectors to serve. A graph too large for one pass is averaged over groups of users."""
        self.eval()
        n_groups = 1 if self.stored else math.ceil(len(feedback.edges) / EDGES_PER_PASS)
        groups = (
            [feedback.of_rows(rows) for rows in feedback.users.tensor_split(n_groups)]
            if n_groups > 1
            else [feedback]
        )
        n_passes = math.ceil((n_passes or self.n_passes) / len(groups)) * len(groups)
        items, users = self.nodes.new_zeros(()), self.nodes.new_zeros(())
        for number in range(n_passes):
            outputs = self.propagate(groups[number % len(groups)])
            items = items + outputs.items / n_passes
            users = users + (0 if outputs.users is None else outputs.users / n_passes)
        if not self.stored:
            return self._head(Outputs(items))
        # A user with no feedback has only a random start, and must get the popular list.
        return self._head(Outputs(items, users * (feedback.edges.degrees > 0)[:, None]))

    def evaluate(self, feedback: Feedback, validation: Validation) -> float:
        """What early stopping looks at."""
        return validation.evaluate(self.block(feedback, n_passes=1))

    def parameter_groups(self) -> list[tuple[list[nn.Parameter], float]]:
        """Parameters with their learning rate."""
        rate, groups = self.settings.learning_rate, []
        for is_matrix in (False, True):
            members = [
                parameter
                for name, parameter in self.named_parameters()
                if name.endswith(("matrices", "matrix")) == is_matrix
            ]
            pace = self.settings.matrix_pace if is_matrix else 1
            groups.append((members, rate * pace))
        return groups

    def edge_weights(self, feedback: Feedback) -> Tensor:
        """How strongly each edge links its ends. Trying an item shows some interest in it."""
        return feedback.signed(self._lines()[1].detach().clamp(0.01, 1))

    def first_users(self, feedback: Feedback, items: Tensor) -> Tensor:
        """The users' layer 0."""
        if self.stored:
            return self.users
        return BlockVectors(items, items, self._lines()[1].detach()).user_vectors(feedback)

    def first_nodes(self) -> Tensor:
        """The items' and entities' layer 0. Noise keeps an embedding from memorising its edges."""
        if self.settings.objective != "softmax":
            return self.nodes
        nodes = self._centred(unit_rows(self.nodes))
        if self.training and self.settings.noise:
            reach = self.settings.noise * (3 / self.dimension) ** 0.5
            nodes = torch.empty_like(nodes).uniform_(-reach, reach).add_(nodes)
        return unit_rows(nodes)

    def _head(self, outputs: Outputs) -> BlockVectors:
        log_weights, tried_scales, bias = self._lines()
        if self.settings.objective != "softmax":
            return BlockVectors(outputs.items, outputs.items, 0 * tried_scales, users=outputs.users)
        keys = unit_rows(self._centred(outputs.items))
        history = keys * log_weights.exp()[:, None]
        return BlockVectors(keys, history, tried_scales, bias * self.settings.temperature)

    def _centred(self, nodes: Tensor) -> Tensor:
        """Less the typical liked item, which would otherwise be most of every long history."""
        return nodes + -self.popularity.softmax(0) @ nodes[: self.n_items]

    def _lines(self) -> Tensor:
        return self.intercepts[:, None] + self.slopes[:, None] * self.popularity
