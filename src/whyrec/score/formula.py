"""The served score's formula, and its factors for given histories.

    taste_b    = sum over liked and tried j of  weight_j * scale_b[j] * history_b[j]
    user block = w_b * (taste_b / |taste_b| - delta * sum over disliked j of key_b[j] / |key_b[j]|)
    co-liked   = w_n * sum over liked and tried j of  weight_j * scale_n[j] * N[j, item] / |weight|
    score      = [user blocks | popularity weights] . item key  +  co-liked

`scale` is 1 for a like and learned for a tried item. Every term but popularity is linear in the
history once the norms are fixed, so a score splits exactly over the history.

Histories are taken in batches, since on a short one NumPy's calls cost more than its arithmetic.
No result depends on what else is in a batch.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from whyrec.arrays import Floats, Ints, ItemTable
from whyrec.feedback import Kind
from whyrec.history import History
from whyrec.score.blend import LENGTH_KNOTS, Blend, Fade

EPSILON = 1e-6
TRIED, DISLIKE = Kind.TRIED.value, Kind.DISLIKE.value


@dataclass(frozen=True)
class ItemVectors:
    """What training exports for each item.

    item_embeddings: `[n_items, blend.width]`, the vectors that are searched.
    history: `[n_items, the blocks' width]`, what an item adds to the taste of a user who met it.
    tried_scales: `[n_items, n_blocks + 1]`, each block's factor for a tried item, then the
        co-liked term's.
    neighbour_items, neighbour_scores: `[n_items, n_neighbours]`, the rows of N, padded with zero
        scores. There are no columns when the blend has no co-liked term.
    stored_users: `[n_users, the blocks' width]`, present only when a block is stored.
    """

    item_embeddings: Floats = field(metadata={"file": "keys"})
    history: Floats
    tried_scales: Floats
    neighbour_items: Ints
    neighbour_scores: Floats
    stored_users: Floats | None = None


class Terms(NamedTuple):
    """The formula's factors for h histories with n entries in all, b blocks and d columns."""

    items: Ints  # [n]
    bounds: list[int]  # [h + 1] where each history's entries start
    factors: Floats  # [b + 1, n] weight_j * scale[j], zero for a dislike
    tastes: Floats  # [h, d]
    gains: Floats  # [h, b] w_b / |taste_b|
    boost_factors: Floats  # [n]
    disliked: Ints  # positions among the entries
    dislikers: Ints  # and the history of each
    pushes: Floats | None  # [n_disliked, d] each dislike's term of its user's vector
    fixed: Floats  # [h, width] stored blocks and popularity weights


def knot_mix(n_met: int | Ints) -> Floats:
    """How much of each length knot's weight applies to a history of this length."""
    knots = np.log1p(LENGTH_KNOTS)
    return np.array([np.interp(np.log1p(n_met), knots, row) for row in np.eye(len(knots))])


def faded(ages_seconds: Floats, fade: Fade) -> Floats:
    """The share of its weight that feedback keeps. An unknown age counts as very old."""
    kept: Floats = np.fmax(np.exp2(-ages_seconds / fade.half_life_seconds), 0)
    return (fade.floor + (1 - fade.floor) * kept).astype(np.float32)


class Formula:
    """A blend and its item vectors. Item indices past the trained ones are items added since."""

    def __init__(
        self, blend: Blend, vectors: ItemVectors, added: ItemVectors | None = None
    ) -> None:
        self.blend = blend
        self.vectors = vectors
        self.item_embeddings, self.history, self._tried_scales, self.neighbours, self.closeness = (
            ItemTable(getattr(vectors, name), getattr(added, name, None))
            for name in (
                "item_embeddings",
                "history",
                "tried_scales",
                "neighbour_items",
                "neighbour_scores",
            )
        )
        self.widths = np.array([block.width for block in blend.blocks], dtype=np.intp)
        self._starts = np.cumsum(self.widths) - self.widths
        self.n_columns = int(self.widths.sum())
        self.columns = [slice(*ends) for ends in pairwise([0, *accumulate(self.widths.tolist())])]
        self._is_stored = np.array([block.stored for block in blend.blocks], dtype=bool)
        self._is_from_history = (~self._is_stored).astype(np.float32)
        self._weights_by_length = _weights_by_length(blend)

    @property
    def n_items(self) -> int:
        return len(self.item_embeddings)

    def weights(self, history: History) -> Floats:
        """Each entry's `weight_j`: its strength, faded by age."""
        if self.blend.fade is None or np.isnan(
            latest := np.fmax.reduce(history.times, initial=np.nan)
        ):
            return history.strengths
        return history.strengths * faded(latest - history.times, self.blend.fade)

    def terms(self, histories: Sequence[History], rows: Iterable[Floats]) -> Terms:
        """`rows` gives each history's vectors in turn, so that they need not be held at once."""
        n_blocks, n_columns = len(self.widths), self.n_columns
        lengths = [len(one.items) for one in histories]
        bounds, owners = [0, *accumulate(lengths)], np.arange(len(lengths)).repeat(lengths)
        items = np.concatenate([one.items for one in histories], dtype=np.intp)
        kinds = np.concatenate([one.kinds for one in histories])
        weights = np.concatenate([self.weights(one) for one in histories], dtype=np.float32)
        n_met = [one.n_met for one in histories]
        by_length = self._weights_by_length.take(n_met, axis=0, mode="clip")
        fixed = self._fixed(histories, by_length)
        block_weights = by_length[:, :n_blocks] * self._is_from_history

        [disliked], pushes = (kinds == DISLIKE).nonzero(), None
        if len(disliked):
            weights[disliked] = 0
            pushes = self._pushes(items[disliked], block_weights[owners[disliked]])
        factors, is_tried = weights[None].repeat(n_blocks + 1, axis=0), kinds == TRIED
        if have_tried := set(owners[is_tried].tolist()):
            np.multiply(factors, self._tried_scales.take(items).T, out=factors, where=is_tried)
        tastes = np.empty((len(histories), n_columns), np.float32)
        for owner, ((start, stop), own) in enumerate(zip(pairwise(bounds), rows, strict=True)):
            if owner in have_tried:
                for scaled, columns in zip(factors[:-1, start:stop], self.columns, strict=True):
                    np.matmul(scaled, own[:, columns], out=tastes[owner, columns])
            else:  # Every block has the same factors.
                weights[start:stop].dot(own, out=tastes[owner])
        gains = block_weights / self._block_norms(tastes)
        norms = np.sqrt(np.bincount(owners, weights * weights, len(histories)))
        boost_gains = (by_length[:, n_blocks] / np.maximum(norms, EPSILON)).astype(np.float32)
        boost_factors = factors[-1] * boost_gains.take(owners)
        return Terms(
            items,
            bounds,
            factors,
            tastes,
            gains,
            boost_factors,
            disliked,
            owners[disliked],
            pushes,
            fixed,
        )

    def _fixed(self, histories: Sequence[History], by_length: Floats) -> Floats:
        n_blocks, n_columns = len(self.widths), self.n_columns
        fixed = np.zeros((len(histories), self.item_embeddings.trained.shape[1]), np.float32)
        fixed[:, n_columns:] = by_length[:, n_blocks + 1 :]
        if (stored_users := self.vectors.stored_users) is not None:
            weights = (by_length[:, :n_blocks] * self._is_stored).repeat(self.widths, axis=1)
            for row, history in enumerate(histories):
                if history.user_index is not None:
                    fixed[row, :n_columns] = stored_users[history.user_index] * weights[row]
        return fixed

    def _pushes(self, items: Ints, block_weights: Floats) -> Floats:
        keys = self.item_embeddings.take(items)[:, : self.n_columns]
        gains = -self.blend.dislike_strength * block_weights / self._block_norms(keys)
        pushes: Floats = keys * gains.repeat(self.widths, axis=1)
        return pushes

    def block_sums(self, vectors: Floats) -> Floats:
        sums: Floats = np.add.reduceat(vectors, self._starts, axis=-1)
        return sums

    def _block_norms(self, vectors: Floats) -> Floats:
        norms: Floats = np.maximum(np.sqrt(self.block_sums(vectors * vectors)), EPSILON)
        return norms


def _weights_by_length(blend: Blend) -> Floats:
    """For each length to the last knot: the blocks' weights, the co-liked term's, popularity's."""
    at_knots = [block.weights for block in blend.blocks]
    at_knots += [blend.neighbours or [0] * len(LENGTH_KNOTS), *blend.popularity.values()]
    mixes = knot_mix(np.arange(LENGTH_KNOTS[-1] + 1))
    return np.ascontiguousarray(mixes.T @ np.transpose(at_knots), np.float32)
