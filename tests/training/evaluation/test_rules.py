"""The simple rules that a model is compared with."""

import numpy as np
import pytest

from whyrec.feedback import Authority, EventType, Kind
from whyrec.history import events_of
from whyrec.training.dataset import Holdout, Interactions
from whyrec.training.evaluation import rules
from whyrec.training.evaluation.replayed import LiveCounts
from whyrec.training.evaluation.rules import Rule, SimpleRules
from whyrec.training.evaluation.users import EvaluationUsers

DAY = 86_400


def likes(users, items, days=np.nan):
    n = len(users)
    return Interactions(
        np.array(users, np.int32),
        np.array(items, np.int32),
        np.full(n, Kind.LIKE, np.uint8),
        np.ones(n, np.float32),
        np.full(n, Authority.EXPLICIT, np.uint8),
        np.broadcast_to(days, n) * float(DAY),
    )


def log_of(rows):
    types = np.full(len(rows), EventType.PURCHASE, np.uint8)
    return events_of(rows.users, rows.items, types, rows.strengths, rows.times)


def users_of(history, targets, n_items, hidden=()):
    flags = np.isin(np.arange(n_items), hidden)
    return EvaluationUsers.of(Holdout(history, targets), history.users.max() + 1, flags)


def test_item_knn_agrees_with_a_dense_reference(monkeypatch):
    monkeypatch.setattr(rules, "PRODUCTS_PER_CHUNK", 500)
    liked = np.random.default_rng(0).random((80, 40)) < 0.2
    rows = likes(*liked.nonzero())
    users = users_of(rows, likes(range(80), [0] * 80), 40, hidden=[3])
    unit = liked / np.sqrt(liked.sum(axis=0))
    scores = np.where(liked | users.hidden, -1, liked @ unit.T @ unit)[users.users]
    lists = SimpleRules(rows, None, 40, False).evaluate(Rule("item_knn"), users).lists
    found = np.take_along_axis(scores, lists[:, :10], axis=1)
    assert found == pytest.approx(-np.sort(-scores)[:, :10], rel=1e-5)
    assert all(len(set(own[own >= 0])) == (own >= 0).sum() for own in lists)


def test_recent_popularity_wins_where_tastes_have_moved_on():
    rows = likes(range(8), [0] * 5 + [1] * 2 + [2], [0] * 5 + [100] * 3)
    users = users_of(rows, likes([7], [1]), 3)
    ranked = SimpleRules(rows, None, 3, False).each_at_its_best(users)
    assert [rule.name for rule in ranked] == ["recent_popularity", "popularity", "item_knn"]
    assert [own.lists[0, 0] for own in ranked.values()] == [1, 0, 0]


def test_own_orders_counts_no_held_out_order():
    log = log_of(likes([0] * 9, [2, 2, 2, 1, 1, 0, 0, 0, 0], range(9)))
    history = likes([0, 0, 0], [0, 1, 2], [5, 4, 2])
    users = users_of(history, likes([0], [0], 8), 4)
    outcome = SimpleRules(history, log, 4, True).evaluate(Rule("own_orders"), users)
    assert outcome.lists[0, :5].tolist() == [2, 1, 0, 3, -1]


def test_live_counts_fade_by_the_hour_and_never_see_the_asked_moment():
    hours = np.array([0, 0, 0, 1, 2, 3, 3])
    live = LiveCounts(log_of(likes(range(7), [0, 0, 0, 1, 2, 3, 3], hours / 24)), 4)
    nothing = np.zeros(0, int)
    assert live.best_before(1.5 * 3600, nothing).tolist() == [0, 1]
    assert live.best_before(3 * 3600, nothing).tolist() == [2, 0, 1]
    assert live.best_before(4 * 3600, np.array([2])).tolist() == [3, 0, 1]
