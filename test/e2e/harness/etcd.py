"""Starts a real etcd with throwaway certificates, and with TLS and authentication on."""

import ipaddress
import os
import secrets
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from .waiting import DEADLINE_SECONDS

USER = "trainer"


@dataclass
class Etcd:
    folder: Path
    address: str
    namespace: str | None
    port: int
    peer_port: int
    password: str = field(default_factory=secrets.token_hex)
    token: str = field(default_factory=secrets.token_hex)
    process: subprocess.Popen[bytes] | None = None

    @property
    def url(self) -> str:
        return f"https://{self.address}:{self.port}"

    @property
    def authority(self) -> Path:
        return self.folder / "server.pem"

    @property
    def flags(self) -> list[str]:
        """For `raddle train`, `launch` and `doctor`."""
        return ["--etcd", self.url, "--etcd-ca", str(self.authority)]

    @property
    def environment(self) -> dict[str, str]:
        """This process's environment, with the user, its password and a token for the job."""
        credentials = {"RADDLE_ETCD_USER": USER, "RADDLE_ETCD_PASSWORD": self.password, "RADDLE_JOB_TOKEN": self.token}
        return os.environ | credentials

    def start(self) -> None:
        """Returns once it serves. After `kill`, it has the same data and port."""
        peer = f"http://{self.address}:{self.peer_port}"
        command = ["etcd", "--data-dir=data", "--bcrypt-cost=4", "--cert-file=server.pem", "--key-file=server.key"]
        command += [f"--listen-client-urls={self.url}", f"--advertise-client-urls={self.url}"]
        command += [f"--listen-peer-urls={peer}", f"--initial-advertise-peer-urls={peer}"]
        command += [f"--initial-cluster=default={peer}"]
        log = self.folder / "log"
        with log.open("ab") as output:
            self.process = subprocess.Popen(self.inside(command), cwd=self.folder, stdout=output, stderr=output)
        deadline = time.monotonic() + DEADLINE_SECONDS
        while self.control("get", "/", check=False).returncode != 0:
            assert self.process.poll() is None and time.monotonic() < deadline, log.read_text()[-3000:]

    def kill(self) -> None:
        if self.process:
            self.process.kill()
            self.process.wait()

    def restart(self) -> None:
        self.kill()
        self.start()

    def control(self, *args: str, check: bool = True) -> subprocess.CompletedProcess[str]:
        """Runs `etcdctl ARGS` as root."""
        command = self.inside(["etcdctl", f"--endpoints={self.url}", f"--cacert={self.authority}", *args])
        environment = os.environ | {"ETCDCTL_USER": f"root:{self.password}", "NO_PROXY": self.address}
        result = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=DEADLINE_SECONDS)
        assert result.returncode == 0 or not check, result.stderr
        return result

    def inside(self, command: list[str]) -> list[str]:
        return ["ip", "netns", "exec", self.namespace, *command] if self.namespace else command


@contextmanager
def running_etcd(address: str = "127.0.0.1", namespace: str | None = None) -> Iterator[Etcd]:
    """A server on loopback, or on an IPv4 `address` in a `namespace` of `ip netns`, whose `lo` must be up."""
    assert namespace or ipaddress.ip_address(address).is_loopback, "outside a namespace, tests listen only on loopback"
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="raddle-etcd-")))
        ports = (2379, 2380) if namespace else (stack.enter_context(reserved_port(address)) for _ in range(2))
        server = Etcd(folder, address, namespace, *ports)
        certify = ["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes"]
        certify += ["-subj", "/O=raddle-test", "-addext", f"subjectAltName=IP:{address}"]
        subprocess.run(
            [*certify, "-keyout", "server.key", "-out", "server.pem"], cwd=folder, check=True, capture_output=True
        )
        stack.callback(server.kill)
        server.start()
        server.control("role", "add", "jobs")
        server.control("role", "grant-permission", "jobs", "--prefix", "readwrite", "/raddle/")
        for user, role in [("root", "root"), (USER, "jobs")]:
            server.control("user", "add", f"{user}:{server.password}")
            server.control("user", "grant-role", user, role)
        server.control("auth", "enable")
        yield server


@contextmanager
def reserved_port(address: str = "127.0.0.1") -> Iterator[int]:
    """A port that a server may bind, and that no other process is given meanwhile."""
    with socket.socket() as holder:
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind((address, 0))
        yield holder.getsockname()[1]
