"""Writes and what they do to the next answer, on each store."""

import time

import numpy as np

from tests.support.bundles import make_artifacts, random_model
from tests.support.shop import ITEMS, history, listed, metric, ok, running, send
from whyrec.app import long_histories
from whyrec.live.log import LiveLog
from whyrec.score.blend import Fade

HITS = 'whyrec_cache_lookups_total{result="hit"}'


def test_feedback_on_a_cached_list_shows_in_the_next_for_every_k(http):
    first, hits = listed(http)[0], metric(http, HITS)
    why = ok(http.get(f"/explain/1/{first}"))
    assert listed(http, k=3)[0] == listed(http, k=3)[0] == listed(http, k=10)[0] == first
    assert ok(http.get(f"/explain/1/{first}")) == why
    assert metric(http, HITS) == hits + 3
    send(http, "1", first)
    assert first not in listed(http) + listed(http, k=3) + listed(http, k=100)
    assert ok(http.get(f"/explain/1/{first}")) != why


def test_a_new_user_is_served_from_their_likes(http):
    assert ok(http.get("/recommend/ada"))["source"] == "popular"
    ok(http.post("/feedback", json={"user": "ada", "item": 1, "type": "like"}))
    send(http, "ada", "2")
    expected = ok(http.post("/recommend", json={"like": ["1", "2"]}))
    assert ok(http.get("/recommend/ada")) == expected | {"user": "ada"}


def test_the_event_that_counts(http):
    for item, types in {
        "1": ["dislike", "view"],
        "2": ["bought", "skip"],
        "3": ["like", "dislike"],
        "4": ["dislike", "undo", "view"],
        "5": ["bought", "returned"],
        "6": ["hover"],
    }.items():
        ok(http.post("/feedback", json=[{"user": "u", "item": item, "type": t} for t in types]))
    send(http, "u", "7", "dislike", timestamp="2020-01-02T00:00:00")
    send(http, "u", "7", "like", timestamp=1577836800)
    send(http, "u", "8", "like", timestamp="2999-01-01T00:00:00Z")
    send(http, "u", "8", "tried")
    likes, dislikes = dict.fromkeys("24", "like"), dict.fromkeys("137", "dislike")
    assert history(http, "u") == likes | dislikes | {"8": "tried"}


def test_repeats_are_harmless(http):
    send(http, "1", "1", id="first")
    send(http, "1", "1", "dislike", id="second")
    send(http, "1", "2")
    before = listed(http)
    send(http, "1", "1", id="first")
    send(http, "1", "2")
    assert (listed(http), history(http, "1")["1"]) == (before, "dislike")


def test_undo_withdraws_a_trained_like(http):
    item = next(iter(history(http, "1")))
    send(http, "1", item, "undo")
    assert item not in history(http, "1")
    assert item in listed(http, k=100)


def test_a_dislike_lowers_similar_items(http):
    similar = ok(http.get("/similar/2?k=1"))["items"][0]["item"]
    before = ok(http.get(f"/explain/1/{similar}"))["score"]
    send(http, "1", "2", "dislike")
    assert ok(http.get(f"/explain/1/{similar}"))["score"] < before


def test_one_like_today_keeps_most_of_an_old_list(tmp_path):
    items = [str(n) for n in range(1000)]
    blend, vectors = random_model(len(items), np.random.default_rng(0))
    blend = blend.model_copy(update={"fade": Fade(half_life_seconds=86_400 * 30, floor=0.1)})
    by_taste = [
        items[row] for row in np.argsort(vectors.item_embeddings @ vectors.item_embeddings[0])
    ]
    old = [("u", item, "like", time.time() - 10 * 365 * 86_400) for item in by_taste[-200:]]
    make_artifacts(tmp_path, items, old, model=(blend, vectors))
    with running(tmp_path) as http:
        before = listed(http, "u", k=20)
        send(http, "u", by_taste[500])
        assert len(set(before) & set(listed(http, "u", k=20))) > 10


def test_a_new_item_is_served_and_its_earlier_feedback_counts(http):
    assert send(http, "ada", "new")["new_items"] == ["new"]
    assert ok(http.get("/users/ada"))["unknown"] == ["new"]
    assert "new" not in listed(http, k=100)
    edit = {"title": "Sequel", "facts": [{"relation": "director", "tail": "director 0"}]}
    assert ok(http.put("/items/new", json=edit)) == {"edited": 1, "new_items": ["new"]}
    assert "new" in listed(http, k=100)
    assert "new" in listed(http, filter="director:director 0")
    assert ok(http.get("/recommend/ada"))["source"] == "personal"
    ok(http.delete("/items/new/edits"))
    assert "new" not in listed(http, k=100)


def test_a_hidden_item_leaves_every_list_and_path_until_withdrawn(http):
    whole, liked = listed(http, k=100), next(iter(history(http, "1")))
    hidden = {whole[0], listed(http, "nobody")[0], liked}
    ok(http.put("/items", json=[{"item": item, "hidden": True} for item in hidden]))
    ok(http.put("/items", json=[{"item": item, "title": "Secret"} for item in hidden]))
    for response in [
        http.get("/recommend/1?k=100&explain=true&include_seen=true"),
        http.get("/recommend/nobody"),
        http.get("/similar/57?k=100"),
        http.get("/items?q=secret"),
        http.post("/rank/1", json={"items": ITEMS}),
    ]:
        assert "Secret" not in str(ok(response))
    for item in hidden:
        ok(http.delete(f"/items/{item}/edits"))
    assert listed(http, k=100) == whole


def test_a_deleted_user_is_forgotten_and_may_start_again(http):
    unmet = listed(http)[0]
    send(http, "1", "2")
    assert ok(http.get("/recommend/1"))["source"] == "personal"
    assert ok(http.delete("/users/1")) == {"user": "1", "archive_purged": True}
    assert (ok(http.get("/recommend/1"))["source"], history(http, "1")) == ("popular", {})
    assert ok(http.get(f"/explain/1/{unmet}"))["because"] == []
    for path in (f"/audience/{unmet}?k=100", "/users?limit=100"):
        assert "1" not in [entry["user"] for entry in ok(http.get(path))["users"]]
    send(http, "1", "3")
    assert history(http, "1") == {"3": "like"}


def test_a_batch_with_one_bad_event_keeps_none(http):
    events = [{"user": "ada", "item": "1", "type": type_} for type_ in ("like", "love")]
    assert http.post("/feedback", json=events).status_code == 422
    assert history(http, "ada") == {}


def test_a_long_live_history_is_served(http):
    events = [{"user": "ada", "item": ITEMS[n % 50], "type": "view", "id": n} for n in range(1000)]
    assert ok(http.post("/feedback", json=events))["accepted"] == 1000
    assert sorted(listed(http, "ada", k=50)) == sorted(ITEMS[50:])


def test_a_return_cancels_purchases_and_nothing_else(http):
    for item, types in {"1": ["bought", "dislike", "returned"], "2": ["view", "return"]}.items():
        ok(http.post("/feedback", json=[{"user": "u", "item": item, "type": t} for t in types]))
    send(http, "u", "3", "purchase", quantity=2, session="s", value=9.5, recommendation="r")
    send(http, "u", "3", "return", quantity=1)
    assert history(http, "u") == {"1": "dislike", "2": "like", "3": "like"}
    send(http, "u", "3", "return", quantity=1)
    assert "3" not in history(http, "u")


def test_returned_and_skipped_items_stay_out_and_a_skip_draws_nothing(http):
    first, second, *rest = listed(http, k=100)
    send(http, "1", first, "purchase")
    send(http, "1", first, "return")
    assert listed(http, k=100) == [second, *rest]
    send(http, "1", second, "skip")
    assert listed(http, k=100) == rest
    assert not {first, second} & set(listed(http, k=100, include_seen=True))
    send(http, "1", first)
    assert first in listed(http, k=100, include_seen=True)
    send(http, "new", popular := listed(http, "new")[0], "return")
    assert popular not in listed(http, "new")


def test_replayed_events_do_not_bring_a_deleted_user_back(http):
    events = [
        {"user": "ada", "item": "1", "type": "like", **fields}
        for fields in ({"id": "e1"}, {"timestamp": 1.6e9}, {"timestamp": time.time() + 7200})
    ]
    ok(http.post("/feedback", json=events))
    ok(http.delete("/users/ada"))
    ok(http.post("/feedback", json=events))
    send(http, "ada", "2", timestamp=1.7e9)
    assert history(http, "ada") == {}


def test_a_user_with_very_many_events_is_read_once_and_then_only_their_new_ones(http, monkeypatch):
    views = [{"user": "guest", "item": ITEMS[n % 50], "type": "view"} for n in range(1000)]
    for _ in range(3):
        ok(http.post("/feedback", json=views))
    assert len(history(http, "guest")) == 50
    monkeypatch.setattr(LiveLog, "events_since", None)
    send(http, "guest", ITEMS[55])
    send(http, "guest", ITEMS[0], "undo")
    assert set(history(http, "guest")) == {*ITEMS[1:50], ITEMS[55]}


def test_a_user_who_cannot_be_read_in_time_degrades_nobody_else(http, monkeypatch):
    ok(http.post("/feedback", json=[{"user": "guest", "item": "1", "type": "view"}] * 1000))
    send(http, "ada", "1")
    monkeypatch.setattr(long_histories, "WAIT_SECONDS", 0)
    errors = metric(http, 'whyrec_fallbacks_total{kind="degraded"}')
    assert ok(http.get("/recommend/guest"))["degraded"]
    assert ok(http.get("/health/ready")) == {"status": "ok"}
    assert history(http, "ada") == {"1": "like"}
    assert metric(http, 'whyrec_fallbacks_total{kind="degraded"}') == errors + 1
