"""Blocks in which a user's embedding is made from their history. For each block b:

    sum_b  = sum over liked and tried j of  weight_j * scale_b[j] * history_b[j]
    user_b = w_b * (sum_b / |sum_b|  -  delta * sum over disliked j of  item_b[j] / |item_b[j]|)

`scale` is 1 for a like, and learned for a tried item. Once `|sum_b|` is known the embedding is
linear in the history, so a score splits exactly over it. The three networks and the spectrum are
all such blocks, and they are computed together.
"""

from collections.abc import Iterable, Iterator
from itertools import pairwise

import numpy as np

from whyrec.arrays import Floats
from whyrec.score.blend import Blend
from whyrec.score.formula import HistoryBatch, ItemTables, blocks_of_kind
from whyrec.score.part import Share, VectorPart


class HistoryBlocks(VectorPart[None]):
    """The blocks of kind `history`. Each has a share under its own name."""

    def __init__(self, blend: Blend, tables: ItemTables, arrays: None) -> None:
        self._tables, self._dislike_strength = tables, blend.dislike_strength
        self._places, self._by_length = blocks_of_kind(blend, "history")

    def embed(self, batch: HistoryBatch, users: Floats) -> None:
        tables, weights = self._tables, self._by_length.at(batch.n_met)
        rows = (tables.history.take(history.items) for history in batch.histories)
        blocks = users[:, : tables.blocks_width]
        blocks += tables.scaled_to(self._sums(batch, self._factors(batch), rows), weights)
        if len(batch.disliked):
            pushes, owners = self._pushes(batch, weights), batch.owners[batch.disliked]
            for owner in set(owners.tolist()):
                blocks[owner] += pushes[owners == owner].sum(axis=0)

    def embed_item(self, batch: HistoryBatch, users: Floats) -> None:
        self.embed(batch, users)

    def split(self, batch: HistoryBatch, embeddings: Floats) -> Iterator[dict[str, Share]]:
        tables, weights = self._tables, self._by_length.at(batch.n_met)
        rows = [tables.history.take(history.items) for history in batch.histories]
        factors = self._factors(batch)
        gains = weights / tables.block_norms(self._sums(batch, factors, rows))
        amounts = np.empty((len(tables.columns), embeddings.shape[1], len(batch.items)), np.float32)
        for own, items, (start, stop) in zip(rows, embeddings, pairwise(batch.bounds), strict=True):
            for block, columns in enumerate(tables.columns):
                np.matvec(own[:, columns], items[:, columns], out=amounts[block, :, start:stop])
        scales = batch.weights if factors is None else factors
        amounts *= (scales * gains.take(batch.owners, axis=0).T)[:, None]
        if len(batch.disliked):
            items = embeddings[batch.owners[batch.disliked], :, : tables.blocks_width]
            products = self._pushes(batch, weights)[:, None] * items
            amounts[..., batch.disliked] = tables.block_sums(products).T
        for start, stop in pairwise(batch.bounds):
            by_entry = amounts[..., start:stop]
            totals = by_entry.sum(axis=2)
            yield {name: Share(totals[b], by_entry[b]) for name, b in self._places.items()}

    def _factors(self, batch: HistoryBatch) -> Floats | None:
        """`weight_j * scale_b[j]` as `[n_blocks, n_entries]`, or None when nothing was tried."""
        if not batch.has_tried:
            return None
        factors = batch.weights[None].repeat(len(self._tables.columns), axis=0)
        scales = self._tables.tried_scales.take(batch.items).T
        np.multiply(factors, scales, out=factors, where=batch.is_tried)
        return factors

    def _sums(self, batch: HistoryBatch, factors: Floats | None, rows: Iterable[Floats]) -> Floats:
        """`rows` gives each history's vectors in turn, so that they need not be held at once."""
        sums = np.empty((len(batch), self._tables.blocks_width), np.float32)
        for total, own, (start, stop) in zip(sums, rows, pairwise(batch.bounds), strict=True):
            if factors is None or not batch.is_tried[start:stop].any():
                batch.weights[start:stop].dot(own, out=total)
                continue
            for scaled, columns in zip(factors[:, start:stop], self._tables.columns, strict=True):
                np.matmul(scaled, own[:, columns], out=total[columns])
        return sums

    def _pushes(self, batch: HistoryBatch, weights: Floats) -> Floats:
        """What each dislike adds to its user's embedding: `[n_dislikes, blocks_width]`."""
        tables = self._tables
        items = tables.item_embeddings.take(batch.items[batch.disliked])[:, : tables.blocks_width]
        lengths = -self._dislike_strength * weights[batch.owners[batch.disliked]]
        return tables.scaled_to(items, lengths)
