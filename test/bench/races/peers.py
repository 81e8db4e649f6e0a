"""Other engines that run a forward pass in fp32, each at its best settings. Each gives a function that runs it once."""

import importlib
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import cache
from pathlib import Path
from types import ModuleType

import onnxruntime
import torch

from harness.cache import FOLDER
from harness.exports import call
from harness.pretrained import Tensors

from .turns import Unavailable

Runner = Callable[[], list]  # Gives the outputs.

PEERS_FOLDER = FOLDER.with_name("peers")
OPENVINO_RELEASE = "2026.5.1"


def onnx_runtime(model: Path, inputs: Tensors, threads: int) -> Runner:
    settings = onnxruntime.SessionOptions()
    settings.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
    settings.intra_op_num_threads = threads
    # Its threads still spin between operators, which is fastest, but rest between runs.
    settings.add_session_config_entry("session.force_spinning_stop", "1")
    session = onnxruntime.InferenceSession(model, settings)
    feeds = {name: tensor.numpy() for name, tensor in inputs.items()}
    return lambda: session.run(None, feeds)


@cache
def load_openvino() -> ModuleType:
    home = PEERS_FOLDER / f"openvino-{OPENVINO_RELEASE}"
    if not home.exists():
        PEERS_FOLDER.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=PEERS_FOLDER) as scratch:
            # All that it needs but NumPy is its telemetry, which stays out.
            command = [sys.executable, "-m", "pip", "install", "--no-deps", "--target", f"{scratch}/package"]
            result = subprocess.run([*command, f"openvino=={OPENVINO_RELEASE}"], capture_output=True, text=True)
            if result.returncode != 0:
                raise Unavailable(f"cannot install it:\n{result.stderr[-1000:]}")
            Path(scratch, "package").rename(home)
    sys.path.append(str(home))
    return importlib.import_module("openvino")


def openvino(model: Path, inputs: Tensors, threads: int) -> Runner:
    """Compiled for these shapes alone, which is its fastest."""
    core = load_openvino().Core()
    graph = core.read_model(model)
    graph.reshape({name: list(tensor.shape) for name, tensor in inputs.items()})
    settings = {"PERFORMANCE_HINT": "LATENCY", "INFERENCE_NUM_THREADS": threads, "INFERENCE_PRECISION_HINT": "f32"}
    # Pinning would bind this process's own thread too, and so every contestant that it starts.
    request = core.compile_model(graph, "CPU", settings | {"ENABLE_CPU_PINNING": False}).create_infer_request()
    feeds = {name: tensor.numpy() for name, tensor in inputs.items()}
    return lambda: list(request.infer(feeds, share_inputs=True, share_outputs=True).to_tuple())


def torch_compile(module: torch.nn.Module, inputs: Tensors, freezes: bool) -> Runner:
    """Compiled for these shapes alone. Freezing lets it fold and pack the weights."""
    compiled = torch.compile(module, dynamic=False, options={"freezing": freezes})
    return torch.no_grad()(lambda: call(compiled, inputs))
