"""What feedback means: its kinds, the event names that stand for them, and which event counts."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from whyrec.arrays import Floats, Ints


class Kind(IntEnum):
    LIKE = 0
    TRIED = 1
    DISLIKE = 2


class Authority(IntEnum):
    """Of two events on one user and item, the higher authority counts, whatever their order."""

    IMPLICIT = 0
    PURCHASE = 1
    EXPLICIT = 2


class Meaning(NamedTuple):
    kind: Kind
    strength: float
    authority: Authority


EVENT_MEANINGS = {
    "like": Meaning(Kind.LIKE, 1.0, Authority.EXPLICIT),
    "tried": Meaning(Kind.TRIED, 1.0, Authority.EXPLICIT),
    "dislike": Meaning(Kind.DISLIKE, 1.0, Authority.EXPLICIT),
    "purchase": Meaning(Kind.LIKE, 1.0, Authority.PURCHASE),
    "cart": Meaning(Kind.LIKE, 0.7, Authority.IMPLICIT),
    "click": Meaning(Kind.LIKE, 0.4, Authority.IMPLICIT),
    "view": Meaning(Kind.LIKE, 0.4, Authority.IMPLICIT),
    "skip": Meaning(Kind.TRIED, 1.0, Authority.IMPLICIT),
}


def winning_events(pairs: Ints, authorities: Ints, times: Floats, kinds: Ints) -> Ints:
    """The position of the event that counts for each distinct value of `pairs`, in pair order.

    Higher authority wins, then the later time (an unknown time, NaN, is the earliest), then the
    like.
    """
    order = np.lexsort((-kinds.astype(np.int8), np.fmax(times, -np.inf), authorities, pairs))
    ordered = pairs[order]
    is_last = np.ones(len(order), dtype=bool)
    is_last[:-1] = ordered[1:] != ordered[:-1]
    return order[is_last]
