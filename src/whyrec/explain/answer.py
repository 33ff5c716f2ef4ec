"""The shape of an explanation, as plain dictionaries. `docs/explanations.md` has each field."""

from typing import Literal, NotRequired

from typing_extensions import TypedDict  # Pydantic refuses typing.TypedDict before Python 3.12.


class Node(TypedDict):
    type: Literal["user", "item", "entity", "people"]
    id: NotRequired[str | None]
    name: NotRequired[str]
    count: NotRequired[int]


class Edge(TypedDict):
    """The step between two neighbouring nodes of a path."""

    relation: str
    inverse: NotRequired[bool]
    attention: NotRequired[float]
    event: NotRequired[str]


class Reason(TypedDict):
    """A sentence and its path. Only the kinds `fact` and `behaviour` have nodes and edges."""

    text: str
    kind: str
    weight: float
    contribution: float
    nodes: list[Node]
    edges: list[Edge]
    others: NotRequired[list[str]]


class Contribution(TypedDict):
    item: str
    title: str | None
    feedback: Literal["like", "tried", "dislike"]
    contribution: float


class FactContribution(TypedDict):
    """What the paths that arrive by one of the explained item's facts add to its score."""

    relation: str
    tail: str | None
    name: NotRequired[str]
    contribution: float


class Explanation(TypedDict):
    user: str | None
    item: str
    title: str | None
    model: str
    score: float
    reason: str
    shares: dict[str, float]
    because: list[Contribution]
    rest: float
    facts: list[FactContribution]
    paths: list[Reason]
    note: NotRequired[str]
