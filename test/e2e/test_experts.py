"""Mixtures of experts, and the sorts, histograms and grouped products that they are made of."""

import json

import pytest
import torch
import torch.nn.functional as F

from harness import check_module, check_onnx, export, raddle, refusal, translate
from harness.cuda import TARGET_FLAGS
from harness.training import Training
from harness.training_zoo import zoo_training
from harness.zoo import Model


def with_ties(*shape: int) -> torch.Tensor:
    """Few distinct numbers, with NaNs, infinities and both zeros among them."""
    numbers = torch.tensor([-2.5, -0.0, 0.0, 1, 3, torch.nan, torch.inf, -torch.inf])
    return numbers[torch.randint(len(numbers), shape)]


@pytest.mark.parametrize("target", TARGET_FLAGS)
def test_sorts_are_stable_and_put_nan_last(target):
    def sorts(x, distinct):
        return (
            *x.sort(dim=0, stable=True),
            *x.sort(dim=1, stable=True, descending=True),
            *x.sort(dim=2, stable=True, descending=True),
            (x > 0).argsort(dim=2, stable=True),
            x.clamp(0, 3).nan_to_num().mul(80).byte().argsort(dim=0, stable=True),
            *distinct.topk(2),
            *distinct.half().topk(1, dim=0, largest=False)[:1],
        )

    examples = [(with_ties(3, 7, length), torch.randn(length, 8)) for length in (5, 1, 32, 601)]
    check_module(sorts, *examples, flags=target)


def test_onnx_top_k():
    model = """g (float[n, 5] x) => (float[2, 5] a, int64[2, 5] i, float[n, 2] b, int64[n, 2] j) {
        k = Constant<value_ints = [2]>()
        a, i = TopK<axis = 0>(x, k)
        b, j = TopK<largest = 0>(x, k)
    }"""
    check_onnx(model, [torch.randn(2, 5)], [torch.randn(40, 5).round()])


def test_histograms():
    def histograms(x, ids):
        return (
            x.histc(7, -1.5, 2),
            x.histc(1500, -1, 1),
            (ids - 1).float().histc(4, 0, 3),
            ids.bincount(minlength=6).cumsum(0),
            ids.bincount(x, minlength=6),
        )

    def example(count):
        return torch.cat([torch.randn(count), torch.tensor([-1.5, 2])]), torch.randint(6, (count + 2,))

    check_module(histograms, example(5), example(300))


@pytest.mark.parametrize("target", TARGET_FLAGS)
def test_grouped_products_take_their_groups_from_the_data(target):
    def products(x, w, ends):
        return torch._grouped_mm(x, w, ends).float().relu(), torch._grouped_mm(x.t(), x, ends).float()

    def example(*ends):
        small = [torch.randint(-2, 3, shape).bfloat16() for shape in ((ends[-1], 24), (4, 24, 72))]
        return *small, torch.tensor(ends, dtype=torch.int32)

    # Small whole numbers make every sum exact.
    check_module(products, example(8, 8, 16, 24), example(0, 0, 0, 8), example(8, 296, 296, 400), flags=target)


@pytest.mark.parametrize(
    "name, form, options, layout",
    [
        ("mixtral", "pt2", {}, "dp=1"),
        ("mixtral", "pt2-core", {}, "ep=2,tp=2"),
        ("mixtral", "onnx-torchscript", {"experts_implementation": "batched_mm"}, "ep=2"),
        ("qwen2_moe", "pt2", {}, "ep=3"),
    ],
)
def test_inference_matches_pytorch(name, form, options, layout, tmp_path):
    model = Model(name, **options)
    model.check(translate(model.export(form), tmp_path / "model.plan", "--parallel", layout))


@pytest.mark.parametrize(
    "name, layout",
    [
        ("mixtral", "dp=1"),
        ("mixtral", "dp=4,ep=2,zero=1,microbatches=2"),
        ("mixtral", "ep=2,pp=2,microbatches=2,recompute=full"),
        ("mixtral", "ep=2,cp=2,zero=3,recompute=selective"),
        ("qwen2_moe", "ep=2,tp=2,sp=1,zero=2"),
    ],
)
def test_training_follows_pytorch(name, layout, tmp_path):
    zoo_training(name, tmp_path).check("--parallel", layout)


def test_a_rank_holds_its_own_experts_and_tokens_travel_once_each_way(tmp_path):
    model = Model("mixtral")
    whole, split = (translate(model.export(), tmp_path / f"{ep}.plan", f"--parallel=dp=5,ep={ep}") for ep in (1, 5))
    experts = sum(weight.nbytes for name, weight in model.module.named_parameters() if ".experts." in name)
    assert whole.info["weight_bytes_per_device"] - split.info["weight_bytes_per_device"] >= experts * 4 // 5
    # In each of two layers: the counts, the tokens, and the results.
    assert split.info["collectives"] - whole.info["collectives"] == 2 * 3


def test_the_planner_counts_each_expert_on_its_own_ranks(tmp_path):
    training = zoo_training("mixtral", tmp_path)
    sizes = {name: weight.nbytes for name, weight in training.module.named_parameters()}
    experts = sum(size for name, size in sizes.items() if ".experts." in name)
    job = [training.model, "--mode", "train", "--optimizer", "adamw", "--cluster", "h100:10"]
    for zero, held in (0, sum(sizes.values()) - experts * 4 / 5), (3, sum(sizes.values()) / 10):
        found = json.loads(raddle("plan", *job, "--parallel", f"dp=10,ep=5,zero={zero}", "--json"))
        assert found["stages"][0]["bytes"]["gradients"] == pytest.approx(held, abs=1)


class Starving(torch.nn.Module):
    """Never chooses its last two experts. Between the products are a bias, a gain, and a division of 0 by 0 for any row
    of zeros."""

    def __init__(self) -> None:
        super().__init__()
        self.router = torch.nn.Linear(6, 5)
        self.router.bias.data[3:] = -30
        shapes = (5, 6, 10), (5, 10), (10,), (5, 10, 6)
        self.up, self.bias, self.gain, self.down = (torch.nn.Parameter(torch.randn(shape)) for shape in shapes)

    def forward(self, x, y):
        shares, experts = self.router(x).softmax(-1).topk(2)
        hidden = (x[:, None, None] @ self.up[experts]).squeeze(2)
        hidden = (hidden / hidden.abs().sum(-1, keepdim=True) + self.bias[experts]) * self.gain
        output = (hidden.unsqueeze(2) @ self.down[experts]).squeeze(2)
        return F.mse_loss((output * shares[..., None]).sum(1), y)


@pytest.mark.parametrize("target", TARGET_FLAGS)
def test_experts_and_ranks_may_get_no_tokens(target, tmp_path):
    # The ranks have 2, 2, 1 and 0 of the rows, and as many of the experts.
    batches = [{"x": torch.randn(5, 6), "y": torch.randn(5, 6)} for _ in range(2)]
    Training(Starving(), batches, tmp_path).check("--parallel", "ep=4", *target)


def test_ep_needs_experts(tmp_path):
    model = export(torch.nn.Linear(3, 3), [[torch.randn(2, 3)], [torch.randn(4, 3)]], tmp_path)
    message = refusal("translate", model, "-o", tmp_path / "model.plan", "--parallel", "ep=2")
    assert "ep has nothing to split, as the model routes no tokens to experts" in message
