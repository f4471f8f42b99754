import gzip
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pyarrow as pa
import pytest

import floeberg as fb
from tests.support.tables import assert_tidy, files_under, ids_of, pairs

SCHEMA = {"id": "long", "v": "string"}


def test_namespaces_nest_and_hold_properties(catalog):
    catalog.create_namespace("a.b", {"owner": "ops", "days": 3})
    catalog.create_namespace("A_")
    catalog.create_namespace("a%")
    assert catalog.list_namespaces() == [("A_",), ("a",), ("a%",)]
    assert catalog.list_namespaces("a") == [("a", "b")]
    assert not catalog.namespace_exists("A")
    summary = catalog.update_namespace_properties("a.b", {"owner", "no"}, {"days": 4})
    assert (summary.removed, summary.updated, summary.missing) == (["owner"], ["days"], ["no"])
    assert catalog.load_namespace_properties(("a", "b")) == {"days": "4"}
    with pytest.raises(fb.NamespaceAlreadyExistsError):
        catalog.create_namespace("a.b")
    with pytest.raises(fb.NamespaceNotEmptyError, match=r"a\.b"):
        catalog.drop_namespace("a")
    catalog.drop_namespace("a.b")
    with pytest.raises(fb.NoSuchNamespaceError):
        catalog.list_tables("a.b")


def test_a_table_is_renamed_dropped_and_registered(catalog, table):
    with pytest.raises(fb.TableAlreadyExistsError):
        catalog.create_table("db.t", SCHEMA)
    with pytest.raises(fb.NoSuchNamespaceError):
        catalog.create_table("nowhere.t", SCHEMA)
    with pytest.raises(fb.NamespaceNotEmptyError):
        catalog.drop_namespace("db")
    assert catalog.rename_table("db.t", "db.u").name() == ("db", "u")
    assert catalog.list_tables("db") == [("db", "u")]
    catalog.drop_table("db.u")
    with pytest.raises(fb.NoSuchTableError, match=r"db\.u"):
        catalog.load_table("db.u")
    again = catalog.register_table("db.back", table.metadata_location)
    again.append(pairs(4))
    assert ids_of(catalog.create_table_if_not_exists("db.back", SCHEMA)) == [1, 2, 3, 4]


def test_a_new_table_never_shares_a_folder(catalog, table):
    renamed = catalog.rename_table("db.t", "db.old")
    new = catalog.write("db.t", pairs(9))
    assert not Path(new.location()).is_relative_to(renamed.location())
    assert_tidy(renamed)
    assert_tidy(new)


def test_a_table_object_does_not_follow_its_name_to_another_table(catalog, table):
    catalog.drop_table("db.t")
    new = catalog.write("db.t", pairs(9))
    for act in (table.refresh, lambda: table.append(pairs(4))):
        with pytest.raises(fb.NoSuchTableError, match="another table"):
            act()
    assert ids_of(new.refresh()) == [9]


@pytest.mark.parametrize("name", ["../../up", "a/b", "it's; DROP TABLE x--", "판매 #1?", "é" * 255])
def test_names_stay_text(catalog, warehouse, name):
    namespace = name.replace(".", "")
    table = catalog.write((namespace, name), pairs(1))
    assert Path(table.location()).resolve().parent.parent == warehouse
    assert catalog.list_tables((namespace,)) == [(namespace, name)]
    assert ids_of(catalog.load_table((namespace, name))) == [1]


@pytest.mark.parametrize("name", ["t", "db..t", "db.a\0", ("a.b", "t"), "db." + "x" * 256, 3])
def test_unusable_names_are_refused(catalog, warehouse, name):
    with pytest.raises(fb.InvalidArgumentError):
        catalog.write(name, pairs(1))
    assert not files_under(warehouse)


def test_reading_creates_no_warehouse(tmp_path):
    catalog = fb.load_catalog(warehouse=tmp_path / "typo")
    assert catalog.list_namespaces() == []
    assert not catalog.table_exists("db.t")
    assert not (tmp_path / "typo").exists()


def test_a_bare_warehouse_reads_no_configuration(tmp_path, monkeypatch):
    monkeypatch.setenv("FLOEBERG_CATALOG__DEFAULT__URI", f"sqlite:///{tmp_path}/production.db")
    monkeypatch.chdir(tmp_path)
    catalog = fb.load_catalog(warehouse="my lake?")
    monkeypatch.chdir("/")
    catalog.write("db.t", pairs(1))
    assert [path.name for path in tmp_path.iterdir()] == ["my lake?"]
    assert (tmp_path / "my lake?" / "catalog.db").exists()


def test_the_older_layout_is_used_as_it_is(warehouse):
    fb.load_catalog(warehouse=warehouse).create_namespace("db")
    with closing(sqlite3.connect(warehouse / "catalog.db")) as database:
        database.execute("ALTER TABLE iceberg_tables DROP COLUMN iceberg_type")
        catalog = fb.load_catalog(warehouse=warehouse)
        catalog.write("db.t", pairs(1))
        catalog.write("db.t", pairs(2))
        assert ids_of(catalog.rename_table("db.t", "db.u")) == [1, 2]
        assert len(database.execute("SELECT * FROM iceberg_tables").fetchone()) == 5


def test_views_are_not_tables(catalog, warehouse, table):
    with closing(sqlite3.connect(warehouse / "catalog.db")) as database, database:
        database.execute("INSERT INTO iceberg_tables VALUES ('default','db','v','x',NULL,'VIEW')")
    assert catalog.list_tables("db") == [("db", "t")]
    with pytest.raises(fb.NoSuchTableError):
        catalog.drop_table("db.v")
    with pytest.raises(fb.TableAlreadyExistsError):
        catalog.create_table("db.v", SCHEMA)


def test_a_damaged_database_is_named(warehouse):
    (warehouse / "catalog.db").write_text("no database" * 100)
    with pytest.raises(fb.CatalogError, match=r"catalog\.db.*not a database"):
        fb.load_catalog(warehouse=warehouse).list_namespaces()


def failing_stream():
    def batches():
        yield from pairs(1).to_batches()
        raise OSError("the source broke")

    return pa.RecordBatchReader.from_batches(pairs(1).schema, batches())


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        ({"partition_by": ["day(id)"]}, "type long"),
        ({"partition_by": ["nope"]}, "no column 'nope'"),
        ({"partition_by": ["bucket(0, id)"]}, "positive"),
        ({"partition_by": ["id", "id"]}, "already partitioned"),
        ({"sort_by": ["week(id)"]}, "no transform"),
        ({"properties": {"format-version": 4}}, "format version 4"),
        ({"properties": {"write.delete.mode": "fast"}}, "write.delete.mode"),
        ({"branch": "audit"}, "no branch 'audit'"),
        ({"delimeter": ","}, "delimiter"),
        ({"df": failing_stream}, "the source broke"),
    ],
)
def test_a_failed_first_write_leaves_nothing(catalog, warehouse, arguments, reason):
    arguments = arguments | {"df": arguments.get("df", lambda: pairs(1))()}
    with pytest.raises((fb.FloebergError, OSError), match=reason):
        catalog.write("new.t", **arguments)
    assert catalog.list_namespaces() == []
    assert not files_under(warehouse)


def test_a_first_write_that_the_catalog_refuses_leaves_nothing(catalog, warehouse, monkeypatch):
    def refuse(_):
        raise fb.CatalogError("no room")

    monkeypatch.setattr(catalog._backend, "_create_pointer", refuse)
    with pytest.raises(fb.CatalogError, match="no room"):
        catalog.write("a.b.t", pairs(1))
    assert catalog.list_namespaces() == []
    assert not files_under(warehouse)


def test_a_first_write_is_one_commit(table):
    assert Path(table.metadata_location).name.startswith("00000-")
    assert len(table.snapshots()) == 1


def test_the_loser_of_a_race_to_create_appends(catalog, warehouse, monkeypatch):
    create = catalog._backend._create_pointer

    def lose(state):
        fb.load_catalog(warehouse=warehouse).write("db.t", pairs(1).select(["v", "id"]))
        create(state)

    monkeypatch.setattr(catalog._backend, "_create_pointer", lose)
    table = catalog.write("db.t", pairs(2).to_reader())
    assert ids_of(table) == [1, 2]
    assert files_under(warehouse) == files_under(table.location())
    assert_tidy(table)


def test_write_refuses_a_layout_that_the_table_does_not_have(catalog):
    layout = {"partition_by": ["bucket(4, id)"], "sort_by": "v", "properties": {"a": 1}}
    catalog.write("db.t", pairs(1), **layout)
    catalog.write("db.t", pairs(2), **layout | {"partition_by": "BUCKET(id, 4)"})
    for other in ({"partition_by": []}, {"sort_by": "v desc"}, {"properties": {"a": 2}}):
        with pytest.raises(fb.InvalidArgumentError, match="leave the argument out"):
            catalog.write("db.t", pairs(9), **other)
    assert ids_of(catalog.write("db.t", pairs(3))) == [1, 2, 3]


def test_old_metadata_files_can_be_deleted_and_new_ones_gzipped(table):
    table.set_properties(
        {
            "write.metadata.previous-versions-max": 2,
            "write.metadata.delete-after-commit.enabled": True,
            "write.metadata.compression-codec": "gzip",
        }
    )
    for key in range(4, 8):
        table.append(pairs(key))
    names = sorted(path.name for path in Path(table.location()).glob("metadata/*.json"))
    assert [name[:5] for name in names] == ["00003", "00004", "00005"]
    assert gzip.decompress(Path(table.metadata_location).read_bytes()).startswith(b"{")
    assert ids_of(fb.open_table(table.location())) == [*range(1, 8)]


def test_open_table_takes_a_file_or_a_folder_and_only_reads(table):
    first = table.metadata_location
    opened = fb.open_table(Path(table.location()))
    table.append(pairs(4))
    assert ids_of(fb.open_table(f"file://{first}").refresh()) == ids_of(opened) == [1, 2, 3]
    assert ids_of(opened.refresh()) == [1, 2, 3, 4]
    with pytest.raises(fb.UnsupportedError, match="read-only"):
        opened.append(pairs(5))
    assert_tidy(table)


@pytest.mark.parametrize("hint", ["1", "2\n", "", "9", "../x", "v3"])
def test_a_version_hint_may_lag_or_be_damaged(table, tmp_path, hint):
    folder = tmp_path / "hadoop" / "metadata"
    folder.mkdir(parents=True)
    for version, suffix in enumerate([".metadata.json", ".gz.metadata.json", ".metadata.json.gz"]):
        data = Path(table.metadata_location).read_bytes()
        (folder / f"v{version + 1}{suffix}").write_bytes(gzip.compress(data) if version else data)
        table.append(pairs(version + 4))
    (folder / "version-hint.text").write_text(hint)
    assert ids_of(fb.open_table(folder.parent)) == [1, 2, 3, 4, 5]


def test_open_table_does_not_guess(table, tmp_path):
    with pytest.raises(fb.NoSuchTableError, match="no table at"):
        fb.open_table(tmp_path / "nothing")
    shutil.copy(table.metadata_location, f"{table.location()}/metadata/00000-x.metadata.json")
    Path(table.location(), "metadata/version-hint.text").unlink()
    with pytest.raises(fb.InvalidArgumentError, match="00000-x"):
        fb.open_table(table.location())


def test_a_moved_table_is_read_through_relocate(table, tmp_path):
    copy = shutil.copytree(table.location(), tmp_path / "copy")
    with pytest.raises(fb.FloebergError, match="snap-"):
        ids_of(fb.open_table(copy, relocate={"/elsewhere": copy}))
    shutil.rmtree(table.location())
    assert ids_of(fb.open_table(copy, relocate={table.location(): copy})) == [1, 2, 3]
