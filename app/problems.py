"""Errors as HTTP: a status, and one message under `detail`."""

from typing import Any

import orjson
from fastapi import Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from whyrec.app.replica import NotReadyError
from whyrec.errors import RequestError, StoreError, UnknownItemError, UnknownScenarioError
from whyrec.queries.fields import describe

MAX_BODY_BYTES = 2**20
STATUSES: dict[type[Exception], int] = {
    UnknownItemError: 404,
    UnknownScenarioError: 404,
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
        return message(422, _describe(error))
    status = next(status for kind, status in STATUSES.items() if isinstance(error, kind))
    return message(status, str(error), {"Retry-After": "1"} if status == 503 else None)


def failure() -> Response:
    """The answer to any other error. It says nothing of the cause."""
    return message(500, "The service failed. Its log has the cause, under this X-Request-ID.")


def message(status: int, detail: str, headers: Any = None) -> Response:
    """A response with this status, whose body is `{"detail": detail}`."""
    body = orjson.dumps({"detail": detail.encode(errors="replace").decode()})
    return Response(body, status, headers, "application/json")


def _describe(error: RequestValidationError) -> str:
    if isinstance(error.body, bytes):
        return "Send the body as JSON, with Content-Type: application/json."
    errors = error.errors()[:3]
    if errors[0]["type"] == "json_invalid":
        return f"The body is not valid JSON: {errors[0]['ctx']['error']}."
    # FastAPI starts each location with `body`, `query` or `path`.
    return describe([{**each, "loc": each["loc"][1:] or each["loc"]} for each in errors])
