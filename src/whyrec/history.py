"""Users' feedback as arrays, with one entry per user and item."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Self

import numpy as np

from whyrec.arrays import Floats, Ints
from whyrec.feedback import Authority, Kind

_DISLIKE = bytes([Kind.DISLIKE])


@dataclass(slots=True)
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
        return cls(items, *_undated(len(like), len(tried), len(dislike)))

    def __len__(self) -> int:
        return len(self.items)

    @property
    def n_met(self) -> int:
        """How many items were liked or tried. At zero, the user gets the popular list."""
        return len(self.kinds) - self.kinds.tobytes().count(_DISLIKE)


@lru_cache(maxsize=64)
def _undated(*counts: int) -> tuple[Ints, Floats, Ints, Floats]:
    """The columns for so many entries of each kind. Histories share them, so they are read-only."""
    n_items = sum(counts)
    columns = (
        np.array(list(Kind), np.uint8).repeat(counts),
        np.ones(n_items, np.float32),
        np.full(n_items, Authority.EXPLICIT, np.uint8),
        np.full(n_items, np.nan),
    )
    for column in columns:
        column.flags.writeable = False
    return columns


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
