"""Exports a small Llama with random weights, splits it over two CPU devices, and checks the result against PyTorch.

usage: demo.py FOLDER    (`./dev demo` runs it in build/demo)
"""

import os
import shlex
import subprocess
import sys
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file
from transformers import LlamaConfig, LlamaForCausalLM

VOCABULARY = 8000
TOLERANCE = 1e-4


def heading(text: str) -> None:
    print(f"\n# {text}", flush=True)


def run(command: str) -> None:
    print(f"$ {command}", flush=True)
    if subprocess.run(shlex.split(command)).returncode:
        sys.exit("The demo failed at the command above.")


def tokens(length: int) -> dict[str, torch.Tensor]:
    ids = torch.randint(VOCABULARY, (1, length))
    return {"input_ids": ids, "attention_mask": torch.ones_like(ids)}


def main(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    os.chdir(folder)
    torch.manual_seed(0)

    heading(f"Export a 4-layer Llama with torch.export, leaving the sequence length open. The files go in {folder}.")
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
    example = tokens(64)
    shapes = {name: {1: torch.export.Dim.DYNAMIC} for name in example}
    torch.export.save(torch.export.export(model, (), example, dynamic_shapes=shapes), "llama.pt2")
    print(f"llama.pt2: {model.num_parameters() / 1e6:.0f} million parameters")

    heading("Compile it for two devices. Raddle chooses how to split it.")
    run("raddle translate llama.pt2 -o llama.plan --devices 2")
    run("raddle inspect llama.plan")

    heading("Run it on 100 tokens, a length that the export never saw. The plan needs no Python and no compiler.")
    inputs = tokens(100)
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


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]))
