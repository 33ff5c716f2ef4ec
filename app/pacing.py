"""Slows down a thread that loads a model, so that the requests beside it are hardly delayed."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

STEP_SECONDS = 0.0003
REST_PER_WORK = 3


@contextmanager
def gently() -> Iterator[None]:
    """Within the block, this thread sleeps in proportion to the processor time that it uses.

    The interpreter's profiling hook runs at every call and return, so the code in the block needs
    no knowledge of the pauses.
    """
    rested_at, checked_at = time.thread_time(), time.perf_counter()

    def rest(*_: object) -> None:
        nonlocal rested_at, checked_at
        if time.perf_counter() - checked_at > STEP_SECONDS:  # The cheaper of the two clocks.
            time.sleep(REST_PER_WORK * (time.thread_time() - rested_at))
            rested_at, checked_at = time.thread_time(), time.perf_counter()

    usual = sys.getprofile()
    sys.setprofile(rest)
    try:
        yield
    finally:
        sys.setprofile(usual)
