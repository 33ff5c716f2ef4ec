"""How much popularity a short history's list keeps. The users are simulated."""

import numpy as np
import pytest
import torch

from tests.support.graphs import CPU, interactions, inventory
from whyrec.history import History
from whyrec.score.ranking import rank_exactly
from whyrec.training.dataset import Holdout
from whyrec.training.fitting import blending
from whyrec.training.fitting.fitted import fit_task, with_parts
from whyrec.training.learning.process_group import ProcessGroup
from whyrec.training.learning.trainer import Trainer
from whyrec.training.recipes import resolve_settings
from whyrec.training.tensors.task import Task

N_USERS, N_ITEMS, N_TASTES, N_HITS = 300, 400, 8, 48
SPECTRUM = ["spectrum.rank=16", "spectrum.item_exponent=0.5", "spectrum.key_exponent=-1"]
"""These keep popularity out of the block, so that it is all in its own weights."""


def fitted_with_and_without(n_likes, monkeypatch):
    """Everyone likes the hits, and to a lesser degree the items of their own taste."""
    rng, items = np.random.default_rng(0), np.arange(N_ITEMS)
    users = np.arange(N_USERS)
    odds = np.where(items < N_HITS, 30, 1) * (
        1 + 3 * (items % N_TASTES == users[:, None] % N_TASTES)
    )
    liked = np.argsort(rng.exponential(size=odds.shape) / odds)[:, : n_likes + 4]
    rows = interactions(users.repeat(n_likes + 4), rng.permuted(liked, axis=1).ravel())
    is_held = np.tile(np.arange(n_likes + 4) < 4, N_USERS)
    holdout = Holdout(rows[~is_held], rows[is_held])
    task = Task(inventory(N_USERS, N_ITEMS), holdout.history, holdout, False, CPU)
    settings = resolve_settings(None, None, ["models=none", "blend.neighbours=0", *SPECTRUM])
    fitted = fit_task(task, settings, Trainer(ProcessGroup(CPU), 0))
    monkeypatch.setattr(blending, "following_short_histories", lambda _, weights, __: weights)
    return fitted, with_parts(fitted, ["spectrum"])


def test_three_likes_count_for_more_where_every_history_is_long(monkeypatch):
    fitted, plain = fitted_with_and_without(30, monkeypatch)
    short = [History.of([taste + N_TASTES * n for n in (7, 8, 9)]) for taste in range(N_TASTES)]

    def share_of_hits(scorer):
        return np.mean([ranked.items < N_HITS for ranked in rank_exactly(scorer, short, 10)])

    assert share_of_hits(fitted.scorer) < share_of_hits(plain.scorer) - 0.2
    for unchanged in (History.of(), History.of(list(range(100, 116)))):
        ours, before = (s.all_scores([s.query(unchanged)]) for s in (fitted.scorer, plain.scorer))
        assert ours == pytest.approx(before, abs=1e-4)


def test_weights_that_validation_chose_on_short_histories_stay(monkeypatch):
    fitted, plain = fitted_with_and_without(4, monkeypatch)
    torch.testing.assert_close(fitted.weights.popularity, plain.weights.popularity)
