"""The answer to each read, as JSON data. Each function takes a `Subject` and a valid request."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from itertools import groupby, islice
from typing import Any, NamedTuple

import numpy as np

from whyrec.errors import RequestError, UnknownScenarioError
from whyrec.explain import Question
from whyrec.feedback import Kind, fates, ignored_pairs
from whyrec.history import History
from whyrec.items.catalogue import Catalogue
from whyrec.lists import eligibility
from whyrec.lists.arranging import Page
from whyrec.lists.click import click_probabilities, is_relative
from whyrec.lists.options import ListOptions
from whyrec.live.feedback_types import DROPPED, feedback_types
from whyrec.live.merge import event_log, visitor_history
from whyrec.live.mutes import MUTE_TYPES, muted_facts, trained_mutes
from whyrec.queries import requests
from whyrec.queries.fields import unix_seconds
from whyrec.queries.snapshot import Snapshot
from whyrec.queries.trend_reasons import word_trends
from whyrec.queries.why_not import add_standing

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
    if any(types[event.type] in MUTE_TYPES for event in history):
        raise RequestError("A history cannot hold a mute. Use a filter such as !brand:Acme.")
    return [
        (event.item, types[event.type], unix_seconds(event.timestamp) if event.timestamp else None)
        for event in history
        if types[event.type] != DROPPED
    ]


def recommend(subject: Subject, query: requests.ListQuery, page: Page | None = None) -> Json:
    """The subject's top items. Pass `page` if the list has already been found in a batch."""
    snapshot, history, options = subject.snapshot, subject.history, query.options
    if page is None:
        [page] = snapshot.lists.top_picks([(history, options)])
    answer = list_answer(subject, page)
    if not (items := answer["items"]):
        answer["reason"] = why_empty(snapshot, history, options)
    if query.explain:
        snapshot.explainer.add_reasons(subject.user, history, items, options.without)
        word_trends(snapshot, history, items)
        word_promotions(snapshot, items)
    return answer


def list_answer(subject: Subject, page: Page) -> Json:
    """A list of scored items in the shape of `/recommend`, without any reasons."""
    answer = _about(subject)
    answer["items"] = _scored_items(subject.snapshot.catalogue, page)
    return _with_status(answer, subject)


def word_promotions(snapshot: Snapshot, entries: list[Json]) -> None:
    """A pinned entry's reason says that it is promoted, since its score did not put it there."""
    for entry in entries:
        if "promoted" in entry:
            entry["reason"] = snapshot.templates.sentences.promoted.format()
            entry.pop("path", None)


def why_empty(snapshot: Snapshot, history: History, options: ListOptions) -> str:
    """A sentence that says why a list has no item."""
    lists = snapshot.lists
    is_ruled = lists.has_rules(options)
    if (is_ruled or history.muted) and len(snapshot.recommender.recommend(history, options).items):
        causes = ["the scenario's rules or the caps"] * is_ruled + ["the user's mutes"] * bool(
            history.muted
        )
        return f"{', or '.join(causes).capitalize()} leave no item for this page."
    return eligibility.why_empty(snapshot.catalogue, history, options)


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
                Question(who.user, who.history, item, query.paths, query.options.without)
                for who, query, item in group
            ]
        )
    found = []
    for explanation, (subject, query, item) in zip(explanations, wanted, strict=True):
        add_standing(
            answer := dict(explanation), subject.snapshot, subject.history, query.options, item
        )
        found.append(_with_status(answer, subject))
    return found


def rank(subject: Subject, candidates: requests.Candidates) -> Json:
    """The eligible candidates, ordered by the subject's probability of clicking each.

    A boost is added to the log-odds for the order, and leaves the stated probability as it is.
    """
    snapshot, catalogue = subject.snapshot, subject.snapshot.catalogue
    indices = {id_: catalogue.index(id_) for id_ in candidates.items}
    items = np.array([index for index in indices.values() if index is not None], np.intp)
    chances = click_probabilities(snapshot.bundle, catalogue.scorer, subject.history, items)
    odds = np.clip(chances, 1e-30, None) / np.clip(1 - chances, 1e-30, None)
    page = snapshot.lists.of_scores(np.log(odds), candidates.options, items, subject.history)
    entries, by_item = _scored_items(catalogue, page), dict(zip(items, chances, strict=True))
    for entry, item in zip(entries, page.items, strict=True):
        entry["probability"] = float(by_item[item])
        del entry["score"]
    answer = _about(subject) | {"relative": is_relative(snapshot.bundle), "items": entries}
    unknown = [id_ for id_, index in indices.items() if index is None]
    return _with_status(answer, subject._replace(unknown=unknown))


def similar(subject: Subject, query: requests.SimilarQuery, item: str) -> Json:
    """The items most like one item."""
    snapshot, catalogue = subject.snapshot, subject.snapshot.catalogue
    index = catalogue.require(item)
    items = _scored_items(catalogue, snapshot.lists.similar(index, query.options, subject.history))
    answer: Json = {"item": item, "model": snapshot.version, "items": items}
    if not items:
        reader = replace(History.of(dislike=[index]), muted=subject.history.muted)
        answer["reason"] = why_empty(snapshot, reader, query.options)
    if query.explain:
        snapshot.explainer.add_similar_reasons(index, items)
        word_promotions(snapshot, items)
    return _with_status(answer, subject._replace(unknown=[]))


def audience(subject: Subject, query: requests.AudienceQuery, item: str) -> Json:
    """The trained users who are most likely to want an item, and have not met it."""
    snapshot = subject.snapshot
    index = snapshot.catalogue.require(item)
    having, left_out = snapshot.catalogue.fact_filter.having, set(snapshot.deleted)
    has_fact = cache(lambda fact: having((fact,))[index])
    for row, mutes in trained_mutes(snapshot.bundle).items():
        if any(map(has_fact, muted_facts(mutes))):
            left_out.add(snapshot.bundle.users[row])
    rows, scores = snapshot.recommender.audience(index, query.k, left_out)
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
    answer: Json = {"user": subject.user, "model": subject.snapshot.version, "total": len(history)}
    corrections = {
        "muted": [{"relation": relation, "tail": tail} for relation, tail in history.muted],
        "ignored": [_named(catalogue, item) for item in _ignored(catalogue, history)],
    }
    answer |= {name: listed for name, listed in corrections.items() if listed}
    return _with_status({**answer, "history": entries}, subject)


def _ignored(catalogue: Catalogue, history: History) -> list[int]:
    if not len(history.withheld):
        return []
    events, row = history.events, history.user_index or 0
    events = event_log(catalogue.bundle).events(row, row + 1) if events is None else events
    items = ignored_pairs(events, fates(events)).astype(np.int32)  # A pair's lower half.
    ignored: list[int] = items[items < len(catalogue)].tolist()
    return ignored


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


def scenario(subject: Subject, _: requests.NoOptions, name: str) -> Json:
    """One scenario's rules."""
    if (found := subject.snapshot.scenarios.get(name)) is None:
        raise UnknownScenarioError(f"There is no scenario {name!r}.")
    return {"name": name, **found.model_dump(mode="json")}


def scenarios(subject: Subject, options: requests.NoOptions) -> Json:
    """Every scenario, by name."""
    names = sorted(subject.snapshot.scenarios)
    return {"scenarios": [scenario(subject, options, name) for name in names]}


def _about(subject: Subject) -> Json:
    source = "personal" if subject.history.n_met else "popular"
    return {"user": subject.user, "model": subject.snapshot.version, "source": source}


def _with_status(answer: Json, subject: Subject) -> Json:
    answer["degraded"] = subject.degraded
    if subject.unknown:
        answer["unknown"] = subject.unknown
    return answer


def _scored_items(catalogue: Catalogue, page: Page) -> list[Json]:
    ids, titles = catalogue.ids_and_titles(indices := page.items.tolist())
    entries: list[Json] = [
        {"item": item_id, "title": title, "score": score}
        for item_id, title, score in zip(ids, titles, page.scores.tolist(), strict=True)
    ]
    for item in page.pinned.intersection(indices):
        entries[indices.index(item)]["promoted"] = True
    return entries


def _named(catalogue: Catalogue, item: int) -> Json:
    return {"item": catalogue.item_id(item), "title": catalogue.title(item)}
