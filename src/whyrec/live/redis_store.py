"""The store that replicas share: Redis.

Each script that writes data touches keys of one hash slot: `{<user>}` or `{shared}`.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from hashlib import sha1
from typing import Any
from urllib.parse import quote, unquote

import orjson
from redis import ConnectionPool, RedisError, ResponseError
from redis.backoff import NoBackoff
from redis.retry import Retry

from whyrec.errors import SettingsError, StoreError
from whyrec.live.store import (
    FORMAT_VERSION,
    STAMPS_PER_SECOND,
    Change,
    Event,
    Store,
    check_format,
)

FORMAT, CHANGED, TRIMMED, VALUES, STAMPS = (
    f"whyrec:{{shared}}:{name}" for name in ("format", "changed", "trimmed", "values", "stamps")
)
PATIENT_SECONDS = 5.0

_NEXT_STAMP = """
local clock = redis.call('TIME')
local stamp = math.max(clock[1] * 1e6 + clock[2], (redis.call('GET', KEYS[1]) or 0) + 1)
local function text(number) return string.format('%.0f', number) end
"""
# KEYS: revision, events. ARGV: for each event, its key, its time in microseconds, and the rest.
APPEND = f"""{_NEXT_STAMP}
local last
for i = 1, #ARGV, 3 do
    local time = math.min(tonumber(ARGV[i + 1]), stamp)
    local kept = redis.call('HGET', KEYS[2], ARGV[i])
    if not kept or (ARGV[i]:sub(1, 1) ~= '#' and time > tonumber(kept:match(',(-?%d+),'))) then
        last, stamp = text(stamp), stamp + 1
        redis.call('HSET', KEYS[2], ARGV[i], '[' .. last .. ',' .. text(time) .. ',' .. ARGV[i + 2])
    end
end
if last then redis.call('SET', KEYS[1], last) end
"""
# KEYS: revision, events, answers. ARGV: the last stamp to drop.
DROP = """
local through = tonumber(ARGV[1])
redis.call('UNLINK', KEYS[3])
if tonumber(redis.call('GET', KEYS[1]) or 0) <= through then
    return redis.call('UNLINK', KEYS[1], KEYS[2])
end
local events = redis.call('HGETALL', KEYS[2])
for i = 1, #events, 2 do
    if tonumber(events[i + 1]:match('%d+')) <= through then
        redis.call('HDEL', KEYS[2], events[i])
    end
end
"""
# KEYS: changed, values, stamps. ARGV: subjects and values in turn.
CHANGE = f"""{_NEXT_STAMP}
for i = 1, #ARGV, 2 do
    redis.call('HSET', KEYS[2], ARGV[i], ARGV[i + 1])
    redis.call('ZADD', KEYS[3], text(stamp), ARGV[i])
end
redis.call('SET', KEYS[1], text(stamp))
return text(stamp)
"""
# KEYS: values, stamps. ARGV: the stamp to start after.
CHANGES = """
local stamps, rows = redis.call('ZRANGEBYSCORE', KEYS[2], '(' .. ARGV[1], '+inf', 'WITHSCORES'), {}
for i = 1, #stamps, 2 do
    rows[#rows + 1] = {stamps[i], redis.call('HGET', KEYS[1], stamps[i]), stamps[i + 1]}
end
return rows
"""
# A full Redis lets a script go on once it has begun to write, so DEL lets it be trimmed.
RAISE = """
if tonumber(redis.call('GET', KEYS[1]) or 0) >= tonumber(ARGV[1]) then return 0 end
redis.call('DEL', KEYS[1])
redis.call('SET', KEYS[1], ARGV[1])
return 1
"""


class RedisStore(Store):
    """`timeout_seconds` bounds the reads that a request waits for. Other calls get longer."""

    def __init__(self, url: str, *, timeout_seconds: float = PATIENT_SECONDS) -> None:
        self._quick = _pool(url, timeout_seconds)
        self._patient = _pool(url, max(timeout_seconds, PATIENT_SECONDS))

    def append(self, events: Sequence[Event]) -> None:
        by_user: defaultdict[str, list[Any]] = defaultdict(list)
        for event in events:
            time = round(min(event.time * STAMPS_PER_SECOND, 2**53))
            rest = orjson.dumps([event.item, event.type, event.id])[1:]
            by_user[event.user] += (event.key, time, rest)
        self._run(APPEND, [(user_keys(user), values) for user, values in by_user.items()])

    def events(self, users: Sequence[str]) -> tuple[list[list[Event]], int]:
        commands = [("HVALS", user_keys(user)[1]) for user in users]
        *records, trimmed = _exchange(self._quick, [*commands, ("GET", TRIMMED)])
        pairs = zip(users, records, strict=True)
        return [events_in(user, b",".join(own)) for user, own in pairs], int(trimmed or 0)

    def users(self) -> Iterator[list[str]]:
        cursor = None
        while cursor != b"0":
            command = ("SCAN", cursor or 0, "MATCH", "whyrec:user:{*}:events", "COUNT", 500)
            [(cursor, keys)] = _exchange(self._patient, [command])
            if keys:
                yield [unquote(key.split(b":")[2][1:-1]) for key in keys]

    def drop_events(self, through: Mapping[str, int]) -> None:
        self._run(DROP, [(user_keys(user), [stamp]) for user, stamp in through.items()])

    def mark_trimmed(self, run: int) -> bool:
        return bool(self._run(RAISE, [([TRIMMED], [run])])[0])

    def change(self, values: Mapping[str, bytes]) -> int:
        flat = [part for pair in values.items() for part in pair]
        return int(self._run(CHANGE, [([CHANGED, VALUES, STAMPS], flat)])[0])

    def changes(self, after: int) -> list[Change]:
        command = ("EVAL", CHANGES, 2, VALUES, STAMPS, after)
        found, rows = _exchange(self._patient, [("GET", FORMAT), command])
        check_format(int(found or FORMAT_VERSION), "Redis")
        return [Change(subject.decode(), value, int(float(at))) for subject, value, at in rows]

    def close(self) -> None:
        self._quick.disconnect()
        self._patient.disconnect()

    def _run(self, script: str, calls: Sequence[tuple[Sequence[str], Sequence[Any]]]) -> list[Any]:
        """Call a script that writes, several times in one round trip."""
        digest = sha1(script.encode(), usedforsecurity=False).hexdigest()
        commands = [("EVALSHA", digest, len(keys), *keys, *values) for keys, values in calls]
        opening = [("SET", FORMAT, FORMAT_VERSION, "NX"), ("SCRIPT", "LOAD", script)]
        # A full Redis refuses the first command, and must still let data be dropped.
        return _exchange(self._patient, [*opening, *commands], n_optional=1)[1:]


def user_keys(user: str) -> tuple[str, str, str]:
    """Percent-encoding keeps braces and colons in an id from changing a key's slot or shape."""
    tag = f"whyrec:user:{{{user if user.isascii() and user.isalnum() else quote(user, safe='')}}}"
    return f"{tag}:revision", f"{tag}:events", f"{tag}:answers"


def events_in(user: str, records: bytes) -> list[Event]:
    """`records` are the values of a user's events, with commas between them."""
    return [
        Event(user, item, type_, time / STAMPS_PER_SECOND, id_, stamp)
        for stamp, time, item, type_, id_ in orjson.loads(b"[%b]" % records)
    ]


def refusal(cause: object) -> StoreError:
    return StoreError(f"Redis did not take the request: {cause}")


def _pool(url: str, timeout_seconds: float) -> ConnectionPool:
    try:
        return ConnectionPool.from_url(
            url,
            socket_timeout=timeout_seconds,
            socket_connect_timeout=timeout_seconds,
            retry=Retry(NoBackoff(), 0),
        )
    except ValueError:
        raise SettingsError(
            "WHYREC_REDIS_URL is not a Redis address. It should look like redis://127.0.0.1:6379/0."
        ) from None


def _exchange(
    pool: ConnectionPool, commands: Sequence[tuple[Any, ...]], n_optional: int = 0
) -> list[Any]:
    """Send commands together. The first `n_optional` may fail, and their replies are dropped."""
    try:
        connection: Any = pool.get_connection()
        try:
            connection.send_packed_command(connection.pack_commands(commands))
            for _ in range(n_optional):
                with suppress(ResponseError):
                    connection.read_response()
            return [connection.read_response() for _ in commands[n_optional:]]
        except BaseException:
            connection.disconnect()  # Unread replies must not reach the next caller.
            raise
        finally:
            pool.release(connection)
    except RedisError as error:
        raise refusal(error) from error
