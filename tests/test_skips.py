"""The rule that an unlisted skip fails in CI, tried on a small suite in a process of its own."""

import os
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

CONFTEST = """
from tests.support import skips

pytest_plugins = ["tests.support.skips"]
skips.ALLOWED[:] = [skips.Allowed("*listed*", "needs a tape drive")]
"""
TESTS = """
import pytest

@pytest.fixture
def drive():
    pytest.skip("needs a tape drive")

def test_passing(): pass

@pytest.mark.xfail(strict=True)
def test_expected_failure(): raise ValueError

@pytest.mark.skipif(True, reason="needs a tape drive")
def test_marked(): pass

def test_in_a_fixture(drive): pass

def test_importing(): pytest.importorskip("a_missing_module")

def test_listed(drive): pass

def test_listed_for_another_reason(): pytest.skip("is slow")
"""
SKIPS_ALL = "import pytest; pytest.skip('needs a tape drive', allow_module_level=True)"
FILES = {
    "conftest.py": CONFTEST,
    "test_functions.py": TESTS,
    "test_module.py": "import pytest; pytest.importorskip('a_missing_module')",
    "test_listed_module.py": SKIPS_ALL,
    "folder/conftest.py": SKIPS_ALL,
    "folder/test_inside.py": "def test_inside(): pass",
}
UNLISTED = {
    "test_marked",
    "test_in_a_fixture",
    "test_importing",
    "test_listed_for_another_reason",
    "test_module",
    "folder",
}
LISTED = {"test_listed", "test_listed_module", "test_expected_failure"}


def run_suite(folder, ci, *options):
    """The exit code, the names of the tests that failed, and those of the tests that skipped."""
    (folder / "folder").mkdir()
    for name, text in FILES.items():
        (folder / name).write_text(text)
    environment = {k: v for k, v in os.environ.items() if not k.startswith("PYTEST_")} | {
        "CI": ci,
        "PYTHONPATH": str(Path(__file__).resolve().parents[1]),
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
    }
    command = [sys.executable, "-m", "pytest", "--import-mode=importlib", "--junitxml=report.xml"]
    command += ["--continue-on-collection-errors", *options]
    done = subprocess.run(command, cwd=folder, env=environment, check=False)
    cases = list(ElementTree.parse(folder / "report.xml").iter("testcase"))

    def having(*tags):
        return {case.get("name") for case in cases if any(child.tag in tags for child in case)}

    return done.returncode, having("failure", "error"), having("skipped")


@pytest.mark.parametrize("options", [[], ["-p", "xdist.plugin", "-n", "2"]], ids=["alone", "xdist"])
def test_only_listed_skips_pass_in_ci(tmp_path, options):
    assert run_suite(tmp_path, "true", *options) == (1, UNLISTED, LISTED)


def test_every_skip_passes_elsewhere(tmp_path):
    assert run_suite(tmp_path, "") == (0, set(), UNLISTED | LISTED)


def test_the_rule_holds_for_this_suite(pytestconfig):
    assert pytestconfig.pluginmanager.has_plugin("tests.support.skips")
