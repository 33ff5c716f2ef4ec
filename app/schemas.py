"""What the write endpoints accept, with every limit."""

from datetime import UTC, datetime
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from whyrec.items.catalogue import ItemEdit
from whyrec.live.records import Event, key_of_id
from whyrec.queries.fields import MAX_BATCH, Id, Name, Strict, Text, example, spelled

MAX_FACTS = 500
MAX_DESCRIPTION = 10_000
DETAILS = ("session", "value", "quantity", "recommendation")


class Feedback(Strict):
    model_config = example(user="ada", item="1", type="like")

    user: Id
    item: Id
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

    def as_event(self, type_: str) -> Event:
        """The event to store, under the type that its name stands for."""
        details = {name: value for name in DETAILS if (value := getattr(self, name)) is not None}
        return Event(self.user, self.item, type_, self.seconds, key_of_id(self.id), details or None)

    @property
    def seconds(self) -> float:
        if self.timestamp is None:
            return float("inf")
        return self.timestamp.replace(tzinfo=self.timestamp.tzinfo or UTC).timestamp()


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, dict) else value


_FeedbackList = Annotated[list[Feedback], Field(max_length=MAX_BATCH, fail_fast=True)]
FeedbackBatch = Annotated[
    _FeedbackList, BeforeValidator(_listed, json_schema_input_type=_FeedbackList | Feedback)
]


def _spelled_number(value: Any) -> Any:
    return str(value) if type(value) in (int, float) else value


class Fact(Strict):
    relation: Name
    tail: Annotated[Name, BeforeValidator(_spelled_number, json_schema_input_type=Name | float)]


class Edit(Strict):
    """A field that is left out keeps its value."""

    model_config = example(title="Elio (2025)", facts=[{"relation": "genres", "tail": "Comedy"}])

    title: Text | None = None
    description: str | None = Field(None, max_length=MAX_DESCRIPTION, description="Never shown.")
    facts: Annotated[list[Fact], Field(max_length=MAX_FACTS, fail_fast=True)] | None = Field(
        None, description="These replace all of the item's facts."
    )
    hidden: bool | None = Field(None, description="A hidden item leaves every list and path.")

    def as_edit(self) -> ItemEdit:
        facts = None if self.facts is None else [(fact.relation, fact.tail) for fact in self.facts]
        return ItemEdit(self.title, facts, self.hidden, self.description)


class NamedEdit(Edit):
    model_config = example(item="elio", title="Elio (2025)")

    item: Id


EditBatch = Annotated[list[NamedEdit], Field(max_length=MAX_BATCH, fail_fast=True)]
