"""The buy-again score: which of a user's own items they are likely to want now.

    score(i) = habit(user, i)  +  item_scores[i]  +  model_weight * the user's usual score for i

`habit` is linear in the features of `habits_of`: how often and how lately the user had the item.
`item_scores` holds how often people have the item again, and how much it is in demand lately.
`whyrec.training.placements.again` fits all three.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from whyrec.arrays import Floats, Ints
from whyrec.feedback import Events, Fate, Kind, fates

DAY_SECONDS = 86_400
VISITS_HALF_LIFE = 3
DEFAULT_WEIGHTS = np.array([1.0, -0.1, -0.1, 0, 0, 0], np.float32)
"""For data with too few repeats to learn from: the most often had first, and then the latest."""


@dataclass(frozen=True)
class AgainModel:
    """weights: `[n_features]`. item_scores: `[n_items]`. The others are single numbers.

    `latest` is the time of the last trained event. It is the clock, until the user has a later one.
    """

    weights: Floats
    item_scores: Floats
    model_weight: Floats
    latest: Floats
    half_life_seconds: Floats


class Habits(NamedTuple):
    """One row for each user and item, sorted by user."""

    users: Ints
    items: Ints
    n_times: Ints
    """On how many different days the user had the item. Each undated event counts as one."""
    n_chances: Ints
    """How many visits the user has made since they first had the item."""
    features: Floats


def standing_likes(events: Events) -> Events:
    """The likes, purchases and views among these events that no undo or return took back."""
    return events[(fates(events) == Fate.STANDS.value) & (events.kinds == Kind.LIKE.value)]


def habits_of(likes: Events, now: float, half_life_seconds: float) -> Habits:
    """Summarise `standing_likes` of any number of users, as they stand at the time `now`.

    A *visit* is a day on which a user did anything. The features are the logarithms of: the summed
    strength, the visits and the days since the last time, the visits since the first time, and the
    strength faded by visits and by time.
    """
    if not len(likes):
        none = np.zeros(0, np.intp)
        return Habits(none, none, none, none, np.zeros((0, len(DEFAULT_WEIGHTS))))
    is_dated = ~np.isnan(likes.times)
    days = np.where(is_dated, likes.times // DAY_SECONDS, -np.inf)
    order = np.lexsort((days, likes.users))
    is_new_user = np.diff(likes.users[order], prepend=-1) != 0
    visits = np.cumsum(is_new_user | np.append(True, days[order][1:] != days[order][:-1]))
    last_visits = np.maximum.reduceat(visits, np.flatnonzero(is_new_user))
    visits_ago = np.empty(len(likes), np.intp)
    visits_ago[order] = last_visits[np.cumsum(is_new_user) - 1] - visits

    # Of one day's events on an item, the strongest stands for all.
    rows = np.lexsort((-likes.strengths, visits_ago, likes.pairs))
    is_new_pair = np.diff(likes.pairs[rows], prepend=-1) != 0
    is_kept = is_new_pair | (np.diff(visits_ago[rows], prepend=-1) != 0) | ~is_dated[rows]
    rows, starts = rows[is_kept], np.flatnonzero(is_new_pair[is_kept])
    strengths, visits_ago = likes.strengths[rows], visits_ago[rows]
    ages = np.fmax(now - likes.times[rows], 0)
    ages[~is_dated[rows]] = ages.max()
    n_chances = np.maximum.reduceat(visits_ago, starts)
    amounts = [
        np.add.reduceat(strengths, starts) + 1e-3,
        visits_ago[starts] + 1,
        ages[starts] / DAY_SECONDS + 1,
        n_chances + 1,
        np.add.reduceat(strengths * np.exp2(-visits_ago / VISITS_HALF_LIFE), starts) + 0.05,
        np.add.reduceat(strengths * np.exp2(-ages / half_life_seconds), starts) + 0.02,
    ]
    n_times, firsts = np.diff(starts, append=len(rows)), rows[starts]
    features = np.log(np.column_stack(amounts))
    return Habits(likes.users[firsts], likes.items[firsts], n_times, n_chances, features)
