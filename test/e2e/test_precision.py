"""`--precision`, judged against what PyTorch itself loses in that type."""

import copy

import pytest
import torch

from harness import assert_close, relative_error, translate
from harness.compare import run_pytorch
from harness.zoo import Model

TYPES = {"bf16": torch.bfloat16, "f16": torch.float16}


@pytest.mark.parametrize(
    "name, form, precision",
    [
        ("llama", "pt2", "bf16"),
        ("llama", "onnx-torchscript", "f16"),
        ("bert", "onnx", "f16"),
        ("gpt2", "pt2", "bf16"),
        ("t5", "pt2-core", "bf16"),
        ("resnet", "pt2", "f16"),
    ],
)
def test_half_precision_halves_the_weights_and_is_as_accurate_as_pytorch(name, form, precision, tmp_path):
    model, dtype = Model(name), TYPES[precision]
    whole = translate(model.export(form), tmp_path / "whole.plan")
    half = translate(model.export(form), tmp_path / "half.plan", "--precision", precision)
    assert half.info["weight_bytes_per_device"] < 0.6 * whole.info["weight_bytes_per_device"]
    assert (half.info["inputs"], half.info["outputs"]) == (whole.info["inputs"], whole.info["outputs"])

    inputs = model.inputs(3, 70)
    exact = run_pytorch(model.module, inputs)[0]
    narrow = {key: tensor.to(dtype) if tensor.is_floating_point() else tensor for key, tensor in inputs.items()}
    peer = run_pytorch(copy.deepcopy(model.module).to(dtype), narrow)[0]
    assert 0 < relative_error(half.run(inputs)[0], exact) <= 2 * relative_error(peer, exact)


def test_f32_computes_a_half_precision_model_without_rounding(tmp_path):
    layers = torch.nn.Sequential(torch.nn.Linear(40, 70), torch.nn.GELU(), torch.nn.Linear(70, 9)).bfloat16().eval()
    x = torch.randn(5, 40).bfloat16()
    torch.export.save(torch.export.export(layers, (x,)), tmp_path / "model.pt2")
    plan = translate(tmp_path / "model.pt2", tmp_path / "model.plan", "--precision", "f32")
    assert_close(plan.run([x])[0], layers.float()(x.float()).bfloat16())
