"""Puts one worker's application together."""

import gc
import sys
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any

from fastapi import FastAPI, Request, Response
from starlette.middleware.body_limit import RequestBodyLimitMiddleware

from whyrec.app import explorer, problems, routes
from whyrec.app.access import Access
from whyrec.app.fast_path import FastPath
from whyrec.app.logs import AccessLog, configure_logs
from whyrec.app.middleware import RequestMiddleware
from whyrec.app.reads import Reads
from whyrec.app.replica import Replica
from whyrec.app.settings import Settings
from whyrec.app.table import route_table


def create_app(
    artifacts: Path,
    settings: Settings,
    *,
    is_local: bool = True,
    on_start: Callable[[], None] | None = None,
) -> FastAPI:
    """The ASGI application that serves an artifacts folder.

    `is_local` says that the socket is on loopback. `on_start` is called once the model is loaded.
    """
    replica = Replica(artifacts, settings)
    reads, access_log = Reads(replica, settings), AccessLog()

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        async with replica.running():
            if on_start:
                on_start()
            yield
            reads.close()
        access_log.flush()

    async def on_error(_: Request, error: Exception) -> Response:
        is_expected = isinstance(error, problems.EXPECTED)
        return problems.problem(error) if is_expected else problems.failure()

    api = FastAPI(
        title="whyrec",
        version=version("whyrec"),
        summary="Recommendations that can say why.",
        lifespan=lifespan,
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
        generate_unique_id_function=lambda route: route.name,
        exception_handlers=dict.fromkeys([*problems.EXPECTED, Exception], on_error),
    )
    table = route_table(replica, reads)
    # The last one added sees a request first. The fast path takes only short bodies.
    api.add_middleware(RequestBodyLimitMiddleware, max_body_size=problems.MAX_BODY_BYTES)
    api.add_middleware(FastPath, table)
    api.add_middleware(
        RequestMiddleware,
        Access(settings, is_local=is_local),
        access_log if settings.access_log else None,
        settings.root_path,
    )
    api.include_router(routes.table_routes(table))
    api.include_router(routes.operations_routes(replica))
    api.include_router(explorer.router)
    api.state.service = replica
    _describe_key(api.openapi())
    return api


def _describe_key(document: dict[str, Any]) -> None:
    """The middleware checks the key, so FastAPI does not know of it. An open service needs none."""
    key = {"type": "apiKey", "in": "header", "name": "X-API-Key"}
    bearer = {"type": "http", "scheme": "bearer"}
    document["components"]["securitySchemes"] = {"key": key, "bearer": bearer}
    document["security"] = [{"key": []}, {"bearer": []}, {}]


def start_worker(
    artifacts: Path, settings: Settings, is_local: bool, on_start: Callable[[], None] | None
) -> FastAPI:
    """Set up a process that does nothing but serve, and return its application."""
    configure_logs()
    sys.setswitchinterval(0.0005)  # How long a thread's long work may hold up the event loop.
    gc.set_threshold(10_000)
    return create_app(artifacts, settings, is_local=is_local, on_start=on_start)
