"""Exports a model of the transformers library to a `.pt2` archive. Bad names are refused before PyTorch loads."""

import os
import sys
from pathlib import Path
from typing import BinaryIO

from .._errors import InvalidArgument
from .._files import whole_file
from .request import DTYPES, Request

__all__ = ["DTYPES", "Request", "export", "export_to_file", "export_to_path"]


def export(
    model: str | os.PathLike[str],
    output: str | os.PathLike[str],
    *,
    task: str | None = None,
    train: bool = False,
    weights: bool = True,
    dtype: str = "f32",
    length: int | None = None,
    revision: str | None = None,
    trust_remote_code: bool = False,
) -> None:
    """Does what `raddle export` does with `model`, an id on the Hugging Face hub or a folder."""
    export_to_path(Request(os.fspath(model), task, train, weights, dtype, length, revision, trust_remote_code), output)


def export_to_path(request: Request, output: str | os.PathLike[str]) -> str:
    """Returns a line that describes the export."""
    path = Path(output)
    if request.is_folder and path.suffix != ".pt2" and path.is_file() and path.parent.samefile(request.model):
        raise InvalidArgument(f"the output {path} is a file of the model; choose another name")
    with whole_file(path) as file:
        return export_to_file(request, file)


def export_to_file(request: Request, file: BinaryIO) -> str:
    """Returns a line that describes the export."""
    if sys.stderr.isatty():
        print(f"raddle: exporting {request.model}", file=sys.stderr)
    from .archive import write_archive

    return write_archive(request, file)
