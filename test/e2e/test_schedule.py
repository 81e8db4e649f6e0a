"""Stored weights, the arena and rolled layers, at sizes other than those they were planned for."""

import numpy as np
import pytest
import torch
from torch import nn, randn

from harness import assert_close, check_module, check_onnx, export, onnx_model, peak_memory_bytes, raddle, translate


class Residual(nn.Module):
    def __init__(self, layers):
        super().__init__()
        self.layers = nn.ModuleList(
            nn.Sequential(nn.LayerNorm(24), nn.Linear(24, 50), nn.GELU(), nn.Linear(50, 24)) for _ in range(layers)
        )

    def forward(self, x):
        states = []
        for layer in self.layers:
            x = x + layer(x)
            states.append(x)
        return states[1], x, states[2] * x, x


@pytest.mark.parametrize("flags", [[], ["--parallel", "tp=3"]], ids=["whole", "tp"])
def test_rolled_layers_keep_their_own_weights_and_outputs(flags, tmp_path):
    module = Residual(8).eval()
    model = export(module, [[randn(5, 24)], [randn(1, 24)]], tmp_path)
    assert "plan.repeat" in raddle("translate", model, "--emit", "schedule", *flags)
    plan = translate(model, tmp_path / "m.plan", *flags)
    for x in (randn(1, 24), randn(300, 24)):
        assert_close(plan.run([x]), [output.detach() for output in module(x)])


def test_buffers_stay_apart_when_their_sizes_change_places():
    def function(x, y):
        a, b = x @ x.T, y @ y.T
        c, d = a @ a, b @ b
        return (c @ a).sum(0)[:, None] + (d @ b).sum(0)

    check_module(function, (randn(40, 3), randn(2, 3)), (randn(2, 3), randn(90, 3)), (randn(1, 3), randn(1, 3)))


class BothWays(nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = nn.Parameter(randn(200, 300))

    def forward(self, x):
        return (x @ self.weight).tanh() @ self.weight.T + self.weight[:, 7]


def test_weight_that_is_read_in_three_ways_is_stored_once():
    info = check_module(BothWays(), [randn(3, 200)], [randn(20, 200)])
    assert info["weight_bytes_per_device"] < 1.1 * 200 * 300 * 4


def test_one_large_weight_is_never_in_memory_whole(tmp_path):
    def peak_bytes(columns):
        model = export(nn.Linear(1024, columns, bias=False), [[randn(2, 1024)]], tmp_path)
        return peak_memory_bytes("translate", model, "-o", tmp_path / "m.plan")

    assert peak_bytes(32001) - peak_bytes(33) < 32001 * 1024 * 4 / 4


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int8", "int16", "int32", "int64", "float16", "float32", "float64"])
def test_constants_of_every_type_reach_the_plan(dtype):
    name = {"float32": "float", "float64": "double"}.get(dtype, dtype)
    table = np.array([3, 0, -7, 0, 0, 1, 100, 0, 5, 2]).astype(dtype)
    model = onnx_model(f"g (int64[n] i) => ({name}[n] y) {{ y = Gather(table, i) }}", table=table)
    check_onnx(model, [torch.arange(10).flip(0)])
