"""Whatever happens to a job or to its files, it resumes from a whole checkpoint or says why it cannot."""

import os
import random
import resource
import shutil
import signal
import subprocess
import time
from statistics import median

import pytest

from harness import assert_identical, attempt, refusal, save
from harness.jobs import Bigram, QuickJob, is_running, random_rows
from harness.waiting import DEADLINE_SECONDS, wait_until

LAYOUTS = {"one": "dp=1", "sharded": "dp=2,zero=1"}
SETTINGS = ["--lr", 0.01, "--shuffle", "--seed", 3]


@pytest.fixture(scope="module")
def plans(tmp_path_factory):
    folder, model = tmp_path_factory.mktemp("plans"), Bigram(width=2048, dropout=0.2)
    return {name: model.translate(folder / name, "adamw", "--parallel", layout) for name, layout in LAYOUTS.items()}


@pytest.fixture
def data(tmp_path):
    return save(random_rows(21), tmp_path / "rows.safetensors")


@pytest.fixture
def job(plans, data, tmp_path):
    """It has saved steps 2 and 4."""
    return QuickJob(tmp_path / "job", plans["sharded"], data).train(4, "--checkpoint-every", 2, *SETTINGS)


def assert_ends_undisturbed(job, steps):
    calm = QuickJob(job.folder.with_name("calm"), job.plan, job.data).train(steps, *SETTINGS)
    job.train(steps, *SETTINGS)
    assert_identical(job.tensors(), calm.tensors())
    # A step that was redone had the same loss each time.
    assert set(zip(job.logged("step"), job.logged("loss"), strict=True)) == set(enumerate(calm.logged("loss"), 1))


def files_of(folder):
    return {path: path.read_bytes() for path in folder.glob("step-*/*")}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_fifty_kills_around_saves_change_nothing(layout, plans, data, tmp_path):
    job, chance, newest, unfinished = QuickJob(tmp_path / "job", plans[layout], data), random.Random(0), 4, 0
    flags = ["--checkpoint-every", 1, "--keep", 2, *SETTINGS]
    save_seconds = median(job.train(newest, *flags).logged("seconds", "checkpoint"))
    for _ in range(50):
        known_workers, known_steps = len(job.events("worker")), len(job.events("step"))
        with job.running(*flags) as process:
            workers = job.logged("pid", "worker")[known_workers:]
            time.sleep(chance.uniform(0, 3 * save_seconds))
            process.kill()
            _, message = process.communicate(timeout=DEADLINE_SECONDS)
        wait_until(lambda pids=workers: not any(map(is_running, pids)))
        assert "damaged" not in message
        assert job.logged("step")[known_steps] == newest + 1
        unfinished += any(job.folder.glob(".staging-*"))
        newest = job.saved_steps()[-1]
        assert newest >= job.logged("step", "checkpoint")[-1]

    assert unfinished > 0, "no kill fell within a save"
    assert_ends_undisturbed(job, job.logged("step")[-1] + 3)
    assert not any(job.folder.glob(".*-*"))


def test_every_due_save_is_made_and_the_newest_are_kept(job):
    job.train(24, "--checkpoint-every", 1, "--keep", 2, *SETTINGS)
    assert job.logged("step", "checkpoint") == [2, *range(4, 25)]
    assert job.saved_steps() == [23, 24]


def test_a_file_size_limit_is_named_and_loses_nothing(job):
    before = files_of(job.folder)
    room = max(map(len, before.values())) // 2
    message = refusal(
        *job.command(8, "--checkpoint-every", 1, "--keep", 1, *SETTINGS),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (room, room)),
    )
    assert "cannot save step 5" in message and "file size limit" in message
    assert files_of(job.folder) == before and not any(job.folder.glob(".*-*"))
    assert_ends_undisturbed(job, 8)


def test_a_full_disk_is_named_and_loses_nothing(job, tmp_path):
    before, disk = files_of(job.folder), tmp_path / "disk"
    disk.mkdir()
    room = sum(map(len, before.values())) * 5 // 4  # For half a save more.
    private = ["unshare", "--map-root-user", "--mount", "sh", "-c"]
    mount = f"mount -t tmpfs -o size={room} none disk"
    if not shutil.which("unshare") or subprocess.run([*private, mount], cwd=tmp_path).returncode != 0:
        pytest.skip("this user cannot mount a small file system")

    command = QuickJob(disk / "job", job.plan, job.data).command(8, "--checkpoint-every", 1, "--keep", 1, *SETTINGS)
    script = f'{mount} && mv job disk && raddle "$@"; status=$?; mv disk/job .; exit $status'
    result = subprocess.run([*private, script, "sh", *map(str, command)], cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 1 and "disk is full" in result.stderr
    assert files_of(job.folder) == before and not any(job.folder.glob(".*-*"))
    assert_ends_undisturbed(job, 8)


def flip_a_bit(path):
    content = bytearray(path.read_bytes())
    content[-100] ^= 1
    path.write_bytes(content)


@pytest.mark.parametrize("damage, cause", [(os.remove, "missing"), (flip_a_bit, "checksum")])
def test_a_damaged_shard_is_named_and_the_save_before_is_used(damage, cause, job):
    shard = sorted(job.folder.glob("step-*/shard-*"))[-1]
    damage(shard)
    result = attempt(*job.command(6, *SETTINGS))
    assert result.returncode == 0 and shard.name in result.stderr and cause in result.stderr
    assert job.logged("step") == [1, 2, 3, 4, 3, 4, 5, 6]
    assert_ends_undisturbed(job, 6)


def test_with_every_checkpoint_damaged_the_job_does_not_start_afresh(job):
    for shard in job.folder.glob("step-*/shard-00000*"):
        flip_a_bit(shard)
    assert "checksum" in refusal(*job.command(6, *SETTINGS))
    assert job.logged("step") == [1, 2, 3, 4]


def test_another_models_checkpoint_is_refused(job, tmp_path):
    before = files_of(job.folder)
    other = QuickJob(job.folder, Bigram().translate(tmp_path / "other.plan", "adamw"), job.data)
    message = refusal(*other.command(6, *SETTINGS))
    assert "another model" in message and "weight" in message
    assert files_of(job.folder) == before


def test_two_jobs_cannot_write_one_folder(job):
    with job.running(*SETTINGS) as first:
        assert str(first.pid) in refusal(*job.command(6, *SETTINGS))
        first.terminate()
        assert first.wait(DEADLINE_SECONDS) == 128 + signal.SIGTERM
    assert_ends_undisturbed(job, job.saved_steps()[-1] + 1)
