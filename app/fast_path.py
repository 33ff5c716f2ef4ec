"""Answers valid requests straight from the route table.

FastAPI's routing and parsing cost several times as much as a cached list. This runs inside the
application's middleware, so access, metrics and any that a user adds apply to its answers too.
Anything unusual or invalid is passed on to FastAPI's route for the same row of the table, which
words the error.
"""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, get_origin
from urllib.parse import parse_qsl

import orjson
from pydantic import TypeAdapter
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from whyrec.app import problems
from whyrec.app.access import is_admin
from whyrec.app.table import PathId, Route

MAX_BODY_BYTES = 2**14
MAX_QUERY_BYTES = 512
JSON = (b"content-type", b"application/json")

_path_id = TypeAdapter[str](PathId).validator.validate_python


class FastPath:
    """ASGI middleware for the routes of `table` that need no admin key."""

    def __init__(self, app: ASGIApp, table: Sequence[Route]) -> None:
        self._app = app
        self._routes = {
            (route.method, route.path.split("/")[1], route.path.count("/") - 1): (
                route,
                route.id_names,
                _body_parser(route) if route.has_body else _query_parser(route),
            )
            for route in table
            if not route.is_admin
        }

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        first, *segments = scope["path"][len(scope["root_path"]) + 1 :].split("/")
        found = self._routes.get((scope["method"], first, len(segments)))
        text = scope["query_string"]
        if found is None or len(text) > (0 if found[0].has_body else MAX_QUERY_BYTES):
            return await self._app(scope, receive, send)
        route, id_names, parse = found
        if route.has_body and _has_short_json(dict(scope["headers"])):
            message = await receive()
            text = b"" if message.get("more_body") else message.get("body", b"")
            receive = _replaying(message, receive)
        try:
            request, ids = parse(text), dict(zip(id_names, map(_path_id, segments), strict=True))
        except ValueError:
            return await self._app(scope, receive, send)
        scope["route"] = route
        try:
            if route.has_private:
                answer = await route.handler(request, **ids, is_admin=is_admin(scope))
            else:
                answer = await route.handler(request, **ids)
        except problems.EXPECTED as error:
            return await problems.problem(error)(scope, receive, send)
        body = answer if isinstance(answer, bytes) else orjson.dumps(answer)
        headers = [(b"content-length", b"%d" % len(body)), JSON]
        await send({"type": "http.response.start", "status": 200, "headers": headers})
        return await send({"type": "http.response.body", "body": body})


def _body_parser(route: Route) -> Callable[[bytes], Any]:
    validate = TypeAdapter(route.request).validate_python
    return lambda body: validate(orjson.loads(body))


def _query_parser(route: Route) -> Callable[[bytes], Any]:
    fields = route.request.model_fields
    repeatable = [name for name, field in fields.items() if get_origin(field.annotation) is tuple]

    @lru_cache(maxsize=1024)
    def parse(query: bytes) -> Any:
        pairs = parse_qsl(query.decode("latin-1"), keep_blank_values=True)
        lists = {name: [value for key, value in pairs if key == name] for name in repeatable}
        return route.request.model_validate(dict(pairs) | lists)

    return parse


def _has_short_json(headers: dict[bytes, bytes]) -> bool:
    is_json = headers.get(b"content-type", b"").partition(b";")[0] == b"application/json"
    return is_json and 0 < int(headers.get(b"content-length", 0)) <= MAX_BODY_BYTES


def _replaying(first: Message, receive: Receive) -> Receive:
    """A `receive` that gives an already read message again, and then the rest."""
    unread = [first]

    async def replay() -> Message:
        return unread.pop() if unread else await receive()

    return replay
