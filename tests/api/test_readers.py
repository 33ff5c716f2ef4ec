"""`Model` and `Client`: the same reads, results and errors."""

import shutil
import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import polars as pl
import pytest

import whyrec
from tests.support.cli import whyrec as command
from tests.support.server import free_port
from tests.support.shop import running
from whyrec.queries.endpoints import READS
from whyrec.queries.picture import paths_svg

CALLS = {
    "recommend": lambda r: r.recommend("a/b", 3, offset=1, exclude=[4], filter="genre:genre 1"),
    "recommend_for_history": lambda r: r.recommend(history=np.array([1, 2]), dislike="c/d"),
    "explain": lambda r: r.explain("用户", "100%", paths=2),
    "explain_for_history": lambda r: r.explain(item="3", history=pd.Series(["1", "2", "gone"])),
    "rank": lambda r: r.rank(np.int64(1), pl.Series([1, 2, 3])),
    "similar": lambda r: r.similar("café", diversity=0.5),
    "again": lambda r: r.again("1", k=3, explain=True),
    "together": lambda r: r.together([1, "c/d", "gone"], explain=True),
    "trending": lambda r: r.trending(3, explain=True),
    "search_items": lambda r: r.search("film 1", k=3),
    "item": lambda r: r.item("c/d"),
    "edits": lambda r: r.edits(2),
    "user_history": lambda r: r.history(9007199254740993, k=2),
    "model": lambda r: r.summary(),
    "audience": lambda r: r.audience("1", k=3),
    "scenario": lambda r: r.scenario("home"),
    "scenarios": lambda r: r.scenarios(),
    "some_users": lambda r: r.users(2),
}


def test_every_read_gives_the_same_typed_result_locally_and_remotely(model, client):
    client.put_scenario("home", cap=[{"relation": "genre", "max": 2}])
    client.patch_item("c/d", {"margin": 0.4})
    for read in READS:
        local = CALLS[read.name](model)
        assert type(local) is read.result
        assert local == CALLS[read.name](client), read.name


def test_many_lists_come_as_one_table(model, client):
    users = ["2", "nobody", 1]
    table = model.recommend_many(users, k=3, offset=1, explain=True)
    assert table.columns == ["user", "rank", "item", "score", "reason"]
    assert table["rank"] == [2, 3, 4] * 3
    for user in users:
        own = [row["item"] for row in table if row["user"] == str(user)]
        assert own == model.recommend(user, k=3, offset=1).table["item"]
    remote = client.recommend_many(pd.Series(users), k=3, offset=1, explain=True)
    assert remote.to_dict() == table.to_dict()
    assert table.to_pandas().shape == table.to_polars().shape == table.to_arrow().shape == (9, 5)
    assert len(model.recommend_many([])) == len(client.recommend_many([])) == 0


def test_a_loaded_model_sees_the_writes_of_a_client(model, client):
    top = model.recommend("1").items[0].item
    events = {"user": ["..", ".."], "item": [1, 2], "type": "like", "id": [None, "e"]}
    events["timestamp"] = [pd.Timestamp("2024-01-01"), pd.NaT]
    assert client.feedback(pd.DataFrame(events)).accepted == 2
    assert client.put_item("new", title="New", facts=[{"relation": "genre", "tail": "x"}]).new_items
    client.put_items([{"item": top, "hidden": True}])
    client.delete_user(2)
    for reader in (model, client):
        assert [(one.item, one.timestamp) for one in reader.history("..").history][1] == (
            "1",
            1704067200,
        )
        assert reader.recommend("1", filter="genre:x").table["title"] == ["New"]
        assert top not in reader.recommend("1").table["item"]
        assert reader.recommend("2").source == "popular"
    client.withdraw_edits(top)
    assert top in model.recommend("1").table["item"]


@pytest.mark.parametrize(
    ("call", "words", "error"),
    [
        (lambda r: r.recommend("1", k=0), "recommend 1 -k 0", whyrec.RequestError),
        (lambda r: r.recommend("1", filter="a:b"), "recommend 1 --filter a:b", whyrec.RequestError),
        (lambda r: r.explain("1", "gone"), "explain 1 gone", whyrec.UnknownItemError),
    ],
)
def test_errors_are_named_and_worded_alike(model, client, artifacts, call, words, error):
    refused = command(*words.split(), "--artifacts", artifacts, ok=False)
    for reader in (model, client):
        with pytest.raises(error) as raised:
            call(reader)
        assert refused.stderr == f"Error: {raised.value}\n"


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda r: r.recommend("1", history=["2"]), "not both"),
        (lambda r: r.recommend("1", filters=["genre:x"]), "filters"),
        (lambda r: r.recommend(1.5), "user"),
        (lambda r: r.recommend_many(["1", None]), "user"),
        (lambda r: r.explain("1"), "item"),
    ],
)
def test_a_bad_call_names_its_argument(model, call, cause):
    with pytest.raises(whyrec.RequestError, match=cause):
        call(model)


def test_a_client_names_what_stands_between_it_and_an_answer(artifacts):
    with running(artifacts, api_key="key") as http:
        url = str(http.base_url)
        with whyrec.Client(url, key="key") as client:
            assert client.health().status == "ok"
            with pytest.raises(whyrec.AccessError, match="admin key"):
                client.delete_user("1")
        with whyrec.Client(f"{url}/else", key="key") as lost, pytest.raises(whyrec.ServiceError):
            lost.similar("1")
    with (
        whyrec.Client(f"http://ada:secret@127.0.0.1:{free_port()}") as client,
        pytest.raises(whyrec.ServiceError, match="did not answer") as raised,
    ):
        client.recommend("1")
    assert "secret" not in f"{raised.value} {client!r}"


def test_results_show_in_a_notebook_with_their_text_as_text(sample_artifacts, tmp_path):
    title, artifacts = "<script>&", shutil.copytree(sample_artifacts, tmp_path / "sample")
    with running(artifacts) as http, whyrec.Client(str(http.base_url)) as client:
        client.put_items([{"item": item, "title": title} for item in range(1, 307)])
    model = whyrec.load(artifacts)
    answer = model.recommend("1", k=3, explain=True)
    rows = ElementTree.fromstring(answer._repr_html_()).findall("tbody/tr")
    assert [row[0].text for row in rows] == answer.table["item"]
    assert title in [row[1].text for row in rows]
    explanation = next(
        why for entry in answer.items if (why := model.explain("1", entry.item)).paths
    )
    page = ElementTree.fromstring(explanation._repr_html_())
    assert page.find(".//script") is None
    picture = page.find("{*}svg")
    assert len(picture.findall("{*}path")) == sum(len(path.edges) for path in explanation.paths)
    assert title in [label.text for label in picture.findall(".//{*}text")]
    assert paths_svg([]) == ""


def test_loading_and_reading_import_no_training_package(artifacts):
    code = (
        "import sys, whyrec; whyrec.load(sys.argv[1]).recommend('1', explain=True); "
        "print(sorted({'torch', 'polars', 'scipy', 'fastapi'} & sys.modules.keys()))"
    )
    output = subprocess.check_output([sys.executable, "-c", code, artifacts], text=True)
    assert output == "[]\n"


def test_cutting_a_fact_lowers_a_score_by_its_contribution(sample_artifacts, tmp_path):
    artifacts = shutil.copytree(sample_artifacts, tmp_path / "sample")
    with whyrec.load(artifacts) as model, running(artifacts) as http:
        whys = (model.explain("1", entry.item) for entry in model.recommend("1").items)
        before = next(why for why in whys if why.facts)
        cut = [{"relation": before.facts[0].relation, "tail": before.facts[0].tail}]
        expected = pytest.approx(before.score - before.facts[0].contribution, rel=1e-4)
        assert before.score != expected
        with whyrec.Client(str(http.base_url)) as client:
            for reader in (model, client):
                assert reader.explain("1", before.item, without=cut).score == expected
                listed = reader.recommend("1", k=300, without=cut).items
                assert {entry.item: entry.score for entry in listed}[before.item] == expected
                assert all(entry.reason for entry in reader.similar("1", explain=True).items)
