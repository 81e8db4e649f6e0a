"""`raddle bench --profile` counts each kernel's work, and accounts for the time."""

import json

import pytest
import torch
from torch import nn

from harness import export, raddle, refusal, save, translate
from harness.cuda import needs_device

VOCABULARY, WIDTH, HIDDEN, TOKENS = 5000, 48, 80, 37


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("profile")
    layers = nn.Embedding(VOCABULARY, WIDTH), nn.Linear(WIDTH, HIDDEN), nn.ReLU(), nn.Linear(HIDDEN, WIDTH)
    examples = [{"input": torch.arange(count)} for count in (3, TOKENS)]
    return export(nn.Sequential(*layers), examples, folder), save(examples[-1], folder / "in.safetensors")


@pytest.mark.parametrize("devices", [1, 2])
def test_work_is_that_of_one_run_on_one_device(files, devices, tmp_path):
    plan = translate(files[0], tmp_path / "p", f"--parallel=tp={devices}")
    profile = json.loads(raddle("bench", plan.path, "--input", files[1], "--runs=3", "--profile", "--json"))["profile"]
    kernels = profile["kernels"]
    products = [kernel for kernel in kernels if kernel["name"].startswith("matmul")]
    assert [kernel["flops"] for kernel in products] == pytest.approx([2 * TOKENS * WIDTH * HIDDEN / devices] * 2)
    assert all("linear" in kernel["source"] and kernel["calls"] == pytest.approx(1) for kernel in products)
    assert [kernel["seconds"] for kernel in kernels] == sorted((kernel["seconds"] for kernel in kernels), reverse=True)
    assert any(kernel["name"] == "wait" for kernel in kernels) == (devices == 2)
    for kernel in products:
        least = max(
            kernel["flops"] / profile["peak_flops_per_second"], kernel["bytes"] / profile["peak_bytes_per_second"]
        )
        assert kernel["roofline"] == pytest.approx(least / kernel["seconds"])
    if devices == 1:
        (gather,) = (kernel for kernel in kernels if kernel["name"].startswith("gather"))
        assert gather["bytes"] == pytest.approx(TOKENS * (8 + 2 * 4 * WIDTH))  # Only the rows that it picks.


def test_the_table_has_a_line_for_each_kernel(files, tmp_path):
    plan = translate(files[0], tmp_path / "p")
    lines = raddle("bench", plan.path, "--input", files[1], "--profile").split("roofline")[-1].splitlines()[1:]
    assert sorted(line.split()[0].split("_")[0] for line in lines) == ["gather", "matmul", "matmul", "total"]


@needs_device
def test_a_gpu_plan_is_refused(files, tmp_path):
    plan = translate(files[0], tmp_path / "p", "--target=cuda-emulated")
    assert "is for cpu plans" in refusal("bench", plan.path, "--input", files[1], "--profile")
