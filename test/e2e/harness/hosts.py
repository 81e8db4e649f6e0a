"""A job on several hosts, which are agents on loopback or in network namespaces."""

import secrets
import subprocess
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache

from .etcd import Etcd
from .jobs import ENDLESS, QuickJob
from .live import LiveJob
from .waiting import wait_until


def ip(*args: str) -> None:
    subprocess.run(["ip", *args], check=True, capture_output=True, text=True)


class Network:
    """Namespaces that are wired to a bridge in one more. Nothing leads in or out."""

    SWITCH_ADDRESS = "10.77.0.1"

    def __init__(self) -> None:
        self.switch = f"raddle-{secrets.token_hex(4)}"
        self.namespaces: list[str] = []

    def add_namespace(self, namespace: str) -> None:
        ip("netns", "add", namespace)
        self.namespaces.append(namespace)
        ip("-n", namespace, "link", "set", "lo", "up")

    def add_switch(self) -> None:
        self.add_namespace(self.switch)
        ip("-n", self.switch, "link", "add", "bridge0", "up", "type", "bridge")
        # Otherwise it takes the address of one of its ports, and changes it as they come and go.
        ip("-n", self.switch, "link", "set", "bridge0", "address", "02:00:00:00:00:01")
        ip("-n", self.switch, "address", "add", f"{self.SWITCH_ADDRESS}/24", "dev", "bridge0")

    def add_host(self, name: str) -> list[str]:
        """Returns what goes before a command, to run it there."""
        namespace = f"{self.switch}-{name}"
        self.add_namespace(namespace)
        ip("-n", self.switch, "link", "add", name, "up", "type", "veth", "peer", "name", "eth0", "netns", namespace)
        ip("-n", namespace, "address", "add", f"10.77.0.{len(self.namespaces)}/24", "dev", "eth0")
        ip("-n", namespace, "link", "set", "eth0", "up")
        self.join(name)
        return ["ip", "netns", "exec", namespace]

    def cut(self, name: str) -> None:
        """The host's link stays up, and its packets vanish."""
        ip("-n", self.switch, "link", "set", name, "nomaster")

    def join(self, name: str) -> None:
        ip("-n", self.switch, "link", "set", name, "master", "bridge0")


@contextmanager
def private_network() -> Iterator[Network]:
    network = Network()
    try:
        network.add_switch()
        yield network
    finally:
        for namespace in network.namespaces:
            ip("netns", "delete", namespace)


@cache
def why_no_namespaces() -> str | None:
    try:
        with private_network() as network:
            subprocess.run([*network.add_host("probe"), "true"], check=True, capture_output=True, text=True)
    except FileNotFoundError:
        return "network namespaces need the `ip` command"
    except subprocess.CalledProcessError as failure:
        return f"network namespaces are not allowed here: {failure.stderr.strip()}"
    return None


class HostsJob(LiveJob):
    """The agents are named host0, host1 and so on. Without a `network`, they are all on loopback."""

    def __init__(
        self,
        files: QuickJob,
        *flags: object,
        etcd: Etcd,
        network: Network | None = None,
        nodes: int = 2,
        spare_hosts: int = 0,
        steps: int = ENDLESS,
    ) -> None:
        self.etcd, self.network, self.host_count = etcd, network, nodes + spare_hosts
        job = ["--job", f"job-{secrets.token_hex(4)}", "--nodes", nodes]
        super().__init__(files, *flags, *etcd.flags, *job, steps=steps)

    def start(self) -> None:
        mark = self.log.poll()
        self.replenish()
        self.await_event(mark, "step")

    def add_host(self, variables: Mapping[str, str] | None = None) -> str:
        name = f"host{len(self.started)}"
        inside = self.network.add_host(name) if self.network else []
        self.spawn(name, [*inside, *self.command, "--node-name", name], {**self.etcd.environment, **(variables or {})})
        return name

    def replenish(self) -> None:
        """Returns once each new host has found the job, or it has ended."""
        names = [self.add_host() for _ in range(self.host_count - len(self.agents))]
        wait_until(
            lambda: all("coordinates" in self.output(name) or self.agents[name].poll() is not None for name in names)
        )

    @property
    def coordinator(self) -> str:
        return self.log["coordinator"][-1]["node"]

    @property
    def working_hosts(self) -> list[str]:
        """Those that hold a slot."""
        return sorted({worker["node"] for worker in self.workers.values()} & self.agents.keys())

    def power_off(self, name: str) -> None:
        """In a namespace, the host goes without closing its connections."""
        agent = self.agents.pop(name)
        if self.network:
            self.network.cut(name)
        agent.kill()
        for worker in self.workers.values():
            if worker["node"] == name:
                self.kill_if_running(worker["pid"])
        agent.wait()
