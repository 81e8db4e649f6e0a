"""A real S3 server, SeaweedFS, on loopback."""

import json
import os
import secrets
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from unittest import mock

from .etcd import reserved_port

BUCKET = "s3://bucket"
PORTS = [f"{part}.port{kind}" for part in ("s3", "master", "volume", "filer") for kind in ("", ".grpc")]
START_SECONDS = 90


class S3:
    def __init__(self, folder: Path, ports: dict[str, int]) -> None:
        self.folder, self.ports = folder, ports
        self.key, self.secret = secrets.token_hex(8), secrets.token_hex(16)
        self.process: subprocess.Popen[bytes] | None = None
        credentials = [{"accessKey": self.key, "secretKey": self.secret}]
        identity = {"name": "test", "credentials": credentials, "actions": ["Admin", "Read", "Write", "List"]}
        (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))

    def environment(self) -> dict[str, str]:
        """Nothing is left for a client to look up elsewhere."""
        return {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{self.ports['s3.port']}",
            "AWS_ENDPOINT_URL_S3": f"http://127.0.0.1:{self.ports['s3.port']}",
            "AWS_ACCESS_KEY_ID": self.key,
            "AWS_SECRET_ACCESS_KEY": self.secret,
            "AWS_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "NO_PROXY": "127.0.0.1",
            "no_proxy": "127.0.0.1",
        }

    def start(self) -> None:
        options = {"ip": "127.0.0.1", "ip.bind": "127.0.0.1", "dir": self.folder, "s3.config": self.folder / "s3.json"}
        options |= {"s3.port.iceberg": 0, "master.telemetry": "false", "master.volumeSizeLimitMB": 512}
        options |= {"volume.max": 64, "volume.minFreeSpace": 0, **self.ports}
        options |= {f"{part}.localSocket": self.folder / f"{part}.sock" for part in ("filer", "s3")}
        command = ["weed", "server", "-s3", *(f"-{name}={value}" for name, value in options.items())]
        with (self.folder / "log").open("ab") as log:
            self.process = subprocess.Popen(command, cwd=self.folder, stdout=log, stderr=log)

    def kill(self) -> None:
        if self.process:
            self.process.kill()
            self.process.wait()

    def create_bucket(self) -> None:
        from pyarrow import fs

        endpoint = self.environment()["AWS_ENDPOINT_URL"]
        settings = {"access_key": self.key, "secret_key": self.secret, "region": "us-east-1"}
        files = fs.S3FileSystem(endpoint_override=endpoint, allow_bucket_creation=True, **settings)
        deadline = time.monotonic() + START_SECONDS
        while True:
            try:
                return files.create_dir(BUCKET.removeprefix("s3://"))
            except OSError:
                assert time.monotonic() < deadline, (self.folder / "log").read_text()[-2000:]
                time.sleep(0.2)


@contextmanager
def running_s3() -> Iterator[S3]:
    """With an empty BUCKET. Meanwhile this process's environment leads to it."""
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="raddle-s3-")))
        server = S3(folder, {name: stack.enter_context(reserved_port()) for name in PORTS})
        stack.enter_context(mock.patch.dict(os.environ, server.environment()))
        stack.callback(server.kill)
        server.start()
        server.create_bucket()
        yield server
