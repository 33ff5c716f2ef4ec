"""The distribution has one top-level name, however it is built."""

import os
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


def build(target, project, out):
    command = [sys.executable, "-m", "hatchling", "build", "-t", target, "-d", out]
    subprocess.run(command, cwd=project, check=True, capture_output=True)
    [built] = out.iterdir()
    return built


def source_files():
    folders = {"whyrec": "src/whyrec", "whyrec/app": "app", "whyrec/training": "training"}
    return {
        f"{package}/{Path(parent, name).relative_to(ROOT / folder)}"
        for package, folder in folders.items()
        for parent, _, names in os.walk(ROOT / folder)
        if "__pycache__" not in parent
        for name in names
    }


@pytest.mark.parametrize("through_sdist", [False, True], ids=["checkout", "sdist"])
def test_a_wheel_holds_every_file_under_whyrec(tmp_path, through_sdist):
    project = ROOT
    if through_sdist:
        with tarfile.open(build("sdist", ROOT, tmp_path / "sdist")) as sdist:
            sdist.extractall(tmp_path / "unpacked", filter="data")
        [project] = (tmp_path / "unpacked").iterdir()
    with zipfile.ZipFile(build("wheel", project, tmp_path / "wheel")) as wheel:
        names = [name for name in wheel.namelist() if ".dist-info/" not in name]
    assert sorted(names) == sorted(source_files())


def test_the_install_leaves_the_names_app_and_training_to_the_user(tmp_path):
    code = "from importlib.util import find_spec as f; print(f('app'), f('training'))"
    assert subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path) == b"None None\n"
    for name in ("app", "training"):
        (tmp_path / f"{name}.py").write_text("raise SystemExit('a module of the user')")
    code = "import whyrec.app.main, whyrec.training.settings"
    assert subprocess.run([sys.executable, "-c", code], cwd=tmp_path).returncode == 0
