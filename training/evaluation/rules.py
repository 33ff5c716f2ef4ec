"""The simple rules that a model has to beat to be worth serving.

A rule learns from the same rows as the model, and is given the same history for each user. Live
trends need a replay instead, which `whyrec.training.evaluation.replayed` describes.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy import sparse

from whyrec.arrays import Floats, Ints, offsets_of
from whyrec.feedback import Events, Kind
from whyrec.history import History
from whyrec.score.again import standing_likes
from whyrec.score.ranking import top_k
from whyrec.storage.metrics import POPULARITY
from whyrec.training.dataset import Interactions
from whyrec.training.evaluation.users import EvaluationUsers, Outcome

HALF_LIVES = [3600 * hours for hours in (1, 6, 24, 3 * 24, 10 * 24, 30 * 24, 120 * 24)]
N_NEIGHBOURS = 100
MOST_PRODUCTS, PRODUCTS_PER_CHUNK = 2e8, 2 * 10**6
"""A user with n likes costs item-kNN n squared products."""


class Rule(NamedTuple):
    """`name` is a key of `RULE_NAMES`. Only recent popularity has a half-life."""

    name: str = POPULARITY
    half_life_seconds: float | None = None


@dataclass(frozen=True)
class SimpleRules:
    """The rules for a model that learned from `rows`. `log` holds the events behind histories."""

    rows: Interactions
    log: Events | None
    n_items: int
    repeats: bool

    def each_at_its_best(self, users: EvaluationUsers) -> dict[Rule, Outcome]:
        """Every rule that suits the data, with its best half-life for `users`. Strongest first."""
        outcomes = {rule: self.evaluate(rule, users) for rule in self._candidates()}
        best: dict[str, Rule] = {}
        for rule in sorted(outcomes, key=lambda rule: -outcomes[rule].per_user("ndcg").mean()):
            best.setdefault(rule.name, rule)
        return {rule: outcomes[rule] for rule in best.values()}

    def evaluate(self, rule: Rule, users: EvaluationUsers) -> Outcome:
        """One rule's lists. Popular items fill up a personal list that is too short."""
        likes, weights = self._likes, None
        if rule.half_life_seconds is not None:
            ages = np.fmax.reduce(likes.times) - likes.times
            weights = np.nan_to_num(np.exp2(-ages / rule.half_life_seconds))
        picks = {"item_knn": self._similar_items, "own_orders": self._own_orders}.get(rule.name)
        counts = np.bincount(likes.items, weights, self.n_items)
        return users.evaluate_counts(counts, self.repeats, picks)

    def _candidates(self) -> Iterator[Rule]:
        yield Rule()
        if np.fmax.reduce(self._likes.times) > np.fmin.reduce(self._likes.times):
            yield from (Rule("recent_popularity", seconds) for seconds in HALF_LIVES)
        yield Rule("item_knn")
        if self.repeats:
            yield Rule("own_orders")

    def _similar_items(self, history: History, count: int) -> Ints:
        """The items with the largest sum of cosines to the liked ones."""
        liked = history.items[history.kinds == Kind.LIKE.value]
        items, cosines = (table[liked].ravel() for table in self._neighbours)
        found, places = np.unique(items, return_inverse=True)
        best = top_k(np.bincount(places, cosines).astype(float), count)
        similar: Ints = found[best.items[best.scores > 0]]
        return similar

    def _own_orders(self, history: History, count: int) -> Ints:
        """The liked items: those ordered most often first, and then the latest."""
        is_like = history.kinds == Kind.LIKE.value
        liked, times = history.items[is_like], history.times[is_like]
        latest = np.fmax.reduce(history.times, initial=-np.inf)
        # The log holds the held-out events too, and those are never before the history's latest.
        n_orders = (times == latest).astype(np.int64)
        if self._orders is not None and history.user_index is not None:
            orders, offsets = self._orders
            own = slice(*offsets[history.user_index : history.user_index + 2])
            earlier = np.sort(orders.items[own][orders.times[own] < latest])
            n_orders += earlier.searchsorted(liked, "right") - earlier.searchsorted(liked)
        keys = -history.strengths[is_like], -np.fmax(times, -np.inf), -n_orders.clip(min=1)
        ordered: Ints = liked[np.lexsort(keys)[:count]]
        return ordered

    @cached_property
    def _likes(self) -> Interactions:
        return self.rows[self.rows.is_like]

    @cached_property
    def _orders(self) -> tuple[Events, Ints] | None:
        if self.log is None:
            return None
        likes = standing_likes(self.log)
        return likes, offsets_of(likes.users, int(self.log.users.max()) + 2)

    @cached_property
    def _neighbours(self) -> tuple[Ints, Floats]:
        """`[n_items, N_NEIGHBOURS]` twice: each item's nearest others, and the cosine to each."""
        by_user = _thinned(self._likes, self.n_items)
        by_user.data /= np.sqrt(np.bincount(by_user.indices))[by_user.indices]
        by_item = by_user.T.tocsr()
        items = np.zeros((self.n_items, N_NEIGHBOURS), np.int32)
        cosines = np.zeros(items.shape, np.float32)
        n_products = np.cumsum(by_item.sign() @ np.diff(by_user.indptr).astype(np.int64))
        cuts = np.flatnonzero(np.diff(n_products // PRODUCTS_PER_CHUNK)) + 1
        for start, stop in pairwise([0, *cuts, self.n_items]):
            products = by_item[start:stop] @ by_user
            for item, (first, last) in enumerate(pairwise(products.indptr.tolist()), start):
                others = products.indices[first:last]
                values = products.data[first:last] * (others != item)
                if n_kept := min(last - first, N_NEIGHBOURS):
                    best = values.argpartition(-n_kept)[-n_kept:]
                    items[item, :n_kept], cosines[item, :n_kept] = others[best], values[best]
        return items, cosines


def _thinned(likes: Interactions, n_items: int) -> sparse.csr_array:
    """Users by items. The longest histories are cut to a sample, to stay within `MOST_PRODUCTS`."""
    sizes = np.bincount(likes.users)
    longest = float(sizes.max())
    while longest > 2 and np.square(sizes.clip(max=longest)).sum() > MOST_PRODUCTS:
        longest *= 0.8
    ones = np.ones(len(likes), np.float32)
    matrix = sparse.csr_array((ones, (likes.users, likes.items)), (len(sizes), n_items))
    matrix.data *= np.random.default_rng(0).random(matrix.nnz) * sizes.repeat(sizes) < longest
    matrix.eliminate_zeros()
    return matrix
