"""Fits the buy-again score of `whyrec.score.again`, by replaying the end of the log."""

import numpy as np

from whyrec.arrays import Floats, offsets_of
from whyrec.feedback import Events, counting_events
from whyrec.score.again import DEFAULT_WEIGHTS, AgainModel, Habits, habits_of
from whyrec.training.dataset import Interactions, among, pair_codes
from whyrec.training.placements.ranking_fit import fit_ranking
from whyrec.training.placements.replay import LEAST_EXAMPLES, Replay

MOST_USERS = 2000
HALF_LIFE_WINDOWS = 3
PRIOR = np.array([*DEFAULT_WEIGHTS, 0, 0, 0, 0])
"""The habit's weights; then those of the item's rate of repeats, its demand, and the model."""


def fit_again(replay: Replay) -> AgainModel | None:
    """The fitted score, or None if no user had an item again near the end of the log."""
    if replay.n_pairs == len(replay.likes):
        return None
    earlier, half_life = replay.earlier, HALF_LIFE_WINDOWS * replay.window_seconds
    repeats = np.unique(replay.later.pairs[among(replay.later.pairs, np.sort(earlier.pairs))])
    if not len(repeats):
        return None
    habits = habits_of(earlier, replay.cut, half_life)
    item_features = _item_features(replay, earlier, habits, replay.cut)
    n_users = int(habits.users.max()) + 1
    offsets = offsets_of(habits.users, n_users)
    users = np.random.default_rng(0).permutation(np.unique(repeats >> 32))[:MOST_USERS]
    known = replay.log[np.isin(replay.log.users, users) & ~(replay.log.times >= replay.cut)]
    histories = Interactions.of(counting_events(known)).by_user(n_users)
    features, targets = [], []
    queries = replay.scorer.queries([histories[user] for user in users.tolist()])
    for user, query in zip(users.tolist(), queries, strict=True):
        own = slice(offsets[user], offsets[user + 1])
        items = habits.items[own]
        usual = replay.scorer.scores(query, items)
        features.append(np.column_stack([habits.features[own], item_features[items], usual]))
        is_target = among(pair_codes(habits.users[own], items), repeats)
        targets.append(is_target / is_target.sum())
    weights = fit_ranking(features, targets, PRIOR) if len(users) >= LEAST_EXAMPLES else PRIOR

    habits, n_own = habits_of(replay.likes, replay.latest, half_life), len(DEFAULT_WEIGHTS)
    item_scores = _item_features(replay, replay.likes, habits, replay.latest) @ weights[n_own:-1]
    return AgainModel(
        weights[:n_own].astype(np.float32),
        (item_scores - np.median(item_scores[habits.items])).astype(np.float32),
        np.array(weights[-1], np.float32),
        np.array(replay.latest),
        np.array(half_life),
    )


def _item_features(replay: Replay, likes: Events, habits: Habits, now: float) -> Floats:
    """`[n_items, 3]`: the log of how often a later visit repeats the item, and its demand."""
    n_items = replay.scorer.n_items
    repeats = np.bincount(habits.items, habits.n_times - 1, n_items)
    chances = np.bincount(habits.items, habits.n_chances, n_items)
    usual = (repeats.sum() + 1) / (chances.sum() + 1)
    rates = (repeats + 10 * usual) / (chances + 10)
    return np.column_stack([np.log(rates), replay.demand(likes.items, likes.times, now)])
