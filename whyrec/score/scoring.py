"""The served score: from a history to a user vector, and from a score back to its parts.

    taste_b    = sum over liked and tried j of  weight_j * scale_b[j] * history_b[j]
    user block = w_b * (taste_b / |taste_b| - delta * sum over disliked j of key_b[j] / |key_b[j]|)
    co-liked   = w_n * sum over liked and tried j of  weight_j * scale_n[j] * N[j, item] / |weight|
    score      = [user blocks | popularity weights] . item key  +  co-liked

`scale` is 1 for a like and learned for a tried item. Every term but popularity is linear in the
history once the norms are fixed, so a score splits exactly over the history.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from whyrec.arrays import Floats, Ints, ItemTable
from whyrec.feedback import Kind
from whyrec.history import History
from whyrec.score.blend import LENGTH_KNOTS, Blend, Fade

EPSILON = 1e-6
ROWS_PER_GATHER = 128
NO_POSITIONS = np.zeros(0, np.intp)
TRIED, DISLIKE = Kind.TRIED.value, Kind.DISLIKE.value


@dataclass(frozen=True)
class ItemVectors:
    """What training exports for each item.

    keys: `[n_items, blend.width]`, the vectors that are searched.
    history: `[n_items, the blocks' width]`, what an item adds to the taste of a user who met it.
    tried_scales: `[n_items, n_blocks + 1]`, each block's factor for a tried item, then the
        co-liked term's.
    neighbour_items, neighbour_scores: `[n_items, n_neighbours]`, the rows of N, padded with zero
        scores. There are no columns when the blend has no co-liked term.
    stored_users: `[n_users, the blocks' width]`, present only when a block is stored.
    """

    keys: Floats
    history: Floats
    tried_scales: Floats
    neighbour_items: Ints
    neighbour_scores: Floats
    stored_users: Floats | None = None


@dataclass(frozen=True)
class Query:
    """A user, ready to search: an item scores `vector . key` plus its entries in `boosts`."""

    vector: Floats
    boosted_items: Ints
    """May repeat an item; its boosts add up."""
    boosts: Floats
    likings: Floats
    """How much each history entry counts toward the taste, averaged over the terms."""

    def boost_table(self, n_items: int) -> Floats:
        table = np.zeros(n_items, np.float32)
        np.add.at(table, self.boosted_items, self.boosts)
        return table


@dataclass(frozen=True)
class Breakdown:
    """One score, split by model in `shares` and by history entry in `contributions`.

    The shares add up to the score. So do the contributions, the `popularity` share and `stored`,
    the part from stored blocks.
    """

    score: float
    shares: dict[str, float]
    contributions: Floats
    stored: float


class _Terms(NamedTuple):
    """The factors of the formula for one history. Shapes: n entries, b blocks, d columns."""

    rows: Floats  # [n, d] history vectors
    factors: Floats  # [n, b + 1] weight_j * scale[j], zero for a dislike
    tastes: Floats  # [d]
    gains: Floats  # [b] w_b / |taste_b|
    neighbour_gain: float
    disliked: Ints  # positions in the history
    pushes: Floats | None  # [n_disliked, d] each dislike's term of the user vector
    fixed: Floats  # [width] stored blocks and popularity weights


def knot_mix(n_met: int) -> Floats:
    """How much of each length knot's weight applies to a history of this length."""
    knots = np.log1p(LENGTH_KNOTS)
    return np.array([np.interp(math.log1p(n_met), knots, row) for row in np.eye(len(knots))])


def faded(ages_seconds: Floats, fade: Fade) -> Floats:
    """The share of its weight that feedback keeps. An unknown age counts as very old."""
    kept: Floats = np.fmax(np.exp2(-ages_seconds / fade.half_life_seconds), 0)
    return (fade.floor + (1 - fade.floor) * kept).astype(np.float32)


class Scorer:
    """Scores items for histories. Item indices past the trained ones are items added since."""

    def __init__(
        self, blend: Blend, vectors: ItemVectors, added: ItemVectors | None = None
    ) -> None:
        self.blend = blend
        self.vectors = vectors
        self.keys, self.history, self._tried_scales, self._neighbours, self._closeness = (
            ItemTable(getattr(vectors, name), getattr(added, name, None))
            for name in ("keys", "history", "tried_scales", "neighbour_items", "neighbour_scores")
        )
        self._widths = np.array([block.width for block in blend.blocks], dtype=np.intp)
        self._starts = np.cumsum(self._widths) - self._widths
        self._block_of_column = np.repeat(np.arange(len(self._widths)), self._widths)
        self._own_cells = (self._block_of_column * self._widths.sum()) + np.arange(
            self._widths.sum()
        )
        self._is_stored = np.array([block.stored for block in blend.blocks], dtype=bool)
        self._is_from_history = (~self._is_stored).astype(np.float32)
        self._mean_of_terms = np.full(
            len(blend.blocks) + 1, 1 / (len(blend.blocks) + 1), np.float32
        )
        self._weights_by_length: dict[int, tuple[Floats, float, Floats]] = {}

    @property
    def n_items(self) -> int:
        return len(self.keys)

    def weights(self, history: History) -> Floats:
        """Each entry's `weight_j`: its strength, faded by age."""
        if self.blend.fade is None or np.isnan(
            latest := np.fmax.reduce(history.times, initial=np.nan)
        ):
            return history.strengths
        return history.strengths * faded(latest - history.times, self.blend.fade)

    def query(self, history: History) -> Query:
        terms = self._terms(history)
        vector = terms.fixed
        blocks = vector[: len(terms.tastes)]
        blocks += terms.tastes * terms.gains.repeat(self._widths)
        if terms.pushes is not None:
            blocks += terms.pushes.sum(axis=0)
        boosts = self._closeness.take(history.items) * (
            terms.factors[:, -1:] * terms.neighbour_gain
        )
        boosted = self._neighbours.take(history.items).ravel()
        return Query(vector, boosted, boosts.ravel(), terms.factors.dot(self._mean_of_terms))

    def item_query(self, item: int) -> Query:
        """A like of one item, without popularity. In a stored block, its key stands for a user."""
        query = self.query(History.of([item]))
        n_columns = len(self._block_of_column)
        key = self.keys.take(np.array([item]))[0, :n_columns]
        gains = self._weights_at(1)[0] * self._is_stored / self._block_norms(key)
        query.vector[:n_columns] += key * gains[self._block_of_column]
        query.vector[n_columns:] = 0
        return query

    def scores(self, query: Query, items: Ints) -> Floats:
        """The exact scores of some items. Each is the same to the last bit, whatever the others."""
        scores = np.empty(len(items), np.float32)
        for start in range(0, len(items), ROWS_PER_GATHER):
            part = slice(start, start + ROWS_PER_GATHER)
            np.vecdot(self.keys.take(items[part]), query.vector, out=scores[part])
        return scores + query.boost_table(self.n_items).take(items) if len(query.boosts) else scores

    def all_scores(self, queries: list[Query]) -> Floats:
        """The exact scores of every item: `[n_queries, n_items]`. Keep the batch small."""
        scores = self.keys.products(np.stack([query.vector for query in queries]))
        for row, query in zip(scores, queries, strict=True):
            np.add.at(row, query.boosted_items, query.boosts)
        return scores

    def breakdown(self, history: History, item: int) -> Breakdown:
        return self.breakdowns(history, [item])[0]

    def breakdowns(self, history: History, items: list[int]) -> list[Breakdown]:
        terms = self._terms(history)
        n_columns = len(terms.tastes)
        scales = terms.factors[:, :-1] * terms.gains  # [n, b]
        neighbours = self._neighbours.take(history.items)
        by_block = np.zeros((len(self._widths), n_columns), np.float32)
        found = []
        for item, key in zip(items, self.keys.take(np.array(items, np.intp)), strict=True):
            by_block.ravel()[self._own_cells] = key[:n_columns]
            parts = (terms.rows @ by_block.T) * scales  # [n, b]
            if terms.pushes is not None:
                parts[terms.disliked] = terms.pushes @ by_block.T
            stored = by_block @ terms.fixed[:n_columns]
            shares: dict[str, float] = {}
            by_model = (parts.sum(axis=0) + stored).tolist()
            for block, share in zip(self.blend.blocks, by_model, strict=True):
                shares[block.model] = shares.get(block.model, 0.0) + share
            contributions = parts.sum(axis=1)
            if self.blend.neighbours is not None:
                entries, places = np.divmod(np.flatnonzero(neighbours == item), neighbours.shape[1])
                closeness = self._closeness.take(history.items[entries])
                boosts = closeness[np.arange(len(entries)), places] * terms.factors[entries, -1]
                boosts *= terms.neighbour_gain
                np.add.at(contributions, entries, boosts)
                shares["neighbours"] = float(boosts.sum())
            shares["popularity"] = float(terms.fixed[n_columns:] @ key[n_columns:])
            found.append(
                Breakdown(sum(shares.values()), shares, contributions, float(stored.sum()))
            )
        return found

    def _terms(self, history: History) -> _Terms:
        kinds = history.kinds.tolist()  # On a usual history, quicker than any array operation.
        disliked = (history.kinds == DISLIKE).nonzero()[0] if DISLIKE in kinds else NO_POSITIONS
        n_met = min(len(kinds) - len(disliked), LENGTH_KNOTS[-1])
        block_weights, neighbour_weight, fixed = self._weights_at(n_met)
        fixed = fixed.copy()
        if self.vectors.stored_users is not None and history.user_index is not None:
            stored = self.vectors.stored_users[history.user_index]
            fixed[: len(stored)] = stored * (block_weights * self._is_stored)[self._block_of_column]
        block_weights = block_weights * self._is_from_history

        weights = self.weights(history)
        pushes = None
        if len(disliked):
            weights = weights * (history.kinds != DISLIKE)
            pushes = self._pushes(history.items[disliked], block_weights)
        factors = weights[:, None].repeat(len(block_weights) + 1, axis=1)
        rows = self.history.take(history.items)
        if TRIED in kinds:
            [tried] = (history.kinds == TRIED).nonzero()
            factors[tried] *= self._tried_scales.take(history.items[tried])
            tastes = (factors.T @ rows).take(self._own_cells)
        else:  # Every block has the same factors.
            tastes = weights.dot(rows)
        gains = block_weights / self._block_norms(tastes)
        neighbour_gain = neighbour_weight / max(math.sqrt(weights.dot(weights)), EPSILON)
        return _Terms(rows, factors, tastes, gains, neighbour_gain, disliked, pushes, fixed)

    def _pushes(self, items: Ints, block_weights: Floats) -> Floats:
        keys = self.keys.take(items)[:, : len(self._block_of_column)]
        gains = -self.blend.dislike_strength * block_weights / self._block_norms(keys)
        pushes: Floats = keys * gains[:, self._block_of_column]
        return pushes

    def _block_norms(self, vectors: Floats) -> Floats:
        squares = np.add.reduceat(vectors * vectors, self._starts, axis=-1)
        norms: Floats = np.maximum(np.sqrt(squares), EPSILON)
        return norms

    def _weights_at(self, n_met: int) -> tuple[Floats, float, Floats]:
        # Not lru_cache, whose reference cycle would keep a replaced model's files mapped.
        if n_met not in self._weights_by_length:
            self._weights_by_length[n_met] = self._interpolate_weights(n_met)
        return self._weights_by_length[n_met]

    def _interpolate_weights(self, n_met: int) -> tuple[Floats, float, Floats]:
        """The blocks' weights, the co-liked term's, and a vector with only popularity's."""
        mix, blend = knot_mix(n_met), self.blend
        vector = np.zeros(blend.width, np.float32)
        vector[len(self._block_of_column) :] = [mix @ row for row in blend.popularity.values()]
        return (
            np.array([mix @ block.weights for block in blend.blocks], np.float32),
            0.0 if blend.neighbours is None else float(mix @ blend.neighbours),
            vector,
        )
