import shutil

import pytest

from tests.support.redis import RedisServer
from tests.support.shop import make_shop, running


@pytest.fixture(scope="session")
def shop_template(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shop")
    make_shop(folder)
    return folder


@pytest.fixture
def artifacts(shop_template, tmp_path):
    return shutil.copytree(shop_template, tmp_path / "artifacts")


@pytest.fixture
def redis(tmp_path):
    with RedisServer(tmp_path) as server:
        yield server


@pytest.fixture(params=["sqlite", "redis"])
def store_settings(request):
    """Runs a test once on each store. A busy test machine must not look like an outage."""
    if request.param == "sqlite":
        return {}
    return {"redis_url": request.getfixturevalue("redis").url, "store_timeout_seconds": 2}


@pytest.fixture
def http(artifacts, store_settings):
    with running(artifacts, **store_settings) as client:
        yield client


@pytest.fixture(scope="module")
def reader(shop_template):
    """One service for the tests that change nothing."""
    with running(shop_template) as client:
        yield client
