"""How many of ONNX's node cases and of PyTorch's OpInfo entries give the right values. It writes docs/coverage.md."""

import argparse
import collections
import concurrent.futures
import importlib
import multiprocessing
import os
import re
import sys
import warnings
from pathlib import Path

from suites import FAULTS, page

SUITES = {"onnx": "suites.onnx_nodes", "opinfo": "suites.opinfo"}


def judge_all(suite, names):
    """The children are forked, so that each need not import the framework."""
    context = multiprocessing.get_context("fork")
    with concurrent.futures.ProcessPoolExecutor(len(os.sched_getaffinity(0)), context) as pool:
        return dict(zip(names, pool.map(suite.judge, names), strict=True))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--suite", choices=SUITES, help="Only this one, and write no page")
    parser.add_argument("--only", metavar="REGEX", help="Only the cases with such a name, and write no page")
    options = parser.parse_args()
    warnings.simplefilter("ignore")

    verdicts = {}
    for name in [options.suite] if options.suite else SUITES:
        suite = importlib.import_module(SUITES[name])
        verdicts[name] = judge_all(suite, [case for case in suite.list_cases() if re.search(options.only or "", case)])
        for case, verdict in verdicts[name].items():
            if verdict.kind != "passed":
                print(f"{case}: {verdict.kind}: {' '.join(verdict.cause.split())[:400]}")
    if not options.suite and not options.only:
        page.write(Path(__file__).parents[2] / "docs/coverage.md", verdicts)

    counts = {name: collections.Counter(verdict.kind for verdict in cases.values()) for name, cases in verdicts.items()}
    for name, count in counts.items():
        print(f"{name} by verdict: {dict(count)}")
    for name, count in counts.items():
        print(f"{name}: {count['passed']} of {count.total()}")
    return int(any(count[kind] for count in counts.values() for kind in FAULTS))


if __name__ == "__main__":
    sys.exit(main())
