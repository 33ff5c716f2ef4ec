"""The ranking losses, against dense references and at their edges."""

import pytest
import torch

from tests.support.graphs import (
    assert_same_outputs_and_gradients,
    build,
    dense,
    planted_task,
    tiny_task,
)
from whyrec.training.learning.trainer import MODELS
from whyrec.training.models import objectives, sigformer_layers
from whyrec.training.tensors.blocks import BlockVectors
from whyrec.training.tensors.feedback import Batch, take_batch


def test_no_spectrum_in_a_step_has_seen_its_targets(monkeypatch):
    task, fitted_on, fit = planted_task(), [], sigformer_layers.spectral_encoding
    monkeypatch.setattr(
        sigformer_layers, "spectral_encoding", lambda f, *rest: fitted_on.append(f) or fit(f, *rest)
    )
    batch = take_batch(task.feedback, torch.arange(160), 0.3)
    model = build("sigformer", "default", task)
    model.ranking_loss(batch)
    targets = dense(batch.targets.edges, batch.targets.weights)
    assert len(fitted_on) == 1
    assert targets.sum() > 300
    assert not any((dense(each.edges, each.weights) * targets).any() for each in fitted_on)


def test_the_chunked_softmax_matches_a_dense_one(monkeypatch):
    monkeypatch.setitem(objectives.LOGITS_PER_CHUNK, "cpu", 80 * 7)
    task = planted_task()
    model = build("sigformer", "default", task, negatives=10**6, beta=0.25)
    block, batch = model.block(task.feedback), take_batch(task.feedback, torch.arange(160), 0.3)
    leaves = [
        t.detach().requires_grad_()
        for t in (block.item_embeddings, block.history, block.tried_scales, block.bias)
    ]
    block = BlockVectors(*leaves)
    users = block.user_vectors(batch.visible)
    ours = objectives.softmax_loss(users, block, batch, model.like_counts, model.settings)

    seen = dense(batch.visible.edges, batch.visible.weights) > 0
    targets = dense(batch.targets.edges, torch.where(batch.targets.is_like, 1.0, 0.25))
    targets *= seen.any(1, keepdim=True) * targets.sum(1, keepdim=True).clamp_min(1).rsqrt()
    logits = (block.user_vectors(batch.visible) @ block.item_embeddings.T + block.bias) / 0.2
    reference = -(targets * logits.masked_fill(seen, -1e4).log_softmax(1)).sum() / targets.sum()
    assert_same_outputs_and_gradients(ours, reference, leaves)


def test_a_score_gap_of_minus_a_thousand_has_a_finite_loss_and_gradient():
    keys = torch.tensor([[-1000.0, 0]] + [[0, 0]] * 5, requires_grad=True)
    likes = tiny_task().feedback.likes
    target = likes.where(likes.edges.columns == 0)
    loss = objectives.bpr_losses(torch.ones(5, 2), keys, target, torch.tensor([5]), 1).sum()
    loss.backward()
    assert loss.item() == pytest.approx(1000)
    assert keys.grad[0].tolist() == [-1, -1]


@pytest.mark.parametrize("recipe", ["default", "paper"])
@pytest.mark.parametrize("name", MODELS)
def test_a_step_with_no_target_or_nothing_visible_is_harmless(name, recipe):
    task = tiny_task()
    model, everything = build(name, recipe, task), task.feedback
    nothing = everything.where(torch.zeros(10, dtype=torch.bool))
    for batch in (Batch(everything, nothing), Batch(nothing, everything)):
        loss = model.ranking_loss(batch)
        loss.backward()
        assert loss.isfinite()
        assert all(p.grad.isfinite().all() for p in model.parameters() if p.grad is not None)
