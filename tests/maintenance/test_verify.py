"""`Maintenance.verify` finds missing, damaged and inconsistent files."""

import os
import struct
from pathlib import Path

import pytest

import floeberg as fb
from tests.support.handmade import Handmade
from tests.support.maintenance import cut, data_files, manifests_of, needed_files, with_metadata
from tests.support.manifests import rewrite_avro
from tests.support.tables import head, pairs


def found(table, **how):
    return {(p.kind, p.location) for p in table.maintenance.verify(**how).problems}


@pytest.fixture
def made(tmp_path):
    columns = {"id": "long", "x": "double", "s": "string", "inner": {"n": "int"}}
    return Handmade(tmp_path / "made", columns, [("truncate[10]", "id")])


ROWS = {
    "id": [1, 2, 3],
    "x": [0.5, float("nan"), None],
    "s": ["a" * 30, "z" * 30, "m"],
    "inner": [{"n": 1}, None, {"n": 5}],
}


def test_a_sound_table_has_each_file_checked_once(table):
    files = [path for path in needed_files(table) if not path.endswith((".json", ".text"))]
    for deep in False, True:
        report = table.maintenance.verify(deep=deep)
        assert (bool(report), report.snapshots, report.checked_files) == (True, 4, len(files))
        assert report.checked_bytes == sum(map(os.path.getsize, files))


@pytest.mark.parametrize(("damage", "kind"), [(os.remove, "missing"), (cut, "damaged")])
def test_every_bad_file_is_named_in_old_snapshots_too(table, damage, kind):
    bad = [data_files(table, row_filter="id = 0")[0].file_path, manifests_of(table)[0]]
    bad.append(table.snapshots()[1].manifest_list)
    table.overwrite(pairs(9))
    for path in bad:
        damage(path)
    assert found(table) == {(kind, path) for path in bad}
    assert not table.maintenance.verify().ok


def test_lost_entries_and_wrong_ranges_are_found(made):
    made.append({"id": [1, 11]})
    table, [manifest] = made.open(), made.manifest_paths

    def narrow(records):
        records[0]["partitions"][0]["upper_bound"] = struct.pack("<q", 0)

    rewrite_avro(made.manifest_list, records=narrow)
    assert found(table) == {("inconsistent", manifest)}
    rewrite_avro(manifest, records=list.pop)
    assert found(table) == {("damaged", manifest)}


@pytest.mark.parametrize("field", ["record_count", "file_size_in_bytes"])
@pytest.mark.parametrize("error", [-1, 1])
def test_wrong_counts_and_sizes_are_found(made, field, error):
    file = made.data_file(ROWS)
    file.fields[field] += error
    made.commit(file)
    assert found(made.open()) == {("inconsistent", file.path)}


def test_a_file_that_is_listed_twice_is_found(made):
    made.commit(*made.append(ROWS))
    [problem] = made.open().maintenance.verify().problems
    assert "twice" in problem.detail


def test_a_missing_statistics_file_is_found(catalog, table):
    path = f"{table.location()}/metadata/a.stats"
    files = [{"snapshot-id": head(table), "statistics-path": path, "file-size-in-bytes": 5}]
    table = with_metadata(catalog, table, lambda m: m.update({"partition-statistics": files}))
    assert found(table) == {("missing", path)}


@pytest.mark.parametrize("kind", ["parquet", "avro"])
@pytest.mark.parametrize(
    ("statistic", "column", "value", "words"),
    [
        ("lower_bounds", "id", struct.pack("<q", 2), "holds 1, beyond its lower bound 2"),
        ("upper_bounds", "x", struct.pack("<d", 0.25), "holds 0.5, beyond its upper bound 0.25"),
        ("upper_bounds", "s", b"z" * 16, "upper bound"),
        ("upper_bounds", ("inner", "n"), struct.pack("<i", 4), '"inner.n" holds 5'),
        ("null_value_counts", "x", 0, "1 nulls"),
        ("nan_value_counts", "x", 0, "1 NaNs"),
        ("value_counts", "s", 2, "3 values"),
    ],
)
def test_deep_finds_statistics_that_lie(made, kind, statistic, column, value, words):
    made.append(ROWS, cut=16, format=kind)
    file = made.data_file(ROWS, format=kind)
    file.fields[statistic][made.field(column)["id"]] = value
    made.commit(file)
    assert found(made.open()) == set()
    [problem] = made.open().maintenance.verify(deep=True).problems
    assert (problem.kind, problem.location) == ("inconsistent", file.path)
    assert words in problem.detail


def test_deep_finds_a_row_in_the_wrong_partition(made):
    made.commit(made.data_file({"id": [1, 2, 13, 24]}))
    [problem] = made.open().maintenance.verify(deep=True).problems
    assert "= 10, but the file is in the partition 0" in problem.detail


def test_deep_finds_damage_inside_data_and_deletion_vectors(tmp_path):
    made = Handmade(tmp_path / "made", {"id": "long"}, version=3)
    [file] = made.append({"id": [*range(500)]})
    [vector] = made.deletion_vectors({file: [1, 2]})
    made.commit(vector, made.equality_deletes({"id": [7]}))
    assert found(made.open(), deep=True) == set()
    for path in Path(file.path), Path(vector.path):
        data = path.read_bytes()
        path.write_bytes(data[:4] + b"\xff" * 20 + data[24:])
    assert found(made.open()) == set()
    assert found(made.open(), deep=True) == {("damaged", file.path), ("damaged", vector.path)}


def test_a_table_without_a_catalog_can_be_checked_but_not_changed(table):
    opened = fb.open_table(table.metadata_location).maintenance
    assert opened.verify(deep=True).ok
    assert opened.compact(dry_run=True).rewritten_files == 4
    for change in opened.compact, opened.rewrite_manifests, opened.remove_orphans, opened.run:
        with pytest.raises(fb.UnsupportedError, match="read-only"):
            change()
    with pytest.raises(fb.UnsupportedError, match="read-only"):
        opened.expire_snapshots(retain_last=1)
