"""Evaluating on a period's events in time order, so that a ranker knows all the earlier ones.

This is the only fair way to compare with live trends: the model and the rule see the same events.
"""

from dataclasses import dataclass

import numpy as np

from whyrec.arrays import Flags, Floats, Ints
from whyrec.feedback import Events
from whyrec.score.ranking import top_k
from whyrec.training.evaluation import metrics
from whyrec.training.evaluation.users import MEASURES

HALF_LIFE_SECONDS = 3600


class LiveCounts:
    """The live trends rule: each item's count of likes so far, with a half-life of one hour."""

    def __init__(self, likes: Events, n_items: int) -> None:
        order = np.argsort(likes.times, kind="stable")
        self._items, self._times = likes.items[order], likes.times[order]
        self._log_counts, self._n_counted = np.full(n_items, -np.inf), 0

    def best_before(self, time: float, seen: Ints) -> Ints:
        """The top items just before `time`, less the `seen` ones. Ask in time order."""
        new = slice(self._n_counted, int(self._times.searchsorted(time)))
        np.logaddexp2.at(self._log_counts, self._items[new], self._times[new] / HALF_LIFE_SECONDS)
        self._n_counted = new.stop
        best = top_k(self._log_counts, metrics.K + len(seen)).items
        return best[~np.isin(best, seen)][: metrics.K]


@dataclass(frozen=True)
class Replayed:
    """For each event: its user, and `[n_events, K]` flags for the place of its item in a list."""

    users: Ints
    ours: Flags
    rule: Flags
    follows_trends: bool
    """Whether the model has trends in its score."""

    @property
    def n_users(self) -> int:
        return len(np.unique(self.users))

    def per_user(self, hits: Flags) -> dict[str, Floats]:
        """Recall@20 and NDCG@20 by name. Each user has one value, the mean over their events."""
        _, places, sizes = np.unique(self.users, return_inverse=True, return_counts=True)
        ones = np.ones(len(hits), np.intp)
        return {
            f"{name}@{metrics.K}": np.bincount(places, MEASURES[name](hits, ones)) / sizes
            for name in ("recall", "ndcg")
        }

    def headline(self, hits: Flags) -> dict[str, float]:
        """The means of `per_user`."""
        return {name: float(values.mean()) for name, values in self.per_user(hits).items()}
