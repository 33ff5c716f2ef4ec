"""The blend: what is served is what was trained, and it is no worse than its parts."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from tests.support.graphs import CPU, interactions, inventory, planted_task
from whyrec.history import History
from whyrec.score.blend import Fade
from whyrec.score.breakdown import breakdown
from whyrec.score.ranking import rank_exactly
from whyrec.training.dataset import Holdout
from whyrec.training.evaluation.users import EvaluationUsers
from whyrec.training.fitting.blending import best_candidates, choose_weights
from whyrec.training.fitting.fitted import fit_task
from whyrec.training.learning.process_group import ProcessGroup
from whyrec.training.learning.trainer import MODELS, Trainer
from whyrec.training.recipes import resolve_settings
from whyrec.training.tensors.task import Task


def fit(task, recipe="default", *more):
    each = ("epochs=12", "dimension=8", "temperature=0.2")
    assignments = [f"{model}.{value}" for model in MODELS for value in each]
    return fit_task(
        task, resolve_settings(recipe, None, [*assignments, *more]), Trainer(ProcessGroup(CPU), 0)
    )


@pytest.fixture(scope="module")
def fitted():
    return fit(planted_task(n_cold=8, timed=True))


@pytest.mark.parametrize("recipe", ["default", "paper"])
def test_served_scores_equal_the_trained_ones(fitted, recipe):
    fitted = fitted if recipe == "default" else fit(planted_task(), recipe)
    # Whatever validation chose, every part of the formula takes part.
    fade = Fade(half_life_seconds=2e7, floor=0.25)
    weights = replace(fitted.weights, neighbours=torch.rand(5, 1), tilts=fitted.weights.tilts + 0.2)
    task, choices = replace(fitted.task, fade=fade), replace(fitted.choices, fade=fade)
    fitted, users = replace(fitted, task=task, choices=choices, weights=weights), task.validation
    candidates = best_candidates(fitted.learned.parts, weights, users, 30)
    trained, histories = weights.scores(candidates), task.rows.by_user(160)
    for row, user in enumerate(users.history.users.tolist()):
        served = fitted.scorer.scores(
            fitted.scorer.query(histories[user]), candidates.items[row].numpy()
        )
        np.testing.assert_allclose(served, trained[row], rtol=1e-3, atol=1e-3)


def test_every_model_keeps_a_weight_and_a_share(fitted):
    assert all(min(block.weights) > 0 for block in fitted.scorer.blend.blocks)
    shares = breakdown(fitted.scorer, History.of(like=[0, 4]), 8).shares
    assert all(shares[name] != 0 for name in MODELS)


def test_an_item_with_facts_and_no_feedback_reaches_those_who_would_like_it(fitted):
    histories, cold = fitted.task.rows.by_user(160), np.arange(72, 80)
    for user in range(160):
        scores = fitted.scorer.scores(fitted.scorer.query(histories[user]), cold)
        assert cold[scores.argmax()] % 4 == user % 4


def test_the_fallback_list_holds_items_that_people_liked(fitted):
    ranked = next(rank_exactly(fitted.scorer, [History.of()], 20))
    counts = np.bincount(fitted.task.rows.items[fitted.task.rows.is_like], minlength=80)
    assert counts[ranked.items].min() > 0
    assert counts[ranked.items].mean() > counts[:72].mean()


def test_blocks_of_noise_do_not_drag_the_blend_below_its_best_part(fitted):
    torch.manual_seed(0)
    parts, task = fitted.learned.parts, fitted.task
    blocks = {
        name: block
        if name == "kgat"
        else replace(block, item_embeddings=100 * torch.randn_like(block.item_embeddings))
        for name, block in parts.blocks.items()
    }
    parts, users = replace(parts, blocks=blocks, neighbours={}), task.validation
    weights = choose_weights(parts, task, fitted.choices.settings.blend)
    blended = users.quality(best_candidates(parts, weights, users, 20).items).mean()
    assert blended > users.evaluate(blocks["kgat"]) - 0.01


def test_where_only_popularity_predicts_the_blend_matches_it():
    rng = np.random.default_rng(0)
    users, items = np.nonzero(rng.random((300, 150)) < 2 / (np.arange(150) + 4))
    rows, is_held = interactions(users, items), rng.random(len(users)) < 0.2
    task = Task(
        inventory(300, 150), rows[~is_held], Holdout(rows[~is_held], rows[is_held]), False, CPU
    )
    panel = EvaluationUsers.of(task.valid, 300, task.inventory.hidden)
    popular = panel.evaluate_popularity(task.rows, False).headline()
    assert panel.evaluate(fit(task).scorer).headline()["ndcg@20"] > popular["ndcg@20"] - 0.01


def test_old_feedback_fades_where_tastes_change():
    steady = planted_task(signed=False)
    new = replace(steady.rows, times=np.full(len(steady.rows), 1e9))
    # Long ago, each user liked another taste, and no taste foretells the next.
    shifts = 1 + np.arange(160) // 4 % 3
    old_items = (new.items + shifts[new.users]) % 80
    rows = interactions(
        [*new.users, *new.users], [*new.items, *old_items], times=[*new.times, *0 * new.times]
    )
    task = replace(steady, rows=rows, valid=Holdout(rows, steady.valid.targets))
    panel = EvaluationUsers.of(task.valid, 160, task.inventory.hidden)
    timed, timeless = (fit(task, "default", f"blend.time={flag}") for flag in (True, False))
    assert timed.scorer.blend.fade is not None
    assert timeless.scorer.blend.fade is None
    gain = [panel.evaluate(each.scorer).headline()["ndcg@20"] for each in (timed, timeless)]
    assert gain[0] > 1.15 * gain[1]


def test_many_dislikes_each_push_less_where_validation_says_so():
    task = planted_task(signed=False)
    # These users dislike items of their own taste, which a hard push would drive out.
    kinds = np.where(np.arange(len(task.rows)) % 3, 2, 0).astype(np.uint8)
    rows = replace(task.rows, kinds=kinds)
    task = replace(task, rows=rows, valid=Holdout(rows, task.valid.targets))
    assert 0 < fit(task).scorer.blend.dislike_strength < 0.3
