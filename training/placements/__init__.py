"""Fits the buy-again and bought-together scores, on top of the trained model."""

from typing import TYPE_CHECKING

from whyrec.score.scoring import Scorer
from whyrec.training.dataset import Split
from whyrec.training.placements.again import fit_again
from whyrec.training.placements.replay import Replay
from whyrec.training.placements.together import fit_together

if TYPE_CHECKING:
    from _typeshed import DataclassInstance


def fit_placements(split: Split, scorer: Scorer) -> "dict[str, DataclassInstance]":
    """The arrays for the bundle to store, by name. Data with no repeats or baskets gives none.

    `scorer` must have learned from `split.train` alone, so that its weight is fitted fairly.
    """
    if split.log is None:
        return {}
    replay = Replay(split.log, split.train, scorer)
    fitted = {"again": fit_again(replay), "together": fit_together(replay)}
    return {name: arrays for name, arrays in fitted.items() if arrays is not None}
