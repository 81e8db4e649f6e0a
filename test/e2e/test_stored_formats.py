"""What a release has stored opens in every later one. Once a version is released, its folder must never change.

`./dev exec python test/e2e/test_stored_formats.py VERSION` writes the folder of a new version.
"""

import contextlib
import json
import platform
import shutil
import sys
import tempfile
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

from harness import Plan, assert_close, export, raddle, refusal, save, translate
from harness.training import Job

STORED = Path(__file__).with_name("stored")
SAVED_STEP, LAST_STEP, RATE = 2, 4, 0.01

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="the stored plans hold code for x86-64")


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = torch.nn.Linear(5, 6), torch.nn.Linear(6, 1)

    def forward(self, x):
        return {"loss": self.second(self.first(x).tanh()).square().mean()}


def train(folder, job, steps):
    files = ["--data", folder / "rows.safetensors", "--checkpoint", job.folder, "--log", job.log]
    raddle("train", folder / "train.plan", *files, "--steps", steps, "--lr", RATE)


def record(folder, steps):
    with contextlib.chdir(folder):  # The database keeps the plan's path.
        raddle("train", "train.plan", "--data", "rows.safetensors", "--steps", steps, "--jobs", "jobs.db")


@pytest.fixture(params=["version-1"])
def stored(request, tmp_path):
    return shutil.copytree(STORED / request.param, tmp_path / "stored")


def test_a_plan_runs(stored):
    raddle("inspect", stored / "infer.plan", "--verify")
    (loss,) = Plan(stored / "infer.plan").run(load_file(stored / "rows.safetensors"))
    assert_close(loss, load_file(stored / "expected.safetensors")["losses"][0])


def test_a_checkpoint_resumes_with_its_optimizer(stored):
    raddle("checkpoint", "verify", stored / "run")
    job, expected = Job(stored / "run"), load_file(stored / "expected.safetensors")
    train(stored, job, LAST_STEP)
    assert_close(torch.tensor(job.losses), expected.pop("losses")[SAVED_STEP:])
    assert_close([job.weights[name] for name in expected], list(expected.values()))


def test_a_job_database_takes_more_jobs(stored):
    record(stored, LAST_STEP)
    jobs = json.loads(raddle("jobs", "--jobs", stored / "jobs.db", "--json"))
    assert sorted((job["last_step"], job["state"]) for job in jobs) == [
        (SAVED_STEP, "finished"),
        (LAST_STEP, "finished"),
    ]


def test_a_newer_plan_is_refused_by_name(stored):
    contents = bytearray((stored / "infer.plan").read_bytes())
    contents[8] = 99
    (stored / "infer.plan").write_bytes(contents)
    assert "format version 99" in refusal("inspect", stored / "infer.plan")


def store(folder):
    """The expected values are PyTorch's."""
    torch.manual_seed(0)
    module, rows = Model(), {"x": torch.randn(4, 5)}
    folder.mkdir(parents=True)
    save(rows, folder / "rows.safetensors")
    with tempfile.TemporaryDirectory() as scratch:
        model = export(module, [rows, {"x": torch.ones(3, 5)}], Path(scratch))
        translate(model, folder / "infer.plan", "--cpu=x86-64")
        translate(
            model, folder / "train.plan", "--cpu=x86-64", "--mode=train", "--shape=x=4x5", "--parallel=dp=2,zero=1"
        )
    job = Job(folder / "run")
    train(folder, job, SAVED_STEP)
    record(folder, SAVED_STEP)
    job.log.unlink()
    (job.folder / ".lock").unlink()
    optimizer, losses = torch.optim.AdamW(module.parameters(), lr=RATE), []
    for _ in range(LAST_STEP):
        optimizer.zero_grad()
        losses.append(module(**rows)["loss"])
        losses[-1].backward()
        optimizer.step()
    save({"losses": torch.stack(losses), **module.state_dict()}, folder / "expected.safetensors")


if __name__ == "__main__":
    store(STORED / f"version-{sys.argv[1]}")
