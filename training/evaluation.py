"""Judging the served ranker on held-out rows."""

from dataclasses import replace

import numpy as np

from training import metrics
from training.dataset import Holdout, Inventory
from whyrec.arrays import Ints
from whyrec.ranking import rank_exactly
from whyrec.scoring import Scorer


def served_lists(
    scorer: Scorer, inventory: Inventory, holdout: Holdout, users: Ints, k: int
) -> Ints:
    """`[n_users, k]`, padded with -1."""
    known = holdout.history.by_user(max(inventory.n_users, int(users.max()) + 1))
    histories = (
        known[u] if u < inventory.n_users else replace(known[u], user_index=None) for u in users
    )
    lists = np.full((len(users), k), -1)
    for row, ranked in zip(
        lists, rank_exactly(scorer, histories, k, inventory.hidden), strict=True
    ):
        row[: len(ranked.items)] = ranked.items
    return lists


def headline(scorer: Scorer, inventory: Inventory, holdout: Holdout) -> dict[str, float]:
    likes = holdout.targets[holdout.targets.is_like]
    users, n_targets = np.unique(likes.users, return_counts=True)
    lists = served_lists(scorer, inventory, holdout, users, metrics.K)
    pairs = (users.astype(np.int64)[:, None] << 32) + lists
    hits = np.isin(pairs, (likes.users.astype(np.int64) << 32) + likes.items) & (lists >= 0)
    return {
        "recall@20": float(metrics.recall(hits, n_targets).mean()),
        "ndcg@20": float(metrics.ndcg(hits, n_targets).mean()),
    }
