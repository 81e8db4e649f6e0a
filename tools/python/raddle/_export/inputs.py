"""The example inputs on which a model is traced, and which of their dimensions stay dynamic."""

import inspect
from typing import Any

import torch
from torch.export import Dim

from .._errors import Error
from .request import Request
from .tasks import TASKS

# With no --shape, the layout search prices these. A size of 1 could not stay dynamic.
BATCH, LENGTH = 2, 128
IMAGE_SIZE, AUDIO_SAMPLES = 224, 16000


class Examples:
    def __init__(self, model: Any, task: str, request: Request, context: int | None, limit: int | None) -> None:
        """`context` is the length that the model was trained for, and `limit` one that the export must enforce."""
        self.tensors: dict[str, Any] = {}
        self.shapes = torch.export.ShapesCollection()
        self._fixed_length, self._limit = request.length, limit
        self._length = request.length or max(2, min(LENGTH, (context or 2 * LENGTH) // 2))

        self._add_source(model, task)
        labels = TASKS[task].labels
        # Given labels, a model makes the decoder's input from them.
        if model.config.is_encoder_decoder and task != "object-detection" and not request.train:
            self._add_tokens("decoder_input_ids")
        if request.train:
            if labels is None:
                trainable = ", ".join(name for name in TASKS if TASKS[name].labels)
                raise Error(f"--train needs a model with a loss, and the task is {task}; choose a --task: {trainable}")
            self._add_labels(labels, model)

    def _add(self, name: str, tensor: Any, is_sequence: bool = False) -> None:
        self.tensors[name] = tensor
        length = {1: Dim.DYNAMIC(max=self._limit)} if is_sequence and not self._fixed_length else {}
        self.shapes[tensor] = {0: Dim.DYNAMIC, **length}

    def _add_tokens(self, name: str) -> None:
        self._add(name, torch.ones(BATCH, self._length, dtype=torch.int64), is_sequence=True)

    def _add_image(self, config: Any, dtype: Any) -> None:
        config = getattr(config, "vision_config", None) or getattr(config, "encoder", None) or config
        size = getattr(config, "image_size", None) or IMAGE_SIZE
        height, width = (size, size) if isinstance(size, int) else size
        self._add("pixel_values", torch.zeros(BATCH, getattr(config, "num_channels", 3), height, width, dtype=dtype))

    def _add_source(self, model: Any, task: str) -> None:
        config, accepted = model.config, inspect.signature(model.forward).parameters
        match model.main_input_name:
            case "input_ids":
                self._add_tokens("input_ids")
                if "attention_mask" in accepted:
                    self._add_tokens("attention_mask")
                if "token_type_ids" in accepted and getattr(config, "type_vocab_size", 0) > 1:
                    self._add_tokens("token_type_ids")
                if "pixel_values" in accepted and task == "features":
                    self._add_image(config, model.dtype)
            case "pixel_values":
                self._add_image(config, model.dtype)
            case "input_features" if hasattr(config, "num_mel_bins") and hasattr(config, "max_source_positions"):
                # The encoder's convolutions halve the frames.
                shape = (BATCH, config.num_mel_bins, 2 * config.max_source_positions)
                self._add("input_features", torch.zeros(shape, dtype=model.dtype))
            case "input_values":
                samples = torch.zeros(BATCH, self._fixed_length or AUDIO_SAMPLES, dtype=model.dtype)
                self._add("input_values", samples, is_sequence=True)
            case other:
                raise Error(
                    f"the shape of {type(model).__name__}'s input '{other}' does not follow from its config; "
                    "export the model yourself, with torch.export"
                )

    def _add_labels(self, kind: str, model: Any) -> None:
        config = model.config
        if kind in ("tokens", "targets"):
            self._add_tokens("labels")
        elif kind == "span":
            for name in ("start_positions", "end_positions"):
                self._add(name, torch.zeros(BATCH, dtype=torch.int64))
        elif config.num_labels == 1:
            self._add("labels", torch.zeros(BATCH, dtype=model.dtype))
        elif config.problem_type in ("regression", "multi_label_classification"):
            self._add("labels", torch.zeros(BATCH, config.num_labels, dtype=model.dtype))
        else:
            self._add("labels", torch.zeros(BATCH, dtype=torch.int64))
