"""Compaction of a table that nobody else is writing to."""

import itertools
import multiprocessing
import random
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import floeberg as fb
from tests.support.handmade import Handmade
from tests.support.maintenance import assert_exact, data_files, grown, registered
from tests.support.oracles import assert_same_rows, duckdb_rows, pyiceberg_table
from tests.support.sample_tables import PARTITIONINGS, TYPES, changed_in_every_way, filled
from tests.support.tables import (
    MODES,
    every_kind,
    files_under,
    head,
    ids_of,
    lineage_of,
    pairs,
    settings_of,
)


def test_small_files_become_one_and_the_report_counts_them(table):
    before, old_head = data_files(table), head(table)
    report = table.maintenance.compact()
    [after] = data_files(table)
    assert (report.rewritten_files, report.added_files, report.groups) == (4, 1, 1)
    assert report.rewritten_bytes == sum(Path(file.file_path).stat().st_size for file in before)
    assert report.added_bytes == Path(after.file_path).stat().st_size
    assert (report.snapshot_id, table.current_snapshot().operation) == (head(table), "replace")
    assert table.scan().to_arrow()["id"].to_pylist() == [0, 1, 2, 3], "oldest rows first"
    assert ids_of(table, snapshot_id=old_head) == [0, 1, 2, 3]
    assert_same_rows(pyiceberg_table(table).scan().to_arrow(), pairs(0, 1, 2, 3))
    assert_exact(table)


def test_with_nothing_to_do_nothing_is_committed(table, create):
    table.maintenance.compact()
    for target in table, create({"id": "long"}):
        location = target.metadata_location
        report = target.maintenance.compact()
        assert (report.snapshot_id, report.rewritten_files) == (None, 0)
        assert target.refresh().metadata_location == location


def test_a_dry_run_foretells_and_writes_nothing(catalog, warehouse):
    table = grown(catalog, 3, properties=settings_of(2, MODES[1]))
    table.append(pairs(3, 4))
    table.delete("id = 3")
    files = files_under(warehouse)
    dry = table.maintenance.compact(dry_run=True)
    assert files_under(warehouse) == files
    real = table.maintenance.compact()
    for name in "rewritten_files", "rewritten_bytes", "removed_delete_files", "groups":
        assert getattr(dry, name) == getattr(real, name) > 0


@every_kind
def test_after_every_kind_of_change_the_rows_stay_and_the_deletes_go(catalog, version, mode):
    for table, rows in changed_in_every_way(catalog, "db.t", version, mode):
        lineage = lineage_of(table)
        table.maintenance.compact()
        assert_same_rows(table.scan().to_arrow(), rows)
        assert_same_rows(duckdb_rows(table), rows)
        assert lineage_of(table) == lineage
        assert table.inspect.delete_files().num_rows == 0
        assert {file.spec_id for file in data_files(table)} == {table.spec().spec_id}
        assert table.maintenance.verify(deep=True).problems == ()


@pytest.mark.parametrize("partition_by", PARTITIONINGS)
def test_every_type_and_transform_survives(create, partition_by):
    table = create(TYPES, partition_by=partition_by)
    rows = pa.concat_tables([filled(table), filled(table)])
    before = len(data_files(table))
    assert table.maintenance.compact().added_files == before // 2
    assert_same_rows(table.scan().to_arrow(), rows)
    assert table.maintenance.verify(deep=True).problems == ()
    assert table.maintenance.rewrite_manifests().added_files <= 1
    assert_same_rows(table.scan().to_arrow(), rows)


def test_a_filter_chooses_files_and_never_rows(catalog):
    table = catalog.write("db.t", {"id": [1, 2], "g": ["a", "b"]}, partition_by="g")
    table.append({"id": [3, 4], "g": ["a", "b"]})
    table.append({"id": [5, 0, 6], "g": ["a", "a", "b"]})
    assert table.maintenance.compact("g = 'a' AND id >= 3").rewritten_files == 2
    assert ids_of(table) == [*range(7)]
    assert len(data_files(table)) == 5


def test_thresholds_leave_what_is_not_worth_it(catalog):
    table = catalog.write("db.t", pairs(*range(100)), properties=settings_of(3, MODES[1]))
    table.append(pairs(100))
    table.delete("id < 10")
    compact = table.maintenance.compact
    assert compact(min_input_files=3, min_delete_ratio=0.11).rewritten_files == 0
    assert compact(min_input_files=3, min_delete_ratio=0.1).rewritten_files == 2
    assert compact().rewritten_files == 0
    assert compact(rewrite_all=True).rewritten_files == 1


def test_files_come_out_near_the_target_and_then_stay(create):
    chance, table, target = random.Random(1), create({"id": "long"}), 100_000
    for _ in range(12):
        table.append({"id": [chance.getrandbits(60) for _ in range(4000)]})
    rows = table.scan().to_arrow()
    table.maintenance.compact(target_file_size_bytes=target)
    sizes = sorted(file.file_size_in_bytes for file in data_files(table))
    assert all(0.75 * target < size < 2.6 * target for size in sizes[1:])
    assert table.maintenance.compact(target_file_size_bytes=target).rewritten_files == 0
    assert "write.target-file-size-bytes" not in table.properties
    assert table.maintenance.compact(target_file_size_bytes=20_000).added_files > len(sizes)
    assert_same_rows(table.scan().to_arrow(), rows)


@pytest.mark.parametrize("buffer", [512 << 20, 2 << 20], ids=["in memory", "spilled"])
def test_sorting_makes_each_partition_one_run_of_files(create, buffer):
    chance, count = random.Random(2), 30_000
    table = create(
        {"k": "int", "s": "string", "g": "int", "tags": "list<string>"},
        partition_by="g",
        properties={"floeberg.write.buffer-bytes": buffer},
    )
    for _ in range(4):
        keys = [chance.choice([None, *range(20)]) for _ in range(count)]
        texts = [f"{chance.getrandbits(64):x}" for _ in keys]
        groups, tags = [n % 2 for n in range(count)], [[text] for text in texts]
        table.append({"k": keys, "s": texts, "g": groups, "tags": tags})
    rows = table.scan().to_arrow()
    table.update_sort_order().desc("k").asc("s").commit()
    table.maintenance.compact(strategy="sort", target_file_size_bytes=200_000)
    assert {*table.inspect.files()["sort_order_id"].to_pylist()} == {1}
    for group in 0, 1:
        assert len(data_files(table, row_filter=f"g = {group}")) > 3
        expected = rows.filter(pa.compute.field("g") == group)
        expected = expected.sort_by([("k", "descending"), ("s", "ascending")])
        assert table.scan(f"g = {group}").to_arrow().equals(expected)


def test_a_branch_is_compacted_apart(table):
    table.manage_snapshots().create_branch(head(table), "side").commit()
    table.maintenance.compact(branch="side")
    assert (len(data_files(table)), len(data_files(table, ref="side"))) == (4, 1)


def test_rows_of_an_upgraded_table_get_ids_of_their_own(catalog):
    table = grown(catalog, 3, properties=settings_of(1))
    table.upgrade_table_version(3)
    table.maintenance.compact()
    table.append(pairs(3))
    assert len({row_id for row_id, _ in lineage_of(table).values()} - {None}) == 4


def test_shared_delete_files_go_only_with_their_last_data_file(catalog, tmp_path):
    made = Handmade(tmp_path / "made", {"id": "long"})
    [low], [high] = made.append({"id": [1, 2, 3]}), made.append({"id": [11, 12, 13]})
    made.commit(made.position_deletes({low: [0], high: [0]}))
    made.commit(made.equality_deletes({"id": [2, 12]}))
    table = registered(catalog, made)
    assert table.maintenance.compact("id < 10").removed_delete_files == 0
    assert ids_of(table) == [3, 13]
    assert table.maintenance.compact().removed_delete_files == 2
    assert ids_of(table) == [3, 13]
    assert_same_rows(duckdb_rows(table), {"id": [3, 13]})


def test_deletes_that_apply_to_nothing_are_dropped_alone(catalog, tmp_path):
    made = Handmade(tmp_path / "made", {"id": "long"})
    made.commit(made.equality_deletes({"id": [1]}))
    made.append({"id": [1]})
    table = registered(catalog, made)
    report = table.maintenance.compact()
    assert (report.rewritten_files, report.removed_delete_files) == (0, 1)
    assert (ids_of(table), table.inspect.delete_files().num_rows) == ([1], 0)


def test_files_whose_rows_are_all_deleted_leave_no_file(catalog, tmp_path):
    made = Handmade(tmp_path / "made", {"id": "long"})
    made.append({"id": [1, 2]}, format="avro")
    made.commit(made.equality_deletes({"id": [1, 2]}))
    table = registered(catalog, made)
    assert table.maintenance.compact().added_files == 0
    assert table.inspect.files().num_rows == 0


def test_a_file_that_is_listed_twice_keeps_both_copies_of_its_rows(table, tmp_path):
    pq.write_table(pairs(9), tmp_path / "twice.parquet")
    for _ in range(2):
        table.add_files([tmp_path / "twice.parquet"], check_duplicate_files=False)
    table.maintenance.compact(max_group_bytes=2500)
    assert ids_of(table) == [0, 1, 2, 3, 9, 9]


def test_values_that_only_folders_and_defaults_held_are_written_out(catalog, tmp_path):
    for number in 1, 2:
        (tmp_path / "in/origin=a").mkdir(parents=True, exist_ok=True)
        pq.write_table(pairs(number), tmp_path / f"in/origin=a/{number}.parquet")
    table = catalog.add_files("db.t", tmp_path / "in", properties=settings_of(3))
    table.update_schema().add_column("n", "int", default_value=7).commit()
    table.update_spec().remove_field("origin").commit()
    table.maintenance.compact()
    table.maintenance.expire_snapshots(retain_last=1)
    expected = {"id": [1, 2], "v": ["old"] * 2, "origin": ["a"] * 2, "n": [7, 7]}
    assert_same_rows(table.scan().to_arrow(), expected)
    assert len(files_under(tmp_path / "in")) == 2, "adopted files are someone else's"


@pytest.mark.parametrize("threads", [None, 2])
def test_a_failing_group_leaves_the_earlier_ones_committed_and_no_other_file(table, threads):
    damaged = Path(data_files(table, row_filter="id = 3")[0].file_path)
    whole = damaged.read_bytes()
    damaged.write_bytes(b"not Parquet")
    with ThreadPoolExecutor(threads) as pool, pytest.raises(fb.CorruptFileError):
        table.maintenance.compact(rewrite_all=True, max_group_bytes=1, executor=threads and pool)
    damaged.write_bytes(whole)
    assert threads or [s.operation for s in table.snapshots()[4:]] == ["replace"] * 3
    assert ids_of(table) == [0, 1, 2, 3]
    assert_exact(table)


def test_many_groups_do_not_take_as_many_commits(catalog):
    table = catalog.write("db.many", pairs(*range(40)), partition_by="id")
    assert table.maintenance.compact(rewrite_all=True, max_group_bytes=1).groups == 40
    assert 5 <= len(table.snapshots()) - 1 <= 11


def test_a_file_with_fewer_rows_than_recorded_stops_it(catalog, warehouse):
    table = catalog.write("db.t", pairs(1, 2))
    table.append(pairs(3))
    short, long = sorted(data_files(table), key=lambda file: file.record_count)
    Path(long.file_path).write_bytes(Path(short.file_path).read_bytes())
    files = files_under(warehouse)
    with pytest.raises(fb.CorruptFileError, match="rows"):
        table.maintenance.compact()
    assert files_under(warehouse) == files


def test_other_processes_can_rewrite_the_groups(catalog):
    table = catalog.write("db.t", pairs(*range(6)), properties=settings_of(3, MODES[1]))
    table.append(pairs(*range(6, 12)))
    table.delete("id IN (0, 6)")
    lineage = lineage_of(table)
    with ProcessPoolExecutor(1, mp_context=multiprocessing.get_context("spawn")) as pool:
        assert table.maintenance.compact(max_group_bytes=1, executor=pool).groups == 2
    assert lineage_of(table) == lineage
    assert_exact(table)


@pytest.mark.parametrize(
    ("arguments", "error", "words"),
    [
        ({"strategy": "zorder"}, fb.InvalidArgumentError, "binpack"),
        ({"strategy": "sort"}, fb.InvalidArgumentError, "no sort order"),
        ({"min_delete_ratio": float("nan")}, fb.InvalidArgumentError, "min_delete_ratio"),
        ({"executor": 4}, fb.InvalidArgumentError, "executor"),
        ({"branch": "mian"}, fb.NoSuchSnapshotError, "main"),
        ({"row_filter": "idd = 1"}, fb.FilterError, "idd"),
        *(
            ({name: value}, fb.InvalidArgumentError, name)
            for name, value in itertools.product(
                ["target_file_size_bytes", "min_input_files", "max_group_bytes"], [0, "1MB"]
            )
        ),
    ],
)
def test_bad_arguments_are_named(create, arguments, error, words):
    with pytest.raises(error, match=words):
        create({"id": "long"}).maintenance.compact(**arguments)
