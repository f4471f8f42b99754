"""Iceberg tables made file by file, with no Iceberg library, in any form that the spec allows.

Types are Iceberg type strings; `{"a": "int"}` is a struct, `["int"]` a list and
`("string", "int")` a map. Rows are dicts of columns.
"""

import copy
import itertools
import json
import uuid
from collections import defaultdict
from dataclasses import dataclass, replace

import floeberg as fb
from tests.support import datafiles, manifests
from tests.support.datafiles import LINEAGE_FIELDS, POSITION_FIELDS, STATISTICS
from tests.support.values import avro_value, transformed, transformed_type, values_of

FIRST_COMMIT_MS = 1_704_067_200_000  # 2024-01-01T00:00Z; each further commit is an hour later
EXISTING, ADDED, DELETED = range(3)
_WRITERS = {
    "parquet": datafiles.write_parquet,
    "orc": datafiles.write_orc,
    "avro": datafiles.write_avro_rows,
}


@dataclass(eq=False)
class File:
    """A data or delete file. `fields` is its `data_file` record; change it before committing."""

    fields: dict
    spec_id: int
    partition: tuple
    sequence_number: int | None = None
    """Set it to commit the file with an older data sequence number, as a compaction does."""

    @property
    def path(self):
        return self.fields["file_path"]


@dataclass
class _Entry:
    file: File
    status: int
    snapshot_id: int
    sequence_number: int
    file_sequence_number: int
    first_row_id: int | None = None


class Handmade:
    """`metadata` is the table's metadata JSON. Change it at will before `save` or `open`."""

    def __init__(self, folder, columns, partition_by=(), *, version=2, **avro_options):
        self.folder, self._avro_options = folder, avro_options
        self._last_id, self._names = 0, itertools.count()
        self._manifests = {None: []}
        for name in "data", "metadata":
            (folder / name).mkdir(parents=True)
        self.metadata = {
            "format-version": version,
            "table-uuid": str(uuid.uuid4()),
            "location": str(folder),
            "last-updated-ms": FIRST_COMMIT_MS,
            "last-sequence-number": 0,
            "next-row-id": 0,
            "schemas": [self._type(columns) | {"schema-id": 0}],
            "current-schema-id": 0,
            "partition-specs": [],
            "last-partition-id": 999,
            "sort-orders": [{"order-id": 0, "fields": []}],
            "default-sort-order-id": 0,
            "properties": {},
            "snapshots": [],
            "snapshot-log": [],
            "refs": {},
        }
        self.repartition(*partition_by)

    def _new_id(self):
        self._last_id += 1
        return self._last_id

    def _type(self, short):
        if isinstance(short, dict):
            fields = [{"id": self._new_id(), "name": name, "required": False} for name in short]
            kinds = [{"type": self._type(kind)} for kind in short.values()]
            return {"type": "struct", "fields": [a | b for a, b in zip(fields, kinds, strict=True)]}
        if isinstance(short, str):
            return short
        roles = ["element"] if isinstance(short, list) else ["key", "value"]
        kind = {"type": "list" if isinstance(short, list) else "map"}
        for role, member in zip(roles, short, strict=True):
            kind |= {f"{role}-id": self._new_id(), role: self._type(member)}
        return kind | {f"{roles[-1]}-required": False}

    @property
    def schema(self):
        return self.metadata["schemas"][-1]

    @property
    def spec(self):
        return self.metadata["partition-specs"][-1]

    def _siblings(self, parents):
        kind = self.schema
        for name in parents:
            kind = next(f["type"] for f in kind["fields"] if f["name"] == name)
            while "fields" not in kind:
                kind = kind.get("element") or kind["value"]
        return kind["fields"]

    def field(self, path):
        """A field of the current schema. A nested one is named by a tuple."""
        *parents, name = (path,) if isinstance(path, str) else path
        reserved = LINEAGE_FIELDS if not parents else []
        return next(f for f in self._siblings(parents) + reserved if f["name"] == name)

    def _new_schema(self, path):
        self.metadata["current-schema-id"] += 1
        number = {"schema-id": self.metadata["current-schema-id"]}
        self.metadata["schemas"].append(copy.deepcopy(self.schema) | number)
        return self._siblings(() if isinstance(path, str) else path[:-1])

    def add_column(self, path, kind, **keys):
        """`keys` go into the field's JSON, with dashes for underscores."""
        (field,) = self._type({path if isinstance(path, str) else path[-1]: kind})["fields"]
        self._new_schema(path).append(field | {k.replace("_", "-"): v for k, v in keys.items()})

    def change_column(self, path, **keys):
        self._new_schema(path)
        self.field(path).update(keys)

    def drop_column(self, path):
        self._new_schema(path).remove(self.field(path))

    def repartition(self, *pairs):
        """Make a new default spec of (transform, column) pairs."""
        specs, fields = self.metadata["partition-specs"], []
        known = {(f["transform"], f["source-id"]): f for spec in specs for f in spec["fields"]}
        for transform, path in pairs:
            source = self.field(path)["id"]
            if (transform, source) not in known:
                number = self.metadata["last-partition-id"] = self.metadata["last-partition-id"] + 1
                field = {"name": f"p{number}", "field-id": number, "transform": transform}
                known[transform, source] = field | {"source-id": source}
            fields.append(known[transform, source])
        self.metadata["default-spec-id"] = len(specs)
        specs.append({"spec-id": len(specs), "fields": fields})

    def _source(self, field_id):
        """The path and type of a field, in the latest schema that has it."""

        def walk(kind, parents):
            for field in kind.get("fields", []) if isinstance(kind, dict) else []:
                path = (*parents, field["name"])
                yield from [(path, field["type"])] * (field["id"] == field_id)
                yield from walk(field["type"], path)

        return next(found for s in self.metadata["schemas"][::-1] for found in walk(s, ()))

    def partitions_of(self, rows):
        """Each row's partition in the default spec."""
        columns = []
        for field in self.spec["fields"]:
            (top, *inner), kind = self._source(field["source-id"])
            values = values_of(datafiles.as_array(self.field(top), rows[top]))
            for name in inner:
                values = [value and value[name] for value in values]
            columns.append([transformed(field["transform"], kind, value) for value in values])
        return list(zip(*columns, strict=True)) if columns else [()] * _length(rows)

    def _path(self, folder, suffix):
        return self.folder / folder / f"{next(self._names):04}-{uuid.uuid4()}{suffix}"

    def _file(self, path, content, records, spec_id, partition):
        fields = {
            "content": content,
            "file_path": str(path),
            "file_format": path.suffix[1:].upper(),
            "record_count": records,
            "file_size_in_bytes": path.stat().st_size,
            "block_size_in_bytes": 64 << 20,
        }
        return File(fields, spec_id, partition)

    def _write(self, fields, rows, content, partition, spec_id=None, **options):
        keep, cut = options.pop("stats", STATISTICS), options.pop("cut", None)
        form = options.pop("format", "parquet")
        path, columns = self._path("data", f".{form}"), list(rows.values())
        _WRITERS[form](path, fields, columns, **options)
        spec_id = self.spec["spec-id"] if spec_id is None else spec_id
        file = self._file(path, content, _length(rows), spec_id, partition)
        measured = datafiles.statistics(fields, columns, cut=cut) if keep else {}
        file.fields |= {name: measured[name] for name in keep}
        return file

    def data_file(self, rows, partition=None, **options):
        """A file of exactly these columns, in the first row's partition unless one is given.

        Options: `format`; `stats`, the maps to record; `cut`, the length of string bounds;
        `field_ids=False`; and those of `pyarrow.parquet.write_table`, `save_orc` or `write_avro`.
        """
        partition = self.partitions_of(rows)[0] if partition is None else partition
        return self._write([self.field(name) for name in rows], rows, 0, partition, **options)

    def equality_deletes(self, rows, partition=(), *, keys=None, **options):
        file = self._write([self.field(name) for name in rows], rows, 2, partition, **options)
        file.fields["equality_ids"] = [self.field(key)["id"] for key in keys or rows]
        return file

    def position_deletes(self, positions_by_file, **options):
        """One delete file, in the partition of the first of the data files."""
        pairs = sorted((f.path, p) for f, positions in positions_by_file.items() for p in positions)
        rows = {"file_path": [pair[0] for pair in pairs], "pos": [pair[1] for pair in pairs]}
        first = next(iter(positions_by_file))
        return self._write(POSITION_FIELDS, rows, 1, first.partition, first.spec_id, **options)

    def deletion_vectors(self, positions_by_file):
        """One vector for each data file, all in one Puffin file."""
        path, vectors = self._path("data", ".puffin"), []
        spans = datafiles.write_puffin(path, {f.path: p for f, p in positions_by_file.items()})
        for (target, positions), span in zip(positions_by_file.items(), spans, strict=True):
            vectors.append(self._file(path, 1, len(positions), target.spec_id, target.partition))
            vectors[-1].fields |= {"content_offset": span[0], "content_size_in_bytes": span[1]}
            vectors[-1].fields["referenced_data_file"] = target.path
        return vectors

    def append(self, rows, *, branch="main", **options):
        """Commit one data file for each partition. Returns the files."""
        groups = defaultdict(list)
        partitions = self.partitions_of(rows)
        for number, partition in enumerate(partitions):
            groups[repr(partition)].append(number)
        files = [
            self.data_file(_take(rows, numbers), partitions[numbers[0]], **options)
            for numbers in groups.values()
        ]
        self.commit(*files, branch=branch)
        return files

    def snapshot_id(self, ref="main"):
        return self.metadata["refs"].get(ref, {}).get("snapshot-id")

    @property
    def manifest_list(self):
        return self.metadata["snapshots"][-1]["manifest-list"]

    @property
    def manifest_paths(self):
        return [listed["manifest_path"] for listed, _ in self._manifests[self.snapshot_id()]]

    def commit(self, *added, remove=(), branch="main"):
        """Add a snapshot, and return its id. A new branch starts from main."""
        metadata, version = self.metadata, self.metadata["format-version"]
        number, parent = len(metadata["snapshots"]), self.snapshot_id(branch) or self.snapshot_id()
        snapshot_id = 7_000_000_000_000_000_000 - number
        sequence = metadata["last-sequence-number"] = metadata["last-sequence-number"] + (
            version > 1
        )
        groups, kept = defaultdict(list), []
        for file in added:
            data_sequence = sequence if file.sequence_number is None else file.sequence_number
            entry = _Entry(file, ADDED, snapshot_id, data_sequence, sequence)
            groups[file.spec_id, file.fields["content"] > 0].append(entry)
        for listed, entries in self._manifests[parent]:
            live = [entry for entry in entries if entry.status != DELETED]
            if any(entry.file in remove for entry in live):
                groups[listed["manifest_path"]] = [
                    replace(entry, status=DELETED, snapshot_id=snapshot_id)
                    if entry.file in remove
                    else replace(entry, status=EXISTING)
                    for entry in live
                ]
            elif live:
                kept.append((dict(listed), [replace(entry) for entry in entries]))
        listing = [(self._manifest(e, snapshot_id, sequence), e) for e in groups.values()] + kept
        self._manifests[snapshot_id] = listing
        lineage = self._assign_row_ids(listing) if version >= 3 else {}

        path, kind = self._path("metadata", "-list.avro"), manifests.list_type(version)
        records = [listed for listed, _ in listing]
        manifests.write_avro(path, kind, records, name="manifest_file", **self._avro_options)
        now = metadata["last-updated-ms"] = FIRST_COMMIT_MS + number * 3_600_000
        snapshot = {"snapshot-id": snapshot_id, "timestamp-ms": now, "manifest-list": str(path)}
        snapshot |= {"schema-id": self.schema["schema-id"], **lineage}
        snapshot |= {"sequence-number": sequence} if version > 1 else {}
        snapshot |= {"parent-snapshot-id": parent} if parent else {}
        metadata["snapshots"].append(snapshot | {"summary": _summary(listing, added, remove)})
        metadata["refs"][branch] = {"snapshot-id": snapshot_id, "type": "branch"}
        if branch == "main":
            metadata["current-snapshot-id"] = snapshot_id
            metadata["snapshot-log"].append({"snapshot-id": snapshot_id, "timestamp-ms": now})
        return snapshot_id

    def _assign_row_ids(self, listing):
        first = self.metadata["next-row-id"]
        for listed, entries in listing:
            if listed["content"] == 0 and "first_row_id" not in listed:
                next_id = listed["first_row_id"] = self.metadata["next-row-id"]
                for entry in entries:
                    if entry.status != DELETED and entry.first_row_id is None:
                        entry.first_row_id = next_id
                        next_id += entry.file.fields["record_count"]
                rows = listed["added_rows_count"] + listed["existing_rows_count"]
                self.metadata["next-row-id"] += rows
        return {"first-row-id": first, "added-rows": self.metadata["next-row-id"] - first}

    def _manifest(self, entries, snapshot_id, sequence):
        version, first = self.metadata["format-version"], entries[0].file
        spec, deletes = self.metadata["partition-specs"][first.spec_id], first.fields["content"] > 0
        fields = [
            {"id": f["field-id"], "name": f["name"], "required": False}
            | {"type": transformed_type(f["transform"], self._source(f["source-id"])[1])}
            for f in spec["fields"]
        ]
        kind, records = manifests.entry_type(version, fields, references=deletes), []
        for entry in entries:
            partition = dict(zip((f["name"] for f in fields), entry.file.partition, strict=True))
            file = entry.file.fields | {"partition": partition, "first_row_id": entry.first_row_id}
            record = vars(entry) | {"data_file": file}
            if entry.status == ADDED and version > 1:
                record |= {"snapshot_id": None, "file_sequence_number": None}
                record["sequence_number"] = entry.file.sequence_number
            records.append(avro_value(kind, record))
        path = self._path("metadata", "-m0.avro")
        header = manifests.manifest_header(version, self.schema, spec, ["data", "deletes"][deletes])
        options = {"name": "manifest_entry", "header": header, **self._avro_options}
        manifests.write_avro(path, kind, records, **options)
        live = [entry.sequence_number for entry in entries if entry.status != DELETED]
        listed = {
            "manifest_path": str(path),
            "manifest_length": path.stat().st_size,
            "partition_spec_id": first.spec_id,
            "content": int(deletes),
            "sequence_number": sequence,
            "min_sequence_number": min(live, default=sequence),
            "added_snapshot_id": snapshot_id,
            "partitions": [
                manifests.partition_summary(f["type"], [e.file.partition[i] for e in entries])
                for i, f in enumerate(fields)
            ],
        }
        for status, word in enumerate(["existing", "added", "deleted"]):
            counts = [e.file.fields["record_count"] for e in entries if e.status == status]
            listed |= {f"{word}_files_count": len(counts), f"{word}_rows_count": sum(counts)}
        return listed

    def json(self):
        """The metadata, with only the keys of its format version."""
        metadata = copy.deepcopy(self.metadata) | {"last-column-id": self._last_id}
        if metadata["format-version"] < 3:
            del metadata["next-row-id"]
        if metadata["format-version"] == 1:
            del metadata["last-sequence-number"]
            metadata |= {"schema": self.schema, "partition-spec": self.spec["fields"]}
        return metadata

    def save(self, metadata=None):
        """Write a new metadata file, and return its path."""
        path = self._path("metadata", ".metadata.json")
        path.write_text(json.dumps(metadata or self.json()))
        return str(path)

    def open(self, metadata=None):
        return fb.open_table(self.save(metadata))


def _length(rows):
    return len(next(iter(rows.values())))


def _take(rows, numbers):
    return {
        name: [column[i] for i in numbers] if isinstance(column, list) else column.take(numbers)
        for name, column in rows.items()
    }


def _summary(listing, added, removed):
    live = [e.file.fields for _, entries in listing for e in entries if e.status != DELETED]
    data = [fields["record_count"] for fields in live if fields["content"] == 0]
    appends = not removed and all(file.fields["content"] == 0 for file in added)
    return {
        "operation": "append" if appends else "overwrite",
        "total-data-files": str(len(data)),
        "total-delete-files": str(len(live) - len(data)),
        "total-records": str(sum(data)),
    }
