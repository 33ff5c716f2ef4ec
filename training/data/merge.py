"""One row per user and item, by the rule in `whyrec.feedback`."""

import numpy as np
import polars as pl

from whyrec.arrays import Flags, Ints
from whyrec.feedback import winning_events
from whyrec.training.dataset import Interactions


def _is_repeated(pairs: Ints) -> Flags:
    is_repeated = np.zeros(len(pairs), dtype=bool)
    is_repeated[1:] = pairs[1:] == pairs[:-1]
    is_repeated[:-1] |= is_repeated[1:]
    return is_repeated


def in_pair_order(events: Interactions) -> Interactions:
    """The events by user and then by item, with a pair's own in an order that is also fixed."""
    pairs = events.pairs
    order = pl.Series(pairs).arg_sort().to_numpy(writable=True)
    places = np.flatnonzero(_is_repeated(pairs[order]))
    rows = order[places]
    keys = (events.strengths, events.authorities, events.kinds, events.times, pairs)
    order[places] = rows[np.lexsort([key[rows] for key in keys])]
    return events[order]


def merged(events: Interactions) -> Interactions:
    """The event that counts for each pair. `events` must be sorted by user and then by item."""
    pairs = events.pairs
    counts = ~_is_repeated(pairs)
    if counts.all():
        return events
    positions = np.flatnonzero(~counts)
    rivals = events[positions]
    winners = winning_events(pairs[positions], rivals.authorities, rivals.times, rivals.kinds)
    counts[positions[winners]] = True
    return events[counts]
