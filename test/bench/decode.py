"""Compares the speed of generation with ONNX Runtime, transformers and llama.cpp, on this machine's CPU.

The model has SmolLM2-135M's shape and random weights. Only greedy decoding after the prompt is timed.
A machine's speed drifts from minute to minute, so the contestants take turns and are compared within each round.
The first run downloads llama.cpp's source and builds it; that and the models are kept in the cache folder.
"""

import argparse
import json
import statistics
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path

import onnxruntime
import torch
import transformers
from safetensors.torch import load_file

from decoders import Decoder, llama_cpp, onnx_runtime
from harness import Plan, export, raddle, save, translate
from harness.cache import cached
from races.ceilings import Ceilings
from races.turns import MEGABYTE, Result, Unavailable, fastest, speedup, take_turns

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
PROMPT, LONG_PROMPT, NEW_TOKENS = 32, 128, 64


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


def build_model() -> torch.nn.Module:
    torch.manual_seed(0)
    return transformers.LlamaForCausalLM(transformers.LlamaConfig(**SMOLLM2_135M, use_cache=False)).eval()


def exported(model: torch.nn.Module) -> Path:
    """The plain forward graph, with no cache."""
    ones = [torch.ones(shape, dtype=torch.int64) for shape in [(2, 16), (3, 24)]]
    examples = [{"input_ids": tensor, "attention_mask": tensor} for tensor in ones]
    return cached("llama-forward", lambda folder: export(model, examples, folder), model.config.to_dict())


def translate_as(name: str, model: torch.nn.Module, folder: Path) -> Plan:
    flags = [] if name == "fp32" else [f"--quantize={name}"]
    return translate(exported(model), folder / f"{name}.plan", "--mode=generate", *flags)


def generate(plan: Plan, prompts: torch.Tensor, count: int, threads: int) -> tuple[list[int], dict]:
    """The first request's new tokens, and what `raddle generate --json` says."""
    source, result = save({"input_ids": prompts}, plan.path.with_suffix(".in")), plan.path.with_suffix(".out")
    flags = ["--max-new-tokens", count, "--ignore-stop", "--threads", threads, "--json"]
    report = json.loads(raddle("generate", plan.path, "--input", source, "--output", result, *flags))
    return load_file(result)["output_ids"][0].tolist(), report


def raddle_contestant(name: str, plan: Plan, prompts: torch.Tensor, count: int, threads: int) -> Contestant:
    def decode() -> tuple[list[int], float]:
        tokens, report = generate(plan, prompts, count, threads)
        return tokens, report["decode_seconds"] / report["decode_tokens"]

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


def agreement_with(model: torch.nn.Module, prompt: list[int]) -> Callable[..., float]:
    """Gives the share of some new tokens that the model would choose too, after the same earlier ones."""

    @cache
    @torch.inference_mode()
    def agreement(*tokens: int) -> float:
        logits = model(torch.tensor([[*prompt, *tokens[:-1]]]), logits_to_keep=len(tokens)).logits[0]
        return (logits.argmax(-1) == torch.tensor(tokens)).double().mean().item()

    return agreement


def print_speeds(best: dict[str, Contestant], byte_seconds: list[float], agreement: Callable[..., float]) -> None:
    print(f"\nMemory is read at {1e-9 / statistics.median(byte_seconds):.1f} GB/s\n")
    print(f"  {'':26}{'tokens/s':>9}{'weights a token':>18}{'of bandwidth':>15}{'tokens as in fp32':>20}")
    for name, one in best.items():
        shares = [one.bytes_per_token * byte / token for byte, token in zip(byte_seconds, one.times, strict=True)]
        print(
            f"  {name:26}{1 / one.median_seconds:9.1f}{one.bytes_per_token / MEGABYTE:15.0f} MB"
            f"{statistics.median(shares):15.0%}{agreement(*one.tokens):20.0%}"
        )


def print_ratios(best: dict[str, Contestant], formats: list[str]) -> None:
    pairs = [(f"Raddle {name}", peer, target) for name in formats for peer, target in TARGETS[name].items()]
    pairs += [(f"Raddle {name}, {REQUESTS} requests", f"Raddle {name}", REQUESTS_TARGET) for name in formats]
    print(f"\n  {'':26}{'beside':20}{'speed':>22}{'target':>9}")
    for ours, theirs, target in pairs:
        ratio = speedup(best[ours].times, best[theirs].times) if theirs in best else "not measured"
        print(f"  {ours:26}{theirs:20}{ratio:>22}{target:8.2f}x")


def report(model: torch.nn.Module, folder: Path, options: argparse.Namespace) -> None:
    prompts = torch.randint(model.config.vocab_size, (REQUESTS, options.prompt))
    contestants = []
    for name in options.formats:
        plan, limits = translate_as(name, model, folder), (options.tokens, options.threads)
        contestants.append(raddle_contestant(f"Raddle {name}", plan, prompts[:1], *limits))
        contestants.append(raddle_contestant(f"Raddle {name}, {REQUESTS} requests", plan, prompts, *limits))
    contestants += peers(model, prompts[0].tolist(), options)

    timers = {str(index): one.turn for index, one in enumerate(contestants)}
    timers[BANDWIDTH] = partial(Ceilings(folder, options.threads).seconds_to_read, 1)
    times = take_turns(timers, options.rounds)
    best = {}
    for index, one in enumerate(contestants):
        one.times = times[str(index)]
        best[one.name] = min(best.get(one.name, one), one, key=lambda each: each.median_seconds)

    agreement = agreement_with(model, prompts[0].tolist())
    print_speeds(best, times[BANDWIDTH], agreement)
    print_ratios(best, options.formats)
    if wrong := [name for name, one in best.items() if "fp32" in name and agreement(*one.tokens) < 1]:
        raise SystemExit(f"These gave other tokens than the model does: {'; '.join(wrong)}")


def race_quantized(name: str, model: torch.nn.Module, folder: Path, options: argparse.Namespace) -> Iterator[Result]:
    plan, (peer,) = translate_as(name, model, folder), TARGETS[name]
    prompt = torch.randint(model.config.vocab_size, (1, LONG_PROMPT))
    tokens = prompt[0].tolist()
    theirs = [llama_cpp.decoder(model, peer.split()[1], flash, LONG_PROMPT, options.threads) for flash in (False, True)]
    decoding = [raddle_contestant(name, plan, prompt[:, :PROMPT], NEW_TOKENS, options.threads).turn]
    decoding += [Contestant(peer, partial(one.decode, tokens[:PROMPT], NEW_TOKENS), 0).turn for one in theirs]
    prefilling = [lambda: generate(plan, prompt, 1, options.threads)[1]["prefill_seconds"]]
    prefilling += [partial(one.prefill, tokens) for one in theirs]
    for work, timers in {"Decode": decoding, f"Prefill of {LONG_PROMPT}": prefilling}.items():
        ours, *others = take_turns({str(index): timer for index, timer in enumerate(timers)}, options.rounds).values()
        yield Result(f"{work}, {name}", ours, peer, fastest(*others), 1)


def race(folder: Path, ceilings: Ceilings, options: argparse.Namespace) -> Iterator[Result]:
    """The rows of `./dev bench cpu`."""
    model = build_model()
    prompt = torch.randint(model.config.vocab_size, (1, PROMPT))
    ours = raddle_contestant("fp32", translate_as("fp32", model, folder), prompt, NEW_TOKENS, options.threads)
    timers = {"Raddle": ours.turn, BANDWIDTH: partial(ceilings.seconds_to_read, ours.bytes_per_token)}
    times = take_turns(timers, options.rounds)
    yield Result("Decode, fp32", times["Raddle"], "Reading the weights", times[BANDWIDTH], 0.9)
    try:
        for name in ("int8", "int4"):
            yield from race_quantized(name, model, folder, options)
    except Unavailable as cause:
        print(f"llama.cpp is left out: {cause}", file=sys.stderr)


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="./dev bench decode", description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    parser.add_argument("--formats", nargs="+", choices=TARGETS, default=list(TARGETS), help="Raddle's weights")
    parser.add_argument("--rounds", type=int, default=5, help="turns that each contestant takes")
    parser.add_argument("--prompt", type=int, default=PROMPT, help="tokens in a prompt")
    parser.add_argument("--tokens", type=int, default=NEW_TOKENS, help="new tokens for a request")
    parser.add_argument("--threads", type=int, default=2, help="threads for every contestant")
    options = parser.parse_args()
    if min(options.rounds, options.prompt, options.threads) < 1 or options.tokens < 2:
        parser.error("--tokens must be at least 2, and the other numbers at least 1")

    transformers.logging.set_verbosity_error()
    torch.set_num_threads(options.threads)
    model = build_model()
    print(f"{torch.cpu.get_capabilities()['cpu_name']}, {options.threads} threads, {options.rounds} rounds")
    print(f"SmolLM2-135M's shape, {options.tokens} new tokens after {options.prompt}")
    print(f"ONNX Runtime {onnxruntime.__version__}, transformers {transformers.__version__}")
    with tempfile.TemporaryDirectory() as folder:
        report(model, Path(folder), options)


if __name__ == "__main__":
    main()
