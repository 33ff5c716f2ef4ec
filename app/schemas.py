"""What requests may hold, with every limit. FastAPI and the shortcuts both validate with these."""

from datetime import UTC, datetime
from functools import cached_property, lru_cache
from typing import Annotated, Any
from urllib.parse import unquote

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, StringConstraints

from whyrec.items.catalogue import ItemEdit
from whyrec.lists.options import MAX_EXCLUDED, MAX_FILTERS, MAX_K, MAX_OFFSET, ListOptions

MAX_BODY_BYTES = 2**20
MAX_ID_LENGTH = 256
MAX_TEXT_LENGTH = 1_000
MAX_BATCH = 1_000
MAX_HISTORY = 10_000
MAX_FACTS = 500


def _spelled(value: Any) -> Any:
    return str(value) if type(value) is int else value


def _decoded(segment: str) -> str:
    """The gate leaves the path encoded, so that an id's %2F is not taken for a separator."""
    return unquote(segment, errors="strict")


Name = Annotated[
    str, StringConstraints(min_length=1, max_length=MAX_ID_LENGTH, pattern=r"^[^\x00]*$")
]
Text = Annotated[str, StringConstraints(max_length=MAX_TEXT_LENGTH)]
Id = Annotated[Name, BeforeValidator(_spelled, json_schema_input_type=Name | int)]
PathId = Annotated[Name, BeforeValidator(_decoded)]
K = Annotated[int, Field(ge=1, le=MAX_K, description="How many to return.")]


_list_options = lru_cache(maxsize=256)(ListOptions)


class Strict(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


def _example(**fields: Any) -> ConfigDict:
    return ConfigDict(json_schema_extra={"examples": [fields]})


class SimilarQuery(Strict):
    k: K = 10
    offset: int = Field(0, ge=0, le=MAX_OFFSET, description="How many to skip, for paging.")
    exclude: tuple[Id, ...] = Field((), max_length=MAX_EXCLUDED, description="Items to leave out.")
    filter: tuple[Text, ...] = Field(
        (),
        max_length=MAX_FILTERS,
        description="`relation:value` or `relation:low..high`. OR within a relation, AND across.",
    )
    diversity: float = Field(0, ge=0, le=1, description="From 0, the best, to 1, the most varied.")

    @cached_property
    def options(self) -> ListOptions:
        include_seen = isinstance(self, ListQuery) and self.include_seen
        return _list_options(
            self.k, self.offset, self.exclude, self.filter, include_seen, self.diversity
        )


class ListQuery(SimilarQuery):
    include_seen: bool = Field(False, description="Let liked and tried items back in.")
    explain: bool = Field(False, description="Give each item its best reason.")

    @cached_property
    def question(self) -> str:
        """The same for any two spellings of one query."""
        return self.model_dump_json(exclude_defaults=True)


class ExplainQuery(Strict):
    paths: int = Field(default=5, ge=1, le=20, description="The most paths to return.")


class Visit(Strict):
    """The history of an anonymous visitor."""

    like: tuple[Id, ...] = Field((), max_length=MAX_HISTORY)
    tried: tuple[Id, ...] = Field((), max_length=MAX_HISTORY)
    dislike: tuple[Id, ...] = Field((), max_length=MAX_HISTORY)


class VisitList(Visit, ListQuery):
    model_config = _example(like=["1", "2"], k=5)


class VisitExplanation(Visit, ExplainQuery):
    model_config = _example(like=["1", "2"], item="3")

    item: Id


class Candidates(Strict):
    model_config = _example(items=["1", "2", "3"])

    items: tuple[Id, ...] = Field(max_length=MAX_BATCH)


class Feedback(Strict):
    model_config = _example(user="ada", item="1", type="like")

    user: Id
    item: Id
    type: Name = Field(
        description="`like`, `tried`, `dislike`, `undo`, or an event name that `/model` lists.",
        examples=["like"],
    )
    timestamp: (
        Annotated[datetime, BeforeValidator(_spelled, json_schema_input_type=datetime | float)]
        | None
    ) = Field(None, description="ISO 8601 (UTC if it has no zone) or Unix time. Default: now.")
    id: Id | None = Field(None, description="A user's event with this id is kept only once.")

    @property
    def seconds(self) -> float:
        if self.timestamp is None:
            return float("inf")
        return self.timestamp.replace(tzinfo=self.timestamp.tzinfo or UTC).timestamp()


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, dict) else value


_FeedbackList = Annotated[list[Feedback], Field(max_length=MAX_BATCH)]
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

    model_config = _example(title="Elio (2025)", facts=[{"relation": "genres", "tail": "Comedy"}])

    title: Text | None = None
    facts: list[Fact] | None = Field(
        None, max_length=MAX_FACTS, description="These replace all of the item's facts."
    )
    hidden: bool | None = Field(None, description="A hidden item leaves every list and path.")

    def as_edit(self) -> ItemEdit:
        facts = None if self.facts is None else [(fact.relation, fact.tail) for fact in self.facts]
        return ItemEdit(self.title, facts, self.hidden)


class NamedEdit(Edit):
    model_config = _example(item="elio", title="Elio (2025)")

    item: Id


EditBatch = Annotated[list[NamedEdit], Field(max_length=MAX_BATCH)]
