"""The answer to each read, as JSON data. Each function takes a `Subject` and a valid request."""

import math
from collections.abc import Sequence
from itertools import groupby, islice
from typing import Any, NamedTuple

import numpy as np

from whyrec.errors import RequestError
from whyrec.explain import Question
from whyrec.feedback import Kind
from whyrec.history import History
from whyrec.items.catalogue import Catalogue
from whyrec.lists.click import click_probabilities, is_relative
from whyrec.lists.eligibility import why_empty
from whyrec.live.feedback_types import IGNORE, feedback_types
from whyrec.live.merge import visitor_history
from whyrec.queries import requests
from whyrec.queries.fields import unix_seconds
from whyrec.queries.snapshot import Snapshot
from whyrec.score.ranking import Ranked

Json = dict[str, Any]


class Subject(NamedTuple):
    """Who an answer is for, and the snapshot to answer from."""

    snapshot: Snapshot
    user: str | None
    history: History
    unknown: list[str]
    """The ids in the user's events that are not in the catalogue."""
    degraded: bool = False
    """The live store did not answer, so the history may lack recent feedback."""
    is_as_trained: bool = False
    """The user has no event that the model lacks, so their precomputed list holds."""


def anonymous(snapshot: Snapshot, request: object, degraded: bool = False) -> Subject:
    """The subject of a request that names no user: its own history, or else an empty one."""
    if not isinstance(request, requests.Visit):
        return Subject(snapshot, None, History.of(), [], degraded)
    events = _typed_events(snapshot, request.history) if request.history else []
    sets = request.like, request.tried, request.dislike
    return Subject(snapshot, None, *visitor_history(snapshot.catalogue, *sets, events), degraded)


def _typed_events(
    snapshot: Snapshot, history: Sequence[requests.PastEvent]
) -> list[tuple[str, str, float | None]]:
    types = feedback_types(snapshot.bundle.manifest)
    if unknown := [event.type for event in history if event.type not in types]:
        raise RequestError(
            f"{unknown[0]!r} is not a feedback type. Use one of: {', '.join(types)}."
        )
    return [
        (event.item, types[event.type], unix_seconds(event.timestamp) if event.timestamp else None)
        for event in history
        if types[event.type] != IGNORE
    ]


def recommend(subject: Subject, query: requests.ListQuery, ranked: Ranked | None = None) -> Json:
    """The subject's top items. Pass `ranked` if the list has already been found in a batch."""
    snapshot, history, options = subject.snapshot, subject.history, query.options
    if ranked is None:
        ranked = snapshot.recommender.recommend(history, options)
    answer = list_answer(subject, ranked)
    if not (items := answer["items"]):
        answer["reason"] = why_empty(snapshot.catalogue, history, options)
    if query.explain:
        snapshot.explainer.add_reasons(subject.user, history, items, options.without)
    return answer


def list_answer(subject: Subject, ranked: Ranked) -> Json:
    """A list of scored items in the shape of `/recommend`, without any reasons."""
    answer = _about(subject)
    answer["items"] = _scored_items(subject.snapshot.catalogue, ranked)
    return _with_status(answer, subject)


def explain(subject: Subject, query: requests.ExplainQuery, item: str) -> Json:
    """Why an item gets its score for the subject."""
    return explain_many([(subject, query, subject.snapshot.catalogue.require(item))])[0]


def explain_visit(subject: Subject, visit: requests.VisitExplanation) -> Json:
    """`explain`, for a request that names the item in its body."""
    return explain(subject, visit, visit.item)


def explain_many(wanted: Sequence[tuple[Subject, requests.ExplainQuery, int]]) -> list[Json]:
    """`explain` for several subjects and item indices at once, which is faster."""
    explanations = []
    for snapshot, group in groupby(wanted, lambda one: one[0].snapshot):
        explanations += snapshot.explainer.explain_many(
            [
                Question(who.user, who.history, item, query.paths, requests.cuts(query))
                for who, query, item in group
            ]
        )
    return [
        _with_status(dict(explanation), subject)
        for explanation, (subject, _, _) in zip(explanations, wanted, strict=True)
    ]


def rank(subject: Subject, candidates: requests.Candidates) -> Json:
    """The visible candidates, ordered by the subject's probability of clicking each."""
    snapshot, catalogue = subject.snapshot, subject.snapshot.catalogue
    indices = {id_: catalogue.index(id_) for id_ in candidates.items}
    items = [i for i in indices.values() if i is not None and not catalogue.hidden[i]]
    chances = click_probabilities(
        snapshot.bundle, catalogue.scorer, subject.history, np.array(items, np.intp)
    )
    answer = _about(subject) | {
        "relative": is_relative(snapshot.bundle),
        "items": [
            {**_named(catalogue, items[place]), "probability": float(chances[place])}
            for place in np.argsort(-chances, kind="stable")
        ],
    }
    unknown = [id_ for id_, index in indices.items() if index is None]
    return _with_status(answer, subject._replace(unknown=unknown))


def similar(subject: Subject, query: requests.SimilarQuery, item: str) -> Json:
    """The items most like one item."""
    snapshot, catalogue = subject.snapshot, subject.snapshot.catalogue
    index = catalogue.require(item)
    items = _scored_items(catalogue, snapshot.recommender.similar(index, query.options))
    answer: Json = {"item": item, "model": snapshot.version, "items": items}
    if not items:
        answer["reason"] = why_empty(catalogue, History.of(dislike=[index]), query.options)
    if query.explain:
        snapshot.explainer.add_similar_reasons(index, items)
    return _with_status(answer, subject)


def audience(subject: Subject, query: requests.AudienceQuery, item: str) -> Json:
    """The trained users who are most likely to want an item, and have not met it."""
    snapshot = subject.snapshot
    index = snapshot.catalogue.require(item)
    rows, scores = snapshot.recommender.audience(index, query.k, snapshot.deleted)
    users = [
        {"user": snapshot.bundle.users[row], "score": score}
        for row, score in zip(rows.tolist(), scores.tolist(), strict=True)
    ]
    return _with_status({"item": item, "model": snapshot.version, "users": users}, subject)


def search(subject: Subject, query: requests.SearchQuery) -> Json:
    """The visible items with an id, or with some words in their title."""
    catalogue = subject.snapshot.catalogue
    found = catalogue.search_titles(query.q, query.k)
    return {"items": [_named(catalogue, item) for item in found]}


def user_history(subject: Subject, query: requests.HistoryQuery) -> Json:
    """A page of the subject's history, the latest entry first."""
    catalogue, history = subject.snapshot.catalogue, subject.history
    page = np.argsort(-history.times, kind="stable")[query.offset : query.offset + query.k]
    columns = (column[page].tolist() for column in (history.items, history.kinds, history.times))
    entries = [
        {
            **_named(catalogue, item),
            "feedback": Kind(kind).name.lower(),
            "timestamp": None if math.isnan(time) else time,
            "hidden": bool(catalogue.hidden[item]),
        }
        for item, kind, time in zip(*columns, strict=True)
    ]
    answer = {"user": subject.user, "model": subject.snapshot.version, "total": len(history)}
    return _with_status({**answer, "history": entries}, subject)


def some_users(subject: Subject, query: requests.UsersQuery) -> Json:
    """The first few trained users who have not been deleted."""
    bundle, deleted = subject.snapshot.bundle, subject.snapshot.deleted
    users = (
        {"user": user, "n_items": len(bundle.histories[row])}
        for row, user in enumerate(bundle.users.ids)
        if user not in deleted
    )
    return {"users": list(islice(users, query.limit))}


def model_summary(subject: Subject, _: requests.NoOptions) -> Json:
    """The model's version, size and quality, and the feedback types that it takes."""
    manifest = subject.snapshot.bundle.manifest
    shown = {"version", "created", "recipe", "world_size", "counts", "metrics", "notes"}
    return manifest.model_dump(mode="json", include=shown) | {
        "models": manifest.settings.get("models", []),
        "feedback_types": list(feedback_types(manifest)),
    }


def _about(subject: Subject) -> Json:
    source = "personal" if subject.history.n_met else "popular"
    return {"user": subject.user, "model": subject.snapshot.version, "source": source}


def _with_status(answer: Json, subject: Subject) -> Json:
    answer["degraded"] = subject.degraded
    if subject.unknown:
        answer["unknown"] = subject.unknown
    return answer


def _scored_items(catalogue: Catalogue, ranked: Ranked) -> list[Json]:
    ids, titles = catalogue.ids_and_titles(ranked.items.tolist())
    return [
        {"item": item_id, "title": title, "score": score}
        for item_id, title, score in zip(ids, titles, ranked.scores.tolist(), strict=True)
    ]


def _named(catalogue: Catalogue, item: int) -> Json:
    return {"item": catalogue.item_id(item), "title": catalogue.title(item)}
