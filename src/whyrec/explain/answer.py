"""The shape of an explanation: plain dictionaries, described for the OpenAPI page."""

from typing import Annotated, Literal, NotRequired

from pydantic import Field
from typing_extensions import TypedDict  # Pydantic refuses typing.TypedDict before Python 3.12.

ReasonKind = Literal["fact", "behaviour", "similar", "popular", "none"]


class Node(TypedDict):
    type: Literal["user", "item", "entity", "people"]
    id: NotRequired[Annotated[str | None, Field(description="Null for an anonymous user.")]]
    name: NotRequired[Annotated[str, Field(description="An item's title, or else its id.")]]
    count: NotRequired[Annotated[int, Field(description="Other people: three or more.")]]


class Edge(TypedDict):
    """The step between two neighbouring nodes of a path."""

    relation: str
    inverse: NotRequired[Annotated[bool, Field(description="The step runs from tail to head.")]]
    attention: NotRequired[
        Annotated[
            float,
            Field(description="KGAT's on a fact; on feedback, its part of the user's weight."),
        ]
    ]


class Reason(TypedDict):
    """A sentence and its path. Only the kinds `fact` and `behaviour` have nodes and edges."""

    text: str
    kind: ReasonKind
    weight: Annotated[float, Field(description="From 0 to 1; orders the paths of one answer.")]
    nodes: list[Node]
    edges: list[Edge]


class Contribution(TypedDict):
    item: str
    title: str | None
    feedback: Literal["like", "tried", "dislike"]
    contribution: float


class Explanation(TypedDict):
    user: str | None
    item: str
    title: str | None
    model: str
    score: float
    reason: Annotated[str, Field(description="The one sentence to show, with or without a path.")]
    shares: Annotated[dict[str, float], Field(description="By model. They add up to the score.")]
    because: Annotated[
        list[Contribution], Field(description="The history items that move the score most.")
    ]
    rest: Annotated[
        float, Field(description="Contributions + rest + the popularity share = score.")
    ]
    paths: Annotated[list[Reason], Field(description="Best first.")]
    note: NotRequired[Annotated[str, Field(description="Says so when no path explains the score.")]]
