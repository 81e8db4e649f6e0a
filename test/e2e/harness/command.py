"""Drives the `raddle` command on PATH the way a user's script would."""

import json
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file, save_file

Array = torch.Tensor | np.ndarray
Inputs = Mapping[str, Array] | Sequence[Array]  # By name, or in the model's order.

TIMEOUT_SECONDS = 600

# A child's peak memory starts from its parent's size, so a small process has to do the starting.
MEMORY_PROBE = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024)
"""


def attempt(*args: object, **options) -> subprocess.CompletedProcess[str]:
    """Runs `raddle ARGS`, whatever its exit status. The options are those of `subprocess.run`."""
    command = ["raddle", *map(str, args)]
    return subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=TIMEOUT_SECONDS, **options)


def raddle(*args: object) -> str:
    """What a command that must succeed printed."""
    result = attempt(*args)
    assert result.returncode == 0, f"raddle {args[0]} exited with {result.returncode}:\n{result.stderr[:3000]}"
    return result.stdout


def refusal(*args: object, **options) -> str:
    """The lower-cased message of a command that must fail cleanly."""
    result = attempt(*args, **options)
    assert result.returncode == 1, f"raddle {args[0]} exited with {result.returncode}, not 1:\n{result.stderr[:3000]}"
    return result.stderr.lower()


def peak_memory_bytes(*args: object) -> int:
    """The peak resident size, mapped files included, of the largest process that `raddle ARGS` uses."""
    command = [sys.executable, "-S", "-c", MEMORY_PROBE, "raddle", *map(str, args)]
    result = subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=TIMEOUT_SECONDS)
    assert result.returncode == 0, f"raddle {args[0]} failed:\n{result.stderr[:3000]}"
    return int(result.stdout)


def as_tensor(array: Array) -> torch.Tensor:
    """A dense copy that shares its storage with nothing."""
    if isinstance(array, torch.Tensor):
        return array.detach().clone(memory_format=torch.contiguous_format)
    return torch.from_numpy(np.array(array, order="C"))


def save(tensors: Mapping[str, Array], path: Path) -> Path:
    save_file({name: as_tensor(tensor) for name, tensor in tensors.items()}, path)
    return path


@dataclass
class Plan:
    path: Path

    @cached_property
    def info(self) -> dict:
        """What `raddle inspect --json` says."""
        return json.loads(raddle("inspect", self.path, "--json"))

    def run(self, inputs: Inputs, *flags: object) -> list[torch.Tensor]:
        """Every output, in the model's order."""
        if not isinstance(inputs, Mapping):
            inputs = {port["name"]: tensor for port, tensor in zip(self.info["inputs"], inputs, strict=True)}
        with tempfile.TemporaryDirectory() as scratch:
            source, result = save(inputs, Path(scratch, "in.safetensors")), Path(scratch, "out.safetensors")
            raddle("run", self.path, "--input", source, "--output", result, *flags)
            outputs = load_file(result)
            return [outputs[port["name"]].clone() for port in self.info["outputs"]]

    def refusal(self, inputs: Mapping[str, Array], **options) -> str:
        """The lower-cased message of a run that must fail cleanly, and write nothing."""
        source, result = save(inputs, self.path.with_name("in.safetensors")), self.path.with_name("out.safetensors")
        message = refusal("run", self.path, "--input", source, "--output", result, **options)
        assert not result.exists()
        return message


def translate(model: Path, plan: Path, *flags: object) -> Plan:
    raddle("translate", model, "-o", plan, *flags)
    return Plan(plan)
