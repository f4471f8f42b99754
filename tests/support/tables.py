"""Small tables, and ways to look at what is on disk."""

import hashlib
import json
from pathlib import Path

import fastavro
import pyarrow as pa
import pytest

MODES = ("copy-on-write", "merge-on-read")
MERGING = {"commit.manifest.min-count-to-merge": 3}
KINDS = [(1, MODES[0]), (2, MODES[0]), (2, MODES[1]), (3, MODES[0]), (3, MODES[1])]
every_kind = pytest.mark.parametrize(("version", "mode"), KINDS)


def settings_of(version, mode=MODES[0], **more):
    modes = {f"write.{command}.mode": mode for command in ("delete", "update", "merge")}
    return {"format-version": version, **modes, **more}


def pairs(*ids, v="old"):
    return pa.table({"id": pa.array(ids, pa.int64()), "v": pa.array([v] * len(ids), pa.string())})


def ids_of(table, row_filter=None, **at):
    return sorted(table.scan(row_filter, **at).to_arrow()["id"].to_pylist())


def values_of(table, **at):
    """`v` by `id`, which must be unique."""
    rows = table.scan(**at).to_arrow()
    found = dict(zip(rows["id"].to_pylist(), rows["v"].to_pylist(), strict=True))
    assert len(found) == rows.num_rows, "a key is doubled"
    return found


def head(table):
    return table.current_snapshot().snapshot_id


def data_files(table, row_filter=None):
    return {task.file.file_path for task in table.scan(row_filter).plan_files()}


def files_under(folder):
    found = Path(folder).rglob("*")
    return {str(path) for path in found if path.is_file() and "catalog.db" not in path.name}


def digests(paths):
    return {path: hashlib.sha256(Path(path).read_bytes()).hexdigest() for path in paths}


def avro_records(path):
    with open(path, "rb") as file:
        return list(fastavro.reader(file))


def reachable_files(table):
    """Every file that the table's metadata leads to, found without floeberg."""
    metadata = json.loads(Path(table.metadata_location).read_text())
    found = {table.metadata_location, *(e["metadata-file"] for e in metadata["metadata-log"])}
    lists = {snapshot["manifest-list"] for snapshot in metadata["snapshots"]}
    manifests = {record["manifest_path"] for path in lists for record in avro_records(path)}
    for path in manifests:
        found |= {entry["data_file"]["file_path"] for entry in avro_records(path)}
    return found | lists | manifests | version_hint(table)


def version_hint(table):
    """The path of the table's hint, if it has one."""
    return {str(path) for path in Path(table.metadata.location).glob("metadata/version-hint.text")}


def assert_tidy(table):
    """The table's folder holds all that it needs, and nothing else."""
    assert files_under(table.location()) == reachable_files(table.refresh())


def lineage_of(table):
    """`_row_id` and `_last_updated_sequence_number`, by `id`."""
    reader = table._state.plan(table.current_snapshot()).read(["id"], lineage=True)
    rows = pa.Table.from_batches(list(reader), reader.schema)
    columns = [column.to_pylist() for column in rows.columns]
    return {key: (row_id, sequence) for key, row_id, sequence in zip(*columns, strict=True)}
