"""The contract that both stores keep."""

import asyncio
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from tests.support.redis import RedisServer
from tests.support.server import eventually
from whyrec.errors import StoreError
from whyrec.live.records import Change, Event, key_of_id
from whyrec.live.redis_cache import FEW_EVENTS, RedisCache
from whyrec.live.redis_store import RedisStore
from whyrec.live.sqlite_store import SqliteStore
from whyrec.live.store import PAGE

SLOT = ("u", "list")
AWKWARD_IDS = ["007", "7", "a/b", "}x", "{a}:b", "用户", "%41", "A", "*", "a b\n", '"', "#1"]


class Redis(RedisStore):
    """The store and its cache behind one blocking face, as SQLite's are."""

    def __init__(self, url, cache_seconds=300):
        super().__init__(url)
        self.owner = "a folder"
        self.begin(0, 0)
        self.cache = RedisCache(self, timeout_seconds=0.2, cache_seconds=cache_seconds)
        self.runner = asyncio.Runner()

    def look_up(self, slots, to_cache):
        self.runner.run(asyncio.sleep(0.001))  # A service's loop would have run meanwhile.
        return self.runner.run(self.cache.look_up(slots, to_cache))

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
    return store.events([user])[0]


def revision(store, user):
    return store.look_up([(user, "list")], {}).revisions[0]


def test_an_empty_store_reads_as_empty(store):
    assert store.look_up([SLOT], {})[1:] == (0, [0], [None], [None])
    assert store.events(["u"]) == [[]]
    assert store.changes(0) == list(store.users()) == []


def test_events_come_back_exactly_on_another_connection(store, connect):
    assert revision(store, "007") == 0
    with connect() as other:
        other.append(
            [Event(id_, id_, "like", 1.5e9 + 0.25, id_, {"session": id_}) for id_ in AWKWARD_IDS]
        )
    for id_ in AWKWARD_IDS:
        [event] = events_of(store, id_)
        assert event == (
            id_,
            id_,
            "like",
            1.5e9 + 0.25,
            id_,
            {"session": id_},
            revision(store, id_),
        )
    assert sorted(user for users in store.users() for user in users) == sorted(AWKWARD_IDS)


def test_missing_and_future_times_become_now_in_the_order_given(store):
    store.append([Event("u", "a", "like", 4e9), Event("u", "a", "undo"), Event("u", "a", "view")])
    events = events_of(store, "u")
    assert [event.type for event in events] == ["like", "undo", "view"]
    assert time.time() - 20 < events[0].time < events[1].time < events[2].time < time.time() + 1


def test_repeating_an_event_changes_nothing(store):
    events = [Event("u", "a", "like", key=key_of_id("1")), Event("u", "a", "dislike", 100.0)]
    store.append(events)
    before = events_of(store, "u"), revision(store, "u")
    store.append(events)
    assert (events_of(store, "u"), revision(store, "u")) == before


def test_a_repeat_without_an_id_is_a_new_event(store):
    store.append([Event("u", "a", "view", seconds) for seconds in (0.0, 30.0, 20.0)])
    store.append([Event("u", "a", "view", 40.0)] * 2)
    store.append([Event("u", "a", "view")])
    store.append([Event("u", "a", "view")])
    times = [event.time for event in events_of(store, "u")]
    assert (times[:5], len(times)) == ([0, 30, 20, 40, 40], 7)


def test_a_long_history_is_read_and_dropped_in_pages(store):
    store.append([Event("u", str(item), "view") for item in range(3 * PAGE)])
    events = events_of(store, "u")
    assert [int(event.item) for event in events] == list(range(3 * PAGE))
    assert store.event_pages({"u": events[0].stamp}) == [events[1 : PAGE + 1]]
    store.drop_events({"u": events[-2].stamp})
    store.append(events[-2:])  # Only the key of the event that stayed is still known.
    assert [event.item for event in events_of(store, "u")] == [e.item for e in events[:-3:-1]]


def test_the_tail_has_every_users_new_events(store):
    store.append([Event("u", "a", "like"), Event("v", "a", "like")])
    read = max(revision(store, "u"), revision(store, "v"))
    store.append([Event("w", "b", "like"), Event("u", "c", "like")])
    [users] = store.users(after=read)
    tail = store.events(sorted(users), dict.fromkeys(users, read))
    assert [[event[:2] for event in own] for own in tail] == [[("u", "c")], [("w", "b")]]


def test_changes_are_read_in_pages_that_keep_a_batch_whole(store):
    for batch in range(5):
        store.change({f"{batch} {n}": b"1" for n in range(PAGE * 2 // 3)})
    assert len(store.change_page(0)) == 2 * (PAGE * 2 // 3)
    assert len({change.subject for change in store.changes()}) == 5 * (PAGE * 2 // 3)


def test_restored_changes_never_replace_later_ones(store):
    stamp, future = store.change({"a": b"1"}), 2**52
    store.restore([Change("a", b"0", 5), Change("b", b"0", 5), Change("c", b"0", future)])
    assert sorted(store.changes()) == [("a", b"1", stamp), ("b", b"0", 5), ("c", b"0", future)]
    assert store.change({"c": b"1"}) > store.marks().restored > future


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
    store.look_up([], {SLOT: b"1", ("v", "list"): b"2"})
    store.drop_events({"u": 1})
    assert store.look_up([SLOT, ("v", "list")], {}).answers == [None, b"2"]


def test_many_users_are_all_listed(store):
    store.append([Event(str(user), "a", "like") for user in range(700)])
    assert len({user for users in store.users() for user in users}) == 700


def test_the_trimmed_mark_only_rises(store):
    assert [store.mark_trimmed(run) for run in (5, 5, 3, 2 * 10**15 + 1)] == [1, 0, 0, 1]
    assert store.look_up([], {}).trimmed == store.marks().trimmed == 2 * 10**15 + 1


def test_changes_keep_the_latest_value_of_each_subject(store):
    first = store.change({"a": b"1", "用": b"2"})
    second = store.change({"a": b"3"})
    assert sorted(store.changes(0)) == [("a", b"3", second), ("用", b"2", first)]
    assert store.changes(first) == [("a", b"3", second)]
    assert store.changes(second) == []
    assert store.look_up([], {}).changed == second > first


def test_cached_answers_expire(connect):
    with connect(cache_seconds=1) as store:
        assert store.look_up([("v", "list"), SLOT], {SLOT: b"\xff"}).answers == [None, b"\xff"]
        eventually(lambda: store.look_up([SLOT], {}).answers == [None])


def test_sqlite_creates_no_file_until_it_is_written(tmp_path):
    with closing(SqliteStore(tmp_path)) as store:
        store.look_up([SLOT], {SLOT: b"1"})
        store.changes(0)
    assert list(tmp_path.iterdir()) == []


def test_a_damaged_sqlite_file_is_named(tmp_path):
    (tmp_path / "live").mkdir()
    (tmp_path / "live" / "store.sqlite").write_text("not a database" * 100)
    with closing(SqliteStore(tmp_path)) as store, pytest.raises(StoreError, match=r"store\.sqlite"):
        store.changes(0)


def test_only_cached_answers_expire_and_a_dropped_user_leaves_no_key(redis):
    with closing(Redis(redis.url)) as store:
        store.change({"a": b"1"})
        shared = set(redis.client.keys())
        store.look_up([], {SLOT: b"1"})
        store.append([Event(user, "a", "like") for user in AWKWARD_IDS])
        expiring = [key for key in redis.client.scan_iter() if redis.client.ttl(key) > 0]
        assert expiring == [b"whyrec:default:user:u:answers"]
        store.drop_events(dict.fromkeys(["u", *AWKWARD_IDS], 2**53))
        assert set(redis.client.keys()) == shared


def test_writes_survive_a_kill_of_redis_and_cached_answers_need_not(redis):
    with closing(Redis(redis.url)) as store:
        store.append([Event("u", "a", "like")])
        store.look_up([], {SLOT: b"1"})
        redis.kill()
        with pytest.raises(StoreError):
            store.append([Event("u", "b", "like")])
        redis.start()
        assert [event.item for event in events_of(store, "u")] == ["a"]
        assert store.look_up([SLOT], {}).answers == [None]


def test_a_full_redis_refuses_events_but_is_still_read_and_trimmed(redis):
    with closing(Redis(redis.url)) as store:
        store.append([Event("u", "a", "like")])
        redis.client.config_set("maxmemory", 1)
        with pytest.raises(StoreError, match="memory"):
            store.append([Event("u", "b", "like")])
        [stamp] = store.look_up([SLOT], {SLOT: b"1"}).revisions
        assert store.changes(0) == []
        assert store.mark_trimmed(5)
        store.drop_events({"u": stamp})
        assert list(store.users()) == []


def test_a_few_events_come_with_a_look_up_unless_the_cached_answer_is_of_them(redis):
    with closing(Redis(redis.url)) as store:
        store.append([Event("u", id_, "like", key=id_) for id_ in AWKWARD_IDS])
        store.append([Event("v", str(item), "like") for item in range(FEW_EVENTS + 1)])
        seen = store.look_up([("v", "list"), SLOT, ("w", "list")], {SLOT: b"1 of old"})
        assert seen.events == [None, store.events(["u"])[0], None]
        assert store.look_up([SLOT], {SLOT: b"%d new" % seen.revisions[1]}).events == [None]


def test_a_look_up_that_timed_out_leaves_no_reply_for_the_next(redis):
    with closing(Redis(redis.url)) as store:
        store.look_up([], {SLOT: b"1", ("v", "list"): b"2"})
        redis.client.client_pause(400)
        with pytest.raises(StoreError, match="Timeout"):
            store.look_up([SLOT], {("w", "list"): b"3"})
        redis.client.get("waits-out-the-pause")
        assert store.look_up([("v", "list")], {}).answers == [b"2"]


def test_a_pause_of_the_event_loop_is_not_an_outage(redis):
    async def look_up_across_a_pause(cache):
        redis.client.client_pause(100)
        asyncio.get_running_loop().call_later(0.02, time.sleep, 0.4)
        return await cache.look_up([SLOT], {})

    with closing(Redis(redis.url)) as store:
        store.look_up([], {SLOT: b"1"})
        assert store.runner.run(look_up_across_a_pause(store.cache)).answers == [b"1"]


def test_a_newer_format_is_refused(redis):
    with closing(Redis(redis.url)) as store:
        redis.client.hset(store.marks_key, "format", 3)
        with pytest.raises(StoreError, match="format 3"):
            store.stored_owner()
