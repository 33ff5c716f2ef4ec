import json
import os
import resource
import shutil
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

from tests.support.bundles import make_artifacts
from whyrec.cli import build_cli
from whyrec.errors import BundleError
from whyrec.storage import versions


def train(artifacts, **promotion):
    return make_artifacts(artifacts, "ab", [("u", "a", "like")], promotion=promotion).version


def left(artifacts):
    return {folder.name for folder in (artifacts / "versions").iterdir()}


def run(*arguments):
    result = CliRunner().invoke(build_cli(), list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0
    return result.stdout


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
    assert left(tmp_path) == {names[0], names[3], ".running.partial", "0-my-notes"}


def test_missing_model_says_what_to_run(tmp_path):
    with pytest.raises(BundleError, match="whyrec train"):
        versions.open_current(tmp_path)
    version = train(tmp_path)
    (tmp_path / versions.POINTER).unlink()
    with pytest.raises(BundleError, match=f"whyrec versions use {version}"):
        versions.open_current(tmp_path)


def test_prune_keeps_good_versions_before_refused_and_unreadable_ones(tmp_path):
    good, current = train(tmp_path), train(tmp_path)
    refused = [train(tmp_path, serving=current, objections=["Bad."]) for _ in range(2)]
    (versions.version_folder(tmp_path, train(tmp_path)) / "manifest.json").write_text("{")
    versions.use(tmp_path, current)
    listed = json.loads(run("versions", "--artifacts", tmp_path, "list", "--json"))
    statuses = sorted(one["status"] for one in listed)
    assert statuses == ["accepted", "accepted", "refused", "refused", "unreadable"]
    versions.prune(tmp_path, 2)
    assert left(tmp_path) == {good, current, refused[1]}
    versions.prune(tmp_path, 1)
    assert left(tmp_path) == {good, current}


def test_a_refused_version_that_was_then_served_counts_as_good(tmp_path):
    first = train(tmp_path)
    accepted = train(tmp_path, serving=first, objections=["Smaller."])
    current = train(tmp_path, serving=accepted)
    versions.prune(tmp_path, 1)
    assert left(tmp_path) == {accepted, current}


def test_prune_erases_whatever_it_may_keep_but_never_the_current_version(tmp_path):
    older, tainted = train(tmp_path), train(tmp_path)
    killed = versions.version_folder(tmp_path, f".{versions.new_version()}.partial")
    killed.mkdir()
    current = train(tmp_path)
    versions.prune(tmp_path, 3, erase={tainted, current})
    assert left(tmp_path) == {older, current}


DAMAGE = {
    "a cut file": lambda folder: os.truncate(folder / "histories.items.npy", 9),
    "no manifest": lambda folder: (folder / "manifest.json").unlink(),
    "no folder": shutil.rmtree,
}


@pytest.mark.parametrize("damage", DAMAGE.values(), ids=DAMAGE)
def test_prune_removes_no_version_while_the_current_one_is_damaged(tmp_path, damage):
    good, current = train(tmp_path), train(tmp_path)
    damage(versions.version_folder(tmp_path, current))
    with pytest.raises(BundleError, match=r"No version was removed.*whyrec versions use"):
        run("versions", "prune", "--keep", 0, "--artifacts", tmp_path)
    versions.use(tmp_path, good)


def test_prune_keeps_a_version_when_none_is_current(tmp_path):
    _, newest = train(tmp_path), train(tmp_path)
    (tmp_path / versions.POINTER).unlink()
    versions.prune(tmp_path, 0)
    assert left(tmp_path) == {newest}


def fill_the_disk(folder):
    (folder / "items.json").symlink_to("/dev/full")
    (folder / "items.json").write_bytes(b"[]")


def cut_a_write_short(folder):
    """As a disk that fills in the middle of an array does."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2**16, limits[1]))
    try:
        np.save(folder / "large.npy", np.zeros(2**16))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="Needs /dev/full.")
@pytest.mark.parametrize("write", [fill_the_disk, cut_a_write_short])
def test_a_full_disk_is_named_and_changes_nothing(tmp_path, write):
    good = train(tmp_path)
    with (
        pytest.raises(OSError, match=f"The disk that holds {tmp_path} is full"),
        versions.staged(tmp_path, versions.new_version()) as folder,
    ):
        write(folder)
    assert left(tmp_path) == {versions.open_current(tmp_path).version} == {good}
