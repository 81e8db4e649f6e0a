"""Compares the speed of generation with ONNX Runtime, transformers and llama.cpp, on this machine's CPU.

The model has SmolLM2-135M's shape and random weights. Only greedy decoding after the prompt is timed.
A machine's speed drifts from minute to minute, so the contestants take turns and are compared within each round.
The first run downloads llama.cpp's source and builds it; that and the models are kept in the cache folder.
"""

import argparse
import json
import os
import statistics
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path

import onnxruntime
import torch
import transformers
from safetensors.torch import load_file

from cpu import MEGABYTE, Timer, seconds, speedup, take_turns
from decoders import Decoder, Unavailable, llama_cpp, onnx_runtime
from harness import Plan, export, raddle, save, translate
from harness.cache import cached

SMOLLM2_135M = {
    "vocab_size": 49152,
    "hidden_size": 576,
    "intermediate_size": 1536,
    "num_hidden_layers": 30,
    "num_attention_heads": 9,
    "num_key_value_heads": 3,
    "max_position_embeddings": 8192,
    "rms_norm_eps": 1e-5,
    "rope_theta": 100000.0,
    "tie_word_embeddings": True,
}
REQUESTS = 8
REQUESTS_TARGET = 3.0
# Of Raddle's speed beside each peer's.
TARGETS = {
    "fp32": {"ONNX Runtime fp32": 1.15, "transformers fp32": 2.0},
    "int8": {"llama.cpp Q8_0": 0.9},
    "int4": {"llama.cpp Q4_0": 0.9},
}
BANDWIDTH = "bandwidth"


@dataclass
class Contestant:
    """Of several with one name, the fastest counts."""

    name: str
    decode: Callable[[], tuple[list[int], float]]  # The first request's new tokens, and the seconds for any token.
    bytes_per_token: float
    tokens: list[int] = field(default_factory=list)
    times: list[float] = field(default_factory=list)

    def turn(self) -> float:
        self.tokens, spent = self.decode()
        return spent

    @property
    def median_seconds(self) -> float:
        return statistics.median(self.times)


def exported(model: torch.nn.Module) -> Path:
    """The plain forward graph, with no cache."""
    ones = [torch.ones(shape, dtype=torch.int64) for shape in [(2, 16), (3, 24)]]
    examples = [{"input_ids": tensor, "attention_mask": tensor} for tensor in ones]
    return cached("llama-forward", lambda folder: export(model, examples, folder), model.config.to_dict())


def raddle_contestant(name: str, plan: Plan, prompts: torch.Tensor, options: argparse.Namespace) -> Contestant:
    source = save({"input_ids": prompts}, plan.path.with_name(f"prompts{len(prompts)}.safetensors"))
    result = plan.path.with_name("tokens.safetensors")
    flags = ["--max-new-tokens", options.tokens, "--ignore-stop", "--threads", options.threads, "--json"]

    def decode() -> tuple[list[int], float]:
        report = json.loads(raddle("generate", plan.path, "--input", source, "--output", result, *flags))
        return load_file(result)["output_ids"][0].tolist(), report["decode_seconds"] / report["decode_tokens"]

    return Contestant(name, decode, plan.info["weight_bytes_per_device"] / len(prompts))


def transformers_decoder(model: torch.nn.Module) -> Decoder:
    """The model's own steps, without the bookkeeping of `generate`."""
    past = None

    @torch.inference_mode()
    def step(tokens: list[int], position: int):
        nonlocal past
        past = past if position else None
        output = model(torch.tensor([tokens]), past_key_values=past, use_cache=True, logits_to_keep=1)
        past = output.past_key_values
        return output.logits[0, -1].numpy()

    return Decoder(step, sum(weight.nbytes for weight in model.parameters()))


def peers(model: torch.nn.Module, prompt: list[int], options: argparse.Namespace) -> list[Contestant]:
    limits = {"capacity": len(prompt) + options.tokens, "threads": options.threads}
    decoders = [
        ("ONNX Runtime fp32", onnx_runtime.decoder(model, **limits)),
        ("transformers fp32", transformers_decoder(model)),
    ]
    try:
        print(llama_cpp.describe())
        decoders += [
            (f"llama.cpp {name}", llama_cpp.decoder(model, name, flash_attention, **limits))
            for name in llama_cpp.FORMATS
            for flash_attention in (False, True)
        ]
    except Unavailable as cause:
        print(f"llama.cpp is left out: {cause}")
    return [Contestant(name, partial(one.decode, prompt, options.tokens), one.weight_bytes) for name, one in decoders]


def bandwidth_timer() -> Timer:
    """Seconds for a byte, in the fastest of several ways to read a matrix that no cache holds."""
    matrix = torch.ones(1 << 14, 1 << 13)
    rows, columns = (torch.ones(size) for size in matrix.shape)
    readers = [matrix.sum, partial(matrix.sum, 0), partial(matrix.mv, columns), partial(matrix.T.mv, rows)]
    return lambda: min(seconds(read) for read in readers for _ in range(3)) / matrix.nbytes


def agreement_with(model: torch.nn.Module, prompt: list[int]) -> Callable[..., float]:
    """Gives the share of some new tokens that the model would choose too, after the same earlier ones."""

    @cache
    @torch.inference_mode()
    def agreement(*tokens: int) -> float:
        logits = model(torch.tensor([[*prompt, *tokens[:-1]]]), logits_to_keep=len(tokens)).logits[0]
        return (logits.argmax(-1) == torch.tensor(tokens)).double().mean().item()

    return agreement


def print_speeds(fastest: dict[str, Contestant], byte_seconds: list[float], agreement: Callable[..., float]) -> None:
    print(f"\nMemory is read at {1e-9 / statistics.median(byte_seconds):.1f} GB/s\n")
    print(f"  {'':26}{'tokens/s':>9}{'weights a token':>18}{'of bandwidth':>15}{'tokens as in fp32':>20}")
    for name, one in fastest.items():
        shares = [one.bytes_per_token * byte / token for byte, token in zip(byte_seconds, one.times, strict=True)]
        print(
            f"  {name:26}{1 / one.median_seconds:9.1f}{one.bytes_per_token / MEGABYTE:15.0f} MB"
            f"{statistics.median(shares):15.0%}{agreement(*one.tokens):20.0%}"
        )


def print_ratios(fastest: dict[str, Contestant], formats: list[str]) -> None:
    pairs = [(f"Raddle {name}", peer, target) for name in formats for peer, target in TARGETS[name].items()]
    pairs += [(f"Raddle {name}, {REQUESTS} requests", f"Raddle {name}", REQUESTS_TARGET) for name in formats]
    print(f"\n  {'':26}{'beside':20}{'speed':>22}{'target':>9}")
    for ours, theirs, target in pairs:
        ratio = speedup(fastest[ours].times, fastest[theirs].times) if theirs in fastest else "not measured"
        print(f"  {ours:26}{theirs:20}{ratio:>22}{target:8.2f}x")


def report(model: torch.nn.Module, folder: Path, options: argparse.Namespace) -> None:
    prompts = torch.randint(model.config.vocab_size, (REQUESTS, options.prompt))
    contestants = []
    for name in options.formats:
        flags = [] if name == "fp32" else [f"--quantize={name}"]
        plan = translate(exported(model), folder / f"{name}.plan", "--mode=generate", *flags)
        contestants.append(raddle_contestant(f"Raddle {name}", plan, prompts[:1], options))
        contestants.append(raddle_contestant(f"Raddle {name}, {REQUESTS} requests", plan, prompts, options))
    contestants += peers(model, prompts[0].tolist(), options)

    timers = {str(index): one.turn for index, one in enumerate(contestants)} | {BANDWIDTH: bandwidth_timer()}
    os.sync()  # Writing new files back to disk would take a core from whoever is timed first.
    times = take_turns(timers, options.rounds)
    fastest = {}
    for index, one in enumerate(contestants):
        one.times = times[str(index)]
        fastest[one.name] = min(fastest.get(one.name, one), one, key=lambda each: each.median_seconds)

    agreement = agreement_with(model, prompts[0].tolist())
    print_speeds(fastest, times[BANDWIDTH], agreement)
    print_ratios(fastest, options.formats)
    if wrong := [name for name, one in fastest.items() if "fp32" in name and agreement(*one.tokens) < 1]:
        raise SystemExit(f"These gave other tokens than the model does: {'; '.join(wrong)}")


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="./dev bench decode", description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    parser.add_argument("--formats", nargs="+", choices=TARGETS, default=list(TARGETS), help="Raddle's weights")
    parser.add_argument("--rounds", type=int, default=5, help="turns that each contestant takes")
    parser.add_argument("--prompt", type=int, default=32, help="tokens in a prompt")
    parser.add_argument("--tokens", type=int, default=64, help="new tokens for a request")
    parser.add_argument("--threads", type=int, default=2, help="threads for every contestant")
    options = parser.parse_args()
    if min(options.rounds, options.prompt, options.threads) < 1 or options.tokens < 2:
        parser.error("--tokens must be at least 2, and the other numbers at least 1")

    transformers.logging.set_verbosity_error()
    torch.manual_seed(0)
    torch.set_num_threads(options.threads)
    model = transformers.LlamaForCausalLM(transformers.LlamaConfig(**SMOLLM2_135M, use_cache=False)).eval()
    print(f"{torch.cpu.get_capabilities()['cpu_name']}, {options.threads} threads, {options.rounds} rounds")
    print(f"SmolLM2-135M's shape, {options.tokens} new tokens after {options.prompt}")
    print(f"ONNX Runtime {onnxruntime.__version__}, transformers {transformers.__version__}")
    with tempfile.TemporaryDirectory() as folder:
        report(model, Path(folder), options)


if __name__ == "__main__":
    main()
