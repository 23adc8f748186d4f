import threading

import pytest


@pytest.fixture
def gate():
    """Holds the scripted model back. It opens after the test, so that no turn is left hanging."""
    event = threading.Event()
    yield event
    event.set()
