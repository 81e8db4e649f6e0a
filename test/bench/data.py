"""Reading from S3, which is SeaweedFS on this machine: a warm cache, a slow store, and memory as the data grows."""

import json
import os
import socket
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy
import pyarrow
import pyarrow.parquet

import train
from harness import peak_memory_bytes, raddle, translate
from harness.jobs import LENGTH, VOCABULARY, Bigram
from harness.s3 import BUCKET, running_s3

DELAY_SECONDS = 0.05
ROUNDS, STEPS = 7, 14
RANDOM = numpy.random.default_rng(0)


@contextmanager
def delayed(port):
    """The URL of a proxy on loopback that holds back each request."""

    def pump(source, target):
        with suppress(OSError), source:
            while data := source.recv(1 << 16):
                if data.startswith((b"GET ", b"HEAD ", b"PUT ", b"POST ", b"DELETE ")):
                    time.sleep(DELAY_SECONDS)
                target.sendall(data)
            target.shutdown(socket.SHUT_RDWR)

    def accept(listener):
        with suppress(OSError):
            while True:
                ends = listener.accept()[0], socket.create_connection(("127.0.0.1", port))
                for pair in (ends, ends[::-1]):
                    threading.Thread(target=pump, args=pair, daemon=True).start()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=accept, args=[listener], daemon=True).start()
        yield f"http://127.0.0.1:{listener.getsockname()[1]}"


def upload_parquet(name, columns, group_rows, folder):
    arrays = {key: pyarrow.FixedSizeListArray.from_arrays(x.ravel(), x.shape[1]) for key, x in columns.items()}
    pyarrow.parquet.write_table(pyarrow.table(arrays), folder / name, row_group_size=group_rows)
    raddle("data", "cp", folder / name, f"{BUCKET}/{name}")
    return f"{BUCKET}/{name}"


def warm_cache(folder):
    (folder / "blob").write_bytes(RANDOM.bytes(512 << 20))
    raddle("data", "cp", folder / "blob", f"{BUCKET}/blob")
    raddle("data", "warm", f"{BUCKET}/blob")
    names = (folder / "blob", f"{BUCKET}/blob")
    rounds = [[json.loads(raddle("data", "warm", name, "--json"))["seconds"] for name in names] for _ in range(ROUNDS)]
    ratios = sorted(local / cached for local, cached in rounds)
    speed = (512 << 20) / statistics.median(cached for _, cached in rounds) / 1e9
    print(f"warm cache: {speed:.1f} GB/s, {statistics.median(ratios):.0%} of the local file's speed", end=" ")
    print(f"({ratios[0]:.0%} to {ratios[-1]:.0%})")


def slow_store(server, folder):
    tokens = RANDOM.integers(1000, 30000, (20_000, train.LENGTH))
    data = upload_parquet("tokens.parquet", {"input_ids": tokens, "labels": tokens}, 500, folder)
    shapes = [f"--shape={name}={train.BATCH}x{train.LENGTH}" for name in train.batch()]
    plan = translate(train.exported(), folder / "gpt2.plan", "--mode=train", *shapes)
    for order, flags in [("in order", []), ("shuffled", ["--shuffle"])]:
        signatures = folder / f"{order}.jsonl"
        with delayed(server.ports["s3.port"]) as url:
            changes = {"AWS_ENDPOINT_URL": url, "AWS_ENDPOINT_URL_S3": url, "RADDLE_CACHE": str(folder / order)}
            command = ["raddle", "train", plan.path, "--data", data, f"--steps={STEPS}", "--signatures", signatures]
            subprocess.run([*command, *flags], env=os.environ | changes, check=True, stderr=subprocess.DEVNULL)
        steps = [json.loads(line) for line in signatures.read_text().splitlines()]
        waiting = sum(step["data_seconds"] for step in steps) / sum(step["seconds"] for step in steps)
        print(f"GPT-2 with {DELAY_SECONDS * 1000:.0f} ms a request, {order}: waits {waiting:.2%} of the time")


def growth(folder):
    os.environ["RADDLE_CACHE_MEMORY_MIB"] = "16"
    plan, batch = Bigram(width=4).translate(folder / "bigram.plan", "sgd", dynamic=True), 4000
    for rows in (200_000, 2_000_000):
        ids, labels = RANDOM.integers(VOCABULARY, size=(2, rows, LENGTH))
        columns = {"input_ids": ids, "attention_mask": numpy.ones_like(ids, numpy.float32), "labels": labels}
        data = upload_parquet(f"{rows}.parquet", columns, 20_000, folder)
        peak = peak_memory_bytes("train", plan, "--data", data, f"--batch-size={batch}", f"--steps={rows // batch}")
        size = sum(x.nbytes for x in columns.values())
        print(f"an epoch of {size / 1e6:.0f} MB, with 16 MiB of the cache in memory: peak of {peak / 1e6:.0f} MB")


def main():
    with tempfile.TemporaryDirectory() as scratch, running_s3() as server:
        os.environ["RADDLE_CACHE"] = str(Path(scratch, "cache"))
        warm_cache(Path(scratch))
        slow_store(server, Path(scratch))
        growth(Path(scratch))


if __name__ == "__main__":
    sys.exit(main())
