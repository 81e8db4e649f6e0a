"""Seeded random models of awkward sizes, which must give the one-device result in random layouts.

`pytest test/e2e/test_random_layouts.py --random-layouts 200` tries more of them.
"""

import math
import random

import torch
import torch.nn.functional as F
from torch import nn

from harness import assert_close, check_module
from harness.training import Training

AXES = ["dp", "tp", "pp", "cp"]
MOST_DEVICES = 8
STEPS = 2
IGNORED = -100


def pytest_generate_tests(metafunc):
    metafunc.parametrize("seed", range(metafunc.config.getoption("random_layouts")))


class Attention(nn.Module):
    def __init__(self, width, rate, choose):
        super().__init__()
        self.groups, self.size = choose([1, 2, 3]), choose([2, 6])
        self.heads = self.groups * choose([1, 2, 3])
        self.rate, self.is_causal = rate, choose([True, True, False])
        self.widths = [count * self.size for count in (self.heads, self.groups, self.groups)]
        parts = choose([self.widths, [sum(self.widths)]])
        self.projections = nn.ModuleList(nn.Linear(width, part, bias=choose([True, False])) for part in parts)
        self.output = nn.Linear(self.widths[0], width)

    def forward(self, x):
        parts = [projection(x) for projection in self.projections]
        parts = parts[0].split(self.widths, -1) if len(parts) == 1 else parts
        heads = [part.unflatten(-1, (-1, self.size)).transpose(1, 2) for part in parts]
        rate = self.rate if self.training else 0.0
        mixed = F.scaled_dot_product_attention(*heads, dropout_p=rate, is_causal=self.is_causal, enable_gqa=True)
        return self.output(mixed.transpose(1, 2).flatten(2))


class Mlp(nn.Module):
    def __init__(self, width, rate, choose):
        super().__init__()
        hidden = choose([3, 13, 16])
        self.is_gated, self.flattens = choose([True, False]), choose([True, False])
        self.up, self.down = nn.Linear(width, hidden * (1 + self.is_gated)), nn.Linear(hidden, width)
        self.dropout = nn.Dropout(rate)

    def forward(self, x):
        y = self.up(x.flatten(0, 1) if self.flattens else x)
        y = F.silu(y.chunk(2, -1)[0]) * y.chunk(2, -1)[1] if self.is_gated else F.gelu(y)
        return self.down(self.dropout(y)).view(x.shape)


class Convolution(nn.Module):
    """It reads across a split of the sequence."""

    def __init__(self, width, rate, choose):
        super().__init__()
        self.convolution = nn.Conv1d(width, width, 3, padding=1, groups=choose([1, width]))

    def forward(self, x):
        return self.convolution(x.transpose(1, 2)).transpose(1, 2).tanh()


class Residual(nn.Module):
    def __init__(self, kind, width, rate, choose):
        super().__init__()
        self.norm, self.norms_first = choose([nn.LayerNorm, nn.RMSNorm])(width), choose([True, True, False])
        self.branch = nn.Sequential(kind(width, rate, choose), nn.Dropout(rate))

    def forward(self, x):
        return x + self.branch(self.norm(x)) if self.norms_first else self.norm(x + self.branch(x))


class Model(nn.Module):
    """Labels each token, the next token, a whole text, or an image."""

    def __init__(self, seed, layers, may_norm_batch):
        super().__init__()
        choose = random.Random(seed).choice
        self.task = choose(["token", "next token", "next token", "text", "image"])
        self.classes, width, rate = choose([5, 11, 37]), choose([5, 8, 14]), choose([0.0, 0.2])
        if self.task == "image":
            norm = nn.BatchNorm2d(width) if may_norm_batch else nn.Identity()
            self.embedding = nn.Sequential(nn.Conv2d(3, width, 2, stride=2), norm)
        else:
            self.embedding = nn.Embedding(self.classes, width)
        self.positions = nn.Parameter(torch.randn(choose([19, 23]), width))

        kinds = choose([[Attention, Mlp], [Attention, Mlp], [Attention, Convolution], [Convolution, Mlp]])
        if self.task == "image":  # Only attention makes a sequence of patches.
            kinds[0] = Attention
        self.layers = nn.Sequential()
        for _ in range(layers):
            alike = random.Random(f"layer {seed}").choice
            self.layers.extend(Residual(kind, width, rate, alike) for kind in kinds)
        self.head = nn.Linear(width, self.classes, bias=choose([True, False]))
        if self.task != "image" and choose([True, False]):
            self.embedding.weight = self.head.weight

    def batch(self, rows, length):
        if self.task == "image":
            return {"inputs": torch.randn(rows, 3, 6, 6), "labels": torch.randint(self.classes, (rows,))}
        labels = torch.randint(self.classes, (rows,) if self.task == "text" else (rows, length))
        if labels.dim() > 1:
            labels[1:][torch.rand(rows - 1, length) < 0.4] = IGNORED
        return {"inputs": torch.randint(self.classes, (rows, length)), "labels": labels}

    def forward(self, inputs, labels=None):
        x = self.embedding(inputs)
        x = x.flatten(2).transpose(1, 2) if self.task == "image" else x
        x = self.layers(x + self.positions[: x.shape[1]])
        logits = self.head(x if "token" in self.task else x.mean(1))
        if labels is None:
            return logits
        if self.task == "next token":
            logits, labels = logits[:, :-1], labels[:, 1:]
        return F.cross_entropy(logits.flatten(0, -2), labels.flatten(), ignore_index=IGNORED)


def draw_layout(generator, trains):
    """Every key, pinned."""
    while True:
        layout = {key: generator.choice([1, 1, 2, 2, 3]) for key in AXES}
        if 1 < math.prod(layout.values()) <= MOST_DEVICES:
            break
    layout["ep"] = 1
    layout["sp"] = generator.choice([0, 1]) if layout["tp"] > 1 else 0
    layout["interleave"] = generator.choice([1, 2]) if layout["pp"] == 2 else 1
    layout["microbatches"] = generator.choice([2, 4] if layout["interleave"] > 1 else [1, 1, 2, 3])
    if trains:
        layout["zero"] = generator.randrange(4)
        layout["recompute"] = generator.choice(["none", "selective", "full"])
    return layout


def draw_case(seed, trains):
    generator = random.Random(f"{seed} {trains}")
    layout = draw_layout(generator, trains)
    torch.manual_seed(seed)
    layers = max(layout["pp"] * layout["interleave"], generator.choice([1, 2]))
    model = Model(generator.random(), layers, may_norm_batch=layout["microbatches"] == 1).train(trains)
    flags = ["--parallel", ",".join(f"{key}={value}" for key, value in layout.items())]
    devices = math.prod(layout[key] for key in AXES)
    if (outermost := layout["pp"] if layout["pp"] > 1 else layout["dp"]) > 1 and generator.random() < 0.3:
        slow = devices // outermost
        flags += ["--cluster", f"a100-80:{slow}+h100:{devices - slow}", "--target", "cpu"]
    print(*flags, model, sep="\n")
    return generator, model, flags


def test_training_in_a_random_layout(seed, tmp_path):
    generator, model, flags = draw_case(seed, trains=True)
    rows, length = generator.choice([2, 5, 7, 12]), generator.choice([3, 4, 7, 12])
    training = Training(model, [model.batch(rows, length) for _ in range(STEPS)], tmp_path)
    whole = training.train(training.translate(name="whole"), STEPS, name="whole")
    split = training.train(training.translate(*flags, name="split"), STEPS, name="split")
    assert_close(torch.tensor(split.losses), torch.tensor(whole.losses))
    training.assert_same_weights(split.weights, whole.weights)


def test_inference_in_a_random_layout(seed):
    generator, model, flags = draw_case(seed, trains=False)
    sizes = generator.choice([[(5, 7)], [(5, 7), (1, 1), (3, 2), (8, 18)]])
    check_module(model, *[(model.batch(*size)["inputs"],) for size in sizes], flags=flags)
