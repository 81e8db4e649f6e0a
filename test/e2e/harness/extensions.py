"""Takes PyTorch extensions through `raddle migrate` and CMake."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from .command import raddle

EXAMPLE = Path(__file__).resolve().parents[3] / "examples/extension"
NVCC = shutil.which("nvcc", path=os.pathsep.join([*os.get_exec_path(), "/usr/local/cuda/bin"]))


def cmake(*args: object) -> None:
    done = subprocess.run(["cmake", *map(str, args)], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]


def configure(source: Path, build: Path, with_cuda: bool = False) -> Path:
    """Without optimisation, for a quick build."""
    options = ["-DCMAKE_CXX_COMPILER=clang++", "-DCMAKE_BUILD_TYPE=None", f"-DWITH_CUDA={with_cuda}"]
    options += [f"-DCMAKE_CUDA_COMPILER={NVCC}", "-DCMAKE_CUDA_ARCHITECTURES=80;90"] if with_cuda else []
    cmake("-S", source, "-B", build, "-GNinja", f"-DCMAKE_PREFIX_PATH={sys.prefix}", *options)
    return build


def build_plugin(project: Path, with_cuda: bool = False) -> Path:
    cmake("--build", configure(project, project / "build", with_cuda))
    return project / "build/libplugin.so"


def migrate_example(folder: Path, with_cuda: bool) -> Path:
    """The example's plug-in."""
    sources = [EXAMPLE / "Operators.cpp", *[EXAMPLE / "Kernels.cu"] * with_cuda]
    raddle("migrate", *sources, "-p", configure(EXAMPLE, folder / "original", with_cuda), "-o", folder / "migrated")
    return build_plugin(folder / "migrated", with_cuda)
