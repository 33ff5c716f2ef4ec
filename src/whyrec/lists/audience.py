"""The users most likely to want an item."""

from collections.abc import Collection

import numpy as np

from whyrec.arrays import Flags, Ints, spans
from whyrec.score.ranking import Ranked, seen_items, top_k
from whyrec.score.scoring import Scorer
from whyrec.search.indices import Indices

USERS_PER_BATCH = 256


def find_audience(
    indices: Indices, scorer: Scorer, item: int, k: int, deleted: Collection[str]
) -> Ranked:
    """The k trained users, as indices, who score `item` highest, with their exact scores.

    Scores come from the histories that the model learned from. `deleted` users are left out.
    """
    bundle = indices.bundle
    is_barred = barred_users(indices, item)
    is_barred[[user for user in map(bundle.users.index, deleted) if user is not None]] = True
    if indices.report is None or indices.user_index is None:
        users: Ints = np.flatnonzero(~is_barred)
    else:
        count = indices.report.audience_candidates + 3 * k
        users = audience_candidates(indices, scorer, item, count, is_barred)
    scores, only = np.zeros(len(users), np.float32), np.array([item])
    for start in range(0, len(users), USERS_PER_BATCH):
        batch = slice(start, start + USERS_PER_BATCH)
        queries = scorer.queries([bundle.histories[user] for user in users[batch].tolist()])
        scores[batch] = np.concatenate(scorer.scores_of(queries, [only] * len(queries)))
    best = top_k(scores, k)
    return Ranked(users[best.items], best.scores)


def barred_users(indices: Indices, item: int) -> Flags:
    """A flag for each trained user whose own list would leave the item out."""
    histories, repeats = indices.bundle.histories, indices.bundle.manifest.blend.repeats
    is_barred = np.zeros(len(histories), bool)
    entries = np.flatnonzero(histories.items == item)
    users = np.searchsorted(histories.offsets, entries, side="right") - 1
    is_barred[users] = not repeats or [item in seen_items(histories[u], repeats) for u in users]
    if histories.withheld is not None and histories.withheld_offsets is not None:
        returns = np.flatnonzero(histories.withheld == item)
        is_barred[np.searchsorted(histories.withheld_offsets, returns, side="right") - 1] = True
    return is_barred


def audience_candidates(
    indices: Indices, scorer: Scorer, item: int, count: int, is_barred: Flags
) -> Ints:
    """The best `count` by the user index, and as many by the shortlists of what they liked."""
    bundle = indices.bundle
    depth = min(count + int(np.count_nonzero(is_barred)), len(is_barred))
    indexed = indices.user_index.search(scorer.item_embeddings.take(np.array([item])), depth)[1][0]
    indexed = indexed[(indexed >= 0) & ~is_barred[indexed]][:count]

    lists = indices.shortlists
    cells = np.flatnonzero(lists.items.ravel() == item)
    entries, owners = spans(bundle.likers.offsets, cells // max(lists.items.shape[1], 1))
    amounts = lists.scores.ravel()[cells][owners]
    totals = np.bincount(bundle.likers.users[entries], amounts, len(is_barred))
    listed, offsets = np.flatnonzero((totals > 0) > is_barred), bundle.histories.offsets
    strengths = totals[listed] / np.sqrt(offsets[listed + 1] - offsets[listed])
    return np.union1d(indexed, listed[top_k(strengths, count).items])
