"""What each read accepts, with every limit. HTTP, Python and the command line all use these."""

import re
from functools import cached_property, lru_cache
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from whyrec.lists.options import MAX_EXCLUDED, MAX_FILTERS, MAX_K, MAX_OFFSET, ListOptions
from whyrec.queries.fields import MAX_BATCH, Id, K, Name, Strict, Text, Timestamp, example

MAX_HISTORY = 10_000
MAX_CART = 200

_list_options = lru_cache(maxsize=256)(ListOptions)


class Ids(Strict):
    """The ids in an endpoint's path."""

    user: Id = ""
    item: Id = ""
    name: Name = ""


class NoOptions(Strict):
    """For a read that takes nothing."""


def _check_cap(text: str) -> str:
    if not re.fullmatch(r".+:[1-9][0-9]{0,5}", text):
        raise ValueError("a cap must look like relation:count, with a count of 1 or more")
    return text


class RuleQuery(Strict):
    """The options that say which items a list may hold."""

    scenario: Name | None = Field(None, description="The rules to apply. Default: `default`.")
    exclude: tuple[Id, ...] = Field(
        (), max_length=MAX_EXCLUDED, fail_fast=True, description="Items to leave out."
    )
    filter: tuple[Text, ...] = Field(
        (),
        max_length=MAX_FILTERS,
        fail_fast=True,
        description="`relation:value` or `relation:low..high`. OR within a relation, AND across. "
        "A leading `!` leaves the matching items out.",
        examples=[["genres:Comedy"]],
    )
    cap: tuple[Annotated[Text, AfterValidator(_check_cap)], ...] = Field(
        (),
        max_length=MAX_FILTERS,
        fail_fast=True,
        description="`relation:count`: at most so many items with one value, as in `brand:2`.",
    )

    @cached_property
    def options(self) -> ListOptions:
        """The request's options, as lists take them."""
        given = vars(self)
        caps = (text.rpartition(":") for text in self.cap)
        return _list_options(
            given.get("k", MAX_K),
            given.get("offset", 0),
            self.exclude,
            self.filter,
            given.get("include_seen", False),
            given.get("diversity", 0.0),
            tuple((fact.relation, fact.tail) for fact in given.get("without", ())),
            self.scenario,
            tuple((relation, int(count)) for relation, _, count in caps),
        )

    @cached_property
    def cache_key(self) -> str:
        """Text that is the same for any two spellings of one query."""
        return self.model_dump_json(exclude_defaults=True)


class PageQuery(RuleQuery):
    k: K = 10
    offset: int = Field(0, ge=0, le=MAX_OFFSET, description="How many to skip, for paging.")
    diversity: float = Field(0, ge=0, le=1, description="From 0, the best, to 1, the most varied.")


_IncludeSeen = Annotated[bool, Field(description="Let liked and tried items back in.")]


class _Explained(PageQuery):
    explain: bool = Field(False, description="Give each item its best reason.")


class _ForReader(Strict):
    """For a list that is otherwise the same for everybody."""

    user: Id | None = Field(None, description="Leave out what this user has muted or ignored.")


class SimilarQuery(_ForReader, _Explained):
    pass


class ListQuery(_Explained):
    include_seen: _IncludeSeen = False


class TrendingQuery(_ForReader, ListQuery):
    pass


class TogetherQuery(_ForReader, ListQuery):
    item: tuple[Id, ...] = Field(
        min_length=1,
        max_length=MAX_CART,
        fail_fast=True,
        description="The item on a product page, or each item of a cart.",
    )


class ExplainQuery(PageQuery):
    """The list options say which list `rank`, `excluded` and `cutoff` describe."""

    include_seen: _IncludeSeen = False
    paths: int = Field(default=5, ge=1, le=20, description="The most paths to return.")


class PastEvent(Strict):
    """One entry of an anonymous visitor's ordered history."""

    item: Id
    type: Name = Field("like", description="A feedback type, as `/model` lists them.")
    timestamp: Timestamp | None = Field(None, description="ISO 8601 or Unix time.")


def _as_event(entry: Any) -> Any:
    return entry if isinstance(entry, dict) else {"item": entry}


_Entry = Annotated[PastEvent, BeforeValidator(_as_event, json_schema_input_type=PastEvent | Id)]
_Items = Annotated[tuple[Id, ...], Field(max_length=MAX_HISTORY, fail_fast=True)]


class CutFact(Strict):
    """A fact of the items that are scored, as an explanation's `facts` names it."""

    relation: Name
    tail: Id


class Visit(Strict):
    """The history of an anonymous visitor, or else a known user; and the facts to cut, if any."""

    user: Id | None = Field(None, description="Use this user's stored history.")
    history: tuple[_Entry, ...] = Field(
        (), max_length=MAX_HISTORY, fail_fast=True, description="Events or item ids, oldest first."
    )
    like: _Items = ()
    tried: _Items = ()
    dislike: _Items = ()
    without: tuple[CutFact, ...] = Field(
        (), max_length=MAX_FILTERS, fail_fast=True, description="Cut the paths through these facts."
    )

    @model_validator(mode="after")
    def _check_one_history(self) -> Self:
        if self.user is not None and (self.history or self.like or self.tried or self.dislike):
            raise ValueError("give a user or a history, but not both")
        return self


class VisitList(Visit, ListQuery):
    model_config = example(like=["1", "2"], k=5)


class VisitExplanation(Visit, ExplainQuery):
    model_config = example(like=["1", "2"], item="3")
    item: Id


class Candidates(RuleQuery):
    model_config = example(items=["1", "2", "3"])
    items: tuple[Id, ...] = Field(max_length=MAX_BATCH, fail_fast=True)


class AudienceQuery(Strict):
    k: K = 10


class SearchQuery(Strict):
    q: Text = Field("", description="An item's id, or words of its title.")
    k: K = 10


class HistoryQuery(Strict):
    k: K = 1000
    offset: int = Field(0, ge=0, le=10**9, description="How many to skip, for paging.")


class EditsQuery(HistoryQuery):
    after: Id | None = Field(None, description="Start after this item: the last page's `next`.")


class UsersQuery(Strict):
    limit: K = 10
