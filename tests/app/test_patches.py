"""`PATCH /items`: bad input, and what a feed changes for the reads beside it."""

import sys

import pytest

from tests.support.shop import listed, ok, running
from whyrec.app import pacing


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        ({"item": "2", "facts": [{"relation": "stock", "tail": "0"}]}, "1.facts: Input should be"),
        ({"item": "2", "facts": {"stock": {"n": 0}}}, "1.facts.stock.0: Input should be"),
        ({"item": "2", "facts": {"tag": ["a"] * 501}}, "at most 500 facts"),
        ({"item": "2", "stock": 0}, "1.stock: Extra inputs"),
    ],
)
def test_one_bad_patch_changes_nothing(reader, bad, cause):
    reply = reader.patch("/items", json=[{"item": "1", "facts": {"stock": 0}}, bad])
    assert (reply.status_code, ok(reader.get("/edits"))["total"]) == (422, 0)
    assert cause in reply.json()["detail"]


def test_a_body_that_is_no_list_is_refused(reader):
    assert reader.patch("/items", json={"item": "1"}).status_code == 422
    assert reader.patch("/items", content=b"\xff").status_code == 422


def test_a_worker_follows_its_own_writes_during_a_feed(artifacts, monkeypatch):
    monkeypatch.setattr(pacing, "FEED_PATCHES", 1)
    with running(artifacts) as http:
        usual = sys.getswitchinterval()
        for _ in range(5):
            top = listed(http)[0]
            ok(http.patch("/items", json=[{"item": top, "facts": {"stock": 0, "genre": None}}]))
            assert top not in listed(http, k=60)
            assert ok(http.get(f"/items/{top}"))["facts"].keys() == {"director", "stock"}
        assert sys.getswitchinterval() == pytest.approx(usual, rel=0.01)


def test_only_many_recent_patches_are_a_feed(monkeypatch):
    feed = pacing.Feed()
    feed.note(pacing.FEED_PATCHES - 1)
    assert not feed.is_running
    feed.note(1)
    assert feed.is_running
    monkeypatch.setattr(pacing, "FEED_SECONDS", 0)
    assert not feed.is_running
