"""Lists as the JSON objects that the service and the command line both give."""

from typing import Any

from whyrec.history import History
from whyrec.items.catalogue import Catalogue
from whyrec.lists.eligibility import why_empty
from whyrec.lists.options import ListOptions
from whyrec.lists.recommender import Recommender
from whyrec.score.ranking import Ranked

Json = dict[str, Any]


def listed_items(catalogue: Catalogue, ranked: Ranked) -> list[Json]:
    indices = ranked.items.tolist()
    return [
        {"item": item_id, "title": title, "score": score}
        for item_id, title, score in zip(
            *catalogue.ids_and_titles(indices), ranked.scores.tolist(), strict=True
        )
    ]


def list_answer(
    recommender: Recommender,
    user_id: str | None,
    history: History,
    options: ListOptions,
    ranked: Ranked,
    *,
    degraded: bool = False,
    unknown: list[str] | None = None,
) -> Json:
    """The answer of `/recommend`. `reason` and `unknown` appear only when they say something."""
    catalogue = recommender.catalogue
    answer: Json = {
        "user": user_id,
        "model": catalogue.bundle.version,
        "source": "personal" if history.n_met else "popular",
        "degraded": degraded,
        "items": listed_items(catalogue, ranked),
    }
    if not answer["items"]:
        answer["reason"] = why_empty(catalogue, history, options)
    if unknown:
        answer["unknown"] = unknown
    return answer


def similar_answer(recommender: Recommender, item: int, options: ListOptions) -> Json:
    catalogue = recommender.catalogue
    answer: Json = {
        "item": catalogue.item_id(item),
        "model": catalogue.bundle.version,
        "items": listed_items(catalogue, recommender.similar(item, options)),
    }
    if not answer["items"]:
        answer["reason"] = why_empty(catalogue, History.of(dislike=[item]), options)
    return answer


def audience_answer(catalogue: Catalogue, item: int, ranked: Ranked) -> Json:
    users = zip(ranked.items.tolist(), ranked.scores.tolist(), strict=True)
    return {
        "item": catalogue.item_id(item),
        "model": catalogue.bundle.version,
        "users": [{"user": catalogue.bundle.users[user], "score": score} for user, score in users],
    }
