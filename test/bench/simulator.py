"""Predicts measured training runs with `raddle plan`, and prints the error in step time.

Each row of the file becomes a weightless ONNX graph, a cluster, pins and a description of the software. The search
fills in what a row leaves empty. docs/planning.md lists the columns.
"""

import argparse
import csv
import json
import os
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, fields
from pathlib import Path
from statistics import fmean

from harness.command import attempt
from harness.transformer_graph import Transformer

Row = dict[str, str]

PINNED_COLUMNS = {"dp": "dp", "tp": "tp", "pp": "pp", "cp": "cp", "zero": "zero"}
PINNED_COLUMNS |= {"sp": "sequence_parallel", "interleave": "virtual_stages"}
# Recomputing attention alone is a property of the software. An unstated share of the layers is left to the search.
RECOMPUTE = {"none": "none", "selective_attention": "none", "selective_op": "selective", "full": "full"}
PRECISION = {"fp8": "fp8", "fp16": "f16", "fp32": "f32"}
# Rows that agree in these, and in the model, differ only in layout.
JOB_COLUMNS = ["group", "gpus", "device", "seq_len", "global_batch", "dtype", "compiled", "tp_overlap"]
FEWEST_LAYOUTS_TO_RANK = 3


@dataclass
class Prediction:
    row: Row
    plan: dict

    @property
    def measured_seconds(self) -> float:
        return float(self.row["step_seconds"])

    @property
    def error(self) -> float:
        return self.plan["step_seconds"] / self.measured_seconds - 1


def model_of(row: Row) -> Transformer:
    known = {**row, "kv_heads": row["kv_heads"] or row["heads"], "gated_mlp": row["gated_mlp"] or 0}
    return Transformer(*(int(known[field.name]) for field in fields(Transformer)))


def pins_of(row: Row) -> dict[str, object]:
    pins: dict[str, object] = {key: row[column] for key, column in PINNED_COLUMNS.items() if row[column]}
    if row["micro_batch"] and row["dp"]:
        pins["microbatches"] = -(-int(row["global_batch"]) // (int(row["micro_batch"]) * int(row["dp"])))
    if row["recompute"] in RECOMPUTE:
        pins["recompute"] = RECOMPUTE[row["recompute"]]
    # Sources state these even where they have nothing to act on.
    for key, axis in (("sp", "tp"), ("interleave", "pp")):
        if row[axis] == "1":
            pins.pop(key, None)
    return pins


def software_of(row: Row) -> dict[str, object]:
    """A stack's three columns also date it.

    One that does not fuse attention overlaps no communication either, and reduces gradients in f32. One that fuses it,
    but neither compiles nor overlaps tensor parallelism, is taken to have the first generation of such kernels.
    """
    is_fused = row["fused_attention"] == "1"
    fused = "early-fused" if row["compiled"] == row["tp_overlap"] == "0" else "fused"
    unfused = "recomputed" if row["recompute"] == "selective_attention" else "stored"
    return {
        "attention": fused if is_fused else unfused,
        "kernels": "compiled" if row["compiled"] == "1" else "eager",
        "overlap": "all" if row["tp_overlap"] == "1" else "data" if is_fused else "none",
        "gradients": "half" if is_fused else "f32",
        "selective": "alternate",
        "context": "balanced",
        "transfers": "scattered",
    }


def predict(row: Row, model: Path) -> Prediction:
    def spelled(settings: dict[str, object]) -> str:
        return ",".join(f"{key}={value}" for key, value in settings.items())

    network = f"@{round(float(row['gbps_between_nodes']))}" if row["gbps_between_nodes"] else ""
    command = ["plan", model, *model_of(row).training_flags(int(row["global_batch"]), int(row["seq_len"]))]
    command += ["--cluster", f"{row['device']}:{row['gpus']}{network}", "--parallel", spelled(pins_of(row))]
    command += ["--software", spelled(software_of(row)), "--precision", PRECISION.get(row["dtype"], "bf16"), "--json"]
    # The run did fit, though its stack may keep less than Raddle would. So the limit serves only to decide
    # recomputation and ZeRO where the row does not.
    result = None if {"recompute", "zero"} <= pins_of(row).keys() else attempt(*command)
    if result is None or "does not fit" in result.stderr:
        result = attempt(*command, "--ignore-memory")
    if result.returncode != 0:
        sys.exit(f"{row['id']}: {result.stderr}")
    return Prediction(row, json.loads(result.stdout))


def mean_error(predictions: Iterable[Prediction]) -> float:
    return fmean(abs(prediction.error) for prediction in predictions)


def print_rows(predictions: list[Prediction]) -> None:
    for prediction in predictions:
        layout = ",".join(f"{key}={value}" for key, value in prediction.plan["parallel"].items())
        seconds = f"{prediction.measured_seconds:8.3f} s {prediction.plan['step_seconds']:8.3f} s"
        print(f"{prediction.row['id']:20} {seconds} {prediction.error:+7.1%}  {layout}")
    print()


def print_sources(predictions: list[Prediction]) -> None:
    sources = defaultdict(list)
    for prediction in predictions:
        sources[prediction.row["group"]].append(prediction)
    print(f"{'source':20}{'rows':>5}{'error':>8}{'bias':>8}{'worst':>8}{'all others':>12}")
    for source, own in sources.items():
        others = [prediction for prediction in predictions if prediction.row["group"] != source]
        errors = [prediction.error for prediction in own]
        figures = f"{mean_error(own):8.1%}{fmean(errors):+8.1%}{max(errors, key=abs):+8.1%}"
        print(f"{source:20}{len(own):5}{figures}" + (f"{mean_error(others):12.1%}" if others else ""))


def print_rankings(predictions: list[Prediction]) -> None:
    jobs = defaultdict(list)
    for prediction in predictions:
        jobs[model_of(prediction.row), *(prediction.row[column] for column in JOB_COLUMNS)].append(prediction)
    print("\nThe measured layout that the simulator ranks first, against the fastest one")
    for (model, source, gpus, *_), layouts in jobs.items():
        if len({str(pins_of(layout.row)) for layout in layouts}) < FEWEST_LAYOUTS_TO_RANK:
            continue
        chosen = min(layouts, key=lambda layout: layout.plan["step_seconds"])
        loss = chosen.measured_seconds / min(layout.measured_seconds for layout in layouts) - 1
        job = f"{model.layers} x {model.hidden} on {gpus} GPUs"
        print(f"{source:20}{job:26}{len(layouts):3} layouts {loss:6.1%} slower")


def print_memory(predictions: list[Prediction]) -> None:
    errors = [
        prediction.plan["peak_bytes_per_device"] / 2**30 / float(prediction.row["memory_gib"]) - 1
        for prediction in predictions
        if prediction.row["memory_gib"]
    ]
    if errors:
        print(f"\nPeak memory, in {len(errors)} rows: error {fmean(map(abs, errors)):.1%}, bias {fmean(errors):+.1%}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=Path, required=True, metavar="FILE.csv", help="the measured runs")
    parser.add_argument("--rows", action="store_true", help="print each row's prediction too")
    options = parser.parse_args()
    with options.runs.open(newline="") as file:
        rows = [row for row in csv.DictReader(file) if row["step_seconds"]]
    if not rows:
        sys.exit(f"{options.runs} has no row with step_seconds")

    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(os.cpu_count()) as pool:
        shapes = dict.fromkeys(map(model_of, rows))
        models = {shape: shape.write(Path(folder, f"{index}.onnx")) for index, shape in enumerate(shapes)}
        predictions = list(pool.map(lambda row: predict(row, models[model_of(row)]), rows))

    if options.rows:
        print_rows(predictions)
    print_sources(predictions)
    print_rankings(predictions)
    print_memory(predictions)
    print(f"\nmean error: {100 * mean_error(predictions):.1f}%")


if __name__ == "__main__":
    main()
