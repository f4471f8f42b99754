"""A warehouse written by any earlier release opens with all its rows, and can be changed."""

import fcntl
import shutil
import tarfile

import pyarrow as pa
import pytest

import floeberg as fb
from tests.compatibility.warehouse import (
    ARCHIVES,
    CHECKPOINTS,
    HOME,
    IDEMPOTENCY_KEY,
    LAKE,
    LANDING,
    expected_file,
)
from tests.support.oracles import duckdb_rows
from tests.support.tables import data_files

RELEASES = sorted(ARCHIVES.glob("*.tar.xz"))
FIRST, *LATER = RELEASES
each_format = pytest.mark.parametrize("version", [1, 2, 3])


def name_of(archive):
    return archive.name.removesuffix(".tar.xz")


def only(*archives):
    return pytest.mark.parametrize("released", archives, ids=name_of, indirect=True)


@pytest.fixture(params=RELEASES, ids=name_of)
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


def test_each_release_is_kept():
    assert {"0.1.0", "0.2.0"} <= {*map(name_of, RELEASES)}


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


@only(*LATER)
def test_the_index_and_the_view_are_used(released):
    table = released.load_table("live.t")
    fb.clear_cache()
    assert table.scan("id = 8").explain().files_from_index == 1
    assert not table.maintenance.build_index().written
    assert table.scan("x = 1 AND id = 8").to_arrow().to_pylist() == [{"id": 8, "x": 1}]
    assert released.list_views("live") == [("live", "ones")]
    ones = released.sql("FROM live.ones ORDER BY id")["id"].to_pylist()
    assert ones == [*range(1, 5000, 7), 5000]
    assert len(table.metadata.statistics) == 1
    assert table.maintenance.verify(deep=True).ok


@only(*LATER)
def test_checkpoints_loaded_files_and_clustering_are_remembered(released):
    table = released.load_table("live.t")
    before = table.current_snapshot()
    assert table.checkpoints() == CHECKPOINTS
    table.apply_changes({"id": [0], "x": [0]}, "id", checkpoint=CHECKPOINTS)
    table.append(LANDING, new_only=True)
    assert table.maintenance.compact(strategy="cluster").rewritten_files == 0
    assert table.current_snapshot() == before
    assert sorted(table.scan().to_arrow()["id"].to_pylist()) == [*range(1, 5001)]


@only(FIRST)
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
