"""Live data through training runs, failures and rollbacks: nothing lost, nothing counted twice."""

import gc
import shutil
import weakref
from contextlib import closing

import numpy as np
import pytest

from tests.support.cli import whyrec
from tests.support.server import eventually
from tests.support.shop import (
    ITEMS,
    USERS,
    history,
    listed,
    make_shop,
    metric,
    ok,
    running,
    send,
    shop_feedback,
)
from whyrec import load
from whyrec.app import replica
from whyrec.live.archive import Archive
from whyrec.live.log import LiveLog
from whyrec.live.records import user_hash
from whyrec.storage.bundle import Bundle
from whyrec.storage.versions import current_version, switch_to, version_folder
from whyrec.training.live import read_live


@pytest.fixture(autouse=True)
def same_store_as_the_service(store_settings, monkeypatch):
    monkeypatch.setenv("WHYREC_REDIS_URL", store_settings.get("redis_url", ""))


def retrain(artifacts):
    """A nightly run from the same files, with the same vectors, that adds the live events."""
    rows, position = read_live(artifacts)
    live = [(e.user, e.item, e.type, e.time) for e in rows.events]
    deleted = [user for user in USERS if user_hash(user) in rows.deletions]
    return make_shop(artifacts, more_feedback=live, deleted=deleted, live=position).version


def serving(http, version):
    eventually(lambda: ok(http.get("/model"))["version"] == version)


def stored_users(artifacts):
    with closing(LiveLog(artifacts)) as log:
        return {user for users in log.store.users() for user in users}


def scores(http, user):
    entries = ok(http.get(f"/recommend/{user}"))["items"]
    return {entry["item"]: pytest.approx(entry["score"], abs=1e-4) for entry in entries}


def test_nightly_runs_and_rollbacks_keep_every_event_once(http, artifacts):
    versions = [current_version(artifacts)]
    for _ in range(2):
        for user in ("1", "ada"):
            send(http, user, listed(http, user)[0])
        expected = [(history(http, user), scores(http, user)) for user in ("1", "ada")]
        versions.append(retrain(artifacts))
        eventually(lambda: not stored_users(artifacts))
    versions.append(retrain(artifacts))
    for version in reversed(versions):
        switch_to(artifacts, version)
        serving(http, version)
        assert [(history(http, user), scores(http, user)) for user in ("1", "ada")] == expected
        with load(artifacts) as model:
            assert (model.history("1").total, model.history("ada").total) == (10, 2)


def test_events_that_arrive_during_training_stay_in_the_store(http, artifacts):
    send(http, "ada", "1")
    send(http, "bob", "1")
    _, position = read_live(artifacts)
    send(http, "ada", "2")
    make_shop(artifacts, more_feedback=[("ada", "1", "like"), ("bob", "1", "like")], live=position)
    eventually(lambda: stored_users(artifacts) == {"ada"})
    assert history(http, "ada") == {"1": "like", "2": "like"}
    assert len(read_live(artifacts)[0].events) == 3


def test_runs_that_are_never_served_trim_nothing(http, artifacts, tmp_path):
    send(http, "ada", "unheard of")
    read_live(artifacts)
    rows, _ = read_live(artifacts)
    assert [(event.user, event.item) for event in rows.events] == [("ada", "unheard of")]
    side = shutil.copytree(artifacts, tmp_path / "side")
    send(http, "bob", "1")
    _, position = read_live(side)
    serving(http, make_shop(artifacts, live=position | {"run": position["run"] + 1}).version)
    assert stored_users(artifacts) == {"ada", "bob"}


def test_training_gets_edits_undos_and_deletions(http, artifacts):
    send(http, "1", "2", "undo", timestamp=1.7e9)
    ok(http.put("/items/new", json={"facts": [{"relation": "year", "tail": 1995}]}))
    ok(http.put("/items/new", json={"title": "New"}))
    ok(http.delete("/users/2"))
    rows, _ = read_live(artifacts)
    assert [event[:4] for event in rows.events] == [("1", "2", "undo", 1.7e9)]
    assert (rows.edits["new"].title, rows.edits["new"].facts) == ("New", (("year", "1995"),))
    assert list(rows.deletions) == [user_hash("2")]


def test_deletion_purges_everything_and_holds_in_every_version(http, artifacts):
    first = current_version(artifacts)
    send(http, "ada", "café")
    learned = retrain(artifacts)
    serving(http, learned)
    send(http, "ada", "2")
    listed(http, "ada")
    ok(http.delete("/users/ada"))
    with closing(Archive(artifacts)) as archive:
        assert (archive.all_events()[0], stored_users(artifacts)) == ([], set())
    assert not any("café".encode() in file.read_bytes() for file in (artifacts / "live").iterdir())
    with load(artifacts) as model:
        model.export(artifacts.parent / "lists.csv")
    assert "\nada," not in (artifacts.parent / "lists.csv").read_text("utf-8")
    send(http, "ada", "3")
    later = retrain(artifacts)
    eventually(lambda: not stored_users(artifacts))
    for version in (later, learned, first):
        switch_to(artifacts, version)
        serving(http, version)
        assert history(http, "ada") == {"3": "like"}


def test_a_switch_gives_no_old_answer_and_a_damaged_model_is_refused(artifacts, store_settings):
    good = current_version(artifacts)
    damaged = make_shop(artifacts, seed=1).version
    (version_folder(artifacts, damaged) / "vectors.keys.npy").write_bytes(b"\0" * 99)
    switch_to(artifacts, good)
    with running(artifacts, **store_settings) as http:
        before, refused = ok(http.get("/recommend/1")), metric(http, "whyrec_models_refused_total")
        switch_to(artifacts, damaged)
        eventually(lambda: metric(http, "whyrec_models_refused_total") > refused)
        assert ok(http.get("/recommend/1")) == before
        ok(http.put(f"/items/{ITEMS[0]}", json={"hidden": True}))
        serving(http, version := make_shop(artifacts, seed=2).version)
        shutil.rmtree(version_folder(artifacts, version))
        after = ok(http.get("/recommend/1?k=100&explain=true&diversity=0.1"))
        assert ok(http.get("/recommend/1"))["model"] == after["model"] == version
        assert ITEMS[0] not in [entry["item"] for entry in after["items"]]
        for path in ("/items?q=film", "/audience/2", "/similar/2?filter=genre:genre 1"):
            ok(http.get(path))
        ok(http.put("/items/new", json={"facts": [{"relation": "genre", "tail": "genre 1"}]}))


@pytest.mark.parametrize("store_settings", [{}])
@pytest.mark.parametrize("is_in_a_cycle", [False, True])
def test_a_replaced_model_is_freed_and_collections_skip_the_served_one(
    artifacts, monkeypatch, is_in_a_cycle
):
    loaded = weakref.WeakSet()

    def watched(folder):
        loaded.add(bundle := Bundle(folder))
        bundle.itself = bundle if is_in_a_cycle else None
        return bundle

    monkeypatch.setattr(replica, "Bundle", watched)
    gc.disable()
    try:
        with running(artifacts) as http:
            for seed in (1, 2):
                ok(http.get("/recommend/1?explain=true&filter=genre:genre 1"))
                ok(http.get("/items?q=film"))
                serving(http, make_shop(artifacts, seed).version)
            eventually(lambda: len(loaded) == 1, 5)
            eventually(lambda: set(map(id, loaded)).isdisjoint(map(id, gc.get_objects())), 5)
    finally:
        gc.enable()


@pytest.mark.parametrize("store_settings", [{}])
def test_whyrec_train_closes_the_loop(http, artifacts, tmp_path):
    rows = ["user,item,event,timestamp", *(",".join(map(str, row)) for row in shop_feedback())]
    (tmp_path / "events.csv").write_text("\n".join(rows), "utf-8")
    send(http, "ada", "unheard of")
    send(http, "ada", "1", "dislike")
    send(http, "1", next(iter(history(http, "1"))), "undo")
    ok(http.put("/items/new", json={"title": "New"}))
    send(http, "skipper", "1", "skip")
    send(http, USERS[-1], "1")
    read_live(artifacts)
    for user in ("2", USERS[-1]):
        ok(http.delete(f"/users/{user}"))
    before = history(http, "1")

    whyrec("train", tmp_path / "events.csv", "--out", artifacts, "--force")
    serving(http, current_version(artifacts))
    eventually(lambda: not stored_users(artifacts))
    assert history(http, "ada") == {"unheard of": "like", "1": "dislike"}
    assert history(http, "1") == before
    bundle = Bundle(version_folder(artifacts, current_version(artifacts)))
    assert bundle.users.index("2") is None
    assert not bundle.histories[bundle.users.index("skipper")].strengths.any()
    assert np.isfinite(
        [item["score"] for item in ok(http.get("/recommend/skipper"))["items"]]
    ).all()
    # The documented erasure: delete, train, prune.
    whyrec("versions", "prune", "--artifacts", artifacts)
    files = [path for path in artifacts.rglob("*") if path.is_file()]
    assert [path for path in files if USERS[-1].encode() in path.read_bytes()] == []
    assert bundle.titles[bundle.items.index("new")] == "New"
