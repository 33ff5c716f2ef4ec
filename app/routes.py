"""FastAPI's routes: one for each row of the route table, and those for probes and metrics."""

import asyncio
from collections.abc import Callable, Sequence
from inspect import Parameter, Signature
from typing import Annotated, Any

import orjson
from fastapi import APIRouter, Body, Depends, Path, Query, Request, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4

from whyrec.app import metrics
from whyrec.app.access import is_admin, require_admin
from whyrec.app.replica import Replica
from whyrec.app.table import PathId, Route
from whyrec.errors import RequestError
from whyrec.queries import results
from whyrec.queries.answers import Json

PROBLEMS = {
    400: ("The body cannot be read.", "There was an error parsing the body"),
    401: ("The key is missing or wrong.", "Send a valid key in the X-API-Key header."),
    403: (
        "The key, host name or origin may not use this route.",
        "A web page on another origin may not call this service.",
    ),
    404: ("The item is not in the catalogue.", "There is no item 'x' in the catalogue."),
    413: ("The body is too large.", "The body is over the limit of 1,048,576 bytes."),
    422: ("The request is invalid, or past a limit.", "k: Input should be a valid integer."),
    503: (
        "The service is not ready, or a write did not reach the store.",
        "The service is not ready. The model is loading.",
    ),
}
"""For each error status, what it means and an example of its message."""
EXAMPLE_IDS = {"user": "1", "item": "2", "name": "home"}


def table_routes(table: Sequence[Route]) -> APIRouter:
    """A router with a FastAPI route for each row of the table."""
    router = APIRouter(responses=_problems(*PROBLEMS))
    for route in table:
        checks: list[Callable[..., Any]] = [require_admin] if route.is_admin else []
        router.add_api_route(
            route.path,
            _endpoint(route),
            methods=[route.method],
            name=route.name,
            description=route.description,
            tags=["admin" if route.is_admin else "recommendations"],
            dependencies=[Depends(check) for check in checks + [_refuse_query] * route.has_body],
            response_model=route.result,
        )
    return router


def operations_routes(replica: Replica) -> APIRouter:
    """A router with the two probes and the metrics."""
    router = APIRouter(tags=["operations"])
    no_key: dict[str, Any] = {"security": []}

    @router.get("/health/live", response_model=results.Health, openapi_extra=no_key)
    async def live() -> Response:
        """The process answers. This depends on nothing outside it."""
        return _json({"status": "ok"})

    @router.get(
        "/health/ready",
        response_model=results.Health,
        responses=_problems(503),
        openapi_extra=no_key,
    )
    async def ready() -> Response:
        """A model is loaded and deletions are known. A later outage of the store keeps it ready."""
        is_degraded = replica.snapshot and replica.store_client.outage
        return _json({"status": "degraded" if is_degraded else "ok"})

    @router.get("/metrics", response_class=PlainTextResponse, responses=_problems(401, 403))
    async def prometheus_metrics() -> Response:
        """Metrics in Prometheus's text format."""
        text = await asyncio.to_thread(metrics.exposition)
        return Response(text, media_type=CONTENT_TYPE_PLAIN_0_0_4)

    return router


def _endpoint(route: Route) -> Callable[..., Any]:
    """A function whose signature tells FastAPI how to parse, validate and document the route."""

    async def endpoint(request: Any, call: Request, **ids: Any) -> Response:
        if route.has_private:
            ids["is_admin"] = is_admin(call.scope)
        return _json(await route.handler(request, **ids))

    annotations: dict[str, Any] = {
        name: Annotated[PathId, Path(description="Percent-encoded.", examples=[EXAMPLE_IDS[name]])]
        for name in route.id_names
    }
    annotations["request"] = Annotated[route.request, Body() if route.has_body else Query()]
    annotations["call"] = Request
    endpoint.__signature__ = Signature(  # type: ignore[attr-defined]
        [
            Parameter(name, Parameter.KEYWORD_ONLY, annotation=annotation)
            for name, annotation in annotations.items()
        ]
    )
    return endpoint


async def _refuse_query(request: Request) -> None:
    if request.query_params:
        name = next(iter(request.query_params))[:64]
        raise RequestError(f"{name}: This endpoint takes no query string. Use the JSON body.")


def _problems(*statuses: int) -> dict[int | str, dict[str, Any]]:
    return {
        status: {
            "model": results.Problem,
            "description": PROBLEMS[status][0],
            "content": {"application/json": {"example": {"detail": PROBLEMS[status][1]}}},
        }
        for status in statuses
    }


def _json(answer: bytes | Json) -> Response:
    body = answer if isinstance(answer, bytes) else orjson.dumps(answer)
    return Response(body, media_type="application/json")
