"""Deals faults out to jobs in many layouts, and runs each job under them."""

import math
import random
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import torch

from . import faults
from .command import save
from .etcd import running_etcd
from .hosts import HostsJob, private_network
from .jobs import VOCABULARY, Bigram, random_rows
from .live import LiveJob
from .training_zoo import zoo_training
from .trial import Trial, Workload

Fault = Callable[[Trial], str]

# With no decay, a row of an embedding that is never looked up stays as it is.
SETTINGS = ["--lr", 0.002, "--weight-decay", 0, "--clip-norm", 0.5, "--shuffle"]


@dataclass(frozen=True)
class Scenario:
    layout: str
    flags: str = ""
    model: str = "gpt2"
    target: str = "cpu"
    evaluates: bool = False
    nodes: int = 0
    spare_hosts: int = 0
    has_namespaces: bool = True  # Otherwise its hosts are all on loopback.
    hang_seconds: int = 1  # On a GPU, a whole step must take less.

    def __str__(self) -> str:
        extras = [self.target != "cpu" and self.target, self.evaluates and "evaluating", self.flags]
        return " ".join(filter(None, [self.model, self.layout, self.nodes and f"on {self.nodes} hosts", *extras]))

    @property
    def pins(self) -> dict[str, str]:
        return dict(pin.split("=") for pin in self.layout.split(","))

    @property
    def devices(self) -> int:
        return math.prod(int(self.pins.get(axis, 1)) for axis in ("dp", "tp", "pp"))

    @property
    def shrinks(self) -> bool:
        return "--min-devices" in self.flags

    def suits(self, fault: Fault) -> bool:
        if self.shrinks or fault is faults.shrink:
            return self.shrinks and fault is faults.shrink
        # Where there is a spare host, the faults of workers would put theirs in quarantine.
        if self.spare_hosts or fault in faults.HOST_KINDS:
            return self.spare_hosts > 0 and fault in faults.HOST_KINDS
        needs = {
            faults.link: self.nodes > 0 or self.target != "cpu",  # Shared memory does not break.
            faults.pair: self.devices > 1,
            faults.save: "--checkpoint-every" in self.flags,
            faults.spare: "--spares" in self.flags,
            faults.flip: "--verify-every" in self.flags,
            faults.command: "--checkpoint-every" in self.flags and not self.nodes,
        }
        return needs.get(fault, True)

    def prepare(self, folder: Path) -> Workload:
        # Adam would turn the rounding after a change of size into whole steps.
        optimizer = "sgd" if self.shrinks else "adamw"
        flags = ["--parallel", self.layout, "--target", self.target, *(["--min-devices", 1] if self.shrinks else [])]
        torch.manual_seed(0)
        if self.model == "bigram":
            model, rows = Bigram(dropout=0.2), random_rows(21)
            rows["input_ids"] %= VOCABULARY - 1
            plan, data = (
                model.translate(folder / "model.plan", optimizer, *flags),
                save(rows, folder / "rows.safetensors"),
            )
            table = model.embedding.weight
        else:
            training = zoo_training("gpt2", folder, optimizer, batch=4, resid_pdrop=0.1, attn_pdrop=0.1, n_positions=16)
            plan, data, table = training.translate(*flags).path, training.data, training.module.transformer.wpe.weight
        evaluation = ["--eval-data", data, "--eval-every", 3] if self.evaluates else []
        return Workload(plan, data, table.detach(), [*SETTINGS, *evaluation])


def small(layout: str, flags: str = "", **options) -> Scenario:
    """On the model whose steps take no time."""
    return Scenario(layout, flags, "bigram", **options)


SCENARIOS = [
    Scenario("dp=1", "--spares 1 --checkpoint-every 20"),
    Scenario("dp=2,zero=0", "--spares 1 --verify-every 4 --checkpoint-every 25"),
    Scenario("dp=3,zero=0", "--verify-every 3 --snapshot-every 0", evaluates=True),
    Scenario("dp=2,zero=1", "--spares 2 --snapshot-every 5"),
    Scenario("dp=2,zero=3", "--spares 1 --snapshot-every 1 --checkpoint-every 10", evaluates=True),
    Scenario("tp=2", "--snapshot-every 0 --checkpoint-every 7"),
    Scenario("pp=2,microbatches=2", "--spares 1 --checkpoint-every 15", evaluates=True),
    Scenario("dp=2,pp=2,zero=0,microbatches=2", "--spares 1 --snapshot-every 3"),
    Scenario("dp=2,zero=0", "--spares 1 --verify-every 4 --checkpoint-every 9", "bigram", "cuda-emulated", True),
    Scenario(
        "dp=2,pp=2,zero=3,microbatches=2", "--spares 1 --snapshot-every 2", target="cuda-emulated", hang_seconds=5
    ),
    Scenario("dp=2,zero=1", "--spares 1 --snapshot-every 3 --checkpoint-every 20", nodes=2, has_namespaces=False),
    Scenario("dp=2,zero=0", "--checkpoint-every 50", nodes=2, spare_hosts=1),
    Scenario("dp=2,tp=2,zero=3", "--snapshot-every 2 --checkpoint-every 50", nodes=2, spare_hosts=1),
    Scenario("dp=2,zero=3", "--min-devices 1 --node-timeout 2 --checkpoint-every 20", nodes=2),
]


def deal(
    count: int, kinds: Sequence[Fault], rng: random.Random, scenarios: Sequence[Scenario] = SCENARIOS
) -> list[tuple[Scenario, list[Fault]]]:
    """Jobs that have at least `count` faults in all, and at least one of each kind."""
    weights = faults.KINDS | faults.HOST_KINDS
    hands: dict[Scenario, list[Fault]] = {scenario: [] for scenario in scenarios}
    for kind in kinds:
        takers = [scenario for scenario in scenarios if scenario.suits(kind)]
        rng.shuffle(takers)
        for turn in range(math.ceil(count * weights[kind] / sum(map(weights.get, kinds))) if takers else 0):
            hands[takers[turn % len(takers)]].append(kind)
    jobs = []
    for scenario, hand in hands.items():
        rng.shuffle(hand)
        # A job that has shrunk has no host left to lose.
        jobs += [(scenario, [fault]) for fault in hand] if scenario.shrinks else [(scenario, hand)] * bool(hand)
    return jobs


@dataclass(frozen=True)
class Outcome:
    fault: Fault
    level: str
    seconds: float  # From the fault to the first step after the last recovery.


@contextmanager
def trial_of(scenario: Scenario, folder: Path, rng: random.Random | None = None) -> Iterator[Trial]:
    """Its job has begun to train, and is checked afterwards."""
    workload = scenario.prepare(folder)
    files, flags = workload.job(folder / "struck"), [*workload.settings, *scenario.flags.split()]
    with ExitStack() as stack:
        if scenario.nodes:
            network = stack.enter_context(private_network()) if scenario.has_namespaces else None
            etcd = stack.enter_context(
                running_etcd(network.SWITCH_ADDRESS, network.switch) if network else running_etcd()
            )
            hosts = {"etcd": etcd, "network": network, "nodes": scenario.nodes, "spare_hosts": scenario.spare_hosts}
            job = HostsJob(files, *flags, "--hang-timeout", 2, **hosts)
        else:
            job = LiveJob(files, *flags, "--hang-timeout", scenario.hang_seconds)
        trial = Trial(job, workload, rng or random.Random(0))
        stack.enter_context(job)
        yield trial
        trial.finish()


def inflict(trial: Trial, fault: Fault) -> Outcome:
    trial.dawdle()
    trial.begin()
    level = fault(trial)
    trial.check_blame()
    trial.sample()
    log = trial.job.log
    changes = [*log["recovered"][-1:], *trial.job.workers.values()]
    step = trial.job.await_event(max(trial.mark, *(event["index"] for event in changes)), "step")
    return Outcome(fault, level, step["time"] - trial.struck_at)


def run(scenario: Scenario, hand: Sequence[Fault], folder: Path, rng: random.Random) -> Iterator[Outcome]:
    """Yields as each fault is overcome, and checks the job after the last."""
    with trial_of(scenario, folder, rng) as trial:
        trial.veteran = rng.choice([None, rng.randrange(scenario.devices)])
        for fault in hand:
            yield inflict(trial, fault)
