"""The kernels that only training needs, mostly written as IR so that each is met at awkward sizes."""

import numpy as np
import pytest
import torch
from torch import nn, randn

from harness import assert_close, assert_identical, check_module, translate
from harness.cuda import TARGET_FLAGS
from harness.training import Training


@pytest.fixture(params=TARGET_FLAGS)
def build(request, tmp_path):
    def build(text):
        source = tmp_path / "model.mlir"
        source.write_text(text)
        return translate(source, tmp_path / "model.plan", *request.param)

    return build


def main(arguments, results, body):
    """A program whose arguments and results are given as names and their types."""

    def port(name, type):
        return f'{type} {{graph.name = "{name}"}}'

    return f"""func.func @main({", ".join(f"%{name}: {port(name, type)}" for name, type in arguments.items())})
        -> ({", ".join(port(name, type) for name, type in results.items())}) {{
      {body}
      return {", ".join(f"%{name}" for name in results)} : {", ".join(results.values())}
    }}"""


def tensor(shape, element="f32"):
    return f"!graph.tensor<[{shape}], {element}>"


def attention_with_gradient(key_size, value_size, flag, element="f32"):
    q, k, v, o, bias = (
        tensor(shape, element)
        for shape in [f"b, s, 4, {key_size}", f"b, t, 2, {key_size}", f"b, t, 2, {value_size}"]
        + [f"b, s, 4, {value_size}", "b, 4, s, t"]
    )
    return main(
        {"q": q, "k": k, "v": v, "g": o, "bias": bias, "keep": bias},
        {"o": o, "dq": q, "dk": k, "dv": v},
        f"""%o = graph.attention %q, %k, %v, %bias, %keep scale 0.2 {flag} : ({q}, {k}, {v}, {bias}, {bias}) -> {o}
        %dq, %dk, %dv = graph.attention_gradient %q, %k, %v, %o, %g, %bias, %keep scale 0.2 {flag}
            : ({q}, {k}, {v}, {o}, {o}, {bias}, {bias}) -> ({q}, {k}, {v})""",
    )


def attention_inputs(b, s, t, key_size, value_size):
    bias = randn(b, 4, s, t) + torch.full((s, t), -torch.inf).triu(1)
    bias[..., 100:, :64] = -torch.inf
    keep = (randn(b, 4, s, t) > -1) * 1.25
    values = [randn(b, t, 2, value_size), randn(b, s, 4, value_size)]
    return [randn(b, s, 4, key_size), randn(b, t, 2, key_size), *values, bias, keep]


def attend(inputs, softmax):
    q, k, v, gradient, bias, keep = (tensor.double() for tensor in inputs)
    leaves = [leaf.requires_grad_() for leaf in (q, k, v)]
    k, v = (shared.repeat_interleave(2, 2) for shared in (k, v))
    weights = softmax(torch.einsum("bshd,bthd->bhst", q, k) * 0.2 + bias, -1) * keep
    output = torch.einsum("bhst,bthe->bshe", weights, v)
    return [result.detach().float() for result in (output, *torch.autograd.grad(output, leaves, gradient))]


@pytest.mark.parametrize(
    ("sizes", "flag", "softmax"), [((64, 64), "zeroesMaskedRows", torch._safe_softmax), ((7, 70), "", torch.softmax)]
)
def test_attention_with_dropout_and_its_gradient(build, sizes, flag, softmax):
    plan = build(attention_with_gradient(*sizes, flag))
    for shape in [(1, 2, 2), (2, 0, 5), (2, 3, 0), (2, 5, 70), (1, 131, 135)]:
        inputs = attention_inputs(*shape, *sizes)
        results = plan.run(inputs, "--threads", 3)
        assert_close(results, attend(inputs, softmax))
    assert_identical(plan.run(inputs, "--threads", 1), results)
    inputs[4][0, 1, 2] = -torch.inf
    assert_close(plan.run(inputs), attend(inputs, softmax))


def test_attention_gradient_in_bf16(build):
    plan = build(attention_with_gradient(16, 16, "", "bf16"))
    inputs = [tensor.bfloat16() for tensor in attention_inputs(1, 70, 70, 16, 16)]
    assert_close([result.float() for result in plan.run(inputs)], attend(inputs, torch.softmax), 2**-7)


def test_random_numbers_are_threefry(build):
    words = tensor("n", "i64")
    plan = build(
        main(
            {"key": words, "counter": words},
            {"given": tensor("n"), "counted": tensor("n")},
            f"""%given = graph.random %key, %counter : ({words}, {words}) -> {tensor("n")}
            %index = graph.iota : {words}
            %twice = graph.binary add %index, %index : ({words}, {words}) -> {words}
            %counted = graph.random %key, %twice : ({words}, {words}) -> {tensor("n")}""",
        )
    )
    # Random123's known answers for Threefry-2x32 with 13 rounds.
    keys = np.array([0, 2**64 - 1, 0x03707344_13198A2E], np.uint64).view(np.int64)
    counters = np.array([0, 2**64 - 1, 0x85A308D3_243F6A88], np.uint64).view(np.int64)
    assert plan.run([keys, counters])[0].tolist() == [word / 2**24 for word in (0x9D1C5E, 0xFD36D0, 0xBA3E47)]
    given, counted = plan.run([torch.full((10_001,), 5), torch.arange(10_001) * 2])
    assert_identical(counted, given)
    assert abs(given.mean() - 0.5) < 0.01


@pytest.mark.parametrize("run", ["", ", w"])
def test_colliding_updates_are_added_in_order(build, run):
    source, updates, index = tensor(f"b, n{run}"), tensor(f"b, u{run}"), tensor("u", "i64")
    plan = build(
        main(
            {"source": source, "updates": updates, "index": index},
            {"sum": source},
            f"""%sum = graph.scatter %source, %updates at [%index] dim 1 accumulates
                : ({source}, {updates}, {index}) -> {source}""",
        )
    )
    for b, n, u in [(1, 1, 1), (2, 3, 0), (0, 3, 2), (2, 700 if run else 17_000, 300)]:
        width = [37] if run else []
        inputs = [randn(b, n, *width), randn(b, u, *width), torch.randint(-n, n, (u // 3 + 1,)).repeat(3)[:u]]
        expected = inputs[0].clone()
        for position, slot in enumerate(inputs[2]):
            expected[:, slot] += inputs[1][:, position]
        for threads in [1, 3]:
            assert_identical(plan.run(inputs, "--threads", threads), [expected])


def test_a_deep_product_of_transposed_sides():
    def operands(rows, depth, columns):
        return [randn(depth, rows), randn(columns, depth)]

    sizes = [(2, 3, 4), (270, 130, 70), (7, 2 * 8192 + 3, 300)]
    check_module(lambda lhs, rhs: lhs.T @ rhs.T, *[operands(*size) for size in sizes])


class Wide(nn.Module):
    """Its loss, its gradients' norms and its bias's gradient are each too long for one sum."""

    def __init__(self):
        super().__init__()
        self.weight, self.bias = nn.Parameter(randn(16_411)), nn.Parameter(randn(127))

    def forward(self, x):
        return (x + self.bias).tanh().square().mean() + self.weight.sin().sum()


@pytest.mark.parametrize("flags", TARGET_FLAGS)
def test_sums_in_stages(tmp_path, flags):
    Training(Wide(), [{"x": randn(131, 127)}], tmp_path).check(*flags, steps=2)
