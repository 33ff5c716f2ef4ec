"""Divides the rows into those to learn from, to choose settings on and to report quality on.

A single table is laid out as one timeline per user. Holding out is then a matter of choosing two
positions on each: the events before the first are the user's history, those between are targets.
"""

import numpy as np
import polars as pl

from training.data.merge import merged, pair_keys
from training.dataset import Dataset, Holdout, Interactions, Split
from whyrec.arrays import Flags, Ints, offsets_of

WINDOW_SHARES = (0.1, 0.15, 0.2)
"""The share of events in each of the two time windows: the first that holds enough users."""
MIN_USERS_BY_TIME = 100
MIN_USERS = 20
USER_SHARE = 0.1
MAX_TARGETS = 20


def split_dataset(dataset: Dataset, rng: np.random.Generator) -> Split:
    if dataset.valid is not None:
        return _given_split(dataset, dataset.valid)
    is_dated = np.isfinite(dataset.events.times)
    has_times = bool(is_dated.mean() > 0.5 and np.ptp(dataset.events.times[is_dated]) > 0)
    events = dataset.events if has_times or dataset.repeats else dataset.rows
    timelines = _Timelines(events, dataset, has_times, rng)
    split = (has_times and _split_by_time(timelines, dataset)) or _split_by_user(
        timelines, dataset, rng
    )
    if split is None:
        method = (
            "There is too little data to validate on, so every row trains, with default settings."
        )
        split = Split(dataset.rows, None, None, None, method)
    if dataset.test is None:
        return split
    test = Holdout(split.train, dataset.test)
    method = f"{split.method} Quality is reported on the test file."
    return Split(split.train, split.valid, test, split.refit, method, split.by_time)


def _given_split(dataset: Dataset, valid: Interactions) -> Split:
    train = dataset.rows
    test = None if dataset.test is None else Holdout(train, dataset.test)
    if not valid.is_like.any():
        method = "The valid file holds no like, so the train file trains with default settings."
        return Split(train, None, test, None, method)
    method = "Learning from the train file and choosing settings on the valid file."
    return Split(train, Holdout(train, valid), test, None, method)


class _Timelines:
    """Each user's events in order of time, with ties and undated tables in random order."""

    def __init__(
        self, events: Interactions, dataset: Dataset, has_times: bool, rng: np.random.Generator
    ) -> None:
        self.events, self.repeats, self.has_times = events, dataset.repeats, has_times
        times = np.where(np.isnan(events.times) | (not has_times), -np.inf, events.times)
        ties = rng.integers(2**32, size=len(events), dtype=np.uint32)
        keys = pl.DataFrame({"user": events.users, "time": times, "tie": ties})
        order = (
            keys.select(pl.arg_sort_by(keys.columns, maintain_order=True)).to_series().to_numpy()
        )
        # Events come sorted by user, so `events.users` holds for positions as well as for rows.
        self.times = times[order]
        self.positions = np.empty(len(events), np.int64)
        self.positions[order] = np.arange(len(events))
        offsets = offsets_of(events.users, dataset.inventory.n_users)
        self.starts, self.ends = offsets[:-1], offsets[1:]

    def reaching(self, time: float) -> Ints:
        """Each user's first position at or after `time`."""
        earlier = self.events.users[self.times < time]
        return self.starts + np.bincount(earlier, minlength=len(self.starts))

    def step_back(self, ends: Ints, n_steps: Ints) -> Ints:
        """Positions `n_steps` before `ends`, or earlier where that keeps a basket in one piece."""
        is_new = np.append(True, self.times[1:] != self.times[:-1])
        moments = np.maximum.accumulate(np.where(is_new, np.arange(len(is_new)), 0))
        positions = ends - n_steps
        whole = moments.take(positions, mode="clip")
        return np.where((n_steps > 0) & (whole > self.starts), whole, positions)

    def before(self, positions: Ints) -> Flags:
        return self.positions < positions[self.events.users]

    def holdout(self, starts: Ints, ends: Ints) -> Holdout:
        is_earlier = self.before(starts)
        targets = merged(self.events[self.before(ends) & ~is_earlier])
        history = merged(self.events[is_earlier & (ends > starts)[self.events.users]])
        if not self.repeats and len(history):
            met, wanted = pair_keys(history), pair_keys(targets)
            targets = targets[met.take(np.searchsorted(met, wanted), mode="clip") != wanted]
        return Holdout(history, targets)

    def window(self, starts: Ints, ends: Ints) -> Holdout:
        """Hold out the latest events of a window, but no more than half of a user's so far."""
        n_targets = np.minimum(ends - starts, (ends - self.starts) // 2).clip(max=MAX_TARGETS)
        return self.holdout(self.step_back(ends, n_targets), ends)


def _n_judges(*holdouts: Holdout) -> int:
    """How many users have a like to find, in the part that has the fewest."""
    return min(len(np.unique(part.targets.users[part.targets.is_like])) for part in holdouts)


def _split_by_time(timelines: _Timelines, dataset: Dataset) -> Split | None:
    for share in WINDOW_SHARES:
        cuts = np.quantile(timelines.times, [1 - 2 * share, 1 - share], method="lower")
        first, second = (timelines.reaching(cut) for cut in cuts)
        is_train = timelines.before(first)
        if is_train.mean() < 0.5:
            return None
        valid, test = timelines.window(first, second), timelines.window(second, timelines.ends)
        if _n_judges(valid, test) >= MIN_USERS_BY_TIME:
            method = (
                f"Split by time: learning from the earliest {is_train.mean():.0%} of events, "
                f"choosing settings on {_n_judges(valid):,} users' next ones, and reporting on "
                f"{_n_judges(test):,} users' latest."
            )
            train = merged(timelines.events[is_train])
            return Split(train, valid, test, dataset.rows, method, by_time=True)
    return None


def _split_by_user(
    timelines: _Timelines, dataset: Dataset, rng: np.random.Generator
) -> Split | None:
    def held_out_from(ends: Ints) -> Ints:
        # Rounding at random lets users with a few events be judged too, in proportion.
        lengths = ends - timelines.starts
        wanted = (lengths * USER_SHARE + rng.random(len(ends))).astype(np.int64)
        return timelines.step_back(ends, np.minimum(wanted, lengths // 2).clip(max=MAX_TARGETS))

    second = held_out_from(timelines.ends)
    first = held_out_from(second)
    valid, test = timelines.holdout(first, second), timelines.holdout(second, timelines.ends)
    if _n_judges(valid, test) < MIN_USERS:
        return None
    method = (
        "A cut by time leaves too few users to judge by, so each user's latest events are held out"
        if timelines.has_times
        else "The rows have no times, so a random part of each user's rows is held out"
    )
    method += f": {len(valid.targets):,} to choose settings and {len(test.targets):,} to report on."
    train = merged(timelines.events[timelines.before(first)])
    return Split(train, valid, test, dataset.rows, method)
