import itertools

import pytest

from tests.tables.helpers import pairs


@pytest.fixture
def create(catalog):
    """Makes empty tables, each under a new name."""
    catalog.create_namespace_if_not_exists("db")
    numbers = itertools.count()
    return lambda schema, **more: catalog.create_table(f"db.t{next(numbers)}", schema, **more)


@pytest.fixture
def table(catalog):
    """Ids 1 to 3 in one file, all with the value "old"."""
    return catalog.write("db.t", pairs(1, 2, 3))


@pytest.fixture
def rival(catalog, table):
    """Another writer's view of `table`."""
    return catalog.load_table("db.t")
