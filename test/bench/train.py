"""Compares a training step with PyTorch's on this machine's CPU: speed, memory, and the stall of a save.

The model is GPT-2 124M with dropout off, on 4x128 tokens in fp32, with AdamW at its defaults.
A machine's speed drifts from minute to minute, so the contestants take turns and are compared within each round.
"""

import argparse
import multiprocessing
import os
import re
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import torch
import transformers

from harness import assert_close, export, save, translate
from harness.cache import cached
from harness.pretrained import PRETRAINED, Tensors
from harness.training import events
from races.ceilings import Ceilings
from races.forward import count_flops
from races.turns import MEGABYTE, Result, Timer, seconds, speedup, take_turns

BATCH, LENGTH = 4, 128
WITHOUT_DROPOUT = {"use_cache": False, "resid_pdrop": 0.0, "embd_pdrop": 0.0, "attn_pdrop": 0.0}
MODEL = replace(PRETRAINED["gpt2"], options=WITHOUT_DROPOUT)
# Whether each of PyTorch's contestants has a fused optimizer, and whether it is compiled.
PEERS = {"PyTorch eager": (False, False), "PyTorch, fused AdamW": (True, False), "torch.compile": (True, True)}
POLL_SECONDS = 0.1


def batch(rows: int = BATCH, length: int = LENGTH) -> Tensors:
    tokens = torch.randint(1000, 30000, (rows, length), generator=torch.Generator().manual_seed(0))
    return {"input_ids": tokens, "labels": tokens.clone()}


def load() -> torch.nn.Module:
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    return MODEL.load().train()


def exported() -> Path:
    return cached("gpt2-training", lambda folder: export(load(), [batch(2, 16), batch(3, 24)], folder), MODEL.options)


def peak_bytes(process: int) -> int:
    """The peak resident size so far, mapped files included, or 0 once the process has ended."""
    with suppress(OSError):
        if peak := re.search(r"VmHWM:\s*(\d+) kB", Path(f"/proc/{process}/status").read_text()):
            return int(peak[1]) * 1024
    return 0


@cache
def pytorch_job(peer: str, threads: int) -> tuple[torch.nn.Module, torch.optim.Optimizer]:
    """Each peer has a process to itself, which keeps this between its turns."""
    fused, compiles = PEERS[peer]
    torch.set_num_threads(threads)
    module = load()
    return torch.compile(module) if compiles else module, torch.optim.AdamW(module.parameters(), fused=fused or None)


def pytorch_step(peer: str, threads: int) -> tuple[float, float]:
    """The step's seconds and its loss."""
    (module, optimizer), inputs = pytorch_job(peer, threads), batch()
    start = time.perf_counter()
    loss = module(**inputs).loss
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    return time.perf_counter() - start, loss.item()


def pytorch_turn(process: ProcessPoolExecutor, peer: str, options: argparse.Namespace) -> float:
    return statistics.median(
        process.submit(pytorch_step, peer, options.threads).result()[0] for _ in range(options.steps)
    )


class RaddleJobs:
    """Runs `raddle train` from the start each time."""

    def __init__(self, folder: Path, options: argparse.Namespace) -> None:
        self.options, self.log, self.peak_bytes = options, folder / "log.jsonl", 0
        model, shapes = exported(), [f"--shape={name}={BATCH}x{LENGTH}" for name in batch()]
        self.plan = translate(model, folder / "model.plan", "--mode", "train", "--optimizer", "adamw", *shapes)
        self.data = save(batch(), folder / "rows.safetensors")

    def train(self, steps: int, *flags: object) -> int:
        """Returns the sum of the peak memory of all the job's processes."""
        self.log.unlink(missing_ok=True)
        files = [self.plan.path, "--data", self.data, "--log", self.log]
        command = ["raddle", "train", *files, "--steps", steps, "--threads", self.options.threads, *flags]
        peaks: dict[int, int] = {}
        with subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as job:
            while job.poll() is None:
                for process in [job.pid, *(worker["pid"] for worker in events(self.log, "worker"))]:
                    peaks[process] = max(peaks.get(process, 0), peak_bytes(process))
                time.sleep(POLL_SECONDS)
            assert job.returncode == 0, job.communicate()[0].decode()
        return sum(peaks.values())

    def turn(self) -> float:
        """The first step, which touches all the memory, is not counted."""
        self.peak_bytes = max(self.peak_bytes, self.train(1 + self.options.steps))
        return statistics.median(step["seconds"] for step in events(self.log, "step")[1:])


def time_steps(
    jobs: RaddleJobs, peers: list[str], others: dict[str, Timer], options: argparse.Namespace
) -> tuple[dict[str, list[float]], dict[str, int]]:
    """Everyone's times, and the peers' peak memory."""
    with ExitStack() as stack:
        spawn = multiprocessing.get_context("spawn")
        processes = {peer: stack.enter_context(ProcessPoolExecutor(1, spawn)) for peer in peers}
        warm_ups = [process.submit(pytorch_step, peer, options.threads).result() for peer, process in processes.items()]
        timers = {peer: partial(pytorch_turn, process, peer, options) for peer, process in processes.items()}
        times = take_turns({"Raddle": jobs.turn, **timers, **others}, options.rounds)
        peaks = {peer: peak_bytes(process.submit(os.getpid).result()) for peer, process in processes.items()}
    for _, loss in warm_ups:
        assert_close(torch.tensor(events(jobs.log, "step")[0]["loss"]), torch.tensor(loss))
    return times, peaks


def race(folder: Path, ceilings: Ceilings, options: argparse.Namespace) -> Iterator[Result]:
    """The rows of `./dev bench cpu`."""
    options = argparse.Namespace(**vars(options), steps=1)
    peers = [peer for peer, (fused, _) in PEERS.items() if fused and peer not in options.without]
    # Each product has two more of its size in the backward pass.
    peak = partial(ceilings.seconds_to_compute, 3 * count_flops(MODEL, batch()))
    times, _ = time_steps(RaddleJobs(folder, options), peers, {"peak": peak}, options)
    for peer in peers:
        yield Result(f"GPT-2 training step, {BATCH}x{LENGTH}", times["Raddle"], peer, times[peer], 1.4, times["peak"])


def report_steps(jobs: RaddleJobs, options: argparse.Namespace) -> None:
    peers = [peer for peer, (_, compiles) in PEERS.items() if options.torch_compile or not compiles]
    times, peaks = time_steps(jobs, peers, {}, options)
    print(f"  {'':24}{'step':>8}{'peak memory':>14}   Raddle's speed beside it")
    for name, peak in {"Raddle": jobs.peak_bytes, **peaks}.items():
        ratio = speedup(times["Raddle"], times[name]) if name in peers else ""
        print(f"  {name:24}{statistics.median(times[name]):6.2f} s{peak / MEGABYTE:11.0f} MB   {ratio}")


def report_saves(jobs: RaddleJobs, folder: Path, options: argparse.Namespace) -> None:
    saving = ["--checkpoint", folder / "checkpoints", "--checkpoint-every", options.save_every, "--keep", 1]
    jobs.train(options.saves * options.save_every, *saving)
    saves = events(jobs.log, "checkpoint")
    state = torch.ones(saves[0]["bytes"], dtype=torch.uint8)
    copy = state.clone()
    copy_seconds = min(seconds(lambda: copy.copy_(state)) for _ in range(3))
    print(f"  a copy of the state, {state.nbytes / MEGABYTE:.0f} MB, into touched memory takes {copy_seconds:.2f} s")
    for event in saves:
        stall = event["stall_seconds"]
        print(
            f"  the save of step {event['step']} stalls for {stall:.2f} s, {stall / copy_seconds:.2f} of that,"
            f" and is on the disk after {event['seconds']:.1f} s"
        )


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="./dev bench train", description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    parser.add_argument("--rounds", type=int, default=4, help="turns that each contestant takes")
    parser.add_argument("--steps", type=int, default=2, help="timed steps in a turn")
    parser.add_argument("--threads", type=int, default=2, help="threads for every contestant")
    parser.add_argument("--saves", type=int, default=3, help="saves to time")
    parser.add_argument("--save-every", type=int, default=4, help="steps between saves, enough for one to finish")
    parser.add_argument("--torch-compile", action="store_true", help="add torch.compile, with the fused optimizer")
    options = parser.parse_args()

    torch.set_num_threads(options.threads)
    print(f"{torch.cpu.get_capabilities()['cpu_name']}, {options.threads} threads, fp32, {options.rounds} rounds")
    print(f"{MODEL.repository} on {BATCH}x{LENGTH} tokens; PyTorch {torch.__version__}; above 1.00x, Raddle is faster")
    with tempfile.TemporaryDirectory() as folder:
        jobs = RaddleJobs(Path(folder), options)
        if options.rounds:
            report_steps(jobs, options)
        if options.saves:
            report_saves(jobs, Path(folder), options)


if __name__ == "__main__":
    main()
