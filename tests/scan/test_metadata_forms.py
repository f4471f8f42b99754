"""The forms in which writers old and new have spelled metadata, manifests and manifest lists."""

import gzip
import json
import os
import pickle
import shutil

import pytest

import floeberg as fb
from tests.support.manifests import rewrite_avro
from tests.support.scans import planned, raises_naming, selected

COLUMNS, BY_P = {"id": "int", "p": "string"}, [("identity", "p")]


@pytest.fixture
def filled(make):
    def build(**options):
        made = make(COLUMNS, BY_P, **options)
        made.append({"id": [0, 1, 2], "p": ["a", "b", None]})
        _, dropped = made.append({"id": [3, 99], "p": ["b", "c"]})
        made.commit(remove=[dropped])
        return made

    return build


def assert_filled(table):
    assert selected(table) == [0, 1, 2, 3]
    assert selected(table, "p = 'b'") == [1, 3]
    assert selected(table, "p IS NULL") == [2]
    assert len(planned(table, "p = 'b' AND id < 3")) == 1


def records_in(schema):
    if isinstance(schema, list):
        for branch in schema:
            yield from records_in(branch)
    elif isinstance(schema, dict):
        yield from [schema] * ("fields" in schema)
        yield from records_in([field["type"] for field in schema.get("fields", [])])
        yield from records_in(schema.get("items"))


def is_pair(record):
    return [field["name"] for field in record["fields"]] == ["key", "value"]


def without(*names):
    def change(schema):
        for record in records_in(schema):
            record["fields"] = [field for field in record["fields"] if field["name"] not in names]

    return change


@pytest.mark.parametrize("version", [1, 2, 3])
@pytest.mark.parametrize("codec", ["null", "deflate", "snappy", "zstandard", "bzip2"])
def test_codecs(filled, version, codec):
    assert_filled(filled(version=version, codec=codec).open())


def test_an_unknown_codec_is_named(filled):
    with pytest.raises(fb.UnsupportedError, match="xz"):
        filled(codec="xz").open().scan().to_arrow()


def test_a_block_for_each_entry(filled):
    assert_filled(filled(block=1).open())


def test_fields_are_found_by_id_in_any_order_among_unknown_ones(filled):
    extra = {
        "type": "map",
        "values": ["null", "double", {"type": "enum", "name": "e", "symbols": ["A"]}],
    }

    def shuffle(schema):
        schema["fields"].append({"name": "extra", "field-id": 9999, "type": extra})
        for record in records_in(schema):
            if not is_pair(record):
                record["fields"].reverse()
            for field in record["fields"]:
                if isinstance(field["type"], list):
                    field["type"].reverse()
                    del field["default"]
        for field in schema["fields"]:
            field["name"] = f"renamed_{field['name']}"

    def rename(records):
        for record in records:
            old = record | {"extra": {"k": "A", "l": 1.5, "m": None}}
            record.update({f"renamed_{name}": value for name, value in old.items()})

    made = filled()
    for path in [made.manifest_list, *made.manifest_paths]:
        rewrite_avro(path, schema=shuffle, records=rename)
    assert_filled(made.open())


def test_statistics_stored_value_first_are_not_taken_for_another_columns(make):
    made = make({"a": "int", "b": "int"})
    made.append({"a": [7, 8], "b": [None, 9]})
    rewrite_avro(
        made.manifest_paths[0],
        schema=lambda schema: [r["fields"].reverse() for r in records_in(schema) if is_pair(r)],
    )
    assert selected(made.open(), "a IS NOT NULL", "a") == [7, 8]
    assert selected(made.open(), "b IS NOT NULL", "a") == [8]
    (file,) = made.open().inspect.files().to_pylist()
    assert file["null_value_counts"] in (None, [(1, 0), (2, 1)])


def test_manifests_with_only_the_required_fields(filled):
    made = filled()
    optional = ["column_sizes", "nan_value_counts", "key_metadata", "split_offsets", "equality_ids"]
    for path in made.manifest_paths:
        rewrite_avro(path, schema=without(*optional, "sort_order_id", "file_sequence_number"))
    rewrite_avro(made.manifest_list, schema=without("partitions", "key_metadata"))
    assert_filled(made.open())


@pytest.mark.parametrize("absent", [False, True], ids=["null", "absent"])
def test_a_v1_manifest_list_without_counts(filled, absent):
    made = filled(version=1)
    counts = [f"{s}_{u}_count" for s in ("added", "existing", "deleted") for u in ("files", "rows")]
    rewrite_avro(
        made.manifest_list,
        schema=without("contains_nan", *counts * absent),
        records=lambda records: [record.update(dict.fromkeys(counts)) for record in records],
    )
    assert_filled(made.open())


def test_the_earliest_v1_metadata(filled):
    made = filled(version=1)
    kept = [
        "format-version",
        "location",
        "last-updated-ms",
        "last-column-id",
        "current-snapshot-id",
    ]
    metadata = {key: made.json()[key] for key in kept} | {
        "schema": {"type": "struct", "fields": made.schema["fields"]},
        "partition-spec": [{"name": "p1000", "transform": "identity", "source-id": 2}],
        "snapshots": [
            {"snapshot-id": made.snapshot_id(), "timestamp-ms": 1, "manifests": made.manifest_paths}
        ],
    }
    assert_filled(made.open(metadata))


def test_an_inline_manifest_names_its_own_spec(make):
    made = make(COLUMNS, BY_P, version=1)
    made.append({"id": [0], "p": ["abc"]})
    made.repartition(("void", "p"), ("bucket[4]", "id"))
    made.append({"id": [1], "p": ["abc"]})
    snapshot = made.metadata["snapshots"][-1]
    del snapshot["manifest-list"]
    snapshot["manifests"] = made.manifest_paths
    assert selected(made.open(), "p = 'abc' AND id IN (0, 1)") == [0, 1]


def test_a_table_upgraded_through_every_version(make):
    made = make(COLUMNS, BY_P, version=1)
    (old,) = made.append({"id": [0, 1, 2, 3], "p": ["a"] * 4})
    made.metadata["format-version"] = 2
    made.commit(made.position_deletes({old: [0]}), made.equality_deletes({"id": [1]}, ("a",)))
    (newer,) = made.append({"id": [4, 5], "p": ["a"] * 2})
    made.metadata["format-version"] = 3
    made.commit(*made.deletion_vectors({newer: [0]}))
    table = made.open()
    history = [selected(table, snapshot_id=s["snapshot-id"]) for s in made.metadata["snapshots"]]
    assert history == [[0, 1, 2, 3], [2, 3], [2, 3, 4, 5], [2, 3, 5]]


@pytest.mark.parametrize(
    "current", [{}, {"current-snapshot-id": -1}, {"current-snapshot-id": None}]
)
def test_a_table_without_snapshots(make, current):
    made = make(COLUMNS)
    table = made.open(made.json() | current)
    assert table.scan().to_arrow().column_names == ["id", "p"]
    assert selected(table) == selected(table, "id = 1") == []
    assert table.scan().plan_files().to_arrow().num_rows == 0


def test_sizes_and_offsets_may_be_recorded_wrongly(make):
    made = make({"id": "int"})
    files = [made.data_file({"id": [n, n + 1]}) for n in (0, 2, 4)]
    for file, size in zip(files, [0, 20, 10**12], strict=True):
        file.fields |= {"file_size_in_bytes": size, "split_offsets": [4, 10**13]}
    made.commit(*files)
    for length in 1, 10**12:
        rewrite_avro(made.manifest_list, records=lambda r, n=length: r[0].update(manifest_length=n))
        assert selected(made.open()) == list(range(6))


def test_an_imported_avro_file_has_no_record_count(make):
    made = make({"id": "int"})
    file = made.data_file({"id": [0, 1, 2]}, format="avro", stats=())
    file.fields["record_count"] = -1
    made.commit(file)
    assert selected(made.open()) == [0, 1, 2]
    assert selected(made.open(), "id > 0") == [1, 2]


def test_equality_ids_as_longs_and_days_as_plain_ints(make):
    def loosen(schema):
        for record in records_in(schema):
            for field in record["fields"]:
                if field["name"] == "equality_ids":
                    field["type"][1]["items"] = "long"
                if field["field-id"] == 1000:
                    field["type"] = ["null", "int"]

    made = make({"id": "int", "d": "date"}, [("day", "d")])
    made.append({"id": [0, 1, 2], "d": [5, 5, 6]})
    made.commit(made.equality_deletes({"id": [0]}, (5,)))
    for path, days in zip(made.manifest_paths, [[5], [5, 6]], strict=True):

        def renumber(records, days=days):
            for record, day in zip(records, days, strict=True):
                record["data_file"]["partition"]["p1000"] = day

        rewrite_avro(path, schema=loosen, records=renumber)
    assert selected(made.open(), "d = '1970-01-06'") == [1]


@pytest.mark.parametrize("name", ["00001-x.gz.metadata.json", "v1.metadata.json.gz"])
def test_gzip_metadata(filled, name):
    made = filled()
    path = made.folder / "metadata" / name
    path.write_bytes(gzip.compress(json.dumps(made.json()).encode()))
    assert_filled(fb.open_table(str(path)))
    assert_filled(fb.open_table(str(made.folder)))


@pytest.mark.parametrize(
    "hint", ["11", "11\n", "9", None], ids=["exact", "newline", "lagging", "none"]
)
def test_a_folder_opens_at_its_latest_version(make, hint):
    made = make({"id": "int"})
    for version in range(1, 12):
        made.append({"id": [version]})
        os.rename(made.save(), made.folder / "metadata" / f"v{version}.metadata.json")
    if hint:
        (made.folder / "metadata" / "version-hint.text").write_text(hint)
    assert selected(fb.open_table(str(made.folder))) == list(range(1, 12))


def test_a_moved_table_is_read_through_relocate(make, tmp_path):
    made, moved = make({"id": "int"}), tmp_path / "a b#c%20"
    (file,) = made.append({"id": [0, 1]})
    made.commit(made.position_deletes({file: [0]}))
    name = os.path.basename(made.save())
    shutil.move(made.folder, moved)
    path = str(moved / "metadata" / name)
    assert selected(fb.open_table(path, relocate={str(made.folder): str(moved)})) == [1]


def test_relocate_never_reads_outside_its_prefixes(make):
    made, other = make({"id": "int"}), make({"id": "int"})
    made.commit(stranger := other.data_file({"id": [0]}))
    table = fb.open_table(made.save(), relocate={str(made.folder): str(made.folder)})
    with raises_naming(fb.FloebergError, stranger.path):
        table.scan().to_arrow()


def test_a_plan_describes_its_files(filled):
    plan = filled().open().scan("p = 'b' AND id > 1").plan_files()
    (task,) = pickle.loads(pickle.dumps(list(plan)))
    assert plan.to_arrow()["file_path"].to_pylist() == [task.file.file_path]
    assert task.file.record_count == 1
    assert task.file.file_size_in_bytes == os.path.getsize(task.file.file_path)


def test_an_unknown_format_is_refused_only_when_it_would_be_read(make):
    made = make({"id": "int"})
    unknown = made.data_file({"id": [0]})
    unknown.fields["file_format"] = "LANCE"
    made.commit(unknown, made.data_file({"id": [1]}))
    assert selected(made.open(), "id = 1") == [1]
    with pytest.raises(fb.UnsupportedError, match="only Parquet, ORC and Avro"):
        made.open().scan().to_arrow()


@pytest.mark.parametrize("part", ["data", "deletes", "manifest", "list"])
def test_encryption_is_refused(make, part):
    made = make({"id": "int"}, version=3)
    files = {"data": made.data_file({"id": [0, 1]}), "deletes": made.equality_deletes({"id": [0]})}
    if part in files:
        files[part].fields["key_metadata"] = b"\x01key"
    for file in files.values():
        made.commit(file)
    if part == "manifest":
        rewrite_avro(made.manifest_list, records=lambda r: r[0].update(key_metadata=b"\x01key"))
    if part == "list":
        made.metadata["snapshots"][-1]["key-id"] = "k1"
        made.metadata["encryption-keys"] = [{"key-id": "k1", "encrypted-key-metadata": "AAAA"}]
    with pytest.raises(fb.UnsupportedError, match="ncrypt"):
        made.open().scan().to_arrow()


def test_format_v4_is_refused(make):
    made = make({"id": "int"})
    with pytest.raises(fb.UnsupportedError, match=r"version\D*4"):
        made.open(made.json() | {"format-version": 4})
