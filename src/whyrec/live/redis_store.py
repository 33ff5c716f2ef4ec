"""The store that replicas share: Redis.

Each script that reads for a request or that writes first checks the store's owner. So a Redis that
was emptied, or that belongs to another folder, is noticed before it can do harm.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from hashlib import sha1
from typing import Any

import orjson
from redis import ConnectionPool, RedisError, ResponseError
from redis.backoff import NoBackoff
from redis.retry import Retry

from whyrec.errors import SettingsError, StoreError
from whyrec.live.records import STAMPS_PER_SECOND, Change, Event, events_from_rows, with_keys
from whyrec.live.store import FORMAT_VERSION, PAGE, Marks, Store, StoreMismatchError, check_format

TIMEOUT_SECONDS = 5.0
RETIRED = "retired"
"""The owner of a store that its folder has moved away from."""
NOT_OURS = "NOTOURS"

# In every script, KEYS[1] is the marks and ARGV[1] is the owner.
IF_OURS = f"""
if redis.call('HGET', KEYS[1], 'owner') ~= ARGV[1] then return redis.error_reply('{NOT_OURS} ') end
"""
_NEXT_STAMP = """
local clock = redis.call('TIME')
local stamp = math.max(clock[1] * 1e6 + clock[2], (redis.call('HGET', KEYS[1], 'stamped') or 0) + 1)
local function text(number) return string.format('%.0f', number) end
"""
_RESTART_READERS = """
redis.call('HSET', KEYS[1], 'stamped', text(stamp), 'changed', text(stamp), 'restored', text(stamp))
"""
# ARGV: the owner to replace ('' for none), the latest stamp so far, and how far it is trimmed.
BEGIN = f"""{_NEXT_STAMP}
if (redis.call('HGET', KEYS[1], 'owner') or '') ~= ARGV[2] then return end
stamp = math.max(stamp, ARGV[3] + 1)
redis.call('HSET', KEYS[1], 'format', {FORMAT_VERSION}, 'owner', ARGV[1], 'trimmed', ARGV[4])
{_RESTART_READERS}
"""
# KEYS: users, then the user's events and keys. ARGV: the user, then for each event its key, its
# time in microseconds, and the rest of its record.
APPEND = f"""{IF_OURS}{_NEXT_STAMP}
local last
for i = 3, #ARGV, 3 do
    if redis.call('SADD', KEYS[4], ARGV[i]) == 1 then
        local time = text(math.min(tonumber(ARGV[i + 1]), stamp))
        last, stamp = text(stamp), stamp + 1
        redis.call('ZADD', KEYS[3], last, '[' .. last .. ',' .. time .. ',' .. ARGV[i + 2])
    end
end
if last then
    redis.call('ZADD', KEYS[2], last, ARGV[2])
    redis.call('HSET', KEYS[1], 'stamped', last)
end
"""
# KEYS: users, then the user's events, keys and answers. ARGV: the user, and the last stamp to drop.
# Returns whether there may be more to drop.
DROP = f"""{IF_OURS}
redis.call('UNLINK', KEYS[5])
if tonumber(redis.call('ZSCORE', KEYS[2], ARGV[2]) or 0) <= tonumber(ARGV[3]) then
    redis.call('UNLINK', KEYS[3], KEYS[4])
    redis.call('ZREM', KEYS[2], ARGV[2])
    return 0
end
local records = redis.call('ZRANGEBYSCORE', KEYS[3], 0, ARGV[3], 'LIMIT', 0, {PAGE})
for _, record in ipairs(records) do redis.call('SREM', KEYS[4], cjson.decode(record)[3]) end
if #records > 0 then redis.call('ZREMRANGEBYRANK', KEYS[3], 0, #records - 1) end
return #records == {PAGE} and 1 or 0
"""
# KEYS: values, stamps. ARGV: subjects and values in turn.
CHANGE = f"""{IF_OURS}{_NEXT_STAMP}
for i = 2, #ARGV, 2 do
    redis.call('HSET', KEYS[2], ARGV[i], ARGV[i + 1])
    redis.call('ZADD', KEYS[3], text(stamp), ARGV[i])
end
redis.call('HSET', KEYS[1], 'stamped', text(stamp), 'changed', text(stamp))
return text(stamp)
"""
# KEYS: values, stamps. ARGV: each change's subject, value and stamp.
RESTORE = f"""{IF_OURS}{_NEXT_STAMP}
for i = 2, #ARGV, 3 do
    if redis.call('ZADD', KEYS[3], 'GT', 'CH', ARGV[i + 2], ARGV[i]) == 1 then
        redis.call('HSET', KEYS[2], ARGV[i], ARGV[i + 1])
    end
    stamp = math.max(stamp, ARGV[i + 2] + 1)
end
{_RESTART_READERS}
"""
# KEYS: a sorted set by stamp, and a hash of its members' values. ARGV: the stamp to start after.
# Returns a page of members with their stamps and values. No page ends within a stamp.
READ_PAGE = f"""
local last = redis.call('ZRANGEBYSCORE', KEYS[1], '(' .. ARGV[1], '+inf', 'WITHSCORES',
    'LIMIT', {PAGE - 1}, 1)[2] or '+inf'
local found, rows = redis.call('ZRANGEBYSCORE', KEYS[1], '(' .. ARGV[1], last, 'WITHSCORES'), {{}}
for i = 1, #found, 2 do
    rows[#rows + 1] = {{found[i], found[i + 1], KEYS[2] and redis.call('HGET', KEYS[2], found[i])}}
end
return rows
"""
# A full Redis lets a script go on once it has begun to write, so HDEL lets it be trimmed.
MARK_TRIMMED = f"""{IF_OURS}
if tonumber(redis.call('HGET', KEYS[1], 'trimmed') or 0) >= tonumber(ARGV[2]) then return 0 end
redis.call('HDEL', KEYS[1], 'trimmed')
redis.call('HSET', KEYS[1], 'trimmed', ARGV[2])
return 1
"""


class RedisStore(Store):
    """The records that one Redis keeps under one name. Set `owner` before the first write."""

    def __init__(self, url: str, name: str = "default") -> None:
        self.url, self.name, self.owner = url, name, ""
        try:
            self._pool = ConnectionPool.from_url(
                url,
                socket_timeout=TIMEOUT_SECONDS,
                socket_connect_timeout=TIMEOUT_SECONDS,
                retry=Retry(NoBackoff(), 0),
            )
        except ValueError:
            raise SettingsError(
                "WHYREC_REDIS_URL is not a Redis address. "
                "It should look like redis://127.0.0.1:6379/0."
            ) from None
        self.marks_key, self.users_key, self.user_prefix, *self._change_keys = (
            f"whyrec:{name}:{key}" for key in ("marks", "users", "user:", "values", "stamps")
        )

    @property
    def address(self) -> str:
        """Where this store is, with no password in it."""
        given = self._pool.connection_kwargs
        server = given.get("path") or f"{given.get('host', 'localhost')}:{given.get('port', 6379)}"
        return f"{server}/{given.get('db', 0)} (store name {self.name})"

    def stored_owner(self) -> str:
        """The id of the folder that this store belongs to, or "" if none has used it."""
        [(found, owner)] = self.exchange([("HMGET", self.marks_key, "format", "owner")])
        check_format(int(found or 0), "Redis")
        return str((owner or b"").decode())

    def server_facts(self) -> dict[str, str]:
        """What INFO says, which managed servers allow where they forbid CONFIG. Empty if not."""
        try:
            [text] = self.exchange([("INFO",)])
        except StoreError as error:
            if isinstance(error.__cause__, ResponseError):
                return {}
            raise
        lines = (text.decode() if isinstance(text, bytes) else str(text)).splitlines()
        return dict(line.split(":", 1) for line in lines if ":" in line)

    def append(self, events: Sequence[Event]) -> None:
        by_user: defaultdict[str, list[Any]] = defaultdict(list)
        for event in with_keys(events):
            time = round(min(event.time * STAMPS_PER_SECOND, 2**53))
            rest = orjson.dumps([event.key, event.item, event.type, event.details])[1:]
            by_user[event.user] += (event.key, time, rest)
        calls = [
            (self._user_keys(user), [user, *values[start : start + 3 * PAGE]])
            for user, values in by_user.items()
            for start in range(0, len(values), 3 * PAGE)
        ]
        self._run(APPEND, calls)

    def event_pages(self, after: Mapping[str, int]) -> list[list[Event]]:
        commands = [
            ("ZRANGEBYSCORE", self._user_keys(user)[1], f"({stamp}", "+inf", "LIMIT", 0, PAGE)
            for user, stamp in after.items()
        ]
        pages = zip(after, self.exchange(commands), strict=True)
        return [events_in(user, b",".join(records)) for user, records in pages]

    def users(self, after: int = 0) -> Iterator[list[str]]:
        while rows := self.exchange([("EVAL", READ_PAGE, 1, self.users_key, after)])[0]:
            yield [row[0].decode() for row in rows]
            if len(rows) < PAGE:
                return
            after = int(float(rows[-1][1]))

    def drop_events(self, through: Mapping[str, int]) -> None:
        calls = [(self._user_keys(user), [user, stamp]) for user, stamp in through.items()]
        while calls:
            calls = [call for call, more in zip(calls, self._run(DROP, calls), strict=True) if more]

    def marks(self) -> Marks:
        [marks] = self.exchange([("HMGET", self.marks_key, *Marks._fields)])
        return Marks(*(int(mark or 0) for mark in marks))

    def mark_trimmed(self, run: int) -> bool:
        return bool(self._run(MARK_TRIMMED, [([], [run])])[0])

    def change(self, values: Mapping[str, bytes]) -> int:
        flat = [part for pair in values.items() for part in pair]
        return int(self._run(CHANGE, [(self._change_keys, flat)])[0])

    def restore(self, changes: Sequence[Change]) -> None:
        for start in range(0, len(changes), PAGE):
            flat = [part for change in changes[start : start + PAGE] for part in change]
            self._run(RESTORE, [(self._change_keys, flat)])

    def change_page(self, after: int) -> list[Change]:
        [rows] = self.exchange([("EVAL", READ_PAGE, 2, *reversed(self._change_keys), after)])
        return [Change(subject.decode(), value, int(float(at))) for subject, at, value in rows]

    def begin(self, latest_stamp: int, trimmed: int, replacing: str = "") -> None:
        """Does nothing unless the stored owner is still `replacing`, so one caller wins."""
        self._run(BEGIN, [([], [replacing, latest_stamp, trimmed])])

    def retire(self) -> None:
        self.exchange([("HSET", self.marks_key, "owner", RETIRED)])
        self.owner = RETIRED

    def drop_changes(self) -> None:
        self.exchange([("UNLINK", *self._change_keys)])

    def close(self) -> None:
        self._pool.disconnect()

    def exchange(self, commands: Sequence[tuple[Any, ...]]) -> list[Any]:
        """Send commands in one round trip, and return their replies."""
        try:
            connection: Any = self._pool.get_connection()
            try:
                connection.send_packed_command(connection.pack_commands(commands))
                return [connection.read_response() for _ in commands]
            except BaseException:
                with suppress(RedisError):
                    connection.disconnect()  # Unread replies must not reach the next caller.
                raise
            finally:
                self._pool.release(connection)
        except RedisError as error:
            raise refusal(error) from error

    def _user_keys(self, user: str) -> list[str]:
        own = (f"{self.user_prefix}{user}:{name}" for name in ("events", "keys", "answers"))
        return [self.users_key, *own]

    def _run(self, script: str, calls: Sequence[tuple[Sequence[str], Sequence[Any]]]) -> list[Any]:
        """Call a script that writes, several times in one round trip."""
        digest = sha1(script.encode(), usedforsecurity=False).hexdigest()
        commands = [
            ("EVALSHA", digest, len(keys) + 1, self.marks_key, *keys, self.owner, *values)
            for keys, values in calls
        ]
        return self.exchange([("SCRIPT", "LOAD", script), *commands])[1:]


def events_in(user: str, records: bytes) -> list[Event]:
    """`records` are a user's stored events, with commas between them."""
    return events_from_rows(user, orjson.loads(b"[%b]" % records))


def refusal(cause: object) -> StoreError:
    """The error for a call that Redis failed or did not answer."""
    if str(cause).startswith(NOT_OURS):
        return StoreMismatchError("Redis has lost this folder's live data, or the store was moved.")
    return StoreError(f"Redis did not take the request: {cause}")
