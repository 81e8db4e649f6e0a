"""Runs a small Llama on two CPU devices, checks the result against PyTorch, and trains it through a fault.

usage: demo.py FOLDER    (`./dev demo` runs it in build/demo)
"""

import json
import os
import shlex
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file, save_file
from transformers import LlamaConfig, LlamaForCausalLM

VOCABULARY = 8000
TOLERANCE = 1e-4
BATCH, LENGTH, STEPS, KILLED_AFTER = 4, 32, 40, 17


def heading(text: str) -> None:
    print(f"\n# {text}", flush=True)


def run(command: str) -> None:
    print(f"$ {command}", flush=True)
    if subprocess.run(shlex.split(command)).returncode:
        sys.exit("The demo failed at the command above.")


def events(log: Path, kind: str) -> list[dict[str, Any]]:
    lines = log.read_text().split("\n")[:-1] if log.exists() else []
    return [event for event in map(json.loads, lines) if event["event"] == kind]


def run_with_a_kill(command: str, log: Path) -> None:
    print(f"$ {command}", flush=True)
    with subprocess.Popen(shlex.split(command)) as job:
        while job.poll() is None and len(events(log, "step")) < KILLED_AFTER:
            time.sleep(0.01)
        if job.poll() is None:
            pid = next(event["pid"] for event in events(log, "worker") if event["slot"] == 1)
            print(f"\n$ kill -KILL {pid}    # The worker for rank 1, after step {KILLED_AFTER}.", flush=True)
            os.kill(pid, signal.SIGKILL)
    if job.returncode or not events(log, "recovered"):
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
    log, struck_log = Path("calm.jsonl"), Path("struck.jsonl")
    for path in (log, struck_log):
        path.unlink(missing_ok=True)
        shutil.rmtree(path.stem, ignore_errors=True)
    command = f"raddle train train.plan --data rows.safetensors --steps {STEPS} --lr 5e-4"
    run(f"{command} --checkpoint {log.stem} --log {log}")
    run(f"raddle checkpoint list {log.stem}")

    heading("The loss, from the log.")
    losses = [event["loss"] for event in events(log, "step")]
    for step in (1, *range(5, STEPS + 1, 5)):
        print(f"step {step:2}  {losses[step - 1]:6.3f}  {'#' * round(6 * losses[step - 1])}")
    if not losses[-1] < losses[0] / 4:
        sys.exit("Wrong: the loss did not fall.")

    heading("Train it again from the start, with a spare, and kill a worker on the way.")
    run_with_a_kill(
        f"{command} --checkpoint {struck_log.stem} --log {struck_log} --spares 1 --snapshot-every 5", struck_log
    )
    weights = [Path(f"{path.stem}.safetensors") for path in (log, struck_log)]
    for path in weights:
        run(f"raddle checkpoint export {path.stem} -o {path}")
    if weights[0].read_bytes() != weights[1].read_bytes():
        sys.exit("Wrong: the fault has changed the weights.")
    print("The two files are identical.")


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
