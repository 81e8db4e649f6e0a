"""The exceptions that carry a message for the user."""

from collections.abc import Sequence


class Error(Exception):
    """A refusal or a failure. The message names the cause."""

    # From `Engine.step`: the requests that the failure has ended.
    requests: Sequence[int] = ()


class InvalidArgument(Error, ValueError):
    """The caller's input is at fault."""
