"""Planning on an S3 server that answers each request 30 ms late."""

import json
from pathlib import Path
from urllib.parse import urlsplit

import fastavro
import polars as pl
import pytest
from pyiceberg import manifest as pyiceberg_manifests
from pyiceberg.table import StaticTable

import floeberg as fb
from benches.harness import Faster, Job
from benches.planning_table import PlanningTable, order_after
from tests.servers.cloud import BUCKET, s3_server
from tests.servers.latency import delayed
from tests.support import manifests

TABLE = PlanningTable(files=20_000, per_manifest=100)
METADATA = f"s3://{BUCKET}/metadata/v1.metadata.json"
# Polars cannot plan without reading, so the filter opens every manifest and leaves no file.
ABSENT_ORDER = order_after(7777)
NO_FILE = f"order_id = {ABSENT_ORDER}"

COLD = Job(
    "Plan 200 manifests of 100 files on S3, 30 ms a request",
    Faster("floeberg, cold", than="Polars", times=1),
    Faster("floeberg, cold", than="PyIceberg", times=10),
)


def upload(client, scratch):
    """Copy the table's metadata into the bucket, with the links between its files changed."""

    def put(path, data):
        key = f"metadata/{Path(path).name}"
        client.put_object(Bucket=BUCKET, Key=key, Body=data)
        return f"s3://{BUCKET}/{key}"

    metadata = json.loads(Path(TABLE.metadata_file()).read_text())
    [snapshot] = metadata["snapshots"]
    with open(snapshot["manifest-list"], "rb") as original:
        listed = list(fastavro.reader(original))
    for entry in listed:
        path = Path(entry["manifest_path"])
        entry["manifest_path"] = put(path, path.read_bytes())
    relinked = scratch / "list.avro"
    manifests.write_avro(relinked, manifests.list_type(2), listed, name="manifest_file")
    snapshot["manifest-list"] = put(relinked, relinked.read_bytes())
    put(METADATA, json.dumps(metadata | {"location": f"s3://{BUCKET}"}).encode())


@pytest.fixture(scope="module")
def properties(tmp_path_factory):
    with s3_server(tmp_path_factory.mktemp("s3")) as s3:
        folder = tmp_path_factory.mktemp("relay")
        upload(s3.client(), folder)
        with delayed(urlsplit(s3.endpoint).port, 0.030, folder) as endpoint:
            yield s3.properties(endpoint=endpoint)


def plan(properties):
    return len(fb.open_table(METADATA, properties=properties).scan(NO_FILE).plan_files())


def test_floeberg_cold(measure, properties):
    measure(
        COLD, "floeberg, cold", lambda: plan(properties), expect=0, setup=fb.clear_cache, rounds=25
    )


def test_floeberg_repeated(measure, properties):
    measure(COLD, "floeberg, repeated", lambda: plan(properties), expect=0, rounds=9, warmup=1)


def test_polars(measure, properties):
    def run():
        frame = pl.scan_iceberg(METADATA, storage_options=properties)
        return frame.filter(pl.col("order_id") == ABSENT_ORDER).collect().height

    measure(COLD, "Polars", run, expect=0, rounds=25, warmup=1)


def test_pyiceberg(measure, properties):
    def run():
        return len(list(StaticTable.from_metadata(METADATA, properties).scan(NO_FILE).plan_files()))

    measure(
        COLD, "PyIceberg", run, expect=0, setup=pyiceberg_manifests.clear_manifest_cache, rounds=3
    )
