"""What every catalog does with views."""

import json
import shutil
import sqlite3
from contextlib import closing
from datetime import timedelta
from pathlib import Path

import pytest

import floeberg as fb
from floeberg.commit.views import set_view_properties
from floeberg.errors import NoSuchViewError, ViewAlreadyExistsError
from tests.servers.proxy import HttpProxy, edit_json, hang_up, lose_reply
from tests.support.racing import race, rows, unique

ONLY_SQLITE = pytest.mark.parametrize("kind", ["sqlite"])
ONLY_REST = pytest.mark.parametrize("kind", [pytest.param("rest", marks=pytest.mark.servers)])
BIG = "SELECT id FROM events WHERE id > 1"
pytestmark = pytest.mark.needs("views")


@pytest.fixture
def view(backend, catalog, namespace, name):
    """The name of a view of the table `name`."""
    catalog.write(name, rows(1, 2, 3))
    if "views" not in backend.lacks:
        catalog.create_view(f"{namespace}.big", BIG, properties={"comment": "large ids"})
    return f"{namespace}.big"


def read(catalog, view):
    return catalog.sql(f"SELECT * FROM {view} ORDER BY ALL").to_pydict()


def test_a_view_is_created_listed_renamed_and_dropped(backend, namespace, name, view):
    catalog, other = backend.open(), unique("ns")
    loaded = catalog.load_view(view)
    assert (loaded.name(), loaded.sql_for("DuckDB").sql) == ((namespace, "big"), BIG)
    assert (str(loaded.schema()), loaded.properties["comment"]) == ("id: long", "large ids")
    assert catalog.list_views(namespace) == [(namespace, "big")]
    assert catalog.list_tables(namespace) == [(namespace, "events")]
    with pytest.raises(fb.NoSuchNamespaceError):
        catalog.rename_view(view, f"{other}.moved")
    catalog.create_namespace(other)
    assert catalog.rename_view(view, f"{other}.moved").uuid() == loaded.uuid()
    assert (catalog.view_exists(view), catalog.view_exists(f"{other}.moved")) == (False, True)
    assert read(catalog, f"{other}.moved") == {"id": [2, 3]}
    with pytest.raises(fb.NamespaceNotEmptyError):
        catalog.drop_namespace(other)
    catalog.drop_view(f"{other}.moved")
    catalog.drop_namespace(other)
    for refused in (
        lambda: catalog.list_views(other),
        lambda: catalog.create_view(f"{other}.v", "SELECT 1 AS one"),
    ):
        with pytest.raises(fb.NoSuchNamespaceError):
            refused()


def test_tables_and_views_share_their_names(catalog, name, view):
    catalog.load_view(view)
    assert (catalog.table_exists(view), catalog.view_exists(name)) == (False, False)
    with pytest.raises(fb.CatalogError):
        catalog.write(view, rows(1))
    location = catalog.load_table(name).metadata_location
    refusals = {
        fb.NoSuchTableError: [
            lambda: catalog.load_table(view),
            lambda: catalog.drop_table(view),
            lambda: catalog.purge_table(view),
            lambda: catalog.rename_table(view, f"{view}_2"),
        ],
        NoSuchViewError: [
            lambda: catalog.load_view(name),
            lambda: catalog.drop_view(name),
            lambda: catalog.rename_view(name, f"{name}_2"),
        ],
        ViewAlreadyExistsError: [
            lambda: catalog.create_view(view, BIG),
            lambda: catalog.create_table(view, {"id": "long"}),
            lambda: catalog.create_table_if_not_exists(view, {"id": "long"}),
            lambda: catalog.register_table(view, location),
            lambda: catalog.rename_table(name, view),
        ],
        fb.TableAlreadyExistsError: [
            lambda: catalog.create_view(name, "SELECT 1 AS one"),
            lambda: catalog.create_view(name, "SELECT 1 AS one", replace=True),
            lambda: catalog.rename_view(view, name),
        ],
    }
    for error, calls in refusals.items():
        for call in calls:
            with pytest.raises(fb.CatalogError) as caught:
                call()
            assert caught.type is error
    assert read(catalog, view) == {"id": [2, 3]}


def test_replacing_keeps_the_history_and_the_properties(catalog, view):
    first = catalog.load_view(view)
    wider = "SELECT id, id > 2 AS is_last FROM events"
    second = catalog.create_view(view, wider, replace=True, properties={"team": "a"})
    assert read(catalog, view) == {"id": [1, 2, 3], "is_last": [False, False, True]}
    assert (second.uuid(), second.versions[0]) == (first.uuid(), first.current_version())
    assert second.properties.items() >= {"comment": "large ids", "team": "a"}.items()
    again = catalog.create_view(view, wider, replace=True)
    assert again.metadata_location == second.metadata_location
    catalog.create_view(view, f"{wider} WHERE id = 1", replace=True)
    back = catalog.create_view(view, wider, replace=True)
    assert [entry.version_id for entry in back.history()] == [1, 2, 3, 2]
    changed = set_view_properties(catalog._backend, back.name(), {"team": "b"}, ["comment"])
    assert changed.metadata == catalog.load_view(view).metadata
    assert (changed.metadata.properties["team"], "comment" in changed.metadata.properties) == (
        "b",
        0,
    )


def test_racing_replacements_all_become_versions(backend, catalog, namespace):
    catalogs, view = [backend.open() for _ in range(3)], f"{namespace}.v"
    race(lambda n: catalogs[n].create_view(view, f"SELECT {n} AS n", replace=True), 3)
    texts = {version.queries()["duckdb"] for version in catalog.load_view(view).versions}
    assert texts == {f"SELECT {n} AS n" for n in range(3)}


@ONLY_SQLITE
def test_the_namespace_and_the_column_names_can_be_chosen(catalog, namespace, view):
    catalog.create_namespace("reports")
    query = "WITH v AS (SELECT id FROM big) SELECT id, id FROM v; "
    catalog.create_view("reports.v", query, namespace=namespace, columns=["a", "b"])
    assert read(catalog, "reports.v") == {"a": [2, 3], "b": [2, 3]}
    catalog.create_view("reports.v", "WITH v AS (SELECT 1 AS a) SELECT a FROM v", replace=True)
    assert read(catalog, "reports.v") == {"a": [1]}


@ONLY_SQLITE
@pytest.mark.parametrize(
    ("query", "options", "error", "message"),
    [
        ("SELECT * FROM missing", {}, fb.NoSuchTableError, "missing"),
        ("SELECT nothing FROM events", {}, fb.QueryError, "nothing"),
        ("DELETE FROM events", {}, fb.QueryError, None),
        ("SELECT 1; SELECT 2", {}, fb.QueryError, "single SELECT"),
        ("", {}, fb.QueryError, None),
        ("SELECT ?", {}, fb.QueryError, "parameters"),
        ("SELECT * FROM big", {}, fb.QueryError, "cannot read itself"),
        ("SELECT * FROM BIG", {}, fb.QueryError, "cannot read itself"),
        ("SELECT * FROM above", {}, fb.QueryError, "cannot read itself"),
        ("SELECT id, id FROM events", {}, fb.SchemaError, "'id'"),
        ("SELECT INTERVAL 1 DAY AS span", {}, fb.SchemaError, "span"),
        ("SELECT hash(id) % 2 = 0 AS h FROM events", {}, fb.InvalidArgumentError, "'spark'"),
        (None, {}, fb.InvalidArgumentError, "SQL text"),
        (BIG, {"columns": ["a", "b"]}, fb.InvalidArgumentError, "1 names"),
        (BIG, {"columns": "a"}, fb.InvalidArgumentError, "1 names"),
        (BIG, {"properties": {"version.history.num-entries": 0}}, fb.InvalidArgumentError, "1 or"),
    ],
)
def test_a_bad_replacement_changes_nothing(
    catalog, namespace, view, query, options, error, message
):
    catalog.create_view(f"{namespace}.above", "SELECT * FROM big")
    before = catalog.load_view(view).metadata_location
    with pytest.raises(error, match=message):
        catalog.create_view(view, query, replace=True, **options)
    assert catalog.load_view(view).metadata_location == before


@ONLY_SQLITE
@pytest.mark.filterwarnings("ignore:files less than an hour old")
@pytest.mark.parametrize("folder", ["", "/data/v", "/metadata"])
def test_a_tables_maintenance_never_deletes_a_views_files(catalog, namespace, name, folder):
    table = catalog.write(name, rows(1))
    view = catalog.create_view(f"{namespace}.v", BIG, location=table.metadata.location + folder)
    with pytest.raises(fb.InvalidArgumentError, match="No file was deleted"):
        table.maintenance.remove_orphans(older_than=timedelta(0))
    with pytest.raises(fb.InvalidArgumentError, match="No file was deleted"):
        catalog.purge_table(name)
    assert catalog.load_view(view.name()).metadata == view.metadata


@pytest.mark.parametrize("kind", ["sqlite", "sqlalchemy"])
def test_the_layout_without_types_gets_views_only_on_request(backend, namespace, tmp_path):
    with closing(sqlite3.connect(tmp_path / "catalog.db")) as database:
        database.execute("ALTER TABLE iceberg_tables DROP COLUMN iceberg_type")
    catalog = backend.open()
    catalog.write(f"{namespace}.events", rows(2))
    assert (catalog.list_views(namespace), catalog.view_exists(f"{namespace}.events")) == ([], 0)
    with pytest.raises(fb.UnsupportedError, match="schema-version to V1"):
        catalog.create_view(f"{namespace}.big", BIG)
    first, second = (backend.open(**{"jdbc.schema-version": "V1"}) for _ in range(2))
    assert second.list_views(namespace) == []
    first.create_view(f"{namespace}.big", BIG)
    second.create_view(f"{namespace}.other", BIG)
    assert read(second, f"{namespace}.big") == {"id": [2]}
    assert first.list_tables(namespace) == [(namespace, "events")]


def test_a_moved_warehouse_reads_its_views_and_does_not_change_them(tmp_path):
    catalog = fb.load_catalog(warehouse=tmp_path / "old")
    catalog.write("db.events", rows(1, 2))
    catalog.create_view("db.big", BIG)
    moved = fb.load_catalog(warehouse=shutil.move(tmp_path / "old", tmp_path / "new"))
    assert read(moved, "db.big") == {"id": [2]}
    with pytest.raises(fb.UnsupportedError, match="read-only"):
        moved.create_view("db.big", "SELECT 1 AS id", replace=True)
    moved.drop_view("db.big")
    moved.create_view("db.big", "SELECT 1 AS id")
    assert not (tmp_path / "old").exists()


@ONLY_SQLITE
def test_a_damaged_file_is_named(catalog, view):
    file = Path(catalog.load_view(view).metadata_location.removeprefix("file://"))
    file.write_text(json.dumps(json.loads(file.read_text()) | {"current-version-id": 9}))
    with pytest.raises(fb.CorruptFileError, match=f"{file.name} .* current version, 9"):
        catalog.load_view(view)


@ONLY_REST
def test_pyiceberg_reads_the_view(backend, catalog, view):
    theirs, ours = backend.pyiceberg().load_view(view), catalog.load_view(view)
    assert (theirs.uuid(), theirs.sql_for("duckdb").sql) == (ours.uuid(), BIG)


@ONLY_REST
@pytest.mark.parametrize("exists", [False, True])
def test_a_change_without_an_answer_is_looked_for(backend, catalog, rest_uri, view, exists):
    view, post = view if exists else f"{view}_2", "POST .*/views"
    with HttpProxy(rest_uri) as proxy:
        behind = backend.open(uri=proxy.url)
        proxy.on(post, hang_up)
        with pytest.raises(fb.CommitStateUnknownError):
            behind.create_view(view, "SELECT 7 AS n", replace=exists)
        proxy.on(post, lose_reply)
        behind.create_view(view, "SELECT 8 AS n", replace=exists)
    assert read(catalog, view) == {"n": [8]}


@ONLY_REST
def test_a_server_that_lists_no_endpoints_has_views_only_if_told(
    backend, rest_uri, namespace, view
):
    with HttpProxy(rest_uri) as proxy:
        proxy.on("GET .*/config", edit_json(lambda config: config.pop("endpoints")), 2)
        catalog = backend.open(uri=proxy.url)
        assert (catalog.list_views(namespace), catalog.view_exists(view)) == ([], False)
        with pytest.raises(fb.UnsupportedError, match="view-endpoints-supported"):
            catalog.create_view(f"{view}_2", BIG)
        assert backend.open(uri=proxy.url, **{"view-endpoints-supported": True}).view_exists(view)
