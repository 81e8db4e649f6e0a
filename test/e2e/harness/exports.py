"""Writes a model to a file in each of the ways that users do."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import onnx
import torch
from torch.export import Dim
from torch.utils._pytree import tree_leaves

Tensors = Mapping[str, torch.Tensor] | Sequence[torch.Tensor]  # Keyword or positional arguments.

# torch.export as it comes and decomposed, then the current and the older ONNX exporter.
FORMS = ["pt2", "pt2-core", "onnx", "onnx-torchscript"]


def call(function: Callable, inputs: Tensors) -> list:
    """Every output of `function`, flattened in the order in which the exporters list them."""
    result = function(**inputs) if isinstance(inputs, Mapping) else function(*inputs)
    return [leaf for leaf in tree_leaves(result) if leaf is not None]


class Positional(torch.nn.Module):
    """Makes any callable a module of positional tensors, which go to it as keywords if `names` is given."""

    def __init__(self, function: Callable, names: Sequence[str] | None = None) -> None:
        super().__init__()
        self.function, self.names = function, names
        self.training = getattr(function, "training", False)

    def forward(self, *tensors: torch.Tensor) -> tuple:
        return tuple(call(self.function, dict(zip(self.names, tensors, strict=True)) if self.names else tensors))


def export(function: Callable, examples: Sequence[Tensors], folder: Path, form: str = "pt2") -> Path:
    """Traces a module or a function on the first example. Dimensions that differ between the examples stay dynamic."""
    by_name = isinstance(examples[0], Mapping)
    names = list(examples[0]) if by_name else [f"input_{index}" for index in range(len(examples[0]))]
    rows = [[example[name] for name in names] if by_name else example for example in examples]
    tensors = tuple(tensor.detach().clone() for tensor in rows[0])
    varying = [
        [dim for dim, size in enumerate(first.shape) if any(other.shape[dim] != size for other in others)]
        for first, *others in zip(*rows, strict=True)
    ]
    path = folder / ("model.onnx" if form.startswith("onnx") else "model.pt2")

    if form == "onnx-torchscript":
        axes = {name: {dim: f"{name}_{dim}" for dim in dims} for name, dims in zip(names, varying, strict=True)}
        module = Positional(function, names if by_name else None)
        torch.onnx.export(module, tensors, path, input_names=names, dynamic_axes=axes, dynamo=False)
        return path

    module = function if isinstance(function, torch.nn.Module) else Positional(function, names if by_name else None)
    args, kwargs = ((), dict(zip(names, tensors, strict=True))) if by_name and module is function else (tensors, {})
    shapes = torch.export.ShapesCollection()
    for tensor, dims in zip(tensors, varying, strict=True):
        shapes[tensor] = dict.fromkeys(dims, Dim.DYNAMIC)
    program = torch.export.export(module, args, kwargs, dynamic_shapes=shapes)
    if form == "onnx":
        torch.onnx.export(program, f=path, input_names=names, external_data=True, verbose=False)
    else:
        torch.export.save(program.run_decompositions() if form == "pt2-core" else program, path)
    return path


def onnx_model(graph: str, opset: int = 20, **weights) -> onnx.ModelProto:
    """Parses ONNX's text form, adding the header if it has none, and NumPy arrays as named initializers."""
    if not graph.lstrip().startswith("<"):
        ir_version = max(8, onnx.helper.find_min_ir_version_for([onnx.helper.make_opsetid("", opset)]))
        graph = f'<ir_version: {ir_version}, opset_import: ["" : {opset}]> {graph}'
    model = onnx.parser.parse_model(graph)
    model.graph.initializer.extend(onnx.numpy_helper.from_array(array, name) for name, array in weights.items())
    return model
