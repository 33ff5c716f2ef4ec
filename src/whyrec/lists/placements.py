"""Lists other than a user's top picks: what to have again, and what goes together."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from whyrec.arrays import Floats, Ints
from whyrec.feedback import Kind
from whyrec.history import History
from whyrec.items.catalogue import Catalogue
from whyrec.live.merge import event_log
from whyrec.score.again import DAY_SECONDS, DEFAULT_WEIGHTS, AgainModel, habits_of, standing_likes
from whyrec.score.together import TogetherModel, basket_scores


class Repeats(NamedTuple):
    """The items that a user may have again, with each one's score and how often they had it."""

    items: Ints
    scores: Floats
    n_times: Ints


class Placements:
    """The placements of one snapshot of the catalogue. It is safe to share between threads."""

    def __init__(self, catalogue: Catalogue) -> None:
        self._catalogue, self._bundle, self._scorer = catalogue, catalogue.bundle, catalogue.scorer

    def repeats(self, history: History) -> Repeats:
        """Score each item that the history likes, by how likely the user is to want it now."""
        events, user, model = history.events, history.user_index, self._again
        if events is None and user is not None:
            events = event_log(self._bundle).events(user, user + 1)
        if events is None:
            return Repeats(np.zeros(0, np.intp), np.zeros(0, np.float32), np.zeros(0, np.intp))
        likes = standing_likes(events)
        now = np.fmax.reduce(likes.times, initial=float(model.latest))
        habits = habits_of(likes, now, float(model.half_life_seconds))
        is_liked = np.isin(habits.items, history.items[history.kinds == Kind.LIKE.value])
        is_liked &= ~np.isin(habits.items, history.withheld)
        items = habits.items[is_liked]
        scores = habits.features[is_liked] @ model.weights + _padded(model.item_scores, items)
        if model.model_weight and len(items):
            scores += model.model_weight * self._scorer.scores(self._scorer.query(history), items)
        return Repeats(items, scores.astype(np.float32), habits.n_times[is_liked])

    def together(self, given: Sequence[int]) -> Floats:
        """Every item's score for going with the `given` ones, which themselves get minus infinity.

        Where the data had no baskets, this is the usual score for someone who liked those items.
        """
        items = np.array(given, np.intp)
        [scores] = self._scorer.all_scores([self._scorer.query(History.of(given))])
        if (model := self._together) is not None:
            scores += basket_scores(model.items, model.scores, items, len(scores))
            scores[: len(model.item_scores)] += model.item_scores
        scores[items] = -np.inf
        combined: Floats = scores
        return combined

    def companion(self, given: Sequence[int], item: int) -> int | None:
        """The given item that `item` most often shares a basket with, if there is one."""
        if (model := self._together) is None:
            return None
        rows = [row for row in given if row < len(model.items)]
        amounts = (model.scores[rows] * (model.items[rows] == item)).sum(axis=1)
        return rows[int(amounts.argmax())] if amounts.any() else None

    @cached_property
    def _again(self) -> AgainModel:
        if self._bundle.has_part("again"):
            return self._bundle.part("again", AgainModel)
        latest = np.fmax.reduce(self._bundle.histories.times, initial=0)
        numbers = map(np.array, (0, latest, 30 * DAY_SECONDS))
        return AgainModel(DEFAULT_WEIGHTS, np.zeros(0, np.float32), *numbers)

    @cached_property
    def _together(self) -> TogetherModel | None:
        has_baskets = self._bundle.has_part("together")
        return self._bundle.part("together", TogetherModel) if has_baskets else None


def _padded(values: Floats, items: Ints) -> Floats:
    """The items' values, and zero for an item that has none."""
    found = np.zeros(len(items), np.float32)
    found[items < len(values)] = values[items[items < len(values)]]
    return found
