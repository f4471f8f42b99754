"""A stream's buffer, failures and upkeep."""

import datetime as dt
import os
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest

import floeberg as fb
from floeberg.stream import upkeep
from tests.support import killed_stream
from tests.support.maintenance import Meanwhile, assert_exact, data_files
from tests.support.oracles import assert_same_rows, duckdb_rows, pyiceberg_table
from tests.support.racing import race
from tests.support.tables import head, ids_of, pairs, values_of


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def test_writes_are_buffered_until_a_flush_and_then_make_one_snapshot(table, rival):
    with table.stream("id", op="op", commit_every=None, maintain=False) as stream:
        stream.write({"op": ["u", "c"], "id": [1, 4], "v": ["a", "b"]})
        stream.write([{"op": "d", "id": 2}, {"op": "u", "id": 4}])
        assert (len(rival.refresh().snapshots()), "buffered_rows=4" in repr(stream)) == (1, True)
        stream.flush()
        assert values_of(rival.refresh()) == values_of(table) == {1: "a", 3: "old", 4: "b"}
        stream.flush()
    assert len(table.snapshots()) == 2
    with pytest.raises(fb.InvalidArgumentError, match="closed"):
        stream.write(pairs(5))


@pytest.mark.parametrize(
    "limit", [{"commit_every": 0.01}, {"commit_every": None, "commit_bytes": 1}]
)
def test_time_or_size_commits_without_a_call(table, limit):
    with table.stream(**limit) as stream:
        stream.write(pairs(1, 4))
        eventually(lambda: ids_of(table) == [1, 1, 2, 3, 4])


def test_a_write_waits_while_the_buffer_is_full(catalog, monkeypatch, table):
    entered, released, commit = threading.Event(), threading.Event(), catalog._backend.commit

    def held(request):
        entered.set()
        released.wait()
        return commit(request)

    monkeypatch.setattr(catalog._backend, "commit", held)
    with table.stream(commit_bytes=1) as stream, ThreadPoolExecutor(1) as thread:
        stream.write(pairs(4))
        entered.wait()
        stream.write(pairs(5))
        third = thread.submit(stream.write, pairs(6))
        is_waiting = not wait([third], 0.1).done
        released.set()
        third.result()
    assert (is_waiting, ids_of(table)) == (True, [1, 2, 3, 4, 5, 6])


def test_the_callers_memory_can_be_reused_after_a_write(table):
    ids = np.array([7, 8])
    with table.stream(commit_every=None) as stream:
        stream.write(pa.table({"id": ids}))
        ids += 2
    assert ids_of(table) == [1, 2, 3, 7, 8]


def test_bad_input_is_refused_at_once_and_the_stream_goes_on(table):
    with table.stream("id", op="op") as stream:
        for bad in {"op": ["x"], "id": [1]}, {"op": ["u"], "id": ["one"]}, {"op": ["u"], "w": [1]}:
            with pytest.raises(fb.FloebergError):
                stream.write(bad, checkpoint={"a": 9})
        stream.write({"op": ["d"], "id": [1]}, checkpoint={"a": 1})
    assert (ids_of(table), table.checkpoints()) == ([2, 3], {"a": 1})


def test_a_failed_commit_is_raised_by_every_later_call(catalog, monkeypatch, table):
    def refuse(request):
        raise fb.CatalogError("no more")

    monkeypatch.setattr(catalog._backend, "commit", refuse)
    stream = table.stream(commit_every=0)
    stream.write(pairs(4))
    eventually(lambda: "failed" in repr(stream))
    for call in lambda: stream.write(pairs(5)), stream.flush, lambda: stream.__exit__(None):
        with pytest.raises(fb.CatalogError, match="no more"):
            call()
    assert ids_of(table.refresh()) == [1, 2, 3]
    assert_exact(table)


def test_an_exception_in_the_block_loses_no_write(table):
    with suppress(KeyError), table.stream(commit_every=None) as stream:
        stream.write(pairs(4))
        raise KeyError
    assert ids_of(table) == [1, 2, 3, 4]


def test_each_write_is_skipped_by_its_own_checkpoint(table, rival):
    with table.stream(commit_every=None) as stream:
        for number in 10, 11, 11, 12:
            stream.write(pairs(number), checkpoint={"a": number})
        rival.apply_changes(pairs(10), "id", checkpoint={"a": 10})
    assert (ids_of(table)[3:], table.checkpoints()) == ([10, 11, 12], {"a": 12})


def test_a_rollback_behind_its_checkpoints_ends_the_stream(table, rival):
    before = head(table)
    stream = table.stream()
    stream.write(pairs(4), checkpoint={"a": 1})
    stream.flush()
    rival.refresh().manage_snapshots().rollback_to_snapshot(before).commit()
    stream.write(pairs(5), checkpoint={"a": 2})
    with pytest.raises(fb.CommitConflictError, match="rolled back"):
        stream.close()
    assert ids_of(rival.refresh()) == [1, 2, 3]


@pytest.mark.parametrize("key", [None, "id"])
def test_it_follows_new_columns_of_the_source_and_of_the_table(table, rival, key):
    with table.stream(key, evolve=True, commit_every=None) as stream:
        stream.write({"id": [4], "n": pa.array([1], pa.int32())})
        stream.write({"id": [5], "n": [2**40], "x": [0.5]})
    with table.stream(key) as stream:
        rival.refresh().update_schema().add_column("y", "int").commit()
        stream.write({"id": [6], "y": [3]})
    expected = {"n": [1, 2**40, None], "x": [None, 0.5, None], "y": [None, None, 3]}
    assert_same_rows(table.scan("id > 3", [*expected]).to_arrow(), expected)


def test_threads_share_a_stream(table):
    with table.stream("id", commit_every=0.001) as stream:
        race(lambda n: [stream.write(pairs(10 + n, 20 + i, v=str(i))) for i in range(10)], 4)
    assert values_of(table).items() >= {10 + n: "9" for n in range(4)}.items()
    assert len(values_of(table)) == 17


@pytest.mark.parametrize(
    "arguments",
    [
        {"key": "nothing"},
        {"op": "op"},
        {"commit_every": -1},
        {"commit_bytes": 0},
        {"index_bytes": "1 GB"},
        {"retain_last": 0},
        {"retain_for": 5},
        {"retain_last": 5, "maintain": False},
        {"branch": "nothing"},
        {"comit_every": 1},
    ],
    ids=str,
)
def test_bad_arguments_are_refused_when_it_opens(table, arguments):
    with pytest.raises(fb.FloebergError):
        table.stream(**arguments)


def test_exit_closes_a_stream_and_a_forked_child_leaves_it_alone(table, warehouse):
    program = f"""if True:
        import os, sys, floeberg as fb
        stream = fb.load_catalog(warehouse={os.fspath(warehouse)!r}).load_table("db.t").stream(commit_every=None)
        stream.write({{"id": [4]}})
        if not os.fork():
            try:
                stream.flush()
            except fb.InvalidArgumentError:
                sys.exit(7)
        assert os.waitstatus_to_exitcode(os.wait()[1]) == 7
    """  # noqa: E501
    subprocess.run([sys.executable, "-c", program], check=True, timeout=120)
    assert ids_of(table.refresh()) == [1, 2, 3, 4]


@pytest.mark.parametrize("version", [2, 3])
def test_upkeep_bounds_the_files_and_spares_the_large_one(catalog, version):
    properties = {"format-version": version, "write.metadata.previous-versions-max": 3}
    large = pa.table({"id": range(30_000), "v": [os.urandom(8).hex() for _ in range(30_000)]})
    table = catalog.write("db.t", large, properties=properties)
    [first] = data_files(table)
    with table.stream("id", retain_last=4) as stream:
        for number in range(40):
            stream.write(pairs(number, number // 2, v=str(number)))
            stream.flush()
        eventually(lambda: len(table.snapshots()) < 40)
    assert len(table.snapshots()) == 4
    assert len(data_files(table)) <= 9
    assert first.file_path in {file.file_path for file in data_files(table)}
    expected = {key: str(2 * key + 1 if key < 20 else key) for key in range(40)}
    assert values_of(table, row_filter="id < 40") == expected
    assert_exact(table)


@pytest.mark.parametrize(
    ("properties", "arguments", "kept"),
    [
        ({}, {}, 3),
        ({"history.expire.max-snapshot-age-ms": 0}, {}, 1),
        ({}, {"retain_for": dt.timedelta(0)}, 1),
        ({"gc.enabled": False}, {"retain_last": 1}, 3),
        ({"history.expire.max-snapshot-age-ms": 0}, {"maintain": False}, 3),
    ],
)
def test_whose_retention_applies(table, properties, arguments, kept):
    with table.set_properties(properties).stream(**arguments) as stream:
        for key in 4, 5:
            stream.write(pairs(key))
            stream.flush()
    assert len(table.snapshots()) == kept


def test_failed_upkeep_is_a_warning(monkeypatch, table):
    def fail(*_):
        raise fb.StorageError("the disk is full")

    monkeypatch.setattr(upkeep, "compact", fail)
    warned = pytest.warns(fb.FloebergWarning, match="could not compact.*disk is full")
    with warned, table.stream(retain_last=1) as stream:
        stream.write(pairs(4))
    assert (ids_of(table), len(table.snapshots())) == ([1, 2, 3, 4], 1)


def test_a_killed_stream_resumes_exactly(catalog, create, warehouse):
    name = ".".join(create(killed_stream.SCHEMA, partition_by="part").name())
    for table, expected in killed_stream.kill_repeatedly(catalog, warehouse, name, 3, longest=0.5):
        for found in table.scan().to_arrow(), duckdb_rows(table):
            assert_same_rows(found, expected)
    assert_same_rows(pyiceberg_table(table).scan().to_arrow(), expected)


def test_a_retention_applies_to_the_branch_of_the_stream_alone(table):
    table.append(pairs(4))
    history = [*table.metadata.ancestors(table.current_snapshot())]
    table.manage_snapshots().create_branch(history[0].snapshot_id, "dev").commit()
    with table.stream(branch="dev", retain_last=1) as stream:
        for key in 5, 6:
            stream.write(pairs(key))
            stream.flush()
    assert table.snapshots() == [*reversed(history), table.snapshot_by_name("dev")]


def test_a_write_must_fit_the_columns_that_buffered_writes_add(table):
    with table.stream("id", evolve=True, commit_every=None) as stream:
        stream.write({"id": [1], "z": [1]})
        with pytest.raises(fb.SchemaError, match=r"1\.5"):
            stream.write({"id": [2], "z": [1.5]})
    assert table.scan("z = 1").count() == 1


@pytest.mark.parametrize(
    ("key", "properties", "adds_deletes"),
    [("id", {}, True), ("id", {"write.merge.mode": "copy-on-write"}, False), (None, {}, False)],
)
def test_upkeep_adds_delete_files_only_if_the_stream_would(
    monkeypatch, catalog, key, properties, adds_deletes
):
    for start in range(0, 40, 4):
        table = catalog.write("db.small", pairs(*range(start, start + 4)), properties=properties)
    compact, other = upkeep.compact, catalog.load_table("db.small")
    racing = Meanwhile(lambda: other.refresh().delete("id = 1"))
    monkeypatch.setattr(upkeep, "compact", lambda t, how: compact(t, replace(how, executor=racing)))
    with table.stream(key) as stream:
        stream.write(pairs(50))
    tasks = table.refresh().scan().plan_files()
    assert (table.scan().count(), len(tasks) <= 2) == (40, True)
    assert any(task.delete_files for task in tasks) == adds_deletes
