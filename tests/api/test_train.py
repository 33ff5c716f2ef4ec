"""`whyrec.train`, and its agreement with every other way to get a list."""

import json

import pandas as pd
import polars as pl
import pytest

import whyrec
from tests.support.cli import whyrec as command
from tests.support.server import Server, free_port

QUICK = {"models": ["kgat"], "settings": {"kgat.epochs": 3, "kgat": {"dimension": 8}}}


def test_one_list_comes_from_train_load_client_the_command_and_http(sample_data, tmp_path):
    ratings = pd.read_csv(sample_data / "ratings.csv")
    movies = pl.read_csv(sample_data / "movies.csv")
    kg = pl.read_csv(sample_data / "kg.csv").to_arrow()
    out = tmp_path / "artifacts"
    with (
        whyrec.train(ratings, movies, kg, out=out, seed=1, **QUICK) as trained,
        whyrec.load(out) as loaded,
        Server(out) as server,
        whyrec.Client(server.url) as client,
    ):
        expected = server.http.get("/recommend/1?k=5&filter=genres:Drama&explain=true").json()
        for reader in (trained, loaded, client):
            answer = reader.recommend(1, k=5, filter=["genres:Drama"], explain=True)
            assert answer.to_dict() == expected
            assert answer.items[0].reason == expected["items"][0]["reason"]
    flags = ["-k", 5, "--filter", "genres:Drama", "--explain", "--json"]
    assert json.loads(command("recommend", 1, "--artifacts", out, *flags).stdout) == expected
    assert (expected["source"], len(expected["items"])) == ("personal", 5)

    # The same tables as files, through the command, give the same model.
    flags = ["--models", "kgat", "--set", "kgat.epochs=3", "--set", "kgat.dimension=8", "--seed", 1]
    command("train", sample_data, "--out", tmp_path / "from-files", *flags)
    with whyrec.load(tmp_path / "from-files") as from_files:
        items = from_files.recommend("1", k=5, filter="genres:Drama", explain=True).to_dict()[
            "items"
        ]
    assert items == expected["items"]


def test_a_temporary_model_leaves_redis_alone_and_is_kept_by_saving(
    sample_data, tmp_path, monkeypatch, capsys
):
    with monkeypatch.context() as patch:
        patch.setenv("WHYREC_REDIS_URL", f"redis://127.0.0.1:{free_port()}/0")
        with whyrec.train(sample_data, models="none", verbose=False) as model:
            before, report = model.recommend("1"), model.report
            assert report.is_file()
            model.save(tmp_path / "kept")
            with pytest.raises(whyrec.SettingsError, match="already holds a model"):
                model.save(tmp_path / "kept")
    assert (report.exists(), capsys.readouterr().err) == (False, "")
    with whyrec.load(tmp_path / "kept") as kept:
        assert kept.recommend("1") == before


@pytest.mark.parametrize(
    ("arguments", "flags", "error"),
    [
        ({"settings": {"kgat.dept": 2}}, ["--set", "kgat.dept=2"], whyrec.SettingsError),
        ({"negatives": "some"}, ["--negatives", "some"], whyrec.SettingsError),
        ({"columns": {"user": "nobody"}}, ["--column", "user=nobody"], whyrec.DataError),
    ],
)
def test_bad_input_raises_a_named_error_with_the_commands_message(
    sample_data, tmp_path, arguments, flags, error
):
    with pytest.raises(error) as raised:
        whyrec.train(sample_data, **arguments)
    refused = command("train", sample_data, "--out", tmp_path, *flags, ok=False)
    assert refused.stderr == f"Error: {raised.value}\n"


@pytest.mark.parametrize("arguments", [{"device": "gpu"}, {"seed": -1}, {"like_treshold": 3}])
def test_a_bad_argument_is_named(sample_data, arguments):
    with pytest.raises(whyrec.SettingsError, match=next(iter(arguments))[-6:]):
        whyrec.train(sample_data, **arguments)
