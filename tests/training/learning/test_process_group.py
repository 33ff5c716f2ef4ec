"""Choosing a device, and how the processes of a run end. The GPUs here are mocks."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from tests.support import quick
from tests.support.bundles import make_artifacts
from tests.support.cli import WHYREC
from tests.support.server import environment, free_port
from whyrec.errors import SettingsError
from whyrec.storage import versions
from whyrec.training.learning.process_group import pick_device

FLAGS = [f"--set={value}" for value in quick.quick_settings()]
JOB_SCRIPT = Path(__file__).parents[3] / "k8s" / "base" / "train.sh"


def mock_gpu(monkeypatch, ones):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch, "ones", ones)


def test_a_gpu_that_computes_is_chosen(monkeypatch):
    mock_gpu(monkeypatch, lambda size, device: torch.zeros(size))
    assert pick_device("auto") == pick_device("cuda") == torch.device("cuda", 0)


def test_a_gpu_that_torch_has_no_kernels_for_is_not(monkeypatch, capsys):
    def fail(size, device):
        raise RuntimeError("CUDA error: no kernel image is available for execution\nAdvice.")

    mock_gpu(monkeypatch, fail)
    assert pick_device("auto") == torch.device("cpu")
    assert "no kernel image is available for execution. Using the CPU." in capsys.readouterr().err
    with pytest.raises(SettingsError, match=r"no kernel image.*--device cpu"):
        pick_device("cuda")


@pytest.fixture
def data(tmp_path):
    return quick.write_data(tmp_path / "data", {"ratings": quick.simulated_rows()})


FAILING_AT_THE_END = """
from whyrec.cli import main
from whyrec.storage import versions

def fail(*arguments):
    raise OSError("The pointer cannot be written.")

versions.switch_to = fail
main()
"""


def test_a_follower_fails_if_the_leader_fails_to_publish(data, tmp_path):
    group = {"WORLD_SIZE": "2", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free_port())}
    command = [sys.executable, "-c", FAILING_AT_THE_END, "train", data, "--device=cpu", *FLAGS]
    leader, follower = (
        subprocess.Popen(
            [*command, "--out", tmp_path / "out"],
            env=environment(group | {"RANK": rank}),
            stderr=subprocess.PIPE,
            text=True,
        )
        for rank in "01"
    )
    assert "The pointer cannot be written." in leader.communicate(timeout=200)[1]
    assert "Error: Another process of this run stopped" in follower.communicate(timeout=60)[1]
    assert (leader.returncode, follower.returncode) == (1, 1)


def test_the_jobs_script_ends_with_3_when_a_model_is_refused_under_torchrun(data, tmp_path):
    out, strangers = tmp_path / "out", [(f"stranger {n}", "a", "like") for n in range(9)]
    _, serving = (make_artifacts(out, "ab", strangers).version for _ in range(2))
    launcher = "torchrun --nproc-per-node=2 --master-addr=127.0.0.1"
    settings = {
        "PATH": f"{WHYREC.parent}:{os.environ['PATH']}",
        "LAUNCHER": f"{launcher} --master-port={free_port()} --no-python",
        "CONFIG": str(JOB_SCRIPT.with_name("train.toml")),
        "DATA": str(data),
        "ARTIFACTS": str(out),
        "TMPDIR": str(tmp_path),
        "DEVICE": "cpu",
        "TRAIN_FLAGS": " ".join(FLAGS),
        "KEEP_VERSIONS": "1",
    }
    done = subprocess.run(
        ["sh", JOB_SCRIPT], env=environment(settings), capture_output=True, text=True, timeout=200
    )
    assert done.returncode == 3, done.stderr
    assert "failed the promotion check" in done.stderr
    assert "Traceback" not in done.stderr
    assert versions.current_version(out) == serving
    assert [one.status for one in versions.list_versions(out)] == ["accepted", "accepted"]
