"""Compares training on two devices with training on one, each device a process with one thread.

The model is GPT-2 124M with dropout off, in fp32 with AdamW, and the global batch is the same for both.
A machine's speed drifts from minute to minute, so the contestants take turns and are compared within each round.
"""

import argparse
import statistics
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import torch

from harness import Plan, assert_close, peak_memory_bytes, save, translate
from harness.training import events
from races.turns import Result, speedup, take_turns
from train import BATCH, LENGTH, MODEL, batch, exported

TARGET = 1.85
ONE, TWO = "one device", "two, as chosen"


@dataclass
class TimedJob:
    """Trains from the start at each turn, on one thread for each device."""

    plan: Plan
    data: Path
    steps: int
    peak_bytes: int = 0  # Of the largest process.
    losses: list[float] = field(default_factory=list)

    def turn(self) -> float:
        """The first step, which touches all the memory, is not counted."""
        log = self.plan.path.with_suffix(".jsonl")
        log.unlink(missing_ok=True)
        flags = ["--data", self.data, "--log", log, "--steps", 1 + self.steps, "--threads", 1]
        self.peak_bytes = max(self.peak_bytes, peak_memory_bytes("train", self.plan.path, *flags))
        steps = events(log, "step")
        self.losses = [step["loss"] for step in steps]
        return statistics.median(step["seconds"] for step in steps[1:])


def time_jobs(jobs: dict[str, TimedJob], rounds: int) -> dict[str, list[float]]:
    """The jobs must be layouts of one model."""
    times = take_turns({name: job.turn for name, job in jobs.items()}, rounds)
    first, *others = jobs.values()
    for job in others:
        assert_close(torch.tensor(job.losses[0]), torch.tensor(first.losses[0]))
    return times


def describe(plan: Plan) -> str:
    off = {"sp": 0, "zero": 0, "recompute": "none"}
    return ",".join(f"{key}={value}" for key, value in plan.info["parallel"].items() if value != off.get(key, 1))


def make_jobs(folder: Path, options: argparse.Namespace) -> dict[str, TimedJob]:
    rows = batch(options.batch, options.length)
    data = save(rows, folder / "rows.safetensors")
    common = ["--mode=train", *(f"--shape={name}={options.batch}x{options.length}" for name in rows)]
    layouts = {ONE: [], TWO: ["--devices=2"]}
    layouts |= {f"two, with {pins}": ["--devices=2", f"--parallel={pins}"] for pins in options.parallel}
    return {
        name: TimedJob(translate(exported(), folder / f"{index}.plan", *common, *flags), data, options.steps)
        for index, (name, flags) in enumerate(layouts.items())
    }


def race(folder: Path, options: argparse.Namespace) -> Iterator[Result]:
    """The row of `./dev bench cpu`."""
    jobs = make_jobs(folder, argparse.Namespace(batch=BATCH, length=LENGTH, parallel=[], steps=1))
    times = time_jobs(jobs, options.rounds)
    yield Result("That step on two one-thread devices", times[TWO], "One such device", times[ONE], TARGET)


def report(folder: Path, options: argparse.Namespace) -> None:
    jobs = make_jobs(folder, options)
    times = time_jobs(jobs, options.rounds)
    print(f"  {'':32}{'step':>8}   {'speed beside one':20}layout")
    for name, job in jobs.items():
        ratio = speedup(times[name], times[ONE]) if name != ONE else ""
        print(f"  {name:32}{statistics.median(times[name]):6.2f} s   {ratio:20}{describe(job.plan)}")


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="./dev bench scaling", description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    parser.add_argument("--rounds", type=int, default=3, help="turns that each contestant takes")
    parser.add_argument("--steps", type=int, default=2, help="timed steps in a turn")
    parser.add_argument("--batch", type=int, default=BATCH, help="rows in the global batch")
    parser.add_argument("--length", type=int, default=LENGTH, help="tokens in a row")
    parser.add_argument("--parallel", nargs="+", default=[], help="more layouts to time, such as dp=2,zero=1")
    options = parser.parse_args()

    print(f"{torch.cpu.get_capabilities()['cpu_name']}, 1 thread for each device, fp32, {options.rounds} rounds")
    print(f"{MODEL.repository} on {options.batch}x{options.length} tokens; the target is {TARGET:.2f}x")
    with tempfile.TemporaryDirectory() as folder:
        report(Path(folder), options)


if __name__ == "__main__":
    main()
