"""When any process of a two-device run dies, the others end, and nothing of theirs is left behind."""

import os
import re
import signal
import subprocess
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import pytest

from harness import save, translate, waiting
from harness.zoo import Model, text

DEVICES = 2
DEADLINE_SECONDS = 30  # Only a hang reaches it.


@dataclass(frozen=True)
class Process:
    pid: int
    parent: int
    started: int  # Tells it from a later process with the same id.
    cpu_seconds: float


def live_processes():
    processes = []
    for path in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):
            fields = path.read_text().rpartition(")")[2].split()
            if fields[0] != "Z":
                cpu_seconds = (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")
                processes.append(Process(int(path.parent.name), int(fields[1]), int(fields[19]), cpu_seconds))
    return processes


def wait_until(condition, what):
    waiting.wait_until(condition, lambda: f"gave up waiting until {what}", DEADLINE_SECONDS, pause_seconds=0.05)


class Job:
    """A `raddle bench` that would run for hours."""

    def __init__(self, plan, inputs):
        line = ["raddle", "bench", plan, "--input", inputs, "--runs", "10000000"]
        self.command = subprocess.Popen(line, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
        self.workers, self.mappings = [], ""

    def is_busy(self):
        """Whether every device is well past starting up. Notes the workers and what they have mapped."""
        assert self.command.poll() is None, self.command.stderr.read()
        family = [process for process in live_processes() if self.command.pid in (process.pid, process.parent)]
        self.workers = [process for process in family if process.pid != self.command.pid]
        self.mappings = "".join(Path(f"/proc/{process.pid}/maps").read_text() for process in family)
        return sum(process.cpu_seconds > 0.3 for process in family) >= DEVICES

    def survivors(self):
        workers = {(worker.pid, worker.started) for worker in self.workers}
        return [process.pid for process in live_processes() if (process.pid, process.started) in workers]

    def shared_memory_left(self):
        files = [path for path in re.findall(r"/dev/shm/\S+", self.mappings) if Path(path).exists()]
        segments = set(re.findall(r"(\d+) +/SYSV", self.mappings))
        existing = {line.split()[1] for line in Path("/proc/sysvipc/shm").read_text().splitlines()}
        return files + sorted(segments & existing)


@pytest.fixture(scope="module")
def plan(tmp_path_factory):
    return translate(Model("llama").export(), tmp_path_factory.mktemp("workers") / "m.plan", "--parallel", "tp=2").path


@pytest.fixture
def job(plan, tmp_path):
    job = Job(plan, save(text(2, 67), tmp_path / "in.safetensors"))
    try:
        wait_until(job.is_busy, "the workers are busy")
        yield job
    finally:
        job.command.kill()
        job.command.wait()
        for pid in job.survivors():
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)


@pytest.mark.parametrize("victim", [0, -1], ids=["first", "last"])
@pytest.mark.parametrize("cause", [signal.SIGKILL, signal.SIGSEGV], ids=lambda cause: cause.name)
def test_dead_worker_ends_the_command_with_the_cause(cause, victim, job):
    os.kill(job.workers[victim].pid, cause)
    _, message = job.command.communicate(timeout=DEADLINE_SECONDS)
    assert job.command.returncode == 1
    assert cause.name in message or signal.strsignal(cause) in message
    assert job.survivors() == []
    assert job.shared_memory_left() == []


@pytest.mark.parametrize("cause", [signal.SIGTERM, signal.SIGKILL], ids=lambda cause: cause.name)
def test_workers_do_not_outlive_the_command(cause, job):
    job.command.send_signal(cause)
    assert job.command.wait(DEADLINE_SECONDS) != 0
    wait_until(lambda: not job.survivors(), "the workers have ended")
    wait_until(lambda: not job.shared_memory_left(), "their shared memory is freed")
