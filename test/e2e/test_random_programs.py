"""Seeded random programs, which reach the combinations of views, fusion and sharding that no one thinks of."""

import random

import pytest
import torch
import torch.nn.functional as F

from harness import check_module

# Batch and length. No size repeats, so shapes that agree in every example agree symbolically.
SIZES = [(11, 13), (8, 19), (9, 37)]
STEPS = 24
MOST_ELEMENTS = 200_000
LAYOUTS = [
    [],
    ["--cpu", "native"],
    ["--parallel", "tp=2"],
    ["--cpu", "x86-64-v2"],
    ["--parallel", "dp=3"],
]


def along(x, dim, key):
    return x[(slice(None),) * dim + (key,)]


def positions(x, dim):
    return torch.arange(x.shape[dim]).view([-1] + [1] * (x.dim() - dim - 1))


def written_through_view(x, y, dim):
    x = x.clone()
    along(x, dim, slice(1, None, 2)).mul_(along(y, dim, slice(1, None, 2)))
    return x


def attend(x, y, dim):
    heads = [tensor.unflatten(2, (2, -1)).transpose(1, 2) for tensor in (x, y, x * y)]
    return F.scaled_dot_product_attention(*heads, is_causal=dim % 2 == 0)


# Each takes two tensors and a dimension of the first. It is used only where it works on every example.
OPERATIONS = [
    lambda x, y, dim: x + y,
    lambda x, y, dim: x * y.tanh(),
    lambda x, y, dim: torch.maximum(x, y),
    lambda x, y, dim: x / (y.abs() + 1),
    lambda x, y, dim: torch.where(positions(x, dim) % 3 == 1, x, y),
    lambda x, y, dim: F.gelu(x),
    lambda x, y, dim: F.silu(x) * y.sigmoid(),
    lambda x, y, dim: x.transpose(dim, -1),
    lambda x, y, dim: x.movedim(dim, 0),
    lambda x, y, dim: x.flatten(dim, dim + 1),
    lambda x, y, dim: x.unflatten(dim, (2, -1)),
    lambda x, y, dim: x.unflatten(dim, (-1, 3)),
    lambda x, y, dim: x.unsqueeze(dim),
    lambda x, y, dim: x.expand_as(y),
    lambda x, y, dim: x.flip(dim),
    lambda x, y, dim: x.roll(1, dim),
    lambda x, y, dim: along(x, dim, slice(1, None)),
    lambda x, y, dim: along(x, dim, slice(None, None, 2)),
    lambda x, y, dim: along(x, dim, -1),
    lambda x, y, dim: torch.cat([x, y], dim),
    lambda x, y, dim: torch.stack([x, y], dim),
    lambda x, y, dim: F.pad(x, (2, 1), value=0.5),
    lambda x, y, dim: x.index_select(dim, torch.arange(11) * 5 % x.shape[dim]),
    lambda x, y, dim: x.mean(dim),
    lambda x, y, dim: x - x.mean(dim, keepdim=True),
    lambda x, y, dim: x.amax(dim, keepdim=True),
    lambda x, y, dim: x.mean((dim, -1), keepdim=True),
    lambda x, y, dim: x.softmax(dim),
    lambda x, y, dim: x.cumsum(dim) / x.shape[dim],
    lambda x, y, dim: x * (x.square().mean(-1, keepdim=True) + 0.1).rsqrt(),
    lambda x, y, dim: x @ y.transpose(-1, -2) / x.shape[-1],
    lambda x, y, dim: x.transpose(-1, -2) @ y / x.shape[-2],
    lambda x, y, dim: F.max_pool2d(x, 3, 2, 1),
    written_through_view,
    attend,
]


class Program(torch.nn.Module):
    """Grows by trial: a step stays if it gives tensors of a fair size on every example."""

    def __init__(self, seed, examples):
        super().__init__()
        self.layers, self.steps = torch.nn.ModuleList(), []
        self.choose, self.traces = random.Random(seed), [list(example) for example in examples]
        self.add_layer(0)
        while len(self.steps) < STEPS:
            count = len(self.traces[0])
            first = max(self.choose.randrange(count) for _ in range(3))  # Long chains fuse most.
            if self.choose.random() < 0.15:
                self.add_layer(first)
            else:
                dim = self.choose.randrange(self.traces[0][first].dim())
                self.add(self.choose.choice(OPERATIONS), first, self.choose.randrange(count), dim)

    def add_layer(self, operand):
        widths = {trace[operand].shape[-1] for trace in self.traces}
        if len(widths) == 1:
            layer = torch.nn.Linear(widths.pop(), self.choose.choice([6, 24, 33, 64]))
            self.layers.append(layer)
            self.add(lambda x, y, dim: layer(x), operand, operand, 0)

    def add(self, operation, first, second, dim):
        try:
            with torch.no_grad():
                results = [operation(trace[first], trace[second], dim) for trace in self.traces]
        except (RuntimeError, IndexError, ValueError):
            return
        # The exporter fixes or guards a dimension that is small in the example that it traces.
        extents = list(zip(*(result.shape for result in results), strict=True))
        stays_dynamic = all(len(set(sizes)) == 1 or min(sizes) > 3 for sizes in extents)
        if stays_dynamic and all(0 < x.numel() < MOST_ELEMENTS and 0 < x.dim() <= 5 for x in results):
            self.steps.append((operation, first, second, dim))
            for trace, result in zip(self.traces, results, strict=True):
                trace.append(result)

    def forward(self, x, y):
        values, unread = [x, y], set()
        for operation, first, second, dim in self.steps:
            unread = unread - {first} | {len(values)}
            values.append(operation(values[first], values[second], dim))
        # The offset keeps a result that cancels from being judged by its rounding noise.
        return [values[index] + 0.5 if index % 2 else values[index].cos() for index in sorted(unread)]


def check_program(seed, flags):
    torch.manual_seed(seed)
    examples = [(torch.randn(*size, 24), torch.randn(*size, 24)) for size in SIZES]
    form = "pt2-core" if seed % 4 == 3 else "pt2"
    check_module(Program(seed, examples).eval(), *examples, form=form, flags=flags)


@pytest.mark.parametrize("seed", range(30))
def test_random_program_matches_pytorch(seed):
    check_program(seed, LAYOUTS[seed % len(LAYOUTS)])
