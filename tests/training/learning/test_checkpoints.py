"""Checkpoint files, and runs that resume from them."""

import os
from pathlib import Path

import pytest
import torch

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
