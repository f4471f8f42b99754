"""The behaviour that all catalog back ends share."""

import multiprocessing
import pickle
from datetime import datetime, timezone
from decimal import Decimal
from pathlib import Path
from urllib.parse import urlsplit

import pyarrow as pa
import pytest

import floeberg as fb
from tests.support.oracles import assert_same_rows
from tests.support.racing import QUICK_RETRIES, ids, race, rows, unique

SCHEMA = {"id": "long"}


def test_a_namespace_is_created_changed_and_dropped(catalog):
    name = unique("ns")
    assert not catalog.namespace_exists(name)
    catalog.create_namespace(name, {"comment": "판매", "team": "a", "old": "x"})
    assert (name,) in catalog.list_namespaces()
    assert catalog.list_namespaces(name) == []
    assert catalog.list_tables(name) == []
    with pytest.raises(fb.NamespaceAlreadyExistsError, match=name):
        catalog.create_namespace(name)

    summary = catalog.update_namespace_properties(name, {"old", "absent"}, {"team": "b"})
    assert (summary.removed, summary.updated, summary.missing) == (["old"], ["team"], ["absent"])
    properties = catalog.load_namespace_properties(name)
    assert (properties["comment"], properties["team"], "old" in properties) == ("판매", "b", False)

    catalog.drop_namespace(name)
    assert (name,) not in catalog.list_namespaces()


def test_what_is_missing_is_named(backend, catalog, namespace):
    absent = unique("absent")
    for call in (
        catalog.list_tables,
        catalog.list_namespaces,
        catalog.load_namespace_properties,
        catalog.drop_namespace,
        lambda name: catalog.update_namespace_properties(name, updates={"a": "b"}),
        lambda name: catalog.create_table(f"{name}.t", SCHEMA),
    ):
        with pytest.raises(fb.NoSuchNamespaceError, match=absent):
            call(absent)
    calls = {
        "load": catalog.load_table,
        "purge": catalog.purge_table,
        "dropping without a purge": catalog.drop_table,
        "rename": lambda name: catalog.rename_table(name, f"{namespace}.other"),
    }
    for call in (calls[feature] for feature in calls.keys() - backend.lacks):
        with pytest.raises(fb.NoSuchTableError, match=absent):
            call(f"{namespace}.{absent}")
    assert not catalog.table_exists(f"{absent}.t")


@pytest.mark.needs("nested namespaces")
def test_nested_namespaces_work_or_are_refused(backend, catalog, namespace):
    inner = (namespace, "판매 50%+a&b=c")
    if backend.kind in ("hive", "glue"):
        with pytest.raises(fb.InvalidArgumentError, match="no nested namespaces"):
            catalog.create_namespace(inner)
        return
    catalog.create_namespace(inner)
    catalog.create_namespace((*inner, "deep"))
    table = (*inner, "deep", "a b#c?d")
    catalog.write(table, rows(1))
    assert catalog.list_namespaces(namespace) == [inner]
    assert catalog.list_namespaces(inner) == [(*inner, "deep")]
    assert catalog.list_tables((*inner, "deep")) == [table]
    assert ids(catalog.load_table(table)) == [1]


def test_a_table_is_created_once_and_keeps_its_definition(catalog, namespace, name):
    catalog.create_table(
        name,
        {"id": "long not null", "ts": "timestamptz", "tags": "map<string, list<int>>"},
        partition_by=["day(ts)", "bucket(4, id)"],
        sort_by="id desc",
        properties={"owner": "sales"},
    )
    table = catalog.load_table(name)
    assert [field.name for field in table.schema().fields] == ["id", "ts", "tags"]
    assert [field.transform for field in table.spec().fields] == ["day", "bucket[4]"]
    assert [field.direction for field in table.sort_order().fields] == ["desc"]
    assert table.properties["owner"] == "sales"
    assert catalog.list_tables(namespace) == [(namespace, "events")]
    with pytest.raises(fb.TableAlreadyExistsError, match="events"):
        catalog.create_table(name, SCHEMA)
    with pytest.raises(fb.NamespaceNotEmptyError, match=namespace):
        catalog.drop_namespace(namespace)


@pytest.mark.parametrize("version", [1, 2, 3])
def test_the_first_write_makes_namespace_and_table_in_one_commit(backend, catalog, version):
    name = f"{unique('ns')}.events"
    catalog.write(name, rows(1, 2), partition_by="id", properties={"format-version": version})
    table = catalog.load_table(name)
    assert (table.metadata.format_version, len(table.history())) == (version, 1)
    assert len(table.metadata.metadata_log) == ("staging" in backend.lacks)
    table.append(rows(3))
    table.delete("id = 2")
    assert ids(catalog.load_table(name)) == [1, 3]


@pytest.mark.needs("rename")
def test_rename_moves_the_name_and_keeps_the_rows(catalog, namespace, name):
    other = unique("ns")
    catalog.create_namespace(other)
    catalog.write(name, rows(1))
    catalog.write(f"{other}.taken", rows(9))
    with pytest.raises(fb.TableAlreadyExistsError, match="taken"):
        catalog.rename_table(name, f"{other}.taken")
    with pytest.raises(fb.NoSuchNamespaceError, match="absent"):
        catalog.rename_table(name, f"{unique('absent')}.t")

    catalog.rename_table(name, f"{other}.moved").append(rows(2))
    assert catalog.list_tables(namespace) == []
    assert ids(catalog.load_table(f"{other}.moved")) == [1, 2]
    assert ids(catalog.load_table(f"{other}.taken")) == [9]


@pytest.mark.needs("dropping without a purge", "register")
def test_a_dropped_table_keeps_its_files_and_can_be_registered(catalog, namespace, name):
    table = catalog.write(name, rows(1))
    catalog.drop_table(name)
    assert not catalog.table_exists(name)
    with pytest.raises(fb.NoSuchTableError):
        table.append(rows(7))
    catalog.register_table(f"{namespace}.back", table.metadata_location).append(rows(2))
    assert ids(catalog.load_table(f"{namespace}.back")) == [1, 2]
    with pytest.raises(fb.TableAlreadyExistsError):
        catalog.register_table(f"{namespace}.back", table.metadata_location)


@pytest.mark.needs("dropping without a purge")
def test_a_stale_handle_cannot_write_to_a_new_table_of_the_same_name(catalog, name):
    stale = catalog.write(name, rows(1))
    catalog.drop_table(name)
    catalog.write(name, rows(2))
    with pytest.raises(fb.FloebergError):
        stale.append(rows(3))
    assert ids(catalog.load_table(name)) == [2]


@pytest.mark.needs("tags")
def test_every_kind_of_change_reaches_the_catalog(catalog, name):
    table = catalog.write(name, rows(1))
    first = table.current_snapshot().snapshot_id
    with table.update_schema() as schema:
        schema.add_column("note", "string")
    with table.update_spec() as spec:
        spec.add_field("id", "bucket[4]")
    with table.manage_snapshots() as refs:
        refs.create_tag(first, "v1")
    with table.transaction() as change:
        change.set_properties({"team": "a"})
        change.append(pa.table({"id": [2], "note": ["b"]}))
        change.delete("id = 1")

    loaded = catalog.load_table(name)
    assert loaded.scan().to_arrow().to_pylist() == [{"id": 2, "note": "b"}]
    assert loaded.scan(ref="v1").to_arrow()["id"].to_pylist() == [1]
    assert (loaded.properties["team"], len(loaded.spec().fields)) == ("a", 1)
    assert loaded.metadata_location == table.metadata_location


def test_a_table_can_go_back_to_an_earlier_schema_spec_and_sort_order(catalog, name):
    table = catalog.create_table(name, SCHEMA)
    first = (table.schema(), table.spec(), table.sort_order())
    table.update_schema().add_column("n", "int").commit()
    table.update_spec().add_identity("id").commit()
    table.update_sort_order().asc("id").commit()
    table.update_schema().delete_column("n").commit()
    table.update_spec().remove_field("id").commit()
    table.update_sort_order().commit()
    table = catalog.load_table(name)
    assert (table.schema(), table.spec(), table.sort_order()) == first


def test_racing_appends_all_land_once(backend, catalog, name):
    catalog.create_table(name, SCHEMA, properties=QUICK_RETRIES)
    tables = [backend.open().load_table(name) for _ in range(4)]
    race(lambda writer: [tables[writer].append(rows(writer * 4 + n)) for n in range(4)], 4)
    table = catalog.load_table(name)
    assert ids(table) == list(range(16))
    assert len(table.history()) == (1 if "history" in backend.lacks else 16)


def test_racing_first_writes_make_one_table(backend, catalog):
    name = f"{unique('ns')}.events"
    catalogs = [backend.open() for _ in range(4)]
    race(lambda writer: catalogs[writer].write(name, rows(writer), properties=QUICK_RETRIES), 4)
    assert ids(catalog.load_table(name)) == [0, 1, 2, 3]


def test_a_true_conflict_commits_nothing_and_leaves_no_file(catalog, name):
    first = catalog.write(name, rows(1, 2, 3))
    second = catalog.load_table(name)
    folder = Path(urlsplit(first.location()).path)
    change = second.transaction()
    change.delete("id = 2")
    written = set(folder.rglob("*.parquet"))
    first.delete("id = 1")
    ours = {Path(task.file.file_path).name for task in first.scan().plan_files()}
    with pytest.raises(fb.CommitConflictError):
        change.commit_transaction()
    assert ids(catalog.load_table(name)) == [2, 3]
    assert len(set(folder.rglob("*.parquet"))) == len(written) - 1 + len(ours)


def test_a_forked_child_can_use_its_parents_catalog(catalog, name):
    table = catalog.write(name, rows(1))
    child = multiprocessing.get_context("fork").Process(target=table.append, args=[rows(2)])
    child.start()
    child.join(60)
    child.kill()
    assert child.exitcode == 0
    table.append(rows(3))
    assert ids(catalog.load_table(name)) == [1, 2, 3]


def test_a_table_and_its_catalog_work_after_pickling(catalog, name):
    table = catalog.write(name, rows(1))
    copy, catalog_copy = pickle.loads(pickle.dumps((table, catalog)))
    table.append(rows(2))
    assert (ids(copy), copy.catalog) == ([1], catalog_copy)
    copy.append(rows(3))
    assert ids(catalog_copy.load_table(name)) == [1, 2, 3]


@pytest.mark.needs("two snapshots in one commit")
def test_a_transaction_creates_a_table_with_its_changes(backend, catalog, name):
    with catalog.create_table_transaction(name, SCHEMA) as change:
        change.update_schema().add_column("note", "string").commit()
        change.update_spec().add_identity("id").commit()
        change.append(rows(1))
        change.append({"id": [2], "note": ["b"]})
        assert catalog.table_exists(name) == ("staging" in backend.lacks)
    table = catalog.load_table(name)
    assert (ids(table), table.scan("note = 'b'").count(), len(table.spec().fields)) == (
        [1, 2],
        1,
        1,
    )
    with pytest.raises(fb.TableAlreadyExistsError):
        catalog.create_table_transaction(name, SCHEMA)


@pytest.mark.needs("register", "register over a table")
def test_a_table_is_registered_over_another(catalog, name):
    table = catalog.write(name, rows(1))
    earlier = table.metadata_location
    table.append(rows(2))
    catalog.register_table(name, earlier, overwrite=True).append(rows(3))
    assert ids(catalog.load_table(name)) == [1, 3]


@pytest.mark.needs("deleting files")
def test_snapshots_expire_and_a_table_is_purged(backend, catalog, name):
    table = catalog.write(name, rows(1))
    table.append(rows(2))
    table.overwrite(rows(3))
    folder = Path(urlsplit(table.location()).path)
    assert len(table.maintenance.expire_snapshots(retain_last=1).expired_snapshots) == 2
    files = [*folder.rglob("*.parquet")]
    assert len(files) == 1
    assert any(path.endswith(files[0].name) for path in catalog.purge_table(name).paths)
    assert not catalog.table_exists(name)
    assert files[0].exists() == ("purging at once" in backend.lacks)


def test_an_idempotency_key_outlives_later_commits(catalog, name):
    table = catalog.write(name, rows(1), idempotency_key="first")
    table.append(rows(2))
    table.append(rows(3), idempotency_key="third")
    catalog.write(name, rows(1), idempotency_key="first")
    assert ids(catalog.load_table(name)) == [1, 2, 3]


def test_the_catalog_gives_new_tables_defaults_and_overrides(backend, name):
    settings = {"table-default.a": "default", "table-default.b": "default", "table-override.c": "3"}
    catalog = backend.open(**settings, **{"table-default.format-version": "1"})
    given = {"b": "given", "c": "given"}
    for _ in range(2):
        catalog.write(name, rows(1), properties=given)
    catalog.create_table(f"{name}_2", SCHEMA, properties=given)
    catalog.execute(f"CREATE TABLE {name}_3 (id bigint) TBLPROPERTIES ('b'='given', 'c'='given')")
    for table in map(catalog.load_table, (name, f"{name}_2", f"{name}_3")):
        assert [table.properties[key] for key in "abc"] == ["default", "given", "3"]
        assert table.format_version == 1


def sales(*numbers):
    return pa.table(
        {
            "id": pa.array(numbers, pa.int64()),
            "ts": [datetime(2024, 3, number, tzinfo=timezone.utc) for number in numbers],
            "price": pa.array([Decimal(number) / 4 for number in numbers], pa.decimal128(9, 2)),
            "shop": [{"city": "서울", "floors": [number]} for number in numbers],
        }
    )


def test_pyiceberg_reads_and_appends_to_our_table(backend, catalog, namespace, name):
    ours = catalog.write(name, sales(1, 2), partition_by="day(ts)")
    peer = backend.pyiceberg()
    assert peer.list_tables(namespace) == [(namespace, "events")]
    theirs = ours.to_pyiceberg()
    assert_same_rows(theirs.scan().to_arrow(), sales(1, 2))
    theirs.append(sales(3))
    ours.append(sales(4))
    assert_same_rows(ours.scan().to_arrow(), sales(1, 2, 3, 4))
    assert ids(peer.load_table(name)) == [1, 2, 3, 4]


def test_we_read_and_append_to_a_table_of_pyiceberg(backend, catalog):
    peer, namespace = backend.pyiceberg(), unique("ns")
    peer.create_namespace(namespace)
    # PyIceberg does not choose a location where the catalog needs one.
    parent = backend.kind == "glue-rest" and peer.load_namespace_properties(namespace)["location"]
    location = f"{parent}/theirs" if parent else None
    peer.create_table(f"{namespace}.theirs", sales(1).schema, location).append(sales(1, 2))
    assert catalog.list_tables(namespace) == [(namespace, "theirs")]
    ours = catalog.load_table(f"{namespace}.theirs")
    assert_same_rows(ours.scan().to_arrow(), sales(1, 2))
    ours.append(sales(3))
    assert_same_rows(peer.load_table(f"{namespace}.theirs").scan().to_arrow(), sales(1, 2, 3))


@pytest.mark.servers
@pytest.mark.parametrize("kind", ["rest", "hive"])
def test_spark_takes_turns_with_us(spark, backend, catalog, namespace, name):
    peer = unique("peer")
    spark.add_catalog(peer, type=backend.kind, uri=backend.properties["uri"])
    spark.sql(f"CREATE TABLE {peer}.{namespace}.theirs USING iceberg AS SELECT 1L AS id")
    catalog.write(name, rows(1))
    for table in (name, f"{namespace}.theirs"):
        catalog.load_table(table).append(rows(2))
        spark.sql(f"INSERT INTO {peer}.{table} VALUES (3)")
        catalog.load_table(table).append(rows(4))
        assert ids(catalog.load_table(table)) == [1, 2, 3, 4]
        assert spark.query(f"SELECT id FROM {peer}.{table} ORDER BY id") == rows(1, 2, 3, 4)
