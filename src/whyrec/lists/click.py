"""Click probability: a logistic fit over the served score's parts and ripple attention.

Here the candidate is the query of the user's ripples, which no index can do.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from whyrec.arrays import Flags, Floats, Ints
from whyrec.feedback import Kind
from whyrec.history import History
from whyrec.score.ripples import RippleGraph, responses, ripple_sets
from whyrec.score.scoring import Scorer
from whyrec.storage.bundle import Bundle


@dataclass(frozen=True)
class RippleModel:
    """A `RippleGraph` with `nodes: [n_nodes, d]`, `matrices: [n_relations, d, d]`, and fixed
    `draws: [1 + n_hops, set_size]` so that one history always gets one answer."""

    offsets: Ints
    tails: Ints
    relations: Ints
    nodes: Floats
    matrices: Floats
    draws: Floats


@dataclass(frozen=True)
class Calibration:
    """One weight per column of `click_features`."""

    weights: Floats
    relative: Flags
    """True when the negatives were sampled, so that only the order of probabilities holds."""


@dataclass(frozen=True)
class _Memory:
    keys: Floats
    values: Floats
    alive: Flags

    def match(self, queries: Floats) -> Floats:
        return queries @ self.keys.T

    def mix(self, attention: Floats) -> Floats:
        return attention @ self.values


def ripple_logits(model: RippleModel, history: History, items: Ints, n_trained: int) -> Floats:
    """`(o_1 + ... + o_H) . v` for each candidate v; zero where there is no seed or no embedding."""
    likes = history.items[(history.kinds == Kind.LIKE.value) & (history.items < n_trained)]
    if not len(likes):
        return np.zeros(len(items), np.float32)
    seeds = np.sort(likes)[(model.draws[0] * len(likes)).astype(np.intp) % len(likes)]
    graph = RippleGraph(model.offsets, model.tails, model.relations)
    memories = [
        _Memory(
            np.matvec(model.matrices[model.relations[hop.edges]], model.nodes[hop.heads]),
            model.nodes[model.tails[hop.edges]],
            hop.alive,
        )
        for hop in ripple_sets(graph, seeds, model.draws[1:])
    ]
    candidates = model.nodes.take(items, axis=0, mode="clip") * (items < n_trained)[:, None]
    logits: Floats = np.vecdot(sum(responses(candidates, memories)), candidates)
    return logits


def click_features(
    scorer: Scorer, ripples: RippleModel | None, history: History, items: Ints
) -> Floats:
    """The inputs of the click model, `[n_items, n_features]`.

    The columns are the ripple logit, a constant, each block's score, the sum of the terms, the
    popularity columns, and the log counts of the history's likes and of its other entries.
    """
    query, embeddings = scorer.query(history), scorer.item_embeddings.take(items)
    width = scorer.tables.blocks_width
    [terms] = scorer.term_scores([query], [items])
    ones = np.ones(len(items), np.float32)
    n_liked = np.count_nonzero(history.kinds == Kind.LIKE.value)
    n_trained = len(scorer.vectors.item_embeddings)
    return np.column_stack(
        [
            0 * ones if ripples is None else ripple_logits(ripples, history, items, n_trained),
            ones,
            scorer.tables.block_sums(embeddings[:, :width] * query.vector[:width]),
            np.arcsinh(10 * terms),
            embeddings[:, width:],
            ones * np.log1p(n_liked),
            ones * np.log1p(len(history) - n_liked),
        ]
    )


def sigmoid(logits: Floats) -> Floats:
    """The logistic function, safe from overflow."""
    probabilities: Floats = np.exp(-np.logaddexp(0, -logits))
    return probabilities


def click_probabilities(bundle: Bundle, scorer: Scorer, history: History, items: Ints) -> Floats:
    """The chance that the user with this history clicks each of `items`."""
    ripples, calibration = _parts(bundle)
    return sigmoid(click_features(scorer, ripples, history, items) @ calibration.weights)


def is_relative(bundle: Bundle) -> bool:
    """Whether the bundle's probabilities only order the items, and are not click rates."""
    return bool(_parts(bundle)[1].relative)


@lru_cache(maxsize=1)
def _parts(bundle: Bundle) -> tuple[RippleModel | None, Calibration]:
    ripples = bundle.part("ripples", RippleModel) if bundle.has_part("ripples") else None
    return ripples, bundle.part("calibration", Calibration)
