import threading

import pytest

from tests.knowledge.site import Site


@pytest.fixture
def site():
    with Site() as running:
        yield running


@pytest.fixture
def gate():
    """Holds up a page of the site, at most until the test ends."""
    event = threading.Event()
    yield event
    event.set()
