"""Products, convolutions and attention on the emulated GPU: which go to a library, and that either way is right."""

import json

import pytest
import torch
import torch.nn.functional as F
from torch import nn, randn

from harness import assert_close, export, raddle, relative_error, save, translate
from harness.compare import run_pytorch
from harness.cuda import EMULATED, needs_device

pytestmark = needs_device


def build(function, examples, folder, *flags):
    return translate(export(function, examples, folder), folder / "m.plan", *EMULATED, *flags)


def calls_taken(plan, inputs):
    """The kinds of call that a library really ran."""
    names = [port["name"] for port in plan.info["inputs"]]
    source = save(dict(zip(names, inputs, strict=True)), plan.path.with_name("in.safetensors"))
    refused = json.loads(raddle("bench", plan.path, "--input", source, "--runs", 1, "--json"))["library_fallbacks"]
    return sorted(call["call"] for call in plan.info["library_calls"] if call["kernel"] not in refused)


def check(function, examples, folder):
    plan = build(function, examples, folder)
    for example in examples:
        assert_close(plan.run(example), run_pytorch(function, example))
    return plan


EPILOGUES = {
    "bias": (lambda x, w, b, r: F.linear(x, w, b), 1),
    "relu": (lambda x, w, b, r: F.linear(x, w, b).relu(), 1),
    "residual_and_tanh_gelu": (lambda x, w, b, r: F.gelu(F.linear(x, w, b) + r, approximate="tanh"), 1),
    "exact_gelu": (lambda x, w, b, r: F.gelu(F.linear(x, w, b)), 2),
    "bias_after_relu": (lambda x, w, b, r: F.linear(x, w).relu() + b, 2),
    "part_of_each_row": (lambda x, w, b, r: x[..., 3:30] @ w[:, 5:32].t(), 1),
    "reversed_rows": (lambda x, w, b, r: x.flip(0, 1) @ w.t(), 2),
    "uneven_rows": (lambda x, w, b, r: x[:, 1:] @ w.t(), 2),
    "transposed_batches": (lambda x, w, b, r: x.transpose(1, 2) @ r, 1),
}


@pytest.mark.parametrize("name", EPILOGUES)
def test_product_goes_to_cublas(name, tmp_path):
    function, launches = EPILOGUES[name]
    examples = [[randn(b, s, 37), randn(70, 37), randn(70), randn(b, s, 70)] for b, s in [(2, 5), (3, 67)]]
    plan = check(function, examples, tmp_path)
    assert (calls_taken(plan, examples[1]), plan.info["launches"]) == (["matmul"], launches)


@pytest.mark.parametrize("dtype", [torch.float64, torch.int32], ids=str)
def test_other_products_are_generated(dtype, tmp_path):
    shapes = [[(2, 5, 9), (2, 9, 3)], [(3, 67, 37), (3, 37, 130)]]
    examples = [[(4 * randn(shape)).to(dtype) for shape in pair] for pair in shapes]
    plan = check(lambda x, y: (x @ y + 1, x @ y[0]), examples, tmp_path)
    assert plan.info["library_calls"] == []


CONVOLUTIONS = {
    "padded": (nn.Conv2d(3, 8, 3, padding=1), ["convolution"]),
    "strided_and_dilated": (nn.Conv2d(3, 5, (3, 2), stride=(2, 3), padding=(2, 0), dilation=(2, 1)), ["convolution"]),
    "patches": (nn.Conv2d(3, 8, 4, stride=4), ["convolution"]),
    "one_dimension": (nn.Sequential(nn.Flatten(2), nn.Conv1d(3, 6, 5, stride=2, padding=2)), ["convolution"]),
    "chain": (
        nn.Sequential(nn.Conv2d(3, 8, 3), nn.ReLU(), nn.Conv2d(8, 8, 1), nn.Conv2d(8, 4, 3, padding=1)),
        ["convolution", "convolution", "matmul"],
    ),
    "grouped": (nn.Conv2d(3, 6, 3, groups=3, padding=1), None),
    "padded_with_ones": (nn.Sequential(nn.ConstantPad2d(1, 1.0), nn.Conv2d(3, 4, 3)), ["convolution"]),
    "cropped": (nn.Sequential(nn.ZeroPad2d((-1, 2, 1, -2)), nn.Conv2d(3, 4, 3)), None),
}


@pytest.mark.parametrize("name", CONVOLUTIONS)
def test_convolution(name, tmp_path):
    module, calls = CONVOLUTIONS[name]
    examples = [[randn(2, 3, 13, 17)], [randn(3, 3, 13, 17)]]
    plan = check(module.eval(), examples, tmp_path)
    assert calls is None or calls_taken(plan, examples[1]) == calls


def test_convolution_of_any_image_size(tmp_path):
    examples = [[randn(2, 3, 13, 17)], [randn(3, 3, 22, 10)]]
    plan = check(nn.Sequential(nn.Conv2d(3, 8, 3), nn.Conv2d(8, 4, 3, stride=2, padding=1)).eval(), examples, tmp_path)
    assert calls_taken(plan, examples[1]) == ["convolution", "convolution"]


def causal_and_padded(q, k, v, visible):
    past = torch.arange(k.shape[2]) <= torch.arange(q.shape[2])[:, None]
    return F.scaled_dot_product_attention(q, k, v, past & visible[:, None, None], enable_gqa=True)


MASKS = {
    "none": lambda q, k, v, visible: F.scaled_dot_product_attention(q, k, v, enable_gqa=True),
    "causal": lambda q, k, v, visible: F.scaled_dot_product_attention(q, k, v, is_causal=True, enable_gqa=True),
    "causal_and_padded": causal_and_padded,
}


def attention_inputs(batch, queries, keys, features):
    visible = torch.ones(batch, keys, dtype=torch.bool)
    visible[-1, : keys // 2] = False  # Padding on the left hides everything from the first queries.
    return [randn(batch, 4, queries, features), *randn(2, batch, 2, keys, features), visible]


@pytest.mark.parametrize("mask, features", [("none", 24), ("causal", 100), ("causal_and_padded", 136)])
def test_f32_attention_is_generated(mask, features, tmp_path):
    examples = [attention_inputs(2, 5, 9, features), attention_inputs(1, 70, 131, features)]
    assert check(MASKS[mask], examples, tmp_path).info["library_calls"] == []


@pytest.mark.parametrize("mask, features", [*((mask, 32) for mask in MASKS), ("causal", 100)])
def test_half_precision_attention_goes_to_cudnn_if_it_fits(mask, features, tmp_path):
    examples = [attention_inputs(3, 5, 9, features), attention_inputs(2, 64, 128, features)]
    plan = build(MASKS[mask], examples, tmp_path, "--precision", "f16")
    for example in examples:
        halves = [tensor.half() if tensor.is_floating_point() else tensor for tensor in example]
        exact, peer = (run_pytorch(MASKS[mask], inputs)[0] for inputs in (example, halves))
        assert relative_error(plan.run(example)[0], exact) <= 2 * relative_error(peer, exact)
    assert calls_taken(plan, examples[1]) == (["attention"] if features == 32 else [])
