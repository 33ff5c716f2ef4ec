"""Live trends, on a simulated feed where each article is read for a few hours and then no more."""

import json
import shutil

import numpy as np
import polars as pl
import pytest

import whyrec
from tests.support.cli import whyrec as command
from tests.support.server import eventually
from tests.support.shop import running
from whyrec.score.trends import TrendCounts

HOUR, START, N_HOURS = 3600, 1_700_000_000, 400
NOW = START + (N_HOURS + 24) * HOUR


def simulated_reads(is_feed):
    """In a feed, people read the articles of the last hours. Otherwise, those of their subject."""
    rng = np.random.default_rng(0)
    hours, users = np.sort(rng.uniform(0, N_HOURS, 6000)), rng.integers(150, size=6000)
    fresh = (hours / 2 - rng.exponential(1, 6000)).clip(0).astype(int)
    items = fresh if is_feed else users % 2 * 100 + rng.integers(100, size=6000)
    columns = {"user": users, "item": items, "timestamp": (START + hours * HOUR).astype(int)}
    return pl.DataFrame(columns).with_columns(pl.format("a{}", "item").alias("item"))


def trained_on(folder, is_feed, **more):
    whyrec.train(simulated_reads(is_feed), out=folder, models="none", verbose=False, **more).close()
    return folder


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    return trained_on(tmp_path_factory.mktemp("feed"), is_feed=True)


@pytest.fixture
def artifacts(trained, tmp_path):
    return shutil.copytree(trained, tmp_path / "artifacts")


def read(http, item, users, time=NOW):
    events = [{"user": user, "item": item, "type": "view", "timestamp": time} for user in users]
    http.post("/feedback", json=events).raise_for_status()


def listed(http, path):
    return [entry["item"] for entry in http.get(path).json()["items"]]


def test_a_new_article_leads_the_next_list_once_several_people_read_it(artifacts):
    with running(artifacts) as http:
        before = listed(http, "/recommend/7")
        for second in range(50):
            read(http, "news", ["alone"], NOW - second)
        assert "news" not in listed(http, "/recommend/7") + listed(http, "/trending")
        read(http, "news", ["b", "c", "d"])
        [first, *_] = http.get("/recommend/7?explain=true").json()["items"]
        explained = http.get("/explain/7/news").json()
        assert listed(http, "/recommend/7")[0] == listed(http, "/trending")[0] == "news"
        assert "news" not in before + listed(http, "/recommend/b")
    assert (first["item"], first["reason"]) == ("news", "Trending now.")
    assert (explained["rank"], explained["reason"]) == (1, "Trending now.")
    assert explained["shares"]["trending"] > 0
    assert sum(explained["shares"].values()) == pytest.approx(first["score"], rel=1e-4)


def test_a_cached_list_follows_what_another_replica_took(artifacts):
    with running(artifacts) as one, running(artifacts) as other:
        assert listed(other, "/recommend/7") == listed(other, "/recommend/7")
        read(one, "news", ["b", "c", "d"])
        eventually(lambda: listed(other, "/recommend/7")[0] == "news")


def test_deleted_users_take_their_trend_with_them(artifacts):
    with running(artifacts) as http:
        read(http, "a3", ["b", "c", "d"])
        assert listed(http, "/trending")[0] == "a3"
        for user in "bcd":
            http.delete(f"/users/{user}").raise_for_status()
        eventually(lambda: "a3" not in listed(http, "/trending"))


def test_http_python_the_command_and_the_export_agree(artifacts, tmp_path):
    with running(artifacts) as http:
        read(http, "news", ["b", "c", "d"])
        rising = http.get("/trending?k=3&explain=true").json()
        picks = listed(http, "/recommend/7")
    shown = command("trending", "-k", 3, "--explain", "--json", "--artifacts", artifacts)
    assert json.loads(shown.stdout) == rising
    with whyrec.load(artifacts) as model:
        assert [entry.item for entry in model.recommend("7").items] == picks
        model.export(out := tmp_path / "lists.jsonl", 1, placement="trending", users=["7", "b"])
    for_7, for_reader = pl.read_ndjson(out)["item"]
    assert for_7 == "news" != for_reader


def test_where_trends_do_not_help_only_the_trending_list_follows_them(tmp_path):
    items = pl.DataFrame({"item": [f"a{n}" for n in range(200)], "title": "An article"})
    with running(trained_on(tmp_path, is_feed=False, items=items)) as http:
        before = http.get("/recommend/7").json()
        read(http, "a199", ["b", "c", "d"])
        read(http, "not in the items file", ["b", "c", "d", "e"])
        assert listed(http, "/trending")[0] == "a199"
        assert http.get("/recommend/7").json() == before


@pytest.mark.parametrize("seed", range(5))
def test_counts_match_their_definition_in_whatever_order_events_come(seed):
    rng = np.random.default_rng(seed)
    users, items = rng.integers(60, size=500), rng.integers(6, size=500)
    times, counts = rng.uniform(0, 20 * HOUR, 500), TrendCounts()
    for some in np.array_split(rng.permutation(500), 40):
        counts.add(users[some].tolist(), items[some].tolist(), times[some].tolist())
    rising, features = counts.features([], -np.inf)
    assert sorted(rising) == list(range(6))
    for item, found in zip(rising, features[:, 1], strict=True):
        own = items == item
        latest = np.array([times[own & (users == user)].max() for user in set(users[own])])
        expected = np.exp2((latest - times.max()) / (HOUR / 4)).sum()
        assert found == pytest.approx(np.log1p(10 * expected), abs=1e-5)
