"""One row per user and item, by the rule in `whyrec.feedback`."""

import numpy as np

from whyrec.arrays import Flags, Ints
from whyrec.feedback import winning_events
from whyrec.training.dataset import Interactions


def is_repeated(pairs: Ints) -> Flags:
    """Which values of a sorted array occur more than once."""
    is_repeated = np.zeros(len(pairs), dtype=bool)
    is_repeated[1:] = pairs[1:] == pairs[:-1]
    is_repeated[:-1] |= is_repeated[1:]
    return is_repeated


def merged(events: Interactions) -> Interactions:
    """The event that counts for each pair. `events` must be sorted by user and then by item."""
    pairs = events.pairs
    counts = ~is_repeated(pairs)
    if counts.all():
        return events
    positions = np.flatnonzero(~counts)
    rivals = events[positions]
    winners = winning_events(pairs[positions], rivals.types, rivals.times, rivals.strengths)
    counts[positions[winners]] = True
    return events[counts]
