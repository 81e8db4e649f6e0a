"""Starts a real Slurm on this machine, in a network namespace that has only loopback. It needs root."""

import os
import shutil
import socket
import subprocess
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from .waiting import wait_until

NODES = ["n1", "n2", "n3"]
DEADLINE_SECONDS = 180  # Slurm looks at time limits only twice a minute.

# A job in "urgent" pre-empts one in any other partition, in the way that its name says.
CONFIGURATION = """
ClusterName=raddle
SlurmctldHost={host}(127.0.0.1)
SlurmUser=root
AuthInfo=socket={folder}/munge,cred_expire=10
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/%n
SlurmctldPidFile={folder}/controller.pid
SlurmdPidFile={folder}/%n.pid
MailProg=/bin/true
MpiDefault=none
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SlurmdParameters=config_overrides
SchedulerParameters=sched_interval=1,batch_sched_delay=0
ReturnToService=2
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
NodeName=n[1-3] NodeHostname={host} NodeAddr=127.0.0.1 Port=[7001-7003] CPUs=2 RealMemory=2048
PartitionName=DEFAULT Nodes=ALL
PartitionName=requeue Default=YES
PartitionName=requeue-with-grace GraceTime=60
PartitionName=cancel-with-grace GraceTime=60 PreemptMode=CANCEL
PartitionName=urgent PriorityTier=2 PreemptMode=OFF
"""


@dataclass
class Slurm:
    folder: Path
    namespace: str

    def inside(self, *command: object) -> list[str]:
        settings = ["env", f"SLURM_CONF={self.folder}/slurm.conf"]
        return ["ip", "netns", "exec", self.namespace, *settings, *map(str, command)]

    def run(self, *command: object, env: Mapping[str, str] | None = None) -> str:
        result = subprocess.run(
            self.inside(*command), cwd=self.folder, env=env, capture_output=True, text=True, timeout=DEADLINE_SECONDS
        )
        assert result.returncode == 0, result.stderr
        return result.stdout.strip()

    def field(self, job: str, name: str) -> str:
        """One of the fields of `squeue --Format`."""
        return self.run("squeue", "--noheader", "--states=all", f"--jobs={job}", f"--Format={name}:200")

    def output(self, job: str) -> str:
        path = self.folder / f"slurm-{job}.out"
        return path.read_text() if path.exists() else ""

    def wait_until(self, condition: Callable[[], object]) -> None:
        def last_lines() -> str:
            logs = [self.folder / "log", *sorted(self.folder.glob("slurm-*.out"))[-2:]]
            return "\n".join(log.read_text()[-3000:] for log in logs)

        wait_until(condition, last_lines, DEADLINE_SECONDS, pause_seconds=0.5)

    def await_end(self, job: str) -> str:
        """Its last state."""
        self.wait_until(lambda: job not in self.run("squeue", "--noheader", "--format=%i").split())
        return self.field(job, "State")

    def clear(self) -> None:
        self.run("scancel", "--user=root")
        self.wait_until(lambda: not self.run("squeue", "--noheader"))


@contextmanager
def running_slurm() -> Iterator[Slurm]:
    assert os.geteuid() == 0, "Slurm's daemons and `ip netns` need root"
    assert shutil.which("slurmctld"), "install Debian's slurm-wlm"
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="raddle-slurm-")))
        slurm = Slurm(folder, folder.name)
        subprocess.run(["ip", "netns", "add", slurm.namespace], check=True)
        stack.callback(subprocess.run, ["ip", "netns", "delete", slurm.namespace])
        host = socket.gethostname().partition(".")[0]
        (folder / "slurm.conf").write_text(CONFIGURATION.format(folder=folder, host=host))
        # No plug-in here uses control groups, and this one does not look for them at its start.
        (folder / "cgroup.conf").write_text("CgroupPlugin=cgroup/v1\n")
        slurm.run("ip", "link", "set", "lo", "up")
        # With no address but 127.0.0.1, the C library resolves nothing.
        slurm.run("ip", "address", "add", "127.0.0.2/8", "dev", "lo")
        log = stack.enter_context((folder / "log").open("ab"))

        def start(*command: object) -> None:
            daemon = stack.enter_context(subprocess.Popen(slurm.inside(*command), cwd=folder, stdout=log, stderr=log))
            stack.callback(daemon.terminate)

        slurm.run("mungekey", f"--keyfile={folder}/munge.key")
        files = [f"--{kind}-file={folder}/munge.{kind}" for kind in ("key", "pid", "seed")]
        start("munged", "--foreground", "--force", f"--socket={folder}/munge", *files)
        slurm.wait_until((folder / "munge").exists)
        start("slurmctld", "-D")
        for node in NODES:
            start("slurmd", "-D", "-N", node)
        slurm.wait_until(lambda: set(slurm.run("sinfo", "--noheader", "--format=%T").split()) == {"idle"})
        stack.callback(slurm.clear)
        yield slurm
