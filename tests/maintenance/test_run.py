"""`Maintenance.run`, and how reports are printed."""

import dataclasses
import json
import pickle
import uuid
from pathlib import Path
from xml.etree import ElementTree

import pytest

import floeberg as fb
from tests.support.maintenance import NOW, assert_exact, data_files, grown, manifests_of, stray
from tests.support.tables import MODES, files_under, ids_of, pairs, settings_of

NO_HISTORY = {"history.expire.max-snapshot-age-ms": 0}


def test_a_healthy_table_is_left_alone(table, create):
    for target in table, create({"id": "long"}):
        location, report = target.metadata_location, target.maintenance.run()
        assert (report.compaction, report.manifests, report.expiry) == (None, None, None)
        assert target.metadata_location == location
        assert "Nothing is worth doing" in repr(report)


def test_small_files_are_merged_and_old_ones_freed(catalog, warehouse):
    table = grown(catalog, 6, properties=NO_HISTORY)
    files = files_under(warehouse)
    dry = table.maintenance.run(dry_run=True)
    assert (files_under(warehouse), dry.compaction.rewritten_files) == (files, 6)
    report = table.maintenance.run()
    assert report.health == dry.health
    assert (report.health.small_files, report.health.expirable_snapshots) == (6, 5)
    assert (report.compaction.added_files, report.expiry.data_files) == (1, 6)
    assert (ids_of(table), len(table.snapshots())) == ([*range(6)], 1)
    assert_exact(table)


def test_deletes_are_folded_in_once_they_are_a_tenth(catalog):
    table = catalog.write("db.t", pairs(*range(100)), properties=settings_of(2, MODES[1]))
    table.delete("id < 5")
    assert table.maintenance.run().compaction is None
    table.delete("id < 20")
    report = table.maintenance.run()
    assert (report.health.delete_ratio, report.compaction.removed_delete_files) == (0.2, 1)


def test_many_manifests_are_merged_although_their_files_are_fine(catalog):
    table = grown(catalog, 12, partition_by="id")
    report = table.maintenance.run()
    assert (report.compaction, report.manifests.rewritten_files) == (None, 12)
    assert (len(manifests_of(table)), len(data_files(table))) == (1, 12)


def test_without_gc_it_compacts_and_deletes_nothing(catalog, warehouse):
    table = grown(catalog, 5, properties=NO_HISTORY | {"gc.enabled": False})
    files, report = files_under(warehouse), table.maintenance.run()
    assert (report.compaction.added_files, report.expiry) == (1, None)
    with pytest.raises(fb.InvalidArgumentError, match=r"gc\.enabled"):
        table.maintenance.expire_snapshots(retain_last=1)
    assert files < files_under(warehouse)


def test_reports_keep_names_as_text_and_stay_short(catalog):
    name = "db.<script>&"
    table = grown(catalog, 12, name, properties=NO_HISTORY)
    for number in range(50):
        stray(f"{table.location()}/data/<b>\x1b[2J\n{number}")
    do = table.maintenance
    reports = [do.rewrite_manifests(dry_run=True), do.run(), do.verify(), do.remove_orphans(NOW)]
    for report in reports:
        assert name in repr(report)
        assert "\x1b" not in repr(report)
        assert len(repr(report).splitlines()) < 25
        page = ElementTree.fromstring(report._repr_html_())
        assert {element.tag for element in page.iter()} == {"table", "tr", "th", "td"}
        assert "mathjax_ignore" in page.get("class")
        assert name in "".join(page.itertext())
        assert json.loads(json.dumps(dataclasses.asdict(report)))["table"] == name
        assert pickle.loads(pickle.dumps(report)) == report
    assert "dry run" in repr(reports[0])
    assert "and 30 more" in repr(reports[-1])


def test_superseded_metadata_files_are_freed(catalog):
    table = grown(catalog, 4, "db.old", properties={"write.metadata.previous-versions-max": 1})
    first = sorted(path for path in files_under(table.location()) if path.endswith(".json"))
    foreign = json.loads(Path(first[0]).read_text()) | {"table-uuid": str(uuid.uuid4())}
    others = Path(stray(f"{table.location()}/metadata/00000-other.metadata.json"))
    others.write_text(json.dumps(foreign))
    assert table.maintenance.run(dry_run=True).metadata.paths == tuple(first[:2])
    assert table.set_properties({"gc.enabled": False}).maintenance.run().metadata is None
    declined = "write.metadata.delete-after-commit.enabled"
    table.set_properties({"gc.enabled": True, declined: False})
    assert table.maintenance.run().metadata is None
    assert table.remove_properties(declined).maintenance.run().metadata.deleted_files == 5
    others.unlink()
    assert_exact(table)


def test_the_metadata_files_of_a_second_registration_stop_that(catalog):
    table = grown(catalog, 3, "db.old", properties={"write.metadata.previous-versions-max": 1})
    second = catalog.register_table("db.second", table.metadata_location)
    for key in 7, 8:
        second.append(pairs(key))
    files = files_under(table.location())
    with pytest.warns(fb.FloebergWarning, match="could not free.*another name"):
        assert table.maintenance.run().metadata is None
    assert files_under(table.location()) == files
