import time


def wait_until(condition, *, timeout=60, interval=0.05, message=None):
    """Poll until `condition()` is truthy, and return that value."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise AssertionError(f"After {timeout} s, still waiting for {message or condition}")
        time.sleep(interval)
    return value
