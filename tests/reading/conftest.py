import itertools

import pytest

from tests.support.handmade import Handmade


@pytest.fixture
def make(tmp_path):
    """Start a `Handmade` table in a new folder."""
    numbers = itertools.count()
    return lambda *args, **options: Handmade(tmp_path / f"t{next(numbers)}", *args, **options)
