"""Fits the bought-together score of `whyrec.score.together`, by replaying the end of the log."""

from typing import NamedTuple

import numpy as np
import torch

from whyrec.arrays import Floats, Ints, offsets_of
from whyrec.feedback import Events
from whyrec.history import History
from whyrec.score.parts.neighbours import NeighbourTable
from whyrec.score.ranking import top_k
from whyrec.score.together import TogetherModel, basket_scores
from whyrec.training.coordinate_search import coordinate_search
from whyrec.training.evaluation.metrics import ndcg
from whyrec.training.learning.loop import seed_torch
from whyrec.training.parts.neighbours import nearest
from whyrec.training.placements.replay import LEAST_EXAMPLES, Replay
from whyrec.training.tensors.sparse import Edges

LEAST_SHARE_IN_BASKETS = 0.3
N_NEIGHBOURS = 100
MOST_BASKETS = 800
N_CANDIDATES = 100
GIVEN_SIZES = (1, 3)
HALF_LIFE_WINDOWS = 2
START = {"baskets": 4.0, "rise": 0.0}
GRID = {"baskets": [1.0, 2.0, 4.0, 8.0, 16.0], "rise": [0.0, 0.3, 0.7]}


class Baskets(NamedTuple):
    """One entry for each basket and item, sorted by basket."""

    baskets: Ints
    items: Ints
    times: Floats


def baskets_of(likes: Events) -> Baskets:
    """A basket is a session or, with none, one user's events at one moment.

    Baskets of a single item are left out.
    """
    likes = likes[(likes.sessions != 0) | ~np.isnan(likes.times)]
    keys = np.where(likes.sessions != 0, likes.sessions, likes.times.copy().view(np.uint64))
    order = np.lexsort((likes.items, keys, likes.users))
    items, keys = likes.items[order], keys[order]
    is_first = np.diff(likes.users[order], prepend=-1) != 0
    is_first[1:] |= keys[1:] != keys[:-1]
    is_kept = is_first | (np.diff(items, prepend=-1) != 0)
    baskets = np.cumsum(is_first) - 1
    is_kept &= np.bincount(baskets, is_kept)[baskets] > 1
    return Baskets(np.cumsum(is_first[is_kept]) - 1, items[is_kept], likes.times[order][is_kept])


def fit_together(replay: Replay) -> TogetherModel | None:
    """The fitted score, or None if too few of the events are in baskets."""
    baskets = baskets_of(replay.likes)
    if len(baskets.items) <= LEAST_SHARE_IN_BASKETS * replay.n_pairs:
        return None
    weights, table = _choose_weights(replay), _table(replay, baskets, replay.latest)
    return TogetherModel(
        table.items,
        table.scores * np.float32(weights["baskets"]),
        _rise(replay, baskets, replay.latest) * np.float32(weights["rise"]),
    )


def _table(replay: Replay, baskets: Baskets, now: float) -> NeighbourTable:
    """Each item's most frequent companions, with recent baskets counting most.

    It is scaled so that a typical item's best companion scores 1.
    """
    rows, items = (torch.as_tensor(column.astype(np.int64)) for column in baskets[:2])
    edges = Edges(rows, items, int(rows[-1]) + 1, replay.scorer.n_items)
    weights = np.sqrt(0.02 + replay.faded(baskets.times, now, HALF_LIFE_WINDOWS), dtype=np.float32)
    seed_torch(0)
    table = nearest(edges, torch.as_tensor(weights), N_NEIGHBOURS, (0.5, 0.5, 0.3))
    typical = table.scores.max(axis=1)[baskets.items].mean()
    return NeighbourTable(table.items, table.scores / max(typical, 1e-9))


def _rise(replay: Replay, baskets: Baskets, now: float) -> Floats:
    """How far each item's demand of late is above its longer-term demand, against the median."""
    rise = replay.demand(baskets.items, baskets.times, now) @ [1, -1]
    has_baskets = np.bincount(baskets.items, minlength=len(rise)) > 0
    centred: Floats = ((rise - np.median(rise[baskets.items])) * has_baskets).astype(np.float32)
    return centred


def _choose_weights(replay: Replay) -> dict[str, float]:
    """The weights that best find the rest of each later basket from a part of it, by NDCG."""
    earlier, later, scorer = baskets_of(replay.earlier), baskets_of(replay.later), replay.scorer
    if not len(earlier.items) or later.baskets.max(initial=0) < LEAST_EXAMPLES:
        return START
    table, rise = _table(replay, earlier, replay.cut), _rise(replay, earlier, replay.cut)
    rng, offsets = np.random.default_rng(0), offsets_of(later.baskets, later.baskets[-1] + 1)
    features, is_target, n_targets = [], [], []
    for basket in rng.permutation(len(offsets) - 1)[:MOST_BASKETS].tolist():
        items = rng.permutation(later.items[offsets[basket] : offsets[basket + 1]])
        for size in (size for size in GIVEN_SIZES if size < len(items)):
            given, rest = items[:size], items[size:]
            in_baskets = basket_scores(table.items, table.scores, given, scorer.n_items)
            pool = top_k(in_baskets, N_CANDIDATES).items
            usual = scorer.scores(scorer.query(History.of(given.tolist())), pool)
            usual[np.isin(pool, given)] = -np.inf
            features.append([usual, in_baskets[pool], rise[pool]])
            is_target.append(np.isin(pool, rest))
            n_targets.append(len(rest))
    usual, in_baskets, rises = np.array(features).transpose(1, 0, 2)

    def quality(weights: dict[str, float]) -> float:
        scores = usual + weights["baskets"] * in_baskets + weights["rise"] * rises
        hits = np.take_along_axis(np.array(is_target), np.argsort(-scores)[:, :10], axis=1)
        return float(ndcg(hits, np.array(n_targets)).mean())

    return coordinate_search(START, GRID, quality, least_gain=1.01)
