"""Polls, with a deadline."""

import time
from collections.abc import Callable

DEADLINE_SECONDS = 60  # Only a hang reaches it.


def wait_until(
    condition: Callable[[], object],
    explain: Callable[[], str] = lambda: "the condition never held",
    seconds: float = DEADLINE_SECONDS,
    pause_seconds: float = 0.003,
):
    """Returns the first true value of `condition`."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, explain()
        time.sleep(pause_seconds)
    return result
