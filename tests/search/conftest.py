import pytest

from tests.search.support import Shelf, new_tenant


@pytest.fixture
def shelf():
    return Shelf(new_tenant())
