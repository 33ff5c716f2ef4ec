"""What one fit learns from."""

from dataclasses import replace

import numpy as np

from tests.support.graphs import planted_task
from whyrec.score.blend import Fade


def test_settings_for_large_data_are_chosen_on_whole_users():
    task = planted_task()
    sample = task.thinned(400)
    users = np.unique(sample.rows.users)
    assert 300 < len(sample.rows) < 500
    assert len(sample.rows) == np.isin(task.rows.users, users).sum() == len(sample.valid.history)
    assert set(sample.valid.targets.users) <= set(users)


def test_reweighting_some_users_equals_building_their_validation_with_the_fade():
    task, fade = planted_task(timed=True), Fade(half_life_seconds=2e7, floor=0.25)
    users = task.validation.with_history(50)
    unfaded, faded = (each.history.weights for each in task.under_fades(users, [None, fade]))
    assert unfaded.equal(users.history.weights)
    assert faded.equal(replace(task, fade=fade).validation.with_history(50).history.weights)
    assert faded.min() < 0.5
