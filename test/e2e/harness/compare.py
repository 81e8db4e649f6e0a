"""Compares Raddle's results with PyTorch's and ONNX Runtime's."""

import tempfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import onnx
import onnxruntime
import torch
from torch.utils._pytree import tree_map

from .command import Array, Inputs, as_tensor, translate
from .exports import Tensors, call, export, onnx_model

TOLERANCE = 1e-4


def relative_error(actual: torch.Tensor, expected: torch.Tensor) -> float:
    """The largest difference as a share of the largest finite expected value; infinite if a NaN or infinity differs."""
    actual, expected = actual.double(), expected.double()
    finite = expected.isfinite()
    same = (actual == expected) | (actual.isnan() & expected.isnan())
    if same.all():
        return 0.0
    if not torch.where(finite, actual.isfinite(), same).all():
        return torch.inf
    return ((actual - expected)[finite].abs().max() / expected[finite].abs().max()).item()


def assert_close(actual: Array | list[Array], expected: Array | list[Array], tolerance: float = TOLERANCE) -> None:
    """Compares tensors, or lists of them. Types, shapes, integers, NaNs and infinities must match exactly."""
    if not isinstance(expected, list):
        actual, expected = [actual], [expected]
    assert len(actual) == len(expected) > 0
    for index, (ours, theirs) in enumerate(zip(map(as_tensor, actual), map(as_tensor, expected), strict=True)):
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape), f"output {index}"
        if theirs.is_floating_point():
            error = relative_error(ours, theirs)
            assert error <= tolerance, f"output {index} is off by {error:.1e} of its largest value:\n{ours}\n{theirs}"
        else:
            assert torch.equal(ours, theirs), f"output {index} differs"


def assert_identical(actual: Array | list[Array], expected: Array | list[Array]) -> None:
    assert_close(actual, expected, tolerance=0)


def run_pytorch(function: Callable, inputs: Tensors) -> list[torch.Tensor]:
    with torch.no_grad():
        return [torch.as_tensor(output) for output in call(function, tree_map(torch.clone, inputs))]


def run_onnxruntime(model: Path, inputs: Inputs) -> list[torch.Tensor]:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(model, options)
    if not isinstance(inputs, Mapping):
        inputs = {port.name: tensor for port, tensor in zip(session.get_inputs(), inputs, strict=True)}
    outputs = session.run(None, {name: as_tensor(tensor).numpy() for name, tensor in inputs.items()})
    return [as_tensor(output) for output in outputs]


def check_module(function: Callable, *examples: Tensors, form: str = "pt2", flags: Sequence[object] = ()) -> dict:
    """Exports a module or a function, and checks one plan against PyTorch on every example. Returns the plan's `info`.

    Dimensions that differ between the examples are dynamic, and must be at least 2 in the first:

        check_module(lambda x, y: x.softmax(-1) + y, (randn(2, 5), randn(5)), (randn(1, 37), randn(37)))
    """
    with tempfile.TemporaryDirectory() as scratch:
        plan = translate(export(function, examples, Path(scratch), form), Path(scratch, "model.plan"), *flags)
        for example in examples:
            in_order = [example[name] for name in examples[0]] if isinstance(example, Mapping) else example
            assert_close(plan.run(in_order), run_pytorch(function, example))
        return plan.info


def check_onnx(model: str | onnx.ModelProto, *examples: Inputs, flags: Sequence[object] = ()) -> dict:
    """Checks one plan against ONNX Runtime on every example. Returns the plan's `info`.

    Text is read by `onnx_model`, which also sets another opset and adds weights:

        check_onnx("g (float[n] x) => (float[n] y) { y = Relu(x) }", [randn(3)], {"x": randn(40)})
    """
    assert examples
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "model.onnx")
        onnx.save(onnx_model(model) if isinstance(model, str) else model, path)
        plan = translate(path, Path(scratch, "model.plan"), *flags)
        for example in examples:
            assert_close(plan.run(example), run_onnxruntime(path, example))
        return plan.info
