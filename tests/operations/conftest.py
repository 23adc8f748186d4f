import pytest

from tests.embedded.conftest import machine
from tests.support.stack import temporary_database
from tests.turns.conftest import gate

__all__ = ["gate", "machine"]


@pytest.fixture
def new_database(services):
    """The URL of a database with pgvector and no tables."""
    with temporary_database(services.postgres, template="template1") as url:
        yield url
