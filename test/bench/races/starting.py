"""What a user waits for before the first result: compiling, and then loading."""

import argparse
import multiprocessing
import os
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import torch
import transformers

from harness import raddle, save, translate

from . import peers
from .forward import COMPILED, MODELS, RUNTIME, onnx_files
from .turns import Result, fastest, seconds, take_turns

NAMES = {"bert": "BERT-base", "gpt2": "GPT-2"}
BATCH, LENGTH = 1, 128
COMPILE_ROUNDS = 2


def in_new_process(function: Callable[..., float], *arguments: object) -> float:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(function, *arguments).result()


def cold_compile_seconds(name: str, threads: int) -> float:
    """What the first call costs beyond a later one. It is cold only in a process that has compiled nothing."""
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    torch.set_num_threads(threads)
    with tempfile.TemporaryDirectory() as cache, torch.no_grad():
        os.environ["TORCHINDUCTOR_CACHE_DIR"] = cache
        run = partial(torch.compile(MODELS[name].load()), **MODELS[name].inputs(BATCH, LENGTH))
        return seconds(run) - seconds(run)


def race(name: str, folder: Path, options: argparse.Namespace) -> Iterator[Result]:
    model, plan = MODELS[name], folder / "model.plan"
    exported = model.export()

    def translating() -> float:
        plan.unlink(missing_ok=True)  # Like torch.compile, it has nothing to replace.
        return seconds(partial(translate, exported, plan))

    translating()
    if COMPILED not in options.without:
        compiling = partial(in_new_process, cold_compile_seconds, name, options.threads)
        times = take_turns({"Raddle": translating, COMPILED: compiling}, COMPILE_ROUNDS)
        yield Result(f"Compiling {NAMES[name]}", times["Raddle"], COMPILED, times[COMPILED], 10)

    inputs = model.inputs(BATCH, LENGTH)
    files = ["--input", save(inputs, folder / "in.safetensors"), "--output", folder / "out.safetensors"]
    timers = {"Raddle": lambda: seconds(lambda: raddle("run", plan, *files, "--threads", options.threads))}

    def open_and_run(file: Path) -> float:
        sessions = []  # Closing one is not timed.
        return seconds(lambda: sessions.append(peers.onnx_runtime(file, inputs, options.threads)) or sessions[0]())

    timers |= {str(file): partial(open_and_run, file) for file in onnx_files(model)}
    ours, *theirs = take_turns(timers, options.rounds).values()
    yield Result(f"Start to first result, {NAMES[name]}", ours, RUNTIME, fastest(*theirs), 2)
