"""Starts a real kube-apiserver and its Job controller on loopback. No kubelet runs, so a test ends the pods itself."""

import json
import os
import secrets
import shutil
import subprocess
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from .etcd import reserved_port, running_etcd
from .waiting import wait_until

DEADLINE_SECONDS = 180  # The controller waits longer before each replacement of a pod.


@dataclass
class Kubernetes:
    folder: Path

    def attempt(self, *args: str, stdin: str = "") -> subprocess.CompletedProcess[str]:
        """Runs `kubectl ARGS`."""
        command = ["kubectl", f"--kubeconfig={self.folder}/config", f"--cache-dir={self.folder}/cache", *args]
        return subprocess.run(command, input=stdin, capture_output=True, text=True, timeout=DEADLINE_SECONDS)

    def run(self, *args: str, stdin: str = "") -> str:
        result = self.attempt(*args, stdin=stdin)
        assert result.returncode == 0, result.stderr
        return result.stdout

    def apply(self, manifest: str, *flags: str) -> None:
        """An unknown field or a warning is a failure."""
        self.run("apply", "--validate=strict", "--warnings-as-errors", "--filename=-", *flags, stdin=manifest)

    def wait_until(self, condition: Callable[[], object]):
        return wait_until(
            condition, lambda: (self.folder / "log").read_text()[-3000:], DEADLINE_SECONDS, pause_seconds=1
        )

    def await_pod(self, job: str, index: int) -> dict:
        """The pod that is waiting to run that index of the job."""
        labels = f"batch.kubernetes.io/job-name={job},batch.kubernetes.io/job-completion-index={index}"
        query = ["get", "pods", f"--selector={labels}", "--field-selector=status.phase=Pending", "--output=json"]
        (pod,) = self.wait_until(lambda: json.loads(self.run(*query))["items"])
        return pod

    def end_pod(self, job: str, index: int, exit_code: int, *conditions: str) -> None:
        """Reports what a kubelet would."""
        pod = self.await_pod(job, index)
        (container,) = pod["spec"]["containers"]
        ended = {
            "name": container["name"],
            "image": container["image"],
            "state": {"terminated": {"exitCode": exit_code}},
        }
        status = {
            "phase": "Failed" if exit_code else "Succeeded",
            "conditions": [{"type": condition, "status": "True"} for condition in conditions],
            "containerStatuses": [ended],
        }
        patch = json.dumps({"status": status})
        self.run("patch", "pod", pod["metadata"]["name"], "--subresource=status", "--type=merge", f"--patch={patch}")

    def await_end(self, job: str) -> tuple[str, str]:
        """Complete or Failed, and the reason."""

        def endings():
            conditions = json.loads(self.run("get", "job", job, "--output=json"))["status"].get("conditions", [])
            return [(each["type"], each["reason"]) for each in conditions if each["type"] in ("Complete", "Failed")]

        return self.wait_until(endings)[0]


@contextmanager
def running_kubernetes() -> Iterator[Kubernetes]:
    for program in ("kube-apiserver", "kube-controller-manager", "kubectl"):
        assert shutil.which(program), "put conda-forge's kubernetes-server and kubernetes-client on PATH"
    with ExitStack() as stack:
        etcd = stack.enter_context(running_etcd())
        etcd.control("auth", "disable")  # kube-apiserver cannot log in with a password.
        folder, port, token = etcd.folder, stack.enter_context(reserved_port()), secrets.token_hex()
        (folder / "tokens").write_text(f"{token},test,test,system:masters\n")
        server = {"server": f"https://127.0.0.1:{port}", "certificate-authority": str(etcd.authority)}
        config = {
            "clusters": [{"name": "test", "cluster": server}],
            "users": [{"name": "test", "user": {"token": token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "current-context": "test",
        }
        (folder / "config").write_text(json.dumps({"apiVersion": "v1", "kind": "Config"} | config))
        log = stack.enter_context((folder / "log").open("ab"))

        def start(*command: str) -> None:
            daemon = subprocess.Popen(command, cwd=folder, env={"PATH": os.environ["PATH"]}, stdout=log, stderr=log)
            stack.callback(stack.enter_context(daemon).kill)

        start(
            "kube-apiserver",
            *(f"--etcd-servers={etcd.url}", "--etcd-cafile=server.pem"),
            *("--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", f"--secure-port={port}"),
            *("--tls-cert-file=server.pem", "--tls-private-key-file=server.key"),
            *("--token-auth-file=tokens", "--anonymous-auth=false", "--authorization-mode=RBAC"),
            *("--service-account-key-file=server.pem", "--service-account-signing-key-file=server.key"),
            *("--service-account-issuer=https://127.0.0.1", "--disable-admission-plugins=ServiceAccount"),
            *("--endpoint-reconciler-type=none", "--service-cluster-ip-range=10.0.0.0/24"),
        )
        cluster = Kubernetes(folder)
        cluster.wait_until(lambda: cluster.attempt("get", "namespace", "default").returncode == 0)
        start(
            "kube-controller-manager",
            *("--kubeconfig=config", "--controllers=job-controller", "--leader-elect=false", "--secure-port=0"),
        )
        yield cluster
