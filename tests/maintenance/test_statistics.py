"""Sketches are judged by PyIceberg's encoding and mmh3's hashes, and partitions by pyarrow."""

import json
import os
import random
import shutil
import struct
import uuid
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyiceberg.conversions import to_bytes

import floeberg as fb
from floeberg.maintenance import statistics
from tests.support.handmade import Handmade
from tests.support.maintenance import NOW, before_commit, cut, registered
from tests.support.oracles import pyiceberg_table
from tests.support.sample_tables import TYPES, filled
from tests.support.statistics import (
    footer_of,
    hashes_in,
    hashes_of,
    longs,
    partition_rows,
    sketches_in,
)
from tests.support.tables import MODES, files_under, head, ids_of, pairs, settings_of


@pytest.fixture
def table(catalog):
    """Ids 1 and 2 in the partition "a", and then 3 in "b"."""
    table = catalog.write("db.t", pairs(1, 2, v="a"), partition_by="v")
    table.append(pairs(3, v="b"))
    return table


def files_of(report):
    return {report.statistics_file, report.partition_statistics_file}


def stored(table):
    return {path for path in files_under(table.location()) if "stats" in Path(path).name}


def recorded(table):
    metadata = table.refresh().metadata
    return {each["statistics-path"] for each in metadata.statistics + metadata.partition_statistics}


def test_every_primitive_type_is_hashed_in_its_binary_form(create):
    table = create(TYPES)
    rows = filled(table)
    filled(table)
    report = table.maintenance.compute_statistics()
    theirs, expected = pyiceberg_table(table), {}
    for field in (f for f in theirs.schema().fields if f.field_type.is_primitive):
        values = rows[field.name].drop_null().to_pylist()
        values = [v.bytes if isinstance(v, uuid.UUID) else v for v in values]
        expected[field.field_id] = hashes_of(to_bytes(field.field_type, v) for v in values)
    assert hashes_in(report.statistics_file) == expected
    names = {*TYPES} - {"struct", "list", "map"}
    assert report.distinct_values == dict.fromkeys(names, 2) | {"binary": 1}
    (file,) = theirs.metadata.statistics
    assert (file.snapshot_id, file.statistics_path) == (head(table), report.statistics_file)
    assert file.file_size_in_bytes == os.path.getsize(file.statistics_path)
    assert file.file_footer_size_in_bytes == footer_of(file.statistics_path)[1]
    assert {blob.sequence_number for blob in file.blob_metadata} == {2}
    assert (report.partition_statistics_file, report.counted_partitions) == (None, False)


def test_types_of_version_3(create):
    columns = {"n": "timestamp_ns", "u": "unknown", "v": "variant", "g": "geometry"}
    table = create(columns, properties=settings_of(3))
    table.append({"n": pa.array([1, -1, 1], pa.timestamp("ns"))})
    report = table.maintenance.compute_statistics()
    assert hashes_in(report.statistics_file) == {1: hashes_of(longs([1, -1]))}
    for name in "uvg":
        with pytest.raises(fb.SchemaError, match=f"'{name}': its type is {columns[name]}"):
            table.maintenance.compute_statistics(name)


def test_decimals_take_the_fewest_bytes_and_zeros_differ(create):
    table = create({"d": "decimal(9, 0)", "f": "double"})
    table.append({"d": [*map(Decimal, (0, 127, 128, -128, -129))], "f": [0.0, -0.0, *[None] * 3]})
    assert hashes_in(table.maintenance.compute_statistics().statistics_file) == {
        1: hashes_of([b"\0", b"\x7f", b"\0\x80", b"\x80", b"\xff\x7f"]),
        2: hashes_of([struct.pack("<d", 0.0), struct.pack("<d", -0.0)]),
    }


def test_a_large_column_keeps_its_smallest_hashes_in_any_order(catalog):
    ids = random.Random(1).sample(range(2**40), 30_000)
    table = catalog.write("db.t", {"a": ids, "b": ids[::-1], "none": pa.nulls(30_000, pa.int64())})
    report = table.maintenance.compute_statistics()
    sketches = sketches_in(report.statistics_file)
    assert sketches[1] == sketches[2]
    assert hashes_in(report.statistics_file)[1] == hashes_of(longs(ids))
    assert report.distinct_values["a"] == pytest.approx(30_000, rel=0.05)
    assert report.distinct_values["none"] == 0


@pytest.mark.parametrize("version", [2, 3])
def test_deletes_of_every_kind(catalog, tmp_path, version):
    made = Handmade(tmp_path / "t", {"id": "long", "v": "string"}, [("identity", "v")])
    made.append({"id": [1, 2, 3, 4, 5, 6], "v": [*"aaaabb"]})
    made.commit(made.equality_deletes({"id": [1]}, ("a",)))
    table = registered(catalog, made).set_properties(settings_of(2, MODES[1]))
    table.delete("id in (2, 3)")
    table.upgrade_table_version(version).delete("id = 5")
    report = table.maintenance.compute_statistics()
    assert hashes_in(report.statistics_file)[1] == hashes_of(longs([4, 6]))
    names = ["data_record_count", "position_delete_record_count", "position_delete_file_count"]
    names += ["equality_delete_record_count", "equality_delete_file_count", "dv_count"]
    rows = partition_rows(report.partition_statistics_file)
    assert [[row.get(name) for name in names] for row in rows] == {
        2: [[4, 2, 1, 1, 1, None], [2, 1, 1, 0, 0, None]],
        3: [[4, 2, 1, 1, 1, 0], [2, 1, 0, 0, 0, 1]],
    }[version]
    schema = pq.read_schema(report.partition_statistics_file)
    assert [int(f.metadata[b"PARQUET:field_id"]) for f in schema] == [*range(1, 11 + version)]
    assert schema.field("equality_delete_file_count").nullable == (version == 2)


@pytest.mark.parametrize("version", [1, 2])
def test_partitions_of_all_specs_are_sorted_together(catalog, version):
    table = catalog.write("db.t", pairs(0), properties=settings_of(version))
    table.update_spec().add_field("v", "identity").commit()
    table.append({"id": [1, 2, 3, 4], "v": ["b", None, "a", "gone"]})
    table.append(pairs(5, v="b"))
    table.update_spec().remove_field("v").add_field("id", "truncate[10]", "tens").commit()
    table.append(pairs(-5, 25, 26))
    table.delete("id in (4, 5)")
    path = table.maintenance.compute_statistics([]).partition_statistics_file
    rows = partition_rows(path)
    assert [(*r["partition"].values(), r["spec_id"], r["data_record_count"]) for r in rows] == [
        (None, None, 0, 1),
        (None, None, 1, 1),
        (None, -10, 2, 1),
        (None, 20, 2, 2),
        ("a", None, 1, 1),
        ("b", None, 1, 1),
    ]
    sizes = sum(task.file.file_size_in_bytes for task in table.scan().plan_files())
    assert sum(row["total_data_file_size_in_bytes"] for row in rows) == sizes
    last = (rows[-1]["last_updated_snapshot_id"], rows[-1]["last_updated_at"])
    assert last == (head(table), table.current_snapshot().timestamp_ms)
    (file,) = pyiceberg_table(table).metadata.partition_statistics
    assert (file.file_size_in_bytes, table.metadata.statistics) == (os.path.getsize(path), ())


def test_a_dry_run_and_a_repeat_do_nothing(table):
    before = files_under(table.location())
    planned = table.maintenance.compute_statistics(dry_run=True)
    assert (planned.sketched_columns, planned.counted_partitions) == (("id", "v"), True)
    assert files_under(table.location()) == before
    first = table.maintenance.compute_statistics()
    assert str(first).splitlines()[-3:] == ["Distinct values", "  id  3", "  v   2"]
    before = files_under(table.location())
    for file in table.scan().plan_files():
        os.rename(file.file.file_path, f"{file.file.file_path}.away")
    again = table.maintenance.compute_statistics()
    assert (again.sketched_columns, again.counted_partitions) == ((), False)
    assert (again.distinct_values, files_of(again)) == ({"id": 3, "v": 2}, files_of(first))
    assert {path.removesuffix(".away") for path in files_under(table.location())} == before


def test_more_columns_are_added_to_what_another_writer_has_left(table):
    blob = {"type": "other", "fields": [1], "snapshot-id": head(table), "sequence-number": 2}
    footer = json.dumps({"blobs": [blob | {"offset": 4, "length": 5, "more": 1}]}).encode()
    path = Path(table.location(), "metadata", "theirs.stats")
    path.write_bytes(b"PFA1helloPFA1" + footer + struct.pack("<ii", len(footer), 0) + b"PFA1")
    size = path.stat().st_size
    record = {"snapshot-id": head(table), "statistics-path": str(path), "blob-metadata": [blob]}
    record |= {"file-size-in-bytes": size, "file-footer-size-in-bytes": size - 9}
    table.update_statistics().set_statistics(record).commit()
    first = table.maintenance.compute_statistics("V", partitions=False)
    both = table.maintenance.compute_statistics(iter(["id", "v", "id"]), partitions=False)
    assert (both.sketched_columns, both.distinct_values) == (("id",), {"id": 3, "v": 2})
    assert sketches_in(both.statistics_file)[2] == sketches_in(first.statistics_file)[2]
    assert footer_of(both.statistics_file)[0][0] == json.loads(footer)["blobs"][0]
    assert Path(both.statistics_file).read_bytes()[4:9] == b"hello"
    assert [b["fields"] for b in table.metadata.statistics[0]["blob-metadata"]] == [[1], [2], [1]]
    assert {*table.maintenance.remove_orphans(NOW).paths} == {str(path), first.statistics_file}


def test_sketches_of_an_earlier_snapshot_are_replaced(table):
    table.maintenance.compute_statistics()
    table.delete("id = 1")
    carried = table.metadata.statistics[0] | {"snapshot-id": head(table)}
    table.update_statistics().set_statistics(carried).commit()
    report = table.maintenance.compute_statistics("id")
    assert report.distinct_values == {"id": 2}
    assert hashes_in(report.statistics_file)[1] == hashes_of(longs([2, 3]))
    assert table.maintenance.compute_statistics().sketched_columns == ("v",)


def test_recomputing_keeps_the_other_columns(table):
    first = table.maintenance.compute_statistics()
    again = table.maintenance.compute_statistics("v", recompute=True)
    assert (again.sketched_columns, again.counted_partitions) == (("v",), True)
    assert recorded(table) == files_of(again) - files_of(first)
    assert sketches_in(again.statistics_file) == sketches_in(first.statistics_file)


def test_snapshots_and_refs(table):
    first = table.snapshots()[0].snapshot_id
    table.manage_snapshots().create_tag(first, "tag").create_branch(first, "b").commit()
    table.append(pairs(7, 8, v="a"), branch="b")
    compute = table.maintenance.compute_statistics
    assert compute(snapshot_id=first).distinct_values == {"id": 2, "v": 1}
    assert compute(ref="tag").sketched_columns == compute(snapshot_id="tag").sketched_columns == ()
    assert compute(ref="b").distinct_values == {"id": 4, "v": 1}
    assert compute().distinct_values == {"id": 3, "v": 2}
    assert len(recorded(table)) == 6


def test_nested_and_evolved_columns(catalog):
    structs = [{"a": 1, "b": "x", "c": [1]}, None, {"a": 2, "b": "x", "c": []}]
    table = catalog.write(
        "db.t", {"n": pa.array([1, 2, 2], pa.int32()), "s": structs, "x": [1] * 3}
    )
    with table.update_schema() as schema:
        schema.update_column("n", "long").rename_column("n", "m")
        schema.delete_column("x").add_column("new", "long")
    compute = table.maintenance.compute_statistics
    assert compute().distinct_values == {"m": 2}
    assert compute(snapshot_id=head(table)).distinct_values == {"n": 2}
    report = compute(["s.b", "s.a"])
    assert report.distinct_values == {"s.b": 1, "s.a": 2}
    assert hashes_in(report.statistics_file)[1] == hashes_of(struct.pack("<i", n) for n in (1, 2))
    reasons = {"s": "type is struct", "s.c.element": "inside a list", "new": "newer than"}
    for name, words in reasons.items():
        with pytest.raises(fb.SchemaError, match=words):
            compute(name)
    table.append({"m": [3], "new": [1]})
    assert hashes_in(compute().statistics_file)[1] == hashes_of(longs([1, 2, 3]))


def test_tables_without_rows(create, table):
    report = create({"id": "long"}, partition_by="id").maintenance.compute_statistics()
    assert (report.snapshot_id, files_of(report)) == (None, {None})
    table.delete()
    report = table.maintenance.compute_statistics()
    assert (report.distinct_values, report.counted_partitions) == ({"id": 0, "v": 0}, False)
    assert stored(table) == {report.statistics_file}


def test_bad_arguments(table):
    for arguments, error, words in [
        ({"columns": ["idd"]}, fb.SchemaError, "idd"),
        ({"columns": "ID", "case_sensitive": True}, fb.SchemaError, "ID"),
        ({"columns": [1]}, fb.InvalidArgumentError, "list of names"),
        ({"columns": 1}, fb.InvalidArgumentError, "list of names"),
        ({"snapshot_id": 1}, fb.NoSuchSnapshotError, "1"),
        ({"ref": "none"}, fb.NoSuchSnapshotError, "none"),
        ({"ref": "main", "snapshot_id": head(table)}, fb.InvalidArgumentError, "not both"),
    ]:
        with pytest.raises(error, match=words):
            table.maintenance.compute_statistics(**arguments)
    assert stored(table) == set()


def test_a_failure_leaves_no_file(table):
    cut(table.scan("id = 3").plan_files()[0].file.file_path)
    with pytest.raises(fb.CorruptFileError):
        table.maintenance.compute_statistics()
    assert stored(table) == recorded(table) == set()


def flip(path):
    data = bytearray(Path(path).read_bytes())
    data[30] ^= 1
    Path(path).write_bytes(data)


@pytest.mark.parametrize(("damage", "kind"), [(os.remove, "missing"), (flip, "damaged")])
def test_damage_is_found_and_repaired(table, damage, kind):
    first = table.maintenance.compute_statistics()
    assert table.maintenance.verify(deep=True).ok
    for path in files_of(first):
        damage(path)
    problems = table.maintenance.verify(deep=True).problems
    assert {(p.location, p.kind) for p in problems} == {(path, kind) for path in files_of(first)}
    assert table.maintenance.compute_statistics().distinct_values == first.distinct_values
    assert table.maintenance.verify(deep=True).ok


def test_an_append_meanwhile_is_kept(catalog, table, rival, monkeypatch):
    described = head(table)
    before_commit(monkeypatch, catalog, lambda: rival.append(pairs(4)))
    report = table.maintenance.compute_statistics()
    assert (report.snapshot_id, report.distinct_values["id"]) == (described, 3)
    assert (ids_of(table), stored(table)) == ([1, 2, 3, 4], recorded(table))


def test_two_runs_at_once_keep_the_columns_of_both(catalog, table, rival, monkeypatch):
    before_commit(monkeypatch, catalog, lambda: rival.maintenance.compute_statistics("v"))
    report = table.maintenance.compute_statistics("id")
    assert {*hashes_in(report.statistics_file)} == {1, 2}
    assert (recorded(table), report.counted_partitions) == (files_of(report), False)


@pytest.mark.parametrize("while_reading", [False, True])
def test_a_snapshot_that_expires_meanwhile(catalog, table, rival, monkeypatch, while_reading):
    def expire():
        rival.overwrite(pairs(9))
        rival.maintenance.expire_snapshots(retain_last=1)

    def expire_and_sketch(*arguments):
        monkeypatch.undo()
        expire()
        return statistics._native.write_sketches(*arguments)

    def compute(**at):
        if while_reading:
            monkeypatch.setattr(statistics._native, "write_sketches", expire_and_sketch)
        else:
            before_commit(monkeypatch, catalog, expire)
        return table.maintenance.compute_statistics(**at)

    with pytest.raises(fb.NoSuchSnapshotError):
        compute(snapshot_id=head(table))
    assert stored(table) == recorded(table) == set()
    report = compute()
    assert (report.snapshot_id, report.distinct_values["id"]) == (head(rival), 1)
    assert stored(table) == recorded(table) == files_of(report)


def test_the_files_stay_until_their_snapshot_expires(table):
    report = table.maintenance.compute_statistics()
    table.append(pairs(4))
    assert table.maintenance.remove_orphans(NOW).paths == ()
    assert table.maintenance.expire_snapshots(retain_last=2).statistics_files == 0
    assert stored(table) == files_of(report)
    assert table.maintenance.expire_snapshots(retain_last=1).statistics_files == 2
    assert stored(table) == recorded(table) == set()


def test_erasure_also_takes_the_files_that_were_replaced(table):
    first = table.maintenance.compute_statistics("v")
    cut(first.partition_statistics_file, 0)
    second = table.maintenance.compute_statistics()
    shutil.copy(second.partition_statistics_file, first.partition_statistics_file)
    with pytest.warns(fb.FloebergWarning, match="may still have a trace"):
        assert {at for at, _ in table.erase("v = 'b'").failures} == files_of(first)
    assert table.erase("v = 'b'", orphans_older_than=NOW).failures == ()
    assert stored(table) == recorded(table) == set()


def test_copies_and_moved_warehouses_have_their_own_files(catalog, table, warehouse, tmp_path):
    table.maintenance.compute_statistics("v")
    with fb.load_catalog(warehouse=tmp_path / "backup") as backup:
        catalog.copy_table("db.t", to=backup)
        table.maintenance.compute_statistics()
        catalog.copy_table("db.t", to=backup)
        shutil.copytree(warehouse, tmp_path / "moved")
        with fb.load_catalog(warehouse=tmp_path / "moved") as moved:
            moved.relocate()
            catalog.purge_table("db.t")
            for other in backup.load_table("db.t"), moved.load_table("db.t"):
                report = other.maintenance.compute_statistics()
                assert (report.sketched_columns, report.counted_partitions) == ((), False)
                assert files_of(report) <= stored(other)


def test_the_metadata_path_is_followed(table, tmp_path):
    table.set_properties({"write.metadata.path": f"{tmp_path}/elsewhere/"})
    found = files_of(table.maintenance.compute_statistics())
    assert {path.rpartition("/")[0] for path in found} == {f"{tmp_path}/elsewhere"}
