"""Models split over several devices: the same results, from a share of the weights and few collectives."""

import math

import pytest
import torch
from torch import nn, randn

from harness import check_module, refusal, relative_error, translate
from harness.compare import run_pytorch
from harness.exports import export
from harness.training import Training
from harness.zoo import VOCABULARY, Model, text


def split(model: Model, layout: str, folder, form: str = "pt2") -> dict:
    """Checks the model on one layout, and returns the plan's `info`."""
    plan = translate(model.export(form), folder / "split.plan", "--parallel", layout)
    model.check(plan)
    pins = {key: int(value) for key, value in (pin.split("=") for pin in layout.split(","))}
    assert plan.info["parallel"].items() >= pins.items()
    assert plan.info["devices"] == math.prod(pins.get(key, 1) for key in ("dp", "tp", "cp"))
    return plan.info


def share_of_weights(info: dict, model: Model, folder, form: str = "pt2") -> float:
    """Against the plan for one device, which pads its packed weights in the same way."""
    whole = translate(model.export(form), folder / "whole.plan").info
    return info["weight_bytes_per_device"] / whole["weight_bytes_per_device"]


@pytest.mark.parametrize("form", ["pt2", "onnx-torchscript"])
@pytest.mark.parametrize("name", ["bert", "gpt2", "llama", "qwen2"])
def test_tensor_parallel_takes_two_collectives_a_layer(name, form, tmp_path):
    model = Model(name)
    info = split(model, "tp=2", tmp_path, form)
    assert share_of_weights(info, model, tmp_path, form) < 0.8
    assert 4 <= info["collectives"] <= 7  # Two layers, and at most three for the embeddings and the head.


@pytest.mark.parametrize("name", ["bloom", "gemma2", "gpt_neox", "t5", "whisper", "vit", "resnet", "convnext"])
def test_tensor_parallel_needs_no_template(name, tmp_path):
    model = Model(name)
    assert share_of_weights(split(model, "tp=2", tmp_path), model, tmp_path) < 0.8


@pytest.mark.parametrize("form", ["pt2", "onnx-torchscript"])
@pytest.mark.parametrize("name", ["gpt2", "llama", "vit", "resnet"])
def test_data_parallel_gathers_only_the_output(name, form, tmp_path):
    assert split(Model(name), "dp=2", tmp_path, form)["collectives"] == 1


@pytest.mark.parametrize("layout", ["dp=3", "dp=2,tp=2"])
def test_more_than_two_devices(layout, tmp_path):
    split(Model("llama"), layout, tmp_path)


@pytest.mark.parametrize("name, attentions", [("t5", 6), ("vit", 2)])
def test_context_parallel_gathers_keys_and_values(name, attentions, tmp_path):
    assert 2 * attentions <= split(Model(name), "cp=3", tmp_path)["collectives"] <= 2 * attentions + 2


@pytest.mark.parametrize("ranks, heads, groups", [(2, 9, 3), (3, 5, 5), (3, 4, 4), (2, 4, 1), (4, 6, 2)])
def test_heads_need_not_divide(ranks, heads, groups, tmp_path):
    model = Model("llama", hidden_size=180, num_attention_heads=heads, num_key_value_heads=groups, head_dim=6)
    info = split(model, f"tp={ranks}", tmp_path)
    assert share_of_weights(info, model, tmp_path) < 0.7
    assert info["collectives"] <= 6


def test_a_tied_embedding_is_stored_in_one_layout(tmp_path):
    model = Model("qwen2", vocab_size=5001)
    assert share_of_weights(split(model, "tp=2", tmp_path), model, tmp_path) < 0.55


def test_bf16_partial_sums_are_as_accurate_as_pytorch(tmp_path):
    model, inputs = Model("llama", dtype=torch.bfloat16), text(3, 17)
    ours = translate(model.export(), tmp_path / "m.plan", "--parallel", "tp=2").run(inputs)[0]
    theirs = run_pytorch(model.module, inputs)[0]
    exact = run_pytorch(model.module.float(), inputs)[0]
    assert relative_error(ours, exact) <= 2 * relative_error(theirs, exact)


@pytest.mark.parametrize("token", [VOCABULARY, 987654321])
def test_a_split_vocabulary_refuses_a_foreign_token(token, tmp_path):
    plan, inputs = translate(Model("qwen2").export(), tmp_path / "m.plan", "--parallel", "tp=2"), text(2, 7)
    inputs["input_ids"][1, 3] = token
    message = plan.refusal(inputs)
    assert str(token) in message and str(VOCABULARY) in message


class Projected(nn.Module):
    """Applies a function to a projection, so that its operand arrives split."""

    def __init__(self, function):
        super().__init__()
        self.linear, self.function = nn.Linear(6, 11), function

    def forward(self, x):
        return self.function(self.linear(x))


COUPLINGS = {
    "mean": lambda y: (y - y.mean(0), y - y.mean(1, keepdim=True), y.sum()),
    "extremes": lambda y: (y.amax(0), y.amax(1), y.amin(), y.argmax(0), (y > 0).any(0)),
    "softmax": lambda y: y.softmax(0) + y.softmax(1),
    "cumsum": lambda y: y.cumsum(0) * y.cumsum(1),
    "gram": lambda y: (y @ y.T, y.T @ y),
    "reorder": lambda y: torch.cat([y.flip(0), y[:1]]).flatten(),
    "positions": lambda y: y * torch.arange(y.shape[0])[:, None] + torch.arange(11),
    "lookup": lambda y: y[:, torch.tensor([10, -1, 0, -7])] + y[y.shape[0] - 1, :4],
}


@pytest.mark.parametrize("layout", ["dp=2", "tp=2", "dp=2,tp=2"])
@pytest.mark.parametrize("coupling", COUPLINGS)
def test_operations_across_a_split(coupling, layout):
    examples = [(randn(rows, 6),) for rows in (4, 1, 3)]
    check_module(Projected(COUPLINGS[coupling]), *examples, flags=["--parallel", layout])


UNEQUAL_SHARES = ["--cluster", "a100-80:2+h100:1", "--target", "cpu", "--parallel", "dp=3"]


def test_unequal_shares_are_gathered():
    module = Projected(lambda y: (y, y > 0, y.cumsum(0), y.amax(0)))
    check_module(module, *[(randn(rows, 6),) for rows in (40, 1, 7)], flags=UNEQUAL_SHARES)


def coupled_loss(y):
    terms = [*COUPLINGS["mean"](y), *COUPLINGS["gram"](y), y.amax(0), y.amax(1)]
    terms += [COUPLINGS[name](y) for name in ("softmax", "cumsum", "reorder", "positions", "lookup")]
    return sum(term.tanh().mean() for term in terms)


@pytest.mark.parametrize("flags", [UNEQUAL_SHARES, ["--parallel", "dp=2,tp=2"]])
def test_gradients_cross_a_split(flags, tmp_path):
    Training(Projected(coupled_loss), [{"x": randn(11, 6)}], tmp_path).check(*flags)


def test_microbatches_cannot_share_batch_statistics(tmp_path):
    module = Projected(nn.BatchNorm1d(11))
    flags = ["--mode", "train", "--loss", "cross-entropy", "--parallel", "microbatches=2"]
    message = refusal("translate", export(module, [(randn(8, 6),)], tmp_path), "-o", tmp_path / "m.plan", *flags)
    assert "microbatches cannot run one after another" in message and "batch_norm" in message


@pytest.mark.parametrize("rows, width, chosen", [(512, 8, "dp"), (2, 1024, "tp")])
def test_the_search_weighs_both_layouts(rows, width, chosen):
    """Many rows make a sum expensive, and wide weights are expensive to read on every device."""
    module = nn.Sequential(nn.Linear(width, width), nn.GELU(), nn.Linear(width, width))
    assert check_module(module, (randn(rows, width),), flags=["--devices", 2])["parallel"][chosen] == 2


@pytest.mark.parametrize(
    "flags, named",
    [
        (["--parallel", "tp=2"], "no matrix of weights"),
        (["--parallel", "dp=2"], "dynamic batch"),
        (["--devices", 2], "use one device"),
    ],
)
def test_what_cannot_be_split_is_refused(flags, named, tmp_path):
    model = export(lambda x: x.softmax(0), [(randn(8),)], tmp_path)
    assert named in refusal("translate", model, "-o", tmp_path / "m.plan", *flags)
    assert not (tmp_path / "m.plan").exists()
