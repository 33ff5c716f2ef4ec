import json
import os

import pytest
from typer.testing import CliRunner

from tests.support.bundles import make_artifacts
from whyrec.cli import build_cli
from whyrec.errors import BundleError, TrainingError
from whyrec.storage import versions


def train(artifacts, n_interactions=100, ndcg=0.2):
    metrics = {"valid": {"ndcg@20": ndcg}, "valid_popularity": {"ndcg@20": 0.1}}
    counts = {"interactions": n_interactions}
    feedback = [("u", "a", "like")]
    return make_artifacts(artifacts, "ab", feedback, counts=counts, metrics=metrics).version


def run(*arguments):
    result = CliRunner().invoke(build_cli(), list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0
    return result.stdout


@pytest.mark.parametrize(
    ("flaw", "message"),
    [({"ndcg": 0.05}, "0.0500, is below .* 0.1000"), ({"n_interactions": 49}, "49 .* 100")],
)
def test_gate_keeps_a_doubtful_model_without_serving_it(tmp_path, flaw, message):
    good, doubtful = train(tmp_path), train(tmp_path, **flaw)
    versions.switch_to(tmp_path, good)
    with pytest.raises(TrainingError, match=f"{message}.*whyrec versions use {doubtful}"):
        versions.publish(tmp_path, doubtful)
    assert versions.current_version(tmp_path) == good
    versions.publish(tmp_path, doubtful, force=True)
    assert versions.open_current(tmp_path).version == doubtful


def test_gate_passes_the_first_model_and_one_level_with_popularity(tmp_path):
    poor, level = train(tmp_path, ndcg=0.01), train(tmp_path, ndcg=0.098)
    (tmp_path / versions.POINTER).unlink()
    for version in (poor, level):
        versions.publish(tmp_path, version)
        assert versions.current_version(tmp_path) == version


def test_gate_lets_a_sound_model_replace_even_a_damaged_one(tmp_path):
    old, new = train(tmp_path), train(tmp_path, n_interactions=50)
    for _ in ("intact", "damaged"):
        versions.switch_to(tmp_path, old)
        versions.publish(tmp_path, new)
        assert versions.current_version(tmp_path) == new
        (versions.version_folder(tmp_path, old) / "manifest.json").write_text("{")


def test_roll_back_and_list(tmp_path):
    names = [train(tmp_path) for _ in range(3)]
    run("versions", "use", names[1], "--artifacts", tmp_path)
    listed = json.loads(run("versions", "--artifacts", tmp_path, "list", "--json"))
    assert [one["version"] for one in listed] == names
    assert [one["current"] for one in listed] == [False, True, False]
    assert f"*  {names[1]}" in run("versions", "--artifacts", tmp_path)


def test_damaged_or_unknown_version_is_not_used(tmp_path):
    old, new = train(tmp_path), train(tmp_path)
    (versions.version_folder(tmp_path, old) / "items.json").write_text('["b", "a"]')
    with pytest.raises(BundleError, match="checksum"):
        versions.use(tmp_path, old)
    with pytest.raises(BundleError, match="no version"):
        versions.use(tmp_path, f"../versions/{new}")
    assert versions.current_version(tmp_path) == new


def test_prune_spares_the_current_the_newest_and_work_in_progress(tmp_path):
    names = [train(tmp_path) for _ in range(4)]
    versions.use(tmp_path, names[0])
    for name in (".killed.partial", ".running.partial", "0-my-notes"):
        versions.version_folder(tmp_path, name).mkdir()
    os.utime(versions.version_folder(tmp_path, ".killed.partial"), (0, 0))
    run("versions", "prune", "--keep", 1, "--artifacts", tmp_path)
    left = {folder.name for folder in (tmp_path / "versions").iterdir()}
    assert left == {names[0], names[3], ".running.partial", "0-my-notes"}


def test_missing_model_says_what_to_run(tmp_path):
    with pytest.raises(BundleError, match="whyrec train"):
        versions.open_current(tmp_path)
    version = train(tmp_path)
    (tmp_path / versions.POINTER).unlink()
    with pytest.raises(BundleError, match=f"whyrec versions use {version}"):
        versions.open_current(tmp_path)
