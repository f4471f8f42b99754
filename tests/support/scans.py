"""Ways to ask a table what a scan selects, checking on the way that its answers agree."""

import contextlib
import os

import pytest


def selected(table, where=None, column="id", **options):
    """The sorted values of one column. `count()` and `limit` must agree with them."""

    def scan(**more):
        return table.scan(*([] if where is None else [where]), **options, **more)

    values = scan(selected_fields=[column]).to_arrow().column(0).to_pylist()
    assert scan().count() == len(values), "count() differs from the rows"
    assert scan().to_arrow().num_rows == len(values), "the columns selected change the rows"
    if len(values) > 1:
        assert scan(limit=len(values) - 1).to_arrow().num_rows == len(values) - 1
    return sorted(values, key=lambda value: (value is None, value))


def planned(table, where=None, **options):
    """The paths of the data files that a scan would open."""
    scan = table.scan(*([] if where is None else [where]), **options)
    return {task.file.file_path for task in scan.plan_files()}


@contextlib.contextmanager
def raises_naming(error, path):
    with pytest.raises(error) as raised:
        yield raised
    assert os.path.basename(path) in str(raised.value)
