"""Compares Raddle's speed with its peers' on this machine's CPU, and prints one table.

The contestants of a row take turns, and are compared within each round. The first run downloads and exports the
models, installs OpenVINO and builds llama.cpp, all in the cache folder.
"""

import argparse
import tempfile
from collections.abc import Iterator
from pathlib import Path

import onnxruntime
import torch
import transformers

import decode
import scaling
import train
from races import forward, starting
from races.ceilings import Ceilings
from races.turns import Result

PARTS = [*forward.MODELS, "generate", "train", "devices", "start"]


def results(folder: Path, ceilings: Ceilings, options: argparse.Namespace) -> Iterator[Result]:
    for case in forward.CASES:
        if case.model in options.only:
            yield from forward.race(case, folder / "model.plan", ceilings, options)
    if "generate" in options.only:
        yield from decode.race(folder, ceilings, options)
    if "train" in options.only:
        yield from train.race(folder, ceilings, options)
    if "devices" in options.only:
        yield from scaling.race(folder, options)
    if "start" in options.only:
        for name in starting.NAMES:
            yield from starting.race(name, folder, options)


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="./dev bench cpu", description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS, help="what to measure")
    parser.add_argument("--without", nargs="+", choices=forward.EVERY_PEER, default=[], help="peers to leave out")
    parser.add_argument("--rounds", type=int, default=5, help="turns that each contestant takes")
    parser.add_argument("--threads", type=int, default=2, help="threads for every contestant")
    options = parser.parse_args()

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    torch.manual_seed(0)
    torch.set_num_threads(options.threads)
    print(f"{torch.cpu.get_capabilities()['cpu_name']}, {options.threads} threads, {options.rounds} rounds")
    print(f"ONNX Runtime {onnxruntime.__version__}, PyTorch {torch.__version__}; above 1.00x, Raddle is faster\n")
    print(Result.HEADER)
    with tempfile.TemporaryDirectory() as name:
        ceilings = Ceilings(Path(name), options.threads)
        for result in results(Path(name), ceilings, options):
            print(result)
        ceilings.measure()
    print(f"\n{ceilings}")


if __name__ == "__main__":
    main()
