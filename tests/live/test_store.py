"""The contract that both stores keep."""

import asyncio
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from redis.crc import key_slot

from tests.support.redis import RedisServer
from tests.support.server import eventually
from whyrec.errors import StoreError
from whyrec.live.redis_cache import FEW_EVENTS, RedisCache
from whyrec.live.redis_store import RedisStore
from whyrec.live.sqlite_store import SqliteStore
from whyrec.live.store import Event

SLOT = ("u", "list")
AWKWARD_IDS = ["007", "7", "a/b", "}x", "{a}:b", "用户", "%41", "A", "*", "a b\n", '"', "#1"]


class Redis(RedisStore):
    """The store and its cache behind one blocking face, as SQLite's are."""

    def __init__(self, url, cache_seconds=300):
        super().__init__(url)
        self.cache = RedisCache(url, timeout_seconds=0.2, cache_seconds=cache_seconds)
        self.runner = asyncio.Runner()

    def glance(self, slots, to_cache):
        self.runner.run(asyncio.sleep(0.001))  # A service's loop would have run meanwhile.
        return self.runner.run(self.cache.glance(slots, to_cache))

    def close(self):
        with self.runner:
            self.runner.run(self.cache.close())
        super().close()


@pytest.fixture
def redis(tmp_path):
    with RedisServer(tmp_path) as server:
        yield server


@pytest.fixture(params=["sqlite", "redis"])
def connect(request, tmp_path):
    if request.param == "sqlite":
        return lambda **options: closing(SqliteStore(tmp_path, **options))
    url = request.getfixturevalue("redis").url
    return lambda **options: closing(Redis(url, **options))


@pytest.fixture
def store(connect):
    with connect() as store:
        yield store


def events_of(store, user):
    return sorted(store.events([user])[0][0], key=lambda event: event.stamp)


def revision(store, user):
    return store.glance([(user, "list")], {}).revisions[0]


def test_an_empty_store_reads_as_empty(store):
    assert store.glance([SLOT], {}) == (0, 0, [0], [None], [None])
    assert store.events(["u"]) == ([[]], 0)
    assert store.changes(0) == list(store.users()) == []


def test_events_come_back_exactly_on_another_connection(store, connect):
    assert revision(store, "007") == 0
    with connect() as other:
        other.append([Event(id_, id_, "like", 1.5e9 + 0.25, id_) for id_ in AWKWARD_IDS])
    for id_ in AWKWARD_IDS:
        [event] = events_of(store, id_)
        assert event == (id_, id_, "like", 1.5e9 + 0.25, id_, revision(store, id_))
    assert sorted(user for users in store.users() for user in users) == sorted(AWKWARD_IDS)


def test_missing_and_future_times_become_now_in_the_order_given(store):
    store.append([Event("u", "a", "like", 4e9), Event("u", "a", "undo"), Event("u", "a", "view")])
    events = events_of(store, "u")
    assert [event.type for event in events] == ["like", "undo", "view"]
    assert time.time() - 20 < events[0].time < events[1].time < events[2].time < time.time() + 1


def test_repeating_an_event_changes_nothing(store):
    events = [Event("u", "a", "like", id="1"), Event("u", "a", "dislike", 100.0)]
    store.append(events)
    before = events_of(store, "u"), revision(store, "u")
    store.append(events + events)
    assert (events_of(store, "u"), revision(store, "u")) == before


def test_events_without_ids_keep_only_their_latest_time(store):
    store.append([Event("u", "a", "view", seconds) for seconds in (0.0, 30.0, 20.0)])
    assert [event.time for event in events_of(store, "u")] == [30.0]


def test_concurrent_writers_lose_nothing(store):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda n: store.append([Event("u", str(n), "like")]), range(40)))
    assert len({event.stamp for event in events_of(store, "u")}) == 40


def test_dropping_spares_later_events_and_other_users(store):
    store.append([Event("u", "a", "like"), Event("u", "b", "like"), Event("v", "a", "like")])
    stamp = revision(store, "u")
    store.append([Event("u", "a", "like")])
    store.drop_events({"u": stamp})
    assert [event.item for event in events_of(store, "u")] == ["a"]
    store.drop_events({"u": revision(store, "u")})
    assert (revision(store, "u"), list(store.users())) == (0, [["v"]])


def test_dropping_removes_the_users_cached_answers(store):
    store.glance([], {SLOT: b"1", ("v", "list"): b"2"})
    store.drop_events({"u": 1})
    assert store.glance([SLOT, ("v", "list")], {}).answers == [None, b"2"]


def test_many_users_are_all_listed(store):
    store.append([Event(str(user), "a", "like") for user in range(700)])
    assert len({user for users in store.users() for user in users}) == 700


def test_the_trimmed_mark_only_rises(store):
    assert [store.mark_trimmed(run) for run in (5, 5, 3, 2 * 10**15 + 1)] == [1, 0, 0, 1]
    assert store.glance([], {}).trimmed == store.events([])[1] == 2 * 10**15 + 1


def test_changes_keep_the_latest_value_of_each_subject(store):
    first = store.change({"a": b"1", "用": b"2"})
    second = store.change({"a": b"3"})
    assert sorted(store.changes(0)) == [("a", b"3", second), ("用", b"2", first)]
    assert store.changes(first) == [("a", b"3", second)]
    assert store.changes(second) == []
    assert store.glance([], {}).changed == second > first


def test_cached_answers_expire(connect):
    with connect(cache_seconds=1) as store:
        assert store.glance([("v", "list"), SLOT], {SLOT: b"\xff"}).answers == [None, b"\xff"]
        eventually(lambda: store.glance([SLOT], {}).answers == [None])


def test_sqlite_creates_no_file_until_it_is_written(tmp_path):
    with closing(SqliteStore(tmp_path)) as store:
        store.glance([SLOT], {SLOT: b"1"})
        store.changes(0)
    assert list(tmp_path.iterdir()) == []


def test_a_damaged_sqlite_file_is_named(tmp_path):
    (tmp_path / "live").mkdir()
    (tmp_path / "live" / "store.sqlite").write_text("not a database" * 100)
    with closing(SqliteStore(tmp_path)) as store, pytest.raises(StoreError, match=r"store\.sqlite"):
        store.changes(0)


def test_only_cache_keys_expire_and_each_user_has_one_slot(redis):
    with closing(Redis(redis.url)) as store:
        store.change({"a": b"1"})
        store.glance([], {SLOT: b"1"})
        for user in AWKWARD_IDS:
            before = set(redis.client.keys())
            store.append([Event(user, "a", "like")])
            added = set(redis.client.keys()) - before
            assert (len(added), len(set(map(key_slot, added)))) == (2, 1)
    assert [key for key in redis.client.scan_iter() if redis.client.ttl(key) > 0] == [
        b"whyrec:user:{u}:answers"
    ]


def test_writes_survive_a_kill_of_redis_and_cached_answers_need_not(redis):
    with closing(Redis(redis.url)) as store:
        store.append([Event("u", "a", "like")])
        store.glance([], {SLOT: b"1"})
        redis.kill()
        with pytest.raises(StoreError):
            store.append([Event("u", "b", "like")])
        redis.start()
        assert [event.item for event in events_of(store, "u")] == ["a"]
        assert store.glance([SLOT], {}).answers == [None]


def test_a_full_redis_refuses_events_but_is_still_read_and_trimmed(redis):
    with closing(Redis(redis.url)) as store:
        store.append([Event("u", "a", "like")])
        redis.client.config_set("maxmemory", 1)
        with pytest.raises(StoreError, match="memory"):
            store.append([Event("u", "b", "like")])
        [stamp] = store.glance([SLOT], {SLOT: b"1"}).revisions
        assert store.changes(0) == []
        assert store.mark_trimmed(5)
        store.drop_events({"u": stamp})
        assert list(store.users()) == []


def test_a_few_events_come_with_a_glance_unless_the_cached_answer_is_of_them(redis):
    with closing(Redis(redis.url)) as store:
        store.append([Event("u", id_, "like", id=id_) for id_ in AWKWARD_IDS])
        store.append([Event("v", str(item), "like") for item in range(FEW_EVENTS + 1)])
        seen = store.glance([("v", "list"), SLOT, ("w", "list")], {SLOT: b"1 of old"})
        assert seen.events == [None, store.events(["u"])[0][0], None]
        assert store.glance([SLOT], {SLOT: b"%d new" % seen.revisions[1]}).events == [None]


def test_a_glance_that_timed_out_leaves_no_reply_for_the_next(redis):
    with closing(Redis(redis.url)) as store:
        store.glance([], {SLOT: b"1", ("v", "list"): b"2"})
        redis.client.client_pause(400)
        with pytest.raises(StoreError, match="Timeout"):
            store.glance([SLOT], {("w", "list"): b"3"})
        redis.client.get("waits-out-the-pause")
        assert store.glance([("v", "list")], {}).answers == [b"2"]


def test_a_pause_of_the_event_loop_is_not_an_outage(redis):
    async def glance_across_a_pause(cache):
        redis.client.client_pause(100)
        asyncio.get_running_loop().call_later(0.02, time.sleep, 0.4)
        return await cache.glance([SLOT], {})

    with closing(Redis(redis.url)) as store:
        store.glance([], {SLOT: b"1"})
        assert store.runner.run(glance_across_a_pause(store.cache)).answers == [b"1"]


def test_a_newer_format_is_refused(redis):
    redis.client.set("whyrec:{shared}:format", 2)
    with closing(Redis(redis.url)) as store, pytest.raises(StoreError, match="format 2"):
        store.changes(0)
