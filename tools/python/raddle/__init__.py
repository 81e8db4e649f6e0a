"""Raddle's Python package. What `__all__` lists is public; every module is internal."""

import pkgutil
from typing import TYPE_CHECKING

# In a checkout the compiled module lies in the build folder, apart from these sources.
__path__ = pkgutil.extend_path(__path__, __name__)

from ._errors import Error

if TYPE_CHECKING:
    from ._export import export
    from ._native import Engine

__all__ = ["Engine", "Error", "export"]

# Each is imported on first use, so that only those who need PyTorch or the runtime wait for it.
_HOMES = {"Engine": "_native", "export": "_export"}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return pkgutil.resolve_name(f"{__name__}.{_HOMES[name]}:{name}")
