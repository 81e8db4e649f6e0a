"""Runs `raddle train` on a model whose steps take no time, for tests of the job rather than of its arithmetic."""

import json
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import torch

from .cache import cached
from .command import raddle, translate
from .compare import assert_identical
from .exports import export
from .training import Job, events
from .waiting import wait_until

VOCABULARY, BATCH, LENGTH = 50, 4, 6
ENDLESS = 10**9


class Bigram(torch.nn.Module):
    """Predicts a label from each token alone. Where the mask is 0, the loss is finite but the gradient is not."""

    def __init__(self, width: int = 32, dropout: float = 0.0) -> None:
        super().__init__()
        with torch.random.fork_rng():
            torch.manual_seed(0)
            self.embedding = torch.nn.Embedding(VOCABULARY, width)
            self.head = torch.nn.Linear(width, VOCABULARY)
        self.dropout = torch.nn.Dropout(dropout)

    def forward(self, input_ids: torch.Tensor, attention_mask: torch.Tensor) -> torch.Tensor:
        hidden = self.embedding(input_ids) * attention_mask[..., None]
        return self.head(self.dropout(hidden * (hidden * hidden).mean(-1, keepdim=True).sqrt()))

    def loss(self, input_ids: torch.Tensor, attention_mask: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        return torch.nn.functional.cross_entropy(self(input_ids, attention_mask).flatten(0, 1), labels.flatten())

    def translate(self, plan: Path, optimizer: str, *flags: object, dynamic: bool = False) -> Path:
        """The plan takes batches of BATCH x LENGTH, unless it is dynamic."""
        examples = [
            {"input_ids": torch.zeros(shape, dtype=torch.int64), "attention_mask": torch.ones(shape)}
            for shape in [(3, 5), (2, 7)]
        ]
        model = cached("bigram", lambda folder: export(self, examples, folder), repr(self))
        shapes = [] if dynamic else [f"--shape={name}={BATCH}x{LENGTH}" for name in examples[0]]
        mode = ["--mode=train", "--loss=cross-entropy", f"--optimizer={optimizer}"]
        return translate(model, plan, *mode, *shapes, *flags).path


def random_rows(count: int) -> dict[str, torch.Tensor]:
    ids, labels = torch.randint(VOCABULARY, (2, count, LENGTH))
    return {"input_ids": ids, "attention_mask": torch.ones(count, LENGTH), "labels": labels}


@dataclass
class QuickJob(Job):
    plan: Path
    data: Path

    def command(self, steps: int, *flags: object) -> list[object]:
        files = ["--data", self.data, "--checkpoint", self.folder, "--log", self.log]
        return ["train", self.plan, "--steps", steps, "--threads", 1, *files, *flags]

    def train(self, steps: int, *flags: object) -> "QuickJob":
        raddle(*self.command(steps, *flags))
        return self

    @contextmanager
    def running(self, *flags: object, until: str = "step") -> Iterator[subprocess.Popen[str]]:
        """An endless job, in a process group of its own, that has logged a new `until` event."""
        known = len(self.events(until))
        line = ["raddle", *map(str, self.command(ENDLESS, *flags))]
        with subprocess.Popen(line, stderr=subprocess.PIPE, text=True, process_group=0) as process:
            try:
                wait_until(lambda: process.poll() is not None or len(self.events(until)) > known)
                assert process.poll() is None, process.stderr.read()
                yield process
            finally:
                process.kill()

    def events(self, kind: str) -> list[dict]:
        return events(self.log, kind)

    def logged(self, field: str, kind: str = "step") -> list:
        return [event[field] for event in self.events(kind)]

    def saved_steps(self) -> list[int]:
        """Fails if any checkpoint is damaged."""
        if not any(self.folder.glob("step-*")):
            return []
        return [entry["step"] for entry in json.loads(raddle("checkpoint", "verify", self.folder, "--json"))]

    def tensors(self) -> list[torch.Tensor]:
        """The weights, sorted by name."""
        return [tensor for _, tensor in sorted(self.weights.items())]


def assert_trained(job: QuickJob, steps: int, *flags: object) -> None:
    """It has the weights of a job that was never launched or stopped."""
    direct = QuickJob(job.folder.with_name("direct"), job.plan, job.data).train(steps, *flags)
    assert job.saved_steps()[-1] == steps
    assert_identical(job.tensors(), direct.tensors())


def is_running(pid: int) -> bool:
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False
