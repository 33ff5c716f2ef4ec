"""The outermost middleware: the path prefix, request ids, access, metrics and the access log."""

import re
import secrets
from itertools import count
from time import perf_counter

from starlette.exceptions import HTTPException
from starlette.responses import RedirectResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from whyrec.app import metrics, problems
from whyrec.app.access import Access
from whyrec.app.logs import AccessLog, log

GIVEN_ID = re.compile(rb"[\w.:=-]{1,64}")
METHODS = {"GET", "POST", "PUT", "PATCH", "DELETE"}


class RequestMiddleware:
    """What every request passes through. `root_path` is the prefix to serve under, or empty."""

    def __init__(
        self, app: ASGIApp, access: Access, access_log: AccessLog | None, root_path: str
    ) -> None:
        self._app, self._access, self._access_log = app, access, access_log
        self._root_path = root_path.rstrip("/")
        self._id_start, self._numbers = secrets.token_hex(6).encode(), count(1)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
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

        scope.pop("route", None)  # An application that mounts this one leaves its own there.
        try:
            await self._admitted(scope, headers)(scope, receive, reply)
        except problems.EXPECTED as error:
            await problems.problem(error)(scope, receive, reply)
        except Exception:
            log.exception("request_failed", request_id=request_id.decode())
            if not status:
                await problems.failure()(scope, receive, reply)
        seconds = perf_counter() - started
        method = scope["method"] if scope["method"] in METHODS else "other"
        route = getattr(scope.get("route"), "path", "none")
        metrics.requests(method, route, status).observe(seconds)
        if self._access_log:
            self._access_log.add(request_id.decode(), method, route, status, seconds)
        return None

    def _admitted(self, scope: Scope, headers: dict[bytes, bytes]) -> ASGIApp:
        """Set the scope's path, and return what answers it. Raises if the request is refused."""
        # Routing on the encoded path keeps a slash in an id apart from the slashes between ids.
        path = scope["raw_path"].decode("latin-1")
        if prefix := scope.get("root_path", "").rstrip("/") or self._root_path:
            if path == prefix:  # The explorer's relative addresses need the slash.
                return RedirectResponse(f"{prefix}/")
            # Some proxies strip the prefix, and probes go straight to the pod without it.
            path = path.removeprefix(prefix) if path.startswith(f"{prefix}/") else path
        scope["root_path"], scope["path"] = prefix, prefix + path
        self._access.admit(scope, path, headers)
        if int(headers.get(b"content-length", 0)) > problems.MAX_BODY_BYTES:
            raise HTTPException(413)
        return self._app
