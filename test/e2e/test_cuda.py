"""The CUDA target, as far as it can be judged without a GPU: on the emulator, and from its machine code."""

import itertools
import os
import re
import shutil

import pytest
import torch
import torch.nn.functional as F

from harness import (
    assert_close,
    attempt,
    check_module,
    check_onnx,
    export,
    onnx_model,
    raddle,
    translate,
)
from harness.compare import run_pytorch
from harness.cuda import EMULATED, TOOLKIT, needs_device, needs_toolkit
from harness.zoo import ARCHITECTURES, VOCABULARY, Model, text
from test_random_programs import check_program

# Llama is assembled in every way, and the other models take turns.
WAYS = list(itertools.product(["sm_80", "sm_90", "sm_100"], ["f32", "bf16", "f16"]))
BUILDS = sorted(
    {("llama", *way) for way in WAYS} | {(name, *way) for name, way in zip(ARCHITECTURES, itertools.cycle(WAYS))}
)


def ptx_of(plan):
    folder = plan.path.with_suffix(".parts")
    raddle("inspect", plan.path, "--extract", folder)
    (ptx,), (cubin,) = folder.glob("*.ptx"), folder.glob("*.cubin")
    assert cubin.read_bytes().startswith(b"\x7fELF")
    return ptx.read_text()


def rotary(x, cos, sin):
    low, high = x.chunk(2, -1)
    return x * cos + torch.cat([-high, low], -1) * sin


# A function, and its inputs for a number of rows.
FUSIONS = {
    "residual_layer_norm": (
        lambda x, y, scale, shift: (x + y, F.layer_norm(x + y, [768], scale, shift)),
        lambda rows: [torch.randn(rows, 768), torch.randn(rows, 768), torch.randn(768), torch.randn(768)],
    ),
    "residual_rms_norm": (
        lambda x, y, scale: (x + y, F.rms_norm(x + y, [4096], scale, 1e-6)),
        lambda rows: [torch.randn(rows, 4096), torch.randn(rows, 4096), torch.randn(4096)],
    ),
    "bias_gelu": (lambda x, bias: F.gelu(x + bias), lambda rows: [torch.randn(rows, 256), torch.randn(256)]),
    "swiglu": (lambda x: F.silu(x[:, :128]) * x[:, 128:], lambda rows: [torch.randn(rows, 256)]),
    "rotary": (rotary, lambda rows: [torch.randn(4, rows, 64), torch.randn(rows, 64), torch.randn(rows, 64)]),
    "masked_softmax": (
        lambda x, mask: (x / 8).masked_fill(mask, -torch.inf).softmax(-1),
        lambda rows: [torch.randn(rows, 512), torch.rand(512) < 0.3],
    ),
    "embedding": (F.embedding, lambda rows: [torch.randint(50, [rows]), torch.randn(50, 128)]),
}


# On the emulator


@needs_device
@pytest.mark.parametrize("name", ARCHITECTURES)
def test_matches_pytorch(name, tmp_path):
    model = Model(name)
    model.check(translate(model.export(), tmp_path / "m.plan", *EMULATED))


@needs_device
@pytest.mark.parametrize("name, layout", [("bert", "tp=2"), ("llama", "tp=3"), ("llama", "dp=2"), ("vit", "dp=2,tp=2")])
def test_several_devices_match_pytorch(name, layout, tmp_path):
    model = Model(name)
    plan = translate(model.export(), tmp_path / "m.plan", *EMULATED, "--parallel", layout)
    assert plan.info["collectives"] > 0
    model.check(plan)


@needs_device
@pytest.mark.parametrize("layout", ["tp=1", "tp=2"])
@pytest.mark.parametrize("name, precision, tolerance", [("llama", "bf16", 5e-2), ("bert", "f16", 1e-2)])
def test_half_precision_is_near_pytorch(name, precision, tolerance, layout, tmp_path):
    model, inputs = Model(name, hidden_size=96), text(3, 17)  # cuDNN takes heads of 16.
    plan = translate(model.export(), tmp_path / "m.plan", *EMULATED, "--precision", precision, "--parallel", layout)
    assert_close(plan.run(inputs), run_pytorch(model.module, inputs), tolerance)


@needs_device
@pytest.mark.parametrize("seed", range(8))
def test_random_program_matches_pytorch(seed):
    check_program(seed, [*EMULATED, "--parallel", "tp=2"] if seed % 4 == 2 else EMULATED)


@needs_device
def test_convolution_whose_result_may_have_no_positions():
    graph = "g (float[n, 4, w] x) => (float[n, 3, v] y) { y = Conv(x, filter) }"
    model = onnx_model(graph, filter=torch.randn(3, 4, 5).numpy())
    check_onnx(model, [torch.randn(2, 4, 9)], [torch.randn(1, 4, 5)], flags=EMULATED)


@needs_device
@pytest.mark.parametrize("name", FUSIONS)
def test_is_one_kernel(name):
    function, inputs = FUSIONS[name]
    assert check_module(function, inputs(5), inputs(19), flags=EMULATED)["launches"] == 1


@needs_device
@pytest.mark.parametrize("layout", ["tp=1", "tp=2"])
def test_index_out_of_range_is_reported_as_on_the_cpu(layout, tmp_path):
    inputs = text(2, 7)
    inputs["input_ids"][1, 2] = VOCABULARY + 1000
    on_cpu, on_gpu = (
        translate(Model("llama").export(), tmp_path / "m.plan", "--parallel", layout, *target).refusal(inputs)
        for target in ([], EMULATED)
    )
    # Either rank may be the first to report it.
    assert str(VOCABULARY + 1000) in on_gpu and re.sub(r"rank \d", "", on_gpu) == re.sub(r"rank \d", "", on_cpu)


@needs_device
def test_too_little_gpu_memory_is_explained(tmp_path):
    plan = translate(Model("bert").export(), tmp_path / "m.plan", *EMULATED)
    assert "gpu memory" in plan.refusal(text(2, 7), env=os.environ | {"RADDLE_EMULATOR_MEMORY_BYTES": "100000"})


@needs_device
def test_too_few_gpus_are_explained(tmp_path):
    plan = translate(Model("bert").export(), tmp_path / "m.plan", *EMULATED, "--parallel", "tp=2")
    assert "needs 2 gpu" in plan.refusal(text(2, 7), env=os.environ | {"RADDLE_EMULATOR_DEVICES": "1"})


# Machine code


@needs_toolkit
@pytest.mark.parametrize("name, chip, precision", BUILDS)
def test_kernels_assemble_without_spilling(name, chip, precision, tmp_path):
    flags = ["--target", f"cuda:{chip}", "--precision", precision]
    result = attempt("translate", Model(name).export(), "-o", tmp_path / "m.plan", *flags)
    assert result.returncode == 0 and "spills" not in result.stderr, result.stderr


@needs_toolkit
@pytest.mark.parametrize("name", FUSIONS)
def test_fused_kernel_moves_sixteen_bytes_at_a_time(name, tmp_path):
    function, inputs = FUSIONS[name]
    model = export(function, [inputs(5), inputs(19)], tmp_path)
    ptx = ptx_of(translate(model, tmp_path / "m.plan", "--target", "cuda:sm_90"))
    assert ".target sm_90" in ptx and ptx.count(".entry ") == 1
    for access in ("ld", "st"):
        assert re.search(rf"{access}\.global(\.nc)?\.(v4\..32|v2\..64)", ptx), access
    assert ("shfl.sync" in ptx) == name.endswith(("norm", "softmax"))


@needs_toolkit
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
def test_mathematical_functions_are_linked_in(dtype, tmp_path):
    def function(x, y):
        return [x.sin(), x.cos(), x.exp(), x.expm1(), x.log(), x.log1p(), x.tanh(), x.erf(), x**y, x.fmod(y)]

    model = export(function, [[torch.rand(3, dtype=dtype), torch.rand(3, dtype=dtype)]], tmp_path)
    assert ".extern" not in ptx_of(translate(model, tmp_path / "m.plan", "--target", "cuda:sm_80"))


@needs_toolkit
def test_product_and_sum_round_apart_as_on_the_emulator(tmp_path):
    model = export(lambda x, y: x * y + x, [[torch.randn(8), torch.randn(8)]], tmp_path)
    ptx = ptx_of(translate(model, tmp_path / "m.plan", "--target", "cuda:sm_90"))
    assert "mul.rn.f32" in ptx and "fma" not in ptx


@needs_toolkit
@pytest.mark.parametrize("target", ["cuda:sm_90", "cuda-emulated"])
def test_plan_is_reproducible(target, tmp_path):
    first, second = (translate(Model("llama").export(), tmp_path / name, "--target", target) for name in "ab")
    assert first.path.read_bytes() == second.path.read_bytes()


# What is missing


def toolkit_with(folder, ptxas=None, libdevice=True):
    """An environment that names a toolkit whose assembler is the shell script `ptxas`."""
    (folder / "bin").mkdir(parents=True)
    if ptxas:
        (folder / "bin/ptxas").write_text(f"#!/bin/sh\n{ptxas}\n")
        (folder / "bin/ptxas").chmod(0o755)
    if libdevice:
        (folder / "nvvm").symlink_to(TOOLKIT / "nvvm")
    return os.environ | {"CUDA_HOME": str(folder)}


def translate_for_gpu(tmp_path, environment):
    return attempt(
        "translate", Model("bert").export(), "-o", tmp_path / "m.plan", "--target", "cuda:sm_90", env=environment
    )


def test_missing_toolkit_is_named(tmp_path):
    for cause, environment in {
        "no CUDA toolkit": os.environ | {"CUDA_HOME": str(tmp_path / "nowhere")},
        "ptxas is missing": toolkit_with(tmp_path / "a"),
        "libdevice.10.bc is missing": toolkit_with(tmp_path / "b", ptxas="true", libdevice=False),
    }.items():
        result = translate_for_gpu(tmp_path, environment)
        assert result.returncode == 1 and cause in result.stderr and "set CUDA_HOME" in result.stderr
    assert not (tmp_path / "m.plan").exists()


@needs_toolkit
def test_failure_of_the_assembler_is_passed_on(tmp_path):
    result = translate_for_gpu(tmp_path, toolkit_with(tmp_path / "cuda", ptxas="echo Unsupported .version; exit 255"))
    assert result.returncode == 1 and "Unsupported .version" in result.stderr
    assert not (tmp_path / "m.plan").exists()


@needs_toolkit
def test_spill_is_a_warning_that_names_the_kernel(tmp_path):
    starved = f'exec {TOOLKIT}/bin/ptxas --maxrregcount 24 --override-directive-values "$@"'
    result = translate_for_gpu(tmp_path, toolkit_with(tmp_path / "cuda", ptxas=starved))
    assert result.returncode == 0 and re.search(r"warning: .*kernel '\w+' spills \d+ bytes", result.stderr)


@needs_toolkit
@needs_device
@pytest.mark.skipif(shutil.which("nvidia-smi") is not None, reason="this machine has NVIDIA's driver")
def test_missing_driver_is_named(tmp_path):
    plan = translate(Model("bert").export(), tmp_path / "m.plan", "--target", "cuda:sm_90")
    assert "nvidia driver" in plan.refusal(text(2, 7))
