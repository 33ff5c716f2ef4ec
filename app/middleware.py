"""The one middleware: request ids, access, the shortcuts, metrics and the access log."""

import re
import secrets
from itertools import count
from time import perf_counter

from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from whyrec.app import metrics, problems
from whyrec.app.access import Access
from whyrec.app.logs import AccessLog, log
from whyrec.app.reads import Reads
from whyrec.app.schemas import MAX_BODY_BYTES
from whyrec.app.shortcuts import has_short_json, shortcut

GIVEN_ID = re.compile(rb"[\w.:=-]{1,64}")
METHODS = {"GET", "POST", "PUT", "DELETE"}
JSON = (b"content-type", b"application/json")
ROUTE = "whyrec.route"


class RequestMiddleware:
    def __init__(
        self, routes: ASGIApp, reads: Reads, access: Access, access_log: AccessLog | None
    ) -> None:
        self.routes = routes
        self._reads, self._access, self._access_log = reads, access, access_log
        self._id_start, self._numbers = secrets.token_hex(6).encode(), count(1)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.routes(scope, receive, send)
        started, headers, status = perf_counter(), dict(scope["headers"]), 0
        request_id = headers.get(b"x-request-id")
        if not (request_id and GIVEN_ID.fullmatch(request_id)):
            request_id = b"%b-%x" % (self._id_start, next(self._numbers))

        async def reply(message: Message) -> None:
            nonlocal status
            if not status:
                status = message["status"]
                message["headers"] = [*message["headers"], (b"x-request-id", request_id)]
            await send(message)

        # Routing on the encoded path keeps a slash in an id apart from the slashes between ids.
        scope["path"] = scope["raw_path"].decode("latin-1")
        try:
            await self._answer(scope, headers, receive, reply)
        except problems.EXPECTED as error:
            await problems.problem(error)(scope, receive, reply)
        except Exception:
            log.exception("request_failed", request_id=request_id.decode())
            if not status:
                await problems.failure()(scope, receive, reply)
        seconds = perf_counter() - started
        method = scope["method"] if scope["method"] in METHODS else "other"
        route = scope.get(ROUTE) or getattr(scope.get("route"), "path", "none")
        metrics.requests(method, route, status).observe(seconds)
        if self._access_log:
            self._access_log.add(request_id.decode(), method, route, status, seconds)
        return None

    async def _answer(
        self, scope: Scope, headers: dict[bytes, bytes], receive: Receive, send: Send
    ) -> None:
        self._access.admit(scope, headers)
        method, body = scope["method"], None
        if method != "GET":
            if int(headers.get(b"content-length", 0)) > MAX_BODY_BYTES:
                raise HTTPException(413)
            if has_short_json(headers):
                first = await receive()
                body = None if first.get("more_body") else first.get("body")
                receive = _replaying(first, receive)
        if found := shortcut(self._reads, method, scope["path"], scope["query_string"], body):
            scope[ROUTE], answer = found[0], await found[1]
            start = [JSON, (b"content-length", b"%d" % len(answer))]
            await send({"type": "http.response.start", "status": 200, "headers": start})
            await send({"type": "http.response.body", "body": answer})
        else:
            await self.routes(scope, receive, send)


def _replaying(first: Message, receive: Receive) -> Receive:
    unread = [first]

    async def replay() -> Message:
        return unread.pop() if unread else await receive()

    return replay
