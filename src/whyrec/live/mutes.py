"""The facts that a user has muted, such as a brand: those in the bundle, and the live ones."""

from collections.abc import Iterable
from typing import NamedTuple
from weakref import WeakKeyDictionary

from whyrec.items.spelling import caseless, value_key
from whyrec.live.records import Event
from whyrec.storage.bundle import Bundle, read_texts

MUTE_TYPES = ("mute", "unmute")
"""Events of these types have `relation` and `tail` among their details, and an empty item."""
MAX_MUTED = 200
"""A user's latest mutes count, up to this many."""


class Mute(NamedTuple):
    """A user's word on one fact. They sort by time, and an unmute is the later of two."""

    time: float
    is_lifted: bool
    relation: str
    tail: str


_by_bundle: WeakKeyDictionary[Bundle, dict[int, list[Mute]]] = WeakKeyDictionary()


def trained_mutes(bundle: Bundle) -> dict[int, list[Mute]]:
    """The result of `latest_mutes` at training, by the row of each user who had any."""
    if (mutes := _by_bundle.get(bundle)) is None:
        rows = read_texts(bundle.folder, "mutes") if bundle.has_part("mutes") else []
        mutes = _by_bundle[bundle] = {user: [Mute(*one) for one in own] for user, own in rows}
    return mutes


def latest_mutes(events: Iterable[Event], earlier: Iterable[Mute] = ()) -> list[Mute]:
    """One user's last word on each fact, in any spelling, oldest first."""
    posted = [
        Mute(event.time, event.type == "unmute", event.details["relation"], event.details["tail"])
        for event in events
        if event.type in MUTE_TYPES and event.details
    ]
    latest = {
        (relation := caseless(mute.relation), value_key(relation, mute.tail)): mute
        for mute in sorted([*earlier, *posted])
    }
    return sorted(latest.values())


def muted_facts(mutes: Iterable[Mute]) -> tuple[tuple[str, str], ...]:
    """The (relation, tail) pairs that the result of `latest_mutes` leaves muted."""
    return tuple([(mute.relation, mute.tail) for mute in mutes if not mute.is_lifted][-MAX_MUTED:])
