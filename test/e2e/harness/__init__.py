"""Exports models, drives the `raddle` command, and compares its results with PyTorch and ONNX Runtime."""

from .command import Plan, attempt, peak_memory_bytes, raddle, refusal, save, translate
from .compare import assert_close, assert_identical, check_module, check_onnx, relative_error
from .exports import FORMS, export, onnx_model

__all__ = [
    "FORMS",
    "Plan",
    "assert_close",
    "assert_identical",
    "attempt",
    "check_module",
    "check_onnx",
    "export",
    "onnx_model",
    "peak_memory_bytes",
    "raddle",
    "refusal",
    "relative_error",
    "save",
    "translate",
]
