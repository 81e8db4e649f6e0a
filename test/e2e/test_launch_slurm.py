"""`raddle launch --slurm` on a real Slurm. Run with `pytest --slurm`, as root, with Debian's slurm-wlm installed."""

import pytest

from harness import save
from harness.jobs import ENDLESS, Bigram, QuickJob, assert_trained, random_rows
from harness.slurm import running_slurm

pytestmark = pytest.mark.slurm


@pytest.fixture(scope="module")
def cluster():
    with running_slurm() as slurm:
        yield slurm


@pytest.fixture
def slurm(cluster):
    yield cluster
    cluster.clear()


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("slurm")
    return Bigram().translate(folder / "plan", "adamw", "--parallel=dp=2"), save(random_rows(16), folder / "rows")


@pytest.fixture
def job(files, tmp_path):
    return QuickJob(tmp_path / "job", *files)


def launch(slurm, job, steps, *flags, env=None):
    """The job's number."""
    return slurm.run("raddle", "launch", "--slurm", *job.command(steps, *flags)[1:], env=env).split()[-1]


def await_steps(slurm, job):
    known = len(job.events("step"))
    slurm.wait_until(lambda: len(job.events("step")) > known)


def await_restart(slurm, job, number):
    slurm.wait_until(lambda: (slurm.field(number, "RestartCnt"), slurm.field(number, "State")) == ("1", "RUNNING"))
    await_steps(slurm, job)


def cancel_and_check(slurm, job, number):
    """Each stop saved, so that no step was taken twice."""
    slurm.run("scancel", number)
    assert slurm.await_end(number) == "CANCELLED"
    steps = job.logged("step")
    assert steps == list(range(1, len(steps) + 1)), slurm.output(number)
    assert not job.events("fault")
    assert_trained(job, steps[-1])


def test_a_job_runs_to_its_end(slurm, job):
    comment = """a b'c"d\\e #$(f)"""
    number = launch(slurm, job, 20, "--cpus=2", "--memory=1", f"--sbatch=--comment={comment}")
    assert slurm.await_end(number) == "COMPLETED", slurm.output(number)
    assert slurm.field(number, "Comment") == comment
    assert job.logged("step")[-1] == 20
    assert_trained(job, 20)


def test_a_job_that_fails_is_not_requeued(slurm, job, tmp_path):
    job.data = tmp_path / "missing"
    number = launch(slurm, job, 20)
    assert (slurm.await_end(number), slurm.field(number, "RestartCnt")) == ("FAILED", "0")
    assert str(job.data) in slurm.output(number)


def test_a_job_resumes_after_its_time_limit(slurm, job):
    number = launch(slurm, job, ENDLESS, "--time=2", "--grace=80")
    await_restart(slurm, job, number)
    assert "as it was stopped" in slurm.output(number)
    cancel_and_check(slurm, job, number)


@pytest.mark.parametrize("partition", ["requeue", "requeue-with-grace", "cancel-with-grace"])
def test_a_job_resumes_after_pre_emption(slurm, job, partition):
    number = launch(slurm, job, ENDLESS, f"--partition={partition}", "--sbatch=--nodelist=n1")
    await_steps(slurm, job)
    slurm.run("srun", "--partition=urgent", "--nodelist=n1", "--exclusive", "true")
    await_restart(slurm, job, number)
    cancel_and_check(slurm, job, number)
