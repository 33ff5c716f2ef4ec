"""One row per user and item, by the rule in `whyrec.feedback`."""

import numpy as np

from training.dataset import Interactions
from whyrec.arrays import Ints
from whyrec.feedback import winning_events


def pair_keys(rows: Interactions) -> Ints:
    """One number per row, which orders rows by user and then by item."""
    return rows.users.astype(np.int64) << 32 | rows.items


def merged(events: Interactions) -> Interactions:
    """The event that counts for each pair. `events` must be sorted by user and then by item."""
    pairs = pair_keys(events)
    same = pairs[1:] == pairs[:-1]
    if not same.any():
        return events
    counts = ~(np.append(same, False) | np.append(False, same))
    positions = np.flatnonzero(~counts)
    rivals = events[positions]
    winners = winning_events(pairs[positions], rivals.authorities, rivals.times, rivals.kinds)
    counts[positions[winners]] = True
    return events[counts]
