"""What whyrec 0.1 and 0.2 left in Redis, to be read and then moved into the present format."""

from collections.abc import Iterator, Mapping, Sequence
from urllib.parse import quote, unquote

import orjson

from whyrec.live.records import STAMPS_PER_SECOND, Change, Event, deletion_subject, key_of_id
from whyrec.live.redis_store import RedisStore
from whyrec.live.store import FORMAT_VERSION, PAGE, Marks, Source

FORMAT, CHANGED, TRIMMED, VALUES, STAMPS = (
    f"whyrec:{{shared}}:{name}" for name in ("format", "changed", "trimmed", "values", "stamps")
)
UPGRADE_SECONDS = 7 * 86_400
# KEYS: the user's events, revision and answers. ARGV: the last stamp to drop. A replica of the old
# release may still be adding events, so the keys go only if it has added none.
DROP = """
if tonumber(redis.call('GET', KEYS[2]) or 0) <= tonumber(ARGV[1]) then
    redis.call('UNLINK', unpack(KEYS))
end
"""


class RedisFormat1(Source):
    def __init__(self, store: RedisStore) -> None:
        self._exchange = store.exchange

    def was_written(self) -> bool:
        return bool(self._exchange([("EXISTS", FORMAT)])[0])

    def users(self) -> Iterator[list[str]]:
        cursor = None
        while cursor != b"0":
            command = ("SCAN", cursor or 0, "MATCH", "whyrec:user:{*}:events", "COUNT", PAGE)
            [(cursor, keys)] = self._exchange([command])
            if keys:
                yield [unquote(key.split(b":")[2][1:-1]) for key in keys]

    def events(self, users: Sequence[str]) -> list[list[Event]]:
        replies = self._exchange([("HVALS", _user_keys(user)[0]) for user in users])
        return [
            [
                Event(
                    user,
                    item,
                    type_,
                    time / STAMPS_PER_SECOND,
                    key_of_id(id_) or f"@{at}",
                    None,
                    at,
                )
                for at, time, item, type_, id_ in sorted(map(orjson.loads, records))
            ]
            for user, records in zip(users, replies, strict=True)
        ]

    def changes(self) -> list[Change]:
        changes, cursor = [], None
        while cursor != b"0":
            [(cursor, found)] = self._exchange([("ZSCAN", STAMPS, cursor or 0, "COUNT", PAGE)])
            values = self._exchange([("HMGET", VALUES, *found[::2])])[0] if found else []
            for name, stamp, value in zip(found[::2], found[1::2], values, strict=True):
                subject, at = name.decode(), int(float(stamp))
                if subject.startswith("deleted:"):
                    changes.append(Change(deletion_subject(subject.partition(":")[2]), b"[]", at))
                elif value is not None:
                    changes.append(Change(subject, value, at))
        return changes

    def marks(self) -> Marks:
        return Marks(*(int(mark or 0) for mark in self._exchange([("MGET", CHANGED, TRIMMED)])[0]))

    def drop_events(self, through: Mapping[str, int]) -> None:
        self._exchange([("EVAL", DROP, 3, *_user_keys(user), at) for user, at in through.items()])

    def retire(self) -> None:
        """The old release then refuses edits and deletions, and does not start.

        Its running replicas still take feedback, which is looked for until this key expires.
        """
        if self._exchange([("GET", FORMAT)])[0] == b"1":
            self._exchange([("SET", FORMAT, FORMAT_VERSION, "EX", UPGRADE_SECONDS)])

    def drop_changes(self) -> None:
        self._exchange([("UNLINK", VALUES, STAMPS, TRIMMED)])


def _user_keys(user: str) -> list[str]:
    tag = f"whyrec:user:{{{quote(user, safe='')}}}"
    return [f"{tag}:events", f"{tag}:revision", f"{tag}:answers"]
