"""`--min-devices`: layouts for fewer devices, in the same plan."""

import ctypes
import json
import runpy
import struct
import subprocess
from dataclasses import replace
from pathlib import Path

import pytest
import torch

from harness import Plan, assert_close, attempt, export, raddle, refusal, save
from harness.jobs import Bigram, QuickJob, random_rows
from harness.training import Training

SCHEMA = Path(__file__).parents[2] / "runtime/format/Plan.proto"
FOOTER = struct.Struct("<QQQ8s")
WIDTH, ROWS, STEPS = 24, 5, 4


class Regression(torch.nn.Module):
    def __init__(self, width=WIDTH, layers=2):
        super().__init__()
        self.layers = torch.nn.ModuleList(
            torch.nn.Sequential(torch.nn.Linear(width, 2 * width), torch.nn.Tanh(), torch.nn.Linear(2 * width, width))
            for _ in range(layers)
        )

    def forward(self, x):
        for layer in self.layers:
            x = x + layer(x)
        return x.square().mean()


@pytest.fixture(scope="session")
def layouts_of(tmp_path_factory):
    """Makes a plan of each of a plan's smaller layouts, so that it can train without a fault."""
    folder = tmp_path_factory.mktemp("schema")
    subprocess.run(["protoc", f"-I{SCHEMA.parent}", f"--python_out={folder}", SCHEMA], check=True)
    manifest_type = runpy.run_path(folder / "Plan_pb2.py")["Manifest"]
    checksum = ctypes.CDLL("libxxhash.so").XXH3_64bits
    checksum.argtypes, checksum.restype = [ctypes.c_char_p, ctypes.c_size_t], ctypes.c_uint64

    def split(path):
        whole = path.read_bytes()
        offset, size, _, magic = FOOTER.unpack(whole[-FOOTER.size :])
        main, plans = manifest_type.FromString(whole[offset : offset + size]), []
        for index, layout in enumerate(main.smaller_layouts):
            layout.blobs.extend(main.blobs)
            encoded = layout.SerializeToString()
            footer = FOOTER.pack(offset, len(encoded), checksum(encoded, len(encoded)), magic)
            plans.append(Plan(path.with_suffix(f".{index}.plan")))
            plans[-1].path.write_bytes(whole[:offset] + encoded + footer)
        return plans

    return split


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    """The arguments for a model with no weights, whose AdamW state fills 64 GiB."""
    with torch.device("meta"):
        model = export(Regression(8192, 16), [{"x": torch.empty(48, 8192)}], tmp_path_factory.mktemp("large"))
    return [model, "--mode=train"]


def by_devices(report, field="parallel"):
    return {layout["devices"]: layout[field] for layout in report["smaller_layouts"]}


def test_every_layout_trains_as_pytorch_does(tmp_path, layouts_of):
    training = Training(Regression(), [{"x": torch.randn(ROWS, WIDTH)} for _ in range(STEPS)], tmp_path)
    plan = training.translate("--parallel=dp=2,tp=2,zero=1", "--min-devices=1")
    assert list(by_devices(plan.info)) == [2, 1]
    assert by_devices(plan.info)[2].items() >= {"dp": 1, "tp": 2}.items()
    assert "or devices   2 (tp=2)\nor devices   1\n" in raddle("inspect", plan.path, "--verify")
    for layout in layouts_of(plan.path):
        training.assert_matches_pytorch(training.train(layout, STEPS, name=f"on{layout.info['devices']}"), STEPS)


def test_a_job_with_dropout_moves_from_layout_to_layout(tmp_path, layouts_of):
    plan = Bigram(dropout=0.5).translate(tmp_path / "m.plan", "adamw", "--parallel=dp=4,zero=1", "--min-devices=1")
    layouts = layouts_of(plan)
    assert [layout.info["parallel"]["dp"] for layout in layouts] == [3, 2, 1]
    steady = QuickJob(tmp_path / "steady", plan, save(random_rows(16), tmp_path / "rows.safetensors"))
    steady.train(8, "--lr=0.01")
    moving = replace(steady, folder=tmp_path / "moving")
    for turn, path in enumerate([plan, *(layout.path for layout in layouts)], start=1):
        replace(moving, plan=path).train(2 * turn, "--lr=0.01")
    assert_close(torch.tensor(moving.losses), torch.tensor(steady.losses))
    assert_close(moving.tensors(), steady.tensors())


def test_weights_are_stored_once_and_the_file_is_reproducible(tmp_path):
    model, flags = Bigram(width=8192), ["sgd", "--devices=2", "--freeze=embedding.*"]
    alone = model.translate(tmp_path / "alone.plan", *flags)
    both, again = (model.translate(tmp_path / name, *flags, "--min-devices=1") for name in ("both", "again"))
    assert 0 < both.stat().st_size - alone.stat().st_size < model.head.weight.nbytes / 4
    assert both.read_bytes() == again.read_bytes()
    assert model.translate(tmp_path / "same", *flags, "--min-devices=2").read_bytes() == alone.read_bytes()


@pytest.mark.parametrize("given_to", ["translate", "train"])
def test_weights_may_come_from_a_file(given_to, tmp_path, layouts_of):
    module, batches = Regression(), [{"x": torch.randn(ROWS, WIDTH)}]
    with torch.device("meta"):
        model = export(Regression(), [{"x": torch.empty(ROWS, WIDTH)}], tmp_path)
    flags = {"translate": [], "train": [], given_to: ["--weights", save(module.state_dict(), tmp_path / "w")]}
    training = Training(module, batches, tmp_path, model=model)
    (layout,) = layouts_of(training.translate("--parallel=pp=2", "--min-devices=1", *flags["translate"]).path)
    assert layout.info["weightless"] == (given_to == "train")
    training.assert_matches_pytorch(training.train(layout, 2, *flags["train"]), 2)


def test_the_summary_lists_the_layouts_that_the_planner_does(tmp_path):
    model = export(Regression(), [{"x": torch.randn(ROWS, WIDTH)}], tmp_path)
    flags = ["--mode=train", "--parallel=tp=2,pp=2,microbatches=2", "--min-devices=2"]
    result = attempt("translate", model, "-o", tmp_path / "m.plan", *flags)
    assert "it can go on with 2 devices, tp=2,microbatches=2" in result.stderr
    assert "--parallel pp=2 cannot hold on 2 devices" in result.stderr
    planned = json.loads(raddle("plan", model, *flags, "--json"))
    assert by_devices(planned) == by_devices(Plan(tmp_path / "m.plan").info)
    assert "Smaller layouts" in raddle("plan", model, *flags)


def test_a_large_job_gets_a_few_layouts_that_fit_and_are_ever_slower(large):
    report = json.loads(raddle("plan", *large, "--cluster=h100:16", "--min-devices=2", "--json"))
    seconds = by_devices(report, "step_seconds")
    assert 2 <= len(seconds) <= 8 and min(seconds) == 2
    assert list(seconds) == sorted(seconds, reverse=True) == sorted(seconds, key=seconds.get)
    assert max(by_devices(report, "peak_bytes_per_device").values()) < 80 * 2**30


def test_too_few_devices_for_the_model_are_refused(large, tmp_path):
    message = refusal("translate", *large, "-o", tmp_path / "m.plan", "--cluster=a100-40:4", "--min-devices=1")
    assert "no layout for --min-devices 1" in message and "gib more than its" in message
    assert not (tmp_path / "m.plan").exists()


def test_a_pin_gives_way_where_it_does_not_fit(large):
    flags = ["--cluster=a100-40:8", "--parallel=tp=1,pp=1,zero=2", "--min-devices=2", "--json"]
    result = attempt("plan", *large, *flags)
    assert result.returncode == 0, result.stderr
    assert "--parallel pp=1 cannot hold on 2 devices" in result.stderr
    assert by_devices(json.loads(result.stdout))[2]["pp"] == 2


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        (["--min-devices=1"], "--min-devices needs --mode train"),
        (["--mode=generate", "--min-devices=1"], "--min-devices needs --mode train"),
        (["--mode=train", "--min-devices=0"], "from 1 to the plan's devices, 2"),
        (["--mode=train", "--min-devices=3"], "from 1 to the plan's devices, 2"),
        (["--mode=train", "--min-devices=1", "--emit=fuse"], "excludes"),
    ],
)
def test_wrong_usage(flags, complaint, large, tmp_path):
    result = attempt("translate", large[0], "-o", tmp_path / "m.plan", "--devices=2", *flags)
    assert result.returncode == 2 and complaint in result.stderr
