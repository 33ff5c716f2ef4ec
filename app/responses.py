"""The shapes of answers, for the OpenAPI document. Tests hold the real answers to them."""

from datetime import datetime
from typing import Annotated, Any, Literal, NotRequired

from pydantic import ConfigDict, Field, with_config
from typing_extensions import TypedDict

from whyrec.explain import Explanation, Reason

Degraded = Annotated[
    bool, Field(description="The live store did not answer, so recent feedback may be missing.")
]
Unknown = Annotated[list[str], Field(description="Ids that were ignored: not in the catalogue.")]
WhyEmpty = Annotated[str, Field(description="Why the list is empty.")]
VERSION = "20270102-030000-5c1f0a"


def _example(**fields: Any) -> Any:
    return with_config(ConfigDict(json_schema_extra={"examples": [fields]}))


@_example(detail="There is no item 'x' in the catalogue.")
class Problem(TypedDict):
    detail: str


class Item(TypedDict):
    item: str
    title: str | None


class ScoredItem(Item):
    score: float
    reason: NotRequired[Annotated[str, Field(description="With `explain`: one sentence.")]]
    path: NotRequired[Reason]


@_example(
    user="1",
    model=VERSION,
    source="personal",
    degraded=False,
    items=[{"item": "1", "title": "Toy Story (1995)", "score": 4.2}],
)
class Recommendations(TypedDict):
    user: str | None
    model: str
    source: Literal["personal", "popular"]
    degraded: Degraded
    items: list[ScoredItem]
    reason: NotRequired[WhyEmpty]
    unknown: NotRequired[Unknown]


class Explained(Explanation):
    degraded: Degraded
    unknown: NotRequired[Unknown]


class RankedItem(Item):
    probability: float


class Ranking(TypedDict):
    user: str
    model: str
    source: Literal["personal", "popular"]
    degraded: Degraded
    relative: Annotated[
        bool, Field(description="Negatives were sampled: only the probabilities' order holds.")
    ]
    items: list[RankedItem]
    unknown: NotRequired[Unknown]


class SimilarItems(TypedDict):
    item: str
    model: str
    degraded: Degraded
    items: list[ScoredItem]
    reason: NotRequired[WhyEmpty]


class ScoredUser(TypedDict):
    user: str
    score: float


class Audience(TypedDict):
    item: str
    model: str
    degraded: Degraded
    users: list[ScoredUser]


class FoundItems(TypedDict):
    items: list[Item]


class HistoryEntry(Item):
    feedback: Literal["like", "tried", "dislike"]
    timestamp: Annotated[float | None, Field(description="Unix seconds.")]
    hidden: bool


class UserHistory(TypedDict):
    user: str
    model: str
    degraded: Degraded
    total: Annotated[int, Field(description="The length of the whole history.")]
    history: Annotated[list[HistoryEntry], Field(description="The latest first.")]
    unknown: NotRequired[Unknown]


class KnownUser(TypedDict):
    user: str
    n_items: int


class KnownUsers(TypedDict):
    users: list[KnownUser]


@_example(accepted=1, new_items=[])
class FeedbackReceipt(TypedDict):
    accepted: int
    new_items: Annotated[
        list[str],
        Field(description="Not in the catalogue. Their feedback counts once they are added."),
    ]


@_example(edited=1, new_items=["elio"])
class EditReceipt(TypedDict):
    edited: int
    new_items: Annotated[list[str], Field(description="The items that this request added.")]


class DeletionReceipt(TypedDict):
    user: str
    archive_purged: Annotated[
        bool, Field(description="False if the folder is read-only: the next training purges it.")
    ]


class ModelSummary(TypedDict):
    version: str
    created: datetime
    recipe: str
    world_size: int
    models: list[str]
    counts: dict[str, int]
    metrics: Annotated[dict[str, dict[str, float]], Field(description="Quality, by held-out part.")]
    notes: list[str]
    feedback_types: list[str]


class Health(TypedDict):
    status: Literal["ok", "degraded"]
