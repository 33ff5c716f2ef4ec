"""Turns concurrent calls into batches, with no waiting for a batch to fill."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from typing import Generic, TypeVar

In = TypeVar("In")
Out = TypeVar("Out")


class Batcher(Generic[In, Out]):
    """One batch runs at a time. What arrives meanwhile forms the next."""

    def __init__(self, run: Callable[[list[In]], Awaitable[Sequence[Out]]], limit: int) -> None:
        self._run, self._limit = run, limit
        self._waiting: list[tuple[In, asyncio.Future[Out]]] = []
        self._task: asyncio.Task[None] | None = None

    def __call__(self, item: In) -> asyncio.Future[Out]:
        future: asyncio.Future[Out] = asyncio.Future()
        self._waiting.append((item, future))
        if self._task is None:
            self._task = asyncio.create_task(self._drain())
        return future

    async def _drain(self) -> None:
        while self._waiting:
            batch, self._waiting = self._waiting[: self._limit], self._waiting[self._limit :]
            try:
                results = await self._run([item for item, _ in batch])
                for (_, future), result in zip(batch, results, strict=True):
                    if not future.done():
                        future.set_result(result)
            except Exception as error:
                for _, future in batch:
                    if not future.done():
                        future.set_exception(error)
            if self._waiting:
                await asyncio.sleep(0)
        self._task = None
