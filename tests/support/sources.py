"""Delta and Hudi tables to adopt. What `deltalake` and `hudi` cannot write is written by hand."""

import base64
import json
import string
import struct
import uuid
import warnings
import zlib
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyroaring import BitMap64

import floeberg as fb

_SYMBOLS = "!#$%&()*+-;<=>?@^_`{|}~", ".-:+=^!/*?&<>()[]{}@%$#"
_TO_Z85 = str.maketrans(
    string.ascii_uppercase + string.ascii_lowercase + _SYMBOLS[0],
    string.ascii_letters + _SYMBOLS[1],
)


def need_deltalake():
    return pytest.importorskip("deltalake", reason="deltalake needs Python 3.11")


def adopt(catalog, folder, name="old.t", **arguments):
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".* uses the files of", fb.FloebergWarning)
        return catalog.adopt(name, folder, **arguments)


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


class Delta:
    def __init__(self, folder):
        self.folder = folder
        self.library = need_deltalake()

    @property
    def table(self):
        return self.library.DeltaTable(self.folder)

    def write(self, rows, mode="append", **arguments):
        self.library.write_deltalake(self.folder, pa.table(rows), mode=mode, **arguments)

    def rows(self):
        query = self.library.QueryBuilder().register("t", self.table).execute("SELECT * FROM t")
        return pa.table(query.read_all()).select([f.name for f in self.table.schema().fields])

    def commit(self, *actions):
        path = self.folder / "_delta_log" / f"{self.table.version() + 1:020}.json"
        path.write_text("".join(json.dumps(action) + "\n" for action in actions))

    def actions(self, kind):
        commits = sorted((self.folder / "_delta_log").glob("?" * 20 + ".json"))
        lines = (json.loads(line) for path in commits for line in path.read_text().splitlines())
        return [line[kind] for line in lines if kind in line]

    def live_files(self):
        """The last `add` action of each file of the table."""
        live = pa.table(self.table.get_add_actions())["path"].to_pylist()
        return [*{add["path"]: add for add in self.actions("add") if add["path"] in live}.values()]

    def alter(self, change, **more):
        """Commit the fields and the configuration as `change` leaves them."""
        metadata = self.actions("metaData")[-1]
        schema = json.loads(metadata["schemaString"])
        change(schema["fields"], metadata["configuration"])
        self.commit({"metaData": metadata | more | {"schemaString": json.dumps(schema)}})

    def need_features(self, *features):
        versions = {"minReaderVersion": 3, "minWriterVersion": 7}
        self.commit(
            {"protocol": versions | {"readerFeatures": features, "writerFeatures": features}}
        )

    def mark_deleted(self, add, positions, kind="u"):
        """Give a file another deletion vector, of one of the storage types `u`, `p` and `i`."""
        bitmap = struct.pack("<I", 1681511377) + BitMap64(positions).serialize()
        vector = {"storageType": kind, "sizeInBytes": len(bitmap), "cardinality": len(positions)}
        if kind == "i":
            vector["pathOrInlineDv"] = _z85(bitmap)
        else:
            name = uuid.uuid4()
            path = self.folder / "ab" / f"deletion_vector_{name}.bin"
            path.parent.mkdir(exist_ok=True)
            framed = struct.pack(f">I{len(bitmap)}sI", len(bitmap), bitmap, zlib.crc32(bitmap))
            path.write_bytes(b"\x01" + framed * 2)
            vector["offset"] = 1 + len(framed)
            vector["pathOrInlineDv"] = "ab" + _z85(name.bytes) if kind == "u" else path.as_uri()
        removal = {key: add.get(key) for key in ("path", "deletionVector")} | {"dataChange": True}
        self.commit({"remove": removal}, {"add": add | {"deletionVector": vector}})


def _z85(data):
    return base64.b85encode(data, pad=True).decode().translate(_TO_Z85)


class Hudi:
    """A copy-on-write table of table version 6, partitioned by `city`."""

    def __init__(self, folder, **properties):
        self.folder, self._instant = folder, 20240101000000000
        stated = {
            "table.name": "trips",
            "table.type": "COPY_ON_WRITE",
            "table.version": 6,
            "timeline.layout.version": 1,
            "table.recordkey.fields": "id",
            "table.partition.fields": "city",
            "table.keygenerator.class": "org.apache.hudi.keygen.SimpleKeyGenerator",
            "datasource.write.hive_style_partitioning": "true",
        } | properties
        (folder / ".hoodie").mkdir(parents=True)
        lines = "".join(f"hoodie.{key}={value}\n" for key, value in stated.items())
        (folder / ".hoodie/hoodie.properties").write_text(lines)

    def write(self, groups, finish=True, replaced=()):
        """Write a new base file for each pair of a city and a file group's name."""
        self._instant += 1000
        written, kinds = {}, {pa.int64(): "long", pa.int32(): "int", pa.string(): "string"}
        for (city, group), columns in groups.items():
            rows = pa.table(columns)
            if "city" not in columns:
                rows = rows.append_column("city", pa.array([city] * len(rows)))
            path = f"city={city}/{group}-0_0-1-1_{self._instant}.parquet"
            (self.folder / path).parent.mkdir(exist_ok=True)
            (self.folder / path).with_name(".hoodie_partition_metadata").write_text("depth=1\n")
            times = pa.array([str(self._instant)] * len(rows))
            pq.write_table(rows.add_column(0, "_hoodie_commit_time", times), self.folder / path)
            written.setdefault(f"city={city}", []).append({"fileId": f"{group}-0", "path": path})
        fields = [{"name": f.name, "type": ["null", kinds[f.type]]} for f in rows.schema]
        schema = json.dumps({"type": "record", "name": "trip", "fields": fields})
        commit = {"partitionToWriteStats": written, "extraMetadata": {"schema": schema}}
        commit["partitionToReplaceFileIds"] = {f"city={c}": [f"{g}-0"] for c, g in replaced}
        action = "replacecommit" if replaced else "commit"
        (self.folder / f".hoodie/{self._instant}.{action}.requested").touch()
        if finish:
            (self.folder / f".hoodie/{self._instant}.{action}").write_text(json.dumps(commit))
