"""Ranking measures, per user, from which of a list's places are hits."""

import numpy as np

from whyrec.arrays import Flags, Floats, Ints

K = 20
"""The list length by which whyrec chooses settings and that it reports first."""


def recall(hits: Flags, n_targets: Ints) -> Floats:
    """`hits: [n_users, k]`, `n_targets: [n_users]`; likewise below."""
    shares: Floats = hits.sum(axis=1) / n_targets
    return shares


def precision(hits: Flags, n_targets: Ints) -> Floats:
    shares: Floats = hits.mean(axis=1)
    return shares


def f1(hits: Flags, n_targets: Ints) -> Floats:
    harmonic: Floats = 2 * hits.sum(axis=1) / (hits.shape[1] + n_targets)
    return harmonic


def ndcg(hits: Flags, n_targets: Ints) -> Floats:
    """The ideal list has min(k, targets) hits."""
    discounts = 1 / np.log2(np.arange(hits.shape[1]) + 2)
    shares: Floats = (
        hits @ discounts / discounts.cumsum()[np.minimum(n_targets, len(discounts)) - 1]
    )
    return shares
