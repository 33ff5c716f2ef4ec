"""`whyrec tune`."""

import tomllib

import pytest

from tests.support.cli import whyrec
from tests.support.quick import quick_settings, simulated_rows, split_tables, write_data
from whyrec.errors import DataError, SettingsError
from whyrec.training.data.options import ReadOptions
from whyrec.training.pipeline import Job, run_training
from whyrec.training.recipes import resolve_settings
from whyrec.training.tuning import Search, Space, run_search

TABLES = split_tables(simulated_rows())
GIVEN = [*quick_settings(), "blend.neighbours=0"]


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return write_data(tmp_path_factory.mktemp("tune"), TABLES)


def tune(data, config, n_trials, seconds=600):
    search = Search(data, ReadOptions(), config, seconds, n_trials, device="cpu")
    return run_search(search, resolve_settings(assignments=GIVEN))


def trained_quality(data, artifacts, settings):
    manifest = run_training(Job(data, artifacts, ReadOptions(), device="cpu"), settings)
    return f"{sum(manifest.metrics['valid'].values()) / 2:.4f}"


def test_train_reproduces_the_first_trial_and_the_best(data, tmp_path):
    summary = tune(data, config := tmp_path / "tuned.toml", 5)
    untuned = trained_quality(data, tmp_path, resolve_settings(assignments=GIVEN))
    best = trained_quality(data, tmp_path, resolve_settings(config=config))
    assert f"{best}, against {untuned} untuned" in summary
    assert best > untuned
    assert tomllib.loads(config.read_text())["kgat"]["epochs"] == 3


def test_a_resumed_search_equals_an_unbroken_one_whatever_the_test_file(data, tmp_path, capsys):
    def trials():
        return [line for line in capsys.readouterr().err.splitlines() if line.startswith("Trial")]

    tune(data, tmp_path / "whole.toml", 3)
    unbroken = trials()
    other = write_data(tmp_path / "other", TABLES | {"test": TABLES["test"][:9]})
    tune(other, tmp_path / "parts.toml", 2)
    tune(other, tmp_path / "parts.toml", 3)
    assert trials() == unbroken
    assert unbroken[-1].startswith("Trial 3:")
    assert (tmp_path / "parts.toml").read_text() == (tmp_path / "whole.toml").read_text()

    changed = write_data(tmp_path / "changed", TABLES | {"valid": TABLES["valid"][9:]})
    assert " of 1 " in tune(changed, tmp_path / "parts.toml", 1)


def test_the_command_stops_at_its_budget(data, tmp_path):
    flags = [word for setting in GIVEN for word in ("--set", setting)]
    result = whyrec("tune", data, "--minutes", "0.001", *flags, cwd=tmp_path)
    assert "Trial 1 of 1" in result.stdout
    assert resolve_settings(config=tmp_path / "tuned.toml") == resolve_settings(assignments=GIVEN)


def test_a_recipe_is_searched_but_what_the_user_gave_is_not():
    settings = resolve_settings("paper", None, ["kgat.depth=2", "kgat.l2=0.5"], "kgat,ripple")
    space = Space(settings, settings)
    changes = space.changes(space.start() | {"l2": 10})
    assert changes["ripple"]["l2"] == pytest.approx(10 * settings.ripple.l2)
    assert changes.keys() == {"kgat", "ripple"}
    assert not changes["kgat"].keys() & {"depth", "l2", "temperature", "hidden_share"}


def test_bad_input(data, tmp_path):
    (own := tmp_path / "own.toml").write_text("[kgat]\n")
    with pytest.raises(SettingsError, match="name another"):
        tune(data, own, 1)
    assert own.read_text() == "[kgat]\n"
    (tmp_path / "x.toml.study").write_text("not a journal\n" * 2)
    with pytest.raises(SettingsError, match="damaged"):
        tune(data, tmp_path / "x.toml", 1)
    tiny = write_data(tmp_path / "tiny", {"interactions": TABLES["train"][:12]})
    with pytest.raises(DataError, match="nothing to tune on"):
        tune(tiny, tmp_path / "tuned.toml", 1)
    assert "more than 0" in whyrec("tune", data, "--minutes", "0", ok=False).stderr
