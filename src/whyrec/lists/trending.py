"""Live trends, for the items of one snapshot of the catalogue."""

import numpy as np

from whyrec.arrays import Floats, Ints
from whyrec.history import History
from whyrec.items.catalogue import Catalogue
from whyrec.lists.arranging import Source
from whyrec.live.trends import LiveTrends
from whyrec.score.ranking import Ranked, top_k
from whyrec.score.trends import last_time

NO_TREND = 1e-3
"""Added to every strength, so that a trend which has faded gives way to all-time popularity."""


class Trending:
    """Puts the counts, which know items by id, in terms of a catalogue's item indices."""

    def __init__(self, catalogue: Catalogue, trends: LiveTrends) -> None:
        self._catalogue, self._trends, self.is_weighed = catalogue, trends, trends.is_weighed

    def shares(self, history: History) -> Floats:
        """Every item's `trending` share for a history. It is never below zero."""
        if not self.is_weighed:
            return np.zeros(len(self._catalogue), np.float32)
        ids, _ = self._catalogue.ids_and_titles(history.items.tolist())
        return self._by_index(*self._trends.shares(list(ids), last_time(history)))

    def strengths(self) -> Floats:
        """How strong every item's trend is now, for everybody alike."""
        return self._by_index(*self._trends.strengths())

    def scores(self, strengths: Floats) -> Floats:
        """The scores of `/trending`: the log of the strength, with popularity to break ties."""
        likes = np.diff(self._catalogue.bundle.likers.offsets)
        popularity = np.pad(likes / (likes.max() + 1), (0, len(strengths) - len(likes)))
        scores: Floats = np.log1p(strengths / NO_TREND + popularity, dtype=np.float32)
        return scores

    def _by_index(self, ids: list[str], values: Floats) -> Floats:
        dense = np.zeros(len(self._catalogue) + 1, np.float32)
        indices = map(self._catalogue.index, ids)
        dense[[-1 if index is None else index for index in indices]] = values
        return dense[:-1]


def with_shares(source: Source, shares: Floats) -> Source:
    """A source whose scores have these shares added, of which few are above zero."""

    def score(items: Ints | None) -> Floats:
        return source.score(items) + (shares if items is None else shares[items])

    def merged(head: Ranked, is_whole: bool) -> tuple[Ranked, bool]:
        """No share is negative, so no item outside the head and without one can get in."""
        raised = np.flatnonzero(shares)
        plain = head.items[shares[head.items] == 0]
        items = np.concatenate([plain, raised])
        scores = np.concatenate([head.scores[shares[head.items] == 0], score(raised)])
        is_sure = scores >= (-np.inf if is_whole else head.scores.min())
        best = top_k(np.where(is_sure, scores, -np.inf), len(items))
        return Ranked(items[best.items], best.scores), is_whole

    return source._replace(score=score, heads=(merged(*head) for head in source.heads))
