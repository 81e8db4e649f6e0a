"""The kinds of fault. Each strikes a trial's job, waits until it trains again, and returns how it recovered."""

import os
import time
from signal import SIGKILL, SIGSTOP

from .live import LOCAL
from .processes import Memory, break_connections, freeze_first_thread, has_thawed, is_stopped
from .trial import Trial
from .waiting import wait_until

UNNOTICED = "unnoticed"


def kill(trial: Trial) -> str:
    """A worker is killed"""
    trial.strike(*trial.victims())
    return trial.settle()


def hang(trial: Trial) -> str:
    """A worker is stopped"""
    trial.strike(*trial.victims(), SIGSTOP)
    return trial.settle()


def stuck(trial: Trial) -> str:
    """A worker's loop stops, but not its heartbeat"""
    (slot,) = trial.victims()
    pid = trial.job.workers[slot]["pid"]
    freeze_first_thread(pid)
    trial.struck[slot] += 1
    trial.job.wait(lambda: has_thawed(pid), "the end of a worker that is stuck")
    return trial.settle()


def link(trial: Trial) -> str:
    """A worker's connections break"""
    assert break_connections(trial.job.workers[trial.victims()[0]]["pid"]) > 0
    return trial.settle()


def pair(trial: Trial) -> str:
    """Two workers at once"""
    first, second = trial.victims(2)
    trial.strike(first)
    trial.strike(second, trial.rng.choice([SIGKILL] * 4 + [SIGSTOP]))
    return trial.settle()


def recovery(trial: Trial) -> str:
    """A second, during the recovery"""
    job, (first,) = trial.job, trial.victims()
    usual_seconds = min((event["seconds"] for event in job.log["recovered"][-5:]), default=0.01)
    trial.strike(first)
    job.wait(lambda: job.workers[first]["index"] >= trial.mark, "a new worker")
    time.sleep(trial.rng.uniform(0, usual_seconds))
    trial.strike(*trial.victims(), trial.rng.choice([SIGKILL] * 7 + [SIGSTOP]))
    return trial.settle()


def save(trial: Trial) -> str:
    """A worker, during a save"""
    victims = trial.victims(trial.rng.choice([1, len(trial.job.workers)]))
    trial.job.wait(lambda: any(trial.job.files.folder.glob(".staging-*")), "a save")
    trial.begin()
    for slot in victims:
        trial.strike(slot)
    return trial.settle()


def spare(trial: Trial) -> str:
    """A spare, and then a worker"""
    trial.job.wait(lambda: trial.job.spares, "a spare")
    os.kill(trial.rng.choice(trial.job.spares), SIGKILL)
    trial.struck[None] += 1
    time.sleep(trial.rng.choice([0, trial.rng.uniform(0, 0.05)]))
    trial.job.wait(lambda: trial.blamed >= trial.struck, "the blame for a spare")
    trial.begin()
    return kill(trial)


def flip(trial: Trial) -> str:
    """A bit flips in one replica"""
    job, (slot,), table = trial.job, trial.victims(), trial.workload.table
    memory, row_bytes = Memory(job.workers[slot]["pid"]), table[0].nbytes
    copies = [address - table.nbytes + row_bytes for address in memory.find(table[-1].numpy().tobytes())]
    assert copies, "the table is nowhere in memory"
    # Of the table's copies, such as the one for a save, only the state itself changes with every step.
    for _ in range(3):
        before = dict(zip(copies, memory.read(copies, row_bytes), strict=True))
        copies = []
        while not copies:  # The log may lag behind the worker.
            job.await_event(job.log.poll(), "step", 2)
            after = memory.read(list(before), row_bytes)
            copies = [copy for (copy, old), new in zip(before.items(), after, strict=True) if old != new]
    assert len(copies) == 1, f"{len(copies)} places in memory look like the table"

    trial.begin()
    trial.was_corrupted = True
    # High enough in the mantissa that rounding cannot undo it.
    memory.flip(copies[0] + table.element_size() * trial.rng.randrange(table.shape[1]), trial.rng.randrange(10, 23))
    level = job.await_recovery(job.await_event(trial.mark, "corruption")["index"])[0]["level"]
    trial.excused |= {event["index"] for event in job.log.since(trial.mark, "fault") if event["slot"] == slot}
    return level


def command(trial: Trial) -> str:
    """`raddle train` itself is killed"""
    job = trial.job
    if trial.rng.random() < 0.5:  # A worker that is stopped cannot see its job go.
        (slot,) = trial.victims()
        job.strike(slot, SIGSTOP)
        wait_until(lambda: is_stopped(job.workers[slot]["pid"]))
    job.agents[LOCAL].kill()
    job.await_exit(-SIGKILL)
    job.start()
    return "restart"


def lose_host(trial: Trial, name: str) -> str:
    trial.lost_hosts.add(name)
    trial.job.power_off(name)
    level = trial.settle()
    trial.job.replenish()
    return level


def follower(trial: Trial) -> str:
    return trial.rng.choice([name for name in trial.job.working_hosts if name != trial.job.coordinator])


def host(trial: Trial) -> str:
    """A host loses power"""
    return lose_host(trial, follower(trial))


def coordinator(trial: Trial) -> str:
    """The coordinating host loses power"""
    return lose_host(trial, trial.job.coordinator)


def cut_off(trial: Trial, name: str) -> str:
    job = trial.job
    trial.lost_hosts.add(name)
    job.network.cut(name)
    agent = job.agents.pop(name)
    level = trial.settle()
    # What it sends now is stale. The next fault finds it gone, so that it is never taken for a healthy spare.
    job.network.join(name)
    time.sleep(trial.rng.uniform(0.5, 1.5))
    if agent.poll() is None:
        job.agents[name] = agent
        assert name not in job.working_hosts and name != job.coordinator
        job.power_off(name)
    job.replenish()
    job.await_event(job.log.poll(), "step")
    return level


def partition(trial: Trial) -> str:
    """A host is cut off, and comes back"""
    return cut_off(trial, follower(trial))


def isolation(trial: Trial) -> str:
    """The coordinating host is cut off, and comes back"""
    return cut_off(trial, trial.job.coordinator)


def etcd(trial: Trial) -> str:
    """etcd is killed and restarted"""
    trial.job.etcd.restart()
    trial.job.await_event(trial.job.log.poll(), "step", 2)
    return next((event["level"] for event in trial.job.log.since(trial.mark, "recovered")), UNNOTICED)


def shrink(trial: Trial) -> str:
    """A host is lost with no spare"""
    job, name = trial.job, trial.rng.choice(trial.job.working_hosts)
    devices = len(job.workers)
    trial.lost_hosts.add(name)
    trial.has_shrunk = True
    job.power_off(name)
    assert job.await_recovery(trial.mark)[0]["devices"] < devices
    return "fewer devices"


# Each kind, and how often it comes in a hundred faults.
KINDS = {kill: 26, hang: 6, stuck: 3, link: 5, pair: 12, recovery: 17, save: 11, spare: 5, flip: 5, command: 3}
HOST_KINDS = {host: 1.6, coordinator: 1.6, partition: 1, isolation: 1, etcd: 1.2, shrink: 0.6}
TRACING_KINDS = {stuck, link, flip}
