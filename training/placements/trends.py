"""Weighs the trends of `whyrec.score.trends` and measures them, by replaying events in order."""

from bisect import bisect_left
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from whyrec.arrays import Floats, Ints, offsets_of
from whyrec.history import History
from whyrec.score.ranking import top_k
from whyrec.score.trends import MOST_PAIRS, N_FEATURES, WINDOW_SECONDS, TrendCounts, last_time
from whyrec.training.evaluation.metrics import K
from whyrec.training.evaluation.replayed import LiveCounts, Replayed
from whyrec.training.placements.ranking_fit import fit_ranking
from whyrec.training.placements.replay import LEAST_EXAMPLES, Replay

MOST_REPLAYED = 30_000
N_PILOT, N_EXAMPLES = 200, 2500
N_USUAL = 50
LEAST_GAIN = 1.25
"""Trends rule out precomputed lists and most caching, so they must gain this much NDCG."""
LEAST_MODEL_WEIGHT = 0.03
PRIOR = np.array([*np.zeros(N_FEATURES), 1.0])
"""The weights of the trend's features, then of the usual score."""


class _Example(NamedTuple):
    features: Floats
    is_target: Floats
    user: int
    item: int
    time: float
    seen: Ints


def fit_trends(replay: Replay, valid_until: float) -> Floats:
    """The trends' weights, or zeros if they gain little on the events up to `valid_until`."""
    none = np.zeros(N_FEATURES, np.float32)
    period = replay.trained_until, valid_until
    for count in (N_PILOT, N_EXAMPLES):  # Most data has no use for trends, and stops at the pilot.
        examples = [one for one in _examples(replay, *period, count) if one.is_target.any()]
        if len(examples) < LEAST_EXAMPLES:
            return none
        lowest = np.append(none, LEAST_MODEL_WEIGHT)
        weights = fit_ranking(
            [one.features for one in examples], [one.is_target for one in examples], PRIOR, lowest
        )
        if _ndcg(examples, weights) < LEAST_GAIN * _ndcg(examples, PRIOR):
            return none
    relative: Floats = (weights[:-1] / weights[-1]).astype(np.float32)
    return relative


def measure_trends(replay: Replay, weights: Floats, start: float, end: float) -> Replayed | None:
    """The model with these weights beside the live trends rule, on a sample of a period's events.

    None if the period has too few events.
    """
    count = N_EXAMPLES if weights.any() else N_PILOT
    live, all_weights = LiveCounts(replay.likes, replay.scorer.n_items), np.append(weights, 1)
    users, hits = [], np.zeros((2, count, K), bool)
    for row, one in enumerate(_examples(replay, start, end, count)):
        ours = one.is_target[top_k(one.features @ all_weights, K).items]
        theirs = live.best_before(one.time, one.seen) == one.item
        hits[0, row, : len(ours)], hits[1, row, : len(theirs)] = ours, theirs
        users.append(one.user)
    if not (n := len(users)):
        return None
    return Replayed(np.array(users), hits[0, :n], hits[1, :n], bool(weights.any()))


def _ndcg(examples: list[_Example], weights: Floats) -> float:
    hits = (one.is_target[top_k(one.features @ weights, 10).items] for one in examples)
    return sum(float(own @ (1 / np.log2(np.arange(len(own)) + 2))) for own in hits)


def _examples(replay: Replay, start: float, end: float, count: int) -> Iterator[_Example]:
    """For some events on an item that is new to its user: the candidates just before the event."""
    likes, scorer = replay.likes, replay.scorer
    order = np.argsort(likes.times, kind="stable")
    times = likes.times[order]
    first, middle, last = times.searchsorted([start - WINDOW_SECONDS, start, end], "right")
    earlier, later = order[first:middle][-MOST_PAIRS:], order[middle:last][:MOST_REPLAYED]
    is_first_time = np.zeros(len(likes), bool)
    is_first_time[order[np.unique(likes.pairs[order], return_index=True)[1]]] = True
    asked = np.random.default_rng(0).permutation(np.flatnonzero(is_first_time[later]))[:count]
    if len(asked) < LEAST_EXAMPLES:
        return
    offsets = offsets_of(replay.log.users, int(replay.log.users.max()) + 1)
    replayed, counts, n_added = np.concatenate([earlier, later]), TrendCounts[int](), 0
    users, items, moments = (c[replayed].tolist() for c in (likes.users, likes.items, likes.times))
    for place in (np.sort(asked) + len(earlier)).tolist():
        user, item, time = users[place], items[place], moments[place]
        known = slice(n_added, n_added := bisect_left(moments, time))
        counts.add(users[known], items[known], moments[known])
        own = replay.log[np.arange(offsets[user], offsets[user + 1])]
        history = History.from_events(own[~(own.times >= time)], scorer.n_items)
        rising, trends = counts.features(history.items.tolist(), last_time(history))
        features = np.zeros((scorer.n_items, len(PRIOR)), np.float32)
        features[rising, :-1], features[:, -1] = trends, scorer.all_scores([scorer.query(history)])
        best = top_k(features[:, -1], N_USUAL + len(history)).items
        pool = np.setdiff1d(np.append(best, np.array(rising, np.intp)), history.items)
        is_target = (pool == item).astype(np.float32)
        yield _Example(features[pool], is_target, user, item, time, history.items)
