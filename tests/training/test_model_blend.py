"""The blend: what is served is what was trained, and it is no worse than its parts."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from tests.support import quick
from tests.support.graphs import CPU, interactions, inventory, planted_task
from training.blending import best_candidates, choose_weights
from training.dataset import Holdout
from training.evaluation import Panel
from training.fact_regression import FactRidge
from training.fitting import fit_task
from training.neighbours import nearest
from training.recipes import resolve_settings
from training.search import climb
from training.task import Task
from training.team import Team
from training.trainer import MODELS, Trainer
from whyrec.history import History
from whyrec.items.new_items import vectors_from_facts
from whyrec.score.blend import Fade
from whyrec.score.ranking import rank_exactly
from whyrec.storage.versions import open_current


def fit(task, recipe="default", *more):
    each = ("epochs=12", "dimension=8", "temperature=0.2")
    assignments = [f"{model}.{value}" for model in MODELS for value in each]
    return fit_task(
        task, resolve_settings(recipe, None, [*assignments, *more]), Trainer(Team(CPU), 0)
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
    shares = fitted.scorer.breakdowns(History.of(like=[0, 4]), [8])[0].shares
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
        name: block if name == "kgat" else replace(block, keys=100 * torch.randn_like(block.keys))
        for name, block in parts.blocks.items()
    }
    parts, users = replace(parts, blocks=blocks, neighbours={}), task.validation
    weights = choose_weights(parts, task, fitted.choices.settings.blend)
    blended = users.quality(best_candidates(parts, weights, users, 20).items).mean()
    assert blended > users.judge(blocks["kgat"]) - 0.01


def test_where_only_popularity_predicts_the_blend_matches_it():
    rng = np.random.default_rng(0)
    users, items = np.nonzero(rng.random((300, 150)) < 2 / (np.arange(150) + 4))
    rows, is_held = interactions(users, items), rng.random(len(users)) < 0.2
    task = Task(
        inventory(300, 150), rows[~is_held], Holdout(rows[~is_held], rows[is_held]), False, CPU
    )
    panel = Panel.of(task.valid, 300, task.inventory.hidden)
    popular = panel.judge_popularity(task.rows, False).headline()
    assert panel.judge(fit(task).scorer).headline()["ndcg@20"] > popular["ndcg@20"] - 0.01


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
    panel = Panel.of(task.valid, 160, task.inventory.hidden)
    timed, timeless = (fit(task, "default", f"blend.time={flag}") for flag in (True, False))
    assert timed.scorer.blend.fade is not None
    assert timeless.scorer.blend.fade is None
    gain = [panel.judge(each.scorer).headline()["ndcg@20"] for each in (timed, timeless)]
    assert gain[0] > 1.15 * gain[1]


def test_many_dislikes_each_push_less_where_validation_says_so():
    task = planted_task(signed=False)
    # These users dislike items of their own taste, which a hard push would drive out.
    kinds = np.where(np.arange(len(task.rows)) % 3, 2, 0).astype(np.uint8)
    rows = replace(task.rows, kinds=kinds)
    task = replace(task, rows=rows, valid=Holdout(rows, task.valid.targets))
    assert 0 < fit(task).scorer.blend.dislike_strength < 0.3


def test_neighbours_match_the_dense_formula():
    likes = planted_task(signed=False).feedback
    table = nearest(likes.edges, likes.weights, 5, (0.5, 0.5, 0.3))
    matrix = torch.zeros(160, 80).index_put((likes.edges.rows, likes.edges.columns), likes.weights)
    degrees = matrix.sum(0) + 2
    expected = (
        degrees[:, None] ** -0.5 * (matrix.T * matrix.sum(1) ** -0.5 @ matrix) * degrees**-0.3
    )
    expected.fill_diagonal_(0)
    torch.testing.assert_close(table.scores, expected.gather(1, table.items.long()))
    torch.testing.assert_close(table.scores.sort(descending=True).values, expected.topk(5).values)


def test_a_live_item_gets_the_vectors_of_a_trained_one_with_the_same_facts(tmp_path):
    tables = quick.split_tables([row for row in quick.simulated_rows() if row[1] != "<i>7"])
    quick.train(quick.write_data(tmp_path / "data", tables), tmp_path / "out")
    bundle = open_current(tmp_path / "out")
    live = vectors_from_facts(bundle, [[("kind", "kind 1")], [("kind", "kind 2")]]).keys[:, :8]
    trained = bundle.scorer.vectors.keys[bundle.items.index("<i>7"), :8]
    assert np.linalg.norm(live[0] - trained) < 0.25 * np.linalg.norm(live[1] - trained)


def test_the_ridge_regression_matches_a_dense_solution():
    task = planted_task(n_cold=8)
    graph, ridge = task.inventory.graph, FactRidge(task.inventory.graph, task.is_cold)
    features = torch.zeros(graph.n_nodes, graph.n_nodes)
    features[graph.heads(), graph.tails] = 1
    features = torch.nn.functional.normalize(features[:80] * ridge.specificity)
    vectors = torch.randn(80, 3, generator=torch.Generator().manual_seed(0))
    warm, mean = features[:72], vectors[:72].mean(0)
    weights = torch.linalg.solve(
        warm.T @ warm + torch.eye(graph.n_nodes), warm.T @ (vectors[:72] - mean)
    )
    expected = torch.cat([vectors[:72], mean + features[72:] @ weights])
    torch.testing.assert_close(ridge.fill(vectors), expected, atol=1e-3, rtol=0)


def test_the_search_climbs_each_ladder_and_ignores_tiny_gains():
    ladders = {"a": [1, 2, 3, 4], "b": [1, 2, 3, 4], "c": [1, 2, 3]}

    def judge(values):
        return 10 - abs(values["a"] - 4) - abs(values["b"] - 1) + 1e-4 * values["c"]

    assert climb({"a": 2, "b": 3, "c": 2}, ladders, judge) == {"a": 4, "b": 1, "c": 2}


def test_settings_for_large_data_are_chosen_on_whole_users():
    task = planted_task()
    sample = task.thinned(400)
    users = np.unique(sample.rows.users)
    assert 300 < len(sample.rows) < 500
    assert len(sample.rows) == np.isin(task.rows.users, users).sum() == len(sample.valid.history)
    assert set(sample.valid.targets.users) <= set(users)
