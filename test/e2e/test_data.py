"""Parquet and Arrow data sets, mounts, tiers, and S3."""

import json
import os
import subprocess

import pyarrow
import pyarrow.ipc
import pyarrow.parquet
import pytest
import torch
from safetensors.torch import load_file

from harness import assert_close, assert_identical, attempt, export, raddle, refusal, save
from harness.jobs import LENGTH, Bigram, QuickJob, random_rows
from harness.s3 import BUCKET, running_s3
from harness.waiting import wait_until

ROWS = 53


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("RADDLE_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture(scope="module")
def plan(tmp_path_factory):
    return Bigram(dropout=0.1).translate(tmp_path_factory.mktemp("plan") / "m.plan", "adamw", "--parallel=dp=2")


@pytest.fixture(scope="module")
def s3():
    with running_s3() as server:
        yield server


def table_of(rows, integers=None):
    types = {torch.float32: pyarrow.float32(), torch.int64: integers or pyarrow.int64()}
    columns = {name: pyarrow.array(x.tolist(), pyarrow.list_(types[x.dtype])) for name, x in rows.items()}
    return pyarrow.table({"text": ["unused"] * len(rows["labels"]), **columns})


def write_parts(rows, folder):
    """Every format, in groups that batches straddle."""
    (folder / "b").mkdir(parents=True)
    table = table_of(rows)
    pyarrow.parquet.write_table(table_of(rows, pyarrow.uint8())[:20], folder / "a 1%.parquet", row_group_size=7)
    pyarrow.parquet.write_table(table[:0], folder / "a2.PARQUET")
    for name, start, part in [
        ("b/0.arrow", pyarrow.ipc.new_file, table[20:31]),
        ("c.arrow", pyarrow.ipc.new_stream, table[31:]),
    ]:
        with start(folder / name, table.schema) as writer:
            writer.write_table(part, max_chunksize=5)
    for ignored in ("_unfinished.parquet", "README.md"):
        (folder / ignored).write_text("notes")
    return folder


def mount(folder, **stores):
    (folder / "mounts.yaml").write_text(json.dumps({"mounts": {f"/{k}": list(map(str, v)) for k, v in stores.items()}}))
    return ["--mounts", folder / "mounts.yaml"]


@pytest.mark.parametrize("flags", [[], ["--shuffle"]])
def test_a_folder_of_parts_trains_and_resumes_as_safetensors_does(plan, flags, tmp_path):
    rows = random_rows(ROWS)
    expected = QuickJob(tmp_path / "flat", plan, save(rows, tmp_path / "rows")).train(30, *flags)
    job = QuickJob(tmp_path / "parts", plan, write_parts(rows, tmp_path / "data").as_uri())
    assert job.train(11, *flags).train(30).losses == expected.losses
    assert_identical(job.tensors(), expected.tensors())


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        (None, "row 9 of 'labels' is null"),
        ([1, None] + [1] * (LENGTH - 2), "row 9 of 'labels' has a null in it"),
        ([1] * (LENGTH + 1), f"row 9 of 'labels' has {LENGTH + 1} items, not {LENGTH}"),
        ([2**63] * LENGTH, f"row 9 of 'labels': the value {2**63} does not fit"),
    ],
)
def test_a_bad_row_is_named(plan, row, cause, tmp_path):
    rows = random_rows(12)
    labels = pyarrow.array(
        [*rows["labels"][:9].tolist(), row, *rows["labels"][10:].tolist()], pyarrow.list_(pyarrow.uint64())
    )
    table = table_of(rows).drop_columns("labels")
    pyarrow.parquet.write_table(table.append_column("labels", labels), tmp_path / "x.parquet", row_group_size=4)
    assert f"x.parquet: {cause}" in refusal(*QuickJob(tmp_path / "job", plan, tmp_path / "x.parquet").command(9))


def test_bad_files_and_names_are_refused(plan, tmp_path):
    def train(data, *flags):
        return refusal("train", plan, "--steps=1", "--data", data, *flags)

    path = tmp_path / "x.parquet"
    pyarrow.parquet.write_table(table_of(random_rows(9)).drop_columns("labels"), path)
    assert "the column 'labels' is missing; the file has 'text', 'input_ids'" in train(path)
    path.write_bytes(path.read_bytes()[:-9])
    assert "x.parquet: it is not a whole parquet or arrow file" in train(path)
    assert "--mounts" in train("raddle:///corpus")
    assert "the mounts are /other" in train("raddle:///corpus", *mount(tmp_path, other=[tmp_path]))
    assert "overlap" in train("raddle:///corpus", *mount(tmp_path, corpus=[tmp_path, tmp_path / "cold"]))
    (tmp_path / "mounts.yaml").write_text("\ufeffmount:\r\n  /corpus: [a]\r\n")
    assert "'mounts'" in train("raddle:///corpus", "--mounts", tmp_path / "mounts.yaml")
    ended = attempt("train", plan, "--steps=1", "--data", "s3://key:hun/ter2@bucket/x")
    assert "credentials" in ended.stderr and "ter2" not in ended.stderr


def test_tiering_follows_age_and_use_and_loses_nothing(tmp_path):
    hot, cold = tmp_path / "hot", tmp_path / "cold"
    flags = mount(tmp_path, corpus=["hot", cold.as_uri()])
    (hot / "deep").mkdir(parents=True)
    cold.mkdir()
    for name in ("old", "deep/used", "new", "half-moved", "clash"):
        (hot / name).write_text(name)
        os.utime(hot / name, None if name == "new" else (0, 0))
    (cold / "half-moved").write_text("half-moved")
    (cold / "clash").write_text("another")

    def in_hot():
        listed = json.loads(raddle("data", "ls", "raddle:///corpus", "--json", *flags))
        assert [entry["name"] for entry in listed] == ["clash", "deep/used", "half-moved", "new", "old"]
        return {entry["name"] for entry in listed if entry["location"].startswith(str(hot))}

    tier = ["data", "tier", "raddle:///corpus", *flags]
    assert len(json.loads(raddle(*tier, "--older-than=1d", "--dry-run", "--json"))) == 4 and len(in_hot()) == 5
    assert "hides another file" in refusal(*tier, "--older-than=1d")
    assert in_hot() == {"new", "clash"} and (cold / "clash").read_text() == "another"
    raddle("data", "cp", "raddle:///corpus/deep/used", f"{tmp_path}/", *flags)
    assert (tmp_path / "used").read_text() == "deep/used"
    (cold / "clash").unlink()
    raddle(*tier, "--unused-for=1h")
    assert in_hot() == {"new", "deep/used"}


def test_a_job_resumes_from_a_checkpoint_that_has_gone_cold(plan, tmp_path):
    data, flags = save(random_rows(ROWS), tmp_path / "rows"), mount(tmp_path, runs=["hot", "cold"])
    job = QuickJob(tmp_path / "job", plan, data)
    command = ["train", plan, "--data", data, "--checkpoint=raddle:///runs/a", "--log", job.log, "--keep=1", *flags]
    raddle(*command, "--steps=4")
    raddle("data", "tier", "raddle:///runs", "--older-than=0s", *flags)
    assert len(list(tmp_path.glob("cold/a/*/shard-*"))) == 2 and not list(tmp_path.glob("hot/a/*/shard-*"))
    raddle(*command, "--steps=8")
    assert job.logged("loss") == QuickJob(tmp_path / "local", plan, data).train(8).losses
    assert not list(tmp_path.glob("cold/a/*"))


def test_models_plans_inputs_and_outputs_are_in_s3(s3, tmp_path):
    module, x = torch.nn.Linear(5, 3), torch.randn(2, 5)
    raddle("data", "cp", export(module, [[x]], tmp_path), f"{BUCKET}/é m/")
    raddle("data", "cp", save({"input": x}, tmp_path / "in"), f"{BUCKET}/in")
    raddle("translate", f"{BUCKET}/é m/model.pt2", "-o", f"{BUCKET}/m.plan")
    raddle("run", f"{BUCKET}/m.plan", "-i", f"{BUCKET}/in", "-o", f"{BUCKET}/out")
    raddle("data", "cp", f"{BUCKET}/out", tmp_path / "out")
    assert_close(load_file(tmp_path / "out")["output"], module(x))
    assert "no such file" in refusal("inspect", f"{BUCKET}/other.plan")
    message = refusal("inspect", f"{BUCKET}/m.plan", env=os.environ | {"AWS_SECRET_ACCESS_KEY": "wrong-secret"})
    assert "m.plan" in message and "wrong-secret" not in message and s3.key not in message


def test_the_cache_is_bounded_checked_and_follows_versions(s3, plan, cache, tmp_path, monkeypatch):
    def losses(name, data):
        return QuickJob(tmp_path / name, plan, data).train(3, "--shuffle").losses

    for version in ("first", "second"):
        local = save(random_rows(40_000), tmp_path / "rows")
        raddle("data", "cp", local, f"{BUCKET}/rows")
        raddle("data", "warm", f"{BUCKET}/rows")
        assert losses(version, f"{BUCKET}/rows") == losses(f"{version}-local", local)
    for block in (cache / "raddle-blocks").iterdir():
        block.write_bytes(bytes(block.stat().st_size))
    assert losses("damaged", f"{BUCKET}/rows") == losses("second-local", local)

    monkeypatch.setenv("RADDLE_CACHE_MIB", "12")
    (tmp_path / "large").write_bytes(os.urandom(40 << 20))
    raddle("data", "cp", tmp_path / "large", f"{BUCKET}/large")
    raddle("data", "warm", f"{BUCKET}/large")
    assert 0 < sum(block.stat().st_size for block in (cache / "raddle-blocks").iterdir()) <= 12 << 20

    monkeypatch.setenv("RADDLE_CACHE_MIB", str(1 << 32))
    raddle("data", "warm", f"{BUCKET}/large")
    assert sum(block.stat().st_size for block in (cache / "raddle-blocks").iterdir()) >= 40 << 20

    monkeypatch.setenv("RADDLE_STORE_TIMEOUT", "5m")
    assert "a number of seconds" in refusal("data", "ls", f"{BUCKET}/large")


def test_a_job_outlasts_a_restart_of_s3_and_the_tiering_of_its_data(s3, plan, tmp_path, monkeypatch):
    # With no room in the cache, every epoch reads the stores again.
    monkeypatch.setenv("RADDLE_CACHE_MIB", "0")
    monkeypatch.setenv("RADDLE_CACHE_MEMORY_MIB", "0")
    rows, steps = random_rows(ROWS), 40
    expected = QuickJob(tmp_path / "local", plan, save(rows, tmp_path / "rows")).train(steps)
    flags = mount(tmp_path, corpus=[f"{BUCKET}/hot", f"{BUCKET}/cold", tmp_path / "frozen"])
    raddle("data", "cp", write_parts(rows, tmp_path / "data"), "raddle:///corpus", *flags)

    job = QuickJob(tmp_path / "job", plan, "raddle:///corpus")
    command = ["train", plan, "--data", job.data, "--checkpoint", f"{BUCKET}/run", "--log", job.log, *flags]
    command += ["--threads=1", "--checkpoint-every=5", "--keep=2", "--snapshot-every=0"]
    with subprocess.Popen(
        ["raddle", *map(str, command), f"--steps={steps}"], stderr=subprocess.PIPE, text=True
    ) as process:
        try:
            wait_until(lambda: process.poll() is not None or job.events("checkpoint"))
            s3.kill()
            assert len(job.losses) < steps
            # With its store down, the job cannot end before this.
            for worker in job.events("worker")[:2]:
                os.kill(worker["pid"], 9)
            s3.start()
            for _ in range(2):
                raddle("data", "tier", "raddle:///corpus", "--older-than=0s", *flags)
            assert process.wait(300) == 0, process.stderr.read()
        finally:
            process.kill()
    assert job.losses == expected.losses and job.logged("level", "recovered")[-1] == "checkpoint"
    assert (tmp_path / "frozen/c.arrow").exists()
    raddle("checkpoint", "export", f"{BUCKET}/run", "-o", tmp_path / "weights")
    assert_identical([x for _, x in sorted(load_file(tmp_path / "weights").items())], expected.tensors())
    assert s3.secret not in job.log.read_text()

    # A save with no marker never committed, and a damaged one is passed over.
    saved = json.loads(raddle("checkpoint", "verify", f"{BUCKET}/run", "--json"))
    assert [entry["step"] for entry in saved] == [35, 40]
    raddle("data", "cp", saved[1]["path"], f"{BUCKET}/run/save-unfinished")
    raddle("data", "cp", tmp_path / "rows", f"{saved[1]['path']}/manifest.json")
    assert "using step 35 instead" in attempt(*command, f"--steps={steps}").stderr
    assert job.losses == expected.losses and "unfinished" not in raddle("data", "ls", f"{BUCKET}/run")
