"""Checkpoint files, and runs that resume from them."""

import os
from pathlib import Path

import pytest
import torch

from tests.support import quick
from tests.support.shop import history, ok, running, send
from whyrec.storage import versions
from whyrec.training import pipeline
from whyrec.training.learning import checkpoints
from whyrec.training.learning.checkpoints import Checkpoint

STATE = {"epoch": 3, "weights": torch.arange(5000.0)}


def zero_the_middle(path):
    with path.open("r+b") as file:
        file.seek(9000)
        file.write(bytes(100))


DAMAGE = {
    "empty": lambda path: os.truncate(path, 0),
    "cut": lambda path: os.truncate(path, 9000),
    "zeroed": zero_the_middle,
}


@pytest.mark.parametrize("damage", DAMAGE.values(), ids=DAMAGE)
def test_a_damaged_checkpoint_is_dropped(tmp_path, damage, capsys):
    checkpoint = Checkpoint(tmp_path / "fit.pt")
    checkpoint.save(STATE)
    assert checkpoint.load()["weights"].equal(STATE["weights"])
    damage(checkpoint.path)
    assert checkpoint.load() is None
    assert "is damaged" in capsys.readouterr().err
    assert list(tmp_path.iterdir()) == []


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="Needs /dev/full.")
def test_a_full_disk_is_named_and_keeps_the_checkpoint_before(tmp_path, capsys):
    checkpoint = Checkpoint(tmp_path / "fit.pt")
    checkpoint.save(STATE)
    (tmp_path / "fit.partial").symlink_to("/dev/full")
    checkpoint.save(STATE | {"epoch": 4})
    assert "No space left on device" in capsys.readouterr().err
    assert checkpoint.load()["epoch"] == 3
    assert list(tmp_path.iterdir()) == [checkpoint.path]


class Shop:
    """An artifacts folder and the data that it is trained on."""

    def __init__(self, data, artifacts):
        self.data, self.artifacts = data, artifacts

    def train(self):
        quick.train(self.data, self.artifacts, "checkpoint_seconds=0")
        return versions.open_current(self.artifacts).users.ids

    def train_until_killed(self):
        save = Checkpoint.save

        def save_and_die(*arguments):
            save(*arguments)
            raise KeyboardInterrupt

        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(Checkpoint, "save", save_and_die)
            with pytest.raises(KeyboardInterrupt):
                self.train()
        return set((self.artifacts / "checkpoints").glob("*.pt"))


@pytest.fixture
def shop(tmp_path, monkeypatch):
    """A served model, whose retraining was killed between two users' feedback."""
    monkeypatch.setattr(pipeline, "add_indices", lambda folder: None)
    shop = Shop(quick.write_data(tmp_path / "data", {"rows": quick.simulated_rows()}), tmp_path)
    shop.train()
    with running(shop.artifacts) as shop.http:
        send(shop.http, "early", "<i>1")
        shop.checkpoints = shop.train_until_killed()
        send(shop.http, "late", "<i>2")
        yield shop


def test_a_run_resumes_although_feedback_arrived_and_loses_none_of_it(shop, capsys):
    users = shop.train()
    assert "resuming from the checkpoint" in capsys.readouterr().err
    assert ("early" in users, "late" in users) == (True, False)
    assert history(shop.http, "late") == {"<i>2": "like"}
    assert not (shop.artifacts / "checkpoints").exists()
    assert "late" in shop.train()


def test_no_checkpoint_from_before_a_deletion_outlives_the_next_runs_start(shop):
    ok(shop.http.delete("/users/u1"))
    assert shop.train_until_killed().isdisjoint(shop.checkpoints)
    assert "u1" not in shop.train()


@pytest.mark.parametrize("cause", ["new files", "age"])
def test_a_run_that_cannot_resume_reads_all_feedback(shop, cause, monkeypatch):
    if cause == "age":
        monkeypatch.setattr(checkpoints, "RESUME_SECONDS", 0)
    else:
        quick.write_data(shop.data, {"rows": quick.simulated_rows()[:-50]})
    assert "late" in shop.train()
