"""Branches, loops and sizes that depend on data."""

import pytest
import torch
from torch import randn, tensor
from torch._higher_order_ops import associative_scan, scan
from torch._higher_order_ops.map import map as map_rows

from harness import check_module, check_onnx, export, refusal
from harness.cuda import TARGET_FLAGS
from harness.training import Training


class Gated(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.up, self.left, self.right = torch.nn.Linear(6, 22), torch.nn.Linear(22, 6), torch.nn.Linear(22, 6)

    def forward(self, x):
        h = self.up(x).tanh()
        y, z = torch.cond(x.sum() > 0, lambda a: (self.left(a), a * 2), lambda a: (self.right(a).sin(), a - 1), (h,))
        return {"loss": (y * x).mean() + z.mean(), "y": y}


@pytest.mark.parametrize("flags", [*TARGET_FLAGS, ["--parallel", "dp=2"], ["--parallel", "tp=2"]])
def test_a_branch_with_weights(flags):
    check_module(Gated(), [randn(4, 6) + 1], [randn(7, 6) - 1], flags=flags)


@pytest.mark.parametrize("layout", ["dp=2,tp=2", "cp=2", "tp=2,sp=1"])
def test_devices_share_the_work_around_control_flow(layout):
    class Block(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.before, self.after = (torch.nn.TransformerEncoderLayer(8, 2, 12, 0, batch_first=True) for _ in "ab")

        def forward(self, x):
            y = torch.cond(x.sum() > 0, torch.sin, torch.cos, (self.before(x),))
            gate, value = y.chunk(2, -1)
            return self.after(torch.cat([gate * value, value], -1) + y[y > 0].mean())

    check_module(Block(), [randn(3, 5, 8) + 1], [randn(2, 9, 8) - 1], flags=["--parallel", layout])


def test_a_branch_trains(tmp_path):
    Training(Gated(), [{"x": randn(4, 6) + shift} for shift in (1, -1, 1)], tmp_path).check()


def halve_until_small(x):
    def step(count, value):
        value = torch.cond(count % 2 == 0, lambda a: a / 2, lambda a: a / 3, (value,))
        return count + 1, value

    return torch.while_loop(lambda count, value: value.abs().max() > 1, step, (tensor(0), x))


@pytest.mark.parametrize("flags", [*TARGET_FLAGS, ["--parallel", "dp=2"]])
def test_a_loop_runs_as_often_as_its_data_says(flags):
    check_module(halve_until_small, [randn(3, 5) * 100], [randn(9, 5) * 1e4], [torch.zeros(2, 5)], flags=flags)


@pytest.mark.parametrize("flags", TARGET_FLAGS)
def test_scans_of_any_length(flags):
    def scans(x, w):
        last, states = scan(lambda h, row: ((h @ w + row).tanh(), h * row), torch.zeros(5), x)
        products = associative_scan(lambda a, b: a * b, x, 0, combine_mode="generic")
        return last, states, products, map_rows(lambda row: row.softmax(0), x)

    check_module(scans, [randn(7, 5), randn(5, 5)], form="pt2-core", flags=flags)
    check_module(
        lambda x: scan(lambda h, row: (h / 2 + row, h + 1), torch.zeros(5), x),
        [randn(7, 5)],
        [randn(33, 5)],
        flags=flags,
    )


@pytest.mark.parametrize("flags", TARGET_FLAGS)
def test_sizes_that_depend_on_data(flags):
    def select(x):
        kept = x[x[:, 0] > 0]
        return kept.exp(), kept.sum(0), x.nonzero()[:, 1], torch.masked_select(x, x > 1).cumsum(0)

    check_module(select, [randn(9, 4)], [randn(70, 4).relu()], [-torch.ones(3, 4)], flags=flags)


def test_what_control_flow_rules_out_is_refused_by_name(tmp_path):
    model = export(halve_until_small, [[randn(4, 5)]], tmp_path)
    assert "pp x interleave" in refusal("translate", model, "-o", tmp_path / "m.plan", "--parallel", "pp=2")
    assert "branches, loops" in refusal("translate", model, "-o", tmp_path / "m.plan", "--parallel", "microbatches=2")
    model = export(lambda x: x[x > 0], [[randn(4, 5)]], tmp_path)
    assert "depends on" in refusal("translate", model, "-o", tmp_path / "m.plan", "--devices", "2")


def test_onnx_if_reads_values_from_outside():
    graph = """g (float[n] x, bool c) => (float[n] y) {
        s = Sin(x)
        y = If(c) <then_branch = a () => (float[n] p) { p = Add(s, x) },
                   else_branch = b () => (float[n] q) { q = Neg(s) }> }"""
    check_onnx(graph, [randn(5), tensor(True)], [randn(19), tensor(False)])


def test_onnx_loop_stops_by_count_or_by_condition():
    graph = """g (int64 count, float[3] x) => (float[3] y, float[m, 3] all) {
        yes = Constant<value = bool {1}>()
        y, all = Loop(count, yes, x) <body = b (int64 i, bool c, float[3] v) => (bool go, float[3] w, float[3] out) {
            w = Add(v, v)
            out = Mul(v, x)
            top = ReduceMax<keepdims = 0>(w)
            limit = Constant<value = float {1000}>()
            go = Less(top, limit) }> }"""
    check_onnx(graph, [tensor(4), torch.ones(3)], [tensor(50), tensor([1.0, 2, 3])])


def test_onnx_loop_may_leave_out_its_condition():
    graph = """g (int64 count, float[3] x) => (float[3] y) {
        y = Loop(count, "", x) <body = b (int64 i, bool c, float[3] v) => (bool go, float[3] w) {
            w = Add(v, v)
            go = Identity(c) }> }"""
    check_onnx(graph, [tensor(4), torch.ones(3)], [tensor(1), tensor([1.0, 2, 3])])


def test_onnx_scan_in_both_directions():
    graph = """g (float[2] h, float[n, 2] x, float[2, n] z) => (float[2] last, float[2, n] all) {
        last, all = Scan<num_scan_inputs = 2, scan_input_axes = [0, 1], scan_input_directions = [0, 1],
                         scan_output_axes = [1], scan_output_directions = [1],
            body = b (float[2] s, float[2] a, float[2] c) => (float[2] t, float[2] u) { t = Add(s, a)  u = Mul(t, c) }
        >(h, x, z) }"""
    check_onnx(graph, [randn(2), randn(5, 2), randn(2, 5)], [randn(2), randn(1, 2), randn(2, 1)])


def test_onnx_sizes_that_depend_on_data():
    graph = """g (float[n] x, int64[2] shape) => (int64[1, k] places, float[j] kept, float[a, b] y) {
        r = Relu(x)
        places = NonZero(r)
        mask = Cast<to = 9>(r)
        kept = Compress(x, mask)
        y = Reshape(x, shape) }"""
    check_onnx(graph, [randn(12), tensor([3, 4])], [randn(40), tensor([-1, 5])])
