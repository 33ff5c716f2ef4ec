"""Turns concurrent calls into batches. A lone call waits only two turns of the event loop."""

import asyncio
from bisect import bisect_right
from collections.abc import Awaitable, Callable, Sequence
from itertools import accumulate
from time import perf_counter
from typing import Generic, TypeVar

In = TypeVar("In")
Out = TypeVar("Out")
GATHER_SECONDS = 0.003
TURNS_PER_ARRIVAL = 2
"""One turn of the event loop reads a request, and the next starts to answer it."""


class Batcher(Generic[In, Out]):
    """One batch runs at a time. What arrives meanwhile forms the next, up to a `limit` of cost."""

    def __init__(self, run: Callable[[list[In]], Awaitable[Sequence[Out]]], limit: int) -> None:
        self._run, self._limit = run, limit
        self._waiting: list[tuple[In, asyncio.Future[Out], float]] = []
        self._task: asyncio.Task[None] | None = None

    def __call__(self, item: In, cost: float = 1) -> asyncio.Future[Out]:
        future: asyncio.Future[Out] = asyncio.Future()
        self._waiting.append((item, future, cost))
        if self._task is None:
            self._task = asyncio.create_task(self._drain())
        return future

    async def _drain(self) -> None:
        while self._waiting:
            await self._gather()
            costs = list(accumulate(cost for _, _, cost in self._waiting[: self._limit]))
            size = max(bisect_right(costs, self._limit), 1)
            batch, self._waiting = self._waiting[:size], self._waiting[size:]
            try:
                results = await self._run([item for item, _, _ in batch])
                for (_, future, _), result in zip(batch, results, strict=True):
                    if not future.done():
                        future.set_result(result)
            except Exception as error:
                for _, future, _ in batch:
                    if not future.done():
                        future.set_exception(error)
        self._task = None

    async def _gather(self) -> None:
        """Let the loop turn while calls keep coming, since a batch has a fixed cost."""
        deadline, n_idle_turns = perf_counter() + GATHER_SECONDS, 0
        while n_idle_turns < TURNS_PER_ARRIVAL and perf_counter() < deadline:
            n_before = len(self._waiting)
            await asyncio.sleep(0)
            n_idle_turns = n_idle_turns + 1 if len(self._waiting) == n_before else 0
