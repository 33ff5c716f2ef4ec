"""Keeps the garbage collector's pauses short, while still freeing every replaced model."""

import gc
from threading import Lock
from weakref import WeakSet

from whyrec.queries.snapshot import Snapshot
from whyrec.storage.bundle import Bundle


class Heap:
    def __init__(self) -> None:
        self._lock = Lock()
        self._replaced: WeakSet[Bundle] = WeakSet()

    def settle(self) -> None:
        """Hide all that is alive from collections, which hold up requests while they walk it."""
        with self._lock:
            if self._replaced:  # A cycle may hold one, and would keep its files mapped.
                gc.unfreeze()
                gc.collect()
            if not self._replaced:
                gc.freeze()

    def release(self, last_hold: list[Snapshot]) -> None:
        """For a thread, since unmapping a model's files would stall the event loop."""
        self._replaced.add(last_hold.pop().bundle)
        self.settle()

    def close(self) -> None:
        gc.unfreeze()
