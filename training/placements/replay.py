"""The event log, cut shortly before its end, so that placements can learn what comes next."""

from functools import cached_property

import numpy as np

from whyrec.arrays import Floats, Ints
from whyrec.feedback import Events
from whyrec.score.again import DAY_SECONDS, standing_likes
from whyrec.score.scoring import Scorer
from whyrec.training.dataset import Interactions

LATER_SHARE = 0.07
LEAST_EXAMPLES = 30


class Replay:
    """`likes` are all standing likes. `earlier` are those before `cut`, and `later` the rest.

    `later` leaves out what the scorer has learned from. With no times, it is empty.
    """

    def __init__(self, log: Events, trained: Interactions, scorer: Scorer) -> None:
        self.log, self.scorer, self.trained = log, scorer, trained
        self.likes = standing_likes(log)
        times = self.likes.times[~np.isnan(self.likes.times)]
        self.latest = float(times.max()) if len(times) else 0.0
        self.cut = float(np.quantile(times, 1 - LATER_SHARE, method="lower")) if len(times) else 0.0
        self.window_seconds = self.latest - self.cut or DAY_SECONDS
        """How long the later part lasts. Half-lives are multiples of it."""

    @cached_property
    def trained_until(self) -> float:
        """The time of the last event that the scorer has learned from."""
        return float(np.fmax.reduce(self.trained.times, initial=-np.inf))

    @cached_property
    def n_pairs(self) -> int:
        """How many distinct pairs of a user and an item `likes` has."""
        return int(np.count_nonzero(np.diff(np.sort(self.likes.pairs), prepend=-1)))

    @cached_property
    def earlier(self) -> Events:
        return self.likes[~(self.likes.times >= self.cut)]

    @cached_property
    def later(self) -> Events:
        trained_until = np.full(int(self.log.users.max()) + 1, -np.inf)
        np.fmax.at(trained_until, self.trained.users, self.trained.times)
        likes = self.likes
        return likes[(likes.times >= self.cut) & (likes.times > trained_until[likes.users])]

    def faded(self, times: Floats, now: float, n_windows: float) -> Floats:
        """Each time's weight under a half-life of `n_windows`. An unknown time counts as old."""
        weights: Floats = np.nan_to_num(np.exp2((times - now) / (n_windows * self.window_seconds)))
        return weights

    def demand(self, items: Ints, times: Floats, now: float) -> Floats:
        """`[n_items, 2]`: the log of each item's count of late, and over a longer time."""
        counts = [
            np.bincount(items, self.faded(times, now, n_windows), self.scorer.n_items)
            for n_windows in (0.4, 3)
        ]
        logs: Floats = np.log(np.column_stack(counts) + 0.5)
        return logs
