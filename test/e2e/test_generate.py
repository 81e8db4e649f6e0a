"""`--mode generate` derives a cached step from a plain forward graph, and the engine runs requests through it."""

import os
import signal
import subprocess
from pathlib import Path

import pytest
import torch
from torch.nn import functional

import raddle as package
from harness import export, raddle, refusal, save, translate
from harness.cuda import on_device
from harness.generation import assert_greedy, generate, logits_of, padded, random_prompts
from harness.zoo import DECODERS, VOCABULARY, Model, text

LENGTHS = (1, 16, 37, 5)  # Up to, on and past the end of a page.


def compiled(model, folder, *flags, form="pt2"):
    return translate(model.export(form), folder / "m.plan", "--mode=generate", *flags)


def check(model, plan, *flags, count=20, **options):
    prompts = random_prompts(*LENGTHS)
    rows, report = generate(plan, prompts, count, *flags)
    assert_greedy(logits_of(model), prompts, rows, **options)
    return report


@pytest.fixture(scope="module")
def llama(tmp_path_factory):
    model = Model("llama")
    return model, compiled(model, tmp_path_factory.mktemp("llama"))


@pytest.mark.parametrize(
    "name",
    ["gpt2", "gpt_neox", "bloom", "mistral", "gemma2", "qwen3", "mixtral", *sorted(DECODERS.keys() - {"gpt_oss"})],
)
def test_each_token_is_computed_once_and_is_pytorchs(name, tmp_path):
    model = Model(name)
    report = check(model, compiled(model, tmp_path), "--step-tokens=24")
    assert report["tokens_computed"] == sum(LENGTHS) + 19 * len(LENGTHS)


@pytest.mark.parametrize("name, form", [("gpt2", "onnx"), ("llama", "onnx-torchscript"), ("llama", "pt2-core")])
def test_every_front_end(name, form, tmp_path):
    model = Model(name)
    check(model, compiled(model, tmp_path, form=form))


def with_positions(batch, length):
    return text(batch, length) | {"position_ids": torch.arange(length).repeat(batch, 1)}


def tokens_alone(batch, length):
    return {"input_ids": text(batch, length)["input_ids"]}


@pytest.mark.parametrize("inputs", [with_positions, tokens_alone])
def test_other_inputs(inputs, tmp_path):
    model = Model("llama", inputs=inputs)
    check(model, compiled(model, tmp_path))


@pytest.mark.parametrize(
    "flags",
    [
        "--parallel=tp=3",
        "--parallel=tp=2,pp=2",
        on_device("--target=cuda-emulated --parallel=tp=2"),
        "--precision=bf16",
    ],
)
def test_other_layouts_targets_and_precisions(flags, tmp_path):
    model = Model("mistral")
    options = {"tolerance": 2**-5} if "bf16" in flags else {}  # A few of its roundings.
    check(model, compiled(model, tmp_path, *flags.split()), count=6, **options)


def test_ranks_may_outnumber_the_heads_of_keys(tmp_path):
    model = Model("falcon")
    check(model, compiled(model, tmp_path, "--parallel=tp=2"))


def test_a_sample_depends_on_its_seed_and_on_nothing_else(llama):
    _, plan = llama
    prompts, sampling = random_prompts(*LENGTHS), ["--temperature=1.5", "--top-k=40", "--top-p=0.95"]
    together, _ = generate(plan, prompts, 30, *sampling, "--seed=7")
    cramped, report = generate(
        plan, prompts, 30, *sampling, "--seed=7", "--cache-tokens=80", "--step-tokens=7", "--threads=1"
    )
    assert cramped == together and report["tokens_computed"] > sum(LENGTHS) + 29 * len(LENGTHS)
    assert generate(plan, prompts[2:3], 30, *sampling, "--seed=9")[0] == together[2:3]
    assert generate(plan, prompts, 30, *sampling, "--seed=8")[0] != together


def test_a_shared_prefix_is_computed_once(llama):
    model, plan = llama
    (prefix,) = random_prompts(50)
    prompts = [prefix + ending for ending in random_prompts(1, 4, 20)]
    rows, report = generate(plan, prompts, 5)
    assert_greedy(logits_of(model), prompts, rows)
    assert report["tokens_reused"] == 2 * 48


def test_a_stop_token_ends_its_row(llama):
    _, plan = llama
    prompts = random_prompts(9)
    (free,), _ = generate(plan, prompts, 12, "--temperature=2")
    length = free.index(free[6]) + 1
    (stopped,), report = generate(plan, prompts, 12, "--temperature=2", "--stop-token", free[6])
    assert stopped == free[:length] + [free[6]] * (12 - length) and report["new_tokens"] == [length]


def test_a_window_needs_only_its_own_pages(tmp_path):
    model = Model("mistral")
    check(model, compiled(model, tmp_path), "--cache-tokens=48", count=120)


def test_requests_outlive_a_worker(tmp_path):
    model, prompts = Model("llama"), random_prompts(*LENGTHS)
    rows = {}
    with package.Engine(compiled(model, tmp_path, "--parallel=tp=2").path) as engine:
        for prompt in prompts:
            rows[engine.submit(prompt, 12)] = []
        for step in range(12):
            if step in (3, 8):
                children = [
                    pid for path in Path("/proc/self/task").glob("*/children") for pid in path.read_text().split()
                ]
                own = [pid for pid in children if bytes(tmp_path) in Path(f"/proc/{pid}/cmdline").read_bytes()]
                os.kill(int(own[step % 2]), signal.SIGKILL)
            for token in engine.step():
                rows[token.request].append(token.token)
        assert engine.describe().recoveries == 2
    assert [len(row) for row in rows.values()] == [12] * len(prompts)
    assert_greedy(logits_of(model), prompts, list(rows.values()))


def test_the_c_example(llama):
    _, plan = llama
    prompts = random_prompts(4)
    printed = subprocess.check_output(["raddle-c-generate-example", plan.path, "5", *map(str, prompts[0])], text=True)
    assert [list(map(int, printed.split()))] == generate(plan, prompts, 5)[0]


class Mixer(torch.nn.Module):
    """A language model whose tokens meet in `mix`."""

    def __init__(self, mix):
        super().__init__()
        self.mix, self.embedding, self.head = mix, torch.nn.Embedding(VOCABULARY, 8), torch.nn.Linear(8, VOCABULARY)

    def forward(self, input_ids):
        return self.head(self.mix(self.embedding(input_ids)))

    def export(self, folder):
        return export(self, [tokens_alone(2, 7), tokens_alone(3, 11)], folder)


def attend(hidden, is_visible):
    places = torch.arange(hidden.shape[1])
    heads = hidden[:, None]
    return functional.scaled_dot_product_attention(heads, heads, heads, is_visible(places[:, None], places))[:, 0]


def test_a_mask_of_ones_own(tmp_path):
    module = Mixer(lambda x: attend(x, lambda query, key: (key <= query) & ((query - key) % 3 != 1)))
    prompts = random_prompts(*LENGTHS)
    rows, _ = generate(translate(module.export(tmp_path), tmp_path / "m.plan", "--mode=generate"), prompts, 20)
    assert_greedy(module, prompts, rows)


@pytest.mark.parametrize(
    "mix, cause",
    [
        (lambda x: attend(x, lambda query, key: key <= query + 1), "may look ahead"),
        (lambda x: attend(x, lambda query, key: (key <= query) | (key == 500)), "may look ahead"),
        (lambda x: x - x.mean(1, keepdim=True), "causal"),
        (lambda x: x - x.amax(0, keepdim=True), "depend on its batch"),
        (lambda x: x / x.shape[1], "the size of the whole input"),
        (lambda x: x.flip(1), "causal"),
        (lambda x: x.cumsum(1), "only attention has a cache"),
    ],
    ids=["next key", "far key", "mean", "batch", "length", "flip", "scan"],
)
def test_what_is_not_causal_or_has_no_cache_is_refused_at_its_operation(mix, cause, tmp_path):
    message = refusal("translate", Mixer(mix).export(tmp_path), "-o", tmp_path / "m.plan", "--mode=generate")
    assert cause in message and "node '" in message


def test_attention_sinks_are_refused(tmp_path):
    message = refusal("translate", Model("gpt_oss").export(), "-o", tmp_path / "m.plan", "--mode=generate")
    assert "not part of a recognised attention" in message


def test_bad_requests_and_layouts_are_refused(tmp_path):
    model = Model("opt")
    plan = compiled(model, tmp_path)

    def refuse(prompt, count, path=plan.path):
        files = ["--input", save(padded([prompt]), tmp_path / "in"), "--output", tmp_path / "out"]
        return refusal("generate", path, *files, "--max-new-tokens", count)

    assert "outside the model's vocabulary" in refuse([3, VOCABULARY], 1)
    assert "too long for the model" in refuse([3] * 90, 20)
    raddle("translate", model.export(), "-o", tmp_path / "infer.plan")
    assert "--mode generate" in refuse([3], 1, tmp_path / "infer.plan")
    assert "several copies" in refusal(
        "translate", model.export(), "-o", plan.path, "--mode=generate", "--parallel=dp=2"
    )
    assert not (tmp_path / "out").exists()
