"""Helpers for tests of any kind."""

import time

# Seconds. It only ends a hang: beside a test that starts twenty sandboxes, one start can take 30.
TIMEOUT = 120


def wait_until(condition, timeout=TIMEOUT):
    """Poll until `condition()` is true, and return its value."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still false after {timeout} s: {condition}"
        time.sleep(0.05)
    return value
