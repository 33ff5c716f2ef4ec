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
from whyrec.training.fitting import blending
from whyrec.training.fitting.assembly import unweighed_scorer
from whyrec.training.fitting.blending import choose_weights
from whyrec.training.fitting.components import Components, histories_of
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
    weights = fitted.weights
    terms, exponents = torch.rand_like(weights.terms), weights.exponents.clone()
    exponents[: len(fitted.learned.blocks)] += 0.2
    weights = replace(weights, terms=terms, exponents=exponents)
    # A fifth of the history is disliked.
    task = fitted.task
    kinds = np.where(np.arange(len(task.rows)) % 5, task.rows.kinds, 2).astype(np.uint8)
    rows = replace(task.rows, kinds=kinds)
    task = replace(task, fade=fade, valid=Holdout(rows, task.valid.targets), dislike_strength=0.3)
    fitted, users = replace(fitted, task=task, weights=weights), task.validation
    components = Components(fitted.learned, task)
    candidates = components.best_candidates(weights, users, 30)
    trained, histories = components.scores(weights, candidates), rows.by_user(160)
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
    learned, task = fitted.learned, fitted.task
    blocks = {
        name: block
        if name == "kgat"
        else replace(block, item_embeddings=100 * torch.randn_like(block.item_embeddings))
        for name, block in learned.blocks.items()
    }
    components, users = Components(replace(learned, blocks=blocks, terms={}), task), task.validation
    weights = choose_weights(components, fitted.settings.blend)
    blended = users.quality(components.best_candidates(weights, users, 20).items).mean()
    assert blended > users.evaluate(blocks["kgat"]) - 0.01


def test_the_networks_are_trained_on_the_formula_that_is_served(fitted):
    task = fitted.task
    kinds = (np.arange(len(task.rows)) % 3).astype(np.uint8)
    rows = replace(task.rows, kinds=kinds)
    task = replace(task, valid=Holdout(rows, task.valid.targets), dislike_strength=0.3)
    feedback = task.validation.history
    served = unweighed_scorer(fitted.learned, task).queries(histories_of(rows, feedback))
    trained = torch.cat([b.user_vectors(feedback) for b in fitted.learned.blocks.values()], 1)
    found = np.stack([query.vector[: trained.shape[1]] for query in served])
    np.testing.assert_allclose(found, trained, atol=1e-5)


@pytest.mark.parametrize(
    ("more", "names"),
    [
        ([], {"spectrum"}),
        (["spectrum.enabled=false"], set()),
        (["spectrum.enabled=false", "blend.neighbours=0", "blend.paths=false"], set()),
    ],
)
def test_a_score_needs_no_network(more, names):
    task = planted_task()
    scorer = fit(task, "default", "models=none", *more).scorer
    assert {block.name for block in scorer.blend.blocks} == names
    split = breakdown(scorer, History.of(like=[0, 4], dislike=[1]), 8)
    [score] = scorer.scores(scorer.query(History.of(like=[0, 4], dislike=[1])), np.array([8]))
    assert split.score == pytest.approx(score, abs=1e-4)
    if len(more) < 3:
        best = next(rank_exactly(scorer, [History.of(like=[0, 4, 8])], 5)).items
        assert (best % 4 == 0).all()


def test_where_only_popularity_predicts_the_blend_matches_it():
    rng = np.random.default_rng(0)
    users, items = np.nonzero(rng.random((300, 150)) < 2 / (np.arange(150) + 4))
    rows, is_held = interactions(users, items), rng.random(len(users)) < 0.2
    task = Task(
        inventory(300, 150), rows[~is_held], Holdout(rows[~is_held], rows[is_held]), False, CPU
    )
    evaluated = EvaluationUsers.of(task.valid, 300, task.inventory.hidden)
    popular = evaluated.evaluate_popularity(task.rows, False).headline()
    assert evaluated.evaluate(fit(task).scorer).headline()["ndcg@20"] > popular["ndcg@20"] - 0.01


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
    evaluated = EvaluationUsers.of(task.valid, 160, task.inventory.hidden)
    timed, timeless = (fit(task, "default", f"blend.time={flag}") for flag in (True, False))
    assert timed.scorer.blend.fade is not None
    assert timeless.scorer.blend.fade is None
    gain = [evaluated.evaluate(each.scorer).headline()["ndcg@20"] for each in (timed, timeless)]
    assert gain[0] > 1.15 * gain[1]


def test_many_dislikes_each_push_less_where_validation_says_so():
    task = planted_task(signed=False)
    # These users dislike items of their own taste, which a hard push would drive out.
    kinds = np.where(np.arange(len(task.rows)) % 3, 2, 0).astype(np.uint8)
    rows = replace(task.rows, kinds=kinds)
    task = replace(task, rows=rows, valid=Holdout(rows, task.valid.targets))
    # At a rank of 4, the items of one taste point the same way.
    assert 0 < fit(task, "default", "spectrum.rank=4").scorer.blend.dislike_strength < 0.3


def test_a_second_fit_that_ranks_all_items_worse_gives_way_to_the_first(fitted, monkeypatch):
    fit_weights, fits = blending._fit_weights, []

    def overshooting(*arguments):
        fits.append(weights := fit_weights(*arguments))
        if len(fits) == 1:
            return weights
        return replace(weights, blocks=-weights.blocks, terms=-weights.terms)

    monkeypatch.setattr(blending, "_fit_weights", overshooting)
    chosen = choose_weights(Components(fitted.learned, fitted.task), fitted.settings.blend)
    assert len(fits) > 1
    torch.testing.assert_close(chosen.blocks, fits[0].blocks)
