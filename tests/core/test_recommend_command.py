import json

import pytest
from typer.testing import CliRunner

from tests.support.bundles import make_artifacts
from tests.support.catalogues import clustered_bundle, indexed
from tests.support.cli import whyrec
from tests.support.server import Server
from whyrec.cli import build_cli


def recommend(artifacts, *arguments):
    arguments = ["recommend", *arguments, "--artifacts", str(artifacts)]
    result = CliRunner().invoke(build_cli(), arguments, catch_exceptions=False, color=True)
    assert result.exit_code == 0
    return result


@pytest.fixture(autouse=True)
def no_redis(monkeypatch):
    monkeypatch.delenv("WHYREC_REDIS_URL", raising=False)


def test_json_is_the_answer_of_the_service_with_live_data(tmp_path):
    indexed(clustered_bundle(tmp_path, 200, 10))
    asked = {
        "": [],
        "k=3&offset=1": ["-k", "3", "--offset", "1"],
        "exclude=i5&diversity=0.5": ["--exclude", "i5", "--diversity", "0.5"],
        "filter=size:1..3&include_seen=true": ["--filter", "size:1..3", "--include-seen"],
        "filter=colour:pink": ["--filter", "colour:pink"],
        "explain=true": ["--explain"],
    }
    with Server(tmp_path) as server:
        server.http.put("/items/new", json={"title": "New"}).raise_for_status()
        event = {"user": "u1", "item": "new", "type": "like"}
        server.http.post("/feedback", json=[event]).raise_for_status()
        for user in ("u0", "u1", "stranger"):
            for query, flags in asked.items():
                answer = server.http.get(f"/recommend/{user}?{query}").json()
                assert json.loads(recommend(tmp_path, user, "--json", *flags).stdout) == answer


def test_table_shows_titles_as_text(tmp_path):
    titles = {"b": "\x1b[2J[bold]用户\nnext"}
    make_artifacts(tmp_path, "ab", [("u", "a", "like")], titles=titles)
    header, row = recommend(tmp_path, "u").stdout.splitlines()
    assert header.split() == ["rank", "score", "item", "title"]
    assert row.endswith(r"b     \x1b[2J[bold]用户\nnext")
    assert "popular list" in recommend(tmp_path, "stranger").stderr
    assert recommend(tmp_path, "u", "--exclude", "b").stdout.startswith("Every item has been seen")


def test_an_argument_that_is_not_text_is_named():
    assert "not valid UTF-8" in whyrec("recommend", "\udcff", "--json", ok=False).stderr
