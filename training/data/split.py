"""Divides the rows into those to learn from, to choose settings on and to report quality on.

A single table is laid out as one timeline per user. Holding out is then a matter of choosing two
positions on each: the events before the first are the user's history, those between are targets.
"""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import polars as pl

from whyrec.arrays import Flags, Ints, offsets_of
from whyrec.errors import DataError
from whyrec.feedback import EventType
from whyrec.training.data.loaded import Dataset
from whyrec.training.data.merge import merged
from whyrec.training.data.options import ReadOptions
from whyrec.training.dataset import Holdout, Interactions, Split, among

WINDOW_SHARES = (0.1, 0.15, 0.2)
"""The share of events in each of the two time windows: the first that holds enough users."""
MIN_USERS_BY_TIME = 100
MIN_USERS = 20
USER_SHARE = 0.1
MAX_TARGETS = 20
LEAST_SHARE_IN_ORDER = 0.95
"""A valid file follows the train file if this share of its rows follow their user's train rows."""


def split_for_training(dataset: Dataset, reading: ReadOptions, seed: int) -> Split:
    """The split, with sampled negatives kept only as held-out examples for the click model."""
    split = replace(split_dataset(dataset, np.random.default_rng(seed)), log=dataset.log)
    if not split.train.is_like.any():
        raise DataError("The training rows hold no like, so there is nothing to learn from.")
    if reading.negatives != "sampled":
        return split
    valid, test = (
        holdout and Holdout(holdout.history[holdout.history.is_like], holdout.targets)
        for holdout in (split.valid, split.test)
    )
    everything = None if split.refit is None else split.refit[split.refit.is_like]
    log = split.log
    if log is not None:  # What was posted is real feedback, and stays in its user's history.
        is_sampled = np.isin(log.types, (EventType.TRIED, EventType.DISLIKE, EventType.SKIP))
        log = log[log.is_posted | ~is_sampled]
    train = split.train[split.train.is_like]
    return replace(split, train=train, valid=valid, test=test, refit=everything, log=log)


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
    test = Holdout(dataset.rows, dataset.test)
    method = f"{split.method} Quality is reported on the test file."
    return Split(split.train, split.valid, test, split.refit, method, split.by_time)


def _given_split(dataset: Dataset, valid: Interactions) -> Split:
    train = dataset.rows
    if valid.is_like.any():
        method = "Learning from the train file and choosing settings on the valid file."
        holdout = Holdout(train, valid)
    else:
        method = "The valid file holds no like, so the train file trains with default settings."
        holdout = None
    if dataset.test is None:
        return Split(train, holdout, None, None, method)
    if (history := history_for_test(train, valid)) is not train:
        method += " Quality is reported with the valid rows in each user's history."
    return Split(train, holdout, Holdout(history, dataset.test), None, method)


def history_for_test(train: Interactions, valid: Interactions) -> Interactions:
    """The history for a `test` file: both tables if they were split by time, and else `train`.

    A random split of rows that have times is not a split by time.
    """
    if np.isnan(valid.times).all():
        return train
    latest = np.full(max(train.users.max(initial=0), valid.users.max()) + 1, np.nan)
    np.fmax.at(latest, train.users, train.times)
    before = latest[valid.users]
    is_in_order = ~np.isnan(valid.times) & ~(valid.times < before)
    if is_in_order.mean() < LEAST_SHARE_IN_ORDER or not (valid.times > before).any():
        return train
    both = Interactions(*map(np.append, vars(train).values(), vars(valid).values()))
    return merged(both[both.pairs.argsort(kind="stable")])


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
        if not self.repeats:
            targets = targets[~among(targets.pairs, history.pairs)]
        return Holdout(history, targets)

    def window(self, starts: Ints, ends: Ints) -> Holdout:
        """Hold out the latest events of a window, but no more than half of a user's so far."""
        n_targets = np.minimum(ends - starts, (ends - self.starts) // 2).clip(max=MAX_TARGETS)
        return self.holdout(self.step_back(ends, n_targets), ends)


def _n_evaluation_users(part: Holdout) -> int:
    """How many users have a like to find."""
    return len(np.unique(part.targets.users[part.targets.is_like]))


def _split_by_time(timelines: _Timelines, dataset: Dataset) -> Split | None:
    n_parts = 2 if dataset.test is None else 1
    for share in WINDOW_SHARES:
        shares = 1 - share * np.arange(n_parts, 0, -1)
        cuts = np.quantile(timelines.times, shares, method="lower")
        bounds = [*map(timelines.reaching, cuts), timelines.ends]
        is_train = timelines.before(bounds[0])
        if is_train.mean() < 0.5:
            return None
        parts = [timelines.window(*window) for window in pairwise(bounds)]
        if min(map(_n_evaluation_users, parts)) >= MIN_USERS_BY_TIME:
            how = f"Split by time: the earliest {is_train.mean():.0%} of events are learned from."
            return _own_split(timelines.events[is_train], parts, dataset, how, by_time=True)
    return None


def _split_by_user(
    timelines: _Timelines, dataset: Dataset, rng: np.random.Generator
) -> Split | None:
    bounds = [timelines.ends]
    for _ in range(2 if dataset.test is None else 1):
        # Rounding at random lets users with a few events be evaluated too, in proportion.
        lengths = bounds[0] - timelines.starts
        wanted = (lengths * USER_SHARE + rng.random(len(lengths))).astype(np.int64)
        n_targets = np.minimum(wanted, lengths // 2).clip(max=MAX_TARGETS)
        bounds.insert(0, timelines.step_back(bounds[0], n_targets))
    parts = [timelines.holdout(*window) for window in pairwise(bounds)]
    if min(map(_n_evaluation_users, parts)) < MIN_USERS:
        return None
    how = (
        "A cut by time leaves too few users, so each user's latest events are held out."
        if timelines.has_times
        else "Times do not order the rows, so a random part of each user's rows is held out."
    )
    return _own_split(timelines.events[timelines.before(bounds[0])], parts, dataset, how)


def _own_split(
    train: Interactions, parts: list[Holdout], dataset: Dataset, how: str, *, by_time: bool = False
) -> Split:
    valid, test = parts[0], parts[1] if len(parts) > 1 else None
    how += f" Settings are chosen on {_n_evaluation_users(valid):,} users"
    how += f", and quality is reported on {_n_evaluation_users(test):,}." if test else "."
    return Split(merged(train), valid, test, dataset.rows, how, by_time)
