"""Logs: one JSON object per line on stderr. They never hold a key, a user id or an item id."""

import asyncio
import logging
import sys
from datetime import UTC, datetime

import orjson
import structlog

log = structlog.get_logger()
LINES_PER_WRITE = 16  # Under a pipe's atomic 4 KiB, so that workers' lines do not interleave.


def configure_logs() -> None:
    steps: list[structlog.typing.Processor] = [
        structlog.processors.add_log_level,
        structlog.processors.TimeStamper(fmt="iso"),
        structlog.processors.format_exc_info,
    ]
    render = structlog.processors.JSONRenderer()
    structlog.configure([*steps, render], logger_factory=structlog.WriteLoggerFactory(sys.stderr))
    handler = logging.StreamHandler()
    handler.setFormatter(structlog.stdlib.ProcessorFormatter(render, foreign_pre_chain=steps))
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)


class AccessLog:
    """Writes requests' lines in groups, since one write costs as much as a cached answer."""

    def __init__(self) -> None:
        self._lines: list[bytes] = []

    def add(self, request_id: str, method: str, route: str, status: int, seconds: float) -> None:
        line = {
            "event": "request",
            "request_id": request_id,
            "method": method,
            "route": route,
            "status": status,
            "milliseconds": int(seconds * 1e5) / 100,
            "level": "info",
            "timestamp": datetime.now(UTC),
        }
        self._lines.append(orjson.dumps(line, option=orjson.OPT_APPEND_NEWLINE | orjson.OPT_UTC_Z))
        if len(self._lines) == 1:
            asyncio.get_running_loop().call_later(0.05, self.flush)
        elif len(self._lines) >= LINES_PER_WRITE:
            self.flush()

    def flush(self) -> None:
        if self._lines:
            lines, self._lines = self._lines, []
            sys.stderr.write(b"".join(lines).decode())
