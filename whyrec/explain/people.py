"""How many other people liked two items. Only counts leave this module, and never small ones."""

from functools import cached_property

import numpy as np

from whyrec.arrays import Flags, Ints
from whyrec.history import Likers

MIN_PEOPLE = 3


class Fans:
    """The trained users who liked one item, less those in `left_out`."""

    def __init__(self, likers: Likers, n_users: int, item: int, left_out: Ints) -> None:
        self._likers, self._n_users, self._item, self._left_out = likers, n_users, item, left_out

    def count(self) -> int:
        """How many there are, or 0 if they are too few to mention."""
        return self.who_liked(self._item)

    def who_liked(self, item: int) -> int:
        """How many of them liked another item too, or 0 if they are too few to mention."""
        if max(item, self._item) >= len(self._likers.offsets) - 1:
            return 0
        count = int(np.count_nonzero(self._is_fan.take(self._likers[item])))
        return count if count >= MIN_PEOPLE else 0

    @cached_property
    def _is_fan(self) -> Flags:
        flags = np.zeros(self._n_users, bool)
        flags[self._likers[self._item]] = True
        flags[self._left_out] = False
        return flags
