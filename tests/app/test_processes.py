"""Real `whyrec serve` processes: replicas on one Redis, outages, kills, workers and start-up."""

import json
import socket
import subprocess

import httpx
import pytest

from tests.support.cli import WHYREC
from tests.support.server import Server, environment, eventually
from tests.support.shop import history, listed, make_shop, metric, ok, running, send

EVENT = {"user": "1", "item": "2", "type": "like"}


def is_degraded(http):
    return ok(http.get("/recommend/1"))["degraded"]


def test_two_replicas_share_feedback_edits_deletions_and_models(artifacts, redis):
    env = {"WHYREC_REDIS_URL": redis.url, "WHYREC_STORE_TIMEOUT_SECONDS": "2"}
    with Server(artifacts, env=env) as first, Server(artifacts, env=env) as second:
        a, b = first.http, second.http
        top, hidden = listed(a)[:2]
        eventually(lambda: redis.client.keys("*:answers"))
        assert listed(b)[0] == listed(b, k=1)[0] == top
        assert metric(b, 'whyrec_cache_lookups_total{result="hit"}') == 1
        send(a, "1", top)
        assert top not in listed(b) + listed(b, k=1)

        ok(
            a.put(
                "/items", json=[{"item": "new", "title": "New"}, {"item": hidden, "hidden": True}]
            )
        )
        ok(a.delete("/users/2"))
        eventually(lambda: "new" in listed(b, k=100) and history(b, "2") == {})
        assert hidden not in listed(b, k=100)
        version = make_shop(artifacts, seed=1).version
        eventually(lambda: {ok(http.get("/recommend/1"))["model"] for http in (a, b)} == {version})
        assert listed(a, k=100) == listed(b, k=100)

        send(a, "ada", "1")
        first.kill()
        redis.kill()
        redis.start()
        first.start()
        assert (history(a, "ada"), history(a, "2")) == ({"1": "like"}, {})
        assert hidden not in listed(a, k=100)
    assert not (artifacts / "live" / "store.sqlite").exists()


@pytest.mark.parametrize(("stop", "resume"), [("kill", "start"), ("freeze", "thaw")])
def test_reads_outlast_an_outage_and_recover(artifacts, redis, stop, resume):
    with running(artifacts, redis_url=redis.url) as http:
        hidden, *rest = listed(http, k=11)
        ok(http.put(f"/items/{hidden}", json={"hidden": True}))
        ok(http.delete("/users/2"))
        getattr(redis, stop)()
        response = http.get("/recommend/1")
        assert response.elapsed.total_seconds() < 1
        assert (ok(response)["degraded"], ok(response)["source"]) == (True, "personal")
        assert (listed(http), history(http, "2")) == (rest, {})
        assert ok(http.get("/explain/1/1"))["degraded"]
        assert ok(http.get("/health/live")) == {"status": "ok"}
        assert ok(http.get("/health/ready")) == {"status": "degraded"}
        writes = (
            http.post("/feedback", json=EVENT),
            http.put("/items/1", json={}),
            http.delete("/users/1"),
        )
        assert [response.status_code for response in writes] == [503] * 3
        getattr(redis, resume)()
        send(http, "1", rest[0])
        eventually(lambda: not is_degraded(http))
        assert rest[0] not in listed(http)


def test_a_replica_is_not_ready_until_it_has_read_the_deletions(artifacts, redis):
    redis.kill()
    with running(artifacts, redis_url=redis.url) as http:
        ok(http.get("/health/live"))
        for path in ("/health/ready", "/recommend/1"):
            response = http.get(path)
            assert (response.status_code, "Redis" in response.text) == (503, True)
        redis.start()
        eventually(lambda: http.get("/health/ready").status_code == 200)


def test_deletions_outlast_the_loss_of_redis(artifacts, redis):
    with running(artifacts, redis_url=redis.url) as http:
        ok(http.delete("/users/1"))
    redis.client.flushall()
    with running(artifacts, redis_url=redis.url) as http:
        assert history(http, "1") == {}


def test_sqlite_survives_a_kill_and_a_stop_drains_and_logs_no_secret(artifacts):
    env = {"WHYREC_ADMIN_KEY": "the-secret", "WHYREC_DRAIN_SECONDS": "2"}
    with Server(artifacts, env=env) as server:
        send(server.http, "ada", "1")
        server.kill()
        server.start()
        assert history(server.http, "ada") == {"1": "like"}
        server.http.delete(
            "/users/ada", headers={"X-API-Key": "a-wrong-secret", "X-Request-ID": "r"}
        )
        server.process.terminate()
        with pytest.raises(subprocess.TimeoutExpired):
            server.process.wait(0.5)
        ok(httpx.get(f"{server.url}/recommend/1", trust_env=False))
        assert server.process.wait(20) == 0
        [line] = [
            e for e in map(json.loads, server.logs().splitlines()) if e.get("request_id") == "r"
        ]
        assert (line["route"], line["status"]) == ("/users/{user}", 403)
        assert "secret" not in server.logs()
        assert "/ada" not in server.logs()


def test_workers_wait_for_a_model_and_add_up_their_metrics(tmp_path):
    flags = "--workers", "2", "--wait-for-model"
    with Server(tmp_path / "later", *flags, probe="/health/live") as server:
        assert "no trained model" in server.http.get("/health/ready").json()["detail"]
        version = make_shop(tmp_path / "later").version
        eventually(lambda: metric(server.http, f'whyrec_model{{version="{version}"}}') == 2, 60)
        send(server.http, "ada", "1")
        for _ in range(30):
            response = server.http.get("/recommend/ada", headers={"Connection": "close"})
            assert ok(response)["source"] == "personal"
        series = 'whyrec_request_seconds_count{method="GET",route="/recommend/{user}",status="200"}'
        eventually(lambda: metric(server.http, series) == 30)


@pytest.mark.parametrize(
    ("flags", "env", "cause"),
    [
        (["--artifacts", "missing"], {}, "no trained model"),
        (["--host", "0.0.0.0"], {}, "WHYREC_API_KEY"),
        (["--port", "TAKEN"], {}, "another --port"),
        ([], {"WHYREC_REDIS_URL": "secret@host"}, "WHYREC_REDIS_URL"),
        ([], {"WHYREC_CACHE_SECONDS": "soon"}, "WHYREC_CACHE_SECONDS"),
    ],
)
def test_a_bad_start_gives_one_line(artifacts, flags, env, cause):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        flags = [flag.replace("TAKEN", str(taken.getsockname()[1])) for flag in flags]
        command = [WHYREC, "serve", "--artifacts", artifacts, "--port", "0", *flags]
        result = subprocess.run(
            command, env=environment(env), capture_output=True, text=True, timeout=60
        )
    [line] = result.stderr.splitlines()
    assert (result.returncode, cause in line, "secret" in line) == (1, True, False)
