"""Keeps account of the faults that strike one job, and checks that none of them left a mark."""

import random
import signal
import time
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import torch

from .compare import assert_close, assert_identical
from .jobs import QuickJob
from .live import LiveJob
from .processes import assert_no_growth, holdings, segments_made_by, shared_files
from .training import WEIGHT_TOLERANCE
from .waiting import wait_until


@dataclass(frozen=True)
class Workload:
    """A plan and its rows. No row looks up the last entry of `table`, an embedding, so that keeps its first bytes."""

    plan: Path
    data: Path
    table: torch.Tensor
    settings: Sequence[object] = ()  # Those of the flags that decide the numbers.

    def job(self, folder: Path) -> QuickJob:
        return QuickJob(folder, self.plan, self.data)


class Trial:
    def __init__(self, job: LiveJob, workload: Workload, rng: random.Random) -> None:
        self.job, self.workload, self.rng = job, workload, rng
        self.struck: Counter[int | None] = Counter()  # By slot: each must be blamed once.
        self.excused: set[int] = set()  # The indices of fault events that blame a worker which may be blamed.
        self.lost_hosts: set[str] = set()
        self.was_corrupted = self.has_shrunk = False
        self.samples: dict[tuple[int, int], list[dict[str, int]]] = defaultdict(list)
        self.files_before = shared_files()
        self.veteran: int | None = None  # Struck only when no other is left, so that its leaks would add up.
        self.mark, self.struck_at = 0, 0.0

    def begin(self) -> None:
        """Call it just before a fault strikes."""
        self.mark, self.struck_at = self.job.log.poll(), time.monotonic()

    def dawdle(self) -> None:
        """Lets the job run to a random instant, a few steps on."""
        time.sleep(self.rng.uniform(0, 0.02 + 3 * self.job.log["step"][-1]["seconds"]))

    def victims(self, count: int = 1) -> list[int]:
        slots = sorted(self.job.workers)
        others = [slot for slot in slots if slot != self.veteran]
        return self.rng.sample(others if len(others) >= count else slots, count)

    def strike(self, slot: int, cause: signal.Signals = signal.SIGKILL) -> None:
        self.job.strike(slot, cause)
        self.struck[slot] += 1

    @property
    def blamed(self) -> Counter[int | None]:
        return Counter(event["slot"] for event in self.faults)

    @property
    def faults(self) -> list[dict]:
        events = self.job.log["fault"]
        return [
            each for each in events if each["index"] not in self.excused and each.get("node") not in self.lost_hosts
        ]

    def settle(self) -> str:
        """Waits until the job trains again, and returns the level of its recovery."""
        self.job.wait(lambda: self.blamed >= self.struck, "the blame for a fault")
        return self.job.await_recovery(self.mark)[0]["level"]

    def check_blame(self) -> None:
        assert self.blamed == self.struck, f"struck {dict(self.struck)}, but the last faults are {self.faults[-3:]}"
        assert {event["node"] for event in self.job.log["quarantine"]} <= self.lost_hosts

    def sample(self) -> None:
        agents, workers = self.job.agents.values(), self.job.workers.values()
        readings = defaultdict(list)
        # The least of a few leaves out what is held for a moment, as while a spare is started.
        for _ in range(4):
            time.sleep(0.01)
            for pid in [*(agent.pid for agent in agents), *(worker["pid"] for worker in workers)]:
                with suppress(OSError, TypeError):  # It has ended.
                    reading = holdings(pid)
                    readings[pid].append(reading)
        # A host that takes on slots, or the coordination, rightly holds more.
        duties = Counter(event["node"] for event in [*workers, *self.job.log["coordinator"][-1:]])
        roles = {agent.pid: duties[name] for name, agent in self.job.agents.items()}
        for pid, taken in readings.items():
            self.samples[pid, roles.get(pid, 0)].append(
                {key: min(reading[key] for reading in taken) for key in taken[0]}
            )

    def finish(self) -> None:
        self.job.await_event(self.job.log.poll(), "step", 2)  # The weights now depend on the optimizer's state.
        last_step = self.job.stop()
        self.check_blame()
        for (pid, _), samples in self.samples.items():
            assert_no_growth(samples, f"process {pid}")
        wait_until(lambda: not segments_made_by({event["pid"] for event in self.job.log["worker"]}))
        assert shared_files() <= self.files_before
        assert not list(self.job.files.folder.glob(".staging-*"))
        calm = self.workload.job(self.job.files.folder.with_name("calm")).train(last_step, *self.workload.settings)
        (self.check_is_close if self.has_shrunk else self.check_is_identical)(calm)

    def check_is_identical(self, calm: QuickJob) -> None:
        for kind in ("step", "eval"):
            expected = {event["step"]: event["loss"] for event in calm.events(kind)}
            logged = [(event["step"], event["loss"]) for event in self.job.log[kind]]
            # A corrupted step is logged before it is found out, and then again.
            for step, loss in dict(logged).items() if self.was_corrupted else logged:
                assert loss == expected.get(step, loss), f"the loss of {kind} {step} is {loss}, not {expected[step]}"
            # A job that is stopped does not evaluate its last step.
            assert set(sorted(expected)[:-1]) <= dict(logged).keys(), f"a '{kind}' event is missing"
        assert_identical(self.job.files.tensors(), calm.tensors())

    def check_is_close(self, calm: QuickJob) -> None:
        assert_close(torch.tensor(self.job.files.losses[: len(calm.losses)]), torch.tensor(calm.losses))
        first = self.workload.job(calm.folder.with_name("first")).train(1, *self.workload.settings)
        for actual, expected, start in zip(self.job.files.tensors(), calm.tensors(), first.tensors(), strict=True):
            assert (actual - expected).norm() <= WEIGHT_TOLERANCE * (expected - start).norm() + 1e-5
