"""The ranking losses, as functions of the vectors that a model has computed."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from whyrec.training.model_settings import ModelSettings
from whyrec.training.tensors.blocks import BlockVectors
from whyrec.training.tensors.feedback import Batch, Feedback
from whyrec.training.tensors.sparse import Edges

LOGITS_PER_CHUNK = {"cpu": 2**19, "cuda": 2**27}


def softmax_loss(
    users: Tensor, block: BlockVectors, batch: Batch, like_counts: Tensor, settings: ModelSettings
) -> Tensor:
    """The mean cross-entropy of the batch's hidden likes, given `users: [n_rows, width]`.

    The softmax runs over a sample of the items. They are drawn by `like_counts`, and their logits
    are corrected for that. A user's visible items are left out, as they are when serving. A hidden
    tried item counts as `settings.beta` of a like.
    """
    visible, targets = batch.visible, batch.targets
    assert block.bias is not None
    assert settings.temperature is not None
    assert settings.negatives is not None
    weights = targets.signed(block.bias.new_full((), max(settings.beta or 0.0, 0.0)))
    totals = targets.edges.row_sums(weights)
    # Evaluation averages over users, so one with many targets must not count for many users.
    factors = (visible.edges.degrees > 0) * totals.clamp_min(1).rsqrt()
    factors = factors / (factors * totals).sum().clamp_min(1e-9)
    weights = weights * factors.index_select(0, targets.edges.rows)

    users, items = users / settings.temperature, block.item_embeddings
    bias = block.bias / settings.temperature
    target_logits = (users * targets.edges.gather(weights, items)).sum()
    target_logits = target_logits + weights @ bias.index_select(0, targets.edges.columns)

    chances = like_counts.pow(0.75)
    chances = (chances * settings.negatives / chances.sum()).clamp_max(1)
    is_sampled = torch.rand_like(chances) < chances
    is_sampled.index_fill_(0, chances.argmax(0, keepdim=True), True)
    sample = is_sampled.nonzero().squeeze(1)
    user_weights = factors * totals
    is_used = user_weights > 0
    used = is_used.nonzero().squeeze(1)
    normalisers: Tensor = _LogNormalisers.apply(  # type: ignore[no-untyped-call]
        users.index_select(0, used),
        items.index_select(0, sample),
        bias.index_select(0, sample) - chances[sample].log(),
        user_weights.index_select(0, used),
        _cells(visible.edges, is_used, is_sampled, len(sample)),
    )
    return normalisers - target_logits


def _cells(edges: Edges, has_row: Tensor, has_column: Tensor, width: int) -> Tensor:
    """Where edges fall in the flattened table of the marked rows and the `width` marked columns."""
    is_inside = has_row.index_select(0, edges.rows) & has_column.index_select(0, edges.columns)
    inside = is_inside.nonzero().squeeze(1)
    rows, columns = (
        (is_marked.cumsum(0) - 1).index_select(0, ends.index_select(0, inside))
        for is_marked, ends in ((has_row, edges.rows), (has_column, edges.columns))
    )
    return rows * width + columns


class _LogNormalisers(torch.autograd.Function):
    """`sum over u of weights[u] * logsumexp(users[u] . items + bias)`, without the cells `seen`.

    Value and gradients are made together, a few rows at a time, so that the logits stay in the
    processor's cache and no users-by-items array is kept for the backward pass.
    """

    @staticmethod
    def forward(
        ctx: Any, users: Tensor, items: Tensor, bias: Tensor, weights: Tensor, seen: Tensor
    ) -> Tensor:
        size = max(LOGITS_PER_CHUNK[users.device.type] // len(items), 1)
        starts = torch.arange(0, len(users) + size, size, device=users.device)
        bounds = torch.searchsorted(seen // len(items), starts).tolist()
        total = users.new_zeros(())
        for_users, for_items, for_bias = (torch.zeros_like(t) for t in (users, items, bias))
        for number, start in enumerate(range(0, len(users), size)):
            rows = slice(start, start + size)
            vectors, chunk_weights = users[rows], weights[rows]
            logits = torch.addmm(bias, vectors, items.T)
            own = seen[bounds[number] : bounds[number + 1]] - start * len(items)
            logits.view(-1).index_fill_(0, own, -50.0)
            shares = logits.softmax(1)
            total += chunk_weights @ (logits.amax(1) - shares.amax(1).log())
            torch.mul(shares @ items, chunk_weights[:, None], out=for_users[rows])
            for_items.addmm_(shares.T, vectors * chunk_weights[:, None])
            for_bias += chunk_weights @ shares
        ctx.save_for_backward(for_users, for_items, for_bias)
        return total

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        return (*(gradients[0] * saved for saved in ctx.saved_tensors), None, None)


def bpr_losses(
    users: Tensor, items: Tensor, targets: Feedback, others: Tensor, beta: float
) -> Tensor:
    """The BPR loss of each target edge against the item that `others: [n_edges]` gives for it.

    For an edge that is not a like, the gap between the two scores is multiplied by `beta`.
    """
    edges = targets.edges
    rivals = Edges(edges.rows, others, edges.n_rows, edges.n_columns)
    gaps = edges.dots(users, items) - rivals.dots(users, items)
    return functional.softplus(-gaps * torch.where(targets.is_like, 1.0, beta))


def unseen_items(edges: Edges, seen: Edges) -> Tensor:
    """A random item for each of `edges`, drawn once more if `seen` links it to the edge's user."""
    items, spares = (torch.randint_like(edges.columns, edges.n_columns) for _ in range(2))
    return torch.where(seen.has(edges.rows, items), spares, items)
