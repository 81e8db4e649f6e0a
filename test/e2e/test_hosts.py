"""A job on several hosts, which meet at a real etcd, outlives any one of them and its network."""

from contextlib import closing

import pytest

from harness import assert_identical, faults, refusal
from harness.chaos import Scenario, inflict, trial_of
from harness.etcd import running_etcd
from harness.hosts import HostsJob, why_no_namespaces

needs_namespaces = pytest.mark.skipif(why_no_namespaces() is not None, reason=str(why_no_namespaces()))


def on_loopback(layout, flags="", nodes=2, **options):
    return Scenario(layout, flags, "bigram", nodes=nodes, has_namespaces=False, **options)


@pytest.fixture(scope="module")
def etcd():
    with running_etcd() as server:
        yield server


@pytest.fixture(scope="module")
def workload(tmp_path_factory):
    return Scenario("dp=2,pp=2,microbatches=2").prepare(tmp_path_factory.mktemp("hosts"))


def test_two_hosts_give_the_bits_of_one_and_the_job_can_be_run_again(etcd, workload, tmp_path):
    with closing(HostsJob(workload.job(tmp_path / "hosts"), etcd=etcd, steps=20)) as job:
        for steps in ("20", "40"):
            job.command[job.command.index("--steps") + 1] = steps
            job.replenish()
            job.await_exit(0)
    assert len({worker["node"] for worker in job.workers.values()}) == 2
    alone = workload.job(tmp_path / "alone").train(40)
    assert job.files.logged("loss") == alone.logged("loss")
    assert_identical(job.files.tensors(), alone.tensors())


@pytest.mark.parametrize(
    "layout, nodes, flags, level",
    [
        ("dp=2,zero=0", 2, "--snapshot-every 0", "replica"),
        ("dp=2,zero=3", 2, "--snapshot-every 2", "snapshot"),
        ("dp=2,zero=3", 1, "--snapshot-every 2", "snapshot"),
        ("dp=2,zero=3", 2, "--snapshot-every 0 --checkpoint-every 5", "checkpoint"),
    ],
)
def test_a_spare_host_takes_over_even_from_the_coordinator(layout, nodes, flags, level, tmp_path):
    with trial_of(on_loopback(layout, flags, nodes), tmp_path) as trial:
        job = trial.job
        # A spare that started with the others might win the election.
        job.host_count += 1
        job.replenish()
        for fault in (faults.host, faults.coordinator) if nodes > 1 else (faults.coordinator,):
            job.wait(lambda: f"{[*job.agents][-1]} has joined as a spare" in job.output(job.coordinator), "a spare")
            job.await_event(job.log.poll(), "step", 200)
            assert inflict(trial, fault).level == level
        assert len(job.log["coordinator"]) == 2


def test_a_job_goes_on_when_its_snapshots_cannot_be_mirrored(tmp_path):
    with trial_of(on_loopback("dp=2,zero=3", "--snapshot-every 2", nodes=1), tmp_path) as trial:
        job = trial.job
        job.command = ["sh", "-c", 'ulimit -f 1 && exec "$@"', "sh", *job.command]
        job.add_host()
        job.wait(lambda: job.output(job.coordinator).count("leaves no room for snapshots") > 3, "failed copies")
        assert inflict(trial, faults.kill).level == "snapshot"


@needs_namespaces
def test_partitions_and_a_restart_of_etcd(tmp_path):
    scenario = Scenario("dp=2,zero=1", "--snapshot-every 3 --checkpoint-every 200", "bigram", nodes=2, spare_hosts=1)
    with trial_of(scenario, tmp_path) as trial:
        for fault in (faults.etcd, faults.partition, faults.isolation):
            inflict(trial, fault)


def test_with_no_spare_host_the_job_goes_on_with_fewer_devices(tmp_path):
    with trial_of(
        on_loopback("dp=2,zero=3", "--min-devices 1 --node-timeout 1 --checkpoint-every 5"), tmp_path
    ) as trial:
        trial.job.await_event(0, "checkpoint")
        inflict(trial, faults.shrink)
        assert trial.job.log["recovered"][-1]["level"] == "checkpoint"


def test_a_host_that_keeps_failing_is_left_unless_it_is_needed(tmp_path):
    with trial_of(on_loopback("dp=2,zero=3", "--snapshot-every 50"), tmp_path) as trial:
        job, trial.veteran = trial.job, 0
        flaky = job.workers[1]["node"]
        for _ in range(4):
            inflict(trial, faults.kill)
        assert not job.log["quarantine"] and job.workers[1]["node"] == flaky

        spare = job.add_host()
        job.wait(lambda: "spare host" in job.output(job.coordinator), "a spare host")
        job.strike(1)
        job.await_recovery(job.await_event(0, "quarantine")["index"])
        trial.lost_hosts.add(flaky)
        trial.struck.clear()
        assert job.log["quarantine"][0]["node"] == flaky and job.workers[1]["node"] == spare


def test_a_missing_host_ends_the_job_in_time(etcd, workload, tmp_path):
    with closing(HostsJob(workload.job(tmp_path / "job"), "--node-timeout", 0.5, etcd=etcd)) as job:
        name = job.add_host()
        job.await_exit(1)
    assert "needs 4 devices, but has 2, on host0" in job.output(name)


def test_a_host_with_another_token_or_command_is_turned_away(etcd, workload, tmp_path):
    with HostsJob(workload.job(tmp_path / "job"), etcd=etcd) as job:
        stranger = job.add_host({"RADDLE_JOB_TOKEN": "another"})
        job.command += ["--lr", "0.5"]
        for name, cause in [(stranger, "another token"), (job.add_host(), "run the same command on every host")]:
            assert job.agents.pop(name).wait(60) == 1 and cause in job.output(name)
        job.await_event(job.log.poll(), "step")
        job.stop()
    assert not job.log["fault"]


def test_many_hosts_need_a_token_tls_and_a_password(etcd, workload, tmp_path, monkeypatch):
    command = [*workload.job(tmp_path / "job").command(5), "--job", "guarded"]
    monkeypatch.delenv("RADDLE_JOB_TOKEN", raising=False)
    assert "needs raddle_job_token" in refusal(*command, *etcd.flags)
    for name, value in etcd.environment.items():
        monkeypatch.setenv(name, value)
    assert "must be https://" in refusal(*command, "--etcd", etcd.url.replace("https", "http"))
    message = refusal(*command, "--etcd", etcd.url.replace("https://", "http://me:hunter2@"))
    assert "cannot hold a user" in message and "hunter2" not in message
    assert "certificate" in refusal(*command, "--etcd", etcd.url)
    monkeypatch.setenv("RADDLE_ETCD_PASSWORD", "wrong")
    assert "password" in refusal(*command, *etcd.flags)
