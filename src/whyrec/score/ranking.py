"""Exact top-k lists: the reference that evaluation uses and that every index is checked against."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

from whyrec.arrays import Flags, Floats, Ints
from whyrec.feedback import EventType, Kind
from whyrec.history import History
from whyrec.score.scoring import Scorer

SCORES_PER_BATCH = 2**23
FEW_SCORES = 300
"""Sorting this many is quicker than selecting among them first."""


class Ranked(NamedTuple):
    """Item indices, and the score of each."""

    items: Ints
    scores: Floats


def top_k(scores: Floats, k: int) -> Ranked:
    """The k best finite scores, best first. Ties go to the lower index, so pages never overlap."""
    if len(scores) <= FEW_SCORES:
        best = (-scores).argsort(kind="stable")[:k]
        if len(best) and not scores.item(best[-1]) > -np.inf:
            best = best[scores.take(best) > -np.inf]
        return Ranked(best, scores.take(best))
    cut = np.finfo(scores.dtype).min
    if len(scores) >= 16 * k:
        # The k-th best of some groups' maxima is a cheap lower bound for the k-th best score.
        maxima = scores[: len(scores) // 16 * 16].reshape(16, -1).max(axis=0)
        cut = max(cut, np.partition(maxima, -k)[-k])
    near = np.flatnonzero(scores >= cut)
    best = near[np.argsort(-scores[near], kind="stable")[:k]]
    return Ranked(best, scores[best])


def seen_items(history: History, repeats: bool) -> Ints:
    """The items that a history keeps out of its own list. With `repeats`, only unwanted ones."""
    seen = history.items
    if repeats:
        is_unwanted = history.kinds == Kind.DISLIKE.value
        if history.recorded_types is not None:
            is_unwanted |= history.recorded_types == EventType.SKIP.value
        seen = seen[is_unwanted]
    return np.union1d(seen, history.withheld) if len(history.withheld) else seen


def rank_exactly(
    scorer: Scorer, histories: Iterable[History], k: int, hidden: Flags | None = None
) -> Iterator[Ranked]:
    """Each history's top k, with its seen items and the hidden ones left out."""
    remaining = iter(histories)
    left_out = np.flatnonzero([] if hidden is None else hidden)
    while batch := list(islice(remaining, min(512, SCORES_PER_BATCH // scorer.n_items + 1))):
        scores = scorer.all_scores(scorer.queries(batch))
        scores[:, left_out] = -np.inf
        for row, history in zip(scores, batch, strict=True):
            row[seen_items(history, scorer.blend.repeats)] = -np.inf
            yield top_k(row, k)


def rounding_margin(scores: Floats) -> float:
    """More than two ways of adding up one of these scores can differ by."""
    return 1e-4 * float(np.abs(scores).max(initial=0)) + 1e-12
