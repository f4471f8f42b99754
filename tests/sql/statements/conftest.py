import pytest


class Database:
    """Runs statements in the namespace `db`."""

    def __init__(self, catalog):
        self.catalog = catalog

    def __call__(self, statements, parameters=None, **options):
        """The last result's rows, as tuples."""
        result = self.catalog.execute(statements, parameters, namespace="db", **options)
        return [tuple(row.values()) for row in result.to_pylist()]

    def rows(self, name="t"):
        return self(f"FROM {name} ORDER BY ALL")

    def table(self, name="t"):
        return self.catalog.load_table(("db", name))


@pytest.fixture
def db(catalog):
    catalog.create_namespace_if_not_exists("db")
    return Database(catalog)


@pytest.fixture
def t(db):
    """A table with two rows in one snapshot."""
    db("CREATE TABLE t AS FROM (VALUES (1, 'a'), (2, 'b')) AS new(id, v)")
    return db.table()


@pytest.fixture
def meanwhile(monkeypatch, catalog, warehouse):
    """Makes another writer run a script just before the catalog's next commit."""
    import floeberg as fb
    from tests.support.commits import intercept

    def arrange(script):
        waiting = [script]

        def second(send):
            if waiting:
                with fb.load_catalog(warehouse=warehouse) as rival:
                    rival.execute(waiting.pop(), namespace="db")
            return send()

        intercept(monkeypatch, catalog, second)

    return arrange
