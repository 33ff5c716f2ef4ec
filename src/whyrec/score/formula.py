"""What every part of the score works from: a batch of histories, and the item embeddings.

Histories are taken in batches, because on a short one NumPy's calls cost more than its
arithmetic. No result depends on what else is in a batch.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from whyrec.arrays import Floats, Ints, ItemTable
from whyrec.feedback import Kind
from whyrec.history import History
from whyrec.score.blend import LENGTH_KNOTS, Blend, BlockKind, Fade
from whyrec.score.order import times_with_revisits, with_session_first

EPSILON = 1e-6
TRIED, DISLIKE = Kind.TRIED.value, Kind.DISLIKE.value


class Context(NamedTuple):
    """What a request says about the score, apart from its history."""

    without: tuple[tuple[int, int], ...] = ()
    """Facts whose paths are cut, as (relation index, graph node of the tail)."""


NO_CONTEXT = Context()


def knot_mix(n_met: int | Ints) -> Floats:
    """How much of each length knot's weight applies to a history of this length."""
    knots = np.log1p(LENGTH_KNOTS)
    return np.array([np.interp(np.log1p(n_met), knots, row) for row in np.eye(len(knots))])


_MIXES = knot_mix(np.arange(LENGTH_KNOTS[-1] + 1)).T


class LengthWeights:
    """Some weights that are each given per length knot, ready to look up by history length."""

    def __init__(self, at_knots: Sequence[Sequence[float]]) -> None:
        by_knot = np.reshape(at_knots, (len(at_knots), len(LENGTH_KNOTS))).T
        self._table = np.ascontiguousarray(_MIXES @ by_knot, np.float32)

    def at(self, n_met: Ints) -> Floats:
        """The weights for histories of these lengths: `[n_histories, n_weights]`."""
        return self._table.take(n_met, axis=0, mode="clip")


def faded(ages_seconds: Floats, fade: Fade) -> Floats:
    """The share of its weight that feedback keeps. An unknown age counts as very old."""
    kept: Floats = np.fmax(np.exp2(-ages_seconds / fade.half_life_seconds), 0)
    return (fade.floor + (1 - fade.floor) * kept).astype(np.float32)


def feedback_weights(history: History, fade: Fade | None, session_since: float | None) -> Floats:
    """Each entry's strength, faded by its age, and with a current session counting most."""
    weights, times = history.strengths, history.times
    if session_since is not None:
        times = times_with_revisits(history, session_since)
    elif fade is None:
        return weights
    if np.isnan(latest := np.fmax.reduce(times, initial=np.nan)):
        return weights
    if fade is not None:
        weights = weights * faded(latest - times, fade)
    if session_since is not None and latest > session_since:
        weights = with_session_first(weights, times, history.kinds, session_since)
    return weights


class HistoryBatch:
    """Several histories with their entries laid end to end.

    bounds: `[n_histories + 1]`, where each history's entries start.
    n_met: `[n_histories]`, how many items each liked or tried, which sets the parts' weights.
    items, owners, is_tried: for each entry, its item, its history's row, and its kind.
    weights: each entry's strength, faded by age. It is zero for a dislike.
    unit_weights: the same, with each history's weights scaled to length 1.
    disliked: the positions of the dislikes among the entries.
    """

    def __init__(
        self,
        histories: Sequence[History],
        fade: Fade | None = None,
        contexts: Sequence[Context] | None = None,
        session_since: float | None = None,
    ) -> None:
        self.histories = histories
        self.contexts = [NO_CONTEXT] * len(histories) if contexts is None else contexts
        lengths = [len(one.items) for one in histories]
        self.bounds = [0, *accumulate(lengths)]
        self.n_met = np.array([one.n_met for one in histories])
        self.owners = np.arange(len(lengths)).repeat(lengths)
        self.items = np.concatenate([one.items for one in histories], dtype=np.intp)
        kinds = np.concatenate([one.kinds for one in histories])
        self.is_tried, self.has_tried = kinds == TRIED, TRIED in kinds.tobytes()
        [self.disliked] = (kinds == DISLIKE).nonzero()
        weights = [feedback_weights(one, fade, session_since) for one in histories]
        self.weights = np.concatenate(weights, dtype=np.float32)
        if len(self.disliked):
            self.weights[self.disliked] = 0
        norms = np.sqrt(np.bincount(self.owners, self.weights * self.weights, len(lengths)))
        norms = np.maximum(norms, EPSILON, dtype=np.float32)
        self.unit_weights: Floats = self.weights / norms.take(self.owners)

    def __len__(self) -> int:
        return len(self.histories)

    def per_history(self, values: NDArray[Any]) -> list[NDArray[Any]]:
        """Cut an array with one value for each entry into one view for each history."""
        return [values[start:stop] for start, stop in pairwise(self.bounds)]


@dataclass(frozen=True)
class ItemVectors:
    """The rows that every item has, whether it was trained or added later.

    item_embeddings: `[n_items, blend.width]`, the vectors that are searched.
    history: `[n_items, blend.blocks_width]`, what an item adds to the embedding of a user who
        liked it.
    tried_scales: `[n_items, n_blocks]`, how much of that it adds when it was only tried.
    """

    item_embeddings: Floats = field(metadata={"file": "keys"})
    history: Floats
    tried_scales: Floats


class ItemTables:
    """`ItemVectors` for the trained items and then the added ones, and sums over their blocks."""

    def __init__(self, blend: Blend, trained: ItemVectors, added: ItemVectors | None) -> None:
        self.item_embeddings, self.history, self.tried_scales = (
            ItemTable(getattr(trained, name), getattr(added, name, None))
            for name in ("item_embeddings", "history", "tried_scales")
        )
        self.widths = np.array([block.width for block in blend.blocks], np.intp)
        self.blocks_width, self.columns = blend.blocks_width, blend.columns
        self._starts = np.cumsum(self.widths) - self.widths

    def block_sums(self, vectors: Floats) -> Floats:
        """From `[..., blocks_width]` to `[..., n_blocks]`."""
        sums: Floats = np.add.reduceat(vectors, self._starts, axis=-1)
        return sums

    def block_norms(self, vectors: Floats) -> Floats:
        """From `[..., blocks_width]` to each block's length, never zero: `[..., n_blocks]`."""
        norms: Floats = np.maximum(np.sqrt(self.block_sums(vectors * vectors)), EPSILON)
        return norms

    def scaled_to(self, vectors: Floats, lengths: Floats) -> Floats:
        """`vectors: [n, blocks_width]` with each block scaled to its `lengths: [n, n_blocks]`."""
        scaled: Floats = vectors * (lengths / self.block_norms(vectors)).repeat(self.widths, axis=1)
        return scaled


def blocks_of_kind(blend: Blend, kind: BlockKind) -> tuple[dict[str, int], LengthWeights]:
    """The place of each block of this kind by name, and all blocks' weights, others' as zero."""
    places = {block.name: place for place, block in enumerate(blend.blocks) if block.kind == kind}
    idle = [0.0] * len(LENGTH_KNOTS)
    return places, LengthWeights([b.weights if b.name in places else idle for b in blend.blocks])
