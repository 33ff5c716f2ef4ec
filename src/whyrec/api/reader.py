"""The reads that a local `Model` and a remote `Client` have in common."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from typing import Any, Self, TypeAlias, TypedDict, Unpack

from whyrec.api.frames import as_list
from whyrec.queries import endpoints, results
from whyrec.queries.answers import Json
from whyrec.queries.endpoints import R, Read
from whyrec.queries.fields import Strict
from whyrec.queries.requests import Ids, ListQuery
from whyrec.queries.table import Table

Id: TypeAlias = str | int
"""A user's or an item's id. An integer stands for its digits."""

SEQUENCE_FIELDS = {
    *("exclude", "filter", "cap", "items", "without"),
    *("history", "like", "tried", "dislike"),
}


class RuleArguments(TypedDict, total=False):
    """Which items a list may hold. docs/api.md describes each option."""

    scenario: str | None
    exclude: Iterable[Id]
    filter: str | Iterable[str]
    cap: str | Iterable[str]


class ListArguments(RuleArguments, total=False):
    offset: int
    diversity: float
    explain: bool


class RecommendArguments(ListArguments, total=False):
    include_seen: bool


class SimilarArguments(ListArguments, total=False):
    user: Id | None
    """Leave out what this user has muted or ignored."""


class SharedArguments(SimilarArguments, total=False):
    include_seen: bool


class Visit(TypedDict, total=False):
    """An anonymous visitor's feedback. `history` is ordered, oldest first; the others are not."""

    history: Iterable[Id | Mapping[str, Any]]
    like: Iterable[Id]
    tried: Iterable[Id]
    dislike: Iterable[Id]
    without: Iterable[Mapping[str, Any]]
    """Facts whose paths are cut out of the score, each with `relation` and `tail`."""


class VisitArguments(Visit, RecommendArguments, total=False):
    pass


class ExplainArguments(Visit, RuleArguments, total=False):
    k: int
    offset: int
    diversity: float
    include_seen: bool


class Reader(ABC):
    """A method for each read endpoint. An invalid argument raises `RequestError`."""

    def recommend(
        self, user: Id | None = None, k: int = 10, **options: Unpack[VisitArguments]
    ) -> results.Recommendations:
        """The top `k` items for a user or, with no user, for a `history` that is not stored.

        An unknown user gets the popular items. With `explain=True` each item has a `reason`.
        """
        if _needs_a_body(user, options):
            return self._read(endpoints.RECOMMEND_FOR_HISTORY, {"user": user, "k": k, **options})
        return self._read(endpoints.RECOMMEND, {"k": k, **options}, user=user)

    def recommend_many(
        self, users: Iterable[Id], k: int = 10, **options: Unpack[RecommendArguments]
    ) -> Table:
        """Each user's top `k` items, as one table: `user`, `rank`, `item`, `score`.

        With `explain=True` it also has the column `reason`.
        """
        query = ListQuery.of(with_lists({"k": k, **options}))
        return self._lists([Ids.of({"user": user}).user for user in as_list(users)], query)

    def explain(
        self,
        user: Id | None = None,
        item: Id | None = None,
        paths: int = 5,
        **visit: Unpack[ExplainArguments],
    ) -> results.Explanation:
        """Why an item gets its score for a user or, with no user, for a `history`.

        Returns a sentence, up to `paths` paths, and the score split by part and by history item.
        `rank` and `why_not` say where it stands in the list that the other options describe.
        Raises `UnknownItemError` if the item is not in the catalogue.
        """
        if _needs_a_body(user, visit):
            fields = {"user": user, "item": item, "paths": paths, **visit}
            return self._read(endpoints.EXPLAIN_FOR_HISTORY, fields)
        return self._read(endpoints.EXPLAIN, {"paths": paths, **visit}, user=user, item=item)

    def similar(
        self, item: Id, k: int = 10, **options: Unpack[SimilarArguments]
    ) -> results.SimilarItems:
        """The `k` items most like one item. Raises `UnknownItemError` for an unknown one."""
        return self._read(endpoints.SIMILAR, {"k": k, **options}, item=item)

    def again(
        self, user: Id, k: int = 10, **options: Unpack[RecommendArguments]
    ) -> results.Recommendations:
        """The `k` items that a user has had, and is most likely to want again now."""
        return self._read(endpoints.AGAIN, {"k": k, **options}, user=user)

    def together(
        self, items: Id | Iterable[Id], k: int = 10, **options: Unpack[SharedArguments]
    ) -> results.Recommendations:
        """The `k` items most likely to share a basket or a session with one item, or a cart."""
        return self._read(endpoints.TOGETHER, {"item": as_list(items), "k": k, **options})

    def trending(self, k: int = 10, **options: Unpack[SharedArguments]) -> results.Recommendations:
        """The `k` items that most people have taken to lately. It is the same for everybody."""
        return self._read(endpoints.TRENDING, {"k": k, **options})

    def rank(
        self, user: Id, items: Iterable[Id], **options: Unpack[RuleArguments]
    ) -> results.Ranking:
        """Your candidate items, ordered by the user's probability of clicking each."""
        return self._read(endpoints.RANK, {"items": items, **options}, user=user)

    def audience(self, item: Id, k: int = 10) -> results.Audience:
        """The `k` trained users who are most likely to want an item, and have not met it."""
        return self._read(endpoints.AUDIENCE, {"k": k}, item=item)

    def search(self, q: str, k: int = 10) -> results.FoundItems:
        """Up to `k` items whose id is `q`, or whose title holds all of its words."""
        return self._read(endpoints.SEARCH, {"q": q, "k": k})

    def item(self, item: Id) -> results.ItemState:
        """An item's title and facts, and whether it can be had. Raises `UnknownItemError`.

        A `Client` is shown the private relations only with the admin key.
        """
        return self._read(endpoints.ITEM, {}, item=item)

    def edits(self, k: int = 1000, offset: int = 0, after: Id | None = None) -> results.Edits:
        """A page of the item edits in force. For the next page, pass its `next` as `after`."""
        return self._read(endpoints.EDITS, {"k": k, "offset": offset, "after": after})

    def history(self, user: Id, k: int = 1000, offset: int = 0) -> results.UserHistory:
        """A page of the feedback that counts for a user: an entry for each item, latest first."""
        return self._read(endpoints.USER_HISTORY, {"k": k, "offset": offset}, user=user)

    def users(self, limit: int = 10) -> results.KnownUsers:
        """A few trained users, to try things with."""
        return self._read(endpoints.USERS, {"limit": limit})

    def summary(self) -> results.ModelSummary:
        """The model's version, size and quality, and the feedback types that it takes."""
        return self._read(endpoints.MODEL, {})

    def scenario(self, name: str) -> results.NamedScenario:
        """One scenario's rules. Raises `UnknownScenarioError` if there is none of that name."""
        return self._read(endpoints.SCENARIO, {}, name=name)

    def scenarios(self) -> results.Scenarios:
        """Every scenario, by name."""
        return self._read(endpoints.SCENARIOS, {})

    @abstractmethod
    def close(self) -> None:
        """Release files and connections. A `with` block does this at its end."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _read(self, read: Read[R], fields: Mapping[str, Any], **ids: Id | None) -> R:
        request = read.request.of(with_lists(fields))
        spelled = Ids.of(ids).model_dump(exclude_unset=True)
        return read.result.model_validate(self._answer(read, request, spelled))

    @abstractmethod
    def _answer(self, read: Read[Any], request: Strict, ids: dict[str, str]) -> Json:
        """The JSON answer to a valid request. `ids` are those of the endpoint's path."""

    @abstractmethod
    def _lists(self, users: list[str], query: ListQuery) -> Table:
        """The table of `recommend_many`."""


def _needs_a_body(user: Id | None, fields: Mapping[str, Any]) -> bool:
    return user is None or not Visit.__optional_keys__.isdisjoint(fields)


def with_lists(fields: Mapping[str, Any]) -> dict[str, Any]:
    """A call's arguments, with each one that stands for a sequence made a list."""
    return {
        name: as_list(value) if name in SEQUENCE_FIELDS else value for name, value in fields.items()
    }
