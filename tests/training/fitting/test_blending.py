"""How far a preferred term is raised."""

import numpy as np
import pytest

from whyrec.training.fitting.blending import last_within_noise

NOISE = np.tile([0.1, -0.1], 5000)
"""Its mean is zero, with a standard error of 0.001."""


@pytest.mark.parametrize(
    ("means", "noise", "expected"),
    [
        ([1, 0.9995, 0.9992], 1, 2),
        ([1, 0.998, 1.1], 1, 2),  # A dip does not end the search.
        ([1, 0.9, 1.1], 1, 0),  # A steep fall does.
        ([1, 1.01, 1.0095, 1.005], 1, 2),  # A loss counts from the best.
        ([1, 0.996, 0.99], 50, 1),  # Noise excuses only so much.
    ],
)
def test_the_last_trial_with_no_measurable_loss_is_taken(means, noise, expected):
    def quality(trial):
        return means[trial] + noise * NOISE * (means[trial] < max(means[: trial + 1]))

    assert last_within_noise(range(len(means)), quality) == expected
