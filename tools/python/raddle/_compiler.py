"""Calls the `raddle` program."""

import json
import os
import shutil
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ._errors import Error, InvalidArgument

Options = Mapping[str, object]

# What of `raddle translate` changes how a model is read, and so what `raddle check` reports.
_READING = {"plugin", "mode", "loss", "freeze", "shape", "target"}


class Unsupported(Error):
    """The model has operators that Raddle lacks."""


def spell(options: Options) -> list[str]:
    """`min_devices=2` is `--min-devices=2`, True is a flag, and a list repeats its option."""
    words = []
    for name, given in options.items():
        for value in given if isinstance(given, list | tuple) else [given]:
            if value is not None and value is not False:
                words.append("--" + name.replace("_", "-") + ("" if value is True else f"={value}"))
    return words


def call(command: str, model: str | Path, options: Options) -> subprocess.CompletedProcess[str]:
    program = shutil.which("raddle", path=os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()]))
    if program is None:
        raise Error("the program `raddle` is neither beside this Python nor on PATH")
    words = [program, command, *spell(options), "--", str(model)]
    return subprocess.run(words, capture_output=True, text=True, errors="replace", check=False)


def translate_file(model: str | Path, plan: str | Path, options: Options) -> None:
    ended = call("translate", model, {**options, "output": plan})
    if ended.returncode < 0:
        raise RuntimeError(f"the compiler died of signal {-ended.returncode}\n{ended.stderr}")
    if ended.returncode != 0:
        cause = ended.stderr.replace("raddle: error: ", "").strip()
        kind = InvalidArgument if ended.returncode == 2 else Unsupported if "unsupported operator" in cause else Error
        raise kind(cause)
    for line in ended.stderr.splitlines():
        if line.startswith("raddle: warning: "):
            print(line, file=sys.stderr)


def list_unsupported(model: Path, options: Options) -> list[dict[str, Any]]:
    """The entries of `raddle check --json`."""
    report = call("check", model, {name: options[name] for name in _READING & options.keys()} | {"json": True}).stdout
    return list(json.loads(report)["unsupported"]) if report else []
