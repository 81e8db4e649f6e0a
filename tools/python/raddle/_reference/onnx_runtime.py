"""An ONNX model, run by ONNX Runtime as it is written."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy
import onnx
import onnxruntime

from .._errors import Error

# For a dimension that the model leaves open.
EXTENT = 3


def make_up(value: onnx.ValueInfoProto, random: Any) -> Any:
    """Random floats, or else ones, which pass for tokens, masks and indices."""
    kind = value.type.tensor_type
    shape = [dim.dim_value if dim.HasField("dim_value") else EXTENT for dim in kind.shape.dim]
    dtype = onnx.helper.tensor_dtype_to_np_dtype(kind.elem_type)
    return numpy.ones(shape, dtype) if dtype.kind in "biu" else numpy.asarray(random.normal(size=shape), dtype)


class OnnxRuntime:
    name = "ONNX Runtime"

    def __init__(self, model: Path, inputs: Mapping[str, Any] | None, libraries: Sequence[str]) -> None:
        self.path, self.libraries = model, libraries
        try:
            self.model = onnx.load(model, load_external_data=False)
        except Exception as error:
            raise Error(f"{model} is neither a .pt2 archive nor an ONNX model: {error}") from error
        graph = self.model.graph
        if inputs is None:
            stored, random = {tensor.name for tensor in graph.initializer}, numpy.random.default_rng(0)
            inputs = {value.name: make_up(value, random) for value in graph.input if value.name not in stored}
        self.inputs = dict(inputs)
        self.places = {
            name: f"node '{node.name or name}', {node.op_type}" for node in graph.node for name in node.output if name
        }

    def run(self, names: Sequence[str]) -> list[Any]:
        model = onnx.ModelProto()
        model.CopyFrom(self.model)
        declared = {value.name for value in model.graph.output}
        model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names if name not in declared)
        settings = onnxruntime.SessionOptions()
        settings.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        settings.log_severity_level = 4
        folder = str(self.path.absolute().parent)
        settings.add_session_config_entry("session.model_external_initializers_file_folder_path", folder)
        try:
            for library in self.libraries:
                settings.register_custom_ops_library(library)
            session = onnxruntime.InferenceSession(model.SerializeToString(), settings, ["CPUExecutionProvider"])
            return list(session.run(list(names), self.inputs))
        except Exception as error:
            raise Error(f"ONNX Runtime cannot run {self.path}: {error}") from error

    def outputs(self) -> list[Any]:
        return self.run([value.name for value in self.model.graph.output])

    def values(self, names: Sequence[str]) -> dict[str, Any]:
        return {name: x for name, x in zip(names, self.run(names), strict=True) if isinstance(x, numpy.ndarray)}
