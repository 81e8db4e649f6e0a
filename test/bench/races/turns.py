"""Times contestants in turns, since a machine's speed drifts from minute to minute."""

import os
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass

Timer = Callable[[], float]  # Takes a turn, and gives its seconds.

MEGABYTE = 10**6
# OpenMP's threads spin for up to 200 ms after their last task, and would slow the next contestant.
SETTLE_SECONDS = 0.25


class Unavailable(Exception):
    """A peer cannot be had on this machine."""


def seconds(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def take_turns(timers: dict[str, Timer], rounds: int) -> dict[str, list[float]]:
    os.sync()  # Writing new files back to disk would take a core from whoever is timed first.
    names = list(timers)
    times = {name: [] for name in names}
    for round_index in range(rounds):
        first = round_index % len(names)
        for name in names[first:] + names[:first]:
            time.sleep(SETTLE_SECONDS)
            times[name].append(timers[name]())
    return times


def fastest(*contestants: list[float]) -> list[float]:
    return min(contestants, key=statistics.median)


def ratios(ours: list[float], theirs: list[float]) -> list[float]:
    return [other / own for own, other in zip(ours, theirs, strict=True)]


def speedup(ours: list[float], theirs: list[float]) -> str:
    """The median over the rounds, and the range."""
    each = ratios(ours, theirs)
    return f"{statistics.median(each):.2f}x ({min(each):.2f}-{max(each):.2f})"


def duration(samples: list[float]) -> str:
    middle = statistics.median(samples)
    return f"{middle:.2f} s" if middle >= 1 else f"{middle * 1000:.3g} ms"


@dataclass
class Result:
    """Raddle beside one peer. The lists hold seconds, one for each round."""

    work: str
    ours: list[float]
    peer: str
    theirs: list[float]
    target: float | None
    at_peak: list[float] | None = None  # What the work's multiplications would take at the measured peak.

    HEADER = "| Work | Raddle | Beside | Its time | Speed | Target | Of the FMA peak | Met |\n" + "|---" * 8 + "|"
    ENOUGH_OF_PEAK = 0.9

    def __str__(self) -> str:
        share = statistics.median(ratios(self.ours, self.at_peak)) if self.at_peak else 0
        if self.target is None:
            verdict = ""
        elif statistics.median(ratios(self.ours, self.theirs)) >= self.target:
            verdict = "yes"
        else:
            verdict = "by the peak" if share >= self.ENOUGH_OF_PEAK else "**no**"
        cells = [self.work, duration(self.ours), self.peer, duration(self.theirs), speedup(self.ours, self.theirs)]
        cells += [f"{self.target:g}x" if self.target else "", f"{share:.0%}" if share else "", verdict]
        return "| " + " | ".join(cells) + " |"
