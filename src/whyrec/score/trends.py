"""Trends: how many people have taken to each item lately, and what that adds to a score.

A user counts once for an item, at the time of their latest event on it. The clock is the latest
event of all, and not the wall's. The `trending` share is linear in `TrendCounts.features`, and
`whyrec.training.placements.trends` fits its weights.
"""

from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from whyrec.arrays import Flags, Floats, Ints
from whyrec.history import History
from whyrec.score.ranking import top_k

Item = TypeVar("Item", bound=Hashable)

HOUR = 3600
HALF_LIVES = np.array([HOUR / 4, HOUR, 6 * HOUR, 48 * HOUR])
MIX = np.array([3, 1, 0.1, 0.01])
"""How the counts at those half-lives add up to one."""
ALIKE_MIX = np.array([0, 1, 0.3, 0.05])
"""The same for the counts of users who are like the one that asks."""
WINDOW_SECONDS = 30 * 24 * HOUR
"""An item needs two users within this time to be rising."""
MOST_PAIRS = 100_000
"""How many of the latest pairs of a user and an item are remembered, at least."""
N_RISING, N_LATEST, N_FEATURES = 128, 32, 5
NOBODY = 0
"""The user number that pads an item's latest users."""


@dataclass(frozen=True)
class TrendModel:
    """`weights: [N_FEATURES]` are all zero where trends did not help on validation.

    `admits_new_items` is true for a model that was trained without an items file.
    """

    weights: Floats
    admits_new_items: Flags


def last_time(history: History) -> float:
    """When the user was last active, or minus infinity if that is unknown."""
    return float(np.fmax.reduce(history.times, initial=-np.inf))


class _Rising(NamedTuple):
    rows: Ints
    counts: Floats  # [n, n_half_lives]
    recency: Floats  # [n, N_LATEST], each latest user's weight under ALIKE_MIX


class TrendCounts(Generic[Item]):
    """Decayed counts of users by item. The order in which events are added does not matter."""

    def __init__(self) -> None:
        self.clock = -np.inf
        self._pairs: dict[tuple[int, Item], float] = {}
        self._reset()

    def _reset(self) -> None:
        self._numbers: dict[int, int] = {}
        self._rows: dict[Item, int] = {}
        self._items: list[Item] = []
        self._activity = np.zeros(1)  # How many items have each user among their latest.
        # For each item: its first time; its latest users, oldest first; and counts as of the last.
        self._first, self._counts = np.zeros(0), np.zeros((0, len(HALF_LIVES)))
        self._users, self._times = np.zeros((0, N_LATEST), np.intp), np.zeros((0, N_LATEST))
        self._rising: _Rising | None = None

    def add(self, users: Sequence[int], items: Sequence[Item], times: Sequence[float]) -> None:
        """Count each user for their item, or move their earlier count to the later time."""
        before: dict[tuple[int, Item], float] = {}
        for pair, time in zip(zip(users, items, strict=True), times, strict=True):
            if time > (earlier := self._pairs.get(pair, -np.inf)):
                before.setdefault(pair, earlier)
                self._pairs[pair] = time
        if len(self._pairs) > 2 * MOST_PAIRS:
            self._keep(dict(sorted(self._pairs.items(), key=lambda one: one[1])[-MOST_PAIRS:]))
        elif before:
            self._count(before)

    def forget(self, users: Collection[int]) -> None:
        """Take back everything that these users added."""
        if not self._numbers.keys().isdisjoint(users):
            self._keep({pair: time for pair, time in self._pairs.items() if pair[0] not in users})

    def with_several_users(self, items: Collection[Item]) -> list[Item]:
        """Those of the items that at least two different users have met."""
        known = (item for item in items if item in self._rows)
        return [item for item in known if self._users[self._rows[item], -2] != NOBODY]

    def strengths(self) -> tuple[list[Item], Floats]:
        """Every item with two users, and how strong its trend is without its latest user."""
        [rows] = (self._users[:, -2] != NOBODY).nonzero()
        decays = np.exp2((self._times[rows, -1:] - self.clock) / HALF_LIVES)
        others = np.maximum(self._counts[rows] - 1, 0) * decays
        return [self._items[row] for row in rows.tolist()], others @ ALIKE_MIX

    def features(self, liked: Sequence[Item], since: float) -> tuple[list[Item], Floats]:
        """The rising items, and `[n_items, N_FEATURES]` features of each, none below zero.

        They are for a user who has `liked` these items, and was last active at `since`. They
        say: how many people took to the item lately; in the last minutes; how many of those are
        like this user; how many came since the user was last active; and how new the item is.
        """
        rows, counts, recency = self._rising = self._rising or self._find_rising()
        theirs = self._users[[self._rows[item] for item in liked if item in self._rows]]
        sizes = np.count_nonzero(theirs, axis=1) + 1e-9
        overlaps = np.bincount(theirs.ravel(), (sizes**-0.5).repeat(N_LATEST), len(self._activity))
        overlaps[NOBODY] = 0
        likeness = overlaps**2 / (self._activity + 1)
        # The likest of all is usually the user themselves, so the next one sets the scale.
        scale = np.partition(np.append(likeness, 0), -2)[-2] + 1e-12
        alike = (np.minimum(likeness[self._users[rows]] / scale, 1) * recency).sum(axis=1)
        amounts = [
            100 * counts @ MIX,
            10 * counts[:, 0],
            100 * alike,
            np.count_nonzero(self._times[rows] > since, axis=1) * (counts[:, 1] > 0.01),
            48 * HOUR / (self.clock - self._first[rows] + HOUR),
        ]
        items = [self._items[row] for row in rows.tolist()]
        return items, np.log1p(np.column_stack(amounts), dtype=np.float32)

    def _find_rising(self) -> _Rising:
        [rows] = (self._times[:, -2] > self.clock - WINDOW_SECONDS).nonzero()
        counts = self._counts[rows] * np.exp2((self._times[rows, -1:] - self.clock) / HALF_LIVES)
        best = top_k(counts.sum(axis=1), N_RISING).items
        recency = np.exp2((self._times[rows[best], :, None] - self.clock) / HALF_LIVES) @ ALIKE_MIX
        return _Rising(rows[best], counts[best], recency)

    def _keep(self, pairs: dict[tuple[int, Item], float]) -> None:
        self._pairs, self.clock = pairs, -np.inf
        self._reset()
        if pairs:
            self._count(dict.fromkeys(pairs, -np.inf))

    def _count(self, before: dict[tuple[int, Item], float]) -> None:
        """Bring the tables up to date with these pairs, whose times were those of `before`."""
        numbers, known = self._numbers, self._rows
        users = np.array([numbers.setdefault(user, len(numbers) + 1) for user, _ in before])
        rows = np.array([known.setdefault(item, len(known)) for _, item in before])
        times, old = np.array([self._pairs[pair] for pair in before]), np.array([*before.values()])
        self._make_room()
        self.clock, self._rising = max(self.clock, times.max()), None
        np.minimum.at(self._first, rows, times)
        touched, places = np.unique(rows, return_inverse=True)
        then = self._times[touched, -1]
        self._merge_latest(touched, places, users, times)
        now = self._times[touched, -1]
        self._counts[touched] *= np.exp2((then - now)[:, None] / HALF_LIVES)
        added, taken = (np.exp2((t - now[places])[:, None] / HALF_LIVES) for t in (times, old))
        np.add.at(self._counts, rows, added - taken)

    def _merge_latest(self, touched: Ints, places: Ints, users: Ints, times: Floats) -> None:
        """Merge new events into the latest users of the rows `touched[places]`."""
        old_users, old_times = self._users[touched].ravel(), self._times[touched].ravel()
        old_places = np.arange(len(touched)).repeat(N_LATEST)
        stays = ~np.isin((old_places << 32) + old_users, (places << 32) + users)
        stays &= old_users != NOBODY
        places = np.concatenate([old_places[stays], places])
        users = np.concatenate([old_users[stays], users])
        times = np.concatenate([old_times[stays], times])
        order = np.lexsort((times, places))
        slots = np.arange(len(order)) - np.cumsum(np.bincount(places))[places[order]] + N_LATEST
        kept, slots = order[slots >= 0], slots[slots >= 0]
        self._users[touched], self._times[touched] = NOBODY, -np.inf
        cells = touched[places[kept]], slots
        self._users[cells], self._times[cells] = users[kept], times[kept]
        np.subtract.at(self._activity, old_users[old_users != NOBODY], 1)
        np.add.at(self._activity, users[kept], 1)

    def _make_room(self) -> None:
        if (n_users := len(self._numbers) + 1) > len(self._activity):
            self._activity = np.pad(self._activity, (0, n_users - len(self._activity) + 64))
        if len(self._rows) > len(self._items):
            self._items = list(self._rows)
        if len(self._rows) > len(self._first):
            more = (0, len(self._rows) * 5 // 4 - len(self._first)), (0, 0)
            self._first = np.pad(self._first, more[0], constant_values=np.inf)
            self._counts, self._users = np.pad(self._counts, more), np.pad(self._users, more)
            self._times = np.pad(self._times, more, constant_values=-np.inf)
