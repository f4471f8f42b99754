"""Usage is compared with the sizes of the files, and with what each remedy then frees."""

from pathlib import Path

import pyarrow.parquet as pq

import floeberg as fb
from tests.support.maintenance import NOW, data_files, stray
from tests.support.tables import head, pairs, settings_of


def files_under(folder):
    return [path for path in Path(folder).rglob("*") if path.is_file()]


def size_of(paths):
    return sum(Path(path).stat().st_size for path in paths)


def test_the_parts_add_up_and_each_remedy_frees_what_it_promises(catalog):
    properties = settings_of(3, "merge-on-read")
    table = catalog.write("db.t", pairs(1, 2), partition_by="v", properties=properties)
    table.manage_snapshots().create_tag(head(table), "q1").commit()
    table.overwrite(pairs(3, 4))
    table.overwrite(pairs(5, 6))
    table.delete("id = 5")
    folder, upkeep = Path(table.location()), table.maintenance
    stray(folder / "data" / "old.parquet", content=b"x" * 1000)
    stray(folder / "data" / "young.parquet", NOW, b"x" * 200)
    stray(folder / "data" / ".hidden", content=b"x" * 30)
    stray(folder / "notes" / "mine.txt", content=b"x" * 4)

    report, before = upkeep.usage(), files_under(folder)

    assert (report.total_bytes, report.files) == (size_of(before), len(before))
    assert report.live_bytes == size_of(table.inspect.files()["file_path"].to_pylist())
    assert report.metadata_bytes == size_of(files_under(folder / "metadata"))
    orphans = report.orphan_bytes, report.old_orphan_bytes, report.young_orphan_bytes
    assert orphans == (1234, 1000, 200)
    assert report.expirable_bytes == 0
    assert "remove_orphans()" in str(report)
    assert "retain_last=1" in report._repr_html_()
    assert upkeep.remove_orphans().deleted_bytes == report.old_orphan_bytes
    assert upkeep.expire_snapshots(retain_last=1).deleted_bytes == report.retained_bytes > 0
    table.manage_snapshots().remove_tag("q1").commit()
    table.set_properties({"history.expire.max-snapshot-age-ms": 1})
    assert upkeep.usage().expirable_bytes == report.ref_bytes > 0
    assert upkeep.run().expiry.deleted_bytes >= report.ref_bytes


def test_adopted_files_are_counted_apart(catalog, tmp_path):
    pq.write_table(pairs(1), adopted := tmp_path / "theirs.parquet")
    catalog.create_namespace("db")
    table = catalog.create_table("db.t", pairs(1).schema, properties={"gc.enabled": "false"})
    assert table.maintenance.usage().total_bytes == size_of(files_under(table.location()))
    table.add_files([str(adopted)])
    report = fb.open_table(table.location()).maintenance.usage()
    assert (report.live_bytes, report.external_bytes) == (0, size_of([adopted]))
    assert report.total_bytes == size_of(files_under(table.location()))
    assert "gc.enabled" in report.obstacle


def test_a_data_path_of_its_own_is_included(catalog, tmp_path):
    table = catalog.write("db.t", pairs(1), properties={"write.data.path": str(tmp_path / "d")})
    report = table.maintenance.usage()
    assert report.live_bytes == size_of(file.file_path for file in data_files(table))
    assert report.external_bytes == report.orphan_bytes == 0
