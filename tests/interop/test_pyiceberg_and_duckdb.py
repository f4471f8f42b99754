"""PyIceberg and DuckDB on our tables, and floeberg on PyIceberg's."""

import pyarrow as pa
import pytest
from pyiceberg.catalog.sql import SqlCatalog
from pyiceberg.transforms import BucketTransform

import floeberg as fb
from tests.support.oracles import assert_same_rows, duckdb_rows, pyiceberg_table
from tests.support.sample_tables import PARTITIONINGS, TYPES, changed_in_every_way, filled
from tests.support.tables import every_kind, ids_of, pairs, settings_of, values_of


@pytest.fixture
def theirs(warehouse):
    with SqlCatalog(
        "default", uri=f"sqlite:///{warehouse}/catalog.db", warehouse=f"file://{warehouse}"
    ) as catalog:
        yield catalog


def without_null_nests(rows):
    """PyIceberg takes a null list or map of structs for an empty one."""
    for name in ("list", "map"):
        values = pa.array([value or [] for value in rows[name].to_pylist()], rows[name].type)
        rows = rows.set_column(rows.column_names.index(name), name, values)
    return rows


@pytest.mark.parametrize(
    ("version", "partition_by"),
    [(1, PARTITIONINGS[1]), (3, PARTITIONINGS[1]), *((2, terms) for terms in PARTITIONINGS)],
    ids=str,
)
def test_they_read_every_type_under_every_transform(create, version, partition_by):
    table = create(TYPES, partition_by=partition_by, properties=settings_of(version))
    rows = filled(table)
    assert_same_rows(table.scan().to_arrow(), rows)
    assert_same_rows(duckdb_rows(table), rows)
    assert_same_rows(
        without_null_nests(pyiceberg_table(table).scan().to_arrow()), without_null_nests(rows)
    )
    for condition in ("long = 34", "string = 'iceberg'", "date < '1970-01-01'"):
        expected = table.scan(condition).to_arrow()
        assert expected.num_rows == 1
        assert_same_rows(duckdb_rows(table, condition), expected)
        assert_same_rows(pyiceberg_table(table).scan(condition).to_arrow(), expected)


def test_they_read_fixed_partitions(create):
    table = create({"fixed": TYPES["fixed"], "int": "int"}, partition_by="fixed")
    rows = filled(table)
    assert_same_rows(duckdb_rows(table), rows)
    assert_same_rows(pyiceberg_table(table).scan().to_arrow(), rows)


@every_kind
def test_they_read_every_kind_of_change(catalog, version, mode):
    for table, expected in changed_in_every_way(catalog, "db.t", version, mode):
        assert_same_rows(table.scan().to_arrow(), expected)
        assert_same_rows(duckdb_rows(table), expected)
        assert_same_rows(pyiceberg_table(table).scan().to_arrow(), expected)


def test_both_see_one_catalog(catalog, theirs):
    catalog.create_namespace("a.b", {"owner": "ops"})
    theirs.create_namespace("c", {"owner": "ml"})
    catalog.write("c.ours", pairs(1))
    theirs.create_table("a.b.theirs", pairs(1).schema)
    assert sorted(theirs.list_namespaces()) == catalog.list_namespaces() == [("a",), ("c",)]
    assert theirs.load_namespace_properties("a.b")["owner"] == "ops"
    assert catalog.load_namespace_properties("c") == {"owner": "ml"}
    assert theirs.list_tables("c") == [("c", "ours")]
    assert catalog.list_tables("a.b") == [("a", "b", "theirs")]
    theirs.rename_table("c.ours", "c.moved")
    assert ids_of(catalog.load_table("c.moved")) == [1]


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("creator", ["floeberg", "pyiceberg"])
def test_we_take_turns_with_pyiceberg(catalog, theirs, version, creator):
    theirs.create_namespace("db")
    maker = catalog if creator == "floeberg" else theirs
    maker.create_table("db.t", pairs(1).schema, properties={"format-version": str(version)})
    ours, other = catalog.load_table("db.t"), theirs.load_table("db.t")
    other.append(pairs(1, 2, 3))
    other.update_spec().add_field("id", BucketTransform(2)).commit()
    other.append(pairs(4, 5))
    ours.append(pairs(6, 7))
    ours.delete("id = 1")
    other.refresh().delete("id = 6")
    other.upsert(pairs(2, 8, v="theirs"), ["id"])
    ours.upsert(pairs(4, 8, v="ours"), "id")
    ours.update_schema().add_column("n", "int").commit()
    other.refresh().append(pairs(9).append_column("n", pa.array([1], pa.int32())))

    changed = {2: "theirs", 4: "ours", 8: "ours"}
    assert values_of(ours.refresh()) == dict.fromkeys([3, 5, 7, 9], "old") | changed
    assert_same_rows(other.scan().to_arrow(), ours.scan().to_arrow())
    assert_same_rows(duckdb_rows(ours), ours.scan().to_arrow())
    assert ids_of(fb.open_table(other.location())) == ids_of(ours)


def test_we_read_and_append_to_every_type_that_pyiceberg_writes(catalog, theirs, create):
    model = create(TYPES)
    rows = filled(model)
    other = theirs.create_table("db.theirs", theirs.load_table(model.name()).schema())
    other.append(theirs.load_table(model.name()).scan().to_arrow())
    ours, rows = catalog.load_table("db.theirs"), without_null_nests(rows)
    assert_same_rows(without_null_nests(ours.scan().to_arrow()), rows)
    ours.append(rows)
    found = without_null_nests(other.refresh().scan().to_arrow())
    assert_same_rows(found, pa.concat_tables([rows, rows]))
