"""Runs the simulation for many seeds, and prints what it injected and what it found."""

import argparse
import logging
import multiprocessing
import sys
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import pytest

from tests.simulation.fixes import FIXES
from tests.simulation.operations import ON_BOTH_TABLES
from tests.simulation.run import simulate
from tests.simulation.world import Violation


def run_seed(without, seed):
    """The run's faults and outcomes, and the trace that led to its violation, if any."""
    with pytest.MonkeyPatch.context() as patch:
        if without:
            FIXES[without][0](patch)
        try:
            run = simulate(seed)
        except Violation as violation:
            return Counter(), str(violation)
    counts = Counter({f"fault: {kind}": count for kind, count in run.world.injected.items()})
    counts.update(f"write: {call.outcome}" for call in run.calls if call.marks or call.twin_marks)
    both = (call for call in run.calls if call.name in ON_BOTH_TABLES)
    counts.update(f"write to two tables: {call.outcome}" for call in both)
    counts[f"run: {type(run.backend).__name__}"] += 1
    return counts, None


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=10_000, help="how many seeds to run")
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--without", choices=FIXES, help="take this safeguard out")
    arguments = parser.parse_args()
    # Every injected fault would be reported as a retry, a failed request or clean-up.
    logging.getLogger("floeberg").setLevel(logging.CRITICAL)
    seeds = range(arguments.first, arguments.first + arguments.seeds)
    totals, violations = Counter(), 0
    with ProcessPoolExecutor(mp_context=multiprocessing.get_context("fork")) as pool:
        for counts, trace in pool.map(partial(run_seed, arguments.without), seeds):
            totals += counts
            if trace:
                violations += 1
                print(trace if violations <= 3 else trace.partition("\n")[0], flush=True)
    for name, count in sorted(totals.items()):
        print(f"{count:9,} {name}")
    print(f"{violations:,} violations in {len(seeds):,} seeds")
    return bool(violations)


if __name__ == "__main__":
    sys.exit(main())
