"""A table with a varied history, and checks that its copy or relocation is whole."""

import json
from pathlib import Path

import pyarrow.parquet as pq

from tests.support.oracles import duckdb_rows, pyiceberg_table
from tests.support.tables import avro_records, head, ids_of, lineage_of, pairs, settings_of

PATH_ID = 2147483546


def with_history(catalog, version, name="db.t", **more):
    """It has the ids 1, 3, 5 and 6, a tag, a branch, and from version 2 on superseded deletes."""
    mode = "merge-on-read" if version > 1 else "copy-on-write"
    settings = settings_of(version, mode, **more)
    table = catalog.write(name, pairs(1, 2, 3, 4), partition_by="v", properties=settings)
    table.manage_snapshots().create_tag(head(table), "first").commit()
    table.delete("id = 2")
    table.manage_snapshots().create_branch(head(table), "side").commit()
    table.append(pairs(9), branch="side")
    table.append(pairs(5, 6, v="new"))
    table.delete("id = 4")
    return table


def history_of(table):
    """All that a copy keeps."""
    snapshots = {
        s.snapshot_id: (
            s.parent_snapshot_id,
            s.sequence_number,
            s.timestamp_ms,
            s.first_row_id,
            ids_of(table, snapshot_id=s.snapshot_id),
        )
        for s in table.snapshots()
    }
    lineage = lineage_of(table) if table.metadata.format_version > 2 else None
    return snapshots, table.refs(), table.metadata.schemas, lineage


def assert_stands_alone(table, folder):
    """Every path lies in `folder` and every size is true, as found without floeberg."""

    def check(path, size=None):
        assert Path(path).is_relative_to(folder)
        assert size in (None, Path(path).stat().st_size)

    for snapshot in json.loads(Path(table.metadata_location).read_text())["snapshots"]:
        check(snapshot["manifest-list"])
        total = 0
        for listed in avro_records(snapshot["manifest-list"]):
            check(listed["manifest_path"], listed["manifest_length"])
            for entry in avro_records(listed["manifest_path"]):
                file = entry["data_file"]
                assert Path(file["file_path"]).is_relative_to(folder)
                assert Path(file.get("referenced_data_file") or folder).is_relative_to(folder)
                if entry["status"] != 2:
                    check(file["file_path"], file["file_size_in_bytes"])
                    total += file.get("content_size_in_bytes") or file["file_size_in_bytes"]
                    if file.get("content") == 1:
                        _check_deletes(file, check)
        assert int(snapshot["summary"].get("total-files-size", total)) == total
    assert not table.maintenance.verify(deep=True).problems


def _check_deletes(file, check):
    if file["file_format"] == "PUFFIN":
        assert json.dumps(file["referenced_data_file"]) in Path(file["file_path"]).read_text("l1")
        return
    paths = pq.ParquetFile(file["file_path"]).read()["file_path"].to_pylist()
    assert paths == sorted(paths)
    for path in {*paths}:
        check(path)
    for key, end in (("lower_bounds", paths[0]), ("upper_bounds", paths[-1])):
        bounds = {pair["key"]: pair["value"] for pair in file[key] or ()}
        assert bounds.get(PATH_ID, end.encode()) == end.encode()


def assert_others_read(table, ids):
    assert sorted(duckdb_rows(table)["id"].to_pylist()) == ids
    assert sorted(pyiceberg_table(table).scan().to_arrow()["id"].to_pylist()) == ids
