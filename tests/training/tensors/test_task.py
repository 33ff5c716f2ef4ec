"""What one fit learns from."""

import numpy as np

from tests.support.graphs import planted_task


def test_settings_for_large_data_are_chosen_on_whole_users():
    task = planted_task()
    sample = task.thinned(400)
    users = np.unique(sample.rows.users)
    assert 300 < len(sample.rows) < 500
    assert len(sample.rows) == np.isin(task.rows.users, users).sum() == len(sample.valid.history)
    assert set(sample.valid.targets.users) <= set(users)
