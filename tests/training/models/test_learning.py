"""What every model must do, under both recipes, on the shared loop."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from tests.support.graphs import (
    CPU,
    assert_same_outputs_and_gradients,
    build,
    dense,
    model_settings,
    planted_task,
    tiny_task,
)
from training import objectives
from training.blocks import BlockVectors
from training.checkpoints import Checkpoint
from training.feedback import Batch, take_batch
from training.models import sigformer
from training.team import Team
from training.trainer import MODELS, Trainer


def train(name, recipe, task, artifacts=None, **changes):
    settings = model_settings(name, recipe, task, **{"epochs": 30, "dimension": 16, **changes})
    return Trainer(Team(CPU), 0, artifacts, 0).train(name, settings, task)


def share_of_own_taste(model, task):
    """Of each user's five best unseen items. By chance it would be about a sixth."""
    feedback = task.feedback
    if model.settings.objective == "click":
        rows, items = torch.arange(160).repeat_interleave(80), torch.arange(80).repeat(160)
        scores = model.click_logits(feedback, rows, items, feedback).view(160, 80)
    else:
        block = model.block(feedback)
        scores = block.user_vectors(feedback) @ block.keys.T
    scores[feedback.edges.rows, feedback.edges.columns] = -torch.inf
    return (scores.topk(5).indices % 4 == torch.arange(160)[:, None] % 4).float().mean()


@pytest.mark.parametrize("rich", [True, False], ids=["facts and signs", "likes only"])
@pytest.mark.parametrize("recipe", ["default", "paper"])
@pytest.mark.parametrize("name", MODELS)
def test_it_recovers_a_planted_pattern(name, recipe, rich):
    task = planted_task(with_facts=rich, signed=rich)
    trained = train(name, recipe, task, learning_rate=0.03)
    assert np.isfinite(trained.curve.losses).all()
    assert share_of_own_taste(trained.model, task) > 0.9


@pytest.mark.parametrize("changes", [{"step_edges": 400}, {"residual": True}, {"hardness": 1.5}])
def test_it_learns_from_sampled_neighbourhoods_and_the_other_options(changes):
    task = planted_task()
    trained = train("sigformer", "default", task, epochs=15, **changes)
    assert share_of_own_taste(trained.model, task) > 0.9


def test_it_stops_early_and_keeps_its_best_epoch():
    task = planted_task()
    trained = train("kgat", "default", task, epochs=200, check_every=1, patience=2, dimension=2)
    curve = trained.curve
    assert len(curve.losses) == curve.best_epoch + 2 < 200
    assert trained.model.judge(task.feedback, task.validation.for_search()) == max(curve.quality)


@pytest.mark.parametrize("name", MODELS)
def test_a_killed_fit_resumes_to_the_same_weights(name, tmp_path, monkeypatch, capsys):
    task, save = planted_task(), Checkpoint.save
    expected = train(name, "default", task, epochs=8).model.state_dict()

    def save_and_die(checkpoint, state):
        save(checkpoint, state)
        if state["epoch"] == 5:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(Checkpoint, "save", save_and_die)
        with pytest.raises(KeyboardInterrupt):
            train(name, "default", task, tmp_path, epochs=8)
    resumed = train(name, "default", task, tmp_path, epochs=8)
    assert "resuming from the checkpoint at epoch 5" in capsys.readouterr().err
    torch.testing.assert_close(resumed.model.state_dict(), expected, atol=0, rtol=0)
    train(name, "default", replace(task, rows=task.rows[np.arange(900)]), tmp_path, epochs=8)
    assert "resuming" not in capsys.readouterr().err


def test_no_spectrum_in_a_step_has_seen_its_targets(monkeypatch):
    task, fitted_on = planted_task(), []
    for module, name in ((sigformer, "spectral_encoding"), (objectives, "visible_spectrum")):
        fit = getattr(module, name)
        monkeypatch.setattr(
            module, name, lambda f, *rest, fit=fit: fitted_on.append(f) or fit(f, *rest)
        )
    batch = take_batch(task.feedback, torch.arange(160), 0.3)
    model = build("sigformer", "default", task, residual=True)
    objectives.ranking_loss(model, batch, task.feedback.likes.item_counts)
    targets = dense(batch.targets.edges, batch.targets.weights)
    assert len(fitted_on) == 2
    assert targets.sum() > 300
    assert not any((dense(each.edges, each.weights) * targets).any() for each in fitted_on)


def test_the_chunked_softmax_matches_a_dense_one(monkeypatch):
    monkeypatch.setitem(objectives.LOGITS_PER_CHUNK, "cpu", 80 * 7)
    task = planted_task()
    model = build("sigformer", "default", task, negatives=10**6, beta=0.25)
    block, batch = model(task.feedback), take_batch(task.feedback, torch.arange(160), 0.3)
    leaves = [
        t.detach().requires_grad_()
        for t in (block.keys, block.history, block.tried_scales, block.bias)
    ]
    block = BlockVectors(*leaves)
    ours = objectives.softmax_loss(model, block, batch, task.feedback.likes.item_counts)

    seen = dense(batch.visible.edges, batch.visible.weights) > 0
    targets = dense(batch.targets.edges, torch.where(batch.targets.is_like, 1.0, 0.25))
    targets *= seen.any(1, keepdim=True) * targets.sum(1, keepdim=True).clamp_min(1).rsqrt()
    logits = (block.user_vectors(batch.visible) @ block.keys.T + block.bias) / 0.2
    reference = -(targets * logits.masked_fill(seen, -1e4).log_softmax(1)).sum() / targets.sum()
    assert_same_outputs_and_gradients(ours, reference, leaves)


def test_a_score_gap_of_minus_a_thousand_has_a_finite_loss_and_gradient():
    task = tiny_task()
    model = build("sigformer", "paper", task, dimension=2, l2=0)
    keys = torch.tensor([[-1000.0, 0]] + [[0, 0]] * 5, requires_grad=True)
    block = BlockVectors(keys, keys, torch.zeros(()), users=torch.ones(5, 2))
    feedback = task.feedback.likes
    loss = objectives.pairwise_loss(model, block, feedback.where(feedback.edges.columns == 0))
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
        loss = objectives.ranking_loss(model, batch, everything.likes.item_counts)
        loss.backward()
        assert loss.isfinite()
        assert all(p.grad.isfinite().all() for p in model.parameters() if p.grad is not None)
