"""The machine's limits, as `raddle bench --profile` measures them."""

import json
import statistics
from pathlib import Path

import onnx
import torch

from harness import raddle, save, translate
from harness.exports import onnx_model


class Ceilings:
    """Its timers take turns like any contestant's."""

    def __init__(self, folder: Path, threads: int) -> None:
        onnx.save(onnx_model("negate (float[1] x) => (float[1] y) { y = Neg(x) }"), folder / "negate.onnx")
        plan = translate(folder / "negate.onnx", folder / "negate.plan")
        inputs = save({"x": torch.ones(1)}, folder / "negate.safetensors")
        self.command = ["bench", plan.path, "--input", inputs, "--threads", threads, "--profile", "--json"]
        self.samples: list[dict] = []

    def measure(self) -> dict:
        self.samples.append(json.loads(raddle(*self.command))["profile"])
        return self.samples[-1]

    def seconds_to_compute(self, flops: float) -> float:
        return flops / self.measure()["peak_flops_per_second"]

    def seconds_to_read(self, size_bytes: float) -> float:
        return size_bytes / self.measure()["peak_bytes_per_second"]

    def __str__(self) -> str:
        def spread(key: str, digits: int) -> str:
            rates = [sample[key] / 1e9 for sample in self.samples]
            return f"{statistics.median(rates):.{digits}f} ({min(rates):.{digits}f}-{max(rates):.{digits}f})"

        flops, reading = spread("peak_flops_per_second", 0), spread("peak_bytes_per_second", 1)
        return f"The FMA peak was {flops} GFLOP/s, and memory was read at {reading} GB/s."
