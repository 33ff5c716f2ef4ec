"""What the service's edits say about an item, and when the items file takes over again."""

from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import Any, NamedTuple

from whyrec.items.spelling import caseless

DETAILS = ("title", "description", "hidden")
FACT = "fact:"
"""With a caseless relation after it, this names a *field* of an item, as each of `DETAILS` does."""
_EMPTY: Mapping[str, Any] = MappingProxyType({})


class RelationEdit(NamedTuple):
    """The values that a patch gave one relation of one item, and the patch's stamp."""

    relation: str
    tails: tuple[str, ...]
    stamp: int = 0


class ItemEdit(NamedTuple):
    """All the edits of one item. A field left at None keeps the value from the files."""

    title: str | None = None
    facts: Sequence[tuple[str, str]] | None = None
    """(relation, tail) pairs, which replace the values of every relation."""
    hidden: bool | None = None
    description: str | None = None
    patched: Mapping[str, RelationEdit] = _EMPTY
    """Single relations, by caseless name. They were set later than `facts`."""
    adds: bool = True
    """Whether the item joins the catalogue if it is not there. A patch of facts does not add it."""
    stamps: Mapping[str, int] = _EMPTY
    """When each of the first four fields was set."""
    given_way: frozenset[str] = frozenset()
    """The caseless relations for which `facts` no longer holds, since the files have changed."""

    def relations(self) -> Mapping[str, RelationEdit]:
        """The relations that the edit names, by caseless name."""
        if not self.facts:
            return self.patched
        named: dict[str, RelationEdit] = {}
        for relation, tail in self.facts:
            if (key := caseless(relation)) not in self.given_way:
                name, tails, _ = named.get(key, (relation, (), 0))
                named[key] = RelationEdit(name, (*tails, tail), self.stamps.get("facts", 0))
        return {**named, **self.patched}

    def pairs(self) -> list[tuple[str, str]]:
        """The facts that the edit gives, as (relation, tail)."""
        return [(own.relation, tail) for own in self.relations().values() for tail in own.tails]

    def overrides(self, relation: str) -> bool:
        """Whether the edit, and not the files, gives the values of a caseless relation."""
        return relation in self.patched or not (self.facts is None or relation in self.given_way)

    def stamp_of(self, field: str) -> int | None:
        """When the edit set a field, or None if it leaves that field to the files."""
        if field in DETAILS:
            return None if getattr(self, field) is None else self.stamps.get(field, 0)
        if (relation := field.removeprefix(FACT)) in self.patched:
            return self.patched[relation].stamp
        return self.stamps.get("facts", 0) if self.overrides(relation) else None

    def in_force(self, outdated: Mapping[str, int]) -> "ItemEdit":
        """The edit without the fields that were set up to the stamps in `outdated`."""
        edit = self
        for field, until in outdated.items():
            if (stamp := edit.stamp_of(field)) is None or stamp > until:
                continue
            if field in DETAILS:
                cleared: dict[str, Any] = {field: None}
                edit = edit._replace(**cleared)
                continue
            relation = field.removeprefix(FACT)
            patched = {key: own for key, own in edit.patched.items() if key != relation}
            edit = edit._replace(patched=patched, given_way=edit.given_way | {relation})
        return edit

    @property
    def is_empty(self) -> bool:
        """Whether every field has its value from the files."""
        return self[:4] == (None, None, None, None) and not self.patched


NO_EDIT = ItemEdit(adds=False)
