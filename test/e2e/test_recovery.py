"""A job on one machine outlives its workers, and ends with the bits of one that was left alone.

Each trial also checks that only the victims were blamed and that no process outlived the job. One with six faults or
more checks that nothing grew.
"""

import random
from collections import Counter

import pytest

from harness import faults
from harness.chaos import Scenario, deal, inflict, run, small, trial_of
from harness.cuda import TARGETS, needs_device
from harness.live import LOCAL, LiveJob
from harness.processes import listening_addresses, why_no_tracing

LOOPBACK = "0100007F"
needs_tracing = pytest.mark.skipif(why_no_tracing() is not None, reason=str(why_no_tracing()))


@pytest.mark.parametrize(
    "layout, flags, level",
    [
        ("dp=1", "--snapshot-every 0", "weights"),
        ("tp=2", "--snapshot-every 0 --checkpoint-every 5", "checkpoint"),
        ("dp=2,zero=3", "--snapshot-every 2", "snapshot"),
        ("dp=2,zero=0", "--snapshot-every 0", "replica"),
    ],
)
def test_each_level_of_recovery_changes_nothing(layout, flags, level, tmp_path):
    with trial_of(small(layout, flags), tmp_path) as trial:
        trial.job.await_event(0, "checkpoint" if level == "checkpoint" else "step", 3)
        assert {inflict(trial, faults.kill).level for _ in range(3)} == {level}


def test_a_spare_takes_the_slot_and_is_replaced(tmp_path):
    with trial_of(Scenario("dp=2,pp=2,zero=1,microbatches=2", "--spares 1 --snapshot-every 1"), tmp_path) as trial:
        job = trial.job
        for _ in range(3):
            job.wait(lambda: job.spares, "a spare")
            (spare,) = job.spares
            inflict(trial, faults.kill)
            assert spare in [worker["pid"] for worker in job.workers.values()]
        assert max(Counter(event["step"] for event in job.log["step"]).values()) <= 2
        assert len(job.log["step"]) <= job.log["step"][-1]["step"] + 3
        inflict(trial, faults.spare)


@pytest.mark.parametrize(
    "fault, finding",
    [(faults.hang, "stopped answering"), pytest.param(faults.stuck, "its loop has not run", marks=needs_tracing)],
)
def test_a_hang_is_blamed_on_the_rank_that_the_others_wait_for(fault, finding, tmp_path):
    with trial_of(small("dp=2,zero=0"), tmp_path) as trial:
        trial.veteran = 0
        inflict(trial, fault)
        (event,) = trial.job.log["fault"]
        assert finding in event["cause"] and "rank 0 was waiting for rank 1 in step" in event["cause"]


@pytest.mark.parametrize("fault", [faults.pair, faults.recovery, faults.save])
def test_faults_at_the_worst_moments(fault, tmp_path):
    with trial_of(small("dp=3,zero=1", "--spares 1 --snapshot-every 4 --checkpoint-every 6"), tmp_path) as trial:
        for _ in range(3):
            inflict(trial, fault)


def test_a_killed_command_leaves_no_process_and_resumes(tmp_path):
    with trial_of(small("dp=2", "--spares 1 --checkpoint-every 5"), tmp_path) as trial:
        for _ in range(4):
            inflict(trial, faults.command)


def test_a_fault_that_repeats_ends_the_job_with_its_diagnosis(tmp_path):
    workload = small("dp=2").prepare(tmp_path)
    with LiveJob(workload.job(tmp_path / "job"), "--checkpoint-every", 2) as job:
        job.await_event(0, "checkpoint")

        def kill_newcomer():
            job.kill_if_running(job.workers[1]["pid"])
            return job.agents[LOCAL].poll() is not None

        job.wait(kill_newcomer, "the job to give up")
        job.await_exit(1)
    diagnosis = job.output().splitlines()[-1]
    assert "the same fault came" in diagnosis and "rank 1" in diagnosis and "SIGKILL" in diagnosis
    assert {event["slot"] for event in job.log["fault"]} == {1}
    assert job.files.saved_steps()


@needs_device
@pytest.mark.parametrize("layout", ["dp=2,zero=0", "dp=2,tp=2,zero=3"])
def test_nccl_recovers_on_the_emulator(layout, tmp_path):
    with trial_of(small(layout, "--spares 1 --snapshot-every 2", target="cuda-emulated"), tmp_path) as trial:
        for fault in (faults.kill, faults.recovery, faults.hang):
            inflict(trial, fault)


@needs_tracing
@pytest.mark.parametrize("target", TARGETS)
def test_broken_connections_are_rebuilt_in_place(target, tmp_path, monkeypatch):
    monkeypatch.setenv("UCX_TLS", "tcp,self")
    with trial_of(small("dp=2,zero=3", target=target), tmp_path) as trial:
        assert {inflict(trial, faults.link).level for _ in range(3)} == {"rebuild"}
        assert len(trial.job.log["worker"]) == 2


@pytest.mark.parametrize("transports, addresses", [(None, set()), ("tcp,self", {LOOPBACK})])
def test_a_local_job_listens_on_loopback_at_most(transports, addresses, tmp_path, monkeypatch):
    if transports:
        monkeypatch.setenv("UCX_TLS", transports)
    with LiveJob(small("dp=2").prepare(tmp_path).job(tmp_path / "job")) as job:
        assert not listening_addresses(job.agents[LOCAL].pid)
        assert [listening_addresses(worker["pid"]) for worker in job.workers.values()] == [addresses] * 2


def test_a_slice_of_the_chaos_benchmark(tmp_path):
    rng = random.Random(6)
    scenario = Scenario("dp=2,zero=0", "--spares 1 --verify-every 4 --checkpoint-every 9", evaluates=True)
    kinds = [kind for kind in faults.KINDS if not (kind in faults.TRACING_KINDS and why_no_tracing())]
    ((_, hand),) = deal(20, kinds, rng, [scenario])
    assert len(list(run(scenario, hand, tmp_path, rng))) >= 20
