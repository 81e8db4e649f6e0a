"""A plan as a Python object, and the two ways to get one."""

import os
import sys
import tempfile
import threading
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

from . import _compiler
from ._errors import InvalidArgument
from ._native import Session

PathName = str | os.PathLike[str]


class Plan:
    """A plan's file, which it loads when it first runs. Threads may share it: their runs take turns."""

    def __init__(self, path: PathName, **settings: Any) -> None:
        self.path = os.fspath(path) if "://" in os.fspath(path) else os.path.abspath(path)
        self._settings = settings
        self._session: Session | None = None
        self._lock = threading.Lock()
        self._folder: tempfile.TemporaryDirectory[str] | None = None

    def __fspath__(self) -> str:
        return self.path

    def _open(self) -> Session:
        with self._lock:
            if self._session is None:
                self._session = Session(self.path, **self._settings)
            return self._session

    @property
    def input_names(self) -> list[str]:
        return self._open().input_names

    @property
    def output_names(self) -> list[str]:
        return self._open().output_names

    def run(self, inputs: Mapping[str, Any]) -> dict[str, Any]:
        """Takes arrays that have DLPack, and copies only those that are not contiguous. It does not hold the GIL.

        The outputs are the caller's own NumPy arrays; one of bfloat16, which NumPy lacks, has only DLPack.
        """
        detached = {name: x.detach() if getattr(x, "requires_grad", False) else x for name, x in inputs.items()}
        return self._open().run(detached)

    def close(self) -> None:
        """Frees the plan's memory, threads and workers, until it runs again."""
        with self._lock:
            session, self._session = self._session, None
        if session is not None:
            session.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def load(path: PathName, *, weights: PathName | None = None, threads: int = 0, hang_timeout_seconds: float = 0) -> Plan:
    """A number that is 0 takes its default. A plan holds native code: trust it as you would a shared library."""
    plan = Plan(path, weights=weights, threads=threads, hang_timeout_seconds=hang_timeout_seconds)
    plan._open()
    return plan


def translate(
    model: Any,
    example_inputs: tuple[Any, ...] | Mapping[str, Any] | None = None,
    *,
    output: PathName | None = None,
    dynamic_shapes: Any = None,
    **options: object,
) -> Plan:
    """Compiles a `torch.nn.Module`, an `ExportedProgram`, or whatever `raddle translate` takes by name.

    A module is exported with `example_inputs`, by position or by name, and `dynamic_shapes` as in torch.export. The
    operators that Raddle lacks are decomposed, where PyTorch can. `options` are the command's: `devices=2`,
    `plugin=["a.so", "b.so"]`. Without an `output`, the file lasts as long as the result.
    """
    folder = tempfile.TemporaryDirectory(prefix="raddle-")
    plan = Plan(Path(folder.name, "model.plan") if output is None else output)
    plan._folder = folder
    is_module = "torch" in sys.modules and isinstance(model, sys.modules["torch"].nn.Module)
    if is_module == (example_inputs is None) or (dynamic_shapes is not None and not is_module):
        raise InvalidArgument("a torch.nn.Module needs example_inputs, and only it takes them or dynamic_shapes")
    if isinstance(model, str | os.PathLike):
        _compiler.translate_file(os.fspath(model), plan.path, options)
        return plan

    from ._torch import programs

    program = model if example_inputs is None else programs.export(model, example_inputs, dynamic_shapes)
    programs.translate(program, plan.path, options)
    return plan
