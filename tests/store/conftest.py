import pytest

from tests.store.backends import InPostgres, InSandbox


@pytest.fixture(params=["sandbox", "postgres"])
def backend(request):
    return InSandbox() if request.param == "sandbox" else InPostgres()


@pytest.fixture
def postgres():
    return InPostgres()
