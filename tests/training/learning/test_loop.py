"""What every model must do, under both recipes, on the shared loop."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from tests.support.graphs import (
    CPU,
    model_settings,
    planted_task,
)
from whyrec.training.learning.checkpoints import Checkpoint
from whyrec.training.learning.process_group import ProcessGroup
from whyrec.training.learning.trainer import MODELS, Trainer


def train(name, recipe, task, artifacts=None, **changes):
    settings = model_settings(name, recipe, task, **{"epochs": 30, "dimension": 16, **changes})
    return Trainer(ProcessGroup(CPU), 0, artifacts, 0).train(name, settings, task)


def share_of_own_taste(model, task):
    """Of each user's five best unseen items. By chance it would be about a sixth."""
    feedback = task.feedback
    if model.settings.objective == "click":
        rows, items = torch.arange(160).repeat_interleave(80), torch.arange(80).repeat(160)
        scores = model.click_logits(feedback, rows, items, feedback).view(160, 80)
    else:
        block = model.block(feedback)
        scores = block.user_vectors(feedback) @ block.item_embeddings.T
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


def test_it_learns_from_sampled_neighbourhoods():
    task = planted_task()
    trained = train("sigformer", "default", task, epochs=15, step_edges=400)
    assert share_of_own_taste(trained.model, task) > 0.9


def test_it_stops_early_and_keeps_its_best_epoch():
    task = planted_task()
    trained = train("kgat", "default", task, epochs=200, check_every=1, patience=2, dimension=2)
    curve = trained.curve
    assert len(curve.losses) == curve.best_epoch + 2 < 200
    assert trained.model.evaluate(task.feedback, task.validation.for_search()) == max(curve.quality)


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
