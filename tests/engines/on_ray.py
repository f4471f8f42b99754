"""Tests that need a Ray cluster. test_ray.py runs them, in a network namespace of their own."""

import os
import pickle
import re
import signal
import threading
import time
from itertools import count
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pytest

import floeberg as fb
from tests.engines.test_pieces import SMALL_GROUPS, noise
from tests.pyiceberg_scripts.test_guide import ON_RAY, compare
from tests.servers.isolated import is_isolated
from tests.servers.proxy import ALWAYS, HttpProxy, Reply, edit_json
from tests.servers.served import served_process
from tests.support.datafiles import save_orc
from tests.support.oracles import assert_same_rows, duckdb_rows
from tests.support.tables import assert_tidy, files_under, settings_of

NODE = {"node_ip_address": "127.0.0.1", "object_store_memory": 200 << 20}
SMALL_TASKS = {"floeberg.write.buffer-bytes": 200_000}
"""With this, a few thousand rows are too many for one task."""


@pytest.fixture(scope="module")
def cluster():
    """A head node that does no work, and two worker nodes of one core each."""
    assert is_isolated(), "run these tests through test_ray.py"
    from ray.cluster_utils import Cluster

    cluster = Cluster()
    try:
        cluster.add_node(num_cpus=0, include_dashboard=False, **NODE)
        for _ in range(2):
            cluster.add_node(num_cpus=1, **NODE)
        yield cluster
    finally:
        cluster.shutdown()


@pytest.fixture(scope="module", autouse=True)
def ray(cluster):
    import ray.data

    ray.init(cluster.address, _node_ip_address="127.0.0.1")
    ray.data.DataContext.get_current().enable_progress_bars = False
    yield ray
    ray.shutdown()


@pytest.fixture
def engine():
    from floeberg.engines import ray

    return ray


def dying_once(work, marker):
    """`work`, but the first worker to finish it is killed before it can say so."""

    def run(*arguments):
        result = work(*arguments)
        try:
            os.close(os.open(marker, os.O_CREAT | os.O_EXCL))
        except FileExistsError:
            return result
        return os.kill(os.getpid(), signal.SIGKILL)

    return run


def rows_of(dataset):
    return pa.concat_tables(dataset.iter_batches(batch_size=None, batch_format="pyarrow"))


def test_reading_splits_a_large_file_and_survives_a_killed_worker(ray, catalog, tmp_path):
    table = catalog.write("db.t", noise(range(100_000)), properties=SMALL_GROUPS)
    table.delete("text LIKE 'a%'")

    def with_node(batch):
        node = ray.get_runtime_context().get_node_id()
        return batch.append_column("node", pa.repeat(node, len(batch)))

    dataset = table.scan("id >= 10").to_ray(tasks=8)
    work = dying_once(with_node, tmp_path / "killed")
    rows = rows_of(dataset.map_batches(work, batch_format="pyarrow", batch_size=None))
    assert (tmp_path / "killed").exists()
    assert pc.count_distinct(rows["node"]).as_py() == 2
    assert_same_rows(rows.drop_columns("node"), duckdb_rows(table, "id >= 10"))


def test_the_stripes_of_an_orc_file_are_shared_out(catalog, tmp_path):
    rows = pa.table(noise(range(20_000)))
    table = catalog.add_files("db.t", save_orc(tmp_path / "a.orc", rows, stripe_rows=3000))
    assert_same_rows(rows_of(table.scan("id >= 10").to_ray(tasks=4)), rows.slice(10))


def test_limits_empty_scans_and_every_kind_of_column(ray, sales):
    dataset = sales.scan().to_ray()
    assert (dataset.count(), dataset.columns()) == (20, sales.schema().column_names)
    assert_same_rows(rows_of(pickle.loads(ray.cloudpickle.dumps(dataset))), sales.scan().to_arrow())
    assert len(rows_of(sales.scan("id > 2", limit=6).to_ray())) == 6
    nothing = sales.scan("id < 0", ["city"]).to_ray()
    assert (nothing.columns(), nothing.take_all()) == (["city"], [])


def test_a_retried_write_doubles_nothing(ray, engine, catalog, tmp_path, monkeypatch):
    write, killed = engine.write, tmp_path / "killed"
    monkeypatch.setattr(
        engine, "write", lambda data, work, size: write(data, dying_once(work, killed), size)
    )
    properties = {"write.target-file-size-bytes": 50_000}
    table = catalog.write("db.t", {"id": [-1]}, properties=properties)
    table.append(ray.data.range(40_000, override_num_blocks=4))
    assert killed.exists()
    assert len(table.snapshots()) == 2
    assert_same_rows(duckdb_rows(table), {"id": range(-1, 40_000)})
    assert_tidy(table)


def numbered(ray, start, stop, v, blocks=4):
    """A dataset of the ids in a range, each with `v` and some text that does not compress."""

    def fill(batch):
        ids = pc.add(batch["id"], start)
        text = pc.random(len(ids), initializer=ids[0].as_py()).cast(pa.string())
        return pa.table({"id": ids, "v": pa.repeat(v, len(ids)), "text": text})

    dataset = ray.data.range(stop - start, override_num_blocks=blocks)
    return dataset.map_batches(fill, batch_format="pyarrow", batch_size=None)


def merge_all(table, source):
    merge = table.merge(source, on="id").when_matched_update_all()
    return merge.when_not_matched_insert_all().execute()


def test_a_shuffle_gives_each_partition_one_file(ray, catalog):
    dataset = numbered(ray, 0, 40_000, "old", blocks=8)
    table = catalog.write("db.t", dataset, partition_by="bucket(6, id)", properties=SMALL_TASKS)
    assert len(table.scan().plan_files()) == 6
    assert_same_rows(duckdb_rows(table), rows_of(dataset))
    assert_tidy(table)


@pytest.mark.parametrize(
    ("write", "version", "mode"),
    [
        (lambda table, source: table.upsert(source, "id"), 2, "copy-on-write"),
        (merge_all, 3, "merge-on-read"),
        (lambda table, source: table.overwrite(source, "id >= 15000"), 2, "merge-on-read"),
    ],
    ids=["upsert", "merge", "overwrite"],
)
def test_a_change_survives_a_worker_that_is_killed_after_it_has_written_files(
    ray, catalog, tmp_path, monkeypatch, write, version, mode
):
    from floeberg.operations.on_ray import groups, keyed

    killed, properties = tmp_path / "killed", settings_of(version, mode) | SMALL_TASKS
    old = rows_of(numbered(ray, 0, 20_000, "old"))
    table = catalog.write("db.t", old, partition_by="bucket(6, id)", properties=properties)
    for module, task in (keyed, "_change_group"), (groups, "_remove_from"):
        monkeypatch.setattr(module, task, dying_once(getattr(module, task), killed))
    write(table, numbered(ray, 15_000, 30_000, "new"))
    assert killed.exists()
    expected = {"id": range(30_000), "v": ["old"] * 15_000 + ["new"] * 15_000}
    assert_same_rows(duckdb_rows(table).select(["id", "v"]), expected)
    assert_tidy(table)


def test_an_upsert_survives_the_loss_of_a_node_with_its_rows(
    ray, engine, cluster, catalog, monkeypatch
):
    old = rows_of(numbered(ray, 0, 200_000, "old"))
    properties = {"floeberg.write.buffer-bytes": 8 << 20}
    table = catalog.write("db.t", old, partition_by="bucket(6, id)", properties=properties)
    each_stored, rounds = engine.each_stored, count(1)

    def replace_a_node(*arguments):
        stored = each_stored(*arguments)
        if next(rounds) == 4:  # The source's rows have been routed to the groups of files.
            cluster.remove_node(next(iter(cluster.worker_nodes)))
            cluster.add_node(num_cpus=1, **NODE)
        return stored

    monkeypatch.setattr(engine, "each_stored", replace_a_node)
    result = table.upsert(numbered(ray, 100_000, 300_000, "new"), "id")
    assert (result.rows_updated, result.rows_inserted) == (100_000, 100_000)
    assert next(rounds) > 4
    expected = {"id": range(300_000), "v": ["old"] * 100_000 + ["new"] * 200_000}
    assert_same_rows(duckdb_rows(table).select(["id", "v"]), expected)
    assert_tidy(table)


def test_the_memory_of_the_driver_does_not_grow_with_the_rows(ray, catalog):
    def peak_for(rows):
        with AnonymousMemory() as memory:
            first = numbered(ray, 0, rows, "old", blocks=8)
            properties = {"floeberg.write.buffer-bytes": 32 << 20}
            table = catalog.write(
                f"db.t{rows}", first, partition_by="bucket(4, id)", properties=properties
            )
            table.upsert(numbered(ray, rows // 2, rows * 3 // 2, "new", blocks=8), "id")
            merge_all(table, numbered(ray, rows, rows * 2, "last", blocks=8))
            table.overwrite(numbered(ray, 0, rows // 2, "old", blocks=8), "v = 'old'")
        assert table.scan().count() == 2 * rows
        return memory.peak

    # The larger table has 150 MB of rows, and each of its sources half of that.
    small, large = peak_for(100_000), peak_for(2_000_000)
    assert large - small < 20 << 20


class AnonymousMemory:
    """Samples this process's memory. The pages of Ray's object store do not count."""

    def __enter__(self):
        self.peak, self._done = 0, threading.Event()
        self._thread = threading.Thread(target=self._sample)
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._done.set()
        self._thread.join()

    def _sample(self):
        while not self._done.wait(0.01):
            status = Path("/proc/self/status").read_text()
            self.peak = max(self.peak, int(re.search(r"RssAnon:\s*(\d+)", status)[1]) << 10)


def test_every_write_takes_a_dataset(ray, catalog, sales):
    import pandas as pd

    copy = catalog.write("shop.copy", sales.scan().to_ray(), partition_by="city")
    assert_same_rows(duckdb_rows(copy), sales.scan().to_arrow())
    frame = ray.data.from_pandas(pd.DataFrame({"id": [1, 50], "note": ["a", "b"]}))
    copy.upsert(frame, join_cols="id", evolve=True)
    assert (copy.scan().count(), copy.scan("note IS NOT NULL").count()) == (21, 2)
    copy.overwrite(frame)
    copy.append(ray.data.from_items([]))
    assert copy.scan().count() == 2
    nothing = ray.data.range(2).filter(lambda _: False).map_batches(lambda batch: batch)
    copy.merge(nothing, on="id").when_matched_delete("s.op = 'D'").execute()
    assert copy.delete(ray.data.from_items([{"id": 1}])) == 1
    merge = copy.merge(nothing, on="id").when_matched_delete("s.op = 'D'")
    assert merge.when_not_matched_by_source_delete().execute().rows_deleted == 1


def test_a_column_gets_its_type_from_a_later_block(ray, catalog):
    dataset = ray.data.range(4, override_num_blocks=4)
    table = catalog.write("db.t", dataset.map(lambda row: {"n": 5 if row["id"] == 3 else None}))
    assert table.scan("n IS NOT NULL").to_arrow().to_pylist() == [{"n": 5}]


def test_a_failed_write_deletes_the_files_of_its_finished_tasks(ray, catalog, warehouse):
    table = catalog.write("db.t", {"id": [-1]}, properties={"write.target-file-size-bytes": 1000})
    before = files_under(warehouse)

    def spoil_the_last_block(batch):
        if batch["id"][0].as_py() == 3000:
            while len([*warehouse.rglob("*.parquet")]) < 4:
                time.sleep(0.1)
            return pa.table({"id": [2.5]})
        return batch

    dataset = ray.data.range(4000, override_num_blocks=4)
    with pytest.raises(fb.SchemaError, match=r"2\.5"):
        table.append(dataset.map_batches(spoil_the_last_block, batch_format="pyarrow"))
    assert files_under(warehouse) == before


def test_a_failed_merge_deletes_the_files_of_its_finished_tasks(ray, catalog, warehouse):
    old = rows_of(numbered(ray, 0, 4000, "old"))
    table = catalog.write("db.t", old, partition_by="truncate(500, id)")
    before = files_under(warehouse)
    merge = table.merge(numbered(ray, 0, 5000, "new"), on="id").when_matched_update_all()
    with pytest.raises(fb.QueryError, match="too late"):
        merge.when_not_matched_insert({"id": "error('too late ' || s.id)"}).execute()
    assert files_under(warehouse) == before


@pytest.mark.parametrize(
    "how", [{}, {"strategy": "cluster", "cluster_by": ["id", "text"]}], ids=len
)
def test_compaction_spreads_its_groups_and_survives_a_killed_worker(
    engine, catalog, tmp_path, monkeypatch, how
):
    each, killed = engine.each, tmp_path / "killed"
    monkeypatch.setattr(engine, "each", lambda work, *rest: each(dying_once(work, killed), *rest))
    for start in range(0, 3000, 1000):
        rows = noise(range(start, start + 1000))
        table = catalog.write("db.t", rows, partition_by="bucket(4, id)", properties=SMALL_GROUPS)
    table.delete("text LIKE 'a%'")
    before = duckdb_rows(table)
    # Room for one of the four partitions, and not for two.
    room = int(table.current_snapshot().summary["total-files-size"]) // 3
    report = table.maintenance.compact(executor="ray", max_group_bytes=room, **how)
    assert killed.exists()
    assert (report.groups, report.rewritten_files, len(table.scan().plan_files())) == (4, 12, 4)
    assert_same_rows(duckdb_rows(table), before)


def test_a_failed_compaction_leaves_no_file(ray, sales, warehouse):
    sales.append(sales.scan().to_arrow())
    os.unlink(sales.scan("id = 19").plan_files()[0].file.file_path.removeprefix("file://"))
    before = {*warehouse.rglob("*.parquet")}
    with pytest.raises(fb.NoSuchFileError):
        sales.maintenance.compact(executor="ray")
    assert {*warehouse.rglob("*.parquet")} == before


def test_a_script_for_pyiceberg_gives_the_same_rows(tmp_path, monkeypatch):
    compare(ON_RAY, tmp_path, monkeypatch)


def test_workers_renew_vended_credentials(ray, tmp_path):
    """The store refuses the keys that the table was loaded with."""
    with (
        served_process(tmp_path, "--allow-location", "s3://lake/rows") as server,
        HttpProxy(server.uri) as catalog,
        HttpProxy() as store,
    ):
        objects = {}

        def serve(request, _):
            if "Credential=renewed/" not in request.headers["authorization"]:
                return Reply(403, b"<Error><Code>ExpiredToken</Code></Error>")
            if request.method == "PUT":
                objects[request.path] = request.body
                return Reply(200, headers={"etag": '"1"'})
            body = objects[request.path]
            first, last = request.headers.get("range", "bytes=0-")[6:].split("-")
            start = int(first) if first else max(len(body) - int(last), 0)
            end = min(int(last) + 1, len(body)) if first and last else len(body)
            span = {"content-range": f"bytes {start}-{end - 1}/{len(body)}"}
            return (
                Reply(206, body[start:end], span)
                if "range" in request.headers
                else Reply(200, body)
            )

        def vend(key):
            keys = {"s3.access-key-id": key, "s3.secret-access-key": "secret"}
            config = {"s3.endpoint": store.url, "s3.region": "us-east-1", **keys}
            return edit_json(lambda reply: reply.update(config=config))

        store.on("", serve, ALWAYS)
        settings = {"write.data.path": "s3://lake/rows"}
        own = fb.load_catalog("own", uri=server.uri)
        own.create_namespace("db")
        own.create_table("db.t", {"id": "long"}, properties=settings)

        def with_stale_keys():
            catalog.reset()
            catalog.on("GET .*/tables/t$", vend("stale"))
            catalog.on("GET .*/tables/t$", vend("renewed"), ALWAYS)
            return fb.load_catalog("vending", uri=catalog.url).load_table("db.t")

        with_stale_keys().append(ray.data.range(100, override_num_blocks=2))
        assert store.seen("^PUT")
        assert with_stale_keys().scan().to_ray().sum("id") == sum(range(100))
        assert len(catalog.seen("GET .*/tables/t$")) > 1
