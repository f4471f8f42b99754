"""With `s3.delete-enabled=false`, no object is deleted and no report says otherwise."""

import pytest

import floeberg as fb
from floeberg.storage import open_storage
from tests.support.maintenance import NOW, grown
from tests.support.tables import ids_of, pairs

OFF = {"s3.delete-enabled": "false"}
SHORT_LOG = {"write.metadata.previous-versions-max": 1}


@pytest.fixture(autouse=True)
def _nothing_is_deleted(bucket):
    yield
    assert bucket.server.seen("DELETE|POST") == []


@pytest.mark.parametrize("count", [1, 12])
def test_each_object_is_reported_as_kept_but_a_local_file_goes(bucket, tmp_path, count):
    (tmp_path / "local").touch()
    objects = [f"s3://lake/{number}" for number in range(count)]
    failures = open_storage(bucket.properties | OFF).delete([*objects, str(tmp_path / "local")])
    assert [location for location, _ in failures] == objects
    assert all("s3.delete-enabled is false" in why for _, why in failures)
    assert not (tmp_path / "local").exists()


def test_the_setting_can_come_with_vended_credentials(bucket):
    storage = open_storage(bucket.properties, vendor=lambda _: ([("s3://lake/t", OFF)], None))
    assert len(storage.delete(["s3://lake/t/file"])) == 1


def test_commits_and_abandoned_writes_leave_their_files(catalog_in):
    tidy = SHORT_LOG | {"write.metadata.delete-after-commit.enabled": True}
    table = grown(catalog_in(**OFF), 3, properties=tidy)
    with pytest.raises(ZeroDivisionError), table.transaction() as change:  # noqa: PT012
        change.append(pairs(9))
        raise ZeroDivisionError
    assert ids_of(table.refresh()) == [0, 1, 2]


def test_orphan_removal_and_purging_are_refused(bucket, catalog_in):
    catalog = catalog_in(**OFF)
    table = grown(catalog, 1)
    bucket.objects[f"{table.location().removeprefix('s3://lake/')}/data/orphan"] = b"orphan"
    for step in (
        lambda: table.maintenance.remove_orphans(NOW),
        lambda: catalog.purge_table("db.t"),
    ):
        with pytest.raises(fb.InvalidArgumentError, match=r"s3\.delete-enabled is false"):
            step()
    assert catalog.table_exists("db.t")
    report = table.maintenance.remove_orphans(NOW, dry_run=True)
    assert (report.paths, len(report.failures)) == ((), 1)


def test_expiry_removes_snapshots_and_reports_the_files_that_stay(catalog_in):
    table = grown(catalog_in(**OFF), 3, properties=SHORT_LOG)
    planned = table.maintenance.expire_snapshots(retain_last=1, dry_run=True)
    with pytest.warns(fb.FloebergWarning, match=r"stay behind.*s3\.delete-enabled"):
        report = table.maintenance.expire_snapshots(retain_last=1)
    for each in (planned, report):
        assert (each.paths, each.deleted_files, each.manifest_lists) == ((), 0, 0)
        assert (len(each.expired_snapshots), len(each.failures)) == (2, 2)
    assert table.maintenance.run().metadata is None


def test_an_erasure_names_the_objects_and_a_later_one_finds_them_again(catalog_in):
    table = catalog_in(**OFF).write("db.t", pairs(1, 2))
    (held,) = (task.file.file_path for task in table.scan().plan_files())
    for _ in range(2):
        with pytest.warns(fb.FloebergWarning, match="may still have a trace"):
            report = table.erase("id = 2")
        assert "s3.delete-enabled is false" in dict(report.failures)[held]
    assert ids_of(table) == [1]
    assert table.maintenance.usage().orphan_bytes > 0
