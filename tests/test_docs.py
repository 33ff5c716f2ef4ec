"""The README's and the docs' examples work on the demo, and their links and settings exist."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.cli import whyrec
from tests.support.server import Server
from whyrec.training.settings import Settings

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
ADDRESS = "http://127.0.0.1:8000"


def requests_of(page):
    """Those with a key belong to a deployment, which `scripts/cluster-test` runs."""
    lines = page.read_text().replace("\\\n", "").splitlines()
    return [line for line in lines if line.startswith("curl ") and ADDRESS in line]


@pytest.mark.parametrize("page", [p for p in PAGES if requests_of(p)], ids=lambda page: page.name)
def test_example_requests_succeed(page, sample_artifacts, tmp_path):
    with Server(shutil.copytree(sample_artifacts, tmp_path / "artifacts")) as server:
        for request in requests_of(page):
            command = (
                request.replace(ADDRESS, server.url) + " --fail-with-body --silent --noproxy '*'"
            )
            result = subprocess.run(command, shell=True, capture_output=True, text=True)
            assert result.returncode == 0, f"{request}\n{result.stdout}"


@pytest.mark.parametrize("name", ["README.md", "docs/python.md"])
def test_python_examples_run(name, sample_data, sample_artifacts, tmp_path):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / name).read_text(), re.DOTALL)
    shutil.copytree(sample_data, tmp_path / "sample")
    with Server(shutil.copytree(sample_artifacts, tmp_path / "artifacts")) as server:
        code = "".join(blocks).replace(ADDRESS, server.url)
        result = subprocess.run(
            [sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True
        )
    assert result.returncode == 0, result.stderr
    assert "You liked" in result.stdout


def test_the_files_of_getting_started_are_read_as_it_says(tmp_path):
    page = (ROOT / "docs" / "getting-started.md").read_text()
    for name, text in re.findall(r"`shop/(.+?)`:\n\n```text\n(.*?)```", page, re.DOTALL):
        (tmp_path / name).write_text(text)
    counts = json.loads(whyrec("check", tmp_path, "--json").stdout)["counts"]
    assert (counts["users"], counts["items"], counts["likes"]) == (2, 2, 3)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    targets = re.findall(r"\]\((?!http|#)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_every_training_setting_is_documented():
    text = "".join((ROOT / "docs" / name).read_text() for name in ("models.md", "networks.md"))
    settings = Settings().model_dump()
    sections = [value for value in settings.values() if isinstance(value, dict)]
    names = {name for section in sections for name in section}
    assert {name for name in names if f"`{name}`" not in text} == set()
