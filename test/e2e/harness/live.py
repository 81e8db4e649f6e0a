"""A training job with no end, whose log is followed while it runs."""

import json
import os
import signal
import subprocess
import time
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Self

from .jobs import ENDLESS, QuickJob
from .waiting import DEADLINE_SECONDS, wait_until

POLL_SECONDS = 0.002
LOCAL = "local"


class LogTail:
    """Reads each line once. An event gains its `index` in the log, and the `time` at which it was read."""

    def __init__(self, path: Path) -> None:
        self.path, self.read_bytes, self.count = path, 0, 0
        self.by_kind: dict[str, list[dict]] = defaultdict(list)

    def poll(self) -> int:
        """Returns a mark for `since`."""
        with suppress(FileNotFoundError), self.path.open("rb") as file:
            file.seek(self.read_bytes)
            for line in file.read().split(b"\n")[:-1]:
                event = json.loads(line) | {"index": self.count, "time": time.monotonic()}
                self.by_kind[event["event"]].append(event)
                self.read_bytes, self.count = self.read_bytes + len(line) + 1, self.count + 1
        return self.count

    def since(self, mark: int, kind: str) -> list[dict]:
        events = self.by_kind[kind]
        return events[bisect_left(events, mark, key=lambda event: event["index"]) :]

    def __getitem__(self, kind: str) -> list[dict]:
        return self.by_kind[kind]


class LiveJob:
    """On one machine. As a context, it has begun to train, and leaves no process behind."""

    def __init__(self, files: QuickJob, *flags: object, steps: int = ENDLESS) -> None:
        self.files, self.log = files, LogTail(files.log)
        self.command = ["raddle", *map(str, files.command(steps, *flags))]
        self.agents: dict[str, subprocess.Popen[bytes]] = {}  # Those that must not end by themselves.
        self.started: list[subprocess.Popen[bytes]] = []

    def __enter__(self) -> Self:
        try:
            self.start()
        except BaseException:
            self.close()
            raise
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def start(self) -> None:
        mark = self.log.poll()
        self.spawn(LOCAL, self.command)
        self.await_event(mark, "step")

    def close(self) -> None:
        for process in self.started:
            process.kill()
            process.wait()

    def spawn(self, name: str, command: Sequence[str], environment: Mapping[str, str] | None = None) -> None:
        with self.output_path(name).open("ab") as output:
            self.agents[name] = subprocess.Popen(command, stdout=output, stderr=output, env=environment)
        self.started.append(self.agents[name])

    def output_path(self, name: str) -> Path:
        return self.files.folder.with_suffix(f".{name}.txt")

    def output(self, name: str = LOCAL) -> str:
        return self.output_path(name).read_text(errors="replace")

    def wait(self, condition: Callable[[], object], what: str) -> None:
        deadline = time.monotonic() + DEADLINE_SECONDS
        while True:
            ended = [name for name, agent in self.agents.items() if agent.poll() is not None]
            self.log.poll()
            if condition():
                return
            assert not ended, f"{ended[0]} ended before {what}:\n{self.output(ended[0])[-2000:]}"
            assert time.monotonic() < deadline, f"waited in vain for {what}"
            time.sleep(POLL_SECONDS)

    def await_event(self, mark: int, kind: str, count: int = 1) -> dict:
        self.wait(lambda: len(self.log.since(mark, kind)) >= count, f"{count} '{kind}' event(s)")
        return self.log.since(mark, kind)[count - 1]

    def await_recovery(self, mark: int) -> tuple[dict, dict]:
        """The first recovery that follows the mark and every rank's fault, and the step after it."""
        while True:
            faults = [event["index"] for event in self.log.since(mark, "fault") if event["slot"] is not None]
            recovery = self.await_event(max([mark, *faults]), "recovered")
            step = self.await_event(recovery["index"], "step")
            mark = recovery["index"]
            if all(event["slot"] is None for event in self.log.since(mark, "fault")):
                return recovery, step

    @property
    def workers(self) -> dict[int, dict]:
        """The last `worker` event of each slot."""
        return {event["slot"]: event for event in self.log["worker"] if event["slot"] is not None}

    @property
    def spares(self) -> list[int]:
        slots = {event["pid"]: event["slot"] for event in self.log["worker"]}
        return [pid for pid, slot in slots.items() if slot is None and self.owns(pid)]

    def owns(self, pid: int) -> bool:
        """The id of a worker that has ended may be another process's by now."""
        with suppress(OSError):
            return bytes(self.files.plan) in Path(f"/proc/{pid}/cmdline").read_bytes()
        return False

    def kill_if_running(self, pid: int) -> None:
        if self.owns(pid):
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)

    def strike(self, slot: int, cause: signal.Signals = signal.SIGKILL) -> None:
        os.kill(self.workers[slot]["pid"], cause)

    def stop(self) -> int:
        """Has the job save and end, and returns its last step."""
        next(iter(self.agents.values())).terminate()
        self.await_exit(128 + signal.SIGTERM)
        return self.files.saved_steps()[-1]

    def await_exit(self, status: int) -> None:
        for name, agent in self.agents.items():
            assert agent.wait(DEADLINE_SECONDS) == status, f"{name}: {agent.returncode}\n{self.output(name)[-2000:]}"
        self.agents.clear()
        self.await_no_workers()

    def await_no_workers(self) -> None:
        self.log.poll()
        wait_until(lambda: not any(self.owns(event["pid"]) for event in self.log["worker"]))
