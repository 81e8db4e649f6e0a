"""A job outlives its workers, and ends with the bits of one that was left alone."""

import os
import signal

import pytest

from harness import assert_identical, save
from harness.jobs import DEADLINE_SECONDS, Bigram, QuickJob, is_running, random_rows, wait_until

SETTINGS = ["--lr", 0.01, "--shuffle"]
KILL, STOP = signal.SIGKILL, signal.SIGSTOP


@pytest.fixture
def job(tmp_path):
    def make(layout, *flags):
        plan = Bigram(dropout=0.2).translate(tmp_path / "plan", "adamw", "--parallel", layout, *flags)
        return QuickJob(tmp_path / "job", plan, save(random_rows(21), tmp_path / "rows.safetensors"))

    return make


def pid_of(job, slot):
    return [event["pid"] for event in job.events("worker") if event["slot"] == slot][-1]


@pytest.mark.parametrize(
    "layout, flags, cause, slots, level",
    [
        ("dp=1", "--snapshot-every 0", KILL, [0], "weights"),
        ("dp=1", "--snapshot-every 0 --checkpoint-every 5", KILL, [0], "checkpoint"),
        ("dp=2,zero=0", "--spares 1", KILL, [0], "replica"),
        ("dp=2,zero=0", "--hang-timeout 1", STOP, [1], "replica"),
        ("dp=2,zero=3", "--spares 1 --snapshot-every 1", KILL, [0, 1], "snapshot"),
    ],
)
def test_faults_change_nothing(layout, flags, cause, slots, level, job):
    struck, strikes = job(layout), 3 if cause == KILL else 1
    with struck.running(*SETTINGS, *flags.split(), until="checkpoint" if level == "checkpoint" else "step") as process:
        for strike in range(strikes):
            for pid in [pid_of(struck, slot) for slot in slots]:
                os.kill(pid, cause)
            wait_until(lambda count=(strike + 1) * len(slots): len(struck.events("fault")) >= count)
            wait_until(lambda: '"step"' in struck.log.read_text().rpartition('"fault"')[2].partition("seconds")[2])
        process.terminate()
        assert process.wait(DEADLINE_SECONDS) == 128 + signal.SIGTERM

    calm = QuickJob(struck.folder.with_name("calm"), struck.plan, struck.data)
    calm.train(struck.saved_steps()[-1], *SETTINGS)
    assert_identical(struck.tensors(), calm.tensors())
    assert struck.losses[: len(calm.losses)] == calm.losses
    assert sorted(struck.logged("slot", "fault")) == sorted(slots * strikes)
    assert set(struck.logged("level", "recovered")) == {level}
    assert not any(map(is_running, struck.logged("pid", "worker")))
    if cause == STOP:
        assert "rank 0 was waiting for rank 1" in struck.logged("cause", "fault")[0]
