"""`raddle launch --kubernetes` on a real API server and Job controller.

Run with `pytest --kubernetes`, with conda-forge's kubernetes-server and kubernetes-client on PATH.
"""

import json

import pytest

from harness import raddle
from harness.kubernetes import running_kubernetes

pytestmark = pytest.mark.kubernetes

ETCD = ["--etcd=https://etcd.example.org:2379"]


@pytest.fixture(scope="module")
def cluster():
    with running_kubernetes() as kubernetes:
        yield kubernetes


def manifest(*flags):
    job = ["model.plan", "--data=$(rows)", "--steps=5", "--checkpoint=run"]
    return raddle("launch", "--kubernetes", "--image=example.org/raddle:1", "--volume=shared", *job, *flags)


@pytest.mark.parametrize(
    "flags",
    [
        [],
        ["--skip-doctor", "--gpus=8", "--cpus=96", "--memory=1024", "--retries=0"],
        [*ETCD, "--job=large", "--nodes=2048", "--spare-nodes=16", "--secret=a.b"],
    ],
    ids=["plain", "resources", "many hosts"],
)
def test_the_server_accepts_the_manifest(cluster, flags):
    cluster.apply(manifest(*flags), "--dry-run=server")


def test_the_server_would_refuse_a_wrong_field(cluster):
    job = json.loads(manifest())
    job["spec"]["template"]["spec"]["restart"] = "Never"
    with pytest.raises(AssertionError, match="unknown field"):
        cluster.apply(json.dumps(job), "--dry-run=server")


def test_pods_that_are_stopped_or_evicted_are_replaced_without_using_a_retry(cluster):
    name = "n" * 61  # The longest that two hosts can have.
    cluster.apply(manifest(*ETCD, f"--job={name}", "--nodes=2", "--retries=0"))
    cluster.end_pod(name, 0, 143)
    cluster.end_pod(name, 1, 137, "DisruptionTarget")
    cluster.await_pod(name, 0)
    cluster.end_pod(name, 1, 0)
    assert cluster.await_end(name) == ("Complete", "SuccessPolicy")


def test_a_job_fails_once_its_retries_and_spare_hosts_are_used_up(cluster):
    cluster.apply(manifest(*ETCD, "--job=failing", "--nodes=1", "--spare-nodes=1", "--retries=1"))
    for index in (0, 1, 0, 1):
        cluster.end_pod("failing", index, 1)
    assert cluster.await_end("failing") == ("Failed", "MaxFailedIndexesExceeded")


def test_wrong_usage_is_not_retried(cluster):
    cluster.apply(manifest())
    cluster.end_pod("raddle", 0, 2)
    assert cluster.await_end("raddle") == ("Failed", "PodFailurePolicy")
