"""The `sequence` share: what people go on to after the latest likes of a history.

It is the sum of a block and a sparse term:

    sum  = sum over liked j of  strength_j * step_weights[steps back from the end to j] * history[j]
    user = w * (sum / |sum|  -  delta * sum over disliked j of  item[j] / |item[j]|)
    term(i) = sum over liked j of  weight_j * N[j, i],  where N counts how often i came soon after j

Order changes only each entry's weight, so a score still splits exactly over the history. An entry
that is further back than `step_weights` reaches adds nothing. `whyrec.training.parts.sequence`
fits both.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from whyrec.arrays import Floats, Ints
from whyrec.score.blend import Blend
from whyrec.score.formula import EPSILON, HistoryBatch, ItemTables, blocks_of_kind
from whyrec.score.order import steps_back
from whyrec.score.part import Share, VectorPart
from whyrec.score.parts.neighbours import Entries, Neighbours


@dataclass(frozen=True)
class StepWeights:
    """`step_weights: [n_steps]`: the weight of the latest like, of the one before, and so on."""

    step_weights: Floats

    def of_likes(self, owners: Ints, times: Floats) -> Floats:
        """The weight of each like, from its place among the likes of the same owner."""
        steps = steps_back(owners, times)
        return self.step_weights.take(steps, mode="clip") * (steps < len(self.step_weights))

    def of_entries(self, batch: HistoryBatch, weights: Floats) -> Floats:
        """Each entry's strength times its step weight. Only likes with `weights` above 0 count."""
        times = np.concatenate([history.times for history in batch.histories])
        found = np.concatenate([history.strengths for history in batch.histories], dtype=np.float32)
        is_like = (weights > 0) > batch.is_tried
        found *= is_like
        found[is_like] *= self.of_likes(batch.owners[is_like], times[is_like])
        return found


class SequenceBlock(VectorPart[StepWeights]):
    """The one block of kind `sequence`."""

    arrays_type = StepWeights

    def __init__(self, blend: Blend, tables: ItemTables, arrays: StepWeights) -> None:
        places, self._by_length = blocks_of_kind(blend, "sequence")
        [(self._name, self._place)] = places.items()
        self._columns, self._arrays = tables.columns[self._place], arrays
        self._tables, self._dislike_strength = tables, blend.dislike_strength

    def embed(self, batch: HistoryBatch, users: Floats) -> None:
        for user, (_, vectors) in zip(users, self._entry_vectors(batch), strict=True):
            user[self._columns] += vectors.sum(axis=0)

    def embed_item(self, batch: HistoryBatch, users: Floats) -> None:
        self.embed(batch, users)

    def split(self, batch: HistoryBatch, embeddings: Floats) -> Iterator[dict[str, Share]]:
        for history, items, (entries, vectors) in zip(
            batch.histories, embeddings, self._entry_vectors(batch), strict=True
        ):
            by_entry = np.zeros((len(items), len(history)), np.float32)
            by_entry[:, entries] = np.matvec(vectors, items[:, self._columns])
            yield {self._name: Share(by_entry.sum(axis=1), by_entry)}

    def _entry_vectors(self, batch: HistoryBatch) -> Iterator[tuple[Ints, Floats]]:
        """For each history, the entries that count, and what each adds to the user embedding."""
        weights = self._arrays.of_entries(batch, batch.weights)
        block_weights = self._by_length.at(batch.n_met)[:, self._place]
        for (start, stop), block_weight in zip(pairwise(batch.bounds), block_weights, strict=True):
            items, own = batch.items[start:stop], weights[start:stop]
            [entries] = own.nonzero()
            vectors = (
                self._tables.history.take(items[entries])[:, self._columns] * own[entries, None]
            )
            total = vectors.sum(axis=0)
            vectors *= block_weight / max(float(total @ total) ** 0.5, EPSILON)
            if len(batch.disliked):
                disliked = batch.disliked[(start <= batch.disliked) & (batch.disliked < stop)]
                pushes = self._tables.item_embeddings.take(batch.items[disliked])[:, self._columns]
                lengths = np.maximum(np.linalg.norm(pushes, axis=1, keepdims=True), EPSILON)
                pushes *= -self._dislike_strength * block_weight / lengths
                entries, vectors = (
                    np.append(entries, disliked - start),
                    np.vstack([vectors, pushes]),
                )
            yield entries, vectors


class Successors(Neighbours):
    """The term. It is a table like that of the neighbours, read for the last few likes only."""

    share = "sequence"
    _STEPS = StepWeights(np.arange(1, 6, dtype=np.float32) ** -2)

    def entry_weights(self, batch: HistoryBatch) -> Floats:
        weights = self._STEPS.of_entries(batch, batch.unit_weights)
        norms = np.sqrt(np.bincount(batch.owners, weights * weights, len(batch)))
        factors = self._by_length.at(batch.n_met)[:, 0] / np.maximum(norms, EPSILON)
        weights *= factors.take(batch.owners)
        return weights

    def raised(self, states: Sequence[Entries]) -> Iterator[tuple[Ints, Floats]]:
        return super().raised([Entries(items[own != 0], own[own != 0]) for items, own in states])
