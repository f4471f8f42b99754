"""`explain(analyze=True)`, checked against what a server and the file system saw."""

import os
import re
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import pyarrow as pa
import pytest

import floeberg as fb
from tests.servers.proxy import ALWAYS, HttpProxy, answer
from tests.storage.literal_bucket import LiteralBucket

MERGE_ON_READ = {"write.delete.mode": "merge-on-read"}
NAMES = ["manifest list", "manifests or index", "delete files", "data files"]


class RecordedBucket(LiteralBucket):
    """Records the key and the size of each reply to a read."""

    def __init__(self, server):
        super().__init__(server)
        self.sent = []

    def _read(self, key, wanted):
        reply = super()._read(key, wanted)
        self.sent.append((key, len(reply.body)))
        return reply

    def traffic(self, table):
        """The files, requests and bytes of each stage."""
        stored = {row["file_path"] for row in table.inspect.delete_files().to_pylist()}
        stages = [[], [], [], []]
        for key, size in self.seen:
            if "/metadata/" in key:
                stages[0 if "/snap-" in key else 1].append((key, size))
            else:
                stages[2 if f"s3://lake/{key}" in stored else 3].append((key, size))
        return [(len(dict(s)), len(s), sum(size for _, size in s)) for s in stages]

    def analyze(self, scan):
        fb.clear_cache()
        self.sent.clear()
        stages = scan.explain(analyze=True).stages
        self.seen = [*self.sent]
        return stages


@pytest.fixture
def bucket():
    with HttpProxy() as server:
        yield RecordedBucket(server)


@pytest.fixture
def remote(bucket, tmp_path):
    uri = f"sqlite:///{tmp_path}/remote.db"
    return fb.load_catalog("t", uri=uri, warehouse="s3://lake/wh", **bucket.properties)


def filled(catalog, version=2):
    """Three files of 100 rows, with 10 rows of the first marked as deleted."""
    properties = MERGE_ON_READ | {"format-version": version}
    for start in (0, 100, 200):
        rows = {"id": [*range(start, start + 100)]}
        table = catalog.write("db.t", rows, properties=properties)
    table.delete("id < 10")
    return table


def traffic(stages):
    return [(stage.files, stage.requests, stage.bytes) for stage in stages]


@pytest.mark.parametrize(("version", "indexed"), [(2, False), (3, True)])
def test_counts_are_those_that_the_server_saw(bucket, remote, version, indexed):
    table = filled(remote, version)
    if indexed:
        table.maintenance.build_index()
    stages = bucket.analyze(table.scan("id < 150"))
    assert [stage.name for stage in stages] == NAMES
    assert traffic(stages) == bucket.traffic(table)
    assert [stage.files for stage in stages] == [1, 1 if indexed else 4, 1, 2]
    assert [stage.rows for stage in stages] == [4, 3, 10, 140]
    assert all(stage.seconds > 0 for stage in stages)


@pytest.mark.servers
def test_the_gaps_between_merged_ranges_count_as_fetched(bucket, remote):
    noise = {name: [os.urandom(100) for _ in range(8000)] for name in "abcde"}
    table = remote.write("db.t", pa.table(noise))
    stages = bucket.analyze(table.scan(selected_fields=["a", "c"]))
    assert traffic(stages) == bucket.traffic(table)
    assert stages[3].bytes > 2_400_000


def test_a_retry_counts_as_a_request(tmp_path):
    with HttpProxy() as server:
        bucket = LiteralBucket(server)
        uri = f"sqlite:///{tmp_path}/remote.db"
        catalog = fb.load_catalog("t", uri=uri, warehouse="s3://lake/wh", **bucket.properties)
        table = catalog.write("db.t", {"id": [1]})
        server.reset()
        server.on("GET .*/snap-", answer(503))
        server.on("", bucket._serve, ALWAYS)
        fb.clear_cache()
        assert table.scan().explain(analyze=True).stages[0].requests == 2
        assert len(server.seen("GET .*/snap-")) == 2


@pytest.mark.servers
def test_other_threads_that_scan_the_same_table_are_not_counted(bucket, remote):
    table, finished = filled(remote), Event()
    scan = table.scan("id < 150")
    scan.to_arrow()
    alone = traffic(scan.explain(analyze=True).stages)

    def scan_on():
        while not finished.is_set():
            table.scan().to_arrow()

    with ThreadPoolExecutor(4) as pool:
        other = pool.submit(scan_on)
        try:
            found = [*pool.map(lambda _: traffic(scan.explain(analyze=True).stages), range(6))]
        finally:
            finished.set()
        other.result()
    assert [each[2:] for each in found] == [alone[2:]] * 6


def test_a_local_scan_fetches_its_files_and_then_finds_the_metadata_in_the_cache(catalog):
    table = filled(catalog)
    manifests = table.inspect.manifests()["length"].to_pylist()
    sizes = [
        os.path.getsize(table.current_snapshot().manifest_list.removeprefix("file://")),
        sum(manifests),
        sum(table.inspect.delete_files()["file_size_in_bytes"].to_pylist()),
        sum(table.inspect.data_files()["file_size_in_bytes"].to_pylist()),
    ]
    scan = table.scan()
    scan.plan_files()
    fb.clear_cache()
    cold, warm = (scan.explain(analyze=True).stages for _ in range(2))
    assert [stage.bytes for stage in cold] == sizes
    assert traffic(warm) == [(0, 0, 0), (0, 0, 0), *traffic(cold)[2:]]
    assert [stage.rows for stage in warm] == [4, 3, 10, 290]


def test_limits_empty_tables_and_incremental_scans(catalog):
    table = filled(catalog)
    assert table.scan(limit=5).explain(analyze=True).stages[3].rows == 5
    assert table.incremental_append_scan().explain(analyze=True).stages[3].rows == 300
    empty = catalog.create_table("db.empty", {"id": "long"})
    assert traffic(empty.scan().explain(analyze=True).stages) == [(0, 0, 0)] * 4


def test_the_stages_are_printed_only_after_a_run(catalog):
    scan = filled(catalog).scan()
    assert scan.explain().stages == ()
    text = str(scan.explain(analyze=True))
    assert text.startswith(f"{scan.explain()}\nStage ")
    assert re.search(r"^  data files +[\d.,]+ ms +3 +3 +[\d.]+ \w+ +290$", text, re.M)
