"""Measures what fault tolerance costs: after a kill, when nothing fails, and as goodput beside `raddle plan`'s.

Each job trains on two devices, with one thread each and one spare. The models are the demo's and GPT-2 124M.
"""

import argparse
import json
import math
import random
import runpy
import signal
import statistics
import tempfile
import time
from collections import Counter
from contextlib import chdir, redirect_stdout
from dataclasses import dataclass
from pathlib import Path

import torch
import yaml

import train
from harness import raddle, save, translate
from harness.jobs import QuickJob
from harness.live import LOCAL, LiveJob
from scaling import describe

DEMO = Path(__file__).parents[2] / "examples" / "demo.py"
LAYOUTS = ["dp=2,zero=0", "tp=2"]
PARTS = ["kills", "overhead", "goodput"]
# Of the faults in the test of goodput, those that end the whole job, and its snapshots with it.
CORRELATED = 0.25


@dataclass
class Subject:
    name: str
    model: Path
    flags: list[str]
    data: Path

    def job(self, layout: str) -> QuickJob:
        folder = Path(tempfile.mkdtemp(dir=self.data.parent))
        plan = translate(self.model, folder / "plan", *self.flags, "--devices=2", f"--parallel={layout}")
        print(f"  {self.name:12}{describe(plan):14}", end="")
        return QuickJob(folder / "job", plan.path, self.data)


def subject_of(name: str, folder: Path) -> Subject:
    if name == "gpt2":
        rows, model, flags = train.batch(), train.exported(), []
    else:
        demo = runpy.run_path(str(DEMO))
        with chdir(folder), redirect_stdout(None):
            demo["export"]()
        rows, model, flags = (
            demo["tokens"](demo["BATCH"], demo["LENGTH"]),
            folder / "llama.pt2",
            ["--loss=cross-entropy"],
        )
    flags += ["--mode=train", *(f"--shape={key}={len(rows[key])}x{rows[key].shape[1]}" for key in rows)]
    return Subject(name, model, flags, save({"labels": rows["input_ids"].clone()} | rows, folder / f"{name}.rows"))


def live(files: QuickJob, *flags: object) -> LiveJob:
    return LiveJob(files, "--spares", 1, "--lr", 1e-5, *flags)


def run_for(job: LiveJob, seconds: float) -> None:
    end = time.monotonic() + seconds
    while (left := end - time.monotonic()) > 0:
        time.sleep(min(left, 0.05))  # Polling more often would take from the job's two cores.
        job.log.poll()


def usual_step_seconds(job: LiveJob) -> float:
    return statistics.median(event["seconds"] for event in job.log["step"])


def time_kills(files: QuickJob, count: int, rng: random.Random) -> None:
    delays, levels = [], Counter()
    with live(files, "--snapshot-every", 4) as job:
        for _ in range(count):
            job.await_event(job.log.poll(), "step", 4)
            run_for(job, rng.uniform(0, usual_step_seconds(job)))
            mark, start = job.log.poll(), time.monotonic()
            job.strike(rng.randrange(2))
            recovery, step = job.await_recovery(mark)
            delays.append(step["time"] - start - usual_step_seconds(job))
            levels[recovery["level"]] += 1
    print(
        f"one step ({usual_step_seconds(job):.2f} s) + {statistics.median(delays):.2f} s "
        f"({min(delays):.2f}-{max(delays):.2f}), from {dict(levels)}"
    )


def time_overhead(files: QuickJob, seconds: float) -> None:
    """Snapshots and saves come between steps, so a drift in the machine's speed does not blur their share."""
    with live(files) as job:
        run_for(job, seconds)
        first = job.await_event(0, "step")
        last = job.await_event(job.log.poll(), "step")
    stepping = sum(event["seconds"] for event in job.log["step"] if first["step"] < event["step"] <= last["step"])
    print(f"{(last['time'] - first['time']) / stepping - 1:6.1%} on top of {last['step']} steps")


def strike(job: LiveJob, is_correlated: bool, rng: random.Random) -> None:
    job.log.poll()
    if is_correlated:
        job.agents[LOCAL].kill()
        job.await_exit(-signal.SIGKILL)
        job.spawn(LOCAL, job.command)
    elif alive := [slot for slot, worker in job.workers.items() if job.owns(worker["pid"])]:
        job.strike(rng.choice(alive))


def time_reconnection(files: QuickJob, rng: random.Random) -> float:
    """The mean time from a fault to the start of a usual step."""
    delays = []
    with live(files, "--snapshot-every", 4, "--checkpoint-every", 8) as job:
        for turn in range(8):
            job.await_event(job.log.poll(), "step", 10)
            mark, start = job.log.poll(), time.monotonic()
            strike(job, turn % round(1 / CORRELATED) == 0, rng)
            seated = job.await_event(mark, "worker")
            delays.append(job.await_event(seated["index"], "step")["time"] - start - usual_step_seconds(job))
    return statistics.mean(delays)


def compare_goodput(subject: Subject, layout: str, options: argparse.Namespace, rng: random.Random) -> None:
    """Describes this machine and its faults, asks `raddle plan`, and follows its advice under those faults."""
    files = subject.job(layout)
    probe = QuickJob(files.folder.with_name("probe"), files.plan, files.data)
    reconnect_seconds = time_reconnection(probe, rng)
    bytes_per_second = statistics.median(event["bytes"] / event["seconds"] for event in probe.events("checkpoint"))
    cluster, path = yaml.safe_load(raddle("doctor", "--calibrate", "--devices=2")), files.folder.with_name("here.yaml")
    cluster["node_types"][0]["device"]["failure_rate"] = f"{3600 / options.fault_seconds / 2} /h"
    cluster["faults"] = {
        "repair_time": "1 ms",
        "reconnect_time": f"{reconnect_seconds} s",
        "storage_bandwidth": f"{bytes_per_second:.0f} B/s",
        "transient": 0,
        "correlated": CORRELATED,
    }
    path.write_text(yaml.safe_dump(cluster))
    pins = [f"--cluster={path}", f"--parallel={layout}", "--json"]
    predicted = json.loads(raddle("plan", subject.model, *subject.flags, *pins))
    advice = predicted["availability"]

    # Evenly spaced quantiles of the exponential distribution have less noise than draws from it.
    count = options.faults
    gaps = [-options.fault_seconds * math.log((index + 0.5) / count) for index in range(count)]
    kinds = [index < CORRELATED * count for index in range(count)]
    with live(
        files, "--checkpoint-every", advice["checkpoint_every"], "--snapshot-every", advice["snapshot_every"]
    ) as job:
        start = time.monotonic()
        for gap, is_correlated in zip(rng.sample(gaps, count), rng.sample(kinds, count), strict=True):
            run_for(job, gap)
            strike(job, is_correlated, rng)
        seated = job.await_event(job.log.poll(), "worker")
        last = job.await_event(seated["index"], "step")
    measured = (last["step"] - 1) * usual_step_seconds(job) / (last["time"] - start)
    print(
        f"predicted {predicted['goodput']:.3f}, measured {measured:.3f}; a checkpoint every "
        f"{advice['checkpoint_every']} steps, a snapshot every {advice['snapshot_every']}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="./dev bench recovery", description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS, help="what to measure")
    parser.add_argument("--models", nargs="+", choices=["demo", "gpt2"], default=["demo", "gpt2"], help="to train")
    parser.add_argument("--kills", type=int, default=7, help="for each job")
    parser.add_argument("--calm-seconds", type=float, default=150, help="for which a job runs with no fault")
    parser.add_argument("--faults", type=int, default=40, help="in each test of goodput, which trains the first model")
    parser.add_argument("--fault-seconds", type=float, default=4, help="the mean time between those")
    options = parser.parse_args()

    rng = random.Random(0)
    print(torch.cpu.get_capabilities()["cpu_name"])
    with tempfile.TemporaryDirectory() as folder:
        subjects = [subject_of(name, Path(folder)) for name in options.models]
        if "kills" in options.parts:
            print("From a kill to the next committed step, with a snapshot every 4: the median, and the range")
            for subject in subjects:
                for layout in LAYOUTS:
                    time_kills(subject.job(layout), options.kills, rng)
        if "overhead" in options.parts:
            print("With no fault, at the default intervals")
            for subject in subjects:
                time_overhead(subject.job(LAYOUTS[-1]), options.calm_seconds)
        if "goodput" in options.parts:
            print(f"Goodput with a fault every {options.fault_seconds} s, {CORRELATED:.0%} of them to the whole job")
            for layout in LAYOUTS:
                compare_goodput(subjects[0], layout, options, rng)


if __name__ == "__main__":
    main()
