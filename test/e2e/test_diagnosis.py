"""A job finds the faults that make no noise, and chooses how often to save."""

import os
import signal
import time
from contextlib import suppress

import pytest

from harness import assert_identical, faults, refusal
from harness.chaos import Scenario, inflict, small, trial_of
from harness.cuda import TARGETS
from harness.live import LiveJob
from harness.processes import why_no_tracing


@pytest.mark.skipif(why_no_tracing() is not None, reason=str(why_no_tracing()))
@pytest.mark.parametrize("replicas, suspects, replaced", [(2, [None, None], []), (3, [1, 1], [1])])
def test_a_flipped_bit_is_undone_and_a_repeated_one_costs_the_worker(replicas, suspects, replaced, tmp_path):
    flags = "--verify-every 5 --snapshot-every 3 --checkpoint-every 20"
    with trial_of(small(f"dp={replicas},zero=0", flags), tmp_path) as trial:
        trial.victims = lambda: [1]
        for _ in range(2):
            inflict(trial, faults.flip)
        assert [event["slot"] for event in trial.job.log["corruption"]] == suspects
        assert [event["slot"] for event in trial.job.log["fault"]] == replaced


@pytest.mark.parametrize("target", TARGETS)
def test_checks_of_a_healthy_job_find_nothing_and_change_nothing(target, tmp_path):
    workload = Scenario("dp=2,pp=2,zero=0,microbatches=2", target=target).prepare(tmp_path)
    checked = workload.job(tmp_path / "checked").train(12, "--verify-every", 2, "--replay-every", 3)
    assert not checked.events("corruption")
    assert_identical(checked.tensors(), workload.job(tmp_path / "plain").train(12).tensors())


def test_what_the_plan_cannot_honour_is_refused(tmp_path):
    job = small("dp=1").prepare(tmp_path).job(tmp_path / "job")
    assert "use --replay-every" in refusal(*job.command(5, "--verify-every", 2))
    assert "is for only 1" in refusal(*job.command(5, "--min-devices", 2))


def test_a_straggler_is_named_and_replaced_with_no_step_lost(tmp_path):
    with trial_of(small("dp=2,zero=3", "--spares 1 --replace-stragglers --snapshot-every 0"), tmp_path) as trial:
        job, slow = trial.job, trial.job.workers[1]["pid"]

        def hobble():
            with suppress(ProcessLookupError):
                os.kill(slow, signal.SIGSTOP)
                time.sleep(0.02)
                os.kill(slow, signal.SIGCONT)
            return job.log["straggler"]

        job.wait(hobble, "a straggler")
        job.await_recovery(job.log["straggler"][0]["index"])
        assert job.log["straggler"][0]["slot"] == 1 and job.workers[1]["pid"] != slow
        assert len(job.log["step"]) == job.log["step"][-1]["step"]


def test_a_device_that_keeps_failing_is_given_up(tmp_path):
    with trial_of(small("dp=2", "--min-devices 1 --checkpoint-every 5"), tmp_path) as trial:
        job = trial.job
        job.await_event(0, "checkpoint")

        def kill_newcomer():
            job.kill_if_running(job.workers[1]["pid"])
            return any(event["devices"] == 1 for event in job.log["recovered"])

        job.wait(kill_newcomer, "a smaller layout")
        trial.has_shrunk, trial.struck[1] = True, len(job.log["fault"])
    assert "device 1 is no longer used" in job.output()


def test_a_known_failure_rate_sets_the_intervals(tmp_path):
    files = small("dp=2,zero=3").prepare(tmp_path).job(tmp_path / "job")
    with LiveJob(files, "--failures-per-hour", 3600) as job:
        job.await_event(0, "checkpoint", 2)
        chosen = job.log["intervals"][-1]
    assert chosen["checkpoint_seconds"] < 60
