"""Runs a small Llama on two CPU devices, checks the result against PyTorch, and then trains it.

usage: demo.py FOLDER    (`./dev demo` runs it in build/demo)
"""

import json
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file
from transformers import LlamaConfig, LlamaForCausalLM

VOCABULARY = 8000
TOLERANCE = 1e-4
BATCH, LENGTH, STEPS = 4, 32, 40


def heading(text: str) -> None:
    print(f"\n# {text}", flush=True)


def run(command: str) -> None:
    print(f"$ {command}", flush=True)
    if subprocess.run(shlex.split(command)).returncode:
        sys.exit("The demo failed at the command above.")


def tokens(batch: int, length: int) -> dict[str, torch.Tensor]:
    ids = torch.randint(VOCABULARY, (batch, length))
    return {"input_ids": ids, "attention_mask": torch.ones_like(ids)}


def export() -> LlamaForCausalLM:
    heading("Export a 4-layer Llama with random weights, leaving the batch and the sequence length open.")
    config = LlamaConfig(
        vocab_size=VOCABULARY,
        hidden_size=512,
        intermediate_size=1408,
        num_hidden_layers=4,
        num_attention_heads=8,
        num_key_value_heads=4,
        use_cache=False,
    )
    model = LlamaForCausalLM(config).eval()
    example = tokens(2, 64)
    shapes = {name: dict.fromkeys((0, 1), torch.export.Dim.DYNAMIC) for name in example}
    torch.export.save(torch.export.export(model, (), example, dynamic_shapes=shapes), "llama.pt2")
    print(f"llama.pt2: {model.num_parameters() / 1e6:.0f} million parameters")
    return model


def infer(model: LlamaForCausalLM) -> None:
    heading("Compile it for two devices. Raddle chooses how to split it.")
    run("raddle translate llama.pt2 -o llama.plan --devices 2")
    run("raddle inspect llama.plan")

    heading("Run it on rows of 100 tokens, a length that the export never saw.  It needs no Python.")
    inputs = tokens(2, 100)
    save_file(inputs, "in.safetensors")
    run("raddle run llama.plan --input in.safetensors --output out.safetensors")
    run("raddle bench llama.plan --input in.safetensors --runs 20")

    heading("Compare the logits with PyTorch's.")
    with torch.no_grad():
        expected = model(**inputs).logits
    actual = load_file("out.safetensors")["logits"]
    if actual.shape != expected.shape:
        sys.exit(f"Wrong: the logits have shape {list(actual.shape)}, and PyTorch's {list(expected.shape)}.")
    error = ((actual - expected).abs().max() / expected.abs().max()).item()
    print(f"The largest difference is {error:.1e} of the largest logit, and {TOLERANCE:.0e} is allowed.")
    if not error <= TOLERANCE:  # Also true of a NaN.
        sys.exit("Wrong: the results differ.")
    print("The results match.")


def train() -> None:
    heading("Compile the same export for training. Raddle adds the loss, the gradients and the optimizer.")
    shapes = " ".join(f"--shape {name}={BATCH}x{LENGTH}" for name in ("input_ids", "attention_mask"))
    run(f"raddle translate llama.pt2 -o train.plan --mode train --loss cross-entropy --devices 2 {shapes}")

    heading("Teach it to count: each row is a run of numbers below 100, and each label is the next number.")
    ids = torch.randint(100 - LENGTH, (BATCH * STEPS, 1)) + torch.arange(LENGTH)
    save_file({"input_ids": ids, "attention_mask": torch.ones_like(ids), "labels": ids + 1}, "rows.safetensors")
    log = Path("log.jsonl")
    log.unlink(missing_ok=True)
    shutil.rmtree("checkpoints", ignore_errors=True)
    files = f"--data rows.safetensors --checkpoint checkpoints --log {log}"
    run(f"raddle train train.plan --steps {STEPS} --lr 5e-4 {files}")
    run("raddle checkpoint list checkpoints")

    heading("The loss, from the log.")
    events = map(json.loads, log.read_text().splitlines())
    losses = [event["loss"] for event in events if event["event"] == "step"]
    for step in (1, *range(5, STEPS + 1, 5)):
        print(f"step {step:2}  {losses[step - 1]:6.3f}  {'#' * round(6 * losses[step - 1])}")
    if not losses[-1] < losses[0] / 4:
        sys.exit("Wrong: the loss did not fall.")


def main(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    os.chdir(folder)
    torch.manual_seed(0)
    print(f"The files go in {folder}.")
    infer(export())
    train()


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]))
