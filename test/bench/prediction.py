"""Calibrates this machine, and compares what `raddle plan` then predicts with real training on its CPU.

The model is a GPT of 23M parameters, in fp32 with AdamW. Each device has one thread.
Memory is the peak resident size of the largest process. The layouts take turns, and each one's median counts.
"""

import argparse
import json
import math
import statistics
import tempfile
from pathlib import Path

import onnx
import torch

from harness import raddle, save, translate
from harness.transformer_graph import Transformer
from races.turns import MEGABYTE
from scaling import TimedJob, time_jobs

MODEL = Transformer(layers=6, hidden=512, heads=8, kv_heads=8, ffn=2048, gated_mlp=False, vocab=8192)
LAYOUTS = ["dp=1", "dp=2", "dp=2,zero=3", "tp=2", "pp=2,microbatches=4", "recompute=full"]
AXES = ["dp", "tp", "pp", "cp"]
# The search would choose what a layout does not name.
OFF = dict.fromkeys([*AXES, "microbatches", "interleave"], "1") | {"sp": "0", "zero": "0", "recompute": "none"}
TIME_TARGET, MEMORY_TARGET = 0.2, 0.1
CALIBRATION_SECONDS = 8


def write_model(folder: Path, options: argparse.Namespace) -> tuple[Path, Path, Path]:
    """The graph, its weights, and one batch."""
    graph = MODEL.write(folder / "model.onnx")
    tensors = onnx.load(graph, load_external_data=False).graph.initializer
    weights = {tensor.name: 0.02 * torch.randn(*tensor.dims) for tensor in tensors}
    rows = {name: torch.randint(MODEL.vocab, (options.batch, options.length)) for name in ("tokens", "labels")}
    return graph, save(weights, folder / "weights.safetensors"), save(rows, folder / "rows.safetensors")


def layout_flags(layout: str, folder: Path) -> list[str]:
    """A device is slower when others are at work, so each number of them has its own calibration."""
    pins = OFF | dict(pin.split("=") for pin in layout.split(","))
    devices = math.prod(int(pins[axis]) for axis in AXES)
    cluster = folder / f"{devices}.yaml"
    if not cluster.exists():
        machine = ["--devices", devices, "--threads", 1]
        raddle("doctor", "--calibrate", *machine, "--seconds", CALIBRATION_SECONDS, "-o", cluster)
    return [f"--cluster={cluster}", "--parallel=" + ",".join(map("=".join, pins.items()))]


def report(folder: Path, options: argparse.Namespace) -> None:
    graph, weights, data = write_model(folder, options)
    jobs, predictions = {}, {}
    for index, layout in enumerate(options.layouts):
        flags = [*MODEL.training_flags(options.batch, options.length), *layout_flags(layout, folder)]
        predictions[layout] = json.loads(raddle("plan", graph, *flags, "--json"))
        plan = translate(graph, folder / f"{index}.plan", *flags, "--weights", weights)
        jobs[layout] = TimedJob(plan, data, options.steps)
    times = time_jobs(jobs, options.rounds)

    print(f"  {'':26}{'step':>10}{'predicted':>11}{'error':>8}{'memory':>13}{'predicted':>11}{'error':>8}")
    time_errors, memory_errors = [], []
    for layout, job in jobs.items():
        seconds, predicted_seconds = statistics.median(times[layout]), predictions[layout]["step_seconds"]
        predicted_bytes = predictions[layout]["peak_bytes_per_device"]
        time_errors.append(predicted_seconds / seconds - 1)
        memory_errors.append(predicted_bytes / job.peak_bytes - 1)
        print(
            f"  {layout:26}{seconds:8.2f} s{predicted_seconds:9.2f} s{time_errors[-1]:+8.1%}"
            f"{job.peak_bytes / MEGABYTE:10.0f} MB{predicted_bytes / MEGABYTE:8.0f} MB{memory_errors[-1]:+8.1%}"
        )
    for name, errors, target in [("step time", time_errors, TIME_TARGET), ("memory", memory_errors, MEMORY_TARGET)]:
        print(f"largest error in {name}: {max(map(abs, errors)):.1%}; the target is {target:.0%}")


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="./dev bench prediction", description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    parser.add_argument("--layouts", nargs="+", default=LAYOUTS, help="as --parallel takes them")
    parser.add_argument("--rounds", type=int, default=3, help="turns that each layout takes")
    parser.add_argument("--steps", type=int, default=1, help="timed steps in a turn")
    parser.add_argument("--batch", type=int, default=4, help="rows in the global batch")
    parser.add_argument("--length", type=int, default=256, help="tokens in a row")
    options = parser.parse_args()

    torch.manual_seed(0)
    print(
        f"{torch.cpu.get_capabilities()['cpu_name']}, {options.batch}x{options.length} tokens, {options.rounds} rounds"
    )
    with tempfile.TemporaryDirectory() as folder:
        report(Path(folder), options)


if __name__ == "__main__":
    main()
