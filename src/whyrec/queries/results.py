"""The shape of each answer: the objects that Python calls return, and the OpenAPI schemas.

A field that the JSON leaves out has its default here.
"""

from datetime import datetime
from typing import Annotated, Any, ClassVar, Literal

from pydantic import BaseModel, ConfigDict, Field

from whyrec.queries.fields import example
from whyrec.queries.picture import explanation_html
from whyrec.queries.table import Table
from whyrec.scenario import Boost, Cap, Pin

Degraded = Annotated[
    bool, Field(description="The live store did not answer, so recent feedback may be missing.")
]
Unknown = Annotated[list[str], Field(description="Ids that were ignored: not in the catalogue.")]
WhyEmpty = Annotated[str | None, Field(description="Why the list is empty.")]
Promoted = Annotated[bool, Field(description="A scenario pinned the item to its place.")]
Excluded = Literal["seen", "disliked", "hidden", "unavailable", "muted", "filter", "rule"]
Source = Literal["personal", "popular"]
Feedback = Literal["like", "tried", "dislike"]


class Result(BaseModel):
    """An answer, or a part of one. Fields that a newer service adds are kept."""

    model_config = ConfigDict(frozen=True, extra="allow")

    def to_dict(self) -> dict[str, Any]:
        """The answer as the service's JSON has it."""
        return self.model_dump(mode="json", exclude_unset=True)


class Listing(Result):
    """An answer that is mainly a list. It shows as a table in a notebook."""

    rows_field: ClassVar[str] = "items"

    @property
    def table(self) -> Table:
        """The list, with a column for each field of its entries that holds a plain value."""
        return Table.of_rows(self.to_dict()[self.rows_field])

    def __str__(self) -> str:
        return str(self.table)

    def _repr_html_(self) -> str:
        return self.table._repr_html_()


class Node(Result):
    type: Literal["user", "item", "entity", "people"]
    id: str | None = Field(None, description="Null for an anonymous user.")
    name: str | None = Field(None, description="An item's title, or else its id.")
    count: int | None = Field(None, description="Other people: three or more.")


class Edge(Result):
    """The step between two neighbouring nodes of a path."""

    relation: str
    event: str | None = Field(None, description="On a step of feedback: the type of the event.")
    inverse: bool = Field(False, description="The step runs from tail to head.")
    attention: float | None = Field(
        None, description="KGAT's on a fact; on feedback, its part of the user's weight."
    )


class Path(Result):
    """A sentence, and the path through the graph that it describes."""

    text: str
    kind: str
    weight: float = Field(description="From 0 to 1; orders the paths of one answer.")
    contribution: float = Field(description="The part of the score that this path is.")
    nodes: list[Node]
    edges: list[Edge]
    others: list[str] = Field([], description="The other history items that the text counts.")


class Item(Result):
    item: str
    title: str | None


class Contribution(Item):
    feedback: Feedback
    contribution: float


class FactContribution(Result):
    """What the paths through one of the explained item's facts add to its score."""

    relation: str
    tail: str | None = Field(description="Null for a hidden item.")
    name: str | None = Field(None, description="The title, where the tail is an item.")
    contribution: float


class Explanation(Listing):
    """Why one item gets its score. In a notebook it shows its paths as a picture."""

    rows_field: ClassVar[str] = "because"

    user: str | None
    item: str
    title: str | None
    model: str
    score: float
    reason: str = Field(description="The one sentence to show, with or without a path.")
    shares: dict[str, float] = Field(description="By part. They add up to the score.")
    because: list[Contribution] = Field(description="The history items that move the score most.")
    rest: float = Field(description="What the rest of the history adds to the score.")
    facts: list[FactContribution] = Field([], description="The path term by fact, largest first.")
    paths: list[Path] = Field(description="Best first.")
    rank: int | None = Field(
        description="The item's place in this list; null if it cannot be in it."
    )
    excluded: Excluded | None = Field(description="Why the item cannot be in this list.")
    cutoff: float | None = Field(
        description="The score of the page's last item, if the page is full."
    )
    why_not: str | None = Field(None, description="What keeps the item off the page, if anything.")
    promoted: Promoted = False
    note: str | None = Field(None, description="Says so when no path explains the score.")
    degraded: Degraded
    unknown: Unknown = []

    def __str__(self) -> str:
        return f"{self.reason}\n\n{self.table}"

    def _repr_html_(self) -> str:
        return explanation_html(self.to_dict())


class ScoredItem(Item):
    score: float
    reason: str | None = Field(None, description="With `explain`: one sentence.")
    path: Path | None = None
    promoted: Promoted = False


class Recommendations(Listing):
    model_config = example(
        user="1",
        model="20270102-030000-5c1f0a",
        source="personal",
        degraded=False,
        items=[{"item": "1", "title": "Toy Story (1995)", "score": 4.2}],
    )

    user: str | None
    model: str
    source: Source
    degraded: Degraded
    items: list[ScoredItem]
    reason: WhyEmpty = None
    unknown: Unknown = []


class RankedItem(Item):
    probability: float
    promoted: Promoted = False


class Ranking(Listing):
    user: str
    model: str
    source: Source
    degraded: Degraded
    relative: bool = Field(description="Negatives were sampled: only the order holds.")
    items: list[RankedItem]
    unknown: Unknown = []


class SimilarItems(Listing):
    item: str
    model: str
    degraded: Degraded
    items: list[ScoredItem]
    reason: WhyEmpty = None


class ScoredUser(Result):
    user: str
    score: float


class Audience(Listing):
    rows_field: ClassVar[str] = "users"

    item: str
    model: str
    degraded: Degraded
    users: list[ScoredUser]


class FoundItems(Listing):
    items: list[Item]


class ItemState(Item):
    """One item, with the edits laid over what the files said."""

    model: str
    hidden: bool
    available: bool = Field(description="False if it is out of stock, or has left the items file.")
    facts: dict[str, list[str]] = Field(description="The values of each relation.")
    private: list[str] = Field(
        [], description="For an admin: the relations that others do not see."
    )
    degraded: Degraded


class EditInForce(Result):
    """A field that is absent has its value from the files."""

    item: str
    title: str | None = None
    description: str | None = None
    hidden: bool | None = None
    facts: dict[str, list[str]] = Field(description="The values of each edited relation.")
    replaces_facts: bool = Field(description="A PUT has also removed the other relations' values.")


class Edits(Listing):
    rows_field: ClassVar[str] = "edits"

    model: str
    total: int = Field(description="How many items have an edit in force.")
    edits: list[EditInForce]
    next: str | None = Field(description="The `after` for the next page; null on the last.")
    degraded: Degraded


class HistoryEntry(Item):
    feedback: Feedback
    timestamp: float | None = Field(description="Unix seconds.")
    hidden: bool


class MutedFact(Result):
    relation: str
    tail: str


class UserHistory(Listing):
    rows_field: ClassVar[str] = "history"

    user: str
    model: str
    degraded: Degraded
    total: int = Field(description="The length of the whole history.")
    history: list[HistoryEntry] = Field(description="The latest first.")
    muted: list[MutedFact] = Field([], description="No list of the user's has items with these.")
    ignored: list[Item] = Field([], description="Seen, but nothing is drawn from them.")
    unknown: Unknown = []


class KnownUser(Result):
    user: str
    n_items: int


class KnownUsers(Listing):
    rows_field: ClassVar[str] = "users"

    users: list[KnownUser]


class ModelSummary(Result):
    version: str
    created: datetime
    recipe: str
    world_size: int
    models: list[str]
    counts: dict[str, int]
    metrics: dict[str, dict[str, float]] = Field(description="Quality, by held-out part.")
    notes: list[str]
    feedback_types: list[str]


class NamedScenario(Result):
    """A scenario's rules, as `PUT /scenarios/{name}` takes them, with its name."""

    name: str
    filter: list[str]
    boost: list[Boost]
    cap: list[Cap]
    pin: list[Pin]
    diversity: float


class Scenarios(Listing):
    rows_field: ClassVar[str] = "scenarios"

    scenarios: list[NamedScenario]


class FeedbackReceipt(Result):
    model_config = example(accepted=1, new_items=[])

    accepted: int
    new_items: list[str] = Field(
        description="Not in the catalogue. Their feedback counts once they are added."
    )


class EditReceipt(Result):
    model_config = example(edited=1, new_items=["elio"])

    edited: int
    new_items: list[str] = Field(description="The items that this request added.")


class PatchReceipt(Result):
    model_config = example(edited=1, unknown=[])

    edited: int
    unknown: Unknown


class DeletionReceipt(Result):
    user: str
    archive_purged: bool = Field(
        description="False if the folder is read-only: the next training purges it."
    )


class Health(Result):
    status: Literal["ok", "degraded"]


class Problem(Result):
    detail: str
