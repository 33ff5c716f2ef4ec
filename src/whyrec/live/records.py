"""The records of the log: users' events, and changes to everything else.

The store gives each record a *stamp*: its own clock in microseconds, raised where need be so that
it only grows. Stamps put all records in one order, so replicas need not agree on the time.
"""

import math
import secrets
from collections import Counter
from collections.abc import Iterable, Sequence
from hashlib import blake2b
from typing import Any, NamedTuple, Self

import orjson
from xxhash import xxh3_64_intdigest

STAMPS_PER_SECOND = 1_000_000
DELETED = "erased"
"""The kind of change that deletes a user. Its subject holds a hash, and never the user's id."""
ZONE_SECONDS = 86_400
"""How far ahead of the true time a file's row may be dated, when its time zone is not given."""


class Event(NamedTuple):
    """One thing that a user did. `type` is a name in `whyrec.feedback.TYPE_NAMES`."""

    user: str
    item: str
    type: str
    time: float = math.inf
    """Unix seconds. The store moves a future time, and so a missing one, back to its present."""
    key: str = ""
    """Tells the event from the user's others, and a key is kept only once. See `with_keys`."""
    details: dict[str, Any] | None = None
    """Those of `session`, `value`, `quantity` and `recommendation` that it has."""
    stamp: int = 0

    @property
    def id(self) -> str | None:
        """The id that the client gave."""
        return self.key[1:] if self.key.startswith("#") else None


class Change(NamedTuple):
    """The latest value, as JSON, of a subject such as `hidden:<item>`: a kind, and a name."""

    subject: str
    value: bytes
    stamp: int


class Deletion(NamedTuple):
    """A user's latest deletion."""

    stamp: int
    identities: frozenset[int] = frozenset()
    """Those of the erased events that a client could send again, the latest of them."""

    @classmethod
    def of(cls, value: bytes | str, stamp: int) -> Self:
        """The deletion that a change records."""
        return cls(stamp, frozenset(orjson.loads(value)))

    def covers(self, event: Event) -> bool:
        """Whether an event came before the deletion, or is a replay of one that did."""
        return (
            0 < event.stamp <= self.stamp
            or event.time * STAMPS_PER_SECOND <= self.stamp
            or identity(event.key) in self.identities
        )

    @property
    def covers_rows_until(self) -> float:
        """The user's rows in files are skipped up to this time, in Unix seconds."""
        return self.stamp / STAMPS_PER_SECOND + ZONE_SECONDS


def key_of_id(id_: str | None) -> str:
    """The `key` for an event with this id, or with none."""
    return "" if id_ is None else f"#{id_}"


def with_keys(events: Iterable[Event]) -> list[Event]:
    """One request's events, with a key for each that has no id.

    An event that states its time gets a key made from its content, so that sending the request
    again adds nothing. Any other event is a new one each time that it is sent.
    """
    keyed: list[Event] = []
    n_earlier: Counter[bytes] = Counter()
    for event in events:
        if event.key:
            keyed.append(event)
        elif event.time == math.inf:
            keyed.append(event._replace(key=f"@{secrets.token_hex(8)}"))
        else:
            content = orjson.dumps(tuple(event), option=orjson.OPT_SORT_KEYS)
            n_earlier[content] += 1
            digest = xxh3_64_intdigest(content, seed=n_earlier[content])
            keyed.append(event._replace(key=f"={digest:016x}"))
    return keyed


def identity(key: str) -> int:
    """An event's key, or a session's id, as the number that bundles hold in its place."""
    return xxh3_64_intdigest(key.encode())


def user_hash(user: str) -> int:
    """What a deletion keeps in place of the user's id."""
    return int.from_bytes(blake2b(user.encode(), digest_size=8).digest())


def deletion_subject(user: str) -> str:
    return f"{DELETED}:{user_hash(user):016x}"


def events_from_rows(user: str, rows: Iterable[Sequence[Any]]) -> list[Event]:
    """A user's events from the form in which both stores hand them over, with times as stamps."""
    return [
        Event(user, item, type_, time / STAMPS_PER_SECOND, key, details, stamp)
        for stamp, time, key, item, type_, details in rows
    ]
