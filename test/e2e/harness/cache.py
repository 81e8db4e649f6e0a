"""Keeps exported models in the user's cache folder, since an export takes far longer than a test."""

import ast
import hashlib
import os
import tempfile
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path

from . import exports

FOLDER = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "raddle", "exports")
EXPORTERS = ["torch", "transformers", "onnx", "onnxscript"]


def cached_folder(name: str, write: Callable[[Path], object], settings: object = None) -> Path:
    """A folder that `write` has filled.

    It is written again when the settings, an exporter's version, or the code of the file that defines `write` change.
    """
    code = [ast.dump(ast.parse(Path(file).read_text())) for file in (exports.__file__, write.__code__.co_filename)]
    digest = hashlib.sha256(repr((settings, code, [version(package) for package in EXPORTERS])).encode())
    folder = FOLDER / f"{name}-{digest.hexdigest()[:12]}"
    if not folder.exists():
        FOLDER.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=FOLDER) as scratch:
            partial = Path(scratch, name)
            partial.mkdir()
            write(partial)
            try:
                partial.rename(folder)
            except OSError:
                if not folder.exists():  # Otherwise a concurrent run wrote the same files first.
                    raise
    return folder


def cached(name: str, write: Callable[[Path], object], settings: object = None) -> Path:
    """The model file that `write` puts in a cached folder."""
    (model,) = (path for path in cached_folder(name, write, settings).iterdir() if path.suffix in (".onnx", ".pt2"))
    return model
