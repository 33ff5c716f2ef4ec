"""The table of reads. The service's routes, `Model` and `Client` are all driven by it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, TypeVar

from whyrec.queries import answers, items, placements, requests, results
from whyrec.queries.fields import Strict

R = TypeVar("R", bound=results.Result)


@dataclass(frozen=True, eq=False)
class Read(Generic[R]):
    """One read endpoint.

    `request` is its query string or, for a POST, its body. `answer` takes the subject, that
    request, and any id of the path but `user`. It gives JSON in the shape of `result`.
    """

    name: str
    method: str
    path: str
    request: type[Strict]
    result: type[R]
    answer: Callable[..., answers.Json]
    description: str
    is_admin: bool = False
    has_private: bool = False
    """`answer` also takes `is_admin`, and tells an admin more."""


RECOMMEND = Read(
    "recommend",
    "GET",
    "/recommend/{user}",
    requests.ListQuery,
    results.Recommendations,
    answers.recommend,
    "A user's top items. An unknown user gets the popular ones.",
)
RECOMMEND_FOR_HISTORY = Read(
    "recommend_for_history",
    "POST",
    "/recommend",
    requests.VisitList,
    results.Recommendations,
    answers.recommend,
    "Top items for an anonymous history, which is not stored.",
)
EXPLAIN = Read(
    "explain",
    "GET",
    "/explain/{user}/{item}",
    requests.ExplainQuery,
    results.Explanation,
    answers.explain,
    "Why this item gets its score for this user.",
)
EXPLAIN_FOR_HISTORY = Read(
    "explain_for_history",
    "POST",
    "/explain",
    requests.VisitExplanation,
    results.Explanation,
    answers.explain_visit,
    "Why this item gets its score for an anonymous history.",
)
RANK = Read(
    "rank",
    "POST",
    "/rank/{user}",
    requests.Candidates,
    results.Ranking,
    answers.rank,
    "Order items by click probability. Hidden, unavailable and muted ones are left out.",
)
SIMILAR = Read(
    "similar",
    "GET",
    "/similar/{item}",
    requests.SimilarQuery,
    results.SimilarItems,
    answers.similar,
    "Items like this one.",
)
AGAIN = Read(
    "again",
    "GET",
    "/again/{user}",
    requests.ListQuery,
    results.Recommendations,
    placements.again,
    "What this user has had, and is likely to want again now.",
)
TOGETHER = Read(
    "together",
    "GET",
    "/together",
    requests.TogetherQuery,
    results.Recommendations,
    placements.together,
    "What goes in the same basket or session as these items.",
)
TRENDING = Read(
    "trending",
    "GET",
    "/trending",
    requests.TrendingQuery,
    results.Recommendations,
    placements.trending,
    "What most people have taken to lately, live feedback included.",
)
SEARCH = Read(
    "search_items",
    "GET",
    "/items",
    requests.SearchQuery,
    results.FoundItems,
    answers.search,
    "Items with this id, or with all these words in their title.",
)
ITEM = Read(
    "item",
    "GET",
    "/items/{item}",
    requests.NoOptions,
    results.ItemState,
    items.item,
    "An item as it is served now. Only the admin key is shown its private relations.",
    has_private=True,
)
EDITS = Read(
    "edits",
    "GET",
    "/edits",
    requests.EditsQuery,
    results.Edits,
    items.edits,
    "A page of the item edits in force.",
    is_admin=True,
)
USER_HISTORY = Read(
    "user_history",
    "GET",
    "/users/{user}",
    requests.HistoryQuery,
    results.UserHistory,
    answers.user_history,
    "The feedback that counts for a user, one entry for each item.",
)
MODEL = Read(
    "model",
    "GET",
    "/model",
    requests.NoOptions,
    results.ModelSummary,
    answers.model_summary,
    "The version that is being served, and its quality.",
)
AUDIENCE = Read(
    "audience",
    "GET",
    "/audience/{item}",
    requests.AudienceQuery,
    results.Audience,
    answers.audience,
    "The trained users who are most likely to want this item, and have not met it.",
    is_admin=True,
)
USERS = Read(
    "some_users",
    "GET",
    "/users",
    requests.UsersQuery,
    results.KnownUsers,
    answers.some_users,
    "A few trained users, to try the service with.",
    is_admin=True,
)
SCENARIO = Read(
    "scenario",
    "GET",
    "/scenarios/{name}",
    requests.NoOptions,
    results.NamedScenario,
    answers.scenario,
    "One scenario's rules.",
    is_admin=True,
)
SCENARIOS = Read(
    "scenarios",
    "GET",
    "/scenarios",
    requests.NoOptions,
    results.Scenarios,
    answers.scenarios,
    "Every scenario.",
    is_admin=True,
)
READS = [value for value in list(globals().values()) if isinstance(value, Read)]
