"""Tables of metadata alone, for timing scan planning. No contender writes them.

They look like Spark's: deflated manifests in 64 kB blocks, with full statistics for 20 columns,
partitioned by `day(ts)` and `bucket[16](customer_id)`, 1,000 files a day from 2024-01-01. The
Parquet files do not exist. File i holds `order_id` 1000 i to 1000 i + 899, so only column
statistics can find an order, and one that ends in 950 is in no file.

    python -m benches.planning_table [--files N] [--per-manifest N] [--delete-files N]
"""

import argparse
import json
import multiprocessing
import random
import shutil
import struct
import uuid
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

import fastavro

from benches.bulk_avro import END, NULL, PRESENT, append_records, binary, long, optional_map
from benches.harness import CACHE
from floeberg.lazy import cached_property
from tests.support import manifests
from tests.support.values import DAY

FILES_PER_DAY = 1000
ROWS_PER_FILE = 900
BUCKETS = 16
_FIRST_DAY = 19723
_PATH_ID, _POSITION_ID = 2147483546, 2147483545

_COLUMNS = {
    "order_id": "long",
    "ts": "timestamptz",
    "customer_id": "long",
    "country": "string",
    "amount": "double",
} | {f"c{n}": kind for n, kind in enumerate(["long", "string", "double", "int", "string"] * 3)}
_TYPES = dict(enumerate(_COLUMNS.values(), 1))
_SCHEMA = {
    "schema-id": 0,
    "type": "struct",
    "fields": [
        {"id": number, "name": name, "type": _TYPES[number], "required": False}
        for number, name in enumerate(_COLUMNS, 1)
    ],
}
_SPEC = {
    "spec-id": 0,
    "fields": [
        {"field-id": 1000, "name": "ts_day", "source-id": 2, "transform": "day"},
        {"field-id": 1001, "name": "customer_id_bucket", "source-id": 3, "transform": "bucket[16]"},
    ],
}
_PARTITION = [
    {"id": field["field-id"], "name": field["name"], "type": kind, "required": False}
    for field, kind in zip(_SPEC["fields"], ["date", "int"], strict=True)
]
_PACK = {
    kind: struct.Struct(code).pack
    for kind, code in [("long", "<q"), ("int", "<i"), ("double", "<d")]
}


def order_in(file_number):
    return 1000 * file_number + 5


def order_after(file_number):
    """An order that no file holds, though it lies within a manifest's range."""
    return 1000 * file_number + 950


@dataclass(frozen=True)
class PlanningTable:
    """Of five delete files, three hold positions in one data file, one holds positions in two
    files of a partition, and one holds order ids. They are spread evenly over the table."""

    files: int = 200_000
    per_manifest: int = 5000
    delete_files: int = 0

    @property
    def folder(self):
        return CACHE / f"planning-{self.files}-{self.per_manifest}-{self.delete_files}"

    @cached_property
    def _data_folder(self):
        return str(replace(self, delete_files=0).folder / "data")

    def metadata_file(self):
        """The path of the table's metadata. Writes the table if it is not in the cache."""
        path = self.folder / "metadata" / "v1.metadata.json"
        if not path.exists() or json.loads(path.read_text())["location"] != str(self.folder):
            shutil.rmtree(self.folder, ignore_errors=True)
            path.parent.mkdir(parents=True)
            path.write_text(json.dumps(self._write()))
        return str(path)

    def data_path(self, number):
        return self._path(number, f"{number:08}")

    def delete_path(self, number):
        return self._path(self.deleted_from(number)[0], f"{number:08}-deletes")

    def deleted_from(self, number):
        """The data files from which a delete file removes rows."""
        first = number * self.files // self.delete_files
        step = BUCKETS if first % FILES_PER_DAY < FILES_PER_DAY // 2 else -BUCKETS
        return [first, first + step] if number % 5 == 3 else [first]

    def _path(self, file_number, name):
        partition = "/".join(f"{k}={v}" for k, v in _partition(file_number).items())
        unique = uuid.uuid5(uuid.NAMESPACE_OID, name)
        return f"{self._data_folder}/{partition}/{name}-{unique}.parquet"

    def _data_entries(self, numbers, rng):
        """The columns of the manifest entries of these data files."""

        def drawn(encode, *limits):
            return [*map(encode, rng.choices(range(*limits), k=len(numbers)))]

        def bound(kind):
            return lambda value: binary(_PACK[kind](value))

        days = [_partition(number)["ts_day"] for number in numbers]
        instants = [sorted(rng.sample(range(day * DAY, (day + 1) * DAY), 2)) for day in days]
        orders = [(1000 * number, 1000 * number + ROWS_PER_FILE - 1) for number in numbers]
        lower, upper = {}, {}
        for key, ranges in (1, orders), (2, instants):
            lower[key], upper[key] = (
                [*map(bound("long"), end)] for end in zip(*ranges, strict=True)
            )
        for key, kind in list(_TYPES.items())[2:]:
            if kind == "string":
                lower[key] = drawn(lambda value: binary(b"a%07x" % value), 4096)
                upper[key] = drawn(lambda value: binary(b"w%07x" % value), 4096)
            else:
                lower[key], upper[key] = drawn(bound(kind), 100), drawn(bound(kind), 900, 99_999)
        added = long(1) + PRESENT + long(_snapshot_id(1)) + NULL + NULL
        return [
            added + long(0),
            [binary(self.data_path(number).encode()) for number in numbers],
            binary(b"PARQUET"),
            [b"".join(PRESENT + long(value) for value in _partition(n).values()) for n in numbers],
            long(ROWS_PER_FILE),
            drawn(long, 60_000, 90_000),
            *optional_map({key: drawn(long, 2000, 4000) for key in _TYPES}),
            *optional_map(dict.fromkeys(_TYPES, long(ROWS_PER_FILE))),
            *optional_map(dict.fromkeys(_TYPES, long(0))),
            *optional_map({key: long(0) for key, kind in _TYPES.items() if kind == "double"}),
            *optional_map(lower),
            *optional_map(upper),
            NULL,  # key metadata
            PRESENT + long(1) + long(4) + END,  # split offsets
            NULL,  # equality ids
            PRESENT + long(0),  # sort order
        ]

    def _delete_file(self, number, rng):
        targets, path = self.deleted_from(number), self.delete_path(number)
        if number % 5 == 4:
            bounds = {1: [_PACK["long"](1000 * targets[0] + offset) for offset in (10, 19)]}
            return _deletes(2, path, targets[0], 10, bounds, rng) | {"equality_ids": [1]}
        paths = sorted(self.data_path(target).encode() for target in targets)
        positions = [_PACK["long"](position) for position in (0, 9)]
        bounds = {_PATH_ID: [paths[0], paths[-1]], _POSITION_ID: positions}
        return _deletes(1, path, targets[0], 10 * len(targets), bounds, rng)

    def _write_manifest(self, numbers):
        deletes, rng = self.delete_files > 0, random.Random(numbers.start)
        files, sequence = [self._delete_file(n, rng) for n in numbers if deletes], 1 + deletes
        path = self.folder / "metadata" / f"{uuid.uuid4()}-m0.avro"
        manifests.write_avro(
            path,
            manifests.entry_type(2, _PARTITION),
            ({"status": 1, "snapshot_id": _snapshot_id(sequence), "data_file": f} for f in files),
            name="manifest_entry",
            header=manifests.manifest_header(2, _SCHEMA, _SPEC, "deletes" if deletes else "data"),
        )
        if not deletes:
            append_records(path, self._data_entries(numbers, rng))
            files = [{"partition": _partition(n), "record_count": ROWS_PER_FILE} for n in numbers]
        return {
            "manifest_path": str(path),
            "manifest_length": path.stat().st_size,
            "partition_spec_id": 0,
            "content": int(deletes),
            "added_snapshot_id": _snapshot_id(sequence),
            "added_files_count": len(files),
            "added_rows_count": sum(file["record_count"] for file in files),
            "partitions": [
                manifests.partition_summary("int", [f["partition"][part["name"]] for f in files])
                for part in _PARTITION
            ],
            **dict.fromkeys(["sequence_number", "min_sequence_number"], sequence),
            **{f"{s}_{u}_count": 0 for s in ("existing", "deleted") for u in ("files", "rows")},
        }

    def _write(self):
        numbers = range(self.delete_files or self.files)
        groups = [numbers[at : at + self.per_manifest] for at in numbers[:: self.per_manifest]]
        with ProcessPoolExecutor(mp_context=multiprocessing.get_context("spawn")) as pool:
            listed = list(pool.map(self._write_manifest, groups))
        if self.delete_files:
            base = json.loads(Path(replace(self, delete_files=0).metadata_file()).read_text())
            with open(base["snapshots"][0]["manifest-list"], "rb") as data_manifests:
                listed = [*fastavro.reader(data_manifests), *listed]
        sequence = listed[-1]["sequence_number"]
        path = self.folder / "metadata" / f"snap-{_snapshot_id(sequence)}-1-{uuid.uuid4()}.avro"
        manifests.write_avro(path, manifests.list_type(2), listed, name="manifest_file")
        return self._metadata(str(path), sequence)

    def _metadata(self, manifest_list, sequence):
        logged = {"snapshot-id": _snapshot_id(sequence), "timestamp-ms": 1_750_000_000_000}
        summary = {
            "operation": "delete" if self.delete_files else "append",
            "total-data-files": str(self.files),
            "total-delete-files": str(self.delete_files),
            "total-records": str(self.files * ROWS_PER_FILE),
        }
        snapshot = {"sequence-number": sequence, "manifest-list": manifest_list, "schema-id": 0}
        return {
            "format-version": 2,
            "table-uuid": str(uuid.uuid4()),
            "location": str(self.folder),
            "schemas": [_SCHEMA],
            "partition-specs": [_SPEC],
            "sort-orders": [{"order-id": 0, "fields": []}],
            **dict.fromkeys(["current-schema-id", "default-spec-id", "default-sort-order-id"], 0),
            "last-column-id": len(_COLUMNS),
            "last-partition-id": _PARTITION[-1]["id"],
            "last-sequence-number": sequence,
            "last-updated-ms": logged["timestamp-ms"],
            "current-snapshot-id": logged["snapshot-id"],
            "snapshots": [logged | snapshot | {"summary": summary}],
            "snapshot-log": [logged],
        }


def _snapshot_id(sequence):
    return 2**62 + sequence


def _partition(file_number):
    day = _FIRST_DAY + file_number // FILES_PER_DAY
    return {"ts_day": day, "customer_id_bucket": file_number % BUCKETS}


def _deletes(content, path, file_number, records, bounds, rng):
    def by_column(value):
        return [{"key": key, "value": value(key)} for key in bounds]

    return {
        "content": content,
        "file_path": path,
        "file_format": "PARQUET",
        "partition": _partition(file_number),
        "record_count": records,
        "file_size_in_bytes": rng.randrange(60_000, 90_000),
        "column_sizes": by_column(lambda _: rng.randrange(2000, 4000)),
        "value_counts": by_column(lambda _: records),
        "null_value_counts": by_column(lambda _: 0),
        "lower_bounds": by_column(lambda key: bounds[key][0]),
        "upper_bounds": by_column(lambda key: bounds[key][1]),
        "split_offsets": [4],
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Write a planning table and print its path.")
    for name, default in vars(PlanningTable()).items():
        parser.add_argument(f"--{name.replace('_', '-')}", type=int, default=default)
    print(PlanningTable(**vars(parser.parse_args())).metadata_file())
