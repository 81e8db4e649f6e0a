"""Trains a model with Raddle and with PyTorch, and compares their losses and weights."""

import copy
import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import torch
from safetensors.torch import load_file

from .command import Plan, raddle, save, translate
from .compare import assert_close
from .exports import call, export

Tensors = dict[str, torch.Tensor]

OPTIMIZERS = {"sgd": torch.optim.SGD, "adamw": torch.optim.AdamW}
SETTINGS = {"sgd": {"lr": 0.05, "momentum": 0.9}, "adamw": {"lr": 0.003}}
# Of the distance that a tensor moved in PyTorch.
WEIGHT_TOLERANCE = 2e-3


def events(log: Path, kind: str) -> list[dict]:
    """The finished lines of a log, which may still be growing."""
    lines = log.read_text().split("\n")[:-1] if log.exists() else []
    return [event for event in map(json.loads, lines) if event["event"] == kind]


@dataclass
class Job:
    """The checkpoints and the log of one run, and of those that resume it."""

    folder: Path

    @property
    def log(self) -> Path:
        return self.folder.with_suffix(".jsonl")

    @property
    def losses(self) -> list[float]:
        by_step = {event["step"]: event["loss"] for event in events(self.log, "step")}
        return [by_step[step] for step in sorted(by_step)]

    @property
    def weights(self) -> Tensors:
        exported = self.folder.with_suffix(".safetensors")
        raddle("checkpoint", "export", self.folder, "-o", exported)
        return {name: tensor.clone() for name, tensor in load_file(exported).items()}


class Training:
    """A module whose first output is its loss, and the batches that it trains on, by its arguments' names."""

    def __init__(
        self,
        module: torch.nn.Module,
        batches: Sequence[Mapping[str, torch.Tensor]],
        folder: Path,
        optimizer: str = "sgd",
        model: Path | None = None,
        **settings: object,
    ) -> None:
        """`model` is the exported file, if there is one. The settings are those of PyTorch's optimizer."""
        self.module, self.batches, self.folder, self.optimizer = module, batches, folder, optimizer
        self.model = model or export(copy.deepcopy(module), batches[:1], folder)
        self.settings = settings or SETTINGS[optimizer]
        rows = {name: torch.cat([batch[name] for batch in batches]) for name in batches[0]}
        self.data = save(rows, folder / "rows.safetensors")

    def translate(self, *flags: object, name: str = "model") -> Plan:
        shapes = [f"--shape={key}={'x'.join(map(str, tensor.shape))}" for key, tensor in self.batches[0].items()]
        mode = ["--mode", "train", "--optimizer", self.optimizer]
        return translate(self.model, self.folder / f"{name}.plan", *mode, *shapes, *flags)

    def train(self, plan: Plan, steps: int, *flags: object, name: str = "job") -> Job:
        job = Job(self.folder / name)
        settings = [
            f"--{key.replace('_', '-')}" + ("" if value is True else f"={value}")
            for key, value in self.settings.items()
        ]
        files = ["--data", self.data, "--checkpoint", job.folder, "--log", job.log]
        raddle("train", plan.path, "--steps", steps, *files, *settings, *flags)
        return job

    def train_in_pytorch(
        self, steps: int, before_update: Callable[[torch.nn.Module], object] = lambda module: None
    ) -> tuple[list[float], Tensors]:
        """The losses, and the last state."""
        module, losses = copy.deepcopy(self.module), []
        optimizer = OPTIMIZERS[self.optimizer](module.parameters(), **self.settings)
        for step in range(steps):
            loss = call(module, self.batches[step % len(self.batches)])[0]
            optimizer.zero_grad()
            loss.backward()
            before_update(module)
            optimizer.step()
            losses.append(loss.item())
        return losses, module.state_dict()

    def assert_same_weights(self, actual: Tensors, expected: Tensors) -> None:
        start = self.module.state_dict()
        assert actual.keys() == expected.keys()
        for name, weight in expected.items():
            assert (actual[name].dtype, actual[name].shape) == (weight.dtype, weight.shape), name
            error, moved = ((tensor.double() - weight).norm() for tensor in (actual[name], start[name]))
            assert error <= WEIGHT_TOLERANCE * moved + 1e-5, f"{name} is off by {error:.1e}, and moved {moved:.1e}"

    def assert_matches_pytorch(self, job: Job, steps: int, **options) -> None:
        losses, weights = self.train_in_pytorch(steps, **options)
        assert_close(torch.tensor(job.losses), torch.tensor(losses))
        if self.optimizer == "sgd":  # Adam turns the rounding error of a zero gradient into a whole step.
            self.assert_same_weights(job.weights, weights)

    def check(self, *flags: object, steps: int = 3) -> Plan:
        """Translates with these options, trains, and compares with PyTorch."""
        plan = self.translate(*flags)
        self.assert_matches_pytorch(self.train(plan, steps), steps)
        return plan
