"""The order of a history: how far back each entry is, and which entries are the current session.

Order is read from times alone. Entries with equal times, such as the lines of one basket, share a
place. Undated entries share the earliest place, so a history with no times is an unordered set.
"""

import numpy as np

from whyrec.arrays import Floats, Ints
from whyrec.feedback import AUTHORITIES, KINDS, Authority, Kind
from whyrec.history import History

SESSION_GAP_SECONDS = 1800
"""A longer pause between two events starts a new session."""
STEP_FACTOR, LEAST_FACTOR = 0.5, 0.1
"""Within the session, each step back multiplies a weight by the first, down toward the second."""
EARLIER_WEIGHT = 0.5
"""The length to which the weights of everything before the session are cut, taken as a vector."""
_IS_BROWSING = np.equal(KINDS, Kind.LIKE) & np.equal(AUTHORITIES, Authority.IMPLICIT)
"""By event type: views, clicks and additions to a cart."""


def steps_back(owners: Ints, times: Floats) -> Ints:
    """For each entry, how many entries of the same owner are later. The latest gets 0."""
    ages = -np.fmax(times, -np.inf)
    order = np.lexsort((ages, owners))
    owners, ages, places = owners[order], ages[order], np.arange(len(order))
    is_first, is_new = np.ones((2, len(order)), bool)
    is_first[1:] = owners[1:] != owners[:-1]
    is_new[1:] = is_first[1:] | (ages[1:] != ages[:-1])
    steps = np.empty_like(places)
    steps[order] = np.maximum.accumulate(places * is_new) - np.maximum.accumulate(places * is_first)
    return steps


def times_with_revisits(history: History, since: float) -> Floats:
    """Each entry's time or, if the user went back to a liked item after `since`, the time of that.

    A purchase stays the entry for its item however often the item is viewed again. Those views
    still show what the current session is about.
    """
    if history.activity is None or not len(history):
        return history.times
    items, types, times = history.activity
    [views] = (_IS_BROWSING.take(types) & (times > since)).nonzero()
    if not len(views):
        return history.times
    items = items.take(views)
    entries = np.minimum(history.items.searchsorted(items), len(history) - 1)
    is_liked = (history.items[entries] == items) & (history.kinds[entries] == Kind.LIKE.value)
    latest = history.times.copy()
    np.fmax.at(latest, entries[is_liked], times[views[is_liked]])
    return latest


def with_session_first(weights: Floats, times: Floats, kinds: Ints, since: float) -> Floats:
    """One history's weights, changed so that its current session counts most.

    The session is the latest run of likes with no long pause in it. It is current if it ends after
    `since`, the latest time that training saw. Otherwise the weights come back as they are.
    """
    is_like = kinds == Kind.LIKE.value
    if not (is_like & (times > since)).any():
        return weights
    moments = np.unique(times[is_like & ~np.isnan(times)])
    [pauses] = (np.diff(moments) > SESSION_GAP_SECONDS).nonzero()
    moments = moments[pauses[-1] + 1 if len(pauses) else 0 :]
    is_current = times >= moments[0]
    n_later = len(moments) - moments.searchsorted(times[is_current], "right")
    factors = np.empty_like(weights)
    factors[is_current] = LEAST_FACTOR + (1 - LEAST_FACTOR) * STEP_FACTOR**n_later
    earlier = float(np.linalg.norm(weights[is_like > is_current]))
    most = EARLIER_WEIGHT * float(weights[is_current & is_like].max())
    factors[~is_current] = most / earlier if earlier > most else 1
    changed: Floats = weights * factors
    return changed
