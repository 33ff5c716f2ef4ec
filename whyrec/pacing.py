"""Lets a thread do long work in short steps, so that the requests beside it are hardly delayed."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

STEP_SECONDS = 0.0003
REST_PER_WORK = 3

_rested_at: ContextVar[float | None] = ContextVar("rested_at", default=None)


@contextmanager
def gently() -> Iterator[None]:
    token = _rested_at.set(time.thread_time())
    try:
        yield
    finally:
        _rested_at.reset(token)


def pause() -> None:
    """Within `gently`, rest in proportion to the work done since the last rest."""
    if (since := _rested_at.get()) is None:
        return
    if (worked := time.thread_time() - since) > STEP_SECONDS:
        time.sleep(REST_PER_WORK * worked)
        _rested_at.set(time.thread_time())
