import pytest

from tests.store.backends import InPostgres


@pytest.fixture
def postgres(s3):
    return InPostgres()
