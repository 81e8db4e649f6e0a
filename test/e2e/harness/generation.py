"""Runs `raddle generate`, and holds its tokens to the model's plain forward pass."""

import json
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

import torch
from safetensors.torch import load_file

from .command import Plan, raddle, save
from .compare import TOLERANCE, run_pytorch
from .zoo import VOCABULARY, Model, Tensors

Rows = list[list[int]]


def random_prompts(*lengths: int) -> Rows:
    return [torch.randint(3, VOCABULARY, (length,)).tolist() for length in lengths]


def padded(prompts: Sequence[Sequence[int]]) -> Tensors:
    ids = torch.nn.utils.rnn.pad_sequence([torch.tensor(prompt) for prompt in prompts], batch_first=True)
    lengths = torch.tensor([len(prompt) for prompt in prompts])
    return {"input_ids": ids, "attention_mask": (torch.arange(ids.shape[1]) < lengths[:, None]).long()}


def generate(plan: Plan, prompts: Rows, count: int, *flags: object) -> tuple[Rows, dict]:
    """The new tokens, and what `--json` says."""
    with tempfile.TemporaryDirectory() as scratch:
        source, result = save(padded(prompts), Path(scratch, "in")), Path(scratch, "out")
        files = ["--input", source, "--output", result]
        report = json.loads(raddle("generate", plan.path, *files, "--max-new-tokens", count, "--json", *flags))
        return load_file(result)["output_ids"].tolist(), report


def logits_of(model: Model) -> Callable[[torch.Tensor], torch.Tensor]:
    def logits(ids: torch.Tensor) -> torch.Tensor:
        return run_pytorch(model.module, {"input_ids": ids})[0]

    return logits


def assert_greedy(
    forward: Callable[[torch.Tensor], torch.Tensor], prompts: Rows, rows: Rows, tolerance: float = TOLERANCE
) -> None:
    """Each token is the model's likeliest after those before it, or ties with that one within rounding."""
    for prompt, row in zip(prompts, rows, strict=True):
        logits = forward(torch.tensor([prompt + row[:-1]]))[0, len(prompt) - 1 :].detach().float()
        shortfall = logits.amax(-1) - logits[torch.arange(len(row)), torch.tensor(row)]
        assert shortfall.max() <= tolerance * logits.abs().max(), f"{row} is not {logits.argmax(-1).tolist()}"
