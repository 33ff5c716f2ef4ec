"""The live store's interface: the part of the log that no served model has learned yet."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple, TypeAlias

from whyrec.errors import StoreError
from whyrec.live.records import Change, Event

FORMAT_VERSION = 2
PAGE = 500
"""How many records one step reads, so that no step keeps the store from its other callers."""

Slot: TypeAlias = tuple[str, str]
"""Where an answer is cached: its user, and a name for the question."""


class StoreMismatchError(StoreError):
    """The store answered, but this artifacts folder must not use it."""


class Marks(NamedTuple):
    """The state of a store as a whole."""

    changed: int = 0
    """The stamp of the latest change."""
    trimmed: int = 0
    """The latest run of the archive whose events may have left the store."""
    restored: int = 0
    """When the store last began anew or was given old changes. An earlier reader starts again."""


class CacheLookup(NamedTuple):
    """All that a batch of requests must know before it can answer from the cache."""

    changed: int
    trimmed: int
    revisions: list[int]
    """For each slot, the stamp of its user's latest event, or 0 if the store holds none."""
    answers: list[bytes | None]
    events: Sequence[list[Event] | None]
    """Where they came cheaply, the events of a user whose cached answer does not start with their
    revision. Otherwise None, and `Store.events` has them."""


class Source(ABC):
    """Records that can be read and then cleared. Every method may raise `StoreError`."""

    @abstractmethod
    def users(self) -> Iterator[list[str]]:
        """The users who have events, a few hundred at a time. A user may come twice."""

    @abstractmethod
    def events(self, users: Sequence[str]) -> list[list[Event]]:
        """Each user's events, in the order of their stamps."""

    @abstractmethod
    def changes(self) -> list[Change]:
        """The latest value of every subject."""

    @abstractmethod
    def marks(self) -> Marks: ...

    @abstractmethod
    def drop_events(self, through: Mapping[str, int]) -> None:
        """Remove each user's events up to and including a stamp, and their cached answers."""

    @abstractmethod
    def retire(self) -> None:
        """Refuse new records from now on, because the folder is moving to another store."""

    @abstractmethod
    def drop_changes(self) -> None:
        """Remove every change, once another store or the archive has them."""


class Store(Source):
    """Thread-safe and blocking. Writes are durable when they return, and safe to repeat."""

    @abstractmethod
    def append(self, events: Sequence[Event]) -> None:
        """Stamp and keep events, in the order given. One whose key is already there is ignored."""

    @abstractmethod
    def users(self, after: int = 0) -> Iterator[list[str]]:
        """With `after`, those who have a later event. With `events`, that gives the log's tail."""

    @abstractmethod
    def event_pages(self, after: Mapping[str, int]) -> list[list[Event]]:
        """For each user, their first `PAGE` events after a stamp."""

    @abstractmethod
    def mark_trimmed(self, run: int) -> bool:
        """Raise `Marks.trimmed` to `run`. False if it was there already."""

    @abstractmethod
    def change(self, values: Mapping[str, bytes]) -> int:
        """Set these subjects at once, and return the stamp that they share."""

    @abstractmethod
    def restore(self, changes: Sequence[Change]) -> None:
        """Set subjects with the stamps that they had elsewhere, unless later values are here."""

    @abstractmethod
    def change_page(self, after: int) -> list[Change]:
        """The first `PAGE` changes after a stamp, and any others that share the last one's."""

    @abstractmethod
    def begin(self, latest_stamp: int, trimmed: int) -> None:
        """Take over from another store: give later stamps, and leave its events to the archive."""

    @abstractmethod
    def close(self) -> None: ...

    def events(
        self, users: Sequence[str], after: Mapping[str, int] | None = None
    ) -> list[list[Event]]:
        """Each user's events in order, or only those after the stamp that `after` gives them."""
        found: dict[str, list[Event]] = {user: [] for user in users}
        unread = {user: after.get(user, 0) if after else 0 for user in found}
        while unread:
            pages = dict(zip(unread, self.event_pages(unread), strict=True))
            for user, page in pages.items():
                found[user] += page
            unread = {user: page[-1].stamp for user, page in pages.items() if len(page) == PAGE}
        return [found[user] for user in users]

    def changes(self, after: int = 0) -> list[Change]:
        """The subjects that were last set after a stamp."""
        changes = page = self.change_page(after)
        while len(page) >= PAGE:
            page = self.change_page(max(change.stamp for change in page))
            changes += page
        return changes


def check_format(found: int, where: object) -> None:
    """Refuse live data that a later release wrote."""
    if found > FORMAT_VERSION:
        raise StoreMismatchError(
            f"The live data in {where} has format {found}, and this whyrec reads formats up to "
            f"{FORMAT_VERSION}. Upgrade whyrec."
        )
