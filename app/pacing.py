"""Keeps a thread that loads a model, or applies a feed, from delaying the requests beside it."""

import sys
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Lock

STEP_SECONDS = 0.0003
REST_PER_WORK = 3
TURN_SECONDS = 0.00005
FEED_PATCHES, FEED_SECONDS = 1_000, 2.0
"""So many patches within so long are a feed."""

_turns_lock = Lock()
_usual_turns: list[float] = []
"""The switch interval from before each `short_turns` block that is open."""


class Feed:
    """Tells whether patches are streaming in."""

    def __init__(self) -> None:
        self._recent: deque[float] = deque(maxlen=FEED_PATCHES)

    def note(self, n_patches: int) -> None:
        """Record that so many patches have just been applied."""
        self._recent.extend([time.monotonic()] * min(n_patches, FEED_PATCHES))

    @property
    def is_running(self) -> bool:
        recent = self._recent
        return len(recent) == FEED_PATCHES and recent[0] > time.monotonic() - FEED_SECONDS


@contextmanager
def short_turns() -> Iterator[None]:
    """Within the block, the event loop waits less each time that it needs the interpreter back."""
    with _turns_lock:
        _usual_turns.append(sys.getswitchinterval())
        sys.setswitchinterval(TURN_SECONDS)
    try:
        yield
    finally:
        with _turns_lock:
            sys.setswitchinterval(_usual_turns.pop())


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
