"""PyTorch's operators, family by family, against PyTorch: as exported and decomposed, at sizes that were not traced."""

import pytest
import torch
import torch.nn.functional as F
from torch import bfloat16, float16, float64, int8, int32, uint8
from torch.utils._pytree import tree_flatten_with_path

from harness import assert_close, export, translate

INF, NAN = float("inf"), float("nan")
FORMS = ["pt2", "pt2-core"]
FAMILIES = []


def family(*examples, tolerance=1e-4):
    """Registers a function that returns named results. An example gives each argument as a shape or as a tensor."""

    def register(function):
        FAMILIES.extend(pytest.param(function, examples, tolerance, f, id=f"{function.__name__}-{f}") for f in FORMS)
        return function

    return register


def special():
    return torch.tensor([0.0, -0.0, 0.5, -1.5, 2.5, 3.0, -7.25, 30.0, -100.0, INF, -INF, NAN])


MATRICES = [[(4, 6)] * 2, [(3, 37)] * 2, [(1, 1)] * 2]


@family(*MATRICES)
def elementwise(x, y):
    positive = x.abs() + 0.1
    return {
        "exponentials": (x.exp(), x.expm1(), x.exp2(), x.tanh(), x.sigmoid(), x.erf()),
        "logarithms": (positive.log(), positive.log1p(), positive.log2(), positive.log10()),
        "trigonometry": (x.sin(), x.cos(), x.tanh().tan()),
        "powers": (x**2, x**3, x.square(), positive**-0.5, positive**y, 2**x, positive.sqrt(), positive.rsqrt()),
        "sums": (x.add(y, alpha=2.5), x.sub(y, alpha=3), 1 - x, -x, x + y[0], x * y[:, :1]),
        "quotients": (x / positive, 3 / positive, x // positive, x % -0.7, x.fmod(0.7)),
        "truncated": x.div(0.3, rounding_mode="trunc"),
        "terms": (x.addcmul(y, y, value=0.5), x.addcdiv(y, positive), x.lerp(y, 0.3), x.lerp(y, positive)),
        "clamps": (x.clamp(-0.5, 0.5), x.clamp(min=y), x.clamp_max(0), x.clamp(1, -1), x.max(y), x.minimum(y)),
        "comparisons": (x > y, x <= 0.25, x == x.abs(), x != y[0], (x > 0) & (y < 0), ~(x > 0) | (y >= 1)),
        "logic": (x.relu().logical_not(), x.relu().logical_and(y), (x > 0) ^ (y > 0), (x > 0) + (y > 0)),
        "choices": (x.where(y > 0, -1), torch.where(x > 0, 1, 2.5), x.masked_fill(y[0] > 0, -INF)),
    }


@family([special()])
def special_values(x):
    return {
        "rounding": (x.floor(), x.ceil(), x.round(), x.trunc(), x.sign(), x // 2, x // -0.5, x[:9] % 2),
        "tests": (x.isnan(), x.isinf(), x.isfinite(), x.nan_to_num(1, 2, 3), x.nan_to_num(), x.bool()),
        "activations": (x.relu(), F.softplus(x), F.elu(x), F.logsigmoid(x), F.hardtanh(x), x.clamp(min=0)),
        "extremes": (x.max(), x.argmax(), x.argmin(), x[:11].argmax(), x[10:11].logsumexp(0), x[:10].logsumexp(0)),
    }


@family([torch.tensor([-128, -7, -1, 0, 3, 8, 127]), torch.tensor([5, 2, -3, 7, -2, 4, 1]), (7,)])
def type_promotion(n, m, x):
    small, unsigned = n.to(int8), n.to(uint8)
    return {
        "division": (n // m, n % m, n.fmod(m), n.div(m, rounding_mode="trunc"), n / m, n // 2.5),
        "integers": (n**2, n & m, n | 1, ~n, n.abs(), n.sign(), n.round(), n.clamp(-2, 2), n * 2**40, n.sigmoid()),
        "narrow": (small + 1, small + unsigned, unsigned * 3, unsigned > small, unsigned // 3, unsigned.max()),
        "mixed": (n + x, n * 0.5, x.double() + x, x.half() + x.bfloat16(), n.int() + n[0], x + n[0].double()),
        "comparisons": (n > 2.5, n == x, n.to(int32) < m, (n > 0) == 1, x.half() > x[0], (n > 0) > (m > 0)),
        "booleans": ((n > 0) * x, (n > 0) * (m > 0), (n > 0) + 1, (n > 0).sum(), (n > 0).cumsum(0), (n > 0).max()),
        "conversions": ((x * 9).long(), n.to(float16), x.to(float64), n.type_as(x), small.sum(), torch.cat([n, x])),
    }


@family([(5, 33)], tolerance=0)
def half_precision_with_numbers(x):
    low, half = x.to(bfloat16), x.to(float16)
    return {"bf16": (low * 0.1, low / 3, low * 0.125, low * x[0, 0], low > 0.1), "f16": (half * 1e-3, half / 7e4)}


@family([(4, 6), (6,)], [(1, 6), (6,)], [(19, 6), (6,)])
def activations(x, slopes):
    x = 4 * x
    plain = [F.relu6, F.silu, F.mish, F.selu, F.hardsigmoid, F.hardswish, F.gelu, F.leaky_relu, F.glu, F.softsign]
    return {
        "plain": [function(x) for function in plain],
        "tuned": (F.gelu(x, approximate="tanh"), F.elu(x, 0.3), F.celu(x, 2), F.softplus(x, 2, 1), F.hardtanh(x, 0, 2)),
        "prelu": (F.prelu(x, slopes), F.prelu(x, slopes[:1]), F.threshold(x, 0.5, -2)),
        "softmax": (x.softmax(0), x.softmax(-1, dtype=float64), x.log_softmax(0), x.log_softmax(1)),
        "dropout": F.dropout(x, 0.5, training=False),
    }


@family([(3, 5, 6)], [(2, 35, 6)], [(1, 2, 6)])
def reductions(x):
    ties = x.round()
    return {
        "sums": (x.sum(), x.sum((0, 2)), x.sum(1, keepdim=True), x.mean(), x.mean((-1, 0)), x.prod(2), x.cumsum(1)),
        "extremes": (x.amax((0, 1)), x.amin(2), x.max(), *ties.max(1), *ties.min(-1, keepdim=True)),
        "indices": (ties.argmax(), ties.argmax(0), ties.argmin(1, keepdim=True), ties.argmin(keepdim=True)),
        "truth": ((x > 1).any(), (x > 1).any(1), (x > -1).all((0, 2), keepdim=True), ties.count_nonzero(1)),
        "moments": (x.var(), x.var(1, correction=0), x.std((1, 2), keepdim=True), *torch.var_mean(x, 2)),
        "norms": [torch.linalg.vector_norm(x, order, 1) for order in (1, 2, 3, INF)] + [x.norm(), F.normalize(x)],
        "others": (x.logsumexp((0, 2)), F.cosine_similarity(x, x[:1] + 1, dim=2), x.sum().sum(0)),
    }


@family([(4, 7, 6)], [(3, 12, 6)], [(2, 9, 6)])
def views(x):
    return {
        "shapes": (x.view(-1, 3), x.flatten(1), x.unflatten(2, (2, -1)), x[:, :1, None].squeeze((1, 2)), x.ravel()),
        "transposes": (x.permute(2, 0, 1), x.mT, x[0].T, x[1].t(), x.movedim(0, 2), x.movedim((0, 1), (2, 0))),
        "copied": x.transpose(0, 2).reshape(6, -1),
        "slices": (x[:, 1:], x[:, :-2], x[:, -3:], x[:, 1::3], x[..., 5:2], x[..., :99], x[-1], x.narrow(1, -4, 2)),
        "expanded": (x[:, :1].expand(-1, 5, -1), x[0].expand_as(x), *torch.broadcast_tensors(x[0, 0], x[..., :1])),
        "splits": (*x.split(4, 2), *x.split([1, 5], -1), *x.chunk(4, 2), *x.unbind(2), *x.tensor_split(4, 2)),
        "diagonals": (x[:, :4].diagonal(1, 2, 1), x[:, :6].diagonal(-2, 1, 2)),
        "windows": x.unfold(2, 3, 2),
    }


@family([(4, 7), (4, 3)], [(5, 19), (5, 8)], [(3, 4), (3, 1)])
def movement(x, y):
    image = x[None, None]
    return {
        "joins": (torch.cat([x, y, x], -1), torch.cat([x.new_empty(0), y], 1), torch.stack([x, -x], 1)),
        "repeats": (x.repeat(2, 1, 3), y.tile(2), x.repeat_interleave(2, 0), y.repeat_interleave(3)),
        "reversals": (x.flip(0, 1), x.roll((1, -2), (0, 1)), x.roll(3)),
        "padding": [F.pad(image, (2, 1, 0, 2), mode) for mode in ("constant", "reflect", "replicate", "circular")],
        "cropping": F.pad(x, (-1, 3), value=-INF),
        "triangles": (x.triu(), x.triu(2), x.tril(-1), (x > 0).tril()),
        "differences": (x.diff(), x.diff(2, dim=1, prepend=y)),
    }


@family([(4, 7)], [(1, 1)], [(3, 20)])
def sizes(x):
    rows, columns = x.shape
    return {
        "filled": (x.new_ones(rows + 1, 2), torch.zeros_like(x, dtype=int32), torch.full((columns,), rows)),
        "ranges": (torch.arange(columns), torch.arange(3, 2 * columns + 3, 2), torch.arange(columns, 0, -1)),
        "fractions": (torch.arange(0, 1, 0.3), torch.linspace(-1, 2, 7), torch.arange(columns, dtype=x.dtype)),
        "grids": (torch.eye(3, 5), *torch.meshgrid(x[0], x[:, 0], indexing="xy")),
        "integers": (x * x.numel(), x + columns // 3, x - columns % 3, x * torch.sym_max(rows, columns)),
        "floats": (x / columns**0.5, x * (rows / columns), x * torch.sym_int(columns * 1.5)),
        "constants": (torch.tensor([[1, 2], [3, 4]]).t() + 1, x * torch.tensor(0.3), torch.tensor([True, False])),
    }


def indexed(rows, count):
    return [(rows, 5, 4), torch.stack([torch.randperm(4) for _ in range(count)]), (count, 4)]


@family(indexed(6, 3), indexed(9, 2), indexed(4, 1))
def indexing(x, index, values):
    row, plane = index[0], x[:, 0]
    return {
        "advanced": (x[index], x[:, -index], x[index, row], x[index, :, row], x[:, row, index], x[1, :, row - 4]),
        "lookups": (F.embedding(index, plane), x.index_select(1, row)),
        "gathers": (plane.gather(0, index), plane.gather(1, index[:, :2]), x[:2, 0].take_along_dim(row[None], 1)),
        "scatters": (
            plane.scatter(1, index, values),
            plane.scatter(0, index, 2.5),
            plane.scatter_add(0, index, values),
        ),
        "puts": (plane.index_put((row,), values[0]), plane.index_put((index, row), values, accumulate=True)),
        "rows": (x.index_fill(1, row, -1), x.index_copy(1, row, 2 * x[:, :4]), x.index_add(2, row // 2, x, alpha=2)),
        "parts": (x.select_scatter(2 * plane, 1, 3), x.slice_scatter(x[:, :2] + 1, 1, 1, 5, 2)),
    }


@family([(5, 6), (6,)], [(2, 6), (6,)], [(21, 6), (6,)])
def writes_through_views(x, v):
    a, b, c, d, e, f = (x + i for i in range(6))
    before, column, whole = a * 1, a[:, 1], a.t()
    a[0] = v
    column.mul_(2)
    a[:, 2::2] += 1
    b.view(-1, 2, 3).transpose(1, 2)[:, 1].zero_()
    b.chunk(2, 1)[1].add_(b[:, :3]).relu_()
    # The first three are views, and the others copies.
    for alias in (c.reshape(-1), c.contiguous(), c.to(c.dtype), c.t().reshape(-1), c.t().contiguous(), c.double()):
        alias[0] += 10
    c.clone().fill_(7)
    c.to(c.dtype, copy=True).neg_()
    d.detach()[-1].fill_(3)
    d[d > 3.5] = 0
    d[:, torch.tensor([4, 0])] = v[:2]
    e[:2, :2].diagonal().copy_(v[:2])
    e[1].masked_fill_(v > 0, -1).clamp_(max=4)
    f.unsqueeze_(0)[0, :, 5].pow_(2)
    mask = torch.zeros_like(x, dtype=torch.bool)
    mask[:, 3:] |= x[:, :3] > 0
    return {"earlier": (before, column, whole), "written": (a, b, c, d, e, f, mask)}


@family([(2, 5, 6), (6, 4), (4,)], [(3, 17, 6), (6, 4), (4,)], [(1, 1, 6), (6, 4), (4,)])
def products(x, w, v):
    square = w[:4]
    return {
        "matmul": (x @ w, x @ x.mT, w @ v, v @ v, w[:, 0] @ x.mT, x[:, None] @ w.expand(3, 6, 4), v.outer(x[0, 0])),
        "linear": (F.linear(x, w.t(), v), F.linear(x, w[:, 0]), v.addmm(x[0], w, beta=0.5, alpha=2)),
        "batched": (x.baddbmm(x @ x.mT, x, alpha=0.1), (x * NAN).baddbmm(x @ x.mT, x, beta=0)),
        "einsum": [
            torch.einsum("bsd,btd->bst", x, x),
            torch.einsum("...d,de", x, w),
            torch.einsum("bsd,de,e->sb", x, w, v),
            torch.einsum("bsd,e->bed", x, v),
            torch.einsum("ii->i", square),
            torch.einsum("ij,ji", square, square),
            torch.einsum("bsd,bsd->bs", x, x[:1]),
        ],
    }


@family([(2, 4, 5, 8), (2, 4, 7, 8)], [(3, 4, 19, 8), (3, 4, 11, 8)], [(1, 4, 1, 8), (1, 4, 1, 8)])
def attention(q, k):
    attend, v = F.scaled_dot_product_attention, k.flip(-1)
    bias = q[:, :1, :, :1] * k[:, :1, None, :, 0]
    return {
        "plain": (attend(q, k, v), attend(q, k, v[..., :3], scale=0.1), attend(q, k, v, is_causal=True)),
        "masked": (attend(q, k, v, bias), attend(q, k, v, bias > 0.5), attend(q, k, v, bias[0, 0] > 0)),
        "grouped": (attend(q, k[:, :2], v[:, :2], enable_gqa=True), attend(q, k[:, :1], v[:, :1])),
        "ranks": (attend(q[:, 0], k[:, 0], v[:, 0]), attend(q[None], k[None], v[None], bias[None])),
    }


@family([(2, 6, 5, 4), (6,)], [(3, 6, 9, 4), (6,)], [(1, 6, 2, 4), (6,)])
def normalization(x, c):
    return {
        "layer": (F.layer_norm(x, (4,), c[:4], c[2:]), F.layer_norm(x.transpose(1, 2), (6, 4), eps=0.1)),
        "rms": (F.rms_norm(x, (4,), c[:4]), F.rms_norm(x, (4,), eps=0.5)),
        "group": (F.group_norm(x, 2, c, -c), F.group_norm(x, 6), F.instance_norm(x, weight=c)),
        "batch": (F.batch_norm(x, c, c.abs(), -c, c), F.batch_norm(x[..., 0, 0], c, c.exp())),
        "measured": F.batch_norm(x, None, None, c, training=True),
    }


@family([(2, 4, 9, 8), (6, 4, 3, 2)], [(1, 4, 14, 8), (6, 4, 3, 2)], [(3, 4, 7, 8), (6, 4, 3, 2)])
def convolution(x, w):
    bias = w[:, 0, 0, 0]
    return {
        "planes": (F.conv2d(x, w, bias, (2, 1), (1, 0)), F.conv2d(x, w[:, :2], dilation=2, groups=2)),
        "same": F.conv2d(x[0], w, padding="same"),
        "others": (F.conv1d(x[..., 0], w[..., 0], bias, 3, 2), F.conv3d(x[:, None], w[:, None], padding=1)),
        "transposed": F.conv_transpose2d(x, w[:4, :3], bias, 2, (1, 0), (1, 0), groups=2),
        "shuffles": (F.pixel_shuffle(x, 2), F.pixel_unshuffle(x[:, :, :4], 2)),
    }


@family([(2, 3, 9, 7)], [(1, 3, 9, 7)])
def pooling(x):
    return {
        "max": (F.max_pool2d(x, 2), F.max_pool2d(x, 3, 2, 1, ceil_mode=True), F.max_pool2d(x, 2, 2, 1, ceil_mode=True)),
        "dilated": (F.max_pool1d(x[:, 0], 2, 1, dilation=3), F.max_pool3d(x[:, None], (1, 2, 3))),
        "average": [F.avg_pool2d(x, (4, 2), 2, 1, ceil, counts) for ceil in (False, True) for counts in (False, True)],
        "adaptive": [F.adaptive_avg_pool2d(x, size) for size in (1, (3, 7), (4, 5), (11, 2))],
        "others": (F.avg_pool1d(x[:, 0], 3), F.adaptive_avg_pool1d(x[:, 0], 3), F.adaptive_max_pool2d(x, (3, 1))),
    }


@family([(2, 3, 9, 6)], [(1, 3, 14, 6)], [(1, 3, 5, 6)])
def dynamic_images(x):
    resize = F.interpolate
    return {
        "pools": (F.max_pool2d(x, 3, 2, 1), F.avg_pool2d(x, 2, ceil_mode=True), F.adaptive_avg_pool2d(x, (2, 4))),
        "nearest": (resize(x, scale_factor=2), resize(x, (7, 4)), resize(x, (4, 11), mode="nearest-exact")),
        "linear": (resize(x, scale_factor=1.5, mode="bilinear"), resize(x, 4, mode="bilinear", align_corners=True)),
        "cubic": resize(x, (8, 13), mode="bicubic"),
    }


@family([(4, 5), torch.tensor([1, -100, 4, 0])], [(2, 5), torch.tensor([3, 3])])
def losses(x, labels):
    return {
        "classes": [F.cross_entropy(x, labels, reduction=reduction) for reduction in ("mean", "sum", "none")],
        "smoothed": (F.cross_entropy(x, labels, label_smoothing=0.1), F.cross_entropy(x, x.cos().softmax(1))),
        "weighted": F.nll_loss(x, labels, x[0].abs()),
        "distances": (F.mse_loss(x, x.tanh()), F.l1_loss(x, x.tanh(), reduction="sum")),
    }


@pytest.mark.parametrize("function, examples, tolerance, form", FAMILIES)
def test_operators_match_pytorch(function, examples, tolerance, form, tmp_path):
    examples = [[torch.randn(given) if isinstance(given, tuple) else given for given in row] for row in examples]
    plan = translate(export(function, examples, tmp_path, form), tmp_path / "model.plan")
    mismatches = []
    for example in examples:
        results, _ = tree_flatten_with_path(function(*example))
        for actual, (path, expected) in zip(plan.run(example), results, strict=True):
            try:
                assert_close(actual, expected, tolerance)
            except AssertionError as error:
                mismatches.append(f"{''.join(map(str, path))} on {list(example[0].shape)}: {str(error)[:400]}")
    assert not mismatches, "\n".join(mismatches)
