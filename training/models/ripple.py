"""Ripple attention's two forms, over the layers in `ripple_layers.py`.

In the paper, the candidate item is the query of the ripples around a user's likes. That score
depends on the candidate, so it cannot go into an index. For the served block, each item is instead
both the seed and the query of its own ripples, and its output is itself plus their responses.
"""

from typing import TYPE_CHECKING

import torch
from torch import Tensor, nn
from torch.nn import functional

from whyrec.storage.graph import FactGraph
from whyrec.training.model_settings import RippleSettings
from whyrec.training.models.base import Model
from whyrec.training.models.inductive import InductiveModel
from whyrec.training.models.objectives import unseen_items
from whyrec.training.models.ripple_layers import Ripples
from whyrec.training.tensors.blocks import BlockVectors
from whyrec.training.tensors.facts import Facts
from whyrec.training.tensors.feedback import Batch, Feedback
from whyrec.training.tensors.validation import Validation

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

N_PASSES = 8
FIRST_SHARPNESS = 5.0
"""What attention multiplies cosines by, before training. Near 1 its softmax would be a mean."""


def build(settings: RippleSettings, feedback: Feedback, facts: Facts) -> Model[RippleSettings]:
    """Untrained ripple attention, in the form that `settings.objective` trains."""
    if settings.objective == "click":
        return ClickRipple(settings, facts)
    return InductiveRipple(settings, feedback, facts)


class ClickRipple(Model[RippleSettings]):
    """Ripple attention as published: the chance of a click on v is sigmoid((o_1 + ... + o_H) . v),
    with the user's likes as the seeds and v as the query."""

    def __init__(self, settings: RippleSettings, facts: Facts) -> None:
        super().__init__(settings, facts.n_items, facts.n_nodes)
        self.ripples = Ripples(settings, facts, torch.eye(self.dimension))

    def click_logits(
        self, history: Feedback, rows: Tensor, items: Tensor, feedback: Feedback
    ) -> Tensor:
        """The logit of each pair of a row of `history` and an item; zero for a row with no like.

        Co-liked edges are drawn from `feedback`.
        """
        likes = history.likes.edges
        if not len(likes):
            return self.nodes.new_zeros(len(rows))
        picks, has_likes = likes.pick(rows.repeat_interleave(self.settings.set_size))
        seeds = likes.columns.index_select(0, picks).view(len(rows), self.settings.set_size)
        candidates = self.nodes.index_select(0, items)
        response = torch.stack(self.ripples(self.nodes, candidates, seeds, feedback)).sum(0)
        return (response * candidates).sum(1) * has_likes.view_as(seeds)[:, 0]

    def ranking_loss(self, batch: Batch) -> Tensor:
        """The cross-entropy of each hidden like and of one unseen item for it, plus L2."""
        edges, visible = batch.targets.likes.edges, batch.visible
        rows = edges.rows.repeat(2)
        items = torch.cat([edges.columns, unseen_items(edges, visible.edges)])
        liked, unseen = self.click_logits(visible, rows, items, visible).view(2, len(edges))
        losses = functional.softplus(-liked) + functional.softplus(unseen)
        return losses.sum() / max(len(rows), 1) + self.settings.l2 / 2 * self.nodes.square().sum()

    def graph_loss(self) -> Tensor | float:
        return self.ripples.loss(self.nodes)

    @torch.no_grad()
    def block(self, feedback: Feedback, *, quick: bool = False) -> BlockVectors:
        n_passes, gains = 1 if quick else N_PASSES, _first_log_gains(self.settings).exp()
        mean = self.nodes.new_zeros(())
        for _ in range(n_passes):
            mean = mean + _own_ripples(self.ripples, self.nodes, gains, feedback) / n_passes
        return BlockVectors(mean, mean, mean.new_zeros(self.n_items))

    def extra_arrays(self, feedback: Feedback, graph: FactGraph) -> "dict[str, DataclassInstance]":
        return {"ripples": self.ripples.for_serving(self.nodes, feedback)}

    @torch.no_grad()
    def evaluate(self, feedback: Feedback, validation: Validation) -> float:
        """How often a held-out like gets a higher logit than a random item."""
        targets, history = validation.targets.edges, validation.history
        items = torch.cat([targets.columns, torch.randint_like(targets.columns, self.n_items)])
        liked, others = self.click_logits(history, targets.rows.repeat(2), items, feedback).chunk(2)
        return float(torch.searchsorted(others.sort().values, liked).float().mean()) / len(others)


class InductiveRipple(InductiveModel[RippleSettings]):
    """Ripple attention trained for the served block, with a learned weight for each hop.

    All the facts in an item's first ripple set have that item as their head, so the paper's keys
    `R h` can tell only their relations apart. Here a key also holds a learned multiple of the tail.
    """

    n_passes = N_PASSES

    def __init__(self, settings: RippleSettings, feedback: Feedback, facts: Facts) -> None:
        super().__init__(settings, feedback, facts.n_nodes)
        self.ripples = Ripples(settings, facts, FIRST_SHARPNESS * torch.eye(self.dimension))
        self.tail_gains = nn.Parameter(torch.full((settings.hops,), FIRST_SHARPNESS))
        self.log_gains = nn.Parameter(_first_log_gains(settings))

    def propagate(self, feedback: Feedback) -> Tensor:
        nodes, gains = self.input_nodes(), self.log_gains.exp()
        return _own_ripples(self.ripples, nodes, gains, feedback, self.tail_gains)

    def graph_loss(self) -> Tensor | float:
        return self.ripples.loss(self.nodes)

    def extra_arrays(self, feedback: Feedback, graph: FactGraph) -> "dict[str, DataclassInstance]":
        self.eval()
        return {"ripples": self.ripples.for_serving(self.input_nodes(), feedback)}


def _first_log_gains(settings: RippleSettings) -> Tensor:
    return 0.5 - torch.arange(settings.hops)


def _own_ripples(
    ripples: Ripples,
    nodes: Tensor,
    gains: Tensor,
    feedback: Feedback,
    tail_gains: Tensor | None = None,
) -> Tensor:
    """Each item plus the responses of its own ripples, weighted by `gains: [n_hops]`."""
    items = nodes[: ripples.facts.n_items]
    seeds = torch.arange(len(items), device=nodes.device)[:, None]
    seeds = seeds.expand(-1, ripples.settings.set_size)
    responses = ripples(nodes, items, seeds, feedback, tail_gains)
    return items + sum(gain * response for gain, response in zip(gains, responses, strict=True))
