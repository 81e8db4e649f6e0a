"""Runs every formatter's check and every linter over the repository. `./dev lint` starts it."""

import argparse
import math
import os
import subprocess
import sys
from pathlib import Path

import definitions
import layers
import tidy

TIDY_BUDGET_SECONDS = 900


def git(*args: str) -> list[Path]:
    """The existing files among those that a git command lists."""
    names = subprocess.run(["git", *args, "-z"], stdout=subprocess.PIPE, text=True, check=True).stdout.split("\0")
    return [path for path in map(Path, names) if path.is_file()]


def files_by_recency() -> list[Path]:
    """Every file of the project, the most recently changed first."""
    files = git("ls-files", "--cached", "--others", "--exclude-standard")
    changes = git("ls-files", "--others", "--exclude-standard") + git("diff", "--name-only", "HEAD")
    changes += git("log", "--name-only", "--format=", "--max-count=500")
    known = set(files)
    return [file for file in dict.fromkeys(changes + files) if file in known]


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev lint", description=__doc__)
    parser.add_argument("--all", action="store_true", help="give clang-tidy all the time that it needs")
    parser.add_argument("--build", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--cache", type=Path, required=True, help=argparse.SUPPRESS)
    options = parser.parse_args()

    os.chdir(Path(__file__).parents[2])
    files = files_by_recency()
    native = [file for file in files if file.suffix in (".c", ".cpp", ".h")]
    python = [file for file in files if file.suffix in (".py", ".pyi")]
    checks = {
        "clang-format --dry-run --Werror": native,
        "ruff format --check": python,
        "ruff check": python,
        "mypy": [file for file in python if "test" not in file.parts],
    }
    failed = []
    for command, paths in checks.items():
        print(f"{command}: {len(paths)} files", flush=True)
        if subprocess.run([*command.split(), *paths]).returncode:
            failed.append(command)
    if clashes := definitions.clashes(native):
        print(*clashes, sep="\n")
        failed.append("one definition of each type")
    if breaches := layers.breaches(native):
        print(*breaches, sep="\n")
        failed.append("layers")
    if not tidy.check(native, options.build, options.cache, math.inf if options.all else TIDY_BUDGET_SECONDS):
        failed.append("clang-tidy")
    if failed:
        sys.exit(f"lint failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
