"""Item edits and deletions: how they are written as changes, and a process's own copy of them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import orjson

from whyrec.items.catalogue import ItemEdit
from whyrec.live.store import Change

EDIT_FIELDS = ("title", "facts", "hidden")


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


def deletion_change(user: str) -> dict[str, bytes]:
    return {f"deleted:{user}": b"true"}


@dataclass(frozen=True)
class Mirror:
    """Every change up to `stamp`. It outlasts the store's outages, and even its loss."""

    stamp: int = 0
    edits: Mapping[str, ItemEdit] = field(default_factory=dict)
    deletions: Mapping[str, int] = field(default_factory=dict)
    """The stamp of each deleted user's latest deletion."""

    def updated(self, changes: Iterable[Change]) -> Self:
        stamp, deletions = self.stamp, {}
        by_item: dict[str, dict[str, Any]] = {}
        for change in changes:
            stamp = max(stamp, change.stamp)
            name, _, id_ = change.subject.partition(":")
            if name == "deleted":
                deletions[id_] = change.stamp
            else:
                by_item.setdefault(id_, {})[name] = orjson.loads(change.value)
        edits = dict(self.edits) if by_item else {}
        for item, values in by_item.items():
            if values.get("facts") is not None:
                values["facts"] = tuple(map(tuple, values["facts"]))
            if values.pop("edited", True):
                edits[item] = replace(edits.get(item, ItemEdit()), **values)
            else:
                edits.pop(item, None)
        return type(self)(
            stamp,
            edits if by_item else self.edits,
            {**self.deletions, **deletions} if deletions else self.deletions,
        )

    def deleted_after(self, stamp: int) -> frozenset[str]:
        return frozenset(user for user, deleted in self.deletions.items() if deleted > stamp)
