"""The attention on facts, and the ranking loss that trains it.

    attention(step) = sigmoid(a small network over the step's relation and features)
    score(user, i)  = gain * sum over history items j and nodes t of
                          weight_j / |weight| * attention(j -> t) * attention(t -> i)  +  bias_i

An item's step has two attentions, one for leaving the item and one for arriving at it. Between
those two a path may follow a chain, whose steps have one each. Attention is not a softmax over a
node's edges, as it is in the KGAT paper: an item whose facts all say nothing must be able to give
all of them none.
"""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.optim import Adam

from whyrec.arrays import Ints, spans
from whyrec.score.parts.path_steps import ARRIVING, LEAVING
from whyrec.training.parts.paths.features import HEAD_SIZE, TAIL_SIZE, Features
from whyrec.training.parts.paths.steps import Chains, Steps
from whyrec.training.tensors.feedback import Batch, Feedback
from whyrec.training.tensors.sparse import Edges

WIDTH = 16
N_STEPS = 160
LEARNING_RATE = 0.04
BATCH_USERS = 128
MAX_HISTORY, BATCH_TARGETS, N_NEGATIVES = 48, 384, 192
MARGIN = 0.2
"""Paths to wrong items count for this much more than paths to right ones. A kind of path must
therefore raise the odds of a like by as much to keep any attention, which noise does not."""
SOFTENING = 2.0
"""In the loss, log odds above this grow as a logarithm. Otherwise the rare pairs that hundreds of
paths join would make most of each gradient."""
PRIOR = 0.05
"""The pull toward the starting rule, in units of one target's loss. It matters on tiny data."""


class Attention(nn.Module):
    """From steps' `features: [n, n_features]` and `relations: [n]` to attention `[n, 2]`.

    It starts as a rule: the more edges either end of a step has, the less attention it gets. A
    relation that the features show to be random gets none, whatever training finds in it.
    """

    def __init__(self, features: Features) -> None:
        super().__init__()
        table, self.is_random = features
        sample, n_features = table[:: len(table) // 50_000 + 1], table.shape[1]
        self.centre = sample.mean(0)
        # The features are correlated, and Adam takes far fewer steps on whitened ones.
        variances, axes = torch.linalg.eigh(sample.T.cov(correction=0))
        self.whitening = axes * (variances + 0.05).rsqrt() @ axes.T
        self.rule = torch.zeros(n_features, WIDTH + 2)
        self.rule[[HEAD_SIZE, TAIL_SIZE], WIDTH:] = -0.4
        self.rule[:, :WIDTH] = self.whitening @ torch.randn(n_features, WIDTH) / 6
        self.matrix = nn.Parameter(torch.zeros(n_features, WIDTH + 2))
        self.by_relation = nn.Parameter(torch.zeros(len(self.is_random), WIDTH + 2))
        self.output = nn.Parameter(torch.zeros(WIDTH, 2))
        self.log_gain = nn.Parameter(torch.zeros(2))

    def forward(self, features: Tensor, relations: Tensor) -> Tensor:
        matrix = self.rule + self.whitening @ self.matrix
        offsets = self.by_relation - self.centre @ matrix
        sums = torch.addmm(offsets.index_select(0, relations), features, matrix)
        hidden, direct = sums.split([WIDTH, 2], 1)
        logits = torch.addmm(direct - 2.5, hidden.tanh(), self.output, alpha=0.5)
        return logits.sigmoid() * ~self.is_random.index_select(0, relations)[:, None]

    def gains(self, history_lengths: Tensor) -> Tensor:
        """What turns the path term into log odds, for histories of these lengths."""
        level, slope = self.log_gain[0], self.log_gain[1]
        return (4 + level + slope * (history_lengths.clamp_min(1).log() - 2)).exp()


class PathScores:
    """The path term for a few users and items, differentiable in the attention."""

    def __init__(
        self, steps: Steps, chains: Chains, features: Tensor, attention: Attention
    ) -> None:
        self._steps, self._chains = steps, chains
        self._features, self._attention = features, attention
        self._relations = torch.from_numpy(steps.relations)

    def __call__(self, history_items: Ints, weights: Tensor, items: Ints) -> Tensor:
        """`[len(items), n_users]`, given users' `weights: [len(history_items), n_users]`."""
        steps, chains = self._steps, self._chains
        leaving, sources = spans(steps.offsets, history_items)
        arriving, targets = spans(steps.offsets, items)
        left_to, arrived_from = steps.tails[leaving], steps.tails[arriving]

        # Only the nodes that join the two sides matter, which are few.
        is_reached, is_wanted = np.zeros((2, steps.n_nodes), bool)
        is_reached[left_to] = is_wanted[arrived_from] = True
        used = np.flatnonzero(is_reached[chains.starts] & is_wanted[chains.ends])
        is_joining = is_reached & is_wanted
        is_joining[chains.starts[used]] = is_joining[chains.ends[used]] = True
        numbers, n_joining = np.cumsum(is_joining) - 1, int(is_joining.sum())

        def edges(rows: Ints, columns: Ints, n_rows: int) -> Edges:
            return Edges(torch.from_numpy(rows), torch.from_numpy(columns), n_rows, n_joining)

        kept = np.flatnonzero(is_joining[left_to])
        outward = edges(sources[kept], numbers[left_to[kept]], len(history_items))
        reach = outward.scatter(self._attend(leaving[kept])[:, LEAVING], weights)
        if len(used):
            onward = edges(numbers[chains.starts[used]], numbers[chains.ends[used]], n_joining)
            second = chains.second[used]
            walked, places = np.unique([chains.first[used], second], return_inverse=True)
            along = self._attend(walked.clip(0))[:, LEAVING].masked_fill(
                torch.from_numpy(walked < 0), 1
            )
            first_part, second_part = along[torch.from_numpy(places.reshape(2, -1))]
            reach = reach + onward.scatter(first_part * second_part, reach)
        kept = np.flatnonzero(is_joining[arrived_from] & (steps.edges[arriving] >= 0))
        inward = edges(targets[kept], numbers[arrived_from[kept]], len(items))
        return inward.gather(self._attend(arriving[kept])[:, ARRIVING], reach)

    def _attend(self, positions: Ints) -> Tensor:
        rows = torch.from_numpy(positions)
        attention: Tensor = self._attention(
            self._features.index_select(0, rows), self._relations.index_select(0, rows)
        )
        return attention


def train_attention(steps: Steps, chains: Chains, features: Features, data: Batch) -> Attention:
    """Fit the attention so that paths from `data.visible` rank `data.targets` first.

    `features` must have been computed without the targets.
    """
    attention = Attention(features)
    paths = PathScores(steps, chains, features.table, attention)
    users = (data.visible.edges.degrees * data.targets.edges.degrees).nonzero().squeeze(1)
    if not len(users):
        return attention
    # The bias is a function of popularity, so that paths gain nothing by imitating popularity.
    log_counts = data.visible.item_counts.log1p()
    bias_features = torch.stack([log_counts, (-log_counts).exp(), log_counts.square() / 8], 1)
    bias = nn.Parameter(torch.tensor([1.0, 0.0, 0.0]))
    target_shares = data.targets.item_counts / data.targets.item_counts.sum()
    optimiser = Adam([*attention.parameters(), bias], betas=(0.9, 0.99), fused=True)
    for step in range(N_STEPS):
        rows = users[torch.randperm(len(users))[:BATCH_USERS]]
        known, wanted = data.visible.of_rows(rows), data.targets.of_rows(rows)
        asked = _at_most(wanted, BATCH_TARGETS / len(rows))
        drawn = torch.randperm(steps.n_items)[:N_NEGATIVES]
        items = torch.cat([asked.edges.columns, drawn]).unique()
        chances = (
            1 - (1 - len(drawn) / steps.n_items) * (-len(asked.edges) * target_shares[items]).exp()
        )

        history = _at_most(known, MAX_HISTORY)
        met = history.edges.columns.unique()
        weights = functional.normalize(_table(history, met), dim=0)
        scores = paths(met.numpy(), weights, items.numpy()) * attention.gains(history.edges.degrees)
        scores = SOFTENING * (scores / SOFTENING).log1p()
        biases = (bias_features[items] @ bias - chances.log())[:, None]
        is_rival = (_table(known, items) + _table(wanted, items)) == 0
        rivals = (scores * (1 + MARGIN) + biases).masked_fill(~is_rival, -1e4).logsumexp(0)
        right = scores + biases
        losses = functional.softplus(rivals - right) * _table(asked, items)
        distance = sum(parameter.square().sum() for parameter in attention.parameters())
        loss = losses.sum() / max(len(asked.edges), 1) + PRIOR * distance / len(data.targets.edges)
        optimiser.zero_grad()
        loss.backward()
        optimiser.param_groups[0]["lr"] = LEARNING_RATE * min(1, 2.5 * (1 - step / N_STEPS))
        optimiser.step()
    return attention


def _at_most(feedback: Feedback, count: float) -> Feedback:
    """A random sample with about this many edges for each user who has more."""
    degrees = feedback.edges.degrees[feedback.edges.rows]
    return feedback.where(torch.rand(len(degrees)) * degrees < count)


def _table(feedback: Feedback, items: Tensor) -> Tensor:
    """`[len(items), n_users]`, the weight of each user's edge to each of these ascending items."""
    edges = feedback.edges
    places = torch.searchsorted(items, edges.columns).clamp_max(len(items) - 1)
    weights = feedback.weights * (items[places] == edges.columns)
    table = torch.zeros(len(items), edges.n_rows)
    return table.index_put_((places, edges.rows), weights, accumulate=True)
