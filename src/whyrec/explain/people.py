"""How many other people liked two items. Only counts leave this module, and never small ones."""

from collections.abc import Iterable

import numpy as np

from whyrec.storage.bundle import Bundle

MIN_PEOPLE = 3


class People:
    """The trained users who may be counted: all but the deleted ones."""

    def __init__(self, bundle: Bundle, deleted_users: Iterable[str]) -> None:
        self.users, self.likers = bundle.users, bundle.likers.users
        self.offsets = bundle.likers.offsets.data
        self.n_items = len(self.offsets) - 1
        rows = map(self.users.index, deleted_users)
        self.deleted = np.array([row for row in rows if row is not None], np.intp)


class Fans:
    """The people who liked one item, less the user in the row `asker`."""

    def __init__(self, people: People, item: int, asker: int | None) -> None:
        self._people, self._item = people, item
        self._is_fan = np.zeros(len(people.users), bool)
        if item < people.n_items:
            self._is_fan.put(people.likers[people.offsets[item] : people.offsets[item + 1]], True)
        if len(people.deleted):
            self._is_fan[people.deleted] = False
        if asker is not None:
            self._is_fan[asker] = False

    def count(self) -> int:
        """How many there are, or 0 if they are too few to mention."""
        return self.who_liked(self._item)

    def who_liked(self, item: int) -> int:
        """How many of them liked another item too, or 0 if they are too few to mention."""
        people = self._people
        if item >= people.n_items:
            return 0
        likers = people.likers[people.offsets[item] : people.offsets[item + 1]]
        count = int(np.count_nonzero(self._is_fan.take(likers)))
        return count if count >= MIN_PEOPLE else 0
