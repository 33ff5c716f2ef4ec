"""Item edits, scenarios and deletions: how each is written as changes, and what they add up to."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self
from weakref import WeakKeyDictionary

import numpy as np
import orjson

from whyrec.arrays import Ints
from whyrec.items.catalogue import ItemEdit
from whyrec.live.archive import Position
from whyrec.live.records import (
    DELETED,
    Change,
    Deletion,
    Event,
    deletion_subject,
    identity,
    user_hash,
)
from whyrec.scenario import Scenario
from whyrec.storage.bundle import Bundle, Listing

EDIT_FIELDS = ("title", "facts", "hidden", "description")
MAX_ERASED_IDENTITIES = 1_000

_user_hashes: WeakKeyDictionary[Bundle, tuple[Ints, Ints]] = WeakKeyDictionary()


def edit_changes(edits: Iterable[tuple[str, ItemEdit | None]]) -> dict[str, bytes]:
    """One subject per field that an edit sets, so that it keeps the rest. None withdraws them."""
    values: dict[str, Any] = {}
    for item, edit in edits:
        values[f"edited:{item}"] = edit is not None
        for name in EDIT_FIELDS:
            value = edit and getattr(edit, name)
            if edit is None or value is not None:
                values[f"{name}:{item}"] = value
    return {subject: orjson.dumps(value) for subject, value in values.items()}


def scenario_change(name: str, scenario: Scenario | None) -> dict[str, bytes]:
    """The change that sets a scenario or, with None, deletes it."""
    return {f"scenario:{name}": scenario.model_dump_json().encode() if scenario else b"null"}


def deletion_change(
    user: str, erased: Sequence[Event], earlier: Deletion | None
) -> dict[str, bytes]:
    """The change that deletes a user, whose events in order are `erased`.

    It keeps hashes of the latest keys, by which a replayed event is known even if it has no time.
    """
    identities = [*(earlier.identities if earlier else ())]
    identities += [identity(event.key) for event in erased if not event.key.startswith("@")]
    return {deletion_subject(user): orjson.dumps(identities[-MAX_ERASED_IDENTITIES:])}


@dataclass(frozen=True)
class State:
    """What all changes up to `stamp` add up to. It outlasts the store's outages and its loss.

    A change of a kind that is not known here is stored, archived and restored like any other.
    """

    stamp: int = 0
    edits: Mapping[str, ItemEdit] = field(default_factory=dict)
    deletions: Mapping[int, Deletion] = field(default_factory=dict)
    """By `user_hash`."""
    scenarios: Mapping[str, Scenario] = field(default_factory=dict)
    withdrawn: frozenset[str] = frozenset()
    """The items whose edits were withdrawn, and that no edit has hidden or shown since."""

    @classmethod
    def of(cls, changes: Iterable[Change]) -> Self:
        """The state that changes on distinct subjects give."""
        latest = {change.subject: change for change in changes}
        return cls().updated(latest, latest, 0)

    def updated(self, subjects: Iterable[str], latest: Mapping[str, Change], stamp: int) -> Self:
        """The state at `stamp`, if `subjects` have changed. `latest` has every subject's change."""
        deletions, items, scenarios = {}, set(), dict(self.scenarios)
        for subject in subjects:
            kind, _, name = subject.partition(":")
            if kind == DELETED:
                deletions[int(name, 16)] = Deletion.of(*latest[subject][1:])
            elif kind == "scenario":
                scenarios.pop(name, None)
                if (fields := orjson.loads(latest[subject].value)) is not None:
                    scenarios[name] = Scenario.model_validate(fields)
            elif kind == "edited" or kind in EDIT_FIELDS:
                items.add(name)
        edits = dict(self.edits) if items else {}
        withdrawn = {i for i in items if (c := latest.get(f"hidden:{i}")) and c.value == b"null"}
        for item in sorted(items):
            found = (latest.get(f"{kind}:{item}") for kind in ("edited", *EDIT_FIELDS))
            is_edited, title, facts, *others = (one and orjson.loads(one.value) for one in found)
            if is_edited:
                edits[item] = ItemEdit(title, facts and tuple(map(tuple, facts)), *others)
            else:
                edits.pop(item, None)
        return type(self)(
            stamp,
            edits if items else self.edits,
            {**self.deletions, **deletions} if deletions else self.deletions,
            scenarios,
            (self.withdrawn - items) | withdrawn if items else self.withdrawn,
        )

    @property
    def latest_deletion(self) -> int:
        return max((deletion.stamp for deletion in self.deletions.values()), default=0)

    def deletion(self, user: str) -> Deletion | None:
        """The user's latest deletion, if they have one."""
        return self.deletions.get(user_hash(user)) if self.deletions else None

    def edits_for(self, bundle: Bundle) -> Mapping[str, ItemEdit]:
        """`edits`, and more that undo any withdrawn hiding or showing that a bundle has learned."""
        if not self.withdrawn or not bundle.has_part("unedited"):
            return self.edits
        in_files, edits = bundle.part("unedited", Listing).hidden, dict(self.edits)
        for row in np.flatnonzero(in_files != bundle.hidden).tolist():
            if (item := bundle.items[row]) in self.withdrawn:
                edits[item] = replace(edits.get(item, ItemEdit()), hidden=bool(in_files[row]))
        return edits

    def deleted_users(self, bundle: Bundle) -> frozenset[str]:
        """The users of a bundle who were deleted after it was trained."""
        applied = Position.of(bundle.manifest).deleted
        later = [hash_ for hash_, deletion in self.deletions.items() if deletion.stamp > applied]
        if not later or not len(users := bundle.users):
            return frozenset()
        if bundle not in _user_hashes:
            computed = np.fromiter(map(user_hash, users.ids), np.uint64, len(users))
            _user_hashes[bundle] = computed, computed.argsort()
        (hashes, order), wanted = _user_hashes[bundle], np.array(later, np.uint64)
        rows = order.take(hashes.searchsorted(wanted, sorter=order), mode="clip")
        return frozenset(users[row] for row in rows[hashes[rows] == wanted].tolist())
