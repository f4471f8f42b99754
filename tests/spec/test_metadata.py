import gzip
import json
import subprocess
import sys

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import TypeAdapter
from pyiceberg.table import update as their
from pyiceberg.table.metadata import TableMetadataUtil

import floeberg as fb
from floeberg.operations.new_columns import to_schema
from floeberg.spec import Snapshot, codec, decode_metadata, encode_metadata
from floeberg.spec import updates as u
from floeberg.spec.apply import apply_updates, log_previous
from floeberg.spec.create import creation_updates, define_table, new_metadata
from floeberg.spec.requirements import check_requirements, requirements_for

NOW = 2_000_000_000_000
OLDEST_FORM = {
    "format-version": 1,
    "location": "s3://bucket/t",
    "last-updated-ms": 1,
    "last-column-id": 1,
    "schema": {
        "type": "struct",
        "fields": [{"id": 1, "name": "x", "required": True, "type": "int"}],
    },
    "partition-spec": [
        {"name": "x", "transform": "identity", "source-id": 1},
        {"name": "b", "transform": "bucket[4]", "source-id": 1},
    ],
    "properties": None,
    "current-snapshot-id": 7,
    "snapshots": [{"snapshot-id": 7, "timestamp-ms": 1, "manifests": ["s3://bucket/t/m.avro"]}],
}


def fresh(version=2, **properties):
    schema = to_schema({"id": "long", "s": "struct<a: list<int>>"}, version)
    definition = define_table(
        schema,
        partition_by="bucket(4, id)",
        sort_by="id desc",
        properties={"format-version": version, **properties},
    )
    return new_metadata(definition, "/lake/t")


def commit_of(base, snapshot_id, branch="main"):
    v3 = base.format_version == 3
    snapshot = Snapshot(
        snapshot_id=snapshot_id,
        parent_snapshot_id=base.current_snapshot_id,
        sequence_number=base.last_sequence_number + 1 if base.format_version > 1 else 0,
        timestamp_ms=NOW + snapshot_id,
        manifest_list=f"/lake/t/{snapshot_id}.avro",
        summary={"operation": "append"},
        first_row_id=base.next_row_id,
        added_rows=10 if v3 else None,
    )
    return [u.AddSnapshot(snapshot), u.SetSnapshotRef(branch, snapshot_id, "branch")]


def with_snapshots(base, *ids):
    for snapshot_id in ids:
        base = apply_updates(base, commit_of(base, snapshot_id), NOW)
    return base


def document_of(metadata):
    return json.loads(encode_metadata(metadata))


def decode(document):
    return decode_metadata(json.dumps(document).encode(), "t.json")


@pytest.mark.parametrize("version", [1, 2, 3])
@pytest.mark.parametrize("ids", [(), (1, 2)])
def test_each_version_round_trips_and_pyiceberg_reads_it(version, ids):
    metadata = with_snapshots(fresh(version), *ids)
    data = encode_metadata(metadata)
    assert decode_metadata(data, "t") == decode_metadata(gzip.compress(data), "t") == metadata
    theirs = TableMetadataUtil.parse_raw(data.decode())
    assert (theirs.format_version, theirs.current_snapshot_id) == (version, max(ids, default=None))
    assert str(theirs.spec().fields[0].transform) == "bucket[4]"
    document = json.loads(data)
    assert ("schema" in document, "last-sequence-number" in document) == (version == 1, version > 1)
    assert document.get("next-row-id") == (10 * len(ids) if version == 3 else None)


def test_the_oldest_form_is_filled_in():
    metadata = decode(OLDEST_FORM)
    assert [field.field_id for field in metadata.spec().fields] == [1000, 1001]
    assert metadata.last_partition_id == 1001
    assert metadata.refs["main"].snapshot_id == 7
    assert metadata.current_snapshot().operation == "overwrite"
    assert metadata.sort_order().is_unsorted
    assert decode(document_of(metadata)) == metadata


def test_unknown_keys_survive_a_commit_at_any_depth():
    document = document_of(with_snapshots(fresh(), 1, 2))
    document["vendor"] = {"a": [1, None]}
    document["snapshots"][0]["vendor"] = "first"
    document["snapshots"][1]["vendor"] = "second"
    document["refs"]["main"]["vendor"] = 3
    document["partition-specs"][0]["fields"][0]["vendor"] = 4
    document["schemas"][0]["fields"][1]["type"]["fields"][0]["type"]["vendor"] = 5
    document["statistics"] = [{"snapshot-id": 2, "statistics-path": "s", "vendor": 6}]

    after = document_of(
        apply_updates(with_snapshots(decode(document), 3), [u.RemoveSnapshots((1,))], NOW)
    )
    assert [snapshot.get("vendor") for snapshot in after["snapshots"]] == ["second", None]
    assert after["refs"]["main"] == {"snapshot-id": 3, "type": "branch", "vendor": 3}
    for key in ("vendor", "partition-specs", "schemas", "statistics"):
        assert after[key] == document[key]


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"format-version": 4, "location": None}, "format version 4"),
        ({"format-version": 4}, "format version 4"),
        ({"encryption-keys": [{"key-id": "k"}]}, "encrypted"),
        ({"properties": {"encryption.key-id": "k"}}, "encrypted"),
        ({"vendor": json.loads("[" * 120 + "]" * 120)}, "at most 120 levels"),
    ],
)
def test_what_is_unsupported_says_so(change, reason):
    with pytest.raises(fb.UnsupportedError, match=rf"t\.json.*{reason}"):
        decode(document_of(fresh()) | change)


def test_the_nesting_limit_counts_no_brackets_in_strings():
    text = '[{"' * 500 + "\\"
    document = document_of(fresh()) | {"vendor": json.loads("[" * 119 + "]" * 119)}
    assert decode(document | {"properties": {"a": text}}).properties == {"a": text}
    with pytest.raises(fb.UnsupportedError, match="levels"):
        decode_metadata(b'{"a":' + b"[" * 1_000_000, "t.json")


def test_inflating_stops_at_the_size_limit(monkeypatch):
    monkeypatch.setattr(codec, "MAX_BYTES", 1 << 20)
    with pytest.raises(fb.UnsupportedError, match=r"t\.gz.*limited to 1 MiB"):
        decode_metadata(gzip.compress(b" " * (2 << 20)), "t.gz")


@pytest.mark.parametrize(
    "change",
    [
        {"format-version": None},
        {"current-schema-id": 9},
        {"default-spec-id": 9},
        {"current-snapshot-id": 1},
        {"snapshots": []},
        {"snapshots": "none"},
        {"schemas": None},
        {"partition-specs": [3]},
        {"format-version": 3},
    ],
)
def test_damage_names_the_file(change):
    with pytest.raises(fb.CorruptFileError, match=r"t\.json"):
        decode(document_of(with_snapshots(fresh(), 1, 2)) | change)


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_a_file_cut_anywhere_is_corrupt(pack):
    data = pack(encode_metadata(with_snapshots(fresh(), 1)))
    for length in range(len(data)):
        with pytest.raises(fb.CorruptFileError, match=r"t\.json"):
            decode_metadata(data[:length], "t.json")


@settings(max_examples=300)
@given(st.data())
def test_any_value_anywhere_reads_or_raises_our_error(data):
    place = document = document_of(with_snapshots(fresh(data.draw(st.integers(1, 3))), 1))
    while True:
        key = data.draw(st.sampled_from([*place] if type(place) is dict else range(len(place))))
        if not (place[key] and isinstance(place[key], dict | list) and data.draw(st.booleans())):
            break
        place = place[key]
    place[key] = data.draw(st.sampled_from([None, -1, 1.5, "", True, [], [[]], {}, {"type": []}]))
    try:
        metadata = decode(document)
    except (fb.CorruptFileError, fb.UnsupportedError) as error:
        assert "t.json" in str(error)  # noqa: PT017
    else:
        assert decode(document_of(metadata)).snapshots == metadata.snapshots


def test_pyiceberg_reads_our_updates_and_reaches_the_same_table():
    base, extra = with_snapshots(fresh(), 1), fb.Field(9, "n", "int", False)
    wider = msgspec.structs.replace(base.schema(), fields=(*base.schema().fields, extra))
    updates = [
        u.AddSchema(msgspec.structs.replace(wider, schema_id=1), 9),
        u.SetCurrentSchema(u.LAST_ADDED),
        u.AddSpec(msgspec.structs.replace(base.spec(), spec_id=1, fields=())),
        u.SetDefaultSpec(u.LAST_ADDED),
        *commit_of(base, 2),
        u.SetSnapshotRef("v1", 1, "tag", max_ref_age_ms=5),
        u.SetProperties({"a": "1"}),
        u.RemoveProperties(("write.parquet.compression-codec",)),
    ]
    their_base = TableMetadataUtil.parse_raw(encode_metadata(base).decode())
    wire = msgspec.json.encode(requirements_for(base, updates))
    for requirement in TypeAdapter(list[their.TableRequirement]).validate_json(wire):
        requirement.validate(their_base)
    parsed = TypeAdapter(tuple[their.TableUpdate, ...]).validate_json(msgspec.json.encode(updates))
    theirs = decode(json.loads(their.update_table_metadata(their_base, parsed).model_dump_json()))
    ours = apply_updates(base, updates, NOW)
    assert ours == msgspec.structs.replace(theirs, last_updated_ms=ours.last_updated_ms)


def test_creation_updates_describe_the_staged_table():
    staged = fresh(3)
    staged = msgspec.structs.replace(staged, properties={"owner": "finance"})
    made = apply_updates(None, creation_updates(staged), 0)

    def facts(table):
        layout = (table.schema().fields, table.spec().fields, table.sort_order().fields)
        owner = table.properties.get("owner")
        return table.table_uuid, table.format_version, table.location, owner, layout

    assert facts(made) == facts(staged)


def test_requirements_fail_only_for_what_the_updates_rely_on():
    base = with_snapshots(fresh(), 1)
    moved = with_snapshots(base, 2)
    check_requirements(moved, requirements_for(base, [u.SetProperties({"a": "b"})]))
    check_requirements(moved, requirements_for(base, [u.SetSnapshotRef("new", 1, "tag")]))
    for found, needs in [
        (moved, requirements_for(base, commit_of(base, 3))),
        (fresh(), requirements_for(base, [])),
        (None, requirements_for(base, [])),
        (base, requirements_for(None, [])),
    ]:
        with pytest.raises(fb.CommitConflictError):
            check_requirements(found, needs)


def test_a_taken_sequence_number_is_a_conflict_on_any_branch():
    base = with_snapshots(fresh(), 1)
    with pytest.raises(fb.CommitConflictError, match="sequence number 2"):
        apply_updates(with_snapshots(base, 2), commit_of(base, 3, "other"), NOW)


def test_the_snapshot_log_shows_only_what_readers_could_see():
    base = with_snapshots(fresh(), 1, 2, 3)
    both = [*commit_of(base, 4), *commit_of(with_snapshots(base, 4), 5)]
    after = apply_updates(base, both, NOW)
    assert [entry.snapshot_id for entry in after.snapshot_log] == [1, 2, 3, 5]
    expired = apply_updates(after, [u.RemoveSnapshots((2,))], NOW)
    assert [entry.snapshot_id for entry in expired.snapshot_log] == [3, 5]


def test_a_slow_clock_does_not_turn_the_logs_back():
    base = with_snapshots(fresh(), 1, 2)
    back = apply_updates(base, [u.SetSnapshotRef("main", 1, "branch")], 5)
    assert back.snapshot_log[-1].timestamp_ms == back.last_updated_ms == NOW + 2


def test_the_metadata_log_is_trimmed():
    metadata = fresh(**{"write.metadata.previous-versions-max": 2})
    for number in range(5):
        metadata = log_previous(metadata, metadata, f"{number}.json")
    assert [entry.metadata_file for entry in metadata.metadata_log] == ["3.json", "4.json"]


def test_importing_the_package_loads_nothing_heavy():
    heavy = "pyarrow", "floeberg._native", "floeberg.catalog", "sqlalchemy"
    code = f"import floeberg, sys; print([name for name in {heavy} if name in sys.modules])"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"
    assert all(hasattr(fb, name) for name in fb.__all__)
