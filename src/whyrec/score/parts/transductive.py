"""Blocks with one learned embedding for each trained user, as KGAT and SIGformer were published.

They ignore feedback that came after training, give nothing to any other user, and cannot be split
over a history. The `paper` recipe makes them.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from whyrec.arrays import Floats
from whyrec.score.blend import Blend
from whyrec.score.formula import HistoryBatch, ItemTables, blocks_of_kind
from whyrec.score.part import Share, VectorPart


@dataclass(frozen=True)
class UserEmbeddings:
    """`users: [n_users, blend.blocks_width]`. The columns of other kinds of block are not used."""

    users: Floats


class TransductiveBlocks(VectorPart[UserEmbeddings]):
    """The blocks of kind `transductive`. Each has a share under its own name."""

    arrays_type = UserEmbeddings

    def __init__(self, blend: Blend, tables: ItemTables, arrays: UserEmbeddings) -> None:
        self._tables, self._users = tables, arrays.users
        self._places, self._by_length = blocks_of_kind(blend, "transductive")

    def embed(self, batch: HistoryBatch, users: Floats) -> None:
        weights = self._by_length.at(batch.n_met).repeat(self._tables.widths, axis=1)
        for user, history, own in zip(users, batch.histories, weights, strict=True):
            if history.user_index is not None:
                user[: len(own)] += self._users[history.user_index] * own

    def embed_item(self, batch: HistoryBatch, users: Floats) -> None:
        """The item's own embedding stands in for a user's."""
        tables = self._tables
        items = tables.item_embeddings.take(batch.items)[:, : tables.blocks_width]
        users[:, : tables.blocks_width] += tables.scaled_to(items, self._by_length.at(batch.n_met))

    def split(self, batch: HistoryBatch, embeddings: Floats) -> Iterator[dict[str, Share]]:
        width = self._tables.blocks_width
        self.embed(batch, users := np.zeros((len(batch), width), np.float32))
        for totals in self._tables.block_sums(embeddings[..., :width] * users[:, None]):
            yield {name: Share(totals[:, place]) for name, place in self._places.items()}
