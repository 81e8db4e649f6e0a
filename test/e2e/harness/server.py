"""Runs `raddle serve` on a free port of the loopback address."""

import http.client
import json
import os
import re
import socket
import subprocess
import tempfile
from functools import partial
from pathlib import Path

import httpx
import openai
from prometheus_client.parser import text_string_to_metric_families

from . import waiting

PATIENCE_SECONDS = 120

wait_until = partial(waiting.wait_until, seconds=PATIENCE_SECONDS, pause_seconds=0.02)


class Server:
    """A context manager. `key` goes through the environment."""

    def __init__(self, plan: Path, *flags: object, key: str | None = None) -> None:
        self.command = ["raddle", "serve", str(plan), "--port=0", *map(str, flags)]
        self.key = key

    def __enter__(self) -> "Server":
        self.log_file = tempfile.NamedTemporaryFile("a")
        environment = {name: value for name, value in os.environ.items() if name != "RADDLE_API_KEY"}
        environment |= {"RADDLE_API_KEY": self.key} if self.key else {}
        self.process = subprocess.Popen(self.command, stderr=self.log_file, env=environment)
        announcement = re.compile(r"serving (.+) at http://(\S+):(\d+)/v1")
        wait_until(lambda: announcement.search(self.log) or self.process.poll() is not None)
        assert self.process.poll() is None, self.log
        self.name, self.host, port = announcement.search(self.log).groups()
        self.port, self.url = int(port), f"http://{self.host}:{port}"
        self.headers = {"Authorization": f"Bearer {self.key}"} if self.key else {}
        self.http = httpx.Client(base_url=self.url, headers=self.headers, timeout=PATIENCE_SECONDS, trust_env=False)
        self.client = openai.OpenAI(
            base_url=f"{self.url}/v1", api_key=self.key or "none", max_retries=0, http_client=self.http
        )
        return self

    def __exit__(self, *exception: object) -> None:
        self.http.close()
        self.process.kill()
        self.process.wait()
        log = self.log
        self.log_file.close()
        assert "Traceback" not in log, log

    @property
    def log(self) -> str:
        return Path(self.log_file.name).read_text()

    def complete(self, prompt: object, **options):
        return self.client.completions.create(model=self.name, prompt=prompt, **options)

    def chat(self, messages: list[dict], **options):
        return self.client.chat.completions.create(model=self.name, messages=messages, **options)

    def metric(self, name: str, **labels: str) -> float:
        families = text_string_to_metric_families(self.http.get("/metrics").text)
        samples = (sample for family in families for sample in family.samples)
        return sum(sample.value for sample in samples if sample.name == name and sample.labels == labels)

    def unfinished(self) -> float:
        return self.metric("raddle_requests_running") + self.metric("raddle_requests_waiting")

    def start_completion(self, **body: object) -> http.client.HTTPConnection:
        """Sends a request, and reads nothing. Little of the response fits in the connection's buffer."""
        connection = http.client.HTTPConnection(self.host, self.port)
        connection.sock = socket.socket()
        connection.sock.settimeout(PATIENCE_SECONDS)
        connection.sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        connection.sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_MAXSEG, 1000)
        connection.sock.connect((self.host, self.port))
        headers = {"Content-Type": "application/json", **self.headers}
        connection.request("POST", "/v1/completions", json.dumps(body), headers)
        return connection
