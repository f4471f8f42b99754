import pytest

from tests.maintenance.helpers import grown
from tests.tables.conftest import create  # noqa: F401


@pytest.fixture
def table(catalog):
    """Ids 0 to 3, each in a file and a snapshot of its own."""
    return grown(catalog, 4)
