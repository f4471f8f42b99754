"""Planning on an S3 server that answers each request 30 ms late."""

import json
import time
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import urlsplit

import fastavro
import polars as pl
import pytest
from pyiceberg import manifest as pyiceberg_manifests
from pyiceberg.table import StaticTable

import floeberg as fb
from benches.harness import AtMost, Faster, Figure, Job
from benches.planners import in_new_process
from benches.planning_table import PlanningTable, order_after
from tests.servers.cloud import BUCKET, s3_server
from tests.servers.latency import delayed, traffic
from tests.support import manifests

SMALL_MANIFESTS = PlanningTable(files=20_000, per_manifest=100)
DELAY = 0.030
# Polars cannot plan without reading, so the filter opens every manifest and leaves no file.
ABSENT_ORDER = order_after(7777)
NO_FILE = f"order_id = {ABSENT_ORDER}"

COLD = Job(
    "Plan 200 manifests of 100 files on S3, 30 ms a request",
    Faster("floeberg, cold", than="Polars", times=1),
    Faster("floeberg, cold", than="PyIceberg", times=10),
    AtMost("floeberg, repeated", than="floeberg, cold"),
)
INDEXED = "floeberg, with an index"
FIRST_PLAN = Job(
    "First plan of 200,000 files on S3, 30 ms a request",
    Faster(INDEXED, than="Polars", times=3),
    Figure(INDEXED, "requests", "{} requests in sequence", at_most=6),
    Figure(INDEXED, "bytes", "{:.3f}x the bytes of the manifests", at_most=0.1),
    Faster("floeberg, without", than="Polars"),
)


def upload(client, table, prefix, scratch):
    """Copy a table's metadata into the bucket, with the links between its files changed.

    Returns the location of the copy, and the size of its manifests.
    """

    def put(path, data):
        key = f"{prefix}/metadata/{Path(path).name}"
        client.put_object(Bucket=BUCKET, Key=key, Body=data)
        return f"s3://{BUCKET}/{key}"

    metadata = json.loads(Path(table.metadata_file()).read_text())
    [snapshot] = metadata["snapshots"]
    with open(snapshot["manifest-list"], "rb") as original:
        listed = list(fastavro.reader(original))
    for entry in listed:
        path = Path(entry["manifest_path"])
        entry["manifest_path"] = put(path, path.read_bytes())
    relinked = scratch / "list.avro"
    manifests.write_avro(relinked, manifests.list_type(2), listed, name="manifest_file")
    snapshot["manifest-list"] = put(relinked, relinked.read_bytes())
    metadata["location"] = f"s3://{BUCKET}/{prefix}"
    location = put(table.metadata_file(), json.dumps(metadata).encode())
    return location, sum(entry["manifest_length"] for entry in listed)


@pytest.fixture(scope="module")
def lake(tmp_path_factory):
    with s3_server(tmp_path_factory.mktemp("s3")) as s3:
        folder = tmp_path_factory.mktemp("relay")
        small, _ = upload(s3.client(), SMALL_MANIFESTS, "small", folder)
        large, manifest_bytes = upload(s3.client(), PlanningTable(), "large", folder)
        with fb.load_catalog(warehouse=folder, **s3.properties()) as catalog:
            catalog.create_namespace("db")
            table = catalog.register_table("db.t", large)
            table.maintenance.build_index()
        with delayed(urlsplit(s3.endpoint).port, DELAY, folder) as endpoint:
            yield SimpleNamespace(
                properties=s3.properties(endpoint=endpoint),
                paths={COLD: small, FIRST_PLAN: large},
                indexed=table.metadata_location,
                manifest_bytes=manifest_bytes,
                relay=folder,
            )


def plan(lake):
    table = fb.open_table(lake.paths[COLD], properties=lake.properties)
    return len(table.scan(NO_FILE).plan_files())


def test_floeberg_cold(measure, lake):
    measure(COLD, "floeberg, cold", lambda: plan(lake), expect=0, setup=fb.clear_cache, rounds=25)


def test_floeberg_repeated(measure, lake):
    measure(COLD, "floeberg, repeated", lambda: plan(lake), expect=0, rounds=9, warmup=1)


def test_floeberg_with_an_index(measure, lake):
    with in_new_process(lake.indexed, NO_FILE, lake.properties) as (start, first_plan):
        result = measure(FIRST_PLAN, INDEXED, first_plan, setup=start, expect=0, rounds=9)
        since = time.time()
        first_plan(*start())
    requests, size = traffic(lake.relay, since, DELAY)
    result.figures = {"requests": requests, "bytes": size / lake.manifest_bytes}


def test_floeberg_without_an_index(measure, lake):
    with in_new_process(lake.paths[FIRST_PLAN], NO_FILE, lake.properties) as (start, first_plan):
        measure(FIRST_PLAN, "floeberg, without", first_plan, setup=start, expect=0, rounds=5)


@pytest.mark.parametrize("job", [COLD, FIRST_PLAN], ids=["small manifests", "200,000 files"])
def test_polars(measure, lake, job):
    def run():
        frame = pl.scan_iceberg(lake.paths[job], storage_options=lake.properties)
        return frame.filter(pl.col("order_id") == ABSENT_ORDER).collect().height

    measure(job, "Polars", run, expect=0, rounds=25 if job is COLD else 5, warmup=1)


def test_pyiceberg(measure, lake):
    def run():
        table = StaticTable.from_metadata(lake.paths[COLD], lake.properties)
        return len(list(table.scan(NO_FILE).plan_files()))

    measure(
        COLD, "PyIceberg", run, expect=0, setup=pyiceberg_manifests.clear_manifest_cache, rounds=3
    )
