import pytest

from tests.sql.statements.random_scripts import compare


@pytest.mark.parametrize("seed", range(6))
def test_random_statements_agree_with_duckdb(catalog, seed):
    """The six seeds have each write mode in each format version."""
    compare(catalog, seed, steps=8).close()
    assert catalog.load_table("db.t").maintenance.verify(deep=True).ok
