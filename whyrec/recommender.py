"""Finished lists: the score, with a caller's options and the live catalogue applied."""

from collections.abc import Collection, Sequence

import numpy as np

from whyrec.catalogue import Catalogue
from whyrec.history import History
from whyrec.options import ListOptions
from whyrec.ranking import Ranked, seen_items, top_k

__all__ = ["ListOptions", "Recommender"]


class Recommender:
    def __init__(self, catalogue: Catalogue) -> None:
        self.catalogue = catalogue

    def warm_up(self) -> None:
        """Load everything that the first request would wait for."""
        self.catalogue.index("")

    def check(self, options: ListOptions) -> None:
        """Raise the RequestError that a list with these options would raise."""

    def stored(self, user_index: int, options: ListOptions) -> Ranked | None:
        """The list of a trained user with no new feedback, or None if it takes a search."""
        return None

    def recommend(self, history: History, options: ListOptions) -> Ranked:
        return self.recommend_many([(history, options)])[0]

    def recommend_many(self, requests: Sequence[tuple[History, ListOptions]]) -> list[Ranked]:
        scorer, lists = self.catalogue.scorer, []
        for history, options in requests:
            scores = scorer.all_scores([scorer.query(history)])[0]
            scores[self.catalogue.hidden] = -np.inf
            scores[seen_items(history, scorer.blend.repeats or options.include_seen)] = -np.inf
            scores[
                [i for i in map(self.catalogue.index, options.exclude) if i is not None]
            ] = -np.inf
            items, best = top_k(scores, options.depth)
            lists.append(Ranked(items[options.offset :], best[options.offset :]))
        return lists

    def similar(self, item: int, options: ListOptions) -> Ranked:
        return self.recommend(History.of([item]), options)

    def audience(self, item: int, k: int, deleted: Collection[str] = ()) -> Ranked:
        """The trained users with the highest score for an item that they have not met."""
        bundle, scorer = self.catalogue.bundle, self.catalogue.scorer
        scores = np.full(len(bundle.users), -np.inf, np.float32)
        for user, user_id in enumerate(bundle.users.ids):
            history = bundle.histories[user]
            if user_id not in deleted and item not in history.items:
                scores[user] = scorer.scores(scorer.query(history), np.array([item]))[0]
        return top_k(scores, k)

    def why_empty(self, history: History, options: ListOptions) -> str:
        return "No item is left to recommend."
