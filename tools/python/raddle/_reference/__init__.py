"""Runs a plan beside the model's own framework, and finds where they part."""

import itertools
import zipfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import numpy

from .._compiler import Options
from .._errors import Error
from .._plan import translate

# The values that one plan brings out. Each takes memory twice.
PROBES_PER_PLAN = 256


class Reference(Protocol):
    name: str
    # NumPy arrays, by the plan's names for them.
    inputs: dict[str, Any]
    # Each value that a node computes, in order, and the words for where it comes from.
    places: dict[str, str]

    def outputs(self) -> list[Any]: ...
    def values(self, names: Sequence[str]) -> dict[str, Any]: ...


@dataclass(frozen=True)
class Comparison:
    reference: str
    # The largest of any output.
    error: float
    node: str | None = None
    node_error: float | None = None


def open_reference(model: Path, inputs: Mapping[str, Any] | None, libraries: Sequence[str]) -> Reference:
    if not model.is_file():
        raise Error(f"{model} is not a file; --against-reference needs an .onnx or a .pt2 file")
    if zipfile.is_zipfile(model):
        from .pytorch import PyTorch

        return PyTorch(model, inputs, libraries)
    from .onnx_runtime import OnnxRuntime

    return OnnxRuntime(model, inputs, libraries)


def relative_error(actual: Any, expected: Any) -> float:
    """The largest difference, over the largest finite magnitude. Anything but floats must be equal."""
    if actual.shape != expected.shape:
        return numpy.inf
    if expected.dtype.kind in "biu":
        return 0.0 if numpy.array_equal(actual, expected) else numpy.inf
    actual, expected = actual.astype(numpy.float64), expected.astype(numpy.float64)
    # A mask's lowest number depends on the precision.
    finite = numpy.abs(expected) < 1e30
    same = (actual == expected) | (numpy.isnan(actual) & numpy.isnan(expected))
    same |= ~finite & (numpy.abs(actual) >= 1e30) & (numpy.sign(actual) == numpy.sign(expected))
    if same.all():
        return 0.0
    scale = numpy.abs(expected[finite]).max(initial=numpy.finfo(numpy.float32).tiny)
    return float(numpy.nan_to_num(numpy.abs(actual - expected)[~same], nan=numpy.inf, posinf=numpy.inf).max() / scale)


def compare(model: Path, reference: Reference, options: Options, tolerance: float) -> Comparison:
    def run(probes: Sequence[str]) -> dict[str, Any]:
        probing: dict[str, Any] = {**options, "probe": list(probes)}
        with translate(model, **probing) as plan:
            if "random_seed" in plan.input_names and "random_seed" not in reference.inputs:
                raise Error("the model draws random numbers, so no two frameworks agree on its results")
            return plan._open().run(reference.inputs, ml_dtypes=True)

    pairs = zip(run([]).values(), reference.outputs(), strict=True)
    error = max(itertools.starmap(relative_error, pairs), default=0.0)
    names = list(reference.places)
    for first in range(0, len(names) if error > tolerance else 0, PROBES_PER_PLAN):
        batch = names[first : first + PROBES_PER_PLAN]
        actual, expected = run(batch), reference.values(batch)
        for name in batch:
            if name in expected and f"probe:{name}" in actual:
                node_error = relative_error(actual[f"probe:{name}"], expected[name])
                if node_error > tolerance:
                    return Comparison(reference.name, error, reference.places[name], node_error)
    return Comparison(reference.name, error)
