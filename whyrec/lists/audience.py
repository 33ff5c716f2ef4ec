"""The users most likely to want an item."""

from collections.abc import Collection

import numpy as np

from whyrec.arrays import Flags, Ints, spans
from whyrec.score.ranking import Ranked, seen_items, top_k
from whyrec.score.scoring import Scorer
from whyrec.search import Search, highest


def find_audience(
    search: Search, scorer: Scorer, item: int, k: int, deleted: Collection[str]
) -> Ranked:
    """Users, as indices, with their exact scores, by the histories that the model learned from."""
    bundle = search.bundle
    is_barred = barred_users(search, item)
    is_barred[[user for user in map(bundle.users.index, deleted) if user is not None]] = True
    if search.report is None or search.user_index is None:
        users: Ints = np.flatnonzero(~is_barred)
    else:
        count = search.report.audience_candidates + 3 * k
        users = audience_candidates(search, scorer, item, count, is_barred)
    only = np.array([item])
    scores = [
        scorer.scores(scorer.query(bundle.histories[user]), only)[0] for user in users.tolist()
    ]
    best = top_k(np.array(scores, np.float32), k)
    return Ranked(users[best.items], best.scores)


def barred_users(search: Search, item: int) -> Flags:
    """Those whose own list would leave the item out."""
    histories, repeats = search.bundle.histories, search.bundle.manifest.blend.repeats
    is_barred = np.zeros(len(histories), bool)
    entries = np.flatnonzero(histories.items == item)
    users = np.searchsorted(histories.offsets, entries, side="right") - 1
    is_barred[users] = not repeats or [item in seen_items(histories[u], repeats) for u in users]
    return is_barred


def audience_candidates(
    search: Search, scorer: Scorer, item: int, count: int, is_barred: Flags
) -> Ints:
    """The best `count` by the user index, and as many by the shortlists of what they liked."""
    bundle = search.bundle
    depth = min(count + int(np.count_nonzero(is_barred)), len(is_barred))
    indexed = search.user_index.search(scorer.keys.take(np.array([item])), depth)[1][0]
    indexed = indexed[(indexed >= 0) & ~is_barred[indexed]][:count]

    lists = search.shortlists
    cells = np.flatnonzero(lists.items.ravel() == item)
    entries, owners = spans(bundle.likers.offsets, cells // max(lists.items.shape[1], 1))
    pulls = lists.scores.ravel()[cells][owners]
    totals = np.bincount(bundle.likers.users[entries], pulls, len(is_barred))
    lengths = np.maximum(np.diff(bundle.histories.offsets), 1)
    return np.union1d(indexed, highest(totals / np.sqrt(lengths) * ~is_barred, count))
