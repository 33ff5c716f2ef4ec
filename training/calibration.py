"""Fitting click probabilities on validation; see `whyrec.lists.click`."""

from collections.abc import Iterator

import numpy as np

from training.dataset import Holdout
from whyrec.arrays import Flags, Floats, Ints
from whyrec.feedback import Kind
from whyrec.history import History
from whyrec.lists.click import Calibration, RippleModel, click_features, sigmoid
from whyrec.score.scoring import Scorer

MOST_USERS = 4000
RIDGE = 1.0


def labelled_items(holdout: Holdout, n_items: int) -> Iterator[tuple[History, Ints, Flags]]:
    """For each held-out user, in a fixed random order: their history, items and which they liked.

    Where the holdout has only likes, each gets a random item as its negative.
    """
    rng = np.random.default_rng(0)
    rows = holdout.targets[holdout.targets.items < n_items]
    n_users = 1 + max(rows.users.max(initial=0), holdout.history.users.max(initial=0))
    histories, targets = holdout.history.by_user(n_users), rows.by_user(n_users)
    lacks_negatives = rows.is_like.all()
    for user in rng.permutation(np.unique(rows.users)):
        history, own = histories[user], targets[user]
        items, liked = own.items, own.kinds == Kind.LIKE.value
        if lacks_negatives:
            drawn = rng.integers(n_items, size=len(items))
            drawn = drawn[~np.isin(drawn, np.concatenate([history.items, items]))]
            items, liked = np.concatenate([items, drawn]), np.pad(liked, (0, len(drawn)))
        yield history, items, liked


def calibrate(
    scorer: Scorer, ripples: RippleModel | None, valid: Holdout | None, sampled: bool, alone: bool
) -> Calibration:
    """`sampled`: negative rows were drawn at random. `alone`: use ripple attention only."""
    features, labels = [], []
    users = labelled_items(valid, scorer.n_items) if valid else ()
    for (history, items, liked), _ in zip(users, range(MOST_USERS), strict=False):
        features.append(click_features(scorer, ripples, history, items))
        labels.append(liked)
    weights = np.zeros(click_features(scorer, ripples, History.of(), np.array([0])).shape[1])
    if valid is None or not labels or len(set(np.concatenate(labels))) < 2:
        # With nothing to calibrate on, probabilities follow the blocks' scores.
        weights[2 : 2 + len(scorer.blend.blocks)] = 0.2
        return Calibration(weights, np.array(True))
    used = slice(2 if alone and ripples else None)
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
