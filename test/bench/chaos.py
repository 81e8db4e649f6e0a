"""Strikes training jobs with faults at random instants, and checks that nothing but time is lost.

Each job must end with the bits of one that was left alone, or within rounding of them if it went on with fewer devices.
No healthy worker or host may be blamed; descriptors, memory and shared memory may not grow; and no process may outlive
its job. Hosts are network namespaces, which need root. The seed chooses the faults, but not the instants.
"""

import argparse
import random
import shutil
import statistics
import sys
import tempfile
import time
import traceback
from collections import Counter
from pathlib import Path

from harness.chaos import SCENARIOS, Outcome, deal, run
from harness.faults import HOST_KINDS, KINDS, TRACING_KINDS, UNNOTICED
from harness.hosts import why_no_namespaces
from harness.processes import why_no_tracing

FAULTS = {fault.__name__: fault for fault in KINDS | HOST_KINDS}
LEVELS = [UNNOTICED, "rebuild", "replica", "snapshot", "checkpoint", "weights", "restart", "fewer devices"]


def print_table(outcomes: list[Outcome]) -> None:
    levels = sorted({outcome.level for outcome in outcomes}, key=LEVELS.index)
    print(f"\n{'':64}{'faults':>6}", *levels, "median", "longest", sep="  ")
    rows = {
        f"{name:13}{fault.__doc__}": [each for each in outcomes if each.fault is fault]
        for name, fault in FAULTS.items()
    }
    for title, row in (rows | {"all": outcomes}).items():
        if row:
            counts, times = Counter(outcome.level for outcome in row), [outcome.seconds for outcome in row]
            cells = [f"{counts[level] or '':>{len(level)}}" for level in levels]
            print(
                f"{title:64}{len(row):6}",
                *cells,
                f"{statistics.median(times):4.2f} s",
                f"{max(times):5.2f} s",
                sep="  ",
            )
    print("Times run from the fault to the first step after the recovery.")
    print("A hang takes --hang-timeout to find: 1 s; 2 s on hosts, and 5 s for GPT-2 on the emulator.")


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="./dev bench chaos", description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    parser.add_argument("--count", type=int, default=300, help="faults, at least; two together count as one")
    parser.add_argument("--seed", type=int, default=0, help="chooses the faults and their victims")
    parser.add_argument("--kinds", nargs="+", choices=FAULTS, default=list(FAULTS), help="of fault")
    parser.add_argument("--jobs", default="", metavar="TEXT", help="only the jobs whose description has this")
    options = parser.parse_args()

    kinds = [FAULTS[name] for name in options.kinds]
    for family, why_not in [(HOST_KINDS, why_no_namespaces), (TRACING_KINDS, why_no_tracing)]:
        if (skipped := [kind for kind in kinds if kind in family]) and why_not():
            print(f"SKIPPED: {', '.join(kind.__name__ for kind in skipped)}, since {why_not()}")
            kinds = [kind for kind in kinds if kind not in skipped]
    rng = random.Random(options.seed)
    scenarios = [scenario for scenario in SCENARIOS if options.jobs in str(scenario)]
    kinds = [kind for kind in kinds if any(scenario.suits(kind) for scenario in scenarios)]
    if not kinds:
        sys.exit("No job is left that takes these faults.")

    outcomes, failures = [], 0
    for scenario, hand in deal(options.count, kinds, rng, scenarios):
        print(f"{len(hand):3} faults: {scenario} ...", end=" ")
        folder, start, known = Path(tempfile.mkdtemp(prefix="raddle-chaos-")), time.monotonic(), len(outcomes)
        try:
            for outcome in run(scenario, hand, folder, random.Random(rng.random())):
                outcomes.append(outcome)
        except Exception:
            failures += 1
            stage = [*(fault.__name__ for fault in hand), "the last checks"][len(outcomes) - known]
            print(f"FAILED in {stage}; its files are in {folder}\n{traceback.format_exc()}")
        else:
            print(f"{'within rounding' if scenario.shrinks else 'identical'}, {time.monotonic() - start:.0f} s")
            shutil.rmtree(folder)
    if outcomes:
        print_table(outcomes)
    if failures:
        sys.exit(f"{failures} job(s) failed.")
    print("Nothing healthy was blamed, nothing grew, and no process outlived its job.")


if __name__ == "__main__":
    main()
