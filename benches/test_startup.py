"""Whole processes, from the start of Python to its exit."""

import subprocess
import sys

import pytest

import floeberg as fb
from benches.harness import AtMost, Job

BASELINE = 'python -c "import pyarrow"'
COMMANDS = Job(
    "On a small table, run the command",
    AtMost("floeberg ls", than=BASELINE, times=3),
    AtMost("floeberg scan", than=BASELINE, times=3),
)

ROWS, ROUNDS = 100, 15


def python(*arguments):
    """Run a new interpreter, and return the lines that it prints."""
    command = [sys.executable, *map(str, arguments)]
    done = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True)
    return done.stdout.splitlines()


@pytest.fixture(scope="module")
def warehouse(tmp_path_factory):
    folder = tmp_path_factory.mktemp("startup")
    rows = [{"id": n, "item": f"item {n}", "price": n / 4} for n in range(ROWS)]
    fb.load_catalog(warehouse=folder).write("shop.sales", rows)
    return folder


def test_python_imports_pyarrow(measure):
    def run():
        return python("-c", "import pyarrow")

    measure(COMMANDS, BASELINE, run, expect=[], rounds=ROUNDS, warmup=1)


def test_floeberg_lists_tables(measure, warehouse):
    def run():
        return python("-m", "floeberg", "ls", "--warehouse", warehouse)

    measure(COMMANDS, "floeberg ls", run, expect=["table", "shop.sales"], rounds=ROUNDS, warmup=1)


def test_floeberg_scans_a_small_table(measure, warehouse):
    def run():
        return len(python("-m", "floeberg", "scan", "shop.sales", "--warehouse", warehouse))

    measure(COMMANDS, "floeberg scan", run, expect=1 + ROWS, rounds=ROUNDS, warmup=1)
