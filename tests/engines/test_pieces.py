"""Splits and file writers: what an engine of one's own is built from."""

import multiprocessing
import os
import pickle
from concurrent.futures import ProcessPoolExecutor

import pyarrow as pa
import pytest

import floeberg as fb
from floeberg.scan.split import ScanSplit
from tests.support.oracles import assert_same_rows, duckdb_rows

SMALL_GROUPS = {"write.parquet.row-group-limit": 2000, "write.delete.mode": "merge-on-read"}


def noise(ids):
    """Rows that do not compress, so that a file's size follows its number of rows."""
    return pa.table({"id": ids, "text": [f"{n * 0x9E3779B97F4A7C15 % 2**64:x}" for n in ids]})


@pytest.fixture(params=[2, 3], ids=["position deletes", "deletion vectors"])
def uneven(catalog, request):
    """One large file and several small ones, with deletes."""
    properties = SMALL_GROUPS | {"format-version": request.param}
    table = catalog.write("db.t", noise(range(100_000)), properties=properties)
    for start in range(100_000, 100_300, 100):
        table.append(noise(range(start, start + 100)))
    table.delete("text LIKE 'a%'")
    return table


def test_splits_give_each_row_once(uneven):
    for scan in (uneven.scan(), uneven.scan("id >= 31000 AND text > '8'", ["text"])):
        expected = scan.to_arrow()
        for count in (1, 2, 7, 10**30):
            splits = pickle.loads(pickle.dumps(scan.split(count)))
            assert 1 <= len(splits) <= count
            assert pa.concat_tables(map(pa.table, splits)).equals(expected)


def test_a_large_file_is_shared_out_evenly(uneven):
    rows = [len(split.to_arrow()) for split in uneven.scan().split(4)]
    assert len(rows) == 4
    assert max(rows) < 1.25 * sum(rows) / 4


def test_a_split_knows_its_rows_only_when_metadata_proves_them(sales):
    assert [split.record_count for split in sales.scan().split(5)] == [4] * 5
    assert {split.record_count for split in sales.scan("id > 13").split(5)} == {None, 4}
    assert sales.scan("id < 0").split(5) == []


def test_a_split_of_the_past_has_the_schema_of_its_time(sales):
    old = sales.current_snapshot().snapshot_id
    sales.update_schema().rename_column("city", "town").commit()
    [split] = sales.scan("city = 'Lima'", ["city"], snapshot_id=old).split(1)
    assert split.to_arrow().to_pydict() == {"city": ["Lima"] * 5}


def test_what_cannot_be_split(sales):
    with pytest.raises(fb.InvalidArgumentError, match="limit"):
        sales.scan(limit=3).split(2)
    with pytest.raises(fb.InvalidArgumentError, match="1 or more"):
        sales.scan().split(0)
    with pytest.raises(fb.SchemaError, match="prize"):
        sales.scan(selected_fields=["prize"]).split(2)


def test_other_processes_read_and_write_and_this_one_commits(catalog, sales):
    copy = catalog.create_table("shop.copy", sales.schema(), partition_by="city")
    with ProcessPoolExecutor(1, mp_context=multiprocessing.get_context("spawn")) as pool:
        splits = sales.scan().split(3)
        assert sum(map(len, pool.map(ScanSplit.to_arrow, splits))) == 20
        written = list(pool.map(copy.file_writer().write, splits))
    assert (sum(files.record_count for files in written), copy.refresh().snapshots()) == (20, [])
    copy.append_files(written)
    catalog.load_table("shop.copy").append_files(reversed(written))
    assert len(copy.refresh().snapshots()) == 1
    assert_same_rows(duckdb_rows(copy), sales.scan().to_arrow())


def test_files_are_committed_after_the_table_has_changed(sales):
    files = sales.file_writer().write({"id": [100], "city": ["Rome"]})
    sales.update_schema().rename_column("city", "town").commit()
    sales.update_spec().add_field("id", "bucket[2]").commit()
    with sales.transaction() as change:
        change.delete("id < 100")
        change.append_files(files)
    assert sales.scan(selected_fields=["town"]).to_arrow().to_pydict() == {"town": ["Rome"]}


def test_refused_files_stay_until_they_are_discarded(catalog, sales):
    writer, other = sales.file_writer(), catalog.write("shop.other", {"id": [1]})
    files = writer.write({"id": [100]})
    for table, given, message in [
        (other, files, "another table"),
        (sales, [files, files], "twice"),
        (sales, files.paths, "add_files"),
    ]:
        with pytest.raises(fb.InvalidArgumentError, match=message):
            table.append_files(given)
    with pytest.raises(fb.NoSuchSnapshotError):
        sales.append_files(files, branch="missing")
    [path] = [path.removeprefix("file://") for path in files.paths]
    assert os.path.exists(path)
    writer.discard(files)
    assert not os.path.exists(path)


def test_a_failed_write_leaves_no_file(sales, warehouse):
    before = set(warehouse.rglob("*.parquet"))
    with pytest.raises(fb.SchemaError, match="id"):
        sales.file_writer().write(iter([pa.table({"id": [1]}), pa.table({"id": ["one"]})]))
    assert set(warehouse.rglob("*.parquet")) == before
