"""`raddle doctor`: its checks before a job, and the cluster file that it measures."""

import json
import os
import re
import resource

import pytest

from harness import raddle, refusal, save
from harness.command import attempt
from harness.cuda import needs_device
from harness.etcd import reserved_port, running_etcd
from harness.jobs import Bigram, QuickJob, random_rows
from harness.transformer_graph import Transformer

GPT = Transformer(layers=2, hidden=64, heads=4, kv_heads=4, ffn=256, gated_mlp=False, vocab=131)


def examine(*flags, **options):
    """Each check as its status, detail and remedy in one text, by its name."""
    result = attempt("doctor", "--json", *flags, **options)
    report, found = json.loads(result.stdout), {}
    for check in report["checks"]:
        assert (check["status"] == "ok") == (check["remedy"] is None)
        found[check["name"]] = found.get(check["name"], "") + "{status}: {detail}; {remedy}\n".format(**check)
    is_fit = all(check["status"] != "failure" for check in report["checks"])
    assert (report["ok"], result.returncode) == (is_fit, 0 if is_fit else 1), result.stderr
    return found


@pytest.fixture(scope="module")
def plan(tmp_path_factory):
    return Bigram().translate(tmp_path_factory.mktemp("doctor") / "plan", "adamw", "--parallel=dp=2")


def test_it_describes_the_machine():
    found = {name: detail for _, name, detail in (line.split(maxsplit=2) for line in raddle("doctor").splitlines())}
    assert 1 <= int(re.search(r"(\d+) usable core", found["cpu"])[1]) <= len(os.sched_getaffinity(0))
    assert os.access(found["compiler"], os.X_OK) and os.access(found["worker"], os.X_OK)
    assert re.match(r"[\d.]+ [MGT]iB", found["memory"])
    assert {"driver", "nccl", "cublaslt", "cudnn"} <= found.keys() or "without CUDA" in found["driver"]


def test_it_tries_the_links_between_workers(plan):
    assert examine(plan)["collective"].startswith("ok: 2 workers summed correctly")
    assert examine(plan, env=os.environ | {"UCX_TLS": "self"})["collective"].startswith("failure")


def test_it_refuses_a_damaged_plan_and_one_for_another_processor(plan, tmp_path):
    (tmp_path / "short").write_bytes(plan.read_bytes()[:100])
    assert examine(tmp_path / "short")["plan"].startswith("failure")
    other = "neoverse-v1" if os.uname().machine == "x86_64" else "x86-64-v3"
    assert examine(Bigram().translate(tmp_path / "other", "sgd", f"--cpu={other}"))["cpu"].startswith("failure")


def test_it_finds_a_plan_too_large_for_the_memory_and_the_disk(tmp_path):
    huge = Transformer(layers=2, hidden=2**20, heads=4, kv_heads=4, ffn=2**22, gated_mlp=False, vocab=131)
    raddle("translate", huge.write(tmp_path / "huge.onnx"), *huge.training_flags(1, 8), "-o", tmp_path / "plan")
    found = examine(tmp_path / "plan", "--checkpoint", tmp_path / "run")
    assert found["memory"].startswith("failure") and re.match("failure.*lower --keep", found["disk"])


def test_it_checks_the_checkpoint_folder_and_leaves_it_as_it_was(plan, tmp_path):
    job = QuickJob(tmp_path / "job", plan, save(random_rows(8), tmp_path / "rows")).train(2)
    before = sorted(tmp_path.rglob("*"))
    assert examine(plan, "--checkpoint", job.folder)["checkpoint"].startswith("ok: step 2")
    assert "is writable" in examine(plan, "--checkpoint", tmp_path / "new" / "run")["disk"]
    assert examine(plan, "--checkpoint", job.data / "run")["disk"].startswith("failure: cannot write")
    assert sorted(tmp_path.rglob("*")) == before

    other = Bigram(width=16).translate(tmp_path / "other", "adamw")
    assert examine(other, "--checkpoint", job.folder)["checkpoint"].startswith("failure")


def test_it_warns_of_too_few_descriptors(plan):
    found = examine(plan, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (60, 60)))
    assert re.match("warning.*ulimit -n", found["descriptors"])


@needs_device
def test_it_tries_each_gpu_and_nccl_on_the_emulator(tmp_path):
    plan = Bigram().translate(tmp_path / "plan", "sgd", "--parallel=dp=2", "--target=cuda-emulated")
    found = examine(plan)
    assert len(re.findall(r"^ok: GPU \d.*--target cuda:sm_\d+.*computes correctly", found["gpu"], re.MULTILINE)) == 2
    assert found["collective"].startswith("ok: 2 GPUs summed correctly")

    one_gpu = os.environ | {"RADDLE_EMULATOR_DEVICES": "1"}
    assert re.match("failure.*needs 2", examine(plan, env=one_gpu)["driver"])
    assert examine(plan, "--nodes=2", env=one_gpu)["driver"].startswith("ok")
    assert examine(plan, env=os.environ | {"RADDLE_EMULATOR_MEMORY_BYTES": "1000"})["gpu"].startswith("failure")


def test_it_finds_a_plan_for_gpus_in_a_mount(tmp_path):
    Bigram().translate(tmp_path / "plan", "sgd", "--target=cuda-emulated")
    (tmp_path / "mounts.yaml").write_text(f"mounts: {{/plans: ['{tmp_path}']}}")
    environment = os.environ | {"RADDLE_CACHE": str(tmp_path / "cache")}
    found = examine("raddle:///plans/plan", "--mounts", tmp_path / "mounts.yaml", env=environment)
    assert found["plan"].startswith("ok") and found["gpu"].startswith("ok")


def test_it_tries_each_member_of_etcd_and_writes_nothing(plan):
    with running_etcd() as etcd, reserved_port() as closed:

        def check(*flags, **variables):
            return examine(plan, *etcd.flags, "--job=a", *flags, env=etcd.environment | variables)

        assert check()["etcd"].startswith("ok") and not etcd.control("get", "--prefix", "/").stdout
        assert re.match("ok.*\nwarning", check(f"--etcd=https://127.0.0.1:{closed}")["etcd"])
        found = check(RADDLE_ETCD_PASSWORD="wrong", RADDLE_JOB_TOKEN="")
        assert re.match("failure.*RADDLE_ETCD_PASSWORD", found["etcd"]) and found["token"].startswith("failure")
        etcd.control("role", "grant-permission", "jobs", "--prefix", "read", "/raddle/")
        assert re.match("failure.*readwrite", check()["etcd"])
        etcd.kill()
        assert check()["etcd"].startswith("failure")


def test_a_calibrated_file_describes_a_cluster(tmp_path):
    cluster, scratch = tmp_path / "here.yaml", tmp_path / "scratch"
    scratch.mkdir()
    flags = ["--devices=2", "--threads=1", "--seconds=0", "-o", cluster]
    result = attempt("doctor", "--calibrate", *flags, env=os.environ | {"TMPDIR": str(scratch)})
    assert result.returncode == 0, result.stderr
    assert not any(scratch.iterdir())

    model = [GPT.write(tmp_path / "gpt.onnx"), *GPT.training_flags(4, 32), "--parallel=tp=2", "--json"]
    measured, preset = (json.loads(raddle("plan", *model, "--cluster", name)) for name in (cluster, "cpu:2"))
    assert measured["cluster"] == "cpu:2"
    for part in ("compute", "communication", "optimizer"):
        assert 0 < measured["seconds"][part] != preset["seconds"][part]


def test_a_failed_calibration_keeps_the_old_file(tmp_path):
    cluster = tmp_path / "here.yaml"
    cluster.write_text("earlier")
    assert "abacus" in refusal("doctor", "--calibrate", "--cpu=abacus", "-o", cluster)
    assert cluster.read_text() == "earlier"
    assert attempt("doctor", "-o", cluster).returncode == 2
