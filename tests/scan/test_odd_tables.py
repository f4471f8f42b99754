"""Tables whose metadata is unusual, or contradicts itself, as other engines have written them."""

import datetime as dt
import json
import shutil

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import floeberg as fb
from tests.support.manifests import rewrite_avro
from tests.support.oracles import duckdb_rows
from tests.support.tables import avro_records, ids_of, lineage_of


@pytest.fixture
def adopt(catalog):
    """Gives a handmade table a catalog, so that it can be changed."""
    catalog.create_namespace("db")
    return lambda made, metadata=None: catalog.register_table("db.t", made.save(metadata))


def rewrite_manifest(made, **changes):
    """Change the only manifest, and record its new length."""
    (path,) = made.manifest_paths
    rewrite_avro(path, **changes)
    size = len(open(path, "rb").read())  # noqa: SIM115
    rewrite_avro(made.manifest_list, records=lambda listed: listed[0].update(manifest_length=size))


def test_a_partition_in_milliseconds(make, adopt):
    made = make({"id": "int", "p": "timestamp"}, [("identity", "p")])
    made.append({"id": [1, 2], "p": [dt.datetime(2024, 5, 1), dt.datetime(1999, 1, 1)]})

    def in_milliseconds(schema):
        schema.update(
            json.loads(json.dumps(schema).replace("timestamp-micros", "timestamp-millis"))
        )

    rewrite_manifest(made, schema=in_milliseconds)
    table = adopt(made)
    assert ids_of(table, "p = '2024-05-01T00:00:00'") == [1]
    assert table.delete("p < '2000-01-01'") == 1
    assert table.scan().to_arrow().to_pylist() == [{"id": 1, "p": dt.datetime(2024, 5, 1)}]


def test_a_new_column_gets_an_id_that_no_schema_has(make, adopt):
    made = make({"id": "int", "s": {"x": "int"}})
    table = adopt(made, made.json() | {"last-column-id": 2})
    table.update_schema().add_column("new", "int").commit()
    assert table.schema().find_field("new").field_id == table.metadata.last_column_id == 4


def test_a_new_partition_field_gets_an_id_that_no_spec_has(make, adopt):
    made = make({"id": "int", "v": "int"}, [("identity", "id")])
    table = adopt(made, made.json() | {"last-partition-id": 999})
    table.update_spec().add_identity("v").commit()
    assert [field.field_id for field in table.spec().fields] == [1000, 1001]


def test_counters_that_are_too_low_give_no_number_twice(make, adopt):
    made = make({"id": "long"}, version=3)
    made.append({"id": [1, 2]})
    made.commit(made.equality_deletes({"id": [2]}))
    table = adopt(made, made.json() | {"last-sequence-number": 0, "next-row-id": 0})
    table.append({"id": [2]})
    assert lineage_of(table) == {1: (0, 1), 2: (2, 3)}


def test_record_counts_that_the_summary_contradicts(make, adopt):
    made = make({"id": "int"})
    files = [made.data_file({"id": [key]}) for key in range(3)]
    for file in files:
        file.fields["record_count"] = 3
    made.commit(*files)
    made.metadata["snapshots"][0]["summary"]["total-records"] = "3"
    table = adopt(made)
    assert table.scan(limit=3).to_arrow().num_rows == table.scan().count() == 3
    table.maintenance.compact()
    assert [task.file.record_count for task in table.scan().plan_files()] == [3]
    assert table.current_snapshot().summary["total-records"] == "3"
    assert ids_of(table) == [0, 1, 2]


def test_a_whole_manifest_whose_counts_are_too_high(make):
    made = make({"id": "int"})
    made.append({"id": [1, 2]})
    rewrite_avro(made.manifest_list, records=lambda listed: listed[0].update(added_files_count=5))
    assert ids_of(made.open()) == sorted(duckdb_rows(made.save())["id"].to_pylist()) == [1, 2]


@pytest.mark.parametrize("where", ["p = '{}'", "p >= '{}'", "p in ('{}', 'zz')", "p like '{}%'"])
def test_a_partition_summary_that_was_cut_short(make, where):
    value = "abcdefghijklmnopqrst"
    made = make({"id": "int", "p": "string"}, [("identity", "p")])
    made.append({"id": [1], "p": [value]})
    cut = dict.fromkeys(("lower_bound", "upper_bound"), value[:16].encode())
    rewrite_avro(made.manifest_list, records=lambda listed: listed[0]["partitions"][0].update(cut))
    assert ids_of(made.open(), where.format(value)) == [1]


def test_minus_one_means_no_snapshot(make, adopt):
    made = make({"id": "int"})
    made.append({"id": [1]})
    metadata = made.json()
    metadata["snapshots"][0]["parent-snapshot-id"] = -1
    metadata["refs"]["empty"] = {"snapshot-id": -1, "type": "branch"}
    metadata["snapshot-log"].insert(0, {"snapshot-id": -1, "timestamp-ms": 1})
    table = adopt(made, metadata)
    assert table.current_snapshot().parent_snapshot_id is None
    assert ([*table.refs()], len(table.history())) == (["main"], 1)
    assert table.changes().to_arrow()["id"].to_pylist() == [1]


def test_a_table_whose_current_snapshot_is_minus_one(make, adopt):
    made = make({"id": "int"})
    empty = {"current-snapshot-id": -1, "refs": {"main": {"snapshot-id": -1, "type": "branch"}}}
    table = adopt(made, made.json() | empty)
    table.append({"id": [1]})
    assert (ids_of(table), table.current_snapshot().parent_snapshot_id) == ([1], None)


def test_a_folder_with_the_metadata_of_two_tables(catalog):
    first, second = (catalog.write(f"db.{name}", {"id": [1]}) for name in "ab")
    second.append({"id": [2]})
    shutil.copy(second.metadata_location, f"{first.location()}/metadata")
    with pytest.warns(fb.FloebergWarning, match="several tables") as caught:
        fb.open_table(first.location())
    assert all(table.metadata.table_uuid in str(caught[0].message) for table in (first, second))


def test_a_new_table_takes_the_field_ids_of_its_files(catalog, tmp_path):
    ids = {"id": 10, "v": 20}
    schema = pa.schema(
        pa.field(name, pa.int64(), metadata={"PARQUET:field_id": str(n)}) for name, n in ids.items()
    )
    paths = [tmp_path / f"{key}.parquet" for key in (1, 2)]
    for key, path in enumerate(paths, 1):
        pq.write_table(pa.table({"id": [key], "v": [7]}, schema), path)
    table = catalog.add_files("db.t", paths)
    assert {field.name: field.field_id for field in table.schema().fields} == ids
    assert ids_of(table, "v = 7") == sorted(duckdb_rows(table)["id"].to_pylist()) == [1, 2]
    manifest = avro_records(table.current_snapshot().manifest_list)[0]["manifest_path"]
    assert {pair["key"] for pair in avro_records(manifest)[0]["data_file"]["lower_bounds"]} == {
        10,
        20,
    }
