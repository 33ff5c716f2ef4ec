"""Fits the buy-again, bought-together and trending scores, on top of the trained model."""

from typing import TYPE_CHECKING, Literal, NamedTuple

import numpy as np

from whyrec.arrays import Floats
from whyrec.score.scoring import Scorer
from whyrec.score.trends import N_FEATURES, TrendModel
from whyrec.training.dataset import Split
from whyrec.training.evaluation.metrics import margin
from whyrec.training.evaluation.replayed import Replayed
from whyrec.training.placements.again import fit_again
from whyrec.training.placements.replay import Replay
from whyrec.training.placements.together import fit_together
from whyrec.training.placements.trends import fit_trends, measure_trends
from whyrec.training.progress import say

if TYPE_CHECKING:
    from _typeshed import DataclassInstance


class Placements(NamedTuple):
    """The arrays for the bundle to store, by name, and the replays for the report."""

    parts: "dict[str, DataclassInstance]"
    replays: dict[Literal["valid", "test"], Replayed]


def fit_placements(
    split: Split, scorer: Scorer, *, uses_time: bool, has_items_file: bool
) -> Placements:
    """Fit each placement that the data allows, such as buy-again where it has repeats.

    `scorer` must have learned from `split.train` alone, so that its weight is fitted fairly.
    """
    if split.log is None:
        return Placements({}, {})
    replay = Replay(split.log, split.train, scorer)
    weights = np.zeros(N_FEATURES, np.float32)
    replays = {}
    if split.by_time and split.valid is not None:
        valid_until = float(np.fmax.reduce(split.valid.targets.times))
        if uses_time:
            weights = fit_trends(replay, valid_until)
        # A test file's rows are not in the log, so they cannot be replayed.
        has_later = split.test is not None and len(split.test.history) < len(split.refit or ())
        replays = _replays(replay, weights, valid_until, has_later=has_later)
    if weights.any():
        say("Live trends help on the validation data, so they are part of the score.")
    fitted = {
        "again": fit_again(replay),
        "together": fit_together(replay),
        "trends": TrendModel(weights, np.array(not has_items_file)),
    }
    return Placements({name: own for name, own in fitted.items() if own is not None}, replays)


def _replays(
    replay: Replay, weights: Floats, valid_until: float, *, has_later: bool
) -> dict[Literal["valid", "test"], Replayed]:
    """Empty unless the model follows trends, or the live trends rule clearly beats it."""
    valid = measure_trends(replay, weights, replay.trained_until, valid_until)
    if valid is None:
        return {}
    lag = valid.per_user(valid.rule)["ndcg@20"] - valid.per_user(valid.ours)["ndcg@20"]
    if not valid.follows_trends and lag.mean() <= (margin(lag) or np.inf):
        return {}
    test = measure_trends(replay, weights, valid_until, np.inf) if has_later else None
    return {"valid": valid} if test is None else {"valid": valid, "test": test}
