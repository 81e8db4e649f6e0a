"""`raddle plan`, and the layouts that `raddle translate` takes from the same search."""

import json
import re

import numpy as np
import onnx
import pytest

from harness import assert_close, raddle, refusal, save, translate
from harness.command import attempt
from harness.transformer_graph import Transformer
from harness.zoo import Model

LLAMA_8B = Transformer(layers=32, hidden=4096, heads=32, kv_heads=8, ffn=14336, gated_mlp=True, vocab=128256)
LLAMA_8B_PARAMETERS = 8_030_261_248
GPT = Transformer(layers=5, hidden=64, heads=4, kv_heads=4, ffn=256, gated_mlp=False, vocab=131)


@pytest.fixture(scope="module")
def llama(tmp_path_factory) -> list[object]:
    """The arguments for training it on 64 sequences of 4,096 tokens."""
    path = LLAMA_8B.write(tmp_path_factory.mktemp("planning") / "llama.onnx")
    return [path, *LLAMA_8B.training_flags(64, 4096), "--precision", "bf16"]


def plan(*args: object) -> dict:
    return json.loads(raddle("plan", *args, "--json"))


def test_the_prediction_counts_the_models_arithmetic_and_state(llama):
    found = plan(*llama, "--cluster", "h100:8", "--parallel", "dp=8,zero=3")
    # Six operations for each weight that multiplies, and causal attention.
    flops = 64 * 4096 * (6 * (LLAMA_8B_PARAMETERS - 128256 * 4096) + 6 * 32 * 4096 * 4096)
    assert found["utilisation"] == pytest.approx(flops / (8 * 989e12 * found["step_seconds"]), rel=1e-3)
    assert 0.3 < found["utilisation"] < 0.7
    assert sum(found["seconds"].values()) == pytest.approx(found["step_seconds"])
    held = found["stages"][0]["bytes"]
    assert [held[kind] * 8 / LLAMA_8B_PARAMETERS for kind in ("weights", "gradients", "optimizer")] == [4, 4, 8]
    assert found["peak_bytes_per_device"] == pytest.approx(sum(held.values()))
    assert found["peak_bytes_per_device"] <= 80 * 2**30


def test_energy_is_traded_for_a_bounded_slowdown_or_kept_under_a_cap(llama, tmp_path):
    job = [*llama, "--cluster=a100-80:16", "--parallel=pp=4"]
    fastest = plan(*job)
    watts = fastest["step_joules"] / fastest["step_seconds"]
    assert 16 * 200 < watts < 16 * 400 and {stage["clock"] for stage in fastest["stages"]} == {1}

    thrifty = plan(*job, "--objective=energy", "--max-slowdown=8", "--report", tmp_path / "plan.html")
    assert thrifty["step_seconds"] <= 1.08 * fastest["step_seconds"]
    assert thrifty["step_joules"] <= 0.9 * fastest["step_joules"]
    assert len({stage["clock"] for stage in thrifty["stages"]}) > 1
    assert "Time against energy" in (tmp_path / "plan.html").read_text()

    capped = plan(*job, f"--power-cap={0.7 * watts}")
    assert 0.66 * watts < capped["step_joules"] / capped["step_seconds"] <= 0.7 * watts
    assert "the least is" in attempt("plan", *job, "--power-cap=1000").stderr


def test_frozen_layers_need_no_state_and_no_gradients(llama):
    pins = ["--cluster", "h200:8", "--parallel", "dp=8,zero=1,microbatches=8,recompute=none"]
    whole, tuned = plan(*llama, *pins), plan(*llama, *pins, "--freeze", "weight?", "--freeze", "weight??")
    assert tuned["step_seconds"] < 0.9 * whole["step_seconds"]
    for kind in ("gradients", "activations"):
        assert tuned["stages"][0]["bytes"][kind] < 0.75 * whole["stages"][0]["bytes"][kind]


def test_the_text_gives_the_choice_and_why_others_lost(llama):
    text = raddle("plan", *llama, "--cluster", "h100:16", "--scaling")
    assert re.search(r"^Layout +dp=", text, re.MULTILINE)
    assert len(re.findall(r"% slower: .* more ", text)) >= 3
    assert re.search(r"^ +64 .* \d+% +dp=", text, re.MULTILINE)


def test_faster_devices_get_more_layers_or_more_rows(llama):
    mixed = ["--cluster", "a100-80:8+h100:8"]
    slow, fast = plan(*llama, *mixed, "--parallel", "pp=2")["stages"]
    assert (slow["device"], fast["device"]) == ("a100-80", "h100")
    assert 2 * slow["layers"] < fast["layers"] == 32 - slow["layers"]
    slow, fast = plan(*llama, *mixed, "--parallel", "dp=16")["shares"]
    assert slow["rows"] < fast["rows"]


def test_what_does_not_fit_is_told_by_how_much_and_what_would(llama):
    message = refusal("plan", *llama, "--cluster", "a100-40:2")
    assert re.search(r"memory .* gib more than its 40.0 gib; it would fit on a100-40:4", message)
    assert "it would fit with --parallel" in refusal("plan", *llama, "--cluster", "h100:8", "--parallel", "dp=8,zero=0")


@pytest.mark.parametrize("layout, chunks", [("dp=1", 1), ("pp=3,interleave=1", 3), ("pp=2,interleave=2,tp=2,sp=1", 4)])
def test_layers_are_marked_on_the_residual_stream(layout, chunks, tmp_path):
    model = GPT.write(tmp_path / "gpt.onnx")
    ir = raddle("translate", model, *GPT.training_flags(8, 16), "--parallel", layout, "--emit", "search")
    before_marks = re.findall(r"= (\S+ \S+).*\n *plan.layer", ir)
    assert len(before_marks) == GPT.layers + 1
    assert set(before_marks[1:]) == {"graph.binary add"}
    assert ir.count("plan.layer startsChunk") == chunks - 1


def test_translate_compiles_the_layout_that_plan_prints(tmp_path):
    flags = [Model("llama").export(), "--cluster", "a100-80:1+h100:1", "--target", "cpu"]
    raddle("translate", *flags, "-o", tmp_path / "m.plan")
    assert json.loads(raddle("inspect", tmp_path / "m.plan", "--json"))["parallel"] == plan(*flags)["parallel"]


def test_a_graph_without_data_runs_once_it_is_given_weights(tmp_path):
    model, random = onnx.load(GPT.write(tmp_path / "bare.onnx"), load_external_data=False), np.random.default_rng(0)
    weights = {
        tensor.name: random.standard_normal(tuple(tensor.dims), "float32") / 8 for tensor in model.graph.initializer
    }
    for tensor in model.graph.initializer:
        tensor.CopyFrom(onnx.numpy_helper.from_array(weights[tensor.name], tensor.name))
    onnx.save(model, tmp_path / "whole.onnx")
    bare, whole = (translate(tmp_path / f"{name}.onnx", tmp_path / f"{name}.plan") for name in ("bare", "whole"))
    tokens = [random.integers(GPT.vocab, size=(2, 5))]
    assert_close(bare.run(tokens, "--weights", save(weights, tmp_path / "w.safetensors"))[0], whole.run(tokens)[0])


@pytest.mark.parametrize(
    "command, flags, status, named",
    [
        ("plan", ["--cluster", "h99:8"], 2, "the presets are"),
        ("plan", ["--cluster", "h100:8", "--devices", 8], 2, "--devices"),
        ("plan", ["--cluster", "h100:8", "--parallel", "tp=3"], 2, "multiple of 3"),
        ("plan", ["--software", "attention=fast"], 2, "attention=fused|"),
        ("plan", ["--cluster", "a100-80:1", "--precision", "fp8"], 1, "no fp8"),
        ("plan", ["--parallel", "pp=40"], 1, "can be cut into only 12"),
        ("translate", ["--precision", "fp8"], 2, "raddle plan"),
        ("translate", ["--cluster", "ascend-910c:2"], 1, "--target cpu"),
    ],
)
def test_bad_requests_are_refused_by_name(command, flags, status, named, tmp_path):
    result = attempt(command, GPT.write(tmp_path / "gpt.onnx"), "-o", tmp_path / "out", *flags)
    assert result.returncode == status and named in result.stderr
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("pins", ["dp=2,zero=2,microbatches=1", "pp=2,microbatches=4,interleave=2"])
def test_predicted_memory_is_the_plans(pins, tmp_path):
    shape = Transformer(layers=6, hidden=256, heads=4, kv_heads=4, ffn=1024, gated_mlp=False, vocab=4096)
    model = [shape.write(tmp_path / "m.onnx"), *shape.training_flags(4, 128), f"--parallel={pins},recompute=none"]
    info = translate(model[0], tmp_path / "m.plan", *model[1:]).info
    held = sum(info[f"{kind}_bytes_per_device"] for kind in ("weight", "gradient", "optimizer", "arena"))
    assert plan(*model)["peak_bytes_per_device"] == pytest.approx(held, rel=0.1)
