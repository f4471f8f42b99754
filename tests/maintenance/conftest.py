import pytest

from tests.support.maintenance import grown


@pytest.fixture
def table(catalog):
    """Ids 0 to 3, each in a file and a snapshot of its own."""
    return grown(catalog, 4)
