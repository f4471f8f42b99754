"""A pytest plugin: in CI, a skipped test or module fails unless it is listed here.

Otherwise a missing package or folder would turn a whole suite off, and CI would still pass. CI is
recognised by the environment variable `CI`, which CI services set.
"""

import os
from fnmatch import fnmatchcase
from typing import NamedTuple

import pytest


class Allowed(NamedTuple):
    tests: str
    """A shell pattern for the test's id, or for the path of a module that skips as a whole."""
    reason: str
    """The reason that the skip must give. The same test may not skip for another."""


ALLOWED: list[Allowed] = [
    # These tables are not in the repository, so a clean clone does not have them.
    Allowed("tests/*/test_public_tables.py::*", "FLOEBERG_TEST_TABLES names no folder of tables"),
    Allowed("tests/*/test_public_tables.py::*", "FLOEBERG_TEST_FOREIGN names no folder of tables"),
    # Nor is Iceberg's OpenAPI file, which no package holds.
    Allowed("tests/server/test_conformance.py::*", "FLOEBERG_TEST_OPENAPI names no file"),
    # `make test-floors` runs on Python 3.10.
    Allowed("tests/*", "deltalake needs Python 3.11"),
    # DuckDB's extensions reach PyPI later than DuckDB itself, so `make test-newest` may lack them.
    # Every other job pins a DuckDB that has them.
    Allowed("tests/*", "there is no wheel of the Iceberg extension for the newest DuckDB"),
]


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport():
    return _failed_unless_allowed((yield))


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_make_collect_report():
    return _failed_unless_allowed((yield))


def _failed_unless_allowed(report):
    """Changes the report where it is made, so that xdist's workers pass the failure on."""
    in_ci = os.environ.get("CI", "").lower() not in ("", "0", "false")
    # pytest also reports an expected failure as skipped.
    if not in_ci or not report.skipped or hasattr(report, "wasxfail"):
        return report
    reason = report.longrepr[2].removeprefix("Skipped: ")
    if not any(fnmatchcase(report.nodeid, a.tests) and reason == a.reason for a in ALLOWED):
        report.outcome = "failed"
        report.longrepr = (
            f"Skipped in CI: {reason}\n"
            "Provide what it needs, or list it with its reason in tests/support/skips.py."
        )
    return report
