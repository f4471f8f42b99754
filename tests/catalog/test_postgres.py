import pytest
import sqlalchemy as sa

import floeberg as fb
from tests.servers.postgres import PASSWORD
from tests.servers.proxy import TcpProxy
from tests.support.racing import QUICK_RETRIES, ids, race, rows, unique

pytestmark = pytest.mark.servers


@pytest.fixture
def kind():
    return "postgres"


def execute(uri, statement):
    url = sa.make_url(uri).set(drivername="postgresql+psycopg")
    engine = sa.create_engine(url, isolation_level="AUTOCOMMIT", poolclass=sa.NullPool)
    with engine.connect() as connection:
        result = connection.execute(sa.text(statement))
        return result.all() if result.returns_rows else None


@pytest.fixture
def empty_database(postgres_uri):
    name = unique("db")
    execute(postgres_uri, f"CREATE DATABASE {name}")
    return f"{postgres_uri.rpartition('/')[0]}/{name}"


def test_racing_clients_create_the_catalogs_tables(backend, empty_database):
    catalogs = [backend.open(uri=empty_database) for _ in range(4)]
    race(lambda n: catalogs[n].write("a.b", rows(n), properties=QUICK_RETRIES), 4)
    assert ids(catalogs[0].load_table("a.b")) == [0, 1, 2, 3]


def test_the_layout_without_types_is_used_as_it_is(backend, empty_database):
    backend.open(uri=empty_database).create_namespace("a")
    execute(empty_database, "ALTER TABLE iceberg_tables DROP COLUMN iceberg_type")
    catalog = backend.open(uri=empty_database)
    catalog.write("a.b", rows(1)).append(rows(2))
    assert ids(catalog.rename_table("a.b", "a.c")) == [1, 2]
    assert catalog.list_tables("a") == [("a", "c")]
    [row] = execute(empty_database, "SELECT * FROM iceberg_tables")
    assert (row[:3], len(row)) == (("tests", "a", "c"), 5)


def test_the_layout_with_types_hides_views(catalog, postgres_uri, namespace, name):
    catalog.write(name, rows(1))
    view = f"('tests', '{namespace}', 'view', '/v.json', NULL, 'VIEW')"
    execute(postgres_uri, f"INSERT INTO iceberg_tables VALUES {view}")
    assert catalog.list_tables(namespace) == [(namespace, "events")]
    with pytest.raises(fb.NoSuchTableError):
        catalog.drop_table(f"{namespace}.view")


@pytest.fixture
def behind_proxy(backend, catalog, postgres_uri, name):
    catalog.write(name, rows(1), properties=QUICK_RETRIES)
    url = sa.make_url(postgres_uri)
    with TcpProxy(url.port) as proxy:
        uri = url.set(port=proxy.port).render_as_string(hide_password=False)
        yield proxy, backend.open(uri=uri).load_table(name)


def test_a_commit_whose_reply_is_lost_lands_once(catalog, behind_proxy, name):
    proxy, table = behind_proxy
    proxy.lose("reply", b"COMMIT")
    table.append(rows(2))
    assert (ids(catalog.load_table(name)), proxy.pending) == ([1, 2], 0)


def test_a_commit_in_doubt_says_so(catalog, behind_proxy, name):
    proxy, table = behind_proxy
    proxy.lose("request", b"COMMIT")
    with pytest.raises(fb.CommitStateUnknownError):
        table.append(rows(2))
    table.append(rows(3))
    assert ids(catalog.load_table(name)) == [1, 3]


def test_a_wrong_password_is_reported_and_not_shown(backend, postgres_uri):
    with pytest.raises(fb.CatalogError, match="password authentication failed") as caught:
        backend.open(uri=postgres_uri.replace(PASSWORD, "hunter2")).list_namespaces()
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize("scheme", ["postgres", "postgresql+psycopg2", "postgresql+psycopg"])
def test_any_usual_scheme_takes_the_driver_that_is_installed(backend, namespace, scheme):
    uri = backend.properties["uri"].replace("postgresql", scheme, 1)
    assert backend.open(uri=uri).namespace_exists(namespace)
