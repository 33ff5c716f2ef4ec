"""Fits the buy-again, bought-together and trending scores, on top of the trained model."""

from typing import TYPE_CHECKING

import numpy as np

from whyrec.score.scoring import Scorer
from whyrec.score.trends import N_FEATURES, TrendModel
from whyrec.training.dataset import Split
from whyrec.training.placements.again import fit_again
from whyrec.training.placements.replay import Replay
from whyrec.training.placements.together import fit_together
from whyrec.training.placements.trends import fit_trends
from whyrec.training.progress import say

if TYPE_CHECKING:
    from _typeshed import DataclassInstance


def fit_placements(
    split: Split, scorer: Scorer, *, uses_time: bool, has_items_file: bool
) -> "dict[str, DataclassInstance]":
    """The arrays for the bundle to store, by name. Data with no repeats or baskets gives none.

    `scorer` must have learned from `split.train` alone, so that its weight is fitted fairly.
    """
    if split.log is None:
        return {}
    replay = Replay(split.log, split.train, scorer)
    weights = np.zeros(N_FEATURES, np.float32)
    if uses_time and split.by_time and split.valid is not None:
        weights = fit_trends(replay, float(np.fmax.reduce(split.valid.targets.times)))
    if weights.any():
        say("Live trends help on the validation data, so they are part of the score.")
    fitted = {
        "again": fit_again(replay),
        "together": fit_together(replay),
        "trends": TrendModel(weights, np.array(not has_items_file)),
    }
    return {name: arrays for name, arrays in fitted.items() if arrays is not None}
