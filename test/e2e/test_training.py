"""Trains real architectures, on every target and in every kind of layout, and follows PyTorch."""

import re

import pytest
import torch

from harness import assert_close, assert_identical, export, raddle, refusal, translate
from harness.cuda import TARGETS, needs_device, needs_toolkit
from harness.training import Training
from harness.training_zoo import zoo_training

LAYOUTS = [
    "dp=4",
    "tp=2",
    "microbatches=4",
    "dp=2,tp=2,zero=1,microbatches=2",
    "dp=4,zero=2,microbatches=2",
    "dp=3,zero=3,recompute=full",
    "tp=2,sp=1,cp=2,recompute=selective",
    "pp=3,microbatches=5",
    "pp=2,interleave=2,microbatches=3,dp=2,zero=1",
]


class Regression(torch.nn.Module):
    """Its first layer is used twice, and every weight has a gradient well above rounding error."""

    def __init__(self) -> None:
        super().__init__()
        self.shared, self.middle, self.last = (torch.nn.Linear(9, width) for width in (9, 9, 3))
        self.unused = torch.nn.Linear(2, 2)

    def forward(self, x, y):
        hidden = self.shared(self.middle(self.shared(x).tanh()).tanh())
        return torch.nn.functional.mse_loss(self.last(hidden), y)


def regression(folder, optimizer, dtype=torch.float32, **settings) -> Training:
    batches = [{"x": torch.randn(7, 9, dtype=dtype), "y": torch.randn(7, 3, dtype=dtype)} for _ in range(2)]
    return Training(Regression().to(dtype), batches, folder, optimizer, **settings)


@pytest.mark.parametrize(
    "name, form",
    [("gpt2", "pt2"), ("llama", "pt2-core"), ("gemma2", "pt2"), ("t5", "pt2"), ("vit", "pt2"), ("convnext", "pt2")],
)
def test_architectures_follow_pytorch(name, form, tmp_path):
    zoo_training(name, tmp_path, form=form).check()


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts_follow_pytorch(layout, tmp_path):
    plan = zoo_training("qwen2", tmp_path, num_hidden_layers=4).check("--parallel", layout)
    asked = dict(pin.split("=") for pin in layout.split(","))
    assert {key: str(plan.info["parallel"][key]) for key in asked} == asked


@pytest.mark.parametrize("layout", ["dp=1", "pp=2,tp=2,microbatches=2", "dp=2,zero=3"])
@needs_device
def test_the_cuda_target_follows_pytorch(layout, tmp_path):
    zoo_training("gpt2", tmp_path).check("--target", "cuda-emulated", "--parallel", layout, steps=2)


@pytest.mark.parametrize(
    "optimizer, settings",
    [
        ("sgd", dict(lr=0.1)),
        ("sgd", dict(lr=0.1, momentum=0.8, dampening=0.3, weight_decay=0.05)),
        ("sgd", dict(lr=0.1, momentum=0.8, nesterov=True)),
        ("adamw", dict(lr=0.01)),
        ("adamw", dict(lr=0.01, weight_decay=0.5)),
    ],
)
def test_optimizers_have_pytorchs_semantics(optimizer, settings, tmp_path):
    training = regression(tmp_path, optimizer, **settings)
    job = training.train(training.translate(), 5)
    training.assert_same_weights(job.weights, training.train_in_pytorch(5)[1])


def test_the_clipped_norm_counts_each_weight_once(tmp_path):
    training = zoo_training("qwen2", tmp_path, num_hidden_layers=4)
    job = training.train(training.translate("--parallel", "pp=2,tp=2,dp=2,zero=1"), 2, "--clip-norm", 0.25)

    def clip(module):
        assert torch.nn.utils.clip_grad_norm_(module.parameters(), 0.25) > 0.5

    training.assert_matches_pytorch(job, 2, before_update=clip)


@pytest.mark.parametrize("layout", ["dp=1", "dp=2,zero=1", "dp=2,zero=3"])
def test_bf16_keeps_steps_too_small_for_it(layout, tmp_path):
    training = regression(tmp_path, "sgd", lr=1e-4)
    job = training.train(training.translate("--precision", "bf16", "--parallel", layout), 4)
    losses, expected = training.train_in_pytorch(4)
    assert_close(torch.tensor(job.losses), torch.tensor(losses), tolerance=1e-2)
    for name, start in training.module.state_dict().items():
        assert_close(job.weights[name] - start, expected[name] - start, tolerance=3e-2)


class Peak(torch.nn.Linear):
    def forward(self, x):
        return super().forward(x).amax(0).square().sum()


def test_ties_across_devices_share_a_gradient_evenly(tmp_path):
    """The rows tie, as the weight is zero where they differ. One device has two of them."""
    module, x = Peak(2, 3), torch.tensor([[1.0, 1], [1, 2], [1, 7]])
    module.weight.data[:, 1] = 0
    Training(module, [{"x": x}], tmp_path).check("--parallel", "dp=2", steps=1)


def test_f64_trains_in_f64(tmp_path):
    training = regression(tmp_path, "adamw", dtype=torch.float64)
    weights, expected = training.train(training.translate(), 3).weights, training.train_in_pytorch(3)[1]
    assert_close([weights[name] for name in expected], list(expected.values()), tolerance=1e-12)


def test_f16_is_refused(tmp_path):
    model = export(Regression(), [{"x": torch.randn(7, 9), "y": torch.randn(7, 3)}], tmp_path)
    assert "bf16" in refusal("translate", model, "-o", tmp_path / "m.plan", "--mode=train", "--precision=f16")


def test_dropout_is_the_same_in_every_layout(tmp_path):
    training = zoo_training("gpt2", tmp_path, resid_pdrop=0.2, attn_pdrop=0.3, embd_pdrop=0.1)
    whole = training.train(training.translate(), 2, name="whole")
    plan = training.translate("--parallel", "dp=2,tp=2,sp=1,microbatches=2,recompute=full")
    split = training.train(plan, 2, name="split")
    assert_close(torch.tensor(split.losses), torch.tensor(whole.losses))
    training.assert_same_weights(split.weights, whole.weights)
    assert training.train(plan, 1, "--seed", 5, name="reseeded").losses != split.losses[:1]


def test_results_do_not_depend_on_the_threads(tmp_path):
    training = zoo_training("gpt2", tmp_path, "adamw", length=67)
    plan = training.translate()
    one, three = (training.train(plan, 2, "--threads", threads, name=f"job{threads}") for threads in (1, 3))
    assert one.losses == three.losses
    assert_identical(list(one.weights.values()), list(three.weights.values()))


def test_a_checkpoint_moves_between_layouts(tmp_path):
    training = zoo_training("gpt2", tmp_path)
    for steps, layout in enumerate(["tp=2,dp=2,zero=3", "pp=2,microbatches=2", "dp=3,zero=1", "dp=1"], start=1):
        job = training.train(training.translate("--parallel", layout), steps)
    training.assert_matches_pytorch(job, steps)


@pytest.mark.parametrize(
    "kind, without, with_it, share",
    [
        ("weight", "dp=4,zero=0", "dp=4,zero=3", 0.3),
        ("optimizer", "dp=4,zero=0", "dp=4,zero=1", 0.3),
        ("gradient", "dp=4,zero=0", "dp=4,zero=2", 0.3),
        ("activation", "recompute=none", "recompute=full", 0.5),
        ("activation", "microbatches=1", "microbatches=3", 0.4),
    ],
)
def test_each_technique_saves_its_memory(kind, without, with_it, share, tmp_path):
    training = zoo_training("qwen2", tmp_path, "adamw", num_hidden_layers=4)
    before, after = (
        training.translate("--parallel", pins).info[f"{kind}_bytes_per_device"] for pins in (without, with_it)
    )
    assert 0 < after < share * before


def test_one_plan_trains_at_any_size(tmp_path):
    training = zoo_training("qwen2", tmp_path, batch=5, length=9, num_hidden_layers=4)
    flags = ["--mode", "train", "--optimizer", "sgd", "--parallel", "dp=2,pp=2,microbatches=2,zero=2"]
    plan = translate(training.model, tmp_path / "any.plan", *flags)
    training.assert_matches_pytorch(training.train(plan, 2, "--batch-size", 5), 2)


def test_a_stage_may_be_wholly_frozen(tmp_path):
    training = zoo_training("qwen2", tmp_path, num_hidden_layers=4)
    for name, weight in training.module.named_parameters():
        weight.requires_grad_("layers.3." in name)
    frozen = [f"--freeze={pattern}" for pattern in ("*.layers.[012].*", "*.embed_tokens.*", "model.norm.*")]
    training.check(*frozen, "--parallel", "pp=2,microbatches=2,dp=2,zero=3")


def test_a_model_in_bf16_has_masters_in_f32(tmp_path):
    """Each step is below the resolution of most weights, and only their sum moves them."""
    training = regression(tmp_path, "sgd", dtype=torch.bfloat16, lr=2e-3)
    weights = training.train(training.translate(), 100).weights
    training.module.float()
    training.batches = [{name: tensor.float() for name, tensor in batch.items()} for batch in training.batches]
    for name, expected in training.train_in_pytorch(100)[1].items():
        assert_close(weights[name], expected.bfloat16(), tolerance=1e-2)


@pytest.mark.parametrize("target", TARGETS)
def test_bf16_gradients_are_as_good_as_autocasts(target, tmp_path):
    training = zoo_training("qwen2", tmp_path, num_hidden_layers=4)
    start, exact = training.module.state_dict(), training.train_in_pytorch(1)[1]
    with torch.autocast("cpu", torch.bfloat16):
        autocast = training.train_in_pytorch(1)[1]
    ours = training.train(training.translate("--precision", "bf16", "--target", target), 1).weights

    def distance(weights):
        return torch.cat([(weights[name] - exact[name]).flatten() for name in exact]).norm()

    assert distance(ours) < 2 * distance(autocast) < 0.1 * distance(start)


@needs_toolkit
def test_a_mixed_cluster_gets_code_for_each_chip(tmp_path):
    training = zoo_training("gpt2", tmp_path, "adamw", attn_pdrop=0.1)
    plan = training.translate("--cluster", "a100-80:1+h100:1", "--precision", "bf16", "--parallel", "dp=2,zero=1")
    raddle("inspect", plan.path, "--extract", tmp_path / "code")
    chips = [re.search(r"^\.target (\w+)", ptx.read_text(), re.M)[1] for ptx in (tmp_path / "code").glob("*.ptx")]
    assert sorted(chips) == ["sm_80", "sm_90"]
