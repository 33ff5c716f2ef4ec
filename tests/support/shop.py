"""A small model for tests of the service, and the service on it, inside the test process."""

from contextlib import contextmanager
from threading import Thread

import httpx
import numpy as np
import uvicorn

from tests.support.bundles import make_artifacts
from tests.support.server import eventually, free_port
from whyrec.app.main import create_app
from whyrec.app.protocol import LimitedProtocol
from whyrec.app.settings import Settings

ITEMS = [str(n) for n in range(1, 58)] + ["c/d", "café", "100%"]
USERS = [str(n) for n in range(1, 27)] + ["a/b", "用户", "9007199254740992", "9007199254740993"]


def shop_feedback():
    rng = np.random.default_rng(0)
    return [
        (user, ITEMS[item], "like", 1.6e9 + place)
        for user in USERS
        for place, item in enumerate(rng.choice(len(ITEMS), 8, replace=False))
    ]


def make_shop(artifacts, seed=0, more_feedback=(), deleted=(), **fields):
    """Each user likes eight items. The seed changes the vectors and not the feedback."""
    feedback = [event for event in shop_feedback() if event[0] not in deleted]
    facts = [(item, "genre", f"genre {row % 4}") for row, item in enumerate(ITEMS)]
    facts += [(item, "director", f"director {row // 4}") for row, item in enumerate(ITEMS)]
    return make_artifacts(
        artifacts,
        ITEMS,
        [*feedback, *more_feedback],
        facts,
        titles={item: f"Film {item}" for item in ITEMS},
        seed=seed,
        event_names={"bought": "purchase", "returned": "return", "hover": "ignore"},
        **fields,
    )


@contextmanager
def running(artifacts, is_local=True, **settings):
    with serving(application(artifacts, is_local, **settings)) as http:
        yield http


def application(artifacts, is_local=True, **settings):
    defaults = {"redis_url": None, "api_key": None, "admin_key": None, "access_log": False}
    return create_app(artifacts, Settings(**defaults | settings), is_local=is_local)


@contextmanager
def serving(app):
    port = free_port()
    server = uvicorn.Server(
        uvicorn.Config(app, port=port, ws="none", http=LimitedProtocol, log_config=None)
    )
    thread = Thread(target=server.run)
    thread.start()
    try:
        eventually(lambda: server.started)
        with httpx.Client(
            base_url=f"http://127.0.0.1:{port}", trust_env=False, verify=False, timeout=20
        ) as http:
            yield http
    finally:
        server.should_exit = True
        thread.join()


def ok(response):
    assert response.status_code == 200, response.text
    return response.json()


def listed(http, user="1", **query):
    return [entry["item"] for entry in ok(http.get(f"/recommend/{user}", params=query))["items"]]


def history(http, user):
    return {entry["item"]: entry["feedback"] for entry in ok(http.get(f"/users/{user}"))["history"]}


def send(http, user, item, type_="like", **fields):
    return ok(http.post("/feedback", json=[{"user": user, "item": item, "type": type_, **fields}]))


def metric(http, series):
    """The sum of the samples whose name and labels start with `series`."""
    lines = http.get("/metrics").text.splitlines()
    return sum(float(line.rpartition(" ")[2]) for line in lines if line.startswith(series))
