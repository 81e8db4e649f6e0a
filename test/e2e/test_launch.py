"""`raddle launch`, with stand-ins for Slurm's commands and for a kubelet. What it writes is really run."""

import json
import os
import re
import shutil
import subprocess
from contextlib import contextmanager

import pytest

from harness import attempt, raddle, save
from harness.jobs import ENDLESS, Bigram, QuickJob, assert_trained, random_rows
from harness.waiting import wait_until

AWKWARD = """a b'c"d\\e$(touch injected)`touch injected`$HOME$$(NODE_NAME)*\n#SBATCH --hold"""
KUBERNETES = ["--kubernetes", "--image=example.org/raddle:1"]

STAND_INS = {
    "sbatch": 'cat > "$SLURM/script"; env -0 > "$SLURM/environment"; echo "Submitted batch job 7"',
    "srun": 'while [[ $1 == --* ]]; do shift; done; echo $$ > "$SLURM/task"; exec "$@"',
    "squeue": 'echo "$QUEUE"',
    "scontrol": 'echo "$@" >> "$SLURM/orders"',
}


class StandInSlurm:
    def __init__(self, folder):
        self.folder = folder
        folder.mkdir()
        for name, script in STAND_INS.items():
            (folder / name).write_text(f"#!/bin/bash\n{script}\n")
            (folder / name).chmod(0o755)
        self.environment = {"PATH": f"{folder}:{os.environ['PATH']}", "SLURM": str(folder)}

    def launch(self, job, steps, *flags, cwd=None, **variables):
        return attempt("launch", "--slurm", *job.command(steps, *flags)[1:], env=self.environment | variables, cwd=cwd)

    def read(self, name):
        return (self.folder / name).read_text() if (self.folder / name).exists() else ""

    @contextmanager
    def running(self, queue="RUNNING 1 N/A", nodes=1):
        """The script that was submitted. `queue` is its state, its nodes and when it was pre-empted."""
        submitted = dict(entry.split("=", 1) for entry in self.read("environment").split("\0") if entry)
        job = {"SLURM_JOB_ID": "7", "SLURM_JOB_NUM_NODES": str(nodes), "SLURMD_NODENAME": "n1", "QUEUE": queue}
        command = ["bash", self.folder / "script"]
        with subprocess.Popen(
            command, env=submitted | job, stderr=subprocess.PIPE, text=True, process_group=0
        ) as script:
            try:
                yield script
            finally:
                if script.poll() is None:
                    os.killpg(script.pid, 9)

    def run(self, **state):
        with self.running(**state) as script:
            output = script.communicate(timeout=120)[1]
            return script.returncode, output

    def stop_task(self):
        """Signals only the task's first process, as Slurm does when it tracks processes with cgroups."""
        os.kill(int(self.read("task")), 15)


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("launch")
    return Bigram().translate(folder / "plan", "adamw", "--parallel=dp=2"), save(random_rows(16), folder / "rows")


@pytest.fixture
def job(files, tmp_path):
    return QuickJob(tmp_path / "job", *files)


@pytest.fixture
def slurm(tmp_path):
    return StandInSlurm(tmp_path / "slurm")


def directives(script):
    return re.findall(r"^#SBATCH (.*)", script, re.MULTILINE)


def test_the_script_checks_the_host_and_trains_whatever_the_paths_hold(files, slurm, tmp_path):
    folder = tmp_path / AWKWARD
    folder.mkdir()
    job = QuickJob(folder / "job", *(shutil.copy(file, folder) for file in files))
    result = slurm.launch(job, 5, "--shuffle", "--lr=0.1", cwd=folder)
    assert (result.returncode, result.stdout) == (0, "Submitted batch job 7\n"), result.stderr

    status, output = slurm.run()
    assert status == 0 and "summed correctly" in output, output
    assert_trained(job, 5, "--shuffle", "--lr=0.1")
    assert not slurm.read("orders") and not list(tmp_path.rglob("injected"))
    assert "--hold" not in "".join(directives(slurm.read("script")))


@pytest.mark.parametrize(
    ("queue", "orders"),
    [("RUNNING 1 N/A", "requeue 7\n"), ("RUNNING 1 2026-01-01T00:00:00", "requeue 7\n"), ("COMPLETING 1 N/A", "")],
    ids=["time limit", "pre-empted", "cancelled"],
)
def test_a_stopped_job_saves_and_is_requeued_unless_it_was_cancelled(job, slurm, queue, orders):
    slurm.launch(job, ENDLESS, "--skip-doctor").check_returncode()
    with slurm.running(queue) as script:
        wait_until(lambda: job.events("step"))
        slurm.stop_task()
        assert script.wait(120) == 143
    assert slurm.read("orders") == orders
    assert job.saved_steps() == job.logged("step")[-1:]


def with_a_uri(job, *flags):
    return [f"file://{word}" if word == job.folder else word for word in job.command(ENDLESS, *flags)[1:]]


def test_a_job_that_saves_under_a_uri_is_requeued(job, slurm):
    attempt("launch", *with_a_uri(job, "--slurm", "--skip-doctor"), env=slurm.environment).check_returncode()
    with slurm.running() as script:
        wait_until(lambda: job.events("step"))
        slurm.stop_task()
        assert script.wait(120) == 143
    assert slurm.read("orders") == "requeue 7\n"


def test_a_job_that_makes_no_progress_is_not_requeued(job, slurm):
    slurm.launch(job, 5).check_returncode()
    (slurm.folder / "srun").write_text("#!/bin/bash\necho 'status=143;'\n")
    status, output = slurm.run()
    assert status == 1 and "raise --time" in output and not slurm.read("orders")


def test_a_failed_job_is_requeued_only_if_it_lost_a_node(job, slurm, tmp_path):
    job.data = tmp_path / "missing"
    slurm.launch(job, 5, "--skip-doctor").check_returncode()
    status, output = slurm.run()
    assert status == 1 and str(job.data) in output and not slurm.read("orders")
    assert slurm.run(nodes=2)[0] == 143 and slurm.read("orders") == "requeue 7\n"


def test_an_unfit_host_does_not_train(job, slurm):
    slurm.launch(job, 5).check_returncode()
    job.folder.write_text("not a folder")
    status, output = slurm.run()
    assert status == 1 and "not fit for the job: disk" in output
    assert not job.log.exists()


def test_a_dry_run_shows_what_is_asked_for(job, slurm):
    flags = ["--cpus=3", "--gpus=8", "--memory=64", "--grace=90", "--time=4:00:00", "--sbatch=--comment=a b"]
    script = slurm.launch(job, 5, "--dry-run", *flags).stdout
    wanted = ["--cpus-per-task=3", "--gpus-per-node=8", "--mem=64G", "--signal=TERM@90", "--time=4:00:00"]
    assert {*wanted, '"--comment=a b"', "--requeue", "--nodes=1"} <= set(directives(script))
    assert not slurm.read("script")


def test_a_missing_sbatch_is_named(job, tmp_path):
    command = [shutil.which("raddle"), "launch", "--slurm", *map(str, job.command(5)[1:])]
    result = subprocess.run(command, env={"PATH": str(tmp_path)}, capture_output=True, text=True)
    assert result.returncode == 1 and "cannot start sbatch" in result.stderr


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ([], "--slurm or --kubernetes"),
        (["--slurm", "--spare-nodes=1"], "needs --etcd"),
        (["--slurm", "--momentum=0.9"], "is for sgd"),
        (["--slurm", "--lr=fast"], "'fast'"),
        (["--slurm", "--sbatch=--no-requeue"], "--no-requeue would upset"),
        (["--slurm", "--sbatch=hetjob"], "--NAME=VALUE"),
        (["--slurm", "--partition=a\ntouch injected"], "line break"),
        (["--slurm", "--image=raddle"], "requires --kubernetes"),
        (KUBERNETES, "needs --image and --volume"),
        ([*KUBERNETES, "--volume=Claim"], "lower-case"),
        ([*KUBERNETES, "--volume=claim:relative"], "absolute path"),
        ([*KUBERNETES, "--volume=claim:/"], "cannot be mounted"),
        ([*KUBERNETES, "--volume=claim:/elsewhere"], "lost with its pod"),
    ],
)
def test_wrong_usage_is_refused_before_the_queue(job, slurm, flags, cause):
    result = attempt("launch", *job.command(5, *flags)[1:], env=slurm.environment)
    assert result.returncode == 2 and cause in result.stderr, result.stderr
    assert not result.stdout and not slurm.read("script")


def test_a_launched_job_needs_a_checkpoint_and_a_plan(job, slurm):
    result = attempt("launch", "--slurm", job.plan, "--data", job.data, "--steps=5", env=slurm.environment)
    assert result.returncode == 2 and "needs --checkpoint" in result.stderr
    job.plan = job.data
    assert slurm.launch(job, 5).returncode == 1 and not slurm.read("script")


def test_a_file_uri_must_be_on_the_volume_too(job):
    result = attempt("launch", *with_a_uri(job, *KUBERNETES, "--volume=claim:/elsewhere"))
    assert result.returncode == 2 and "lost with its pod" in result.stderr


def start_container(container, node="n1", secret=None):
    """Gives it its environment, and expands its arguments, as a kubelet does."""
    variables = {}
    for variable in container.get("env", []):
        source = variable["valueFrom"]
        variables[variable["name"]] = node if "fieldRef" in source else secret[source["secretKeyRef"]["key"]]

    def expand(match):
        return "$" if match[0] == "$$" else variables.get(match[1], match[0])

    command = container["command"] + [re.sub(r"\$\$|\$\((\w+)\)", expand, argument) for argument in container["args"]]
    return subprocess.Popen(command, cwd=container["workingDir"], env={"PATH": os.environ["PATH"]} | variables)


def test_the_pod_checks_the_host_and_trains_whatever_the_paths_hold(files, tmp_path):
    job = QuickJob(tmp_path / AWKWARD, *files)
    flags = [*KUBERNETES, f"--volume=shared:{tmp_path}", "--gpus=8", "--memory=64", "--grace=90"]
    raddle("launch", *job.command(5, "--shuffle")[1:], *flags, "-o", tmp_path / "job.json")
    pod = json.loads((tmp_path / "job.json").read_text())["spec"]["template"]["spec"]

    containers = pod["initContainers"] + pod["containers"]
    assert [container["args"][0] for container in containers] == ["doctor", "train"]
    for container in containers:
        assert container["resources"]["limits"] == {"memory": "64Gi", "nvidia.com/gpu": "8"}
        assert start_container(container).wait(120) == 0
    assert pod["terminationGracePeriodSeconds"] == 90
    assert_trained(job, 5, "--shuffle")
