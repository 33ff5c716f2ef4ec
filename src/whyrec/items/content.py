"""An item's *content*: its facts, and the words of its title and description.

Each fact and each token is a *feature*, with a key: a graph node, or a token's hash. An item is a
TF-IDF vector over the features, so the inner product of two items is the cosine of their content.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from whyrec.arrays import Floats, Ints, offsets_of, spans
from whyrec.score.words import tokens_of
from whyrec.storage.graph import FactGraph

DESCRIPTION_TOKENS = 10
"""However long a description is, it weighs no more than this many tokens of a title."""
LEAST_NORM = 2.0
"""An item whose features all say little keeps a short vector, and is not very like any other."""


class Features(NamedTuple):
    """One item's vector: the keys of its features, which ascend, and their values."""

    keys: Ints
    values: Floats

    @property
    def words(self) -> "Features":
        """The same without the facts."""
        n_tokens = self.keys.searchsorted(0)
        return Features(self.keys[:n_tokens], self.values[:n_tokens])


def token_counts(title: str | None, description: str | None) -> dict[int, float]:
    """How much each token of an item's texts counts, by key, before it is weighed by its rarity."""
    counts = dict.fromkeys(tokens_of(title), 1.0) if title else {}
    if description and (tokens := tokens_of(description)):
        each = min(math.sqrt(DESCRIPTION_TOKENS / len(tokens)), 1.0)
        counts = dict.fromkeys(tokens, each) | counts
    return counts


@dataclass(frozen=True)
class Content:
    """The vectors of the trained items, by feature.

    keys, weights: `[n_features]`. The keys ascend. A weight is the feature's IDF, and for a fact
        is less if its relation says little about what people like.
    offsets: `[n_features + 1]`. Feature f's entries run from `offsets[f]` to `offsets[f + 1]`.
    items, values: for each entry, an item that has the feature, and its value there.
    by_item, item_offsets: the positions of the entries, item by item, and where each item's start.
        They are None where `blend.text` was off.
    """

    keys: Ints
    weights: Floats
    offsets: Ints
    items: Ints
    values: Floats
    by_item: Ints | None = None
    item_offsets: Ints | None = None

    @classmethod
    def of_format_1(cls, graph: FactGraph, n_items: int, specificity: Floats) -> Self:
        """The features of a bundle of 0.1.0 or 0.2.0, which are the entities alone."""
        heads = graph.heads()
        is_kept = (heads >= n_items) & (graph.tails < n_items)
        nodes, items = np.divmod(
            np.unique(heads[is_kept] * n_items + graph.tails[is_kept]), n_items
        )
        offsets = offsets_of(nodes - n_items, graph.n_nodes - n_items)
        keys = np.arange(n_items, graph.n_nodes)
        return cls(keys, specificity[n_items:], offsets, items, specificity[nodes])

    @property
    def has_text(self) -> bool:
        """Whether words are read, and `/similar` goes by content. `blend.text` sets it."""
        return self.by_item is not None

    def places(self, keys: Ints) -> Ints:
        """Each key's place among the features, or -1 if no trained item has it."""
        if not len(self.keys):
            return np.full(len(keys), -1)
        places = self.keys.searchsorted(keys)
        return np.where(self.keys.take(places, mode="clip") == keys, places, -1)

    def word_norms(self, n_items: int) -> Floats:
        """The length of each trained item's vector without its facts, never zero: `[n_items]`."""
        words = slice(self.offsets[self.keys.searchsorted(0)])
        squares = np.bincount(self.items[words], self.values[words] ** 2, n_items)
        norms: Floats = np.sqrt(squares + 1e-9, dtype=np.float32)
        return norms

    def of_item(self, item: int) -> Features:
        """The vector of a trained item."""
        assert self.by_item is not None
        assert self.item_offsets is not None
        positions = self.by_item[self.item_offsets[item] : self.item_offsets[item + 1]]
        places = self.offsets.searchsorted(positions, "right") - 1
        return Features(self.keys.take(places), self.values.take(positions))

    def cosines(self, features: Features, n_items: int) -> Floats:
        """The inner product of a vector with that of every trained item: `[n_items]`."""
        places = self.places(features.keys)
        positions, owners = spans(self.offsets, places[places >= 0])
        products = self.values.take(positions) * features.values[places >= 0].take(owners)
        return np.bincount(self.items.take(positions), products, n_items).astype(np.float32)
