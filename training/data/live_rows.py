"""Feedback, item edits and deletions from the service, in the form in which they join the files."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from whyrec.items.edits import ItemEdit
from whyrec.live.records import Deletion, Event
from whyrec.training.data.item_values import ItemValues

__all__ = ["ItemEdit", "LiveRows"]


@dataclass(frozen=True)
class LiveRows:
    events: Sequence[Event] = ()
    """Without those that their user's deletion covers."""
    edits: Mapping[str, ItemEdit] = field(default_factory=dict)
    """They outrank the files, until those change the same values."""
    deletions: Mapping[int, Deletion] = field(default_factory=dict)
    """By `user_hash`."""
    now: float = field(default_factory=time.time)
    """When this was read. A row that is dated later counts as of this time."""
    earlier: ItemValues | None = None
    """What the files said when the serving model was trained."""
