"""Writes a folder that tests and times the CUDA target on a machine with a GPU. There, run `python check.py`."""

import argparse
import inspect
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import torch

import cases
from harness import export
from harness.cache import cached
from harness.extensions import NVCC, migrate_example

ROOT = Path(__file__).resolve().parents[2]
LIMIT_BYTES = 40 * 2**20
PROGRAMS = ["bin/raddle", "bin/raddle-worker"]
EMULATOR = "lib/libraddle-cuda-emulator.so"
# These come with the kernel and the loader of whichever machine runs the bundle.
C_LIBRARY = re.compile(r"(ld-linux.*|lib(c|m|dl|rt|pthread|util|resolv))\.so.*")


def run(*command: object, **options) -> str:
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    if done.returncode:
        sys.exit(f"{' '.join(map(str, command))} failed:\n{done.stderr}")
    return done.stdout


def libraries_of(file: Path) -> dict[str, Path]:
    """What the loader finds for `file` with an empty environment, apart from the C library."""
    found = re.findall(r"(\S+) => (.+?)(?: \(0x\w+\))?$", run(shutil.which("ldd"), file, env={}), re.MULTILINE)
    return {name: Path(path) for name, path in found if not C_LIBRARY.fullmatch(Path(name).name)}


def copy_runtime(files: list[str], folder: Path) -> None:
    build = Path(shutil.which("raddle")).parents[1]
    sources = {file: build / file for file in files}
    for file in files:
        sources |= {f"lib/{name}": path for name, path in libraries_of(build / file).items()}
    for file, source in sources.items():
        (folder / file).parent.mkdir(exist_ok=True)
        run("llvm-strip", "--strip-unneeded", source, "-o", folder / file)
    # conda's libraries already look for each other in their own folder.
    with tempfile.NamedTemporaryFile("w", suffix=".cmake") as script:
        for file in files:
            print(f'file(RPATH_SET FILE "{folder / file}" NEW_RPATH "$ORIGIN/../lib")', file=script, flush=True)
        run("cmake", "-P", script.name)


def check_relocated(files: list[str], folder: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        moved = shutil.copytree(folder, Path(scratch, "moved")).resolve()
        for file in files:
            for name, path in libraries_of(moved / file).items():
                if not path.resolve().is_relative_to(moved):
                    sys.exit(f"the bundle's {file} does not load its own {name}: {path}")
        for plan in moved.glob("plans/*.plan"):
            run(moved / "bin/raddle", "inspect", plan, "--verify", env={}, cwd=scratch)


def export_on_meta(case: cases.Case) -> Path:
    with torch.device("meta"):
        module, examples = case.model(dtype=case.dtype).eval(), case.examples()
    shapes = [{name: (tensor.dtype, tensor.shape) for name, tensor in example.items()} for example in examples]
    settings = (
        case.dtype,
        shapes,
        repr(module),
        repr(getattr(module, "config", None)),
        inspect.getsource(type(module)),
    )
    return cached(f"{type(module).__name__}-meta", lambda folder: export(module, examples, folder), settings)


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev gpu-bundle", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"by default all of: {', '.join(cases.CASES)}")
    parser.add_argument("--target", default="cuda:sm_90", help="cuda:sm_XX or cuda-emulated (default: %(default)s)")
    parser.add_argument("--small", action="store_true", help="leave out the large plans")
    parser.add_argument("--output", type=Path, default=ROOT / "gpu-bundle", help="the folder to write or replace")
    options = parser.parse_args()
    if unknown := set(options.names) - set(cases.CASES):
        parser.error(f"no plan is called {', '.join(sorted(unknown))}; there are {', '.join(cases.CASES)}")
    if not options.target.startswith("cuda"):
        parser.error(f"'{options.target}' is not a CUDA target")
    output = options.output.absolute()
    if output.exists() and not ((output / "check.py").exists() and (output / "plans").is_dir()):
        parser.error(f"{output} exists and is not a bundle; choose another folder")

    names = [name for name in options.names or cases.CASES if not (options.small and cases.CASES[name].large)]
    if not NVCC and options.target != "cuda-emulated":
        print("without nvcc, plans that have a plug-in are left out", file=sys.stderr)
        names = [name for name in names if not cases.CASES[name].has_plugin]
    files = PROGRAMS + ([EMULATOR] if options.target == "cuda-emulated" else [])
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "bundle")
        (folder / "plans").mkdir(parents=True)
        copy_runtime(files, folder)
        for script in ("cases.py", "check.py"):
            shutil.copy(Path(__file__).with_name(script), folder)
        for number, name in enumerate(names, 1):
            print(f"[{number}/{len(names)}] {name}", file=sys.stderr)
            case, plan = cases.CASES[name], folder / "plans" / f"{name}.plan"
            flags = ["--target", options.target, *case.flags]
            if case.has_plugin:
                flags += ["--plugin", migrate_example(Path(scratch), with_cuda=options.target != "cuda-emulated")]
            run("raddle", "translate", export_on_meta(case), "-o", plan, *flags)
        check_relocated(files, folder)
        size_bytes = sum(file.stat().st_size for file in folder.rglob("*"))
        if size_bytes >= LIMIT_BYTES:
            sys.exit(
                f"the bundle is {size_bytes / 2**20:.1f} MiB, and must be under {LIMIT_BYTES >> 20}; name fewer plans"
            )
        shutil.rmtree(output, ignore_errors=True)
        shutil.move(folder, output)
    print(f"wrote {output} ({size_bytes / 2**20:.1f} MiB); copy it to the GPU's machine and run its check.py")


if __name__ == "__main__":
    main()
