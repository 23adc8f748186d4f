import pytest

from tests.datasets.support import Desk


@pytest.fixture
def desk(tenant):
    return Desk(tenant)
