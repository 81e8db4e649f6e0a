"""The zoo's models in training mode, with labelled batches."""

from pathlib import Path

import torch

from .cache import cached
from .exports import export
from .training import Tensors, Training
from .zoo import VOCABULARY, Model

IGNORED = -100
WITHOUT_DROPOUT = {
    "gpt2": dict(resid_pdrop=0.0, embd_pdrop=0.0, attn_pdrop=0.0),
    "t5": dict(dropout_rate=0.0),
}


def labelled(model: Model, batch: int, length: int) -> Tensors:
    """Rows count different numbers of labels, so that a mean of means would be wrong."""
    inputs = model.inputs(batch, length)
    if "pixel_values" in inputs:
        return {**inputs, "labels": torch.randint(model.module.config.num_labels, (batch,))}
    labels = torch.randint_like(inputs.get("decoder_input_ids", inputs.get("input_ids")), VOCABULARY)
    for row in range(batch):
        labels[row, : row % (length // 2)] = IGNORED
    return {**inputs, "labels": labels}


def zoo_training(
    name: str, folder: Path, optimizer: str = "sgd", batch: int = 6, length: int = 13, form: str = "pt2", **overrides
) -> Training:
    """Keyword arguments override the model's configuration, in which dropout is off."""
    model = Model(name, **{**WITHOUT_DROPOUT.get(name, {}), **overrides})
    model.module.train()

    def write(destination: Path) -> None:
        with torch.random.fork_rng():
            export(model.module, [labelled(model, 2, 7), labelled(model, 3, 11)], destination, form)

    path = cached(f"{name}-training-{form}", write, (model.settings, repr(model.module.config)))
    return Training(model.module, [labelled(model, batch, length) for _ in range(2)], folder, optimizer, path)
