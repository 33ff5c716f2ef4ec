"""Cached answers in Redis, read with all that says whether they still hold, in one round trip.

This runs on the event loop. Handing each call to a thread costs more than the call.
"""

import asyncio
import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import hiredis
from redis import RedisError, ResponseError
from redis.asyncio import ConnectionPool
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff

from whyrec.live.redis_store import IF_OURS, RedisStore, events_in, refusal
from whyrec.live.store import CacheLookup, Slot

FEW_EVENTS = 100
"""A user with more has them read apart, so that they delay nobody else."""

# KEYS: marks, users, then each slot's events and answers. ARGV: owner, each slot's user and name.
LOOK_UP = f"""{IF_OURS}
local found = redis.call('HMGET', KEYS[1], 'changed', 'trimmed')
for i = 1, (#ARGV - 1) / 2 do
    local revision = redis.call('ZSCORE', KEYS[2], ARGV[2 * i])
    local answer, events = redis.call('HGET', KEYS[2 * i + 2], ARGV[2 * i + 1]), false
    if revision then
        revision = string.format('%.0f', revision)
        if not (answer and answer:sub(1, #revision) == revision)
            and redis.call('ZCARD', KEYS[2 * i + 1]) <= {FEW_EVENTS} then
            events = table.concat(redis.call('ZRANGE', KEYS[2 * i + 1], 0, -1), ',')
        end
    end
    found[3 * i], found[3 * i + 1], found[3 * i + 2] = revision, answer, events
end
return found
"""
# Cached answers skip the append-only file, which would otherwise wait for the disk on each miss.
CACHE = """
redis.set_repl(redis.REPL_NONE)
for i = 1, #KEYS do
    redis.call('HSET', KEYS[i], ARGV[2 * i], ARGV[2 * i + 1])
    if redis.call('TTL', KEYS[i]) < 0 then redis.call('EXPIRE', KEYS[i], ARGV[1]) end
end
"""


class RedisCache:
    def __init__(self, store: RedisStore, *, timeout_seconds: float, cache_seconds: int) -> None:
        self._store = store
        self._pool = ConnectionPool.from_url(
            store.url,
            socket_timeout=timeout_seconds,
            socket_connect_timeout=timeout_seconds,
            retry=Retry(NoBackoff(), 0),
        )
        self._timeout_seconds, self._cache_seconds = timeout_seconds, cache_seconds

    async def look_up(self, slots: Sequence[Slot], to_cache: Mapping[Slot, bytes]) -> CacheLookup:
        """Cache some answers, then read slots. Raises `StoreError` if Redis does not answer."""
        store, prefix = self._store, self._store.user_prefix
        keys = [store.marks_key, store.users_key]
        keys += [f"{prefix}{user}:{name}" for user, _ in slots for name in ("events", "answers")]
        names = [part for slot in slots for part in slot]
        commands: list[Any] = [("EVAL", LOOK_UP, len(keys), *keys, store.owner, *names)]
        if to_cache:
            keys = [f"{prefix}{user}:answers" for user, _ in to_cache]
            values = [part for (_, name), answer in to_cache.items() for part in (name, answer)]
            commands.insert(0, ("EVAL", CACHE, len(keys), *keys, self._cache_seconds, *values))
        try:
            changed, trimmed, *found = await self._last_reply(commands)
        except (RedisError, TimeoutError) as error:
            raise refusal(str(error) or "Timeout reading from it") from error
        return CacheLookup(
            int(changed or 0),
            int(trimmed or 0),
            [int(revision or 0) for revision in found[::3]],
            found[1::3],
            [
                None if records is None else events_in(user, records)
                for (user, _), records in zip(slots, found[2::3], strict=True)
            ],
        )

    async def close(self) -> None:
        await self._pool.disconnect()

    async def _last_reply(self, commands: Sequence[tuple[Any, ...]]) -> Any:
        """The earlier commands may fail, as caching does when Redis is full."""
        loop, connection = asyncio.get_running_loop(), await self._pool.get_connection()
        try:
            await connection.send_packed_command(b"".join(map(hiredis.pack_command, commands)))
            async with asyncio.timeout(None) as limit:
                # The last quarter starts only once the loop runs, so that a pause of this
                # process is not taken for an outage.
                timer = loop.call_later(
                    0.75 * self._timeout_seconds,
                    lambda: limit.reschedule(loop.time() + 0.25 * self._timeout_seconds),
                )
                try:
                    for _ in commands[1:]:
                        with suppress(ResponseError):
                            await connection.read_response(timeout=math.inf)
                    return await connection.read_response(timeout=math.inf)
                finally:
                    timer.cancel()
        finally:
            await self._pool.release(connection)
