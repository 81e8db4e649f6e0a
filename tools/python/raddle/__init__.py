"""Raddle's Python package. What `__all__` lists is public; every module but `onnx_backend` is internal."""

import pkgutil
from typing import TYPE_CHECKING

# In a checkout the compiled module lies in the build folder, apart from these sources.
__path__ = pkgutil.extend_path(__path__, __name__)

from ._errors import Error

if TYPE_CHECKING:
    from . import onnx_backend
    from ._export import export
    from ._native import Engine
    from ._plan import Plan, load, translate

__all__ = ["Engine", "Error", "Plan", "export", "load", "onnx_backend", "translate"]

# Each is imported on first use, so that only those who need PyTorch or the runtime wait for it.
_HOMES = {"Engine": "_native", "export": "_export", "Plan": "_plan", "load": "_plan", "translate": "_plan"}


def __getattr__(name: str) -> object:
    if name == "onnx_backend":
        return pkgutil.resolve_name(f"{__name__}.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return pkgutil.resolve_name(f"{__name__}.{_HOMES[name]}:{name}")
