"""Finds C++ types that two files define under one name.

The linker keeps one copy of their inline members and says nothing, so the other type's objects are corrupted.
This relies on clang-format, which leaves whatever is at namespace scope unindented.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

OPENS_NAMESPACE = re.compile(r"namespace ([\w:]*) ?\{$")
DEFINES_TYPE = re.compile(r"(?:struct|class|union|enum class|enum) (?:\[\[\w+\]\] )?(\w+)(?: final)?(?: \{| :|$)")


def linked_types(source: str) -> Iterator[str]:
    """The qualified name of each type that is defined outside an anonymous namespace."""
    namespaces: list[str] = []
    for line in source.splitlines():
        if opened := OPENS_NAMESPACE.match(line):
            namespaces.append(opened[1])
        elif line.startswith("} // namespace"):
            namespaces.pop()
        elif (defined := DEFINES_TYPE.match(line)) and all(namespaces):
            yield "::".join([*namespaces, defined[1]])


def clashes(files: Iterable[Path]) -> list[str]:
    homes: dict[str, list[Path]] = defaultdict(list)
    for file in files:
        for name in set(linked_types(file.read_text())):
            homes[name].append(file)
    return [f"{name} is defined in {' and '.join(map(str, paths))}" for name, paths in homes.items() if len(paths) > 1]
