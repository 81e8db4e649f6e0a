"""`torch.compile(model, backend="raddle")`. PyTorch derives the backward graph, and each graph becomes a plan.

Parameters are inputs of the plan, so an optimizer may change them. Sizes that Dynamo has made dynamic stay dynamic.
"""

import functools
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from functorch.compile import make_boxed_func
from torch._dynamo.backends.common import aot_autograd
from torch._functorch.partitioners import min_cut_rematerialization_partition

from .._errors import Error
from .._plan import Plan
from . import programs

SEED = "random_seed"
# These plans are for inference, in which Raddle takes such operators for a mistake.
TRAINING = torch._decomp.get_decompositions(
    [torch.ops.aten.native_dropout, torch.ops.aten._native_batch_norm_legit_functional]
)


def compile_graph(graph: Any, example_inputs: Sequence[Any], *, options: dict[str, object] | None = None) -> Any:
    """`options` are those of `raddle.translate`."""

    def compile_aten(aten_graph: Any, _: Sequence[Any]) -> Any:
        return make_boxed_func(CompiledGraph(aten_graph, options or {}))

    backend = aot_autograd(
        fw_compiler=compile_aten, partition_fn=min_cut_rematerialization_partition, decompositions=TRAINING
    )
    return backend(graph, example_inputs)


def is_symbolic(value: Any) -> bool:
    return isinstance(value, torch.SymInt) and not value.node.expr.is_number


def restride(tensor: Any, traced: Any) -> Any:
    """Later views rest on the order in which eager PyTorch would have stored the dimensions."""
    strides = [stride.node.hint or 0 if isinstance(stride, torch.SymInt) else stride for stride in traced.stride()]
    order = sorted(range(tensor.dim()), key=lambda dim: -strides[dim])
    return tensor.permute(order).contiguous().permute([order.index(dim) for dim in range(tensor.dim())])


class Traced(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, function: Any) -> None:
        super().__init__()
        self.function = function

    def forward(self, tensors: list[Any]) -> Any:
        return self.function(tensors)


class CompiledGraph:
    """An ATen graph, with a plan for each combination of its numbers that are not the size of a tensor."""

    def __init__(self, module: Any, options: dict[str, object]) -> None:
        self.module, self.options = module, options
        self.plans: dict[tuple[Any, ...], Plan] = {}
        self.folder = tempfile.TemporaryDirectory(prefix="raddle-")
        self.arguments = module.graph.find_nodes(op="placeholder")
        self.results = list(module.graph.output_node().args[0])
        self.computed = [
            i for i, x in enumerate(self.results) if isinstance(x, torch.fx.Node) and x.op != "placeholder"
        ]

        traced = [node.meta.get("val") for node in self.arguments]
        self.tensors = {place: value for place, value in enumerate(traced) if isinstance(value, torch.Tensor)}
        dims = {
            extent.node.expr: (place, dim)
            for place, tensor in self.tensors.items()
            for dim, extent in enumerate(tensor.shape)
            if is_symbolic(extent)
        }
        self.sizes = {i: dims[x.node.expr] for i, x in enumerate(traced) if is_symbolic(x) and x.node.expr in dims}

    def compute(self, arguments: Sequence[Any], tensors: list[Any]) -> list[Any]:
        given = dict(enumerate(arguments)) | dict(zip(self.tensors, tensors, strict=True))
        given |= {place: given[tensor].shape[dim] for place, (tensor, dim) in self.sizes.items()}
        results = self.module(*given.values())
        return [x if isinstance(x := results[i], torch.Tensor) else as_tensor(x) for i in self.computed]

    def translate(self, arguments: Sequence[Any], tensors: list[Any]) -> Plan:
        if any(tensor.device.type != "cpu" for tensor in tensors):
            raise Error("the backend takes tensors on the CPU; for a GPU, pass options={'target': 'cuda:sm_90'}")
        dynamic = [
            {dim: torch.export.Dim.AUTO for dim, extent in enumerate(traced.shape) if is_symbolic(extent)}
            for traced in self.tensors.values()
        ]
        with torch.no_grad(), torch._guards.tracing(None), torch._guards.compile_context(None):
            program = programs.export(Traced(functools.partial(self.compute, arguments)), (tensors,), (dynamic,))
            path = Path(self.folder.name, f"{len(self.plans)}.plan")
            programs.translate(program, path, self.options)
        return Plan(path)

    def __call__(self, *arguments: Any) -> list[Any]:
        given = dict(zip(self.arguments, arguments, strict=True))
        results = [given.get(x) if isinstance(x, torch.fx.Node) else x for x in self.results]
        if not self.computed:
            return results
        tensors = [arguments[place].detach() for place in self.tensors]
        key = tuple(x for place, x in enumerate(arguments) if place not in self.tensors and place not in self.sizes)
        if key not in self.plans:
            self.plans[key] = self.translate(arguments, tensors)
        plan = self.plans[key]

        inputs = {f"tensors_{number}": tensor for number, tensor in enumerate(tensors)}
        if SEED in plan.input_names:
            inputs[SEED] = torch.randint(2**62, ())
        outputs = plan.run({name: inputs[name] for name in plan.input_names})
        for place, array in zip(self.computed, outputs.values(), strict=True):
            tensor, traced = torch.from_dlpack(array), self.results[place].meta["val"]
            if not isinstance(traced, torch.Tensor):
                results[place] = tensor.item()
            else:
                results[place] = restride(torch.view_as_complex(tensor) if traced.is_complex() else tensor, traced)
        return results


def as_tensor(number: Any) -> Any:
    is_real, is_truth = isinstance(number, float | torch.SymFloat), isinstance(number, bool | torch.SymBool)
    return torch.scalar_tensor(number, dtype=torch.float64 if is_real else torch.bool if is_truth else torch.int64)
