"""The README's and the docs' examples work on the demo, and their links and settings exist."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest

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


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    targets = re.findall(r"\]\((?!http|#)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_every_training_setting_is_documented():
    text, settings = (ROOT / "docs" / "models.md").read_text(), Settings().model_dump()
    sections = [value for value in settings.values() if isinstance(value, dict)]
    names = {name for section in sections for name in section}
    assert {name for name in names if f"`{name}`" not in text} == set()
