"""`raddle.translate`, `raddle.load`, the backend of torch.compile, and the ONNX backend."""

import copy
import threading

import numpy
import onnx
import pytest
import torch
from torch import nn, randn

import raddle
from harness import assert_close, onnx_model


def small_network():
    return nn.Sequential(nn.Linear(7, 19), nn.LayerNorm(19), nn.GELU(), nn.Linear(19, 3))


def test_translates_a_module_and_loads_its_plan(tmp_path):
    module, dynamic = small_network(), [{0: torch.export.Dim.DYNAMIC}]
    raddle.translate(module, (randn(4, 7),), dynamic_shapes=dynamic, output=tmp_path / "m.plan", devices=2)
    with raddle.load(tmp_path / "m.plan", threads=1) as plan:
        x, strided = randn(9, 7, requires_grad=True), randn(7, 5).t()
        first, second = plan.run({"input": x}), plan.run({"input": strided.numpy()})
        assert plan.input_names == ["input"]
    assert_close([*first.values(), *second.values()], [module(x), module(strided)])


def test_bfloat16_goes_by_dlpack():
    module, x = nn.ReLU(), randn(3, 5).bfloat16()
    [y] = raddle.translate(module, {"input": x}).run({"input": x}).values()
    assert_close(torch.from_dlpack(y), module(x))


def test_bad_arguments_are_named(tmp_path):
    plan = raddle.translate(nn.ReLU(), (randn(3),))
    for inputs, cause in [({"input": [1, 2]}, "DLPack"), ({"input": randn(3).double()}, "f64"), ({}, "'input'")]:
        with pytest.raises(ValueError, match=cause):
            plan.run(inputs)
    with pytest.raises(ValueError, match="example_inputs"):
        raddle.translate(nn.ReLU())
    with pytest.raises(ValueError, match="--colour"):
        raddle.translate(nn.ReLU(), (randn(3),), colour="red")
    with pytest.raises(raddle.Error, match="missing.plan"):
        raddle.load(tmp_path / "missing.plan")
    with pytest.raises(raddle.Error, match="training mode"):
        raddle.translate(nn.Dropout(), (randn(3),))


def test_other_threads_go_on_during_a_run():
    class Counts(nn.Module):
        def forward(self, limit):
            return torch.while_loop(lambda i: i < limit[0], lambda i: (i + 1,), (torch.tensor(0),))

    # The plan reads the array in place, so it ends when this thread gets to change it.
    limit, started = numpy.array([2**62]), threading.Event()
    plan = raddle.translate(Counts(), (torch.tensor([1]),))
    thread = threading.Thread(target=lambda: (started.set(), plan.run({"limit": limit})), daemon=True)
    thread.start()
    started.wait()
    thread.join(0.2)
    assert thread.is_alive()
    limit[0] = 0
    thread.join()


def test_torch_compile_keeps_sizes_dynamic_and_decomposes():
    def function(x, y):
        return torch.nn.functional.multilabel_soft_margin_loss(x, y), x.t().sin().t().reshape(-1) * x.shape[0]

    compiled = torch.compile(function, backend="raddle", dynamic=True, fullgraph=True)
    for rows in (4, 9):
        x, y = randn(rows, 5), torch.rand(rows, 5)
        assert_close(list(compiled(x, y)), list(function(x, y)))


def test_torch_compile_trains():
    eager = nn.Sequential(nn.Conv1d(2, 4, 3), nn.BatchNorm1d(4), nn.MaxPool1d(2), small_network())
    ours = copy.deepcopy(eager)
    batches = [randn(rows, 2, 16) for rows in (5, 5, 8)]
    for module, run in [(eager, eager), (ours, torch.compile(ours, backend="raddle", fullgraph=True))]:
        optimizer = torch.optim.SGD(module.parameters(), lr=0.1)
        for x in batches:
            optimizer.zero_grad()
            run(x).square().mean().backward()
            optimizer.step()
    assert_close(list(ours.state_dict().values()), list(eager.state_dict().values()))


def test_torch_compile_draws_new_masks():
    compiled, x = torch.compile(nn.Dropout(0.25), backend="raddle"), torch.ones(4000, requires_grad=True)
    first, second = compiled(x), compiled(x)
    first.sum().backward()
    assert_close(x.grad, first)
    assert not torch.equal(first, second) and abs((first == 0).float().mean() - 0.25) < 0.03


def test_onnx_backend_compiles_in_each_axis():
    backend, x = raddle.onnx_backend, randn(3, 4).numpy()
    prepared = backend.prepare(onnx_model("g (float[3, 4] x, int64 axis) => (float[3, 4] y) { y = CumSum(x, axis) }"))
    for axis in (0, 1, 0):
        assert_close(prepared.run([x, numpy.int64(axis)])["y"], x.cumsum(axis))
    assert_close(backend.run_node(onnx.helper.make_node("Neg", ["x"], ["y"]), [x])[0], -x)
    assert backend.supports_device("CPU") and not backend.supports_device("CUDA")
