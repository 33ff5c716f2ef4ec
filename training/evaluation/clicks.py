"""Held-out rows as examples for a click model."""

from collections.abc import Iterator

import numpy as np

from whyrec.arrays import Flags, Ints
from whyrec.feedback import Kind
from whyrec.history import History
from whyrec.training.dataset import Holdout


def labelled_items(holdout: Holdout, n_items: int) -> Iterator[tuple[History, Ints, Flags]]:
    """For each held-out user, in a fixed random order: their history, items and which they liked.

    Where the holdout has only likes, each gets a random item as its negative.
    """
    rng = np.random.default_rng(0)
    rows = holdout.targets[holdout.targets.items < n_items]
    n_users = 1 + max(rows.users.max(initial=0), holdout.history.users.max(initial=0))
    histories, targets = holdout.history.by_user(n_users), rows.by_user(n_users)
    lacks_negatives = rows.is_like.all()
    for user in rng.permutation(np.unique(rows.users)):
        history, own = histories[user], targets[user]
        items, liked = own.items, own.kinds == Kind.LIKE.value
        if lacks_negatives:
            drawn = rng.integers(n_items, size=len(items))
            drawn = drawn[~np.isin(drawn, np.concatenate([history.items, items]))]
            items, liked = np.concatenate([items, drawn]), np.pad(liked, (0, len(drawn)))
        yield history, items, liked
