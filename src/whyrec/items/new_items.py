"""Vectors for an item that has content and no feedback.

Training fits a ridge regression from the items' content (`whyrec.items.content`) to their vectors.
It is stored in its dual form, one row per trained item, because there are many more features than
items. A new item is the mean item, plus the rows of the items that it shares features with, each
times the cosine of their content.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, TypeVar

import numpy as np

from whyrec.arrays import Floats, Ints
from whyrec.items.content import LEAST_NORM, Content, Features, token_counts
from whyrec.score.formula import EPSILON, ItemVectors
from whyrec.score.ranking import top_k
from whyrec.storage.bundle import Bundle

ROWS_PER_CHUNK = 32
KEPT_EFFECTS, LEAST_KEPT_ROWS = 4096, 8
MAX_STRETCH = 2.0
N_LINKS = 100
"""How many trained items an added one is linked to by its words."""
_WIDENED = np.arange(2**16, dtype=np.uint16).view(np.float16).astype(np.float32)
"""Every float16, by its bits. Looking one up is several times faster than NumPy's cast."""

Array = TypeVar("Array", bound=Any)


@dataclass(frozen=True)
class FactRegression:
    """A vector here is an item's embedding followed by its history vector, `d` columns in all.

    mean: `[d]`. coefficients: `[n_items, d]`, float16. tried_scales: the mean over items.
    distances: `[n_blocks]`, how far from the mean a new item's embedding is put, in each block.
    specificity: `[n_nodes]`, each node's IDF. Format 1 has this in place of `distances` and of
        the bundle's `content`.
    """

    mean: Floats
    coefficients: Floats
    tried_scales: Floats
    distances: Floats | None = None
    specificity: Floats | None = None


def stretch(lengths: Array, wanted: Any) -> Array:
    """The factors that bring predictions of these lengths to the `wanted` one, within a limit.

    A regression draws an item toward the mean when it is unsure, and such an item would be in
    nobody's list. The limit leaves an item with hardly any known content near the mean.
    """
    factors: Array = (wanted / (lengths + EPSILON)).clip(max=MAX_STRETCH)
    return factors


class NewItems:
    """What a bundle can say about items that it was not trained on."""

    def __init__(self, bundle: Bundle) -> None:
        self._scorer, self._n_trained = bundle.scorer, bundle.scorer.n_items
        self._regression = bundle.part("fact_regression", FactRegression)
        if (specificity := self._regression.specificity) is None:
            self.content, self._least_norm = bundle.part("content", Content), LEAST_NORM
        else:
            self.content = Content.of_format_1(bundle.graph, self._n_trained, specificity)
            self._least_norm = EPSILON
        self._kept_effect = lru_cache(KEPT_EFFECTS)(self._effect)

    def features(
        self, nodes: Iterable[int], title: str | None = None, description: str | None = None
    ) -> Features:
        """The content vector of an item with these texts, whose facts have these tails."""
        counts = dict.fromkeys(nodes, 1.0)
        if self.content.has_text:
            counts |= token_counts(title, description)
        keys = np.array(ordered := sorted(counts), np.int64)
        values = self.weights(keys) * [counts[key] for key in ordered]
        values /= max(math.hypot(*values), self._least_norm)
        return Features(keys[values > 0], values[values > 0].astype(np.float32))

    def weights(self, keys: Ints) -> Floats:
        """Each feature's weight. If no trained item has it, a token is rare and a fact is 0."""
        places = self.content.places(keys)
        weights = np.where(keys < 0, math.log1p(self._n_trained), 0)
        weights[places >= 0] = self.content.weights.take(places[places >= 0])
        return weights

    def word_links(self, features: Features) -> tuple[Ints, Floats]:
        """The trained items nearest to an item by their words, and the cosines of the words."""
        if not len((words := features.words).keys):
            return np.zeros(0, np.int64), np.zeros(0, np.float32)
        cosines = self.content.cosines(words, self._n_trained)
        [near] = cosines.nonzero()
        places, values = top_k(cosines.take(near) / self._word_norms.take(near), N_LINKS)
        return near.take(places), values / math.hypot(*words.values)

    @cached_property
    def _word_norms(self) -> Floats:
        return self.content.word_norms(self._n_trained)

    def vectors(self, items: Sequence[Features]) -> ItemVectors:
        """One row for each item. It is the same to the last bit whatever the others, so that
        replicas agree."""
        regression, content, tables = self._regression, self.content, self._scorer.tables
        rows = np.zeros((len(items), len(regression.mean)), np.float32)
        users_of = defaultdict(list)
        for row, (keys, values) in zip(rows, items, strict=True):
            for place, value in zip(content.places(keys).tolist(), values, strict=True):
                users_of[place].append((row, value))
        for place in sorted(users_of.keys() - {-1}) if len(regression.coefficients) else ():
            is_common = content.offsets[place + 1] - content.offsets[place] >= LEAST_KEPT_ROWS
            effect = (self._kept_effect if is_common else self._effect)(place)
            for row, value in users_of[place]:
                row += value * effect
        if regression.distances is not None and tables.blocks_width:
            blocks = rows[:, : tables.blocks_width]
            factors = stretch(tables.block_norms(blocks), regression.distances)
            blocks *= factors.repeat(tables.widths, axis=1)
        rows += regression.mean
        width = self._scorer.blend.width
        return ItemVectors(
            np.ascontiguousarray(rows[:, :width]),
            np.ascontiguousarray(rows[:, width:]),
            np.tile(regression.tried_scales[: len(tables.widths)], (len(items), 1)),
        )

    def _effect(self, place: int) -> Floats:
        """What one feature adds to a vector, for each unit of its value."""
        content, bits = self.content, self._regression.coefficients.view(np.uint16)
        total, last = np.zeros(bits.shape[1], np.float32), content.offsets[place + 1]
        for start in range(content.offsets[place], last, ROWS_PER_CHUNK):
            own = slice(start, min(start + ROWS_PER_CHUNK, last))
            rows = _WIDENED.take(bits.take(content.items[own], axis=0), mode="wrap")
            rows *= content.values[own, None]
            total += np.add.reduce(rows)
        return total
