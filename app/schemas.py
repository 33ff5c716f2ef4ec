"""What the write endpoints accept, with every limit."""

from datetime import datetime
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, SkipValidation, TypeAdapter, ValidationError

from whyrec.errors import RequestError
from whyrec.items.edits import ItemEdit, RelationEdit
from whyrec.items.spelling import caseless
from whyrec.live.mutes import MUTE_TYPES
from whyrec.live.records import Event, key_of_id
from whyrec.queries.fields import (
    MAX_BATCH,
    Id,
    Name,
    Strict,
    Text,
    describe,
    example,
    spelled,
    unix_seconds,
)

MAX_FACTS = 500
MAX_DESCRIPTION = 10_000
DETAILS = ("session", "value", "quantity", "recommendation", "relation", "tail")


def _spelled_number(value: Any) -> Any:
    if type(value) is bool:
        return "yes" if value else "no"
    return str(value) if type(value) in (int, float) else value


Tail = Annotated[Name, BeforeValidator(_spelled_number, json_schema_input_type=Name | float | bool)]


class Feedback(Strict):
    model_config = example(user="ada", item="1", type="like")

    user: Id
    item: Id | None = Field(None, description="Every type needs it but `mute` and `unmute`.")
    type: Name = Field(
        description="`like`, `dislike`, `purchase`, `undo` or another name that `/model` lists.",
        examples=["like"],
    )
    timestamp: (
        Annotated[datetime, BeforeValidator(spelled, json_schema_input_type=datetime | float)]
        | None
    ) = Field(None, description="ISO 8601 (UTC if it has no zone) or Unix time. Default: now.")
    id: Id | None = Field(None, description="A user's event with this id is kept only once.")
    session: Id | None = Field(None, description="The visit, basket or order that it belongs to.")
    value: float | None = Field(None, description="What it was worth, such as revenue.")
    quantity: float | None = Field(
        None, gt=0, le=1e9, description="How many were bought or returned."
    )
    recommendation: Id | None = Field(None, description="The id of the list that led to it.")
    relation: Name | None = Field(None, description="For `mute` and `unmute`, such as `brand`.")
    tail: Tail | None = Field(None, description="The value of `relation` to mute or unmute.")

    def as_event(self, type_: str) -> Event:
        """The event to store, under the type that its name stands for.

        Raises a RequestError if it does not have the fields of that type.
        """
        given = [name for name in ("item", "relation", "tail") if getattr(self, name) is not None]
        if given != (wanted := ["relation", "tail"] if type_ in MUTE_TYPES else ["item"]):
            raise RequestError(
                f"{wanted[0]}: An event of the type {self.type!r} takes {' and '.join(wanted)}, "
                f"and this one has {' and '.join(given) or 'none'}. None of the events were kept."
            )
        details = {name: value for name in DETAILS if (value := getattr(self, name)) is not None}
        item, key = self.item or "", key_of_id(self.id)
        return Event(self.user, item, type_, self.seconds, key, details or None)

    @property
    def seconds(self) -> float:
        if self.timestamp is None:
            return float("inf")
        return unix_seconds(self.timestamp)


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, dict) else value


_FeedbackList = Annotated[list[Feedback], Field(max_length=MAX_BATCH, fail_fast=True)]
FeedbackBatch = Annotated[
    _FeedbackList, BeforeValidator(_listed, json_schema_input_type=_FeedbackList | Feedback)
]


class Fact(Strict):
    relation: Name
    tail: Tail


class _Details(Strict):
    title: Text | None = None
    description: str | None = Field(None, max_length=MAX_DESCRIPTION, description="Never shown.")
    hidden: bool | None = Field(None, description="A hidden item leaves every list and path.")


class Edit(_Details):
    """A field that is left out keeps its value."""

    model_config = example(title="Elio (2025)", facts=[{"relation": "genres", "tail": "Comedy"}])

    facts: Annotated[list[Fact], Field(max_length=MAX_FACTS, fail_fast=True)] | None = Field(
        None, description="These replace all of the item's facts. PATCH changes single relations."
    )

    def as_edit(self) -> ItemEdit:
        facts = None if self.facts is None else [(fact.relation, fact.tail) for fact in self.facts]
        return ItemEdit(self.title, facts, self.hidden, self.description)


class NamedEdit(Edit):
    model_config = example(item="elio", title="Elio (2025)")

    item: Id


def _as_lists(facts: Any) -> Any:
    if not isinstance(facts, dict):
        return facts
    lists = {
        relation: [] if tails is None else tails if isinstance(tails, list) else [tails]
        for relation, tails in facts.items()
    }
    if max(len(lists), sum(map(len, lists.values()))) > MAX_FACTS:
        raise ValueError(f"an item can be given at most {MAX_FACTS} facts at once")
    return lists


_Relations = Annotated[
    dict[Name, Annotated[list[Tail], Field(fail_fast=True)]],
    BeforeValidator(_as_lists, json_schema_input_type=dict[Name, Tail | list[Tail] | None]),
]


class Patch(_Details):
    """A field or a relation that is left out keeps its value."""

    model_config = example(facts={"in_stock": "no"})

    facts: _Relations = Field(
        default_factory=dict,
        description="By relation: its new value, a list of values, or null for none.",
    )

    def as_edit(self) -> ItemEdit:
        patched = {
            caseless(relation): RelationEdit(relation.strip(), tuple(tails))
            for relation, tails in self.facts.items()
        }
        has_details = (self.title, self.hidden, self.description) != (None, None, None)
        return ItemEdit(self.title, None, self.hidden, self.description, patched, has_details)


class NamedPatch(Patch):
    model_config = example(item="2", facts={"in_stock": "no"})

    item: Id


EditBatch = Annotated[list[NamedEdit], Field(max_length=MAX_BATCH, fail_fast=True)]
_PatchList = Annotated[list[NamedPatch], Field(max_length=MAX_BATCH, fail_fast=True)]
PatchBatch = Annotated[_PatchList, SkipValidation]
"""The body as it came. Validating it takes milliseconds, so a thread calls `patches_in`."""
_patch_list = TypeAdapter[list[NamedPatch]](_PatchList)


def patches_in(body: object) -> list[tuple[str, ItemEdit]]:
    """Each item of a `PatchBatch` with its edit. Raises a RequestError if any is invalid."""
    try:
        return [(patch.item, patch.as_edit()) for patch in _patch_list.validate_python(body)]
    except ValidationError as error:
        raise RequestError(describe(error.errors())) from None
