"""The HTTP API. A route parses, calls and returns; its `response_model` only documents."""

import asyncio
from typing import Annotated, Any

import orjson
from fastapi import APIRouter, Body, Depends, Path, Query, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4

from whyrec.app import lookups, metrics, responses, schemas, writes
from whyrec.app.access import require_admin
from whyrec.app.reads import Reads
from whyrec.app.replica import Replica
from whyrec.lists.answers import Json, audience_answer, similar_answer

User = Annotated[schemas.PathId, Path(description="Percent-encoded.", examples=["1"])]
Item = Annotated[schemas.PathId, Path(description="Percent-encoded.", examples=["2"])]
K = Annotated[schemas.K, Query()]
PROBLEMS = {
    400: "The body cannot be read.",
    401: "The key is missing or wrong.",
    403: "The key, host name or origin may not use this route.",
    404: "The item is not in the catalogue.",
    413: "The body is too large.",
    422: "The request is invalid, or past a limit.",
    503: "The service is not ready, or a write did not reach the store.",
}


def _problems(*statuses: int) -> dict[int | str, dict[str, Any]]:
    return {s: {"model": responses.Problem, "description": PROBLEMS[s]} for s in statuses}


def _json(answer: bytes | Json) -> Response:
    body = answer if isinstance(answer, bytes) else orjson.dumps(answer)
    return Response(body, media_type="application/json")


def _router(tag: str, *, is_admin: bool = False) -> APIRouter:
    return APIRouter(
        tags=[tag],
        dependencies=[Depends(require_admin)] if is_admin else [],
        responses=_problems(*PROBLEMS),
    )


def list_routes(reads: Reads) -> APIRouter:
    router = _router("recommendations")

    @router.get("/recommend/{user}", response_model=responses.Recommendations)
    async def recommend(user: User, query: Annotated[schemas.ListQuery, Query()]) -> Response:
        """A user's top items. An unknown user gets the popular ones."""
        return _json(await reads.recommend(user, query))

    @router.post("/recommend", response_model=responses.Recommendations)
    async def recommend_for_history(visit: schemas.VisitList) -> Response:
        """Top items for an anonymous history, which is not stored."""
        return _json(await reads.recommend_visitor(visit))

    @router.get("/explain/{user}/{item}", response_model=responses.Explained)
    async def explain(
        user: User, item: Item, query: Annotated[schemas.ExplainQuery, Query()]
    ) -> Response:
        """Why this item gets its score for this user."""
        return _json(await reads.explain(user, item, query))

    @router.post("/explain", response_model=responses.Explained)
    async def explain_for_history(visit: schemas.VisitExplanation) -> Response:
        """Why this item gets its score for an anonymous history."""
        return _json(await reads.explain_visitor(visit))

    @router.post("/rank/{user}", response_model=responses.Ranking)
    async def rank(user: User, candidates: schemas.Candidates) -> Response:
        """Order items by click probability. Hidden ones are left out."""
        subject = await reads.subject(user)
        return _json(await reads.in_thread(lookups.ranking, subject, candidates.items))

    @router.get("/similar/{item}", response_model=responses.SimilarItems)
    async def similar(item: Item, query: Annotated[schemas.SimilarQuery, Query()]) -> Response:
        """Items like this one."""
        snapshot, sight = await reads.look()
        index = snapshot.catalogue.require(item)
        answer = await reads.in_thread(similar_answer, snapshot.recommender, index, query.options)
        return _json(answer | {"degraded": sight is None})

    return router


def data_routes(reads: Reads) -> APIRouter:
    router = _router("data")

    @router.post("/feedback", response_model=responses.FeedbackReceipt)
    async def send_feedback(events: Annotated[schemas.FeedbackBatch, Body()]) -> Response:
        """Keep one event or a list. The next request reflects it, and repeating it is harmless."""
        return _json(await writes.record_feedback(reads.replica, events))

    @router.get("/items", response_model=responses.FoundItems)
    async def search_items(q: Annotated[schemas.Text, Query()] = "", k: K = 10) -> Response:
        """Items with this id, or with all these words in their title."""
        snapshot, _ = await reads.look()
        return _json(await reads.in_thread(lookups.found_items, snapshot, q, k))

    @router.get("/users/{user}", response_model=responses.UserHistory)
    async def user_history(
        user: User, k: K = 1000, offset: Annotated[int, Query(ge=0, le=10**9)] = 0
    ) -> Response:
        """The feedback that counts for a user, one entry for each item."""
        subject = await reads.subject(user)
        return _json(await reads.in_thread(lookups.user_history, subject, k, offset))

    @router.get("/model", response_model=responses.ModelSummary)
    async def model() -> Response:
        """The version that is being served, and its quality."""
        return _json(lookups.model_summary(reads.replica.snapshot))

    return router


def admin_routes(reads: Reads) -> APIRouter:
    router, replica = _router("admin", is_admin=True), reads.replica

    @router.put("/items/{item}", response_model=responses.EditReceipt)
    async def edit_item(item: Item, edit: schemas.Edit) -> Response:
        """Add an item, or change its title, facts or visibility. This outranks the items file."""
        return _json(await writes.edit_items(replica, [(item, edit.as_edit())]))

    @router.put("/items", response_model=responses.EditReceipt)
    async def edit_items(edits: Annotated[schemas.EditBatch, Body()]) -> Response:
        """Add or change several items at once."""
        return _json(await writes.edit_items(replica, [(e.item, e.as_edit()) for e in edits]))

    @router.delete("/items/{item}/edits", response_model=responses.EditReceipt)
    async def withdraw_edits(item: Item) -> Response:
        """Withdraw an item's edits. What a model has learned from them lasts until the next."""
        return _json(await writes.edit_items(replica, [(item, None)]))

    @router.get("/audience/{item}", response_model=responses.Audience)
    async def audience(item: Item, k: K = 10) -> Response:
        """The trained users who are most likely to want this item, and have not met it."""
        snapshot, sight = await reads.look()
        index = snapshot.catalogue.require(item)
        deleted = await reads.in_thread(replica.mirror.deleted_after, snapshot.position.deleted)
        ranked = await reads.in_slow_thread(snapshot.recommender.audience, index, k, deleted)
        answer = audience_answer(snapshot.catalogue, index, ranked)
        return _json(answer | {"degraded": sight is None})

    @router.get("/users", response_model=responses.KnownUsers)
    async def some_users(limit: K = 10) -> Response:
        """A few trained users, to try the service with."""
        snapshot, _ = await reads.look()
        return _json(await reads.in_thread(lookups.known_users, snapshot, limit))

    @router.delete("/users/{user}", response_model=responses.DeletionReceipt)
    async def delete_user(user: User) -> Response:
        """Forget everything that a user has done so far, in every model and later training."""
        return _json(await writes.delete_user(replica, user))

    return router


def operations_routes(replica: Replica) -> APIRouter:
    router = APIRouter(tags=["operations"])
    no_key: dict[str, Any] = {"security": []}

    @router.get("/health/live", response_model=responses.Health, openapi_extra=no_key)
    async def live() -> Response:
        """The process answers. This depends on nothing outside it."""
        return _json({"status": "ok"})

    @router.get(
        "/health/ready",
        response_model=responses.Health,
        responses=_problems(503),
        openapi_extra=no_key,
    )
    async def ready() -> Response:
        """A model is loaded and deletions are known. A later outage of the store keeps it ready."""
        return _json(
            {"status": "degraded" if replica.snapshot and replica.store_client.outage else "ok"}
        )

    @router.get("/metrics", response_class=PlainTextResponse, responses=_problems(401, 403))
    async def prometheus_metrics() -> Response:
        """Metrics in Prometheus's text format."""
        text = await asyncio.to_thread(metrics.exposition)
        return Response(text, media_type=CONTENT_TYPE_PLAIN_0_0_4)

    return router
