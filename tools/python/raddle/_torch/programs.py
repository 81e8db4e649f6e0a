"""Translates an exported program, decomposing the operators that Raddle lacks."""

import contextlib
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch

from .. import _compiler
from .._errors import InvalidArgument

# A decomposition may bring in another operator that is lacking.
MAX_ROUNDS = 6


def export(module: Any, examples: tuple[Any, ...] | Mapping[str, Any], dynamic_shapes: Any = None) -> Any:
    if isinstance(examples, Mapping):
        return torch.export.export(module, (), dict(examples), dynamic_shapes=dynamic_shapes)
    by_position = (examples,) if isinstance(examples, torch.Tensor) else tuple(examples)
    return torch.export.export(module, by_position, dynamic_shapes=dynamic_shapes)


def find_decompositions(program: Any, names: set[str]) -> dict[Any, Any]:
    core = torch.export.default_decompositions()
    graphs = [module.graph for module in program.graph_module.modules() if isinstance(module, torch.fx.GraphModule)]
    table = {}
    for target in {node.target for graph in graphs for node in graph.nodes}:
        if str(target).removesuffix(".default") not in names:
            continue
        if target in core:
            table[target] = core[target]
        elif target in torch._decomp.decomposition_table:
            table[target] = torch._decomp.decomposition_table[target]
    return table


def translate(program: Any, plan: str | Path, options: _compiler.Options) -> None:
    """If decomposing does not help, the error is about the operators of the program as it was."""
    if not isinstance(program, torch.export.ExportedProgram):
        raise InvalidArgument(f"a {type(program).__name__} is neither a path, a torch.nn.Module nor an ExportedProgram")
    refusals: list[_compiler.Unsupported] = []
    with tempfile.TemporaryDirectory(prefix="raddle-") as folder:
        archive = Path(folder, "model.pt2")
        torch.export.save(program, archive)
        for _ in range(MAX_ROUNDS):
            try:
                return _compiler.translate_file(archive, plan, options)
            except _compiler.Unsupported as refusal:
                refusals.append(_compiler.Unsupported(str(refusal).removeprefix(f"{archive}: ")))
            # A model that was left in training mode by mistake must not be helped along.
            lacking = {
                entry["op"]
                for entry in _compiler.list_unsupported(archive, options)
                if "training mode" not in entry["reason"]
            }
            table = find_decompositions(program, lacking)
            # Tracing it again is enough to remove the calls of vmap and its kin.
            if not table and not any(name.startswith("torch.") for name in lacking):
                break
            with contextlib.suppress(Exception):
                program = program.run_decompositions(table)
                torch.export.save(program, archive)
                continue
            break
    raise refusals[0]
