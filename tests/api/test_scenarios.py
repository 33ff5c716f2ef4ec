"""Scenarios as an operator uses them, why an item is not listed, and the export of a mailing."""

import json

import pandas as pd
import polars as pl
import pytest

import whyrec
from tests.support.cli import whyrec as command
from tests.support.shop import ITEMS

HOME = {"filter": ["!genre:genre 0"], "cap": [{"relation": "director", "max": 1}]}


def genre(item):
    return ITEMS.index(item) % 4


def test_the_default_scenario_applies_at_once_and_can_be_taken_back(client, model, artifacts):
    before = client.recommend("1").table["item"]
    assert client.put_scenario("default", **HOME).name == "default"
    ruled = client.recommend("1").table["item"]
    assert len({ITEMS.index(item) // 4 for item in ruled if genre(item)}) == 10
    assert model.recommend("1").table["item"] == model.recommend_many(["1"])["item"] == ruled
    shown = command("recommend", 1, "--json", "--artifacts", artifacts).stdout
    assert [entry["item"] for entry in json.loads(shown)["items"]] == ruled
    client.put_scenario("all")
    assert client.recommend("1", scenario="all").table["item"] == before
    assert client.scenarios().table["name"] == ["all", "default"]
    assert client.delete_scenario("default").filter == HOME["filter"]
    assert client.recommend("1").table["item"] == before
    for call in (client.scenario, client.delete_scenario, model.scenario):
        with pytest.raises(whyrec.UnknownScenarioError):
            call("default")


def test_a_request_narrows_its_scenario_and_cannot_widen_it(client):
    client.put_scenario("home", filter="genre:genre 1")
    assert client.recommend("1", scenario="home", filter="genre:genre 2").items == []
    assert len(client.recommend("1", scenario="home", cap="genre:3").items) == 3


@pytest.mark.parametrize(
    ("rules", "cause"),
    [
        ({"filter": ["colour:red"]}, "colour"),
        ({"filter": ["genre"]}, "relation:value"),
        ({"boost": [{"filter": "!colour:red", "by": 1}]}, "colour"),
        ({"cap": [{"relation": "colour", "max": 1}]}, "colour"),
        ({"cap": [{"relation": "genre", "max": 0}]}, "cap.0.max"),
        ({"pin": [{"item": "gone", "position": 1}]}, "gone"),
        ({"pin": [{"item": 1, "position": 1}, {"item": 2, "position": 1}]}, "same position"),
        ({"filters": []}, "filters"),
    ],
)
def test_a_bad_rule_is_refused_with_its_cause_and_changes_nothing(client, rules, cause):
    before = client.put_scenario("home", **HOME)
    with pytest.raises(whyrec.RequestError, match=cause):
        client.put_scenario("home", **rules)
    assert client.scenario("home") == before


def test_a_boost_is_a_share_and_a_pin_says_that_it_is_promoted(client):
    *_, last = client.recommend("1", k=100).items
    boost = {"filter": f"genre:genre {genre(last.item)}", "by": 0.5}
    client.put_scenario("home", boost=[boost], pin=[{"item": last.item, "position": 2}])
    entry = client.recommend("1", scenario="home", explain=True).items[1]
    assert (entry.item, entry.promoted, entry.reason) == (last.item, True, "Promoted.")
    why = client.explain("1", last.item, scenario="home")
    assert (why.shares["rules"], why.rank, why.reason) == (0.5, 2, "Promoted.")
    assert why.score == pytest.approx(last.score + 0.5, abs=1e-4)


def test_an_explanation_says_what_keeps_an_item_out(client):
    top = client.recommend("1", k=100).table["item"]
    client.feedback({"user": "1", "item": top[0], "type": "dislike"})
    client.put_item(top[1], hidden=True)
    client.put_scenario("home", filter=f"!genre:genre {genre(top[2])}")
    seen = client.history("1").history[-1].item
    whys = {
        "disliked": client.explain("1", top[0]),
        "hidden": client.explain("1", top[1]),
        "seen": client.explain("1", seen),
        "filter": client.explain("1", top[2], filter=f"!genre:genre {genre(top[2])}"),
        "rule": client.explain("1", top[2], scenario="home"),
    }
    for cause, why in whys.items():
        assert (why.excluded, why.rank, why.reason) == (cause, None, why.why_not)
    assert len({why.reason for why in whys.values()}) == len(whys)
    listed = client.recommend("1", k=100).items
    low = client.explain("1", listed[30].item, k=5)
    assert (low.rank, low.excluded, low.cutoff) == (31, None, pytest.approx(listed[4].score))
    assert "31" in low.why_not
    assert client.explain("1", seen, include_seen=True).rank


def test_a_mailing_has_its_users_their_filters_and_nothing_sent_before(model, artifacts, tmp_path):
    users, first, second = (tmp_path / name for name in ("users.csv", "first.csv", "second.csv"))
    text = "Customer ID;Email;Filter\r\n2;a@example.com;genre:genre 1\r\n1;b@example.com;\r\n"
    users.write_text(f"{text}nobody;c@example.com;!genre:genre 1\r\n", "utf-16")
    common = ["export", "--artifacts", artifacts, "--users", users, "-k", 3]
    command(*common, "--out", first)
    command(*common, "--sent", first, "--out", second)
    rows = pl.concat(pl.read_csv(path, infer_schema=False) for path in (first, second))
    for user, filters in {"2": ["genre:genre 1"], "1": [], "nobody": ["!genre:genre 1"]}.items():
        expected = model.recommend(user, k=6, filter=filters).table["item"]
        assert rows.filter(user=user)["item"].to_list() == expected
    assert len(rows) == 18
    with pytest.raises(whyrec.RequestError, match=r"user '1'.*colour"):
        model.export(second, users=pd.DataFrame({"user": [1], "filter": ["colour:red"]}))
    assert len(pl.read_csv(second, infer_schema=False)) == 9
    assert model.export(second, k=2, users=[1, 2], placement="again").n_rows == 4
