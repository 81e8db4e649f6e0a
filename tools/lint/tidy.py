"""Runs clang-tidy once on each version of each file, and on many at a time: MLIR's headers take it many seconds."""

import hashlib
import json
import os
import re
import shlex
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


def find_clashes(batch: list[Path], compiler: str, includes: list[str], build: Path) -> list[Path]:
    """Some but not all of the sources, if they do not compile as one file because their private names clash."""
    if len(batch) == 1:
        return []
    command = [*shlex.split(compiler), "-fsyntax-only", "-ferror-limit=0", "-w", *includes, str(batch[0].resolve())]
    result = subprocess.run(command, cwd=build, capture_output=True, text=True)
    if result.returncode == 0:
        return []
    blamed = {Path(build, name).resolve() for name in re.findall(r"^(\S+?):\d+:\d+: error", result.stderr, re.M)}
    clashing = [source for source in batch if source.resolve() in blamed]
    return clashing if 0 < len(clashing) < len(batch) else batch[1::2]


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
        includes = [f"-include{source.resolve()}" for source in batch[1:]]
        if clashing := find_clashes(batch, flags[batch[0].resolve()], includes, build):
            return check_together([source for source in batch if source not in clashing]) | check_together(clashing)
        extra = [f"--extra-arg={include}" for include in includes]
        result = subprocess.run(
            ["clang-tidy", "--quiet", "-p", build, *extra, batch[0]], capture_output=True, text=True
        )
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
