"""Feedback, item edits and deletions from the service, in the form in which they join the files."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from whyrec.items.catalogue import ItemEdit
from whyrec.live.records import Deletion, Event

__all__ = ["ItemEdit", "LiveRows"]


@dataclass(frozen=True)
class LiveRows:
    events: Sequence[Event] = ()
    """Without those that their user's deletion covers."""
    edits: Mapping[str, ItemEdit] = field(default_factory=dict)
    """They outrank the files."""
    deletions: Mapping[int, Deletion] = field(default_factory=dict)
    """By `user_hash`."""
    now: float = field(default_factory=time.time)
    """When this was read. A row that is dated later counts as of this time."""
