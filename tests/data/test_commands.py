import csv
import os
import subprocess
import sys
from pathlib import Path

import orjson
import polars as pl
import pytest
from typer.testing import CliRunner

from tests.support.bundles import make_artifacts, plain_model
from tests.support.datasets import facts, load
from tests.support.server import Server
from whyrec.cli import build_cli
from whyrec.errors import WhyrecError
from whyrec.lists.export import inert, write_rows
from whyrec.training.data.load import load_dataset
from whyrec.training.data.options import ReadOptions
from whyrec.training.sample import write_sample

RETAIL = Path(__file__).parents[3] / "shared/data/online-retail/online_retail.csv.gz"
ITEMS = ["seen", "-5", "007", "=1+1", "postage"]


def whyrec(*arguments):
    return CliRunner().invoke(build_cli(), list(map(str, arguments)), catch_exceptions=False)


def in_a_process(*arguments, setup="", **env):
    code = f"{setup}\nfrom whyrec.cli import main; main()"
    command = [sys.executable, "-c", code, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, env=os.environ | env, check=False)


@pytest.fixture
def artifacts(tmp_path):
    make_artifacts(
        tmp_path / "artifacts",
        ITEMS,
        [
            ("@ann", "seen", "like"),
            ("bob", "-5", "like"),
            *(("all", item, "like") for item in ITEMS),
        ],
        [("seen", "brand", "Acme"), ("-5", "brand", "Acme")],
        titles={"seen": "Mug", "-5": 'Café, "big"'},
        hidden=["postage"],
        model=plain_model([[1], [4], [3], [2], [9]]),
    )
    return tmp_path / "artifacts"


def test_check_takes_the_reading_flags(tmp_path):
    (tmp_path / "log.csv").write_text("who,item,event\n1,a,share\n,b,view\n")
    flags = ["--column", "user=who", "--event", "share=like"]
    summary = orjson.loads(whyrec("check", tmp_path, *flags, "--json").stdout)
    assert summary["files"][0]["columns"] == {"user": "who", "item": "item", "event": "event"}
    assert summary["files"][0]["warnings"] == []
    assert "skipped 1: no user (line 3)" in whyrec("check", tmp_path, *flags).stdout


@pytest.mark.parametrize(
    "flag", ["--column=who", "--column=buyer=x", "--event=a=b", "--encoding=rot13", "--negatives=x"]
)
def test_a_bad_flag_is_named(tmp_path, flag):
    with pytest.raises(WhyrecError, match=flag.partition("=")[0]):
        whyrec("check", tmp_path, flag)


def test_check_prints_any_text_under_an_ascii_locale(tmp_path):
    load(tmp_path, {"ratings.csv": "user,item\n1,用户\n", "items.csv": "item\ncafé\n"})
    locale = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    result = in_a_process("check", tmp_path, **locale)
    assert result.returncode == 0
    assert "'用户'" in result.stdout.decode()


def test_the_sample_is_the_same_every_time_and_fully_read(tmp_path):
    for name in "ab":
        write_sample(tmp_path / name)
    assert all(
        path.read_bytes() == (tmp_path / "b" / path.name).read_bytes()
        for path in (tmp_path / "a").iterdir()
    )
    dataset = load_dataset(tmp_path / "a", ReadOptions())
    assert not any(file.skipped or file.warnings for file in dataset.summary.files)
    assert dataset.summary.counts["items_with_facts"] == dataset.inventory.n_items > 300
    roles = {relation for _, relation, tail in facts(dataset) if tail == "Greta Gerwig"}
    assert roles == {"directed_by", "starring"}


@pytest.mark.skipif(not RETAIL.exists(), reason="needs ../shared/data/online-retail")
def test_an_uncleaned_shop_export_needs_no_flag():
    dataset = load_dataset(RETAIL, ReadOptions())
    assert "17850" in dataset.inventory.user_ids
    assert all(dataset.inventory.titles)
    no_user, returns, _ = dataset.summary.files[0].skipped
    assert (no_user.n_rows, returns.n_rows) == (135_080, 8_905)


def test_export_gives_the_same_lists_in_every_format(tmp_path, artifacts):
    for name in ("a.csv", "a [1].parquet", "a.jsonl"):
        result = whyrec(
            "export", "--artifacts", artifacts, "--out", tmp_path / name, "--titles", "--reasons"
        )
        assert "6 rows for 2 users" in result.stderr
        assert "no item left" in result.stderr
    rows = pl.read_ndjson(tmp_path / "a.jsonl")
    assert rows.equals(pl.read_parquet(tmp_path / "a [1].parquet", glob=False))
    assert rows.drop("reason").rows()[:3] == [
        ("@ann", 1, "-5", 4.0, 'Café, "big"'),
        ("@ann", 2, "007", 3.0, None),
        ("@ann", 3, "=1+1", 2.0, None),
    ]
    assert rows["reason"][0] == "You liked Mug, so this may suit you."
    with (tmp_path / "a.csv").open(encoding="utf-8", newline="") as file:
        assert [row[:5] for row in csv.reader(file)][:4] == [
            ["user", "rank", "item", "score", "title"],
            ["'@ann", "1", "-5", "4.0", 'Café, "big"'],
            ["'@ann", "2", "007", "3.0", ""],
            ["'@ann", "3", "'=1+1", "2.0", ""],
        ]


def test_export_gives_what_the_service_answers_after_live_changes(tmp_path, artifacts):
    events = [{"user": user, "item": "007", "type": "like"} for user in ("bob", "new")]
    with Server(artifacts) as server:
        server.http.post("/feedback", json=events).raise_for_status()
        server.http.put("/items/seen", json={"hidden": True}).raise_for_status()
        server.http.delete("/users/@ann").raise_for_status()
        served = [
            (user, entry["item"], entry["score"])
            for user in ("bob", "new")
            for entry in server.http.get(f"/recommend/{user}").json()["items"]
        ]
        whyrec("export", "--artifacts", artifacts, "--out", tmp_path / "a.jsonl")
    assert pl.read_ndjson(tmp_path / "a.jsonl").drop("rank").rows() == served
    assert [row[:2] for row in served] == [("bob", "=1+1"), ("new", "-5"), ("new", "=1+1")]


def test_export_to_csv_needs_no_training_package(tmp_path, artifacts):
    setup = "import sys; sys.modules.update(polars=None, torch=None, scipy=None)"
    command = ("export", "--artifacts", artifacts, "--k", 1, "--reasons", "--out")
    assert in_a_process(*command, tmp_path / "a.csv", setup=setup).returncode == 0
    assert len((tmp_path / "a.csv").read_bytes().splitlines()) == 3
    assert b"train extra" in in_a_process(*command, tmp_path / "a.parquet", setup=setup).stderr


@pytest.mark.parametrize("cell", ["=A1", "+A1", "-1+1", "@SUM(1)", "\t=A1", " =A1", "\r-A1"])
def test_formulas_are_made_inert(cell):
    assert inert(cell) == f"'{cell}"
    assert inert(f"a;{cell}") == f"a;'{cell}"


@pytest.mark.parametrize("cell", ["-5", "-0.5", "+4930123", "a-b", "a@b.c", "007"])
def test_ordinary_ids_stay_exact(cell):
    assert inert(cell) == cell


def test_a_failed_export_leaves_the_earlier_file(tmp_path):
    def lists():
        yield [["new"]]
        raise OSError("No space left")

    (out := tmp_path / "a.csv").write_text("earlier")
    with pytest.raises(OSError, match="No space"):
        write_rows(out, ["user"], lists())
    assert list(tmp_path.iterdir()) == [out]
    assert out.read_text() == "earlier"
