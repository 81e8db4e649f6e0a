"""Matrix products and attention, at sizes that end in the middle of every kind of tile and block."""

import platform

import pytest
import torch
import torch.nn.functional as F
from torch import nn, randn

from harness import assert_close, assert_identical, check_module, export, translate

# The empty name is the default, whose products have two versions.
CPUS = ["x86-64-v2", "x86-64-v3", "", "native"] if platform.machine() == "x86_64" else ["native"]


@pytest.fixture(params=CPUS)
def cpu(request):
    return ["--cpu", request.param]


@pytest.mark.parametrize(("depth", "columns"), [(1, 1), (5, 3), (64, 64), (259, 77), (515, 200)])
def test_weights_with_an_epilogue(cpu, depth, columns):
    model = nn.Sequential(nn.Linear(depth, columns), nn.GELU()).eval()
    shapes = [(2, 3), (1, 1), (1, 5), (1, 11), (3, 131)]
    info = check_module(model, *[[randn(*shape, depth)] for shape in shapes], flags=cpu)
    assert info["launches"] == 1


@pytest.mark.parametrize("transposed", ["", "lhs", "rhs", "lhs rhs"])
def test_batches_of_any_size(cpu, transposed):
    def stored(tensor, side):
        return tensor.mT.contiguous() if side in transposed else tensor

    def product(lhs, rhs):
        return (lhs.mT if "lhs" in transposed else lhs) @ (rhs.mT if "rhs" in transposed else rhs)

    sizes = [(2, 3, 4, 5), (1, 1, 1, 1), (3, 17, 33, 65), (2, 200, 301, 131), (700, 2, 3, 2)]
    examples = [[stored(randn(b, m, k), "lhs"), stored(randn(b, k, n), "rhs")] for b, m, k, n in sizes]
    check_module(product, *examples, flags=cpu)


def test_every_mix_of_tile_heights():
    weight = randn(400, 70)
    check_module(lambda x, y: (x @ weight, x @ y), *[[randn(rows, 400), randn(400, 70)] for rows in range(2, 38)])


def test_empty_products(tmp_path):
    plan = translate(
        export(torch.mm, [[randn(2, 3), randn(3, 4)], [randn(5, 6), randn(6, 7)]], tmp_path), tmp_path / "p"
    )
    for m, k, n in [(0, 3, 4), (2, 0, 4), (2, 3, 0)]:
        assert_identical(plan.run([randn(m, k), randn(k, n)]), [torch.zeros(m, n)])


def test_rows_that_are_not_evenly_spaced(cpu):
    layer = nn.Linear(20, 70).eval()
    check_module(nn.Sequential(Cropped(), layer), [randn(3, 9, 24)], [randn(7, 30, 24)], flags=cpu)


class Cropped(nn.Module):
    def forward(self, x):
        return x[:, 2:, 1:21].transpose(0, 1)


@pytest.mark.parametrize("dtype", [torch.float64, torch.int32, torch.int64, torch.bfloat16, torch.float16], ids=str)
def test_element_types(cpu, dtype):
    # Small integers keep the sums exact, so only the final rounding is left.
    def small(*shape):
        return torch.randint(-4, 5, shape).to(dtype)

    weight = small(300, 70)

    def products(x, y):
        return x @ weight, x @ y

    check_module(products, [small(2, 300), small(300, 3)], [small(23, 300), small(300, 81)], flags=cpu)


@pytest.mark.parametrize(
    ("inputs", "outputs", "options"),
    [
        (3, 20, {"kernel_size": 7, "stride": 2, "padding": 3}),
        (32, 130, {"kernel_size": 3, "padding": 1}),
        (1, 5, {"kernel_size": 3, "dilation": 2}),
        (20, 70, {"kernel_size": 1}),
        (12, 18, {"kernel_size": 3, "padding": 1, "groups": 3}),
    ],
)
def test_convolutions(cpu, inputs, outputs, options):
    model = nn.Sequential(nn.Conv2d(inputs, outputs, **options), nn.ReLU()).eval()
    check_module(model, [randn(2, inputs, 9, 11)], [randn(3, inputs, 21, 14)], flags=cpu)


def test_a_row_is_the_same_in_any_batch_on_any_threads(cpu, tmp_path):
    rows = randn(401, 700)
    plan = translate(export(nn.Linear(700, 150), [[rows[:2]], [rows]], tmp_path), tmp_path / "p", *cpu)
    (whole,) = plan.run([rows], "--threads", 16)
    for count in [1, 2, 5, 16, 200]:
        assert_identical(plan.run([rows[-count:]], "--threads", 1), [whole[-count:]])


def heads(batch, queries, keys, *, query_heads=2, key_heads=2, key_size=24, value_size=24):
    return [
        randn(batch, query_heads, queries, key_size),
        randn(batch, key_heads, keys, key_size),
        randn(batch, key_heads, keys, value_size),
    ]


@pytest.mark.parametrize(("key_size", "value_size"), [(16, 16), (64, 64), (24, 100), (100, 7)])
def test_grouped_attention(cpu, key_size, value_size):
    def attend(q, k, v):
        return F.scaled_dot_product_attention(q, k, v, enable_gqa=True)

    options = {"query_heads": 6, "key_heads": 2, "key_size": key_size, "value_size": value_size}
    sizes = [(2, 3, 5), (1, 1, 1), (1, 1, 300), (2, 67, 129)]
    info = check_module(attend, *[heads(*size, **options) for size in sizes], flags=cpu)
    assert info["launches"] <= 2


def test_a_query_is_the_same_among_any_others_on_any_threads(cpu, tmp_path):
    model = export(F.scaled_dot_product_attention, [heads(2, 3, 5), heads(3, 4, 6)], tmp_path)
    plan = translate(model, tmp_path / "p", *cpu)
    q, k, v = heads(2, 801, 200)
    (whole,) = plan.run([q, k, v], "--threads", 16)
    assert_close(whole, F.scaled_dot_product_attention(q, k, v))
    for count in [1, 5, 100]:
        assert_identical(plan.run([q[:1, :, -count:], k[:1], v[:1]], "--threads", 1), [whole[:1, :, -count:]])


def test_causal_attention(cpu):
    def attend(q, k, v):
        return F.scaled_dot_product_attention(q, k, v, is_causal=True)

    check_module(attend, heads(2, 3, 5), heads(1, 300, 300), heads(1, 150, 400), flags=cpu)


@pytest.mark.parametrize("masked", [-torch.inf, torch.finfo(torch.float32).min])
@pytest.mark.parametrize("spelling", ["fused", "softmax"])
def test_masked_rows_and_blocks(cpu, spelling, masked):
    def attend(q, k, v, bias):
        if spelling == "fused":
            return F.scaled_dot_product_attention(q, k, v, bias)
        return (q @ k.mT * 0.2 + bias).softmax(-1) @ v

    bias = randn(1, 2, 170, 290)
    bias[..., :40, :128] = bias[..., 90:, 128:256] = bias[..., [0, 77, 169], :] = masked
    bias[:, 1, :, 256:] = masked
    check_module(attend, [*heads(2, 3, 5), randn(2, 2, 3, 5)], [*heads(1, 170, 290), bias], flags=cpu)


@pytest.mark.parametrize("bias_heads", [1, 4])
def test_a_bias_that_all_queries_share(cpu, bias_heads):
    """With a bias for each head, the queries of one key-value head no longer share it."""

    def attend(q, k, v, bias):
        return F.scaled_dot_product_attention(q, k, v, bias, enable_gqa=True)

    examples = [
        [*heads(batch, queries, keys, query_heads=4), randn(batch, bias_heads, 1, keys)]
        for batch, queries, keys in [(2, 3, 5), (3, 60, 33), (3, 70, 300)]
    ]
    bias = examples[-1][-1]
    bias[0, 0, :, :128] = bias[1, ..., 100:] = bias[2, -1] = -torch.inf
    check_module(attend, *examples, flags=cpu)


def test_large_scores_and_nan(cpu):
    q, k, v = heads(1, 9, 200)
    q[0, 0, 4, 0] = torch.nan
    k[:, :, 150] *= 300
    check_module(lambda q, k, v: (q @ k.mT).softmax(-1) @ v, [q, k, v], flags=cpu)


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float64, 1e-12), (torch.bfloat16, 2**-8)], ids=str)
def test_attention_element_types(tmp_path, dtype, tolerance):
    inputs = [tensor.to(dtype) for tensor in heads(2, 13, 140)]
    plan = translate(export(F.scaled_dot_product_attention, [inputs], tmp_path), tmp_path / "p")
    (actual,) = plan.run(inputs)
    assert actual.dtype == dtype
    assert_close(actual.double(), F.scaled_dot_product_attention(*[tensor.double() for tensor in inputs]), tolerance)


def test_attention_over_no_keys(tmp_path):
    plan = translate(export(F.scaled_dot_product_attention, [heads(2, 3, 5), heads(3, 4, 6)], tmp_path), tmp_path / "p")
    assert_identical(plan.run(heads(2, 3, 0)), [torch.zeros(2, 2, 3, 24)])
    assert_identical(plan.run(heads(2, 0, 5)), [torch.zeros(2, 2, 0, 24)])


def test_another_architecture_gets_the_same_kernels(tmp_path):
    layer = nn.TransformerEncoderLayer(48, 2, 100, dropout=0, batch_first=True)
    model = export(layer, [[randn(2, 3, 48)], [randn(3, 4, 48)]], tmp_path)
    arm, x86 = (translate(model, tmp_path / cpu, "--cpu", cpu).info for cpu in ["neoverse-n1", "x86-64-v4"])
    assert arm["launches"] == x86["launches"]
