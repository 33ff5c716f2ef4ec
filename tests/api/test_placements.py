"""`/again` and `/together`, on a simulated shop whose baskets and habits are planted."""

import json
import shutil

import numpy as np
import polars as pl
import pytest

import whyrec
from tests.support.cli import whyrec as command
from tests.support.shop import running

DAY = 86_400
START = 1_700_000_000


def simulated_orders():
    """Each user keeps rebuying their own coffee, but never the gift that they bought just after it.

    Everybody buys every torch and every battery sooner or later, so only the baskets say which
    battery goes with which torch.
    """
    rng, rows = np.random.default_rng(0), []
    for user in range(200):
        coffee, gift = f"coffee{user % 7}", f"gift{user % 11}"
        baskets = [[f"torch{n}", f"battery{n}"] for n in rng.permutation(6)]
        baskets += [[coffee], [coffee], [coffee], [gift]]
        days = np.sort(rng.choice(100, len(baskets), replace=False))
        for day, place in zip(days, rng.permutation(len(baskets)), strict=True):
            time = START + int(day) * DAY + user
            rows += [(f"u{user}", item, "purchase", time) for item in baskets[place]]
    return pl.DataFrame(rows, ["user", "item", "event", "timestamp"], orient="row")


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("orders")
    whyrec.train(simulated_orders(), out=folder, models="none", verbose=False).close()
    return folder


@pytest.fixture
def artifacts(trained, tmp_path):
    return shutil.copytree(trained, tmp_path / "artifacts")


def test_together_finds_the_companion_that_only_baskets_show(model):
    for n in range(6):
        [best] = model.together(f"torch{n}", k=1, explain=True).items
        assert (best.item, best.reason) == (f"battery{n}", f"Often chosen together with torch{n}.")


def test_a_cart_never_recommends_itself(model):
    answer = model.together(["torch1", "torch2", "gone"], k=100, include_seen=True)
    items = answer.table["item"]
    assert (set(items[:2]), answer.unknown, len(items)) == ({"battery1", "battery2"}, ["gone"], 28)
    pages = [model.together(["torch1", "torch2"], k=7, offset=n).table["item"] for n in (0, 7)]
    assert pages[0] + pages[1] == items[:14]
    assert "battery1" not in model.together("torch1", exclude=["battery1"]).table["item"]
    with pytest.raises(whyrec.UnknownItemError):
        model.together("gone")


def test_again_puts_the_habit_first(model):
    for user in range(10):
        [best] = model.again(f"u{user}", k=1, explain=True).items
        assert (best.item, best.reason) == (f"coffee{user % 7}", "You bought this 3 times.")
    assert len(model.again("u1", k=100).items) == 14
    assert (model.again("nobody").items, bool(model.again("nobody").reason)) == ([], True)


def test_again_follows_live_feedback_and_knows_what_people_rebuy(client):
    def send(item, type_, day):
        client.feedback(
            {"user": "ada", "item": item, "type": type_, "timestamp": START + day * DAY}
        )

    for item in ("coffee1", "gift1", "gift2", "gift3"):
        send(item, "purchase", 100)
    for item, type_ in [("gift2", "return"), ("gift3", "dislike"), ("torch1", "skip")]:
        send(item, type_, 101)
    for day in (101, 101, 102):
        send("torch2", "view", day)
    reasons = {entry.item: entry.reason for entry in client.again("ada", explain=True).items}
    assert next(iter(reasons)) == "coffee1"
    assert reasons == {
        "coffee1": "You bought this before.",
        "gift1": "You bought this before.",
        "torch2": "You viewed this 2 times.",
    }
    client.delete_user("ada")
    assert client.again("ada").items == []


def test_a_model_without_baskets_or_repeats_still_answers(template):
    with whyrec.load(template) as model:
        assert model.together([1, 2]).table["item"] == model.recommend(like=[1, 2]).table["item"]
        assert set(model.again("1").table["item"]) == set(model.history("1").table["item"])


@pytest.mark.parametrize(
    ("name", "owner", "path"),
    [("again", "u3", "/again/u3?"), ("together", "torch3", "/together?item=torch3&")],
)
def test_http_the_command_and_the_export_agree(artifacts, tmp_path, name, owner, path):
    with running(artifacts) as http:
        expected = http.get(f"{path}k=3&explain=true").json()
    shown = command(name, owner, "-k", 3, "--explain", "--json", "--artifacts", artifacts)
    assert json.loads(shown.stdout) == expected
    out = tmp_path / "lists.jsonl"
    command(
        "export", "--placement", name, "-k", 3, "--reasons", "--out", out, "--artifacts", artifacts
    )
    rows = [row for row in pl.read_ndjson(out).rows() if row[0] == owner]
    entries = enumerate(expected["items"], 1)
    assert rows == [(owner, n, e["item"], e["score"], e["reason"]) for n, e in entries]
