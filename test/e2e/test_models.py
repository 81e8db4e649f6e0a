"""Whole models: they match PyTorch from every exporter, fuse well, and give the same bits every time."""

import copy
import os
import platform
import shutil
from pathlib import Path

import pytest
import torch

from harness import FORMS, Plan, assert_identical, attempt, check_module, relative_error, save, translate
from harness.compare import run_pytorch
from harness.zoo import ARCHITECTURES, Model, text

# Decomposing and the newer ONNX exporter are slow, so only these take every form.
IN_EVERY_FORM = ["bert", "gpt2", "llama", "qwen2", "t5", "whisper", "vit", "resnet"]
EXPORTS_ONLY_WITH_EAGER_ATTENTION = [("gpt2", "pt2-core"), ("t5", "onnx")]
CASES = [
    (name, form) for name in ARCHITECTURES for form in (FORMS if name in IN_EVERY_FORM else ["pt2", "onnx-torchscript"])
]

# What /proc/cpuinfo must list for a CPU's plans to run.
CPU_FLAGS = {
    "x86-64-v2": {"sse4_2", "popcnt"},
    "x86-64-v3": {"avx2", "fma", "bmi2", "f16c"},
    "x86-64-v4": {"avx512f", "avx512bw", "avx512cd", "avx512dq", "avx512vl"},
    "neoverse-n1": {"asimd", "asimdhp", "asimddp", "atomics"},
    "native": set(),
}


@pytest.mark.parametrize("name, form", CASES)
def test_matches_pytorch(name, form, tmp_path):
    options = {"attn_implementation": "eager"} if (name, form) in EXPORTS_ONLY_WITH_EAGER_ATTENTION else {}
    model = Model(name, **options)
    model.check(translate(model.export(form), tmp_path / "m.plan"))


@pytest.mark.parametrize("name", ["bert", "llama"])
def test_long_sequences_and_large_batches(name, tmp_path):
    model = Model(name)
    model.check(translate(model.export(), tmp_path / "m.plan"), sizes=[(2, 255), (1, 128), (33, 2), (5, 1)])


@pytest.mark.parametrize("name", ["bert", "llama"])
def test_eager_attention(name, tmp_path):
    model = Model(name, attn_implementation="eager")
    model.check(translate(model.export(), tmp_path / "m.plan"))


def test_left_padding_masks_whole_rows_of_scores(tmp_path):
    model, inputs = Model("llama"), text(2, 9)
    inputs["attention_mask"] = inputs["attention_mask"].flip(1)
    (logits,) = translate(model.export(), tmp_path / "m.plan").run(inputs)
    assert relative_error(logits, run_pytorch(model.module, inputs)[0]) <= 1e-4


def test_shape_option_fixes_an_input(tmp_path):
    model = Model("llama")
    plan = translate(model.export(), tmp_path / "m.plan", "--shape", "input_ids=3x17", "--shape=attention_mask=3x17")
    assert plan.info["inputs"][0]["shape"] == [3, 17]
    model.check(plan, sizes=[(3, 17)])
    assert "input_ids" in plan.refusal(text(3, 16))


def test_inputs_and_outputs_keep_their_names(tmp_path):
    info = translate(Model("bert").export(), tmp_path / "m.plan").info
    assert [port["name"] for port in info["inputs"]] == ["input_ids", "attention_mask"]
    assert [port["name"] for port in info["outputs"]] == ["last_hidden_state", "pooler_output"]


@pytest.mark.parametrize("form", FORMS)
def test_layers_are_fused_and_share_kernels(form, tmp_path):
    shallow, deep = (
        translate(Model("llama", num_hidden_layers=layers).export(form), tmp_path / f"{layers}.plan").info
        for layers in (3, 5)
    )
    assert 1 <= (deep["launches"] - shallow["launches"]) / 2 <= 12
    assert deep["kernels"] == shallow["kernels"]


@pytest.mark.parametrize("name", ["bert", "llama"])
def test_bf16_model_is_as_accurate_as_in_pytorch(name, tmp_path):
    model, inputs = Model(name, dtype=torch.bfloat16), text(3, 17)
    plan = translate(model.export(), tmp_path / "m.plan")
    # Two bf16 runs round at different points, so each is judged against the same weights in f32.
    exact = run_pytorch(copy.deepcopy(model.module).float(), inputs)[0]
    ours, theirs = plan.run(inputs)[0], run_pytorch(model.module, inputs)[0]
    assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
    assert relative_error(ours, exact) <= 2 * relative_error(theirs, exact)
    assert plan.info["weight_bytes_per_device"] < 1.5 * model.weight_bytes


class Projection(torch.nn.Module):
    def __init__(self, dtype):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.randn(50, 37).to(dtype))

    def forward(self, x):
        return torch.nn.functional.linear(x, self.weight.float())


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16], ids=str)
def test_half_precision_weights_widen_exactly(dtype):
    check_module(Projection(dtype), [torch.randn(3, 37)], [torch.randn(20, 37)])


def test_tied_weight_is_stored_once(tmp_path):
    model = Model("qwen2", vocab_size=5003)  # The embedding outweighs everything else.
    plan = translate(model.export(), tmp_path / "m.plan")
    model.check(plan)
    assert plan.info["weight_bytes_per_device"] < 1.3 * model.weight_bytes


@pytest.mark.parametrize("name", ["bert", "llama", "resnet"])
def test_thread_count_changes_no_bit(name, tmp_path):
    model = Model(name)
    plan, inputs = translate(model.export(), tmp_path / "m.plan"), model.inputs(3, 67)
    alone = plan.run(inputs, "--threads", 1)
    for threads in (2, 5):
        assert_identical(plan.run(inputs, "--threads", threads), alone)


@pytest.mark.parametrize("name", ["bert", "llama", "resnet"])
def test_batch_size_changes_no_bit(name, tmp_path):
    model = Model(name)
    plan, inputs = translate(model.export(), tmp_path / "m.plan"), model.inputs(5, 19)
    together = plan.run(inputs)
    for rows in (slice(0, 1), slice(3, 5)):
        apart = plan.run({name: tensor[rows] for name, tensor in inputs.items()})
        assert_identical(apart, [output[rows] for output in together])


@pytest.mark.parametrize("form, flags", [("pt2", []), ("onnx", []), ("pt2", ["--parallel", "tp=2"])])
def test_plan_is_reproducible(form, flags, tmp_path):
    exported = Model("llama").export(form)
    first, second = (translate(exported, tmp_path / name, *flags) for name in ("first.plan", "second.plan"))
    assert first.path.read_bytes() == second.path.read_bytes()


def test_plan_outlives_its_model_and_can_be_moved(tmp_path):
    model = Model("llama")
    source = shutil.copytree(model.export("onnx").parent, tmp_path / "mes modèles")
    plan = translate(source / "model.onnx", source / "m.plan")
    moved = Plan(plan.path.rename(tmp_path / "moved.plan"))
    shutil.rmtree(source)
    model.check(moved)


def test_running_loads_no_compiler_and_no_python(tmp_path):
    plan = translate(Model("bert").export(), tmp_path / "m.plan")
    files = ["--input", save(text(2, 7), tmp_path / "in.safetensors"), "--output", tmp_path / "out.safetensors"]
    result = attempt("run", plan.path, *files, env={**os.environ, "LD_DEBUG": "files"})
    assert result.returncode == 0 and "file=libc.so" in result.stderr
    assert [name for name in ("LLVM", "MLIR", "python", "torch", "onnx") if f"file=lib{name}" in result.stderr] == []


@pytest.mark.parametrize("name", ["llama", "convnext"])
@pytest.mark.parametrize("cpu", CPU_FLAGS)
def test_every_vector_width_matches_pytorch(cpu, name, tmp_path):
    model = Model(name)
    plan = translate(model.export(), tmp_path / "m.plan", "--cpu", cpu)
    if not CPU_FLAGS[cpu] <= set(Path("/proc/cpuinfo").read_text().split()):
        pytest.skip(f"translated, but this machine cannot run {cpu} code")
    model.check(plan)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="only x86 plans hold wide versions of kernels")
@pytest.mark.parametrize("name", ["gpt2", "resnet"])
def test_wide_products_of_the_default_plan_change_no_bit(name, tmp_path):
    model = Model(name)
    default = translate(model.export(), tmp_path / "default.plan")
    plain = translate(model.export(), tmp_path / "plain.plan", "--cpu", "x86-64-v3")
    assert b"_wide" in default.path.read_bytes() and b"_wide" not in plain.path.read_bytes()
    inputs = model.inputs(3, 41)
    assert_identical(default.run(inputs), plain.run(inputs))


def test_plan_for_another_architecture_is_refused(tmp_path):
    cpu = "x86-64-v3" if platform.machine() == "aarch64" else "neoverse-n1"
    plan = translate(Model("llama").export(), tmp_path / "m.plan", "--cpu", cpu)
    assert plan.info["kernels"] > 0
    assert "--cpu" in plan.refusal(text(2, 7))
