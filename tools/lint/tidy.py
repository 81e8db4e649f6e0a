"""Runs clang-tidy once on each version of each file, and on many at a time: MLIR's headers take it many seconds."""

import hashlib
import json
import os
import re
import subprocess
import time
from collections import ChainMap
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path


def assign_headers(sources: list[Path], headers: set[Path]) -> dict[Path, list[Path]]:
    """Gives each header to one source that includes it, to be checked with it: its namesake, or else the nearest."""
    owners = {header: source for source in sources if (header := source.with_suffix(".h")) in headers}
    queue = [(source, source) for source in sorted(sources)] + sorted(owners.items())
    for file, source in queue:
        for header in map(Path, re.findall(r'^#include "(.+)"', file.read_text(), re.MULTILINE)):
            if header in headers and header not in owners:
                owners[header] = source
                queue.append((header, source))
    return {source: sorted(header for header in owners if owners[header] == source) for source in sources}


def check(files: list[Path], build: Path, cache: Path, budget_seconds: float) -> bool:
    """Checks the files in order, skipping those that `cache` knows to be clean, and starts none after the budget."""
    commands = json.loads((build / "compile_commands.json").read_text())
    flags = {Path(entry["file"]).resolve(): entry["command"].split(" -o ")[0] for entry in commands}
    sources = [file for file in files if file.resolve() in flags]
    headers = assign_headers(sources, {file for file in files if file.suffix == ".h"})
    # The environment's file pins clang-tidy's version.
    configuration = [Path(".clang-tidy"), Path("environment.yml")]

    def stamp(source: Path) -> Path:
        texts = (file.read_bytes() for file in [*configuration, source, *headers[source]])
        return cache / hashlib.sha256(b"\0".join(texts)).hexdigest()

    stamps = {source: stamp(source) for source in sources}
    pending = [source for source in sources if not stamps[source].exists()]
    pending.sort(key=lambda source: min(map(files.index, [source, *headers[source]])))
    print(f"clang-tidy: {len(pending)} files, and {len(sources) - len(pending)} known to be clean", flush=True)
    cache.mkdir(parents=True, exist_ok=True)
    deadline = time.monotonic() + budget_seconds

    def check_together(batch: list[Path]) -> dict[Path, bool | None]:
        if time.monotonic() > deadline:
            return dict.fromkeys(batch)
        includes = [f"--extra-arg=-include{source.resolve()}" for source in batch[1:]]
        command: list[str | Path] = ["clang-tidy", "--quiet", "-p", build, *includes, batch[0]]
        result = subprocess.run(command, capture_output=True, text=True)
        if len(batch) > 1 and "[clang-diagnostic-error]" in result.stdout:  # Their private names clash.
            return check_together(batch[::2]) | check_together(batch[1::2])
        if result.returncode:
            print(result.stdout + result.stderr, flush=True)
            return dict.fromkeys(batch, False)
        for source in batch:
            stamps[source].touch()
        return dict.fromkeys(batch, True)

    batches: dict[tuple[Path, str], list[Path]] = {}
    for source in pending:
        batches.setdefault((source.parent, flags[source.resolve()]), []).append(source)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        verdicts = dict(ChainMap(*pool.map(check_together, batches.values())))
    if left_out := [source for source, verdict in verdicts.items() if verdict is None]:
        print(f"clang-tidy: out of time, so the {len(left_out)} least recently changed files were not checked:")
        print(*(f"  {source}" for source in left_out), sep="\n")
        print("The next run goes on from here, and `./dev lint --all` has no time limit.")
    return False not in verdicts.values()
