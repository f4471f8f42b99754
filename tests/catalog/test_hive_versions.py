"""The tests of test_hive.py on Hive 3 and 4, and what only those versions do.

This is a module of its own so that `make test-newest` and `make test-floors` start one metastore.
"""

from pathlib import Path

import pytest

import floeberg as fb
from tests.catalog.test_hive import *  # noqa: F403
from tests.support.racing import ids, rows, unique


@pytest.fixture(params=["hive3", "hive4"])
def kind(request):
    return request.param


def test_a_warehouse_of_ones_own_is_used(backend, tmp_path):
    catalog, name = backend.open(warehouse=str(tmp_path)), f"{unique('ns')}.events"
    catalog.write(name, rows(1)).append(rows(2))
    assert (ids(catalog.load_table(name)), len(list(tmp_path.rglob("*.parquet")))) == ([1, 2], 2)


@pytest.mark.parametrize("kind", ["hive4"])
def test_tables_stay_out_of_the_managed_warehouse(catalog, namespace, name):
    external = catalog.write(name, rows(1)).metadata.location
    assert external.endswith(f"/external/{namespace}.db/events")
    managed = external.replace("/external/", "/managed/")
    with pytest.raises(fb.CatalogError, match="within managed warehouse") as caught:
        catalog.create_table(f"{namespace}.misplaced", {"id": "long"}, location=managed)
    assert not isinstance(caught.value, fb.CommitStateUnknownError)
    assert list(Path(managed.removeprefix("file:")).rglob("*.json")) == []
