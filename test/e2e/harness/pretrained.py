"""Published models with their real weights, downloaded from the Hugging Face hub on first use."""

import shutil
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import torch
import transformers
from huggingface_hub import hf_hub_download

from .cache import cached
from .exports import export

Tensors = dict[str, torch.Tensor]


def text(batch: int, length: int) -> Tensors:
    """Tokens that every vocabulary here holds. The last of several rows is padded."""
    mask = torch.ones(batch, length, dtype=torch.int64)
    if batch > 1:
        mask[-1, length // 2 + 1 :] = 0
    return {"input_ids": torch.randint(1000, 30000, (batch, length)), "attention_mask": mask}


def segmented_text(batch: int, length: int) -> Tensors:
    return {**text(batch, length), "token_type_ids": (torch.arange(length) > length // 3).long().repeat(batch, 1)}


def image(batch: int, length: int) -> Tensors:
    return {"pixel_values": torch.rand(batch, 3, 224, 224) * 2 - 1}


@dataclass(frozen=True)
class Pretrained:
    repository: str
    auto_class: str
    inputs: Callable[[int, int], Tensors]
    options: dict = field(default_factory=dict)

    def load(self) -> torch.nn.Module:
        return getattr(transformers, self.auto_class).from_pretrained(self.repository, **self.options).eval()

    def export(self, form: str = "pt2") -> Path:
        """The model's file, with a dynamic batch and sequence."""

        def write(folder: Path) -> None:
            with torch.random.fork_rng():
                export(self.load(), [self.inputs(2, 16), self.inputs(3, 24)], folder, form)

        return cached(f"{self.repository.replace('/', '--')}-{form}", write, self.options)


PRETRAINED = {
    "bert": Pretrained("google-bert/bert-base-uncased", "AutoModel", text),
    "gpt2": Pretrained("openai-community/gpt2", "AutoModelForCausalLM", text, {"use_cache": False}),
    "vit": Pretrained("google/vit-base-patch16-224", "AutoModelForImageClassification", image),
}


def published_minilm() -> Path:
    """An ONNX file that someone else exported, with older tools. It takes `segmented_text`."""
    source = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    return cached("Xenova--all-MiniLM-L6-v2", lambda folder: shutil.copy(source, folder / "model.onnx"))
