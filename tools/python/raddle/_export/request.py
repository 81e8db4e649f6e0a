"""What to export, checked as far as it can be without loading anything."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .._errors import InvalidArgument
from .tasks import TASKS

# Raddle's names, and those of the transformers library.
DTYPES = {"f32": "float32", "bf16": "bfloat16", "f16": "float16", "auto": "auto"}

# `raddle translate` tells an id from a mistyped path by the same rules.
HUB_ID = re.compile(r"\w[\w-]*|\w[\w.-]*/\w[\w.-]*", re.ASCII)
FILE_SUFFIXES = {".bin", ".gguf", ".json", ".mlir", ".onnx", ".plan", ".pt", ".pt2", ".pth", ".safetensors"}


@dataclass(frozen=True)
class Request:
    model: str
    task: str | None
    train: bool
    weights: bool
    dtype: str
    length: int | None
    revision: str | None
    trust_remote_code: bool

    def __post_init__(self) -> None:
        if self.task is not None and self.task not in TASKS:
            raise InvalidArgument(f"'{self.task}' is not a task; use {', '.join(TASKS)}")
        if self.dtype not in DTYPES:
            raise InvalidArgument(f"'{self.dtype}' is not a dtype; use {', '.join(DTYPES)}")
        path = Path(self.model)
        if self.is_folder:
            if not (path / "config.json").is_file():
                raise InvalidArgument(f"the folder {path} has no config.json; name one that `save_pretrained` wrote")
            if self.revision is not None:
                raise InvalidArgument(f"--revision is for a model on the hub, and {path} is a folder")
        elif path.is_file():
            raise InvalidArgument(f"{path} is a file; name the model's folder, or its id on the Hugging Face hub")
        elif not HUB_ID.fullmatch(self.model) or path.suffix in FILE_SUFFIXES:
            raise InvalidArgument(f"there is no such folder as '{self.model}', and it is no id of the form OWNER/NAME")

    @property
    def is_folder(self) -> bool:
        return bool(self.model) and Path(self.model).is_dir()

    @property
    def name(self) -> str:
        """What a server calls the model. It reveals no path."""
        return Path(self.model).resolve().name if self.is_folder else self.model

    @property
    def hub_options(self) -> dict[str, Any]:
        """For every `from_pretrained`. Left unsaid, `trust_remote_code` would make it ask."""
        return {"revision": self.revision, "trust_remote_code": self.trust_remote_code}
