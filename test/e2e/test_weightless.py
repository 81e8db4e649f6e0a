"""Exports on the meta device, with their weights given to `translate` or to `run`."""

import copy
import json

import pytest
import torch
from safetensors.torch import load_file
from torch import nn, randn

from harness import Plan, assert_close, export, raddle, refusal, save, translate
from harness.cache import cached
from harness.compare import run_pytorch
from harness.zoo import Model


def tensors_of(module):
    """Unlike a state dict, these have the non-persistent buffers, and a tied weight under its first name only."""
    return dict([*module.named_parameters(), *module.named_buffers()])


def export_on_meta(model: Model):
    def write(folder):
        examples = [{name: t.to("meta") for name, t in model.inputs(*size).items()} for size in [(2, 7), (3, 11)]]
        module = copy.deepcopy(model.module).to("meta")
        module.tie_weights()
        export(module, examples, folder)

    return cached(f"{model.name}-meta", write, model.settings)


@pytest.mark.parametrize(
    "name, layout", [("llama", "tp=1"), ("llama", "tp=2"), ("gpt2", "tp=2"), ("t5", "tp=1"), ("resnet", "dp=2")]
)
def test_weights_come_at_translation_or_at_load(name, layout, tmp_path):
    model = Model(name)
    weights = save(tensors_of(model.module), tmp_path / "weights.safetensors")
    weightless = translate(export_on_meta(model), tmp_path / "weightless.plan", "--parallel", layout)
    whole = translate(export_on_meta(model), tmp_path / "whole.plan", "--parallel", layout, "--weights", weights)
    assert weightless.info["weightless"] and not whole.info["weightless"]
    assert weightless.info["weight_bytes_per_device"] == whole.info["weight_bytes_per_device"]

    inputs = model.inputs(3, 17)
    outputs = weightless.run(inputs, "--weights", weights)
    assert_close(outputs, run_pytorch(model.module, inputs))
    assert_close(outputs, whole.run(inputs), tolerance=0)


class Scaled(nn.Module):
    """Two layers of one shape, a layer that is never called, and a buffer that has data wherever the rest is."""

    def __init__(self, device):
        super().__init__()
        self.first, self.second, self.spare = (nn.Linear(5, 5, device=device) for _ in range(3))
        self.register_buffer("scale", torch.arange(5.0), persistent=False)

    def forward(self, x):
        return self.second(self.first(x).relu()) * self.scale.to(x.device)


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    return export(Scaled("meta"), [[randn(2, 5, device="meta")]], tmp_path_factory.mktemp("export"))


@pytest.fixture(scope="module")
def plan(exported) -> Plan:
    return translate(exported, exported.with_suffix(".plan"))


def test_inspect_lists_only_what_the_plan_lacks(plan):
    needed = {tensor.pop("name"): tensor for tensor in plan.info["needed_weights"]}
    assert sorted(needed) == ["first.bias", "first.weight", "second.bias", "second.weight"]
    assert needed["second.weight"] == {"dtype": "f32", "shape": [5, 5], "tied_names": []}
    assert "weightless" in raddle("inspect", plan.path, "--verify")


def test_shards_of_another_float_type(plan, tmp_path):
    module, x = Scaled("cpu").bfloat16(), randn(2, 5)
    for index, (name, weight) in enumerate(module.named_parameters()):
        save({name: weight}, tmp_path / f"model-{index}.safetensors")
    assert_close(plan.run([x], "--weights", tmp_path), [module.float()(x)])

    inputs = save({"x": x}, tmp_path / "inputs")
    assert json.loads(raddle("bench", plan.path, "--input", inputs, "--weights", tmp_path, "--json"))["runs"] == 10


def test_every_tensor_that_does_not_fit_is_named(exported, plan, tmp_path):
    tensors = {**dict(Scaled("cpu").named_parameters()), "first.bias": randn(6)}
    del tensors["first.weight"], tensors["second.weight"]
    weights, inputs = save(tensors, tmp_path / "weights"), save({"x": randn(2, 5)}, tmp_path / "inputs")
    for command in (["translate", exported], ["run", plan.path, "--input", inputs]):
        message = refusal(*command, "--weights", weights, "-o", tmp_path / "output")
        assert "'first.weight' (f32[5, 5]) is missing" in message and "'second.weight'" in message
        assert "'first.bias' is f32[6], not f32[5]" in message and "second.bias" not in message
        assert not (tmp_path / "output").exists()


def test_weights_are_given_exactly_once(exported, plan, tmp_path):
    module, x = Scaled("cpu"), randn(2, 5)
    weights = save(tensors_of(module), tmp_path / "weights.safetensors")
    run = ["--input", save({"x": x}, tmp_path / "inputs"), "--output", tmp_path / "outputs"]
    assert "is weightless; pass --weights" in refusal("run", plan.path, *run)

    model = export(module, [[x]], tmp_path)
    assert "has its own weights" in refusal("translate", model, "-o", tmp_path / "plan", "--weights", weights)
    whole = translate(model, tmp_path / "plan")
    assert "has its own weights" in refusal("run", whole.path, *run, "--weights", weights)

    assert "is a file of the model" in refusal("translate", exported, "-o", weights, "--weights", tmp_path)
    assert load_file(weights).keys() == tensors_of(module).keys()
