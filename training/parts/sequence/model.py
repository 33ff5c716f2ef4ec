"""The `sequence` block, which predicts a user's next like from the likes before it.

    history_j = own_j + sum over the facts f of j of  fact_f / sqrt(number of facts of j)
    item_i    = unit(history_i + next_i)
    logit(i)  = SCALE * unit(sum over earlier j of  weight[steps back to j] * history_j) . item_i
                + slope * log(1 + likes of i)

Every like with an earlier one is a target of a sampled softmax. `next` is what makes the model
directed: a case may follow a phone, without a phone following a case.
"""

import math
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from whyrec.score.parts.sequence import StepWeights
from whyrec.training.parts.sequence.timelines import Timelines
from whyrec.training.settings import SequenceSettings
from whyrec.training.tensors.blocks import BlockVectors
from whyrec.training.tensors.dense import dropout, unit_rows
from whyrec.training.tensors.sparse import Edges
from whyrec.training.tensors.task import Task

SCALE, DROPOUT, LEARNING_RATE, N_NEGATIVES = 10.0, 0.3, 0.01, 1024
N_UPDATES, LARGEST_BATCH = 160, 32_768


class NextItemModel(nn.Module):
    """The equations at the top of this module. `facts` has an edge from each item to its facts."""

    def __init__(self, facts: Edges, log_likes: Tensor, settings: SequenceSettings) -> None:
        super().__init__()
        self.facts, self.log_likes = facts, log_likes
        self.fact_weights = facts.degrees.float().rsqrt().index_select(0, facts.rows)
        self.own = nn.Parameter(0.1 * torch.randn(facts.n_rows, settings.dimension))
        self.next = nn.Parameter(0.01 * torch.randn(facts.n_rows, settings.dimension))
        self.fact_vectors = nn.Parameter(0.1 * torch.randn(facts.n_columns, settings.dimension))
        self.log_step_weights = nn.Parameter(-0.8 * torch.arange(1, settings.steps + 1).log())
        self.slope = nn.Parameter(torch.zeros(()))

    def block(self) -> BlockVectors:
        """The vectors that are served, with gradients."""
        history: Tensor = self.own
        if len(self.facts):
            history = history + self.facts.gather(self.fact_weights, self.fact_vectors)
        items, bias = SCALE * unit_rows(history + self.next), self.slope * self.log_likes
        return BlockVectors(items, history, bias.new_zeros(()), bias, kind="sequence")

    def loss(self, earlier: Edges, strengths: Tensor, steps: Tensor, targets: Tensor) -> Tensor:
        """The softmax loss of `targets: [n]`. `earlier` links each to the items before it."""
        block, n_items = self.block(), len(self.own)
        assert block.bias is not None
        weights = strengths * self.log_step_weights.exp().index_select(0, steps)
        users = unit_rows(dropout(earlier.gather(weights, block.history), DROPOUT))
        items = block.item_embeddings
        wanted = (users * items.index_select(0, targets)).sum(1) + block.bias[targets]
        others = torch.randperm(n_items, device=targets.device)[:N_NEGATIVES]
        logits = torch.addmm(block.bias[others], users, items.index_select(0, others).T)
        return functional.softplus(
            logits.logsumexp(1) + math.log(n_items / len(others)) - wanted
        ).mean()


def train_block(
    timelines: Timelines, task: Task, settings: SequenceSettings, rng: np.random.Generator
) -> tuple[BlockVectors, StepWeights]:
    """Train the block on the timelines of the task's users, which must hold at least one target."""
    targets, device = timelines.targets, task.device
    log_likes = task.feedback.likes.item_counts.log1p()
    model = NextItemModel(task.fact_rows.reversed, log_likes, settings).to(device)
    optimiser = torch.optim.Adam(model.parameters(), betas=(0.9, 0.99), fused=True)
    # The number of updates is fixed, because each one costs a pass over all the items' vectors.
    size = min(math.ceil(settings.epochs * len(targets) / N_UPDATES), LARGEST_BATCH)
    n_passes = math.ceil(size * N_UPDATES / len(targets))
    shuffled = np.concatenate([rng.permutation(targets) for _ in range(n_passes)])
    for update, batch in enumerate(shuffled[: size * N_UPDATES].reshape(N_UPDATES, size)):
        warm_up, decay = (update + 1) / 5, 2 * (1 - update / N_UPDATES)
        optimiser.param_groups[0]["lr"] = LEARNING_RATE * min(warm_up, 1, decay)
        positions, owners, steps = timelines.before(batch, settings.steps)
        rows, items, distances, wanted = (
            torch.as_tensor(column, dtype=torch.int64, device=device)
            for column in (owners, timelines.items[positions], steps, timelines.items[batch])
        )
        strengths = torch.as_tensor(timelines.strengths[positions], device=device)
        optimiser.zero_grad()
        earlier = Edges(rows, items, size, len(log_likes))
        model.loss(earlier, strengths, distances, wanted).backward()
        optimiser.step()
    model.requires_grad_(False)
    block, step_weights = model.block(), model.log_step_weights.exp().cpu().numpy()
    return replace(block, history=block.history.data), StepWeights(step_weights)
