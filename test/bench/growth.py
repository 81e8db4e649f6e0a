"""Measures how the time and the memory of translating and of running grow, when one size of the job grows tenfold.

The model is a small Llama with random weights. It ends with the peak memory of some pretrained models.
"""

import argparse
import json
import statistics
import tempfile
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import onnx
import torch

from harness import peak_memory_bytes, raddle, save, translate
from harness.pretrained import PRETRAINED
from harness.transformer_graph import Transformer
from races.turns import MEGABYTE, ratios, seconds, take_turns

FACTOR = 10
MODEL = Transformer(layers=4, hidden=512, heads=8, kv_heads=8, ffn=1536, gated_mlp=True, vocab=1024)


@dataclass(frozen=True)
class Job:
    layers: int = MODEL.layers
    length: int = 256
    batch: int = 1  # For each device.
    devices: int = 1

    def flops(self) -> int:
        """A causal mask halves the work of attention."""
        layer = 4 * MODEL.hidden + 3 * MODEL.ffn + self.length
        return 2 * self.devices * self.batch * self.length * MODEL.hidden * (self.layers * layer + MODEL.vocab)


BASES = {"layers": Job(), "length": Job(), "batch": Job(), "devices": Job(devices=2)}


def commands(job: Job, folder: Path) -> dict[str, list]:
    folder.mkdir()
    graph = replace(MODEL, layers=job.layers).write(folder / "model.onnx")
    tensors = onnx.load(graph, load_external_data=False).graph.initializer
    weights = save({tensor.name: 0.02 * torch.randn(*tensor.dims) for tensor in tensors}, folder / "weights")
    rows = (job.devices * job.batch, job.length)
    inputs = {"tokens": torch.randint(MODEL.vocab, rows), "angles": torch.rand(*rows, MODEL.head_size // 2)}
    shapes = [f"--shape={name}={'x'.join(map(str, tensor.shape))}" for name, tensor in inputs.items()]
    plan, layout = folder / "model.plan", f"--parallel=dp={job.devices}"
    return {
        "translate": ["translate", graph, "-o", plan, "--weights", weights, layout, *shapes],
        "run": ["bench", plan, "--input", save(inputs, folder / "in"), "--runs", 3, "--json"],
    }


def time_command(command: list) -> float:
    if command[0] == "bench":
        return json.loads(raddle(*command))["median_seconds"]
    return seconds(partial(raddle, *command))


def report_growth(size: str, folder: Path, rounds: int) -> None:
    small = BASES[size]
    large = replace(small, **{size: FACTOR * getattr(small, size)})
    both = {"small": commands(small, folder / f"{size}-small"), "large": commands(large, folder / f"{size}-large")}
    cells = [f"{size.capitalize()}, {getattr(small, size)} to {getattr(large, size):,}"]
    cells.append(f"{large.flops() / small.flops():.1f}x")
    for step in ("translate", "run"):
        peaks = [peak_memory_bytes(*each[step]) for each in both.values()]
        times = take_turns({name: partial(time_command, each[step]) for name, each in both.items()}, rounds)
        cells += [f"{statistics.median(ratios(*times.values())):.1f}x", f"{peaks[1] / peaks[0]:.1f}x"]
    print("| " + " | ".join(cells) + " |")


def report_peaks(name: str, folder: Path) -> None:
    model, plan = PRETRAINED[name], folder / "pretrained.plan"
    translating = peak_memory_bytes("translate", model.export(), "-o", plan)
    files = ["--input", save(model.inputs(1, 128), folder / "in"), "--output", folder / "out"]
    weights = translate(model.export(), plan).info["weight_bytes_per_device"]
    sizes = [weights, translating, peak_memory_bytes("run", plan, *files)]
    print(f"| {model.repository} | " + " | ".join(f"{size / MEGABYTE:.0f} MB" for size in sizes) + " |")


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="./dev bench growth", description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    parser.add_argument("--rounds", type=int, default=3, help="turns that each size takes")
    options = parser.parse_args()

    torch.manual_seed(0)
    with tempfile.TemporaryDirectory() as folder:
        print("| What grows | Work | Time to translate | Its memory | Time to run | Its memory |\n" + "|---" * 6 + "|")
        for size in BASES:
            report_growth(size, Path(folder), options.rounds)
        print("\n| Model | Weights | Peak of `translate` | Peak of `run` |\n" + "|---" * 4 + "|")
        for name in PRETRAINED:
            report_peaks(name, Path(folder))


if __name__ == "__main__":
    main()
