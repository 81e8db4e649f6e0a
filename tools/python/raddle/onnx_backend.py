"""ONNX's standard backend interface: `prepare`, `run_model`, `run_node` and `supports_device`.

An input that is a shape, an axis, a count or a mode is compiled in, with a plan for each value that it takes.
"""

import secrets
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy
import onnx
from onnx.backend import base

from ._errors import InvalidArgument
from ._plan import Plan, translate

__all__ = ["is_compatible", "prepare", "run_model", "run_node", "supports_device"]

_SEED = "random_seed"
_REDUCTIONS = "L1 L2 LogSum LogSumExp Max Mean Min Prod Sum SumSquare"
_SECOND = "CenterCropPad CumProd CumSum Expand OneHot Reshape SequenceAt SequenceErase Split SplitToSequence Squeeze "
_SECOND += "Tile TopK Trilu Unsqueeze Upsample AffineGrid"
# The operands that decide the form of a computation.
_STRUCTURAL: dict[str, Sequence[int]] = {
    **{name: [1] for name in _SECOND.split()},
    **{f"Reduce{name}": [1] for name in _REDUCTIONS.split()},
    **{name: [0] for name in ("BlackmanWindow", "ConstantOfShape", "HammingWindow", "HannWindow", "Loop")},
    **{name: [1, 2] for name in ("Col2Im", "DFT", "Dropout")},
    **{name: [2] for name in ("MaxUnpool", "NonMaxSuppression", "SequenceInsert")},
    **{name: [1, 3] for name in ("Pad", "STFT")},
    "MelWeightMatrix": range(5),
    "Range": range(3),
    "Resize": [1, 2, 3],
    "Slice": [1, 2, 3, 4],
}


def _nodes_of(graph: onnx.GraphProto) -> Iterator[onnx.NodeProto]:
    for node in graph.node:
        yield node
        for attribute in node.attribute:
            yield from _nodes_of(attribute.g)


def _structural_values(graph: onnx.GraphProto) -> set[str]:
    found: set[str] = set()
    for node in reversed(list(_nodes_of(graph))):
        found.update(name for place, name in enumerate(node.input) if place in _STRUCTURAL.get(node.op_type, ()))
        if node.op_type not in ("Shape", "Size") and found.intersection(filter(None, node.output)):
            found.update(node.input)
    return found


class _Prepared(base.BackendRep):
    def __init__(self, model: onnx.ModelProto, options: dict[str, Any]) -> None:
        self.model, self.options = model, options
        stored = {tensor.name for tensor in model.graph.initializer}
        self.names = [value.name for value in model.graph.input if value.name not in stored]
        self.structural = sorted(_structural_values(model.graph).intersection(self.names))
        self.plans: dict[tuple[Any, ...], Plan] = {}
        if not self.structural:
            self.plans[()] = self.translate({})

    def translate(self, constants: dict[str, Any]) -> Plan:
        model = onnx.ModelProto()
        model.CopyFrom(self.model)
        del model.graph.input[:]
        model.graph.input.extend(value for value in self.model.graph.input if value.name not in constants)
        model.graph.initializer.extend(onnx.numpy_helper.from_array(x, name) for name, x in constants.items())
        with tempfile.TemporaryDirectory(prefix="raddle-") as folder:
            onnx.save(model, path := Path(folder, "model.onnx"))
            return translate(path, **self.options)

    def run(self, inputs: Any, **_: Any) -> tuple[Any, ...]:
        if not isinstance(inputs, Mapping):
            listed = inputs if isinstance(inputs, list | tuple) else [inputs]
            if len(listed) != len(self.names):
                raise InvalidArgument(f"the model takes {len(self.names)} inputs, not {len(listed)}")
            inputs = dict(zip(self.names, listed, strict=True))
        if missing := [name for name in self.names if name not in inputs]:
            raise InvalidArgument(f"the input '{missing[0]}' is missing")
        arrays = {name: numpy.asarray(value) for name, value in inputs.items()}
        constants = {name: arrays.pop(name) for name in self.structural}
        key = tuple((x.dtype, x.shape, x.tobytes()) for x in constants.values())
        if key not in self.plans:
            self.plans[key] = self.translate(constants)
        session = self.plans[key]._open()
        if _SEED in session.input_names:
            arrays.setdefault(_SEED, numpy.array(secrets.randbits(62)))
        outputs = session.run(arrays, ml_dtypes=True)
        return tuple.__new__(base.namedtupledict("Outputs", list(outputs)), outputs.values())


class _Backend(base.Backend):
    @classmethod
    def prepare(cls, model: onnx.ModelProto, device: str = "CPU", **options: Any) -> _Prepared:
        """`options` are those of `raddle.translate`, such as `target="cuda:sm_90"`."""
        if not cls.supports_device(device):
            raise InvalidArgument(f"the device must be CPU, not {device}; for a GPU, pass target='cuda:sm_90'")
        # ONNX's test runner passes its tolerances along.
        return _Prepared(model, {name: value for name, value in options.items() if name not in ("atol", "rtol")})

    @classmethod
    def run_node(
        cls, node: onnx.NodeProto, inputs: Any, device: str = "CPU", outputs_info: Any = None, **options: Any
    ) -> tuple[Any, ...]:
        helper = onnx.helper
        arrays = dict(zip(filter(None, node.input), map(numpy.asarray, inputs), strict=True))
        graph = helper.make_graph(
            [node],
            "node",
            [
                helper.make_tensor_value_info(k, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
                for k, x in arrays.items()
            ],
            [helper.make_empty_tensor_value_info(name) for name in node.output if name],
        )
        opsets = {"": options.pop("opset_version", onnx.defs.onnx_opset_version())}
        opsets.setdefault(node.domain, 1)
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid(*opset) for opset in opsets.items()])
        return cls.prepare(model, device, **options).run(arrays)

    @classmethod
    def supports_device(cls, device: str) -> bool:
        """Arrays come and go in the host's memory, whatever the target."""
        return device.partition(":")[0] == "CPU"


is_compatible = _Backend.is_compatible
prepare = _Backend.prepare
run_model = _Backend.run_model
run_node = _Backend.run_node
supports_device = _Backend.supports_device
