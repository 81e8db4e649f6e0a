"""`--quantize` shrinks the weights, and costs no more accuracy than plain rounding does."""

import copy
import math
import pydoc_data.topics

import pytest
import torch
import transformers
from transformers.pytorch_utils import Conv1D

from harness import assert_close, assert_identical, attempt, export, raddle, translate
from harness.compare import run_pytorch
from harness.cuda import HAS_DEVICE
from harness.generation import assert_greedy, generate, random_prompts
from harness.zoo import Model, text

LEVELS = {"int8": 127, "int4": 7}
ACTIVATION_ERROR = 0.015  # Of rounding them to 8 bits, over a few layers.


@torch.no_grad()
def plainly_rounded(module, scheme):
    """Each matrix is rounded to the nearest level, in groups of 32 along the dimension that is summed."""
    module = copy.deepcopy(module)
    for layer in module.modules():
        for weight in (weight for weight in layer.parameters(recurse=False) if weight.dim() >= 2):
            for group in weight.split(32, dim=0 if isinstance(layer, Conv1D) else -1):
                scale = group.abs().amax(0 if isinstance(layer, Conv1D) else -1, keepdim=True) / LEVELS[scheme]
                group.copy_((group / scale).nan_to_num().round() * scale)
    return module


def assert_as_close_as_rounding(plan, module, inputs, scheme):
    exact, rounded = (run_pytorch(each, inputs)[0] for each in (module, plainly_rounded(module, scheme)))
    error = (plan.run(inputs)[0] - exact).norm()
    assert 0 < error <= 1.1 * (rounded - exact).norm() + ACTIVATION_ERROR * exact.norm()


@pytest.mark.parametrize("scheme", LEVELS)
@pytest.mark.parametrize("name, flags", [("gpt2", []), ("qwen2", ["--parallel=tp=2"]), ("bert", [])])
def test_models_are_as_close_as_with_plain_rounding(name, flags, scheme, tmp_path):
    model = Model(name)
    plan = translate(model.export(), tmp_path / "m.plan", "--quantize", scheme, *flags)
    assert_as_close_as_rounding(plan, model.module, text(3, 17), scheme)


def test_experts_are_quantised(tmp_path):
    model, inputs = Model("mixtral"), text(3, 17)
    plan = translate(model.export(), tmp_path / "m.plan", "--quantize=int8")
    assert plan.info["weight_bytes_per_device"] < 0.6 * model.weight_bytes
    # A token near a tie may take another expert.
    exact = run_pytorch(model.module, inputs)[0]
    assert ((plan.run(inputs)[0] - exact).norm(dim=-1) / exact.norm(dim=-1)).median() < 2 * ACTIVATION_ERROR


@pytest.mark.parametrize("scheme, share", [("int8", 0.3), ("int4", 0.17)])
def test_every_target_and_batch_gives_the_same_product(scheme, share, tmp_path):
    layer, rows = torch.nn.Linear(333, 250), torch.randn(139, 333)
    model = export(layer, [[rows[:2]], [rows[:3]]], tmp_path)
    plan = translate(model, tmp_path / "m.plan", "--quantize", scheme)
    assert plan.info["weight_bytes_per_device"] < share * layer.weight.nbytes
    assert_as_close_as_rounding(plan, layer, [rows], scheme)
    (whole,) = plan.run([rows])
    for count in (1, 7, 8):
        assert_identical(plan.run([rows[:count]], "--threads=1")[0], whole[:count])
    for flag in ("--cpu=x86-64", "--cpu=x86-64-v2", "--cpu=native", *["--target=cuda-emulated"] * HAS_DEVICE):
        assert_close(
            translate(model, tmp_path / "other.plan", "--quantize", scheme, flag).run([rows[:19]])[0], whole[:19]
        )

    rows[1, 40] = math.nan
    assert plan.run([rows[:3]])[0].isnan().all(-1).tolist() == [False, True, False]


def test_generation_follows_the_quantised_forward_pass(tmp_path):
    model, prompts = Model("qwen2"), random_prompts(3, 21)
    forward = translate(model.export(), tmp_path / "infer.plan", "--quantize=int4")
    rows, _ = generate(
        translate(model.export(), tmp_path / "m.plan", "--quantize=int4", "--mode=generate"), prompts, 20
    )

    def logits(ids):
        return forward.run({"input_ids": ids, "attention_mask": torch.ones_like(ids)})[0]

    assert_greedy(logits, prompts, rows, ACTIVATION_ERROR)


def test_training_is_refused(tmp_path):
    result = attempt("translate", Model("gpt2").export(), "-o", tmp_path / "m.plan", "--quantize=int8", "--mode=train")
    assert result.returncode == 1 and "cannot be trained" in result.stderr


@pytest.mark.pretrained
@pytest.mark.parametrize("repository", ["openai-community/gpt2", "HuggingFaceTB/SmolLM2-135M-Instruct"])
def test_perplexity_of_published_models(repository, tmp_path):
    """The text is Python's own language reference."""
    module = transformers.AutoModelForCausalLM.from_pretrained(repository, dtype=torch.float32, use_cache=False)
    prose = " ".join(
        " ".join(pydoc_data.topics.topics[topic].split())
        for topic in ("execmodel", "types", "objects", "import", "exceptions")
    )
    tokens = transformers.AutoTokenizer.from_pretrained(repository)(prose)["input_ids"]
    rows = torch.tensor(tokens[: 20 * 512]).view(20, 1, 512)

    def perplexity(forward):
        logits = (forward({"input_ids": ids, "attention_mask": torch.ones_like(ids)})[0][0, :-1] for ids in rows)
        losses = [torch.nn.functional.cross_entropy(each, ids[0, 1:]) for each, ids in zip(logits, rows, strict=True)]
        return torch.stack(losses).mean().exp().item()

    exact = perplexity(lambda inputs: run_pytorch(module, inputs))
    rounded = plainly_rounded(module, "int4")
    rises = {"plain int4": perplexity(lambda inputs: run_pytorch(rounded, inputs)) / exact - 1}
    raddle("export", repository, "-o", tmp_path / "m.pt2")
    for scheme in LEVELS:
        rises[scheme] = (
            perplexity(translate(tmp_path / "m.pt2", tmp_path / "m.plan", "--quantize", scheme).run) / exact - 1
        )
    print(f"{repository}: perplexity {exact:.2f};", *(f"{name} {rise:+.2%}" for name, rise in rises.items()))
    (tmp_path / "m.pt2").unlink()  # pytest keeps its folders.
    assert rises["int8"] < 0.01 and rises["int4"] <= 1.1 * rises["plain int4"]
