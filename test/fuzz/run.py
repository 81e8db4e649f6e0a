"""Runs libFuzzer on each parser, under AddressSanitizer and UndefinedBehaviorSanitizer.

What it learns is kept in the build folder, and the next run goes on from there. An input that it finds goes beside it.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import seeds

FUZZERS = {
    "raddle-fuzz-runtime": ["checkpoint", "cluster", "mounts", "npy", "plan", "safetensors"],
    "raddle-fuzz-compiler": ["expression", "onnx", "pt2"],
}
FUZZER_OF = {target: fuzzer for fuzzer, targets in FUZZERS.items() for target in targets}
# Instrumented, the arithmetic of sizes is a hundred times slower, so the timeout stands for about a second.
LIMITS = ["-timeout=120", "-rss_limit_mb=4096", "-max_len=65536"]


def fuzz(target: str, build: Path, seconds: int) -> bool:
    home = build / "fuzz" / target
    command = [build / "bin" / FUZZER_OF[target], f"--target={target}", f"-max_total_time={seconds}", *LIMITS]
    # An error in the middle of a model leaves its operations behind, and the command then exits.
    command += ["-detect_leaks=0"] if FUZZER_OF[target] == "raddle-fuzz-compiler" else []
    with tempfile.TemporaryDirectory() as scratch, open(home / "log", "w") as log:
        ended = subprocess.run([*command, f"-artifact_prefix={home}/", home / "corpus"], stderr=log, cwd=scratch)
    text = (home / "log").read_text(errors="replace")
    print(f"{target}: {(re.findall(r'^(?:Done |SUMMARY: ).*', text, re.MULTILINE) or ['no result'])[-1]}", flush=True)
    if ended.returncode != 0:
        print(f"  see {home}/log")
    return ended.returncode == 0


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev fuzz", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=FUZZER_OF, default=list(FUZZER_OF), help="the parsers to try")
    parser.add_argument("--seconds", type=int, default=600, help="for each parser (default: 600)")
    parser.add_argument("--build", type=Path, required=True, help=argparse.SUPPRESS)
    options = parser.parse_args()

    # ASan keeps every distinct stack that has allocated, which for recursive code comes to gigabytes.
    os.environ["ASAN_OPTIONS"] += ":malloc_context_size=5"
    cores = len(os.sched_getaffinity(0))
    subprocess.run(["ninja", "-C", options.build, f"-j{cores}", *map(FUZZER_OF.get, options.only)], check=True)
    for target in options.only:
        corpus = options.build / "fuzz" / target / "corpus"
        if not corpus.exists():
            examples = list(getattr(seeds, target)())
            corpus.mkdir(parents=True)
            for index, example in enumerate(examples):
                (corpus / f"seed-{index}").write_bytes(example)
    with ThreadPoolExecutor(cores) as pool:
        verdicts = list(pool.map(lambda target: fuzz(target, options.build, options.seconds), options.only))
    sys.exit(0 if all(verdicts) else 1)


if __name__ == "__main__":
    main()
