"""Users' feedback as arrays, with one entry per user and item."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from whyrec.arrays import Floats, Ints
from whyrec.feedback import Authority, Kind


@dataclass(frozen=True)
class History:
    """One user's feedback. `times` are Unix seconds, NaN where unknown."""

    items: Ints
    kinds: Ints
    strengths: Floats
    authorities: Ints
    times: Floats
    user_index: int | None = None
    """The row of a trained user, which stored blocks need."""

    @classmethod
    def of(
        cls, like: Sequence[int] = (), tried: Sequence[int] = (), dislike: Sequence[int] = ()
    ) -> Self:
        """An explicit, undated history of distinct item indices."""
        items = np.array([*like, *tried, *dislike], dtype=np.int32)
        return cls(
            items,
            np.repeat(np.array(list(Kind), np.uint8), [len(like), len(tried), len(dislike)]),
            np.ones(len(items), np.float32),
            np.full(len(items), Authority.EXPLICIT, np.uint8),
            np.full(len(items), np.nan),
        )

    def __len__(self) -> int:
        return len(self.items)

    @property
    def n_met(self) -> int:
        """How many items were liked or tried. At zero, the user gets the popular list."""
        return int(np.count_nonzero(self.kinds != Kind.DISLIKE.value))


@dataclass(frozen=True)
class Histories:
    """Every user's feedback: user u owns the entries from `offsets[u]` to `offsets[u + 1]`."""

    offsets: Ints
    items: Ints
    kinds: Ints
    strengths: Floats
    authorities: Ints
    times: Floats

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, user_index: int) -> History:
        own = slice(self.offsets[user_index], self.offsets[user_index + 1])
        return History(
            self.items[own],
            self.kinds[own],
            self.strengths[own],
            self.authorities[own],
            self.times[own],
            user_index,
        )


@dataclass(frozen=True)
class Likers:
    """Who liked each item: `users[offsets[i]:offsets[i + 1]]`, ascending."""

    offsets: Ints
    users: Ints

    def __getitem__(self, item_index: int) -> Ints:
        return self.users[self.offsets[item_index] : self.offsets[item_index + 1]]
