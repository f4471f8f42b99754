"""Runs each task of PyIceberg's API guide with both libraries, and compares the results."""

import re
from contextlib import nullcontext
from pathlib import Path

import pyiceberg.catalog
import pyiceberg.table
import pytest
from pyiceberg.utils.config import Config

import floeberg as fb
from tests.pyiceberg_scripts.tasks import ON_REST, TASKS, Script
from tests.servers.served import served_process

ON_PURPOSE = {
    "overwrite_by_a_filter": "delete.* append",
    "query_with_bodo": r"read_iceberg_table\(table.to_pyiceberg\(\)\)",
    "query_with_datafusion": r"from_arrow\(table.scan\(\)",
}
"""The tasks that need a change, each with the spelling that its error must give."""
ON_RAY = "query_with_ray"
LIBRARIES = {
    "theirs": (pyiceberg.catalog.load_catalog, pyiceberg.table.StaticTable),
    "ours": (fb.load_catalog, fb.StaticTable),
}


def run(task, library, parent, monkeypatch):
    (folder := parent / library).mkdir()
    settings = {"uri": f"sqlite:///{folder}/catalog.db", "warehouse": f"file://{folder}"}
    monkeypatch.setenv("PYICEBERG_HOME", str(folder))
    load_catalog, static_table = LIBRARIES[library]

    def load(*arguments, **more):
        # PyIceberg reads its configuration once, when it is imported.
        monkeypatch.setattr(pyiceberg.catalog, "_ENV_CONFIG", Config())
        return load_catalog(*arguments, **more)

    with served_process(folder) if task in ON_REST else nullcontext() as server:
        settings = {"uri": server.uri} if server else settings
        return TASKS[task](Script(load, static_table, settings, folder))


def compare(task, folder, monkeypatch):
    theirs, ours = (run(task, library, folder, monkeypatch) for library in LIBRARIES)
    assert theirs == ours
    assert theirs is not None


@pytest.mark.parametrize(
    "task",
    [
        pytest.param(task, marks=[pytest.mark.servers] * (task in ON_REST))
        for task in TASKS
        if task not in (*ON_PURPOSE, ON_RAY)
    ],
)
def test_both_libraries_give_the_same_result(task, tmp_path, monkeypatch):
    compare(task, tmp_path, monkeypatch)


@pytest.mark.parametrize("task", ON_PURPOSE)
def test_a_task_that_differs_on_purpose_gives_our_spelling(task, tmp_path, monkeypatch):
    with pytest.raises((fb.FloebergError, AttributeError), match=ON_PURPOSE[task]):
        run(task, "ours", tmp_path, monkeypatch)


def test_the_manual_states_the_share():
    manual = " ".join((Path(__file__).parents[2] / "docs/pyiceberg.md").read_text().split())
    same = len(TASKS) - len(ON_PURPOSE)
    stated = re.search(r"(\d+) of the (\d+) tasks \((\d+)%\)", manual).groups()
    assert [*map(int, stated)] == [same, len(TASKS), 100 * same // len(TASKS)]
