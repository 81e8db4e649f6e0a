"""Fine-tunes DistilGPT-2 on a text file with Raddle, and loads the result with transformers.

usage: fine_tune.py TEXT FOLDER    (it downloads the model, 350 MB)
"""

import subprocess
import sys
from pathlib import Path

import torch
from safetensors.torch import save_file
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer

REPOSITORY = "distilbert/distilgpt2"
BATCH, LENGTH, STEPS = 4, 64, 20
LEARNING_RATE = 5e-5


def raddle(*arguments: object) -> None:
    subprocess.run(["raddle", *map(str, arguments)], check=True)


def load_model() -> torch.nn.Module:
    without_dropout = dict(resid_pdrop=0.0, embd_pdrop=0.0, attn_pdrop=0.0)
    model: torch.nn.Module = AutoModelForCausalLM.from_pretrained(REPOSITORY, use_cache=False, **without_dropout)
    return model.train()


def rows_of(text: str) -> dict[str, torch.Tensor]:
    """The model shifts the labels itself, so they are the tokens."""
    tokens = torch.tensor(AutoTokenizer.from_pretrained(REPOSITORY)(text, verbose=False).input_ids)
    if len(tokens) < BATCH * LENGTH:
        sys.exit(f"The text has {len(tokens)} tokens, and one batch takes {BATCH * LENGTH}.")
    rows = tokens[: len(tokens) // LENGTH * LENGTH].view(-1, LENGTH)
    return {"input_ids": rows, "attention_mask": torch.ones_like(rows), "labels": rows.clone()}


def fine_tune(text: Path, folder: Path) -> Path:
    """Returns a folder for `from_pretrained`."""
    tuned = folder / "tuned"
    tuned.mkdir(parents=True, exist_ok=True)
    model, rows = load_model(), rows_of(text.read_text(encoding="utf-8"))
    save_file(rows, folder / "rows.safetensors")
    batch = {name: tensor[:BATCH] for name, tensor in rows.items()}
    torch.export.save(torch.export.export(model, (), batch), folder / "model.pt2")

    raddle("translate", folder / "model.pt2", "-o", folder / "model.plan", "--mode", "train", "--optimizer", "adamw")
    raddle(
        *("train", folder / "model.plan", "--data", folder / "rows.safetensors", "--steps", STEPS),
        *("--lr", LEARNING_RATE, "--checkpoint", folder / "checkpoints", "--log", folder / "log.jsonl"),
    )
    raddle("checkpoint", "export", folder / "checkpoints", "-o", tuned / "model.safetensors")
    AutoConfig.from_pretrained(REPOSITORY).save_pretrained(tuned)
    return tuned


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    result = fine_tune(Path(sys.argv[1]), Path(sys.argv[2]))
    print(f"Loaded {AutoModelForCausalLM.from_pretrained(result).num_parameters():,} parameters from {result}.")
