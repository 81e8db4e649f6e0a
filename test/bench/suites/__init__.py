"""The frameworks' own operator tests, run on Raddle."""

from typing import NamedTuple

# The other kinds are "passed", "refused", "unjudged", and "unexportable" for a case that never reaches Raddle.
FAULTS = ("wrong", "crashed")


class Verdict(NamedTuple):
    kind: str
    cause: str = ""
