"""Fitting click probabilities on validation; see `whyrec.lists.click`."""

from itertools import islice
from typing import cast

import numpy as np

from whyrec.arrays import Flags, Floats
from whyrec.history import History
from whyrec.lists.click import Calibration, RippleModel, click_features, sigmoid
from whyrec.training.evaluation.clicks import labelled_items
from whyrec.training.fitting.fitted import Fitted

MOST_USERS = 4000
RIDGE = 1.0


def ripples_of(fitted: Fitted) -> RippleModel | None:
    """The arrays with which the click model attends from a candidate, if a network gave them."""
    return cast("RippleModel | None", fitted.learned.arrays.get("ripples"))


def calibrate(fitted: Fitted, sampled: bool) -> Calibration:
    """The click model's weights. `sampled` says that negative rows were drawn at random."""
    scorer, ripples, valid = fitted.scorer, ripples_of(fitted), fitted.task.valid
    features, labels = [], []
    users = labelled_items(valid, scorer.n_items) if valid else ()
    for history, items, liked in islice(users, MOST_USERS):
        features.append(click_features(scorer, ripples, history, items))
        labels.append(liked)
    weights = np.zeros(click_features(scorer, ripples, History.of(), np.array([0])).shape[1])
    if valid is None or not labels or len(set(np.concatenate(labels))) < 2:
        # With nothing to calibrate on, probabilities follow the blocks' scores.
        weights[2 : 2 + len(scorer.blend.blocks)] = 0.2
        return Calibration(weights, np.array(True))
    # A network that was trained on clicks gives the probability by itself, as published.
    settings = fitted.settings
    is_alone = any(getattr(settings, name).objective == "click" for name in settings.models)
    used = slice(2 if is_alone else None)
    weights[used] = _logistic(np.concatenate(features)[:, used], np.concatenate(labels))
    return Calibration(weights, np.array(sampled or valid.targets.is_like.all()))


def _logistic(features: Floats, labels: Flags) -> Floats:
    """Ridge logistic regression by Newton's method."""
    scales = np.sqrt(np.mean(np.square(features, dtype=np.float64), axis=0)) + 1e-9
    inputs, weights = features / scales, np.zeros(len(scales))
    for _ in range(12):
        chances = sigmoid(inputs @ weights)
        curvature = (inputs.T * (chances * (1 - chances))) @ inputs + RIDGE * np.eye(len(scales))
        weights -= np.linalg.solve(curvature, inputs.T @ (chances - labels) + RIDGE * weights)
    unscaled: Floats = weights / scales
    return unscaled
