"""`raddle check --against-reference`. The compiler has the rest of `raddle check`."""

import argparse
import json
import math
import warnings
from pathlib import Path
from typing import Any

from .._errors import Error

EXAMPLE = "raddle check model.pt2 --against-reference"
SUMMARY = "Runs a model's plan beside PyTorch or ONNX Runtime, and names the first node that diverges."
FOR_THE_COMPILER = ["target", "cpu", "precision", "quantize", "devices", "parallel"]


def add_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", metavar="MODEL", type=Path, help="An .onnx file, or a .pt2 archive, which PyTorch may unpickle")
    add("--against-reference", action="store_true", required=True)
    add("-i", "--input", metavar="FILE", help="The inputs, as safetensors (default: the export's, or made-up ones)")
    add("--tolerance", type=float, default=1e-3, metavar="X", help="As a share of the largest value (default: 1e-3)")
    add("--plugin", action="append", default=[], metavar="LIB", help="A library of custom operators, for Raddle")
    add(
        "--reference-library",
        action="append",
        default=[],
        metavar="LIB",
        help="Their library for the framework, or a Python file that defines them",
    )
    for name in FOR_THE_COMPILER:
        add(f"--{name}", help="As for `raddle translate`")
    add("--json", action="store_true", help="Print JSON")


def read_inputs(path: str) -> dict[str, Any]:
    import ml_dtypes  # noqa: F401  It teaches NumPy bfloat16.
    import safetensors.numpy

    try:
        return dict(safetensors.numpy.load_file(path))
    except (OSError, safetensors.SafetensorError) as error:
        raise Error(f"cannot read {path}: {error}") from error


def run(options: argparse.Namespace) -> None:
    from .._reference import compare, open_reference

    if not 0 <= options.tolerance < math.inf:
        raise Error(f"--tolerance must be a number from 0 up, not {options.tolerance}")
    warnings.simplefilter("ignore")
    inputs = read_inputs(options.input) if options.input else None
    reference = open_reference(options.model, inputs, options.reference_library)
    passed_on = {name: getattr(options, name) for name in [*FOR_THE_COMPILER, "plugin"]}
    found = compare(options.model, reference, passed_on, options.tolerance)
    matches = found.error <= options.tolerance

    if options.json:
        fields = {name: None if value == math.inf else value for name, value in vars(found).items()}
        print(json.dumps({"matches": matches, **fields}, indent=2))
    elif matches:
        print(f"The plan matches {found.reference}: its outputs are within {found.error:.1e} of the largest value.")
    if not matches:
        where = (
            f"the first to diverge is {found.node}, by {found.node_error:.1e}"
            if found.node
            else "no node does so once its value is brought out, so the cause lies in how nodes are fused"
        )
        raise Error(f"the outputs differ from {found.reference}'s by {found.error:.1e} of the largest value; {where}")
