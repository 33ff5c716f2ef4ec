import os

import pytest
from hypothesis import settings

from tests.support.cli import whyrec
from whyrec.training.sample import write_sample

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
for name in [name for name in os.environ if name.startswith("WHYREC_")]:
    del os.environ[name]


@pytest.fixture(scope="session")
def sample_data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sample")
    write_sample(folder)
    return folder


@pytest.fixture(scope="session")
def sample_artifacts(sample_data, tmp_path_factory):
    """Trained on the built-in sample with default settings. Copy it before writing to it."""
    artifacts = tmp_path_factory.mktemp("sample-artifacts")
    whyrec("train", sample_data, "--out", artifacts, "--device", "cpu")
    return artifacts
