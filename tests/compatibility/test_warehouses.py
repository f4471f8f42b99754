"""A warehouse written by any earlier release opens with all its rows, and can be changed."""

import fcntl
import shutil
import tarfile

import pyarrow as pa
import pytest

import floeberg as fb
from tests.compatibility.warehouse import ARCHIVES, HOME, IDEMPOTENCY_KEY, LAKE, expected_file
from tests.support.oracles import duckdb_rows
from tests.support.tables import data_files

RELEASES = sorted(ARCHIVES.glob("*.tar.xz"))
each_format = pytest.mark.parametrize("version", [1, 2, 3])


@pytest.fixture(params=RELEASES, ids=lambda path: path.name.removesuffix(".tar.xz"))
def released(request):
    with HOME.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        shutil.rmtree(HOME, ignore_errors=True)
        HOME.mkdir(mode=0o700)
        with tarfile.open(request.param) as archive:
            archive.extractall(HOME, filter="data")
        with fb.load_catalog(warehouse=LAKE) as catalog:
            yield catalog
        shutil.rmtree(HOME)


def customers(rows):
    return dict(zip(rows["id"].to_pylist(), rows["customer_id"].to_pylist(), strict=True))


def test_the_first_release_is_kept():
    assert ARCHIVES / "0.1.0.tar.xz" in RELEASES


def test_the_catalog_is_whole(released):
    assert released.list_tables("shop") == [("shop", f"v{version}") for version in (1, 2, 3)]
    assert released.load_namespace_properties("shop")["comment"] == "kept for good"


@each_format
def test_every_snapshot_reads_as_it_did(released, version):
    table = released.load_table(f"shop.v{version}")
    assert (table.format_version, len(table.snapshots())) == (version, 5)
    for snapshot in table.snapshots():
        expected = pa.ipc.open_file(expected_file(snapshot.snapshot_id)).read_all()
        assert table.scan(snapshot_id=snapshot.snapshot_id).to_arrow().sort_by("id") == expected
    live = {1: 10, 2: None, 4: 7, 5: 50, 6: 60}
    assert customers(table.scan().to_arrow()) == live
    assert customers(table.scan(ref="tidy").to_arrow()) == live
    assert customers(duckdb_rows(table.metadata_location)) == live
    assert table.scan(ref="first").count() == 4
    assert table.maintenance.verify(deep=True).ok


@each_format
def test_a_table_can_still_be_changed(released, version):
    table = released.load_table(f"shop.v{version}")
    table.append([{"id": 99}], idempotency_key=IDEMPOTENCY_KEY)
    table.upsert([{"id": 1, "customer_id": 8}, {"id": 7, "customer_id": 9}], join_cols=["id"])
    table.delete("id IN (2, 6)")
    table.maintenance.compact(rewrite_all=True)
    table.maintenance.expire_snapshots(retain_last=1)
    assert customers(table.scan().to_arrow()) == {1: 8, 4: 7, 5: 50, 7: 9}
    assert table.scan(ref="first").count() == 4


@each_format
def test_a_moved_warehouse_is_read_from_its_own_files(released, version, tmp_path):
    shutil.move(LAKE, tmp_path / "moved")
    table = fb.load_catalog(warehouse=tmp_path / "moved").load_table(f"shop.v{version}")
    assert table.scan().count() == table.scan().to_arrow().num_rows == 5
    with pytest.raises(fb.UnsupportedError, match="copied or moved"):
        table.maintenance.expire_snapshots(retain_last=1)


@each_format
def test_files_with_the_old_float_order_are_named_and_rewritten(released, version):
    table = released.load_table(f"shop.v{version}")
    table.append([{"id": 99}])
    before, outdated = data_files(table), {*table.maintenance.verify().outdated_files}
    assert len(outdated & before) == len(before) - 1
    table.maintenance.compact(outdated_only=True)
    assert data_files(table) & before == before - outdated
    assert not data_files(table) & {*table.maintenance.verify().outdated_files}
    assert table.scan().count() == 6
