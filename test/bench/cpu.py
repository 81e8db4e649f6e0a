"""Compares Raddle with ONNX Runtime and PyTorch on this machine's CPU: speed, compile time and memory.

Every model runs in fp32 on one sequence of 128 tokens or one image, from files exported with dynamic shapes.
A machine's speed drifts from minute to minute, so the contestants take turns and are compared within each round.
"""

import argparse
import json
import multiprocessing
import os
import statistics
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path

import onnxruntime
import torch
import transformers

from harness import Plan, assert_close, peak_memory_bytes, raddle, save, translate
from harness.compare import run_pytorch
from harness.pretrained import PRETRAINED, Tensors

Timer = Callable[[], float]  # The median seconds of a few warm runs.

BATCH, LENGTH = 1, 128
MEGABYTE = 10**6
# OpenMP's threads spin for up to 200 ms after their last task, and would slow the next contestant.
SETTLE_SECONDS = 0.25


def seconds(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def warm_median(action: Callable[[], object], runs: int) -> float:
    action()
    return statistics.median(seconds(action) for _ in range(runs))


def raddle_timer(plan: Plan, inputs: Path, options: argparse.Namespace) -> Timer:
    command = ["bench", plan.path, "--input", inputs, "--runs", options.runs, "--threads", options.threads, "--json"]
    return lambda: json.loads(raddle(*command))["median_seconds"]


def onnxruntime_timer(model: Path, inputs: Tensors, options: argparse.Namespace) -> Timer:
    settings = onnxruntime.SessionOptions()
    settings.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
    settings.intra_op_num_threads = options.threads
    # Its threads still spin between operators, which is fastest, but rest between runs.
    settings.add_session_config_entry("session.force_spinning_stop", "1")
    session = onnxruntime.InferenceSession(model, settings)
    feeds = {name: tensor.numpy() for name, tensor in inputs.items()}
    return lambda: warm_median(lambda: session.run(None, feeds), options.runs)


def pytorch_timer(module: torch.nn.Module, inputs: Tensors, options: argparse.Namespace) -> Timer:
    return torch.inference_mode()(lambda: warm_median(lambda: module(**inputs), options.runs))


def take_turns(timers: dict[str, Timer], rounds: int) -> dict[str, list[float]]:
    names = list(timers)
    times = {name: [] for name in names}
    for round_index in range(rounds):
        first = round_index % len(names)
        for name in names[first:] + names[:first]:
            time.sleep(SETTLE_SECONDS)
            times[name].append(timers[name]())
    return times


def speedup(ours: list[float], theirs: list[float]) -> str:
    """The median over the rounds, and the range."""
    ratios = [other / own for own, other in zip(ours, theirs, strict=True)]
    return f"{statistics.median(ratios):.2f}x ({min(ratios):.2f}-{max(ratios):.2f})"


def torch_compile_seconds(name: str, threads: int, cache: Path) -> float:
    """What the first call costs beyond a later one. It is cold only in a process that has compiled nothing."""
    os.environ["TORCHINDUCTOR_CACHE_DIR"] = str(cache)
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    torch.set_num_threads(threads)
    model = PRETRAINED[name]
    run = partial(torch.compile(model.load()), **model.inputs(BATCH, LENGTH))
    with torch.no_grad():
        return seconds(run) - seconds(run)


def report_speed(name: str, plans: dict[str, Plan], folder: Path, options: argparse.Namespace) -> None:
    model = PRETRAINED[name]
    module, inputs = model.load(), model.inputs(BATCH, LENGTH)
    for plan in plans.values():
        assert_close(plan.run(inputs), run_pytorch(module, inputs))
    source = save(inputs, folder / "in.safetensors")
    ours = {label: raddle_timer(plan, source, options) for label, plan in plans.items()}
    # What ONNX Runtime can fuse depends on the exporter, so it runs two files and the faster one counts.
    spelled_out = replace(model, options={**model.options, "attn_implementation": "eager"})
    files = {"dynamo": model.export("onnx"), "torchscript": spelled_out.export("onnx-torchscript")}
    sessions = {exporter: onnxruntime_timer(file, inputs, options) for exporter, file in files.items()}
    os.sync()  # Writing new files back to disk would take a core from whoever is timed first.
    times = take_turns({**ours, "PyTorch eager": pytorch_timer(module, inputs, options), **sessions}, options.rounds)
    times["ONNX Runtime"] = min((times.pop(exporter) for exporter in files), key=statistics.median)
    peers = ["ONNX Runtime", "PyTorch eager"]
    print(f"  {'':22}{'median':>10}" + "".join(f"{'speed vs ' + peer:>26}" for peer in peers))
    for label, samples in times.items():
        ratios = "".join(f"{speedup(samples, times[peer]):>26}" for peer in peers if label in ours)
        print(f"  {label:22}{statistics.median(samples) * 1000:7.1f} ms{ratios}")


def report_memory(name: str, plan: Plan, folder: Path, options: argparse.Namespace) -> None:
    model = PRETRAINED[name]
    weights = sum(weight.nbytes for weight in model.load().parameters()) / MEGABYTE
    source = save(model.inputs(BATCH, LENGTH), folder / "in.safetensors")
    files = ["--input", source, "--output", folder / "out.safetensors"]
    running = peak_memory_bytes("run", plan.path, *files, "--threads", options.threads) / MEGABYTE
    translating = peak_memory_bytes("translate", model.export(), "-o", folder / "again.plan") / MEGABYTE
    print(f"  weights {weights:.0f} MB; translate peaks at {translating:.0f} MB")
    print(f"  run peaks at {running:.0f} MB; its budget, weights + 15% + 100 MB, is {weights * 1.15 + 100:.0f} MB")


def report(name: str, folder: Path, options: argparse.Namespace) -> None:
    exported = PRETRAINED[name].export()
    print(f"\n{PRETRAINED[name].repository}")
    plans = {"Raddle --cpu native": translate(exported, folder / "native.plan", "--cpu", "native")}
    plan = Plan(folder / "default.plan")
    translate_seconds = seconds(lambda: translate(exported, plan.path))
    report_speed(name, {"Raddle": plan} | plans, folder, options)
    report_memory(name, plan, folder, options)
    print(f"  translate takes {translate_seconds:.1f} s")
    if not options.skip_torch_compile:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            cold = process.submit(torch_compile_seconds, name, options.threads, folder / "inductor").result()
        print(
            f"  torch.compile takes {cold:.1f} s from a cold cache; translate is {translate_seconds / cold:.2f} of it"
        )


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="./dev bench cpu", description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    parser.add_argument("--models", nargs="+", choices=PRETRAINED, default=list(PRETRAINED), help="what to measure")
    parser.add_argument("--rounds", type=int, default=8, help="turns that each contestant takes")
    parser.add_argument("--runs", type=int, default=5, help="timed runs in a turn")
    parser.add_argument("--threads", type=int, default=2, help="threads for every contestant")
    parser.add_argument("--skip-torch-compile", action="store_true", help="leave out the slowest measurement")
    options = parser.parse_args()

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    torch.manual_seed(0)
    torch.set_num_threads(options.threads)
    print(f"{torch.cpu.get_capabilities()['cpu_name']}, {options.threads} threads, fp32, {options.rounds} rounds")
    print(f"ONNX Runtime {onnxruntime.__version__}, PyTorch {torch.__version__}; above 1.00x, Raddle is faster")
    for name in options.models:
        with tempfile.TemporaryDirectory() as folder:
            report(name, Path(folder), options)


if __name__ == "__main__":
    main()
