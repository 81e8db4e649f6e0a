"""Skips the tests that need the CUDA toolkit or the emulator, since a build may have neither."""

import os
import shutil
from pathlib import Path

import pytest

TOOLKIT = Path(
    os.environ.get("CUDA_HOME")
    or os.environ.get("CUDA_PATH")
    or Path(shutil.which("ptxas") or "/usr/local/cuda/bin/ptxas").resolve().parents[1]
)
HAS_DEVICE = (Path(shutil.which("raddle") or "raddle").resolve().parents[1] / "lib/libraddle-cuda-emulator.so").exists()

needs_toolkit = pytest.mark.skipif(not (TOOLKIT / "bin/ptxas").exists(), reason="there is no CUDA toolkit")
needs_device = pytest.mark.skipif(not HAS_DEVICE, reason="Raddle was built without CUDA's headers")


def on_device(value: object, **options):
    """A test's parameter that needs the emulator."""
    return pytest.param(value, marks=needs_device, **options)


EMULATED = ["--target", "cuda-emulated"]
TARGETS = ["cpu", on_device("cuda-emulated")]
TARGET_FLAGS = [pytest.param([], id="cpu"), on_device(EMULATED, id="cuda")]
