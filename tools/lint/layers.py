"""Checks that includes run one way between the project's folders."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

# What the compiler may know of the runtime: file formats, descriptions of machines, and how code is called.
SHARED = (
    "runtime/format/",
    "runtime/cluster/",
    "runtime/include/raddle/plugin.h",
    "runtime/device/KernelAbi.h",
    "runtime/device/EmulatedKernelAbi.h",
)
TOOLCHAIN = ("llvm/", "llvm-c/", "mlir/", "clang/", "lld/", "onnx/")
# The first entry that a file falls under gives all that it may include, of the project and the toolchain.
ALLOWED = {
    "dialects/": ("dialects/", *SHARED, *TOOLCHAIN),
    "frontend/": ("frontend/", "dialects/", *SHARED, *TOOLCHAIN),
    "passes/": ("passes/", "dialects/", *SHARED, *TOOLCHAIN),
    "ops/": ("ops/", "runtime/format/"),
    "runtime/format/": ("runtime/format/",),
    "runtime/cluster/": ("runtime/cluster/", "runtime/format/"),
    "runtime/": ("runtime/", "ops/"),
    "tools/raddle/": ("tools/", "runtime/"),
}
KNOWN = ("dialects/", "frontend/", "passes/", "ops/", "runtime/", "tools/", "test/", *TOOLCHAIN)


def breaches(files: Iterable[Path]) -> list[str]:
    found = []
    for file in files:
        folder = next((folder for folder in ALLOWED if file.as_posix().startswith(folder)), None)
        if folder is None:
            continue
        for number, line in enumerate(file.read_text().splitlines(), 1):
            included = re.match(r'\s*#\s*include\s*["<](.+?)[">]', line)
            name = included[1] if included else ""
            if name.startswith("../"):
                name = os.path.normpath(file.parent / name)
            if name.startswith(KNOWN) and not name.startswith(ALLOWED[folder]):
                found.append(f"{file}:{number}: {folder} may not include {name}")
    return found
