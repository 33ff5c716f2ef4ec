"""The three ranking losses. Each is a mean over a batch's targets."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from whyrec.training.closed_form.spectrum import visible_spectrum
from whyrec.training.models.base import Model
from whyrec.training.models.ripple import Ripple
from whyrec.training.tensors.blocks import BlockVectors
from whyrec.training.tensors.feedback import Batch, Feedback
from whyrec.training.tensors.sparse import Edges

LOGITS_PER_CHUNK = {"cpu": 2**19, "cuda": 2**27}


def ranking_loss(model: Model[Any], batch: Batch, like_counts: Tensor) -> Tensor:
    if model.settings.objective == "softmax":
        return softmax_loss(model, model(batch.visible), batch, like_counts)
    if isinstance(model, Ripple):
        return click_loss(model, batch)
    return pairwise_loss(model, model(batch.visible), batch.targets)


def softmax_loss(
    model: Model[Any], block: BlockVectors, batch: Batch, like_counts: Tensor
) -> Tensor:
    """Cross-entropy of the hidden likes under the served score, over a sample of the items.

    Items are sampled by popularity, and their logits corrected for it. A user's visible items
    are left out, as they are when serving. A hidden negative edge counts as beta of a like.
    """
    settings, visible, targets = model.settings, batch.visible, batch.targets
    assert block.bias is not None
    weights = targets.signed(block.bias.new_full((), max(settings.beta or 0.0, 0.0)))
    totals = targets.edges.row_sums(weights)
    # Evaluation averages over users, so one with many targets must not count for many users.
    factors = (visible.edges.degrees > 0) * totals.clamp_min(1).rsqrt()
    factors = factors / (factors * totals).sum().clamp_min(1e-9)
    weights = weights * factors.index_select(0, targets.edges.rows)

    assert settings.temperature is not None
    users, keys = block.user_vectors(visible) / settings.temperature, block.item_embeddings
    bias = block.bias / settings.temperature
    if settings.residual:
        spectrum = visible_spectrum(visible)
        users = torch.cat([users, model.spectrum_gain.exp() * spectrum.user_vectors(visible)], 1)
        keys = torch.cat([keys, spectrum.item_embeddings], 1)
    hits = (users * targets.edges.gather(weights, keys)).sum()
    hits = hits + weights @ bias.index_select(0, targets.edges.columns)

    chances = like_counts.pow(0.75)
    chances = (chances * settings.negatives / chances.sum()).clamp_max(1)
    is_sampled = torch.rand_like(chances) < chances
    is_sampled.index_fill_(0, chances.argmax(0, keepdim=True), True)
    sample = is_sampled.nonzero().squeeze(1)
    hardness, user_weights = settings.hardness, factors * totals
    is_used = user_weights > 0
    used = is_used.nonzero().squeeze(1)
    normalisers: Tensor = _LogNormalisers.apply(  # type: ignore[no-untyped-call]
        users.index_select(0, used) * hardness,
        keys.index_select(0, sample),
        bias.index_select(0, sample) * hardness - chances[sample].log(),
        user_weights.index_select(0, used) / hardness,
        _cells(visible.edges, is_used, is_sampled, len(sample)),
    )
    return normalisers - hits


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
    """`sum over u of weights[u] * logsumexp(users[u] . keys + bias)`, leaving out the cells `seen`.

    Value and gradients are made together, a few rows at a time, so that the logits stay in the
    processor's cache and no users-by-items array is kept for the backward pass.
    """

    @staticmethod
    def forward(
        ctx: Any, users: Tensor, keys: Tensor, bias: Tensor, weights: Tensor, seen: Tensor
    ) -> Tensor:
        size = max(LOGITS_PER_CHUNK[users.device.type] // len(keys), 1)
        starts = torch.arange(0, len(users) + size, size, device=users.device)
        bounds = torch.searchsorted(seen // len(keys), starts).tolist()
        total = users.new_zeros(())
        for_users, for_keys, for_bias = (torch.zeros_like(t) for t in (users, keys, bias))
        for number, start in enumerate(range(0, len(users), size)):
            rows = slice(start, start + size)
            vectors, chunk_weights = users[rows], weights[rows]
            logits = torch.addmm(bias, vectors, keys.T)
            own = seen[bounds[number] : bounds[number + 1]] - start * len(keys)
            logits.view(-1).index_fill_(0, own, -50.0)
            shares = logits.softmax(1)
            total += chunk_weights @ (logits.amax(1) - shares.amax(1).log())
            torch.mul(shares @ keys, chunk_weights[:, None], out=for_users[rows])
            for_keys.addmm_(shares.T, vectors * chunk_weights[:, None])
            for_bias += chunk_weights @ shares
        ctx.save_for_backward(for_users, for_keys, for_bias)
        return total

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        return (*(gradients[0] * saved for saved in ctx.saved_tensors), None, None)


def pairwise_loss(model: Model[Any], block: BlockVectors, targets: Feedback) -> Tensor:
    """BPR against one random item per edge. A negative edge's score gap is scaled by beta."""
    settings = model.settings
    if not settings.beta:
        targets = targets.likes
    edges, users = targets.edges, block.user_vectors(targets)
    others = Edges(edges.rows, _unmet_items(edges, edges), edges.n_rows, edges.n_columns)
    gaps = edges.dots(users, block.item_embeddings) - others.dots(users, block.item_embeddings)
    losses = functional.softplus(-gaps * torch.where(targets.is_like, 1.0, settings.beta or 0.0))
    user_norms, item_norms = (
        model.users.square().sum(1),
        model.nodes[: model.n_items].square().sum(1),
    )
    norms = user_norms.index_select(0, edges.rows)
    norms = (
        norms
        + item_norms.index_select(0, edges.columns)
        + item_norms.index_select(0, others.columns)
    )
    return (losses + settings.l2 / 2 * norms).sum() / max(len(edges), 1)


def click_loss(model: Ripple, batch: Batch) -> Tensor:
    """Cross-entropy on each hidden like and one unmet item, with the candidate as the query."""
    edges = batch.targets.likes.edges
    rows = edges.rows.repeat(2)
    items = torch.cat([edges.columns, _unmet_items(edges, batch.visible.edges)])
    liked, unmet = model.click_logits(batch.visible, rows, items, batch.visible).view(2, len(edges))
    losses = (functional.softplus(-liked) + functional.softplus(unmet)).sum() / max(len(rows), 1)
    return losses + model.settings.l2 / 2 * model.nodes.square().sum()


def _unmet_items(edges: Edges, met: Edges) -> Tensor:
    """A random item for each edge, drawn once more if the edge's user has met it."""
    items, spares = (torch.randint_like(edges.columns, edges.n_columns) for _ in range(2))
    return torch.where(met.has(edges.rows, items), spares, items)
