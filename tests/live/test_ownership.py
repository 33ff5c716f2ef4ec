"""A store belongs to one folder, and a folder does not go without its store."""

import shutil
from contextlib import closing

import pytest

from tests.support.cli import whyrec
from tests.support.redis import RedisServer
from tests.support.server import eventually
from tests.support.shop import history, listed, make_shop, ok, running, send
from whyrec.live.log import LiveLog, check_before_serving
from whyrec.live.moving import adopt_store
from whyrec.live.ownership import check_server
from whyrec.live.reader import LiveReader
from whyrec.live.store import StoreMismatchError
from whyrec.live.store_settings import StoreSettings
from whyrec.training.live import read_live


@pytest.fixture
def redis(tmp_path, monkeypatch):
    with RedisServer(tmp_path) as server:
        monkeypatch.setenv("WHYREC_REDIS_URL", server.url)
        yield server


@pytest.fixture
def prod(tmp_path):
    make_shop(tmp_path / "prod")
    return tmp_path / "prod"


def on(redis, folder, **settings):
    return running(folder, redis_url=redis.url, store_timeout_seconds=5, **settings)


def test_another_folder_is_refused_but_may_share_the_redis_under_its_own_name(
    redis, prod, tmp_path
):
    trial = tmp_path / "trial"
    with on(redis, prod) as http:
        send(http, "ada", "1")
        with pytest.raises(StoreMismatchError, match=r"another artifacts folder.*STORE_NAME"):
            read_live(trial)
        assert not trial.exists()
        make_shop(trial)
        with pytest.raises(StoreMismatchError, match="another artifacts folder"):
            check_before_serving(trial, StoreSettings(redis.url))
        with on(redis, trial) as stranger:
            assert "another artifacts folder" in stranger.get("/health/ready").json()["detail"]
        with on(redis, trial, store_name="trial") as neighbour:
            send(neighbour, "ada", "2")
            assert (history(http, "ada"), history(neighbour, "ada")) == (
                {"1": "like"},
                {"2": "like"},
            )
    with on(redis, shutil.copytree(prod, tmp_path / "copy")) as http:
        assert history(http, "ada") == {"1": "like"}


def test_a_folder_that_uses_redis_is_not_read_without_it(redis, prod, tmp_path, monkeypatch):
    with on(redis, prod) as http:
        ok(http.put("/items/1", json={"hidden": True}))
    out, env = tmp_path / "lists.csv", {"WHYREC_REDIS_URL": ""}
    refusal = whyrec("export", "--artifacts", prod, "--out", out, env=env, ok=False).stderr
    assert ("Set WHYREC_REDIS_URL" in refusal, out.exists()) == (True, False)
    monkeypatch.setenv("WHYREC_REDIS_URL", redis.url.removesuffix("0") + "1")
    with pytest.raises(StoreMismatchError, match="has none"):
        read_live(prod)
    adopt_store(prod, StoreSettings())
    with running(prod) as http:
        send(http, "ada", "1")


def test_serving_on_redis_takes_over_all_that_sqlite_holds(redis, prod):
    with running(prod) as old, LiveReader(prod, use_redis=False) as reader:
        send(old, "ada", "1")
        ok(old.put("/items/2", json={"hidden": True}))
        ok(old.delete("/users/3"))
        reader.refresh()
        with on(redis, prod) as http:
            assert (history(http, "ada"), history(http, "3")) == ({"1": "like"}, {})
            assert "2" not in listed(http, "nobody", k=100)
        event = {"user": "ada", "item": "2", "type": "like"}
        assert old.post("/feedback", json=event).status_code == 503
        with pytest.raises(StoreMismatchError, match="in Redis"):
            reader.refresh()


def test_the_command_moves_a_store_and_the_old_one_takes_no_more(redis, prod):
    with on(redis, prod) as old:
        send(old, "ada", "1")
        whyrec("store", "move", "sqlite", "--artifacts", prod, env={"WHYREC_REDIS_URL": redis.url})
        event = {"user": "ada", "item": "2", "type": "like"}
        assert old.post("/feedback", json=event).status_code == 503
    assert redis.client.keys() == [b"whyrec:default:marks"]
    with running(prod) as http:
        assert history(http, "ada") == {"1": "like"}


def test_a_running_service_restores_the_edits_that_redis_lost(redis, prod):
    with on(redis, prod) as http:
        ok(http.put("/items/2", json={"hidden": True}))
        redis.client.flushall()
        send(http, "ada", "1")
        eventually(lambda: redis.client.hexists("whyrec:default:values", "hidden:2"))
    with on(redis, prod) as http:
        assert ("2" in listed(http, "nobody", k=100), history(http, "ada")) == (
            False,
            {"1": "like"},
        )


def test_a_copy_that_lacks_trimmed_feedback_does_not_train(redis, prod, tmp_path):
    with on(redis, prod) as http:
        send(http, "ada", "1")
        stale = shutil.copytree(prod, tmp_path / "stale")
        make_shop(prod, live=read_live(prod)[1])
        eventually(lambda: not redis.client.keys("*:events"))
    with pytest.raises(StoreMismatchError, match="lacks feedback"):
        read_live(stale)


@pytest.mark.parametrize(
    ("flags", "fix"),
    [
        (["--appendonly", "no"], "appendonly yes"),
        (["--maxmemory-policy", "allkeys-lru"], "volatile-lru"),
        (["--rename-command", "INFO", ""], "allow INFO"),
    ],
)
def test_a_redis_that_could_lose_writes_is_refused_unless_that_is_accepted(
    prod, tmp_path, flags, fix
):
    with RedisServer(tmp_path, "--rename-command", "CONFIG", "", *flags) as redis:
        with pytest.raises(StoreMismatchError, match=f"{fix}.*WHYREC_ACCEPT_DATA_LOSS"):
            check_before_serving(prod, StoreSettings(redis.url))
        with closing(LiveLog(prod, StoreSettings(redis.url, accept_data_loss=True))) as log:
            log.open_for_serving()
            assert log.redis.stored_owner()


def test_a_replica_makes_redis_safe_and_nothing_makes_a_cluster_work():
    facts = {"aof_enabled": "0", "connected_slaves": "1", "maxmemory_policy": "noeviction"}
    check_server(facts, "there", must_be_durable=True)
    with pytest.raises(StoreMismatchError, match="cluster mode"):
        check_server(facts | {"cluster_enabled": "1"}, "there", must_be_durable=False)
