"""Ranking measures, per user, from which of a list's places are hits; and click measures."""

from typing import Literal

import numpy as np

from whyrec.arrays import Flags, Floats, Ints

K = 20
"""The list length by which whyrec chooses settings and that it reports first."""
LEAST_FOR_INTERVAL = 20
SIDES: tuple[Literal["left", "right"], ...] = ("left", "right")


def recall(hits: Flags, n_targets: Ints) -> Floats:
    """`hits: [n_users, k]`, `n_targets: [n_users]`; likewise below."""
    shares: Floats = hits.sum(axis=1) / n_targets
    return shares


def precision(hits: Flags, n_targets: Ints) -> Floats:
    """The share of each list's places that are hits."""
    shares: Floats = hits.mean(axis=1)
    return shares


def f1(hits: Flags, n_targets: Ints) -> Floats:
    """The harmonic mean of each user's precision and recall."""
    harmonic: Floats = 2 * hits.sum(axis=1) / (hits.shape[1] + n_targets)
    return harmonic


def ndcg(hits: Flags, n_targets: Ints) -> Floats:
    """The ideal list has min(k, targets) hits."""
    discounts = 1 / np.log2(np.arange(hits.shape[1]) + 2)
    shares: Floats = (
        hits @ discounts / discounts.cumsum()[np.minimum(n_targets, len(discounts)) - 1]
    )
    return shares


def margin(values: Floats) -> float | None:
    """Half the width of the mean's 95% confidence interval; None for too few values."""
    if len(values) < LEAST_FOR_INTERVAL:
        return None
    return float(1.96 * values.std(ddof=1) / np.sqrt(len(values)))


def auc(scores: Floats, labels: Flags) -> float:
    """The chance that a positive outscores a negative, with ties counting half."""
    negatives, positives = np.sort(scores[~labels]), scores[labels]
    beaten = sum(np.searchsorted(negatives, positives, side).sum() for side in SIDES)
    return float(beaten / (2 * len(positives) * len(negatives)))


def log_loss(probabilities: Floats, labels: Flags) -> float:
    """The mean negative log probability of the true labels."""
    of_label = np.where(labels, probabilities, 1 - probabilities)
    return float(-np.log(of_label.clip(min=1e-12)).mean())
