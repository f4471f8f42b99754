"""Calls written for PyIceberg either work, or get an error that shows floeberg's spelling."""

import copy
import pickle

import pyarrow as pa
import pytest
from pyiceberg.catalog.memory import InMemoryCatalog
from pyiceberg.partitioning import UNPARTITIONED_PARTITION_SPEC, PartitionField, PartitionSpec
from pyiceberg.schema import Schema
from pyiceberg.table.sorting import (
    UNSORTED_SORT_ORDER,
    NullOrder,
    SortDirection,
    SortField,
    SortOrder,
)
from pyiceberg.transforms import BucketTransform, DayTransform, TruncateTransform
from pyiceberg.types import LongType, NestedField, StringType, StructType, TimestampType

import floeberg as fb
from tests.support.oracles import pyiceberg_table

# A new table numbers its fields afresh, so these ids all come to mean other columns.
SCHEMA = Schema(
    NestedField(4, "id", LongType(), required=True),
    NestedField(1, "ts", TimestampType()),
    NestedField(2, "shop", StructType(NestedField(3, "city", StringType()))),
    identifier_field_ids=[4],
)
SPEC = PartitionSpec(
    PartitionField(1, 1007, DayTransform(), "day"),
    PartitionField(4, 1003, BucketTransform(4), "shard"),
    spec_id=5,
)
ORDER = SortOrder(
    SortField(3, TruncateTransform(2), SortDirection.DESC, NullOrder.NULLS_FIRST), order_id=9
)


def test_a_table_is_created_as_pyiceberg_would(catalog, tmp_path):
    arguments = ("db.t", SCHEMA, None, SPEC, ORDER, {"owner": "me"})
    with InMemoryCatalog("theirs", warehouse=f"file://{tmp_path}/theirs") as theirs:
        theirs.create_namespace("db")
        expected = theirs.create_table(*arguments)
    catalog.create_namespace("db")
    made = pyiceberg_table(catalog.create_table_if_not_exists(*arguments))

    assert made.schema() == expected.schema()
    assert made.spec() == expected.spec()
    assert made.sort_order() == expected.sort_order()
    assert made.properties["owner"] == "me"


def test_a_table_takes_the_layout_of_another(create):
    old = create({"gone": "int", "id": "long"}, partition_by="bucket(4, id)", sort_by="id desc")
    old.update_schema().delete_column("gone").commit()
    new = create(old.schema(), partition_spec=old.spec(), sort_order=old.sort_order())
    assert [(f.source_id, f.name) for f in new.spec().fields] == [(1, "id_bucket_4")]
    assert [(f.source_id, f.direction) for f in new.sort_order().fields] == [(1, "desc")]


def test_an_empty_layout_needs_no_ids(create):
    schema = pa.schema({"id": pa.int64()})
    made = create(
        schema, partition_spec=UNPARTITIONED_PARTITION_SPEC, sort_order=UNSORTED_SORT_ORDER
    )
    assert made.spec().is_unpartitioned()
    assert made.sort_order().is_unsorted


@pytest.mark.parametrize(
    ("schema", "arguments", "reason"),
    [
        (SCHEMA.as_arrow(), {"partition_spec": SPEC}, "partition_by="),
        (SCHEMA.as_arrow(), {"sort_order": ORDER}, "sort_by="),
        (SCHEMA, {"partition_spec": ["day(ts)"]}, "partition_by="),
        (SCHEMA, {"sort_order": SPEC}, "sort_by="),
        (SCHEMA, {"partition_by": SPEC}, r"day\(ts\)"),
        (SCHEMA, {"partition_spec": SPEC, "partition_by": "id"}, "not both"),
        (SCHEMA, {"sort_order": ORDER, "sort_by": "id"}, "not both"),
        (SCHEMA.select("id"), {"partition_spec": SPEC}, "the id 1"),
    ],
)
def test_a_layout_that_cannot_be_followed_is_refused(catalog, create, schema, arguments, reason):
    with pytest.raises(fb.FloebergError, match=reason):
        create(schema, **arguments)
    assert catalog.list_tables("db") == []


def test_write_shows_our_spelling(catalog):
    with pytest.raises(fb.InvalidArgumentError, match="partition_by"):
        catalog.write("db.t", {"id": [1]}, partition_spec=SPEC)


def test_builders_take_pyiceberg_objects(table):
    table.update_schema().add_column("ts", TimestampType()).commit()
    table.update_spec().add_field("ts", DayTransform(), "day").commit()
    table.update_sort_order().desc("id", BucketTransform(4), NullOrder.NULLS_FIRST).commit()
    assert table.schema().find_field("ts").field_type == "timestamp"
    assert table.spec().fields[0].transform == "day"
    (field,) = table.sort_order().fields
    assert (field.transform, field.null_order) == ("bucket[4]", "nulls-first")


def test_a_committed_transaction_gives_its_table(table):
    assert table.transaction().set_properties(a="b").commit_transaction() is table
    assert table.properties["a"] == "b"


def test_a_table_can_be_copied_and_pickled(table):
    twins = [copy.copy(table), copy.deepcopy(table), pickle.loads(pickle.dumps(table))]
    table.delete()
    assert [twin.scan().count() for twin in twins] == [3, 3, 3]
    assert [twin.refresh().scan().count() for twin in twins] == [0, 0, 0]


def test_snapshots_and_refs_are_found_as_in_pyiceberg(table):
    table.delete("id = 1")
    theirs = pyiceberg_table(table)
    for time in (entry.timestamp_ms + step for entry in table.history() for step in (-1, 0, 1)):
        for inclusive in (True, False):
            found = [t.snapshot_as_of_timestamp(time, inclusive) for t in (table, theirs)]
            assert len({snapshot and snapshot.snapshot_id for snapshot in found}) == 1
    assert table.refs()["main"].snapshot_ref_type == theirs.refs()["main"].snapshot_ref_type
