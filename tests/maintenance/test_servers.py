"""Every operation on an object store, and through a REST catalog."""

import datetime as dt

import pytest

import floeberg as fb
from floeberg.storage import open_storage
from tests.servers.cloud import BUCKET
from tests.support.maintenance import before_commit
from tests.support.plans import assert_same_plans
from tests.support.racing import unique
from tests.support.tables import MODES, ids_of, pairs, settings_of

pytestmark = pytest.mark.servers


@pytest.fixture(params=["s3", "rest"])
def properties(request, tmp_path):
    if request.param == "rest":
        return {"uri": request.getfixturevalue("rest_uri")}
    place = {"uri": f"sqlite:///{tmp_path}/c.db", "warehouse": f"s3a://{BUCKET}/{unique('lake')}"}
    return place | request.getfixturevalue("s3").properties()


def test_a_table_from_birth_to_purge(properties):
    storage, name = open_storage(properties), f"{unique('db')}.t"
    soon = dt.datetime.now(dt.timezone.utc) + dt.timedelta(minutes=5)
    with fb.load_catalog("tests", **properties) as catalog:
        how = {"partition_by": "v", "properties": settings_of(3, MODES[1])}
        table = catalog.write(name, pairs(0, 1, v="a/b 50%"), **how)
        table.append(pairs(2, v="a/b 50%"))
        table.delete("id = 0")
        assert table.changes().to_arrow()["id"].to_pylist() == [0, 1, 2, 0]
        assert table.maintenance.build_index().manifests == 3
        assert_same_plans(table, [None, "id = 2", "id = 9"])
        fb.clear_cache()
        assert table.scan("id = 2").explain().manifests_from_index == 2
        assert table.maintenance.rewrite_manifests().rewritten_files == 2
        assert table.maintenance.compute_statistics().distinct_values == {"id": 2, "v": 1}
        assert table.maintenance.compact().rewritten_files == 2
        report = table.maintenance.expire_snapshots(retain_last=1)
        assert (len(report.expired_snapshots), report.data_files, report.delete_files) == (4, 2, 1)
        assert report.statistics_files == 2
        assert not any(map(storage.exists, report.paths))
        assert table.maintenance.compute_statistics().counted_partitions

        orphan = f"{table.location()}/data/orphan.parquet"
        storage.write(orphan, b"stray")
        assert table.maintenance.remove_orphans().paths == ()
        assert table.maintenance.remove_orphans(soon).paths == (orphan,)
        assert table.maintenance.verify(deep=True).problems == ()
        assert ids_of(catalog.load_table(name)) == [1, 2]

        catalog.purge_table(name)
        assert (catalog.table_exists(name), storage.list(table.location()).num_rows) == (False, 0)


@pytest.mark.parametrize("properties", ["rest"], indirect=True)
def test_statistics_do_not_outlive_a_snapshot_that_expires_meanwhile(properties, monkeypatch):
    with fb.load_catalog("tests", **properties) as catalog:
        table = catalog.write(f"{unique('db')}.t", pairs(0), partition_by="v")
        first = table.current_snapshot().snapshot_id
        table.append(pairs(1))
        upkeep = catalog.load_table(table.name()).maintenance
        before_commit(monkeypatch, catalog, lambda: upkeep.expire_snapshots(retain_last=1))
        with pytest.raises(fb.NoSuchSnapshotError):
            table.maintenance.compute_statistics(snapshot_id=first)
        assert table.refresh().metadata.statistics == table.metadata.partition_statistics == ()


@pytest.mark.parametrize("properties", ["s3"], indirect=True)
def test_s3a_and_s3_are_one_place(properties):
    soon = dt.datetime.now(dt.timezone.utc) + dt.timedelta(minutes=5)
    with fb.load_catalog("tests", **properties) as catalog:
        table = catalog.write("db.t", pairs(0))
        table.set_properties({"write.data.path": f"s3{table.location()[3:]}/data"})
        table.append(pairs(1))
        table.remove_properties("write.data.path")
        assert table.maintenance.remove_orphans(soon).paths == ()
        table.delete()
        assert table.maintenance.expire_snapshots(retain_last=1).data_files == 2
