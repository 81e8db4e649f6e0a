"""Signatures, metrics, accounting, and the policies for clocks. No test reaches a real sensor or clock."""

import json
import os
import shutil
import sqlite3
from pathlib import Path

import pytest
import yaml
from prometheus_client.parser import text_string_to_metric_families

from harness import raddle, refusal, save
from harness.cuda import needs_device
from harness.jobs import BATCH, LENGTH, VOCABULARY, Bigram, QuickJob, random_rows
from harness.waiting import wait_until

LIMIT = "devices/system/cpu/cpufreq/policy0/scaling_max_freq"


@pytest.fixture(autouse=True)
def sysfs(tmp_path, monkeypatch):
    monkeypatch.setenv("RADDLE_SYSFS", str(tmp_path / "sys"))
    (tmp_path / "sys" / LIMIT).parent.mkdir(parents=True)
    (tmp_path / "sys" / LIMIT).write_text("3000000\n")
    return tmp_path / "sys"


@pytest.fixture(scope="module")
def plan(tmp_path_factory):
    return Bigram().translate(tmp_path_factory.mktemp("plan") / "m.plan", "sgd", "--parallel=dp=2")


@pytest.fixture
def job(plan, tmp_path):
    return QuickJob(tmp_path / "job", plan, save(random_rows(20), tmp_path / "rows"))


def read_lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def test_each_step_of_each_rank_is_signed_and_the_job_is_accounted_for(job, sysfs, tmp_path):
    files = [f"--{name}={tmp_path / name}" for name in ("signatures", "metrics", "jobs")]
    job.train(300, *files, "--energy-price=3.6e6")
    signed = read_lines(tmp_path / "signatures")
    assert sorted((each["rank"], each["step"]) for each in signed) == [(r, s) for r in (0, 1) for s in range(1, 301)]
    products = 3 * 2 * BATCH // 2 * LENGTH * 32 * VOCABULARY
    for each in signed:
        assert each["watts_are_estimated"] and 2 <= each["watts"] <= 10 and each["celsius"] is None
        assert products <= each["flops_per_second"] * each["seconds"] <= 3 * products
        assert each["communication_seconds"] + each["data_seconds"] <= each["seconds"] and each["bytes_per_second"] > 0

    [record] = json.loads(raddle("jobs", files[2], "--json"))
    joules = pytest.approx(sum(each["watts"] * each["seconds"] for each in signed))
    assert (record["state"], record["last_step"], record["faults"]) == ("finished", 300, 0)
    assert record["joules"] == record["estimated_joules"] == joules and record["cost"] == joules
    assert record["goodput"] * record["seconds"] == pytest.approx(sum(job.logged("seconds")))
    assert "~ is an estimate" in raddle("jobs", files[2])
    assert (sysfs / LIMIT).read_text() == "3000000\n"

    text = (tmp_path / "metrics").read_text()
    samples = {each.name: each for family in text_string_to_metric_families(text) for each in family.samples}
    assert samples["raddle_energy_joules_total"].value == joules and "raddle_rank_power_watts" not in samples
    [group] = yaml.safe_load((Path(__file__).parents[2] / "examples/alerts.yaml").read_text())["groups"]
    used = {word.strip("(),") for rule in group["rules"] for word in rule["expr"].split() if "raddle_" in word}
    assert {name for name in used if f"# TYPE {name} " not in text} == {"raddle_power_cap_watts"}


def test_a_database_of_another_kind_or_version_is_left_alone(job, tmp_path):
    path = tmp_path / "jobs.db"
    job.train(1, "--jobs", path)
    for pragma, cause in [("user_version = 2", "version 2"), ("application_id = 7", "not a job database")]:
        sqlite3.connect(path).execute(f"PRAGMA {pragma}").connection.close()
        before = path.read_bytes()
        assert cause in refusal(*job.command(2, "--jobs", path)) and path.read_bytes() == before


def test_clocks_are_restored_after_a_worker_or_the_whole_job_is_killed(job, sysfs, tmp_path):
    def limit():
        return (sysfs / LIMIT).read_text()

    with job.running("--energy-policy=min-time", "--jobs", tmp_path / "jobs") as process:
        wait_until(lambda: limit() not in ("3000000\n", ""))
        os.kill(job.events("worker")[0]["pid"], 9)
        wait_until(lambda: job.events("recovered"))
        process.terminate()
        process.wait()
    assert limit() == "3000000\n"
    with job.running("--energy-policy=min-time") as process:
        wait_until(lambda: limit() not in ("3000000\n", ""))
        process.kill()
    wait_until(lambda: limit() == "3000000\n")
    [record] = json.loads(raddle("jobs", "--jobs", tmp_path / "jobs", "--json"))
    assert (record["state"], record["faults"]) == ("stopped", 1)


def test_a_cap_with_no_sensor_is_refused(job):
    assert "cannot keep --power-cap: no energy counter" in refusal(*job.command(5, "--power-cap=100"))


@needs_device
def test_a_gpu_plan_has_its_clocks_set_and_reset(tmp_path, monkeypatch):
    monkeypatch.setenv("RADDLE_NVML", str(Path(shutil.which("raddle")).parents[1] / "lib/libRaddleFakeNvml.so"))
    monkeypatch.setenv("FAKE_NVML", str(tmp_path))
    (tmp_path / "millijoules").write_text("0")
    plan = Bigram().translate(
        tmp_path / "m.plan",
        "sgd",
        "--cluster=a100-80:1",
        "--target=cuda-emulated",
        "--objective=energy",
        "--max-slowdown=10",
    )
    job = QuickJob(tmp_path / "job", plan, save(random_rows(20), tmp_path / "rows"))
    job.train(3, "--signatures", tmp_path / "signed")
    assert not (tmp_path / "calls").exists()
    assert {each["celsius"] for each in read_lines(tmp_path / "signed")} == {61}
    job.train(6, "--energy-policy=min-energy")
    *locks, last = (tmp_path / "calls").read_text().splitlines()
    assert 1100 < int(locks[0].removeprefix("lock ")) < 1300 and last == "reset"
