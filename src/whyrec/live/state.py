"""Item edits, scenarios and deletions: how each is written as changes, and what they add up to."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self
from weakref import WeakKeyDictionary

import numpy as np
import orjson

from whyrec.arrays import Ints
from whyrec.items.edits import NO_EDIT, ItemEdit, RelationEdit
from whyrec.items.layered import Layered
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
PATCH = "relation"
"""The kind of change that sets one relation of one item."""
MAX_ERASED_IDENTITIES = 1_000

_user_hashes: WeakKeyDictionary[Bundle, tuple[Ints, Ints]] = WeakKeyDictionary()


def edit_changes(edits: Iterable[tuple[str, ItemEdit | None]]) -> dict[str, bytes]:
    """One subject per field that an edit sets, so that it keeps the rest. None withdraws them."""
    values: dict[str, Any] = {}
    for item, edit in edits:
        if edit is None or edit.adds:
            values[f"edited:{item}"] = edit is not None
        for key, (relation, tails, _) in edit.patched.items() if edit else ():
            values[f"{PATCH}:{len(item)}:{item}:{key}"] = relation, *tails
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
    edits: Layered[ItemEdit] = field(default_factory=Layered)
    deletions: Mapping[int, Deletion] = field(default_factory=dict)
    """By `user_hash`."""
    scenarios: Mapping[str, Scenario] = field(default_factory=dict)
    withdrawn: frozenset[str] = frozenset()
    """The items whose edits were withdrawn, and that no edit has hidden or shown since."""
    n_patches: int = 0
    """How many patches of an item have been read."""

    @classmethod
    def of(cls, changes: Iterable[Change]) -> Self:
        """The state that changes on distinct subjects give."""
        latest = {change.subject: change for change in changes}
        return cls().updated(latest, latest, 0)

    def updated(self, subjects: Iterable[str], latest: Mapping[str, Change], stamp: int) -> Self:
        """The state at `stamp`, if `subjects` have changed. `latest` has every subject's change."""
        deletions, items, scenarios = {}, set(), dict(self.scenarios)
        patches: dict[str, dict[str, RelationEdit]] = {}
        for subject in subjects:
            kind, _, name = subject.partition(":")
            if kind == PATCH:
                length, _, name = name.partition(":")
                item, key = name[: int(length)], name[int(length) + 1 :]
                relation, *tails = orjson.loads((change := latest[subject]).value)
                own = RelationEdit(relation, tuple(tails), change.stamp)
                patches.setdefault(item, {})[key] = own
            elif kind == DELETED:
                deletions[int(name, 16)] = Deletion.of(*latest[subject][1:])
            elif kind == "scenario":
                scenarios.pop(name, None)
                if (fields := orjson.loads(latest[subject].value)) is not None:
                    scenarios[name] = Scenario.model_validate(fields)
            elif kind == "edited" or kind in EDIT_FIELDS:
                items.add(name)
        edits: dict[str, ItemEdit | None] = {}
        for item in sorted(items | patches.keys()):
            edit = self.edits.get(item) or NO_EDIT
            patched = {**edit.patched, **patches.get(item, {})}
            # Replacing all of an item's facts ends its earlier patches, and so does a withdrawal.
            if replaced := latest.get(f"facts:{item}"):
                patched = {key: own for key, own in patched.items() if own.stamp > replaced.stamp}
            edit = _fields_of(item, latest) if item in items else edit
            edits[item] = ItemEdit(*edit[:4], patched, *edit[5:]) if edit.adds or patched else None
        withdrawn = {i for i in items if (c := latest.get(f"hidden:{i}")) and c.value == b"null"}
        is_same = withdrawn == items & self.withdrawn
        return type(self)(
            stamp,
            self.edits.updated(edits),
            {**self.deletions, **deletions} if deletions else self.deletions,
            scenarios,
            self.withdrawn if is_same else (self.withdrawn - items) | withdrawn,
            self.n_patches + len(patches),
        )

    @property
    def latest_deletion(self) -> int:
        return max((deletion.stamp for deletion in self.deletions.values()), default=0)

    def deletion(self, user: str) -> Deletion | None:
        """The user's latest deletion, if they have one."""
        return self.deletions.get(user_hash(user)) if self.deletions else None

    def edits_for(self, bundle: Bundle, since: Self | None = None) -> dict[str, ItemEdit | None]:
        """What turns a bundle's catalogue at the state `since`, or with no edits, into this one.

        Beside `edits`, that undoes any withdrawn hiding or showing which the bundle has learned.
        """
        earlier = since or State()
        items = self.edits.changed_since(earlier.edits)
        if self.withdrawn is not earlier.withdrawn:
            items |= self.withdrawn ^ earlier.withdrawn
        edits = {item: self.edits.get(item) for item in sorted(items)}
        if self.withdrawn and bundle.has_part("unedited"):
            in_files = bundle.part("unedited", Listing).hidden
            for item in items & self.withdrawn:
                row = bundle.items.index(item)
                if row is not None and in_files[row] != bundle.hidden[row]:
                    edits[item] = (edits[item] or NO_EDIT)._replace(hidden=bool(in_files[row]))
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


def _fields_of(item: str, latest: Mapping[str, Change]) -> ItemEdit:
    """An item's edit, but for its patches."""
    if not ((edited := latest.get(f"edited:{item}")) and orjson.loads(edited.value)):
        return NO_EDIT
    found = {name: one for name in EDIT_FIELDS if (one := latest.get(f"{name}:{item}"))}
    values = {name: orjson.loads(change.value) for name, change in found.items()}
    if values.get("facts") is not None:
        values["facts"] = tuple(map(tuple, values["facts"]))
    return ItemEdit(**values, stamps={name: change.stamp for name, change in found.items()})
