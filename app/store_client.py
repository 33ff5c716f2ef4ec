"""The event loop's side of the live store: batched calls, and whether it is up."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import NamedTuple, TypeVar

from whyrec.app import metrics
from whyrec.app.batching import Batcher
from whyrec.app.logs import log
from whyrec.app.settings import Settings
from whyrec.errors import StoreError
from whyrec.live.archive import Position
from whyrec.live.log import LiveLog
from whyrec.live.records import Event
from whyrec.live.redis_cache import RedisCache
from whyrec.live.store import CacheLookup, Slot, StoreMismatchError

T = TypeVar("T")
WRITE_SECONDS = 2.0
CACHE_DELAY_SECONDS = 0.005


class LookupResult(NamedTuple):
    """One request's part of a `CacheLookup`."""

    changed: int
    trimmed: int
    revision: int = 0
    cached: bytes | None = None
    events: list[Event] | None = None


class StoreClient:
    """Once a look-up has failed, look-ups give None at once until a `probe` succeeds.

    Only look-ups decide that, since their cost is the same for every user.
    """

    def __init__(self, artifacts: Path, settings: Settings) -> None:
        self._readers = ThreadPoolExecutor(4, "store-read")
        self._writers = ThreadPoolExecutor(4, "store-write")
        self.log = LiveLog(artifacts, settings.store)
        self._look_up: Callable[[Sequence[Slot], Mapping[Slot, bytes]], Awaitable[CacheLookup]]
        self._redis_cache = self.log.redis and RedisCache(
            self.log.redis,
            timeout_seconds=settings.store_timeout_seconds,
            cache_seconds=settings.cache_seconds,
        )
        if self._redis_cache:
            self._look_up = self._redis_cache.look_up
        else:
            self._look_up = partial(_on, self._readers, self.log.sqlite.look_up)
        self._must_open = True
        self.outage: str | None = None
        # The sockets have their own timeout. This one covers a stalled name look-up or disk.
        self._read_seconds = 1 + settings.store_timeout_seconds
        self._to_cache: dict[Slot, bytes] = {}
        self._is_flush_due = False
        self.look = Batcher(self._look, 512)
        self.events = Batcher(self._events, 64)
        self.append = Batcher(self._append, 32)
        self.probe = Batcher(self._probe, 10_000)

    def remember(self, slot: Slot, answer: bytes) -> None:
        """Cache an answer along with the next look-up, or shortly if there is none."""
        self._to_cache[slot] = answer
        if not self._is_flush_due:
            self._is_flush_due = True
            asyncio.get_running_loop().call_later(CACHE_DELAY_SECONDS, self._flush)

    async def write(self, call: Callable[[], T], seconds: float = WRITE_SECONDS) -> T:
        """Run a write in a thread. Raises `StoreError` if it is not confirmed in time."""
        if self.outage and not await self.probe(None):
            raise StoreError(f"The live store is down, so nothing was changed. {self.outage}")
        try:
            try:
                return await _within(seconds, _on(self._writers, call))
            except StoreMismatchError:
                if not await self.probe(None):  # It restores a Redis that has lost its data.
                    raise
                return await _within(seconds, _on(self._writers, call))
        except StoreError as error:
            raise StoreError(
                "The write was not confirmed. It is safe to repeat, provided that each event has "
                f"an id or a timestamp. {error}"
            ) from None

    async def close(self) -> None:
        self.outage = "The service is stopping."
        self._readers.shutdown(cancel_futures=True)
        self._writers.shutdown(cancel_futures=True)
        if self._redis_cache:
            await self._redis_cache.close()
        self.log.close()

    def _flush(self) -> None:
        self._is_flush_due = False
        if self._to_cache:
            self.look(None)

    async def _look(self, wanted: list[Slot | None]) -> Sequence[LookupResult | None]:
        slots = [slot for slot in wanted if slot]
        to_cache, self._to_cache = self._to_cache, {}
        is_down = self.outage or self._must_open
        if is_down or not (seen := await self._read(self._look_up(slots, to_cache))):
            return [None] * len(wanted)
        changed, trimmed, found = seen.changed, seen.trimmed, zip(*seen[2:], strict=True)
        return [
            LookupResult(changed, trimmed, *next(found)) if slot else LookupResult(changed, trimmed)
            for slot in wanted
        ]

    async def _events(self, wanted: list[tuple[str, Position]]) -> Sequence[list[Event] | None]:
        """None for a user who has too many for a batch."""
        users = list({user: None for user, _ in wanted})
        oldest = min(position for _, position in wanted)
        read = _on(self._readers, self.log.few_events_since, oldest, users)
        found = dict(zip(users, await _within(self._read_seconds, read), strict=True))
        return [found[user] for user, _ in wanted]

    async def _append(self, batches: list[list[Event]]) -> list[None]:
        await self.write(lambda: self.log.store.append([event for own in batches for event in own]))
        return [None] * len(batches)

    async def _probe(self, callers: list[None]) -> Sequence[CacheLookup | None]:
        found = None if self._must_open else await self._read(self._look_up([], {}))
        if self._must_open:
            try:
                await _on(self._readers, self.log.open_for_serving)
            except StoreError as error:
                metrics.STORE_ERRORS.inc()
                self._note_outage(error)
            else:
                self._must_open = False
                found = await self._read(self._look_up([], {}))
        if found:
            if self.outage:
                log.info("store_up")
            self.outage = None
            metrics.STORE_UP.set(1)
        return [found] * len(callers)

    async def _read(self, call: Awaitable[T]) -> T | None:
        try:
            return await _within(self._read_seconds, call)
        except StoreError as error:
            self._must_open |= isinstance(error, StoreMismatchError)
            self._note_outage(error)
            return None

    def _note_outage(self, error: StoreError) -> None:
        is_news = isinstance(error, StoreMismatchError) and str(error) != self.outage
        if is_news or not self.outage:
            log.error("store_down", cause=str(error))
        self.outage = str(error)
        metrics.STORE_UP.set(0)


def _on(threads: ThreadPoolExecutor, call: Callable[..., T], *arguments: object) -> Awaitable[T]:
    return asyncio.get_running_loop().run_in_executor(threads, call, *arguments)


async def _within(seconds: float, call: Awaitable[T]) -> T:
    try:
        async with asyncio.timeout(seconds):
            return await call
    except (StoreError, TimeoutError) as error:
        metrics.STORE_ERRORS.inc()
        if isinstance(error, StoreError):
            raise
        raise StoreError(f"The store took over {seconds:g} s.") from None
