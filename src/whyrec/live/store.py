"""The live store's interface, and the records that pass through it.

A *stamp* is the store's own clock in microseconds, so replicas need not agree on the time. Stamps
only grow within one user's events and within the changes, which makes the latest one a revision.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple, TypeAlias

from whyrec.errors import StoreError

FORMAT_VERSION = 1
STAMPS_PER_SECOND = 1_000_000

Slot: TypeAlias = tuple[str, str]
"""Where an answer is cached: its user, and a name for the question."""


class Event(NamedTuple):
    """One piece of feedback. `type` is `undo` or a name in `EVENT_MEANINGS`."""

    user: str
    item: str
    type: str
    time: float = float("inf")
    """Unix seconds. The store moves a future time, and so a missing one, back to its present."""
    id: str | None = None
    stamp: int = 0

    @property
    def key(self) -> str:
        """Where a user's event is kept. An id is written once; otherwise the later time stays."""
        return f"{self.type}:{self.item}" if self.id is None else f"#{self.id}"


class Change(NamedTuple):
    """The latest value, as JSON, of one field of an item or a user."""

    subject: str
    value: bytes
    stamp: int


class CacheLookup(NamedTuple):
    """All that a batch of requests must know before it can answer from the cache."""

    changed: int
    """The stamp of the latest change."""
    trimmed: int
    """The latest training run whose events may have left the store."""
    revisions: list[int]
    """For each slot, the stamp of its user's latest event, or 0 if the store holds none."""
    answers: list[bytes | None]
    events: Sequence[list[Event] | None]
    """Where they came cheaply, the events of a user whose cached answer does not start with their
    revision. Otherwise None, and `Store.events` has them."""


class Store(ABC):
    """Thread-safe and blocking. Writes are durable when they return, and safe to repeat.

    Every method raises `StoreError` if the store does not answer.
    """

    @abstractmethod
    def append(self, events: Sequence[Event]) -> None:
        """Stamp and keep events. One user's are stamped in the order given."""

    @abstractmethod
    def events(self, users: Sequence[str]) -> tuple[list[list[Event]], int]:
        """Each user's events, and `CacheLookup.trimmed` as it stood after they were read."""

    @abstractmethod
    def users(self) -> Iterator[list[str]]:
        """The users who have events, a few hundred at a time. A user may come twice."""

    @abstractmethod
    def drop_events(self, through: Mapping[str, int]) -> None:
        """Remove each user's events up to and including a stamp, and their cached answers."""

    @abstractmethod
    def mark_trimmed(self, run: int) -> bool:
        """Raise `CacheLookup.trimmed` to `run`. False if it was there already."""

    @abstractmethod
    def change(self, values: Mapping[str, bytes]) -> int:
        """Set these subjects at once, and return the stamp that they share."""

    @abstractmethod
    def changes(self, after: int) -> list[Change]:
        """The subjects that were last set after a stamp."""

    @abstractmethod
    def close(self) -> None: ...


def check_format(found: int, where: object) -> None:
    if found != FORMAT_VERSION:
        raise StoreError(
            f"The live data in {where} has format {found}, and this whyrec reads format "
            f"{FORMAT_VERSION}. Upgrade whyrec."
        )
