"""An exported program, run by PyTorch."""

import re
import runpy
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy
import torch
from torch.export.graph_signature import InputKind, OutputKind, TensorArgument

from .._errors import Error


def to_numpy(tensor: Any) -> Any:
    tensor = torch.view_as_real(tensor.resolve_conj()) if tensor.is_complex() else tensor
    if tensor.dtype == torch.bfloat16:
        return tensor.detach().view(torch.int16).numpy().copy().view(ml_dtypes.bfloat16)
    return tensor.detach().numpy().copy()


def from_numpy(array: Any) -> Any:
    if array.dtype == ml_dtypes.bfloat16:
        return torch.from_numpy(array.view(numpy.int16).copy()).view(torch.bfloat16)
    return torch.from_numpy(array.copy())


def describe(node: Any) -> str:
    origin = node.args[0] if node.name.startswith("getitem") else node
    frames = re.findall(r'File "([^"]+)", line (\d+)', origin.meta.get("stack_trace") or "")
    own = [frame for frame in frames if "/torch/" not in frame[0]] or frames
    return f"node '{origin.name}', {origin.target}" + (f" ({':'.join(own[-1])})" if own else "")


class Recorder(torch.fx.Interpreter):  # type: ignore[misc]
    def __init__(self, module: Any, names: Sequence[str]) -> None:
        super().__init__(module)
        self.wanted = set(names)
        self.values: dict[str, Any] = {}

    def run_node(self, node: Any) -> Any:
        value = super().run_node(node)
        if node.name in self.wanted and isinstance(value, torch.Tensor):
            self.values[node.name] = to_numpy(value)
        return value


class PyTorch:
    name = "PyTorch"

    def __init__(self, model: Path, inputs: Mapping[str, Any] | None, libraries: Sequence[str]) -> None:
        try:
            for library in libraries:
                (runpy.run_path if library.endswith(".py") else torch.ops.load_library)(library)
            self.program = torch.export.load(model)
        except Exception as error:
            raise Error(
                f"PyTorch cannot load {model}: {error}; name custom operators with --reference-library"
            ) from error
        specs = self.program.graph_signature.input_specs
        if inputs is None and not self.program.example_inputs:
            raise Error(f"{model} has no example inputs; pass --input")
        if inputs is None:
            given = [spec.arg for spec in specs if spec.kind == InputKind.USER_INPUT]
            examples = self.program._get_flat_args_with_check(*self.program.example_inputs)[0]
            inputs = {arg.name: to_numpy(x) for arg, x in zip(given, examples, strict=True) if torch.is_tensor(x)}
        self.inputs = dict(inputs)
        nodes = self.program.graph.nodes
        self.places = {node.name: describe(node) for node in nodes if node.op == "call_function"}

    def argument(self, spec: Any, placeholder: Any) -> Any:
        if spec.kind != InputKind.USER_INPUT:
            stored = self.program.state_dict.get(spec.target, self.program.constants.get(spec.target))
            return stored.clone() if spec.kind == InputKind.BUFFER else stored
        if not isinstance(spec.arg, TensorArgument):
            return placeholder.meta["val"]
        tensor = from_numpy(self.inputs[spec.arg.name])
        return torch.view_as_complex(tensor) if placeholder.meta["val"].is_complex() else tensor

    def run(self, recorder: Recorder) -> Any:
        pairs = zip(
            self.program.graph_signature.input_specs, self.program.graph.find_nodes(op="placeholder"), strict=True
        )
        with torch.no_grad():
            return recorder.run(*(self.argument(*pair) for pair in pairs), enable_io_processing=False)

    def outputs(self) -> list[Any]:
        pairs = zip(
            self.program.graph_signature.output_specs, self.run(Recorder(self.program.graph_module, [])), strict=True
        )
        return [to_numpy(x) for spec, x in pairs if spec.kind == OutputKind.USER_OUTPUT and torch.is_tensor(x)]

    def values(self, names: Sequence[str]) -> dict[str, Any]:
        self.run(recorder := Recorder(self.program.graph_module, names))
        return recorder.values
