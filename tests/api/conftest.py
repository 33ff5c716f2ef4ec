import shutil

import pytest

import whyrec
from tests.support.shop import make_shop, running


@pytest.fixture(scope="session")
def template(tmp_path_factory):
    folder = tmp_path_factory.mktemp("api-shop")
    make_shop(folder)
    return folder


@pytest.fixture
def artifacts(template, tmp_path):
    return shutil.copytree(template, tmp_path / "artifacts")


@pytest.fixture
def model(artifacts):
    with whyrec.load(artifacts) as model:
        yield model


@pytest.fixture
def client(artifacts):
    with running(artifacts) as http, whyrec.Client(str(http.base_url)) as client:
        yield client
