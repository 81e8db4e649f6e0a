"""Writes the coverage page."""

import collections
import re
import textwrap

import onnx
import torch

METHOD = """\
# Operator coverage

`./dev bench coverage` writes this page. It runs two suites that the frameworks wrote for themselves, on the CPU, and
compares values. For one model, ask `raddle check`; see [migration.md](migration.md).

| Suite | Passed | Refused by name | Cannot be judged | PyTorch cannot export it | Wrong | Crashed |
|---|---|---|---|---|---|---|
{rows}

**ONNX {onnx}:** the node cases of `onnx.backend.test`, through `raddle.onnx_backend`, with ONNX's own comparison and
tolerances. An input that is a shape, an axis, a count or a mode is compiled in as a constant.

**PyTorch {torch}:** the OpInfo entries that take float32 on the CPU. An entry passes if its first five samples do, with
every tensor as an input. They go through `raddle.translate`, which has PyTorch decompose what Raddle lacks;
for a `.pt2` file, do that before saving. Floats must be within 1.3e-5 of their value, plus 1.5e-5 or a millionth of the
largest in the tensor, of what PyTorch gives in float32 or else in float64. Where the values are undefined, as for
`empty`, shapes and types are compared.
"""
KINDS = ["refused", "unjudged", "unexportable", "wrong", "crashed"]
TITLES = {"onnx": "ONNX node cases", "opinfo": "PyTorch OpInfo"}


def summarise(verdict):
    """The cause, without the names that differ from case to case."""
    if verdict.kind == "unexportable":
        return "PyTorch cannot export it"
    reason = re.search(r"because (.*?)(;|$)", verdict.cause, re.MULTILINE)
    if not reason and "unsupported operator" in verdict.cause:
        return "no rule for the operator"
    if found := re.search(r"element type (\w+)", reason[1] if reason else verdict.cause):
        return "strings" if found[1] == "STRING" else "a type of element that Raddle lacks"
    if reason:
        return re.sub(r"'[^']*'", "a value", reason[1])
    cause = re.sub(r"^(input|node) '[^']*': (\S+: )?", "", verdict.cause.strip().splitlines()[0]).split(";")[0]
    return re.sub(r"'[^']*'", "the model" if cause.startswith("'") else "x", cause)


def list_gaps(suite, cases):
    gaps = collections.defaultdict(list)
    for name, verdict in cases.items():
        if verdict.kind != "passed":
            gaps[summarise(verdict)].append(name)
    lines = []
    for cause, names in sorted(gaps.items(), key=lambda gap: -len(gap[1])):
        shown = names[:3] if suite == "onnx" else names
        listed = ", ".join(f"`{name}`" for name in shown) + (", ..." if shown != names else "")
        line = f"- {cause[0].upper()}{cause[1:]} ({len(names)}): {listed}"
        lines.append(textwrap.fill(line, 120, subsequent_indent="  ", break_on_hyphens=False, break_long_words=False))
    return f"\n## What does not pass: {TITLES[suite]}\n\n" + "\n".join(lines) + "\n"


def write(path, verdicts):
    rows = []
    for suite, cases in verdicts.items():
        count = collections.Counter(verdict.kind for verdict in cases.values())
        passed = f"{count['passed']:,} of {len(cases):,} ({count['passed'] / len(cases):.1%})"
        rows.append(f"| {TITLES[suite]} | {passed} | " + " | ".join(str(count[kind]) for kind in KINDS) + " |")
    text = METHOD.format(rows="\n".join(rows), onnx=onnx.__version__, torch=torch.__version__.split("+")[0])
    path.write_text(text + "".join(list_gaps(*item) for item in verdicts.items()))
