"""Forward passes in fp32, from files exported with dynamic shapes."""

import argparse
import json
import statistics
import sys
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import torch
from torch.utils.flop_counter import FlopCounterMode

from harness import assert_close, raddle, save, translate
from harness.compare import run_pytorch
from harness.pretrained import PRETRAINED, Pretrained, image, text

from . import peers
from .ceilings import Ceilings
from .turns import Result, Timer, Unavailable, seconds, take_turns

MODELS = PRETRAINED | {
    "minilm": Pretrained("sentence-transformers/all-MiniLM-L6-v2", "AutoModel", text),
    "resnet": Pretrained("microsoft/resnet-50", "AutoModelForImageClassification", image),
}
TURN_SECONDS = 0.4
HEAT_ROUNDS = 2
RUNTIME, OPENVINO, COMPILED = "ONNX Runtime", "OpenVINO", "torch.compile"
EVERY_PEER = {RUNTIME: 1.1, OPENVINO: 1.1, COMPILED: 1.4}


@dataclass(frozen=True)
class Case:
    work: str
    model: str
    batch: int
    length: int
    targets: dict[str, float | None]  # For each peer.


CASES = [
    Case("BERT-base 1x128", "bert", 1, 128, EVERY_PEER),
    Case("BERT-base 8x128", "bert", 8, 128, EVERY_PEER),
    Case("BERT-base 1x512", "bert", 1, 512, {RUNTIME: 1.2}),
    Case("GPT-2 1x128", "gpt2", 1, 128, EVERY_PEER),
    Case("GPT-2 8x128", "gpt2", 8, 128, EVERY_PEER),
    Case("ViT-base, 1 image", "vit", 1, 0, EVERY_PEER),
    Case("ViT-base, 8 images", "vit", 8, 0, EVERY_PEER),
    Case("MiniLM 1x16", "minilm", 1, 16, {RUNTIME: 1.2}),
    Case("ResNet-50, 1 image", "resnet", 1, 0, {RUNTIME: 0.9, OPENVINO: None}),
]


def spelled_out(model: Pretrained) -> Pretrained:
    return replace(model, options={**model.options, "attn_implementation": "eager"})


def onnx_files(model: Pretrained) -> list[Path]:
    """What a peer can fuse depends on the exporter."""
    return [model.export("onnx"), spelled_out(model).export("onnx-torchscript")]


def count_flops(model: Pretrained, inputs: dict) -> int:
    """Of the products and convolutions, by PyTorch's count."""
    with torch.no_grad(), FlopCounterMode(display=False) as counter:
        spelled_out(model).load().requires_grad_(False)(**inputs)
    return counter.get_total_flops()


def timer_of(run: peers.Runner, runs: int) -> Timer:
    def turn() -> float:
        if runs > 1:  # A short run would meet cold caches and sleeping threads.
            run()
        return statistics.median(seconds(run) for _ in range(runs))

    return turn


def settings_of(peer: str, model: Pretrained, inputs: dict, threads: int) -> list[peers.Runner]:
    if peer == COMPILED:
        torch.compiler.reset()
        return [peers.torch_compile(model.load(), inputs, freezes) for freezes in (False, True)]
    engine = peers.onnx_runtime if peer == RUNTIME else peers.openvino
    return [engine(file, inputs, threads) for file in onnx_files(model)]


def race(case: Case, plan_path: Path, ceilings: Ceilings, options: argparse.Namespace) -> Iterator[Result]:
    model = MODELS[case.model]
    inputs = model.inputs(case.batch, case.length)
    expected = run_pytorch(model.load(), inputs)
    assert_close(translate(model.export(), plan_path).run(inputs), expected)
    source = save(inputs, plan_path.with_name("in.safetensors"))

    def time_plan(runs: int) -> float:
        flags = ["--input", source, "--runs", runs, "--threads", options.threads, "--json"]
        return json.loads(raddle("bench", plan_path, *flags))["median_seconds"]

    runs = max(round(TURN_SECONDS / time_plan(1)), 1)
    timers = {
        "Raddle": partial(time_plan, runs),
        "peak": partial(ceilings.seconds_to_compute, count_flops(model, inputs)),
    }
    for peer in case.targets:
        if peer in options.without:
            continue
        try:
            runners = settings_of(peer, model, inputs, options.threads)
        except Unavailable as cause:
            print(f"{peer} is left out: {cause}", file=sys.stderr)
            continue
        for run in runners:
            assert_close(torch.as_tensor(run()[0]), expected[0])
        heat = {str(index): timer_of(run, runs) for index, run in enumerate(runners)}
        times = take_turns(heat, HEAT_ROUNDS)
        timers[peer] = heat[min(times, key=lambda name: min(times[name]))]

    times = take_turns(timers, options.rounds)
    for peer, target in case.targets.items():
        if peer in times:
            yield Result(case.work, times["Raddle"], peer, times[peer], target, times["peak"])
