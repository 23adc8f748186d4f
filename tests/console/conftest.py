import pytest
from django.urls import get_resolver

from tests.console.world import Operator, furnish
from tests.support.model_server import ModelServer


@pytest.fixture(scope="session", autouse=True)
def _pages(services):
    assert get_resolver().url_patterns


@pytest.fixture(scope="session")
def make_world(s3):
    with ModelServer() as server:
        yield lambda: furnish(server.openai_url)


@pytest.fixture
def world(make_world):
    return make_world()


@pytest.fixture
def owner(world):
    return world.login("owner")


@pytest.fixture
def root():
    return Operator.superuser()
