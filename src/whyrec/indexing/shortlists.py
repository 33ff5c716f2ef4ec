"""For each item, the others whose score it raises most."""

import math
from collections.abc import Sequence

import numpy as np

from whyrec.arrays import Floats
from whyrec.history import History
from whyrec.score.formula import LengthWeights, blocks_of_kind
from whyrec.score.ranking import Ranked, top_k
from whyrec.score.scoring import Query, Scorer
from whyrec.search.indices import Indices
from whyrec.search.shortlists import TopItems

LENGTH = 128
BATCH = 512
POPULARITY_SHARE = 0.4
"""Popularity counts once in a score, and an item may be on several of a user's shortlists."""
BASELINE = 0.8
"""Scores count from this far between the mean item's and the last listed: unlisted ones' level."""


def build_shortlists(indices: Indices, histories: Sequence[History]) -> TopItems:
    """The shortlist of every trained item, best first.

    What an item adds to a score depends on the rest of the history, so it is taken to be in a
    history that is typical of `histories`.
    """
    scorer, hidden = indices.bundle.scorer, indices.bundle.hidden
    vectors, n_items = scorer.vectors, scorer.n_items
    length = int(np.median([max(len(history), 1) for history in histories]))
    gains, popularity = _typical_factors(scorer, histories, length)
    mean_embedding = vectors.item_embeddings.mean(axis=0)
    lists = TopItems(np.zeros((n_items, LENGTH), np.int32), np.zeros((n_items, LENGTH), np.float32))
    for start in range(0, n_items, BATCH):
        items = range(start, min(start + BATCH, n_items))
        rows = vectors.history[start : items.stop] * gains
        users = np.hstack([rows, np.tile(popularity, (len(rows), 1))])
        results = indices.item_index.search(users, min(2 * LENGTH, n_items))[1]
        batch = scorer.batch([History.of([item]) for item in items])
        batch.n_met[:] = length
        queries = scorer.queries_with(batch, users)
        for item, query, found in zip(items, queries, results, strict=True):
            raised = _most_raised(scorer, query, 3 * LENGTH).items
            others = np.union1d(found[found >= 0], raised)
            others = others[(others != item) & ~hidden[others]]
            best, scores = top_k(scorer.scores(query, others), LENGTH)
            if len(best):
                lists.items[item, : len(best)] = others[best]
                for_being_listed = (1 - BASELINE) * abs(scores[-1] - query.vector @ mean_embedding)
                lists.scores[item, : len(best)] = scores - scores[-1] + for_being_listed
    return lists


def term_shortlists(scorer: Scorer) -> TopItems:
    """Shortlists by the terms alone, for a catalogue whose item index is exact.

    Its lists need none. An audience does, because the user index knows nothing of the terms.
    """
    shape = scorer.n_items, LENGTH * len(scorer.terms)
    lists = TopItems(np.zeros(shape, np.int32), np.zeros(shape, np.float32))
    for start in range(0, scorer.n_items if scorer.terms else 0, BATCH):
        items = range(start, min(start + BATCH, scorer.n_items))
        queries = scorer.queries([History.of([item]) for item in items])
        for item, query in zip(items, queries, strict=True):
            raised, amounts = _most_raised(scorer, query, LENGTH)
            lists.items[item, : len(raised)], lists.scores[item, : len(raised)] = raised, amounts
    return lists


def _most_raised(scorer: Scorer, query: Query, count: int) -> Ranked:
    """Up to `count` of the items that each term raises most, in no order. An item may repeat."""
    found = [Ranked(np.zeros(0, np.intp), np.zeros(0, np.float32))]
    for name, term in scorer.terms.items():
        [(items, amounts)] = term.raised([query.states[name]])
        best = np.argpartition(amounts, -count)[-count:] if len(items) > count else slice(None)
        found.append(Ranked(items[best], amounts[best]))
    return Ranked(*map(np.concatenate, zip(*found, strict=True)))


def _typical_factors(
    scorer: Scorer, histories: Sequence[History], length: int
) -> tuple[Floats, Floats]:
    """The factor for each history column, and the popularity weights, at this history length.

    Both are per unit of `1 / sqrt(length)`, by which every part but popularity shrinks.
    """
    tables, n_met = scorer.tables, np.array([length])
    lengths = np.array([max(len(history), 1) for history in histories])
    sums = np.array([tables.history.take(history.items).sum(axis=0) for history in histories])
    norms = np.median(tables.block_norms(sums) / np.sqrt(lengths)[:, None], axis=0)
    [weights] = blocks_of_kind(scorer.blend, "history")[1].at(n_met)
    weights = weights + blocks_of_kind(scorer.blend, "sequence")[1].at(n_met)[0]
    [popularity] = LengthWeights(list(scorer.blend.popularity.values())).at(n_met)
    gains = np.repeat(weights / norms, tables.widths)
    return gains.astype(np.float32), popularity * (math.sqrt(length) * POPULARITY_SHARE)
