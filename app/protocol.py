"""Uvicorn's HTTP protocol, with limits on what one connection can hold.

Uvicorn buffers request headers without limit, never closes a connection that has not finished a
request, and drops the body of a request that offers an upgrade. These come before any check of a
key, so they are put right here.
"""

import asyncio
import resource
from typing import Any, ClassVar, cast

import httptools
import orjson
from uvicorn.protocols.http.httptools_impl import STATUS_LINE, HttpToolsProtocol

MAX_HEAD_BYTES = 96 * 2**10
MAX_HEADERS = 200
REQUEST_SECONDS = 30.0
"""How long a client has to send one whole request."""
SPARE_DESCRIPTORS = 96
"""File descriptors that connections leave free, for the model's files and the store."""
TOO_LARGE = f"The request has over {MAX_HEADERS} headers, or {MAX_HEAD_BYTES:,} bytes of them."


class _HeadTooLargeError(Exception):
    pass


class _Corked:
    """A transport that gathers the writes of one turn of the event loop.

    Uvicorn writes a response's head and body apart. The second system call, and the second wake-up
    of the client, cost about a fifth of a cached answer.
    """

    def __init__(self, transport: asyncio.Transport) -> None:
        self._transport = transport
        self._parts: list[bytes] = []
        self._call_soon = asyncio.get_running_loop().call_soon
        self.is_closing = transport.is_closing

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)

    def write(self, data: bytes) -> None:
        if not self._parts:
            self._call_soon(self.flush)
        self._parts.append(data)

    def flush(self) -> None:
        if self._parts and not self.is_closing():
            self._transport.write(b"".join(self._parts))
        self._parts.clear()

    def close(self) -> None:
        self.flush()
        self._transport.close()


class LimitedProtocol(HttpToolsProtocol):
    """One client connection. It sends each response in one packet."""

    _deadlines: ClassVar[dict["LimitedProtocol", asyncio.TimerHandle]] = {}
    """The connections that owe us the rest of a request, the oldest first."""
    _n_buffered = 0
    """Bytes received since the parser last gave up a head or a piece of a body."""
    _is_mid_request = False

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(cast(asyncio.Transport, _Corked(transport)))
        limit = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
        if self._deadlines and 0 < limit < len(self.connections) + SPARE_DESCRIPTORS:
            next(iter(self._deadlines))._time_out()
        self._set_deadline()

    def connection_lost(self, exc: Exception | None) -> None:
        self._clear_deadline()
        super().connection_lost(exc)

    def data_received(self, data: bytes | memoryview) -> None:
        if self.transport.is_closing():
            return
        self._unset_keepalive_if_required()
        self._n_buffered += len(data)
        try:
            self._parse(data)
        except (httptools.HttpParserError, _HeadTooLargeError):
            if self._n_buffered > MAX_HEAD_BYTES or len(self.headers or ()) > MAX_HEADERS:
                self._refuse(431, TOO_LARGE)
            else:
                self._refuse(400, "The request is not valid HTTP, or its address is over 64 KiB.")
        if self._is_mid_request or self.cycle is None or self.cycle.response_complete:
            self._set_deadline()

    def on_message_begin(self) -> None:
        self._is_mid_request = True
        super().on_message_begin()

    def on_headers_complete(self) -> None:
        if len(self.headers) > MAX_HEADERS or (
            self._n_buffered > MAX_HEAD_BYTES and len(self._head()) > MAX_HEAD_BYTES
        ):
            raise _HeadTooLargeError
        self._n_buffered = 0
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._n_buffered = 0
        super().on_body(body)

    def on_message_complete(self) -> None:
        self._is_mid_request = False
        self._clear_deadline()
        super().on_message_complete()

    def _should_upgrade(self) -> bool:
        """True makes uvicorn skip a request that offers an upgrade, which `_parse` then repeats."""
        return True

    def _parse(self, data: bytes | memoryview) -> None:
        while data:
            try:
                self.parser.feed_data(data)
                data = b""
            except httptools.HttpParserUpgrade as offer:
                if self.parser.get_method() == b"CONNECT":
                    raise httptools.HttpParserError from None
                # The parser has skipped the body. Declining means reading it as a plain request.
                data = self._head() + bytes(data[offer.args[0] :])
                self.parser = httptools.HttpRequestParser(self)
        if self._n_buffered > MAX_HEAD_BYTES or len(self.headers or ()) > MAX_HEADERS:
            raise _HeadTooLargeError

    def _head(self) -> bytes:
        """The present request's line and headers, without any offer of an upgrade."""
        version = self.parser.get_http_version().encode()
        lines = [b"%b %b HTTP/%b" % (self.parser.get_method(), self.url, version)]
        lines += [b"%b: %b" % header for header in self.headers if header[0] != b"upgrade"]
        return b"\r\n".join([*lines, b"", b""])

    def _refuse(self, status: int, detail: str) -> None:
        body = orjson.dumps({"detail": detail})
        headers = b"content-type: application/json\r\nconnection: close\r\ncontent-length: %d"
        self.transport.write(STATUS_LINE[status] + headers % len(body) + b"\r\n\r\n" + body)
        self.transport.close()

    def _set_deadline(self) -> None:
        if self not in self._deadlines:
            self._deadlines[self] = self.loop.call_later(REQUEST_SECONDS, self._time_out)

    def _clear_deadline(self) -> None:
        if deadline := self._deadlines.pop(self, None):
            deadline.cancel()

    def _time_out(self) -> None:
        self._clear_deadline()
        self.transport.abort()
