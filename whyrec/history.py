"""Users' feedback as arrays, with one entry per user and item."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from whyrec.arrays import Floats, Ints
from whyrec.feedback import Authority, Kind

_LIKE, _TRIED, _DISLIKE = (bytes([kind]) for kind in Kind)
_FULL_STRENGTH, _UNDATED = np.ones(1, np.float32), np.array([np.nan])
_EXPLICIT = np.array([Authority.EXPLICIT], np.uint8)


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
        n_items = len(like) + len(tried) + len(dislike)
        kinds = b"".join((_LIKE * len(like), _TRIED * len(tried), _DISLIKE * len(dislike)))
        return cls(
            np.array([*like, *tried, *dislike], dtype=np.int32),
            np.frombuffer(kinds, np.uint8),
            _FULL_STRENGTH.repeat(n_items),
            _EXPLICIT.repeat(n_items),
            _UNDATED.repeat(n_items),
        )

    def __len__(self) -> int:
        return len(self.items)

    @property
    def n_met(self) -> int:
        """How many items were liked or tried. At zero, the user gets the popular list."""
        return len(self.kinds) - self.kinds.tobytes().count(_DISLIKE)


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
