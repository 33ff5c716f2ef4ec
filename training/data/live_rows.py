"""Feedback, item edits and deletions from the service, in the form in which they join the files."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple


class LiveEvent(NamedTuple):
    user: str
    item: str
    kind: int
    strength: float
    authority: int
    time: float


class Undo(NamedTuple):
    """Withdraws every event on the pair up to `time`, undated and file rows included."""

    user: str
    item: str
    time: float


@dataclass(frozen=True)
class ItemEdit:
    """Outranks the files. A field that is None leaves what they say."""

    title: str | None = None
    facts: Sequence[tuple[str, str]] | None = None
    """(relation, tail) pairs, which replace every fact that the files give with this head."""
    hidden: bool | None = None


@dataclass(frozen=True)
class LiveRows:
    events: Sequence[LiveEvent] = ()
    """Without those that the service received before their user's deletion."""
    undos: Sequence[Undo] = ()
    edits: Mapping[str, ItemEdit] = field(default_factory=dict)
    deletions: Mapping[str, float] = field(default_factory=dict)
    """When each user was deleted, in Unix seconds. Their file rows until then are dropped."""
