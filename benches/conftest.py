"""The fixtures that time and check a contender, and the table that closes a run."""

import json
import os

import pytest

from benches import report
from benches.harness import CACHE, Scoreboard, peak_memory
from floeberg import _native
from tests.servers.spark import Spark

os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
# Without this Polars falls back to PyIceberg's planner, and the ratio would flatter floeberg.
os.environ["POLARS_ICEBERG_PLANNER"] = "plugin"

_SCOREBOARD = Scoreboard()
_UNSET = object()


def pytest_addoption(parser):
    parser.addoption("--full", action="store_true", help="also run the benchmarks marked `full`")
    parser.addoption("--strict-targets", action="store_true", help="fail if a target is missed")
    parser.addoption("--write-docs", action="store_true", help="rewrite docs/benchmarks.md")


def pytest_configure(config):
    config.addinivalue_line("markers", "full: takes minutes or gigabytes; run with --full")


def pytest_runtest_setup(item):
    if item.get_closest_marker("full") and not item.config.getoption("--full"):
        pytest.skip("runs with --full")


@pytest.fixture(scope="session")
def full(request):
    """Whether this run is of the full size."""
    return request.config.getoption("--full")


@pytest.fixture(scope="session")
def spark(tmp_path_factory):
    """With the compilers on that the tests' session does without, so that its times are fair."""
    started = Spark(tmp_path_factory.mktemp("spark"), timed=True)
    yield started
    started.stop()


def _verify(result, expect, check):
    assert expect is not _UNSET or check, "a benchmark must check its result"
    assert expect is _UNSET or result == expect
    assert check is None or check(result) is not False


@pytest.fixture
def result_of(request):
    """Get a contender's `Result`, to put a measurement in it."""
    return lambda job, contender: _SCOREBOARD.result(job, contender, request.module.__name__)


@pytest.fixture
def measure(benchmark, result_of):
    """Time `run` as one contender of a job; once in a test.

    `setup` runs untimed before each round, and may return a tuple of arguments for `run`. After
    each round, untimed too, the result must equal `expect`, or pass `check`: a function that
    asserts, or returns False. Returns the contender's `Result`.
    """

    def timed(job, contender, run, *, expect=_UNSET, check=None, setup=None, rounds=5, warmup=0):
        results = []

        def prepare():
            arguments = setup() if setup else None
            return (arguments if isinstance(arguments, tuple) else ()), {}

        def verify(*_):
            while results:
                _verify(results.pop(), expect, check)

        benchmark.group = job.title
        benchmark.extra_info["contender"] = contender
        benchmark.pedantic(
            lambda *arguments: results.append(run(*arguments)),
            setup=prepare,
            teardown=verify,
            rounds=rounds,
            warmup_rounds=warmup,
        )
        verify()
        result = result_of(job, contender)
        if benchmark.stats:
            result.seconds = benchmark.stats.stats.median
        return result

    return timed


@pytest.fixture
def measure_memory(result_of):
    """Record the peak memory of `run(*args)`, a module-level function, in a child process."""

    def watched(job, contender, run, *args, expect=_UNSET, check=None):
        result, megabytes = peak_memory(run, *args)
        _verify(result, expect, check)
        result_of(job, contender).megabytes = megabytes

    return watched


def pytest_sessionfinish(session):
    if session.config.getoption("--strict-targets") and _SCOREBOARD.missed():
        session.exitstatus = pytest.ExitCode.TESTS_FAILED


@pytest.hookimpl(trylast=True)
def pytest_terminal_summary(terminalreporter, exitstatus, config):
    if not (tables := _SCOREBOARD.tables()):
        return
    terminalreporter.section("median times, peak memory and targets")
    for text, markup in report.terminal_lines(tables):
        terminalreporter.write_line(text, **markup)
    if _native.DEBUG_BUILD:
        message = "This is a debug build, so floeberg's times mean nothing: run `make bench`."
        terminalreporter.write_line(message, red=True)
        return
    CACHE.mkdir(parents=True, exist_ok=True)
    results = {"tables": tables, "modules": _SCOREBOARD.modules}
    (CACHE / "results.json").write_text(json.dumps(results, indent=1))
    if config.getoption("--write-docs") and exitstatus == pytest.ExitCode.OK:
        report.write_docs(**results, full=config.getoption("--full"))
