"""Errors as HTTP: a status, and one message under `detail`."""

from typing import Any

import orjson
from fastapi import Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from whyrec.app.replica import NotReadyError
from whyrec.app.schemas import MAX_BODY_BYTES
from whyrec.errors import RequestError, StoreError, UnknownItemError

STATUSES: dict[type[Exception], int] = {
    UnknownItemError: 404,
    RequestError: 422,
    StoreError: 503,
    NotReadyError: 503,
}
EXPECTED: tuple[type[Exception], ...] = (*STATUSES, HTTPException, RequestValidationError)
TOO_LARGE = f"The body is over the limit of {MAX_BODY_BYTES:,} bytes. Send smaller batches."


def problem(error: Exception) -> Response:
    """The answer to one of the EXPECTED errors."""
    if isinstance(error, HTTPException):
        detail = TOO_LARGE if error.status_code == 413 else error.detail
        return message(error.status_code, detail, error.headers)
    if isinstance(error, RequestValidationError):
        if isinstance(error.body, bytes):
            return message(422, "Send the body as JSON, with Content-Type: application/json.")
        return message(422, " ".join(map(_sentence, error.errors()[:3])))
    status = next(status for kind, status in STATUSES.items() if isinstance(error, kind))
    return message(status, str(error), {"Retry-After": "1"} if status == 503 else None)


def failure() -> Response:
    return message(500, "The service failed. Its log has the cause, under this X-Request-ID.")


def message(status: int, detail: str, headers: Any = None) -> Response:
    body = orjson.dumps({"detail": detail.encode(errors="replace").decode()})
    return Response(body, status, headers, "application/json")


def _sentence(error: dict[str, Any]) -> str:
    """Never the input itself, which may be huge or not valid JSON."""
    if error["type"] == "json_invalid":
        return f"The body is not valid JSON: {error['ctx']['error']}."
    place = ".".join(str(part)[:64] for part in error["loc"][1:] or error["loc"])
    return f"{place}: {error['msg']}."
