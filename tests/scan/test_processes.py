"""Scans among threads, forks, signals and slow consumers. Most run in a new interpreter."""

import os
import shutil
import signal
import subprocess
import sys
import textwrap
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pyarrow as pa
import pytest

import floeberg as fb
from tests.support.handmade import Handmade
from tests.support.scans import selected

pytestmark = pytest.mark.servers

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs fork and signals")
FILES, ROWS = 10_000, 1_000_000


@pytest.fixture
def path(make):
    made = make({"id": "int"}, [("bucket[8]", "id")])
    for first in range(0, 100, 20):
        made.append({"id": list(range(first, first + 20))})
    made.commit(made.equality_deletes({"id": [0]}, made.partitions_of({"id": [0]})[0]))
    return made.save()


@pytest.fixture(scope="module")
def vast(tmp_path_factory):
    """A table of 160 GB that takes no disk space: links to one file that compresses very well."""
    made = Handmade(tmp_path_factory.mktemp("vast"), {"id": "long", "v": "long"})
    column = pa.repeat(pa.scalar(7, pa.int64()), ROWS)
    file = made.data_file({"id": column, "v": column}, stats=(), write_statistics=False)
    paths = [f"{file.path}.{number}.parquet" for number in range(FILES)]
    for link in paths:
        os.link(file.path, link)
    made.commit(*(replace(file, fields=file.fields | {"file_path": link}) for link in paths))
    yield made.save()
    shutil.rmtree(made.folder)


def command(path, script):
    start = "import os, sys, time, floeberg as fb\ntable = fb.open_table(sys.argv[1])\n"
    return [sys.executable, "-u", "-c", start + textwrap.dedent(script), path]


def output_of(path, script):
    done = subprocess.run(command(path, script), capture_output=True, text=True, timeout=60)
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


def test_eight_threads_share_a_table_and_its_cache(path):
    table = fb.open_table(path)

    def scan(low):
        if low % 7 == 0:
            fb.clear_cache()
        return selected(table, f"id >= {low}")

    with ThreadPoolExecutor(8) as threads:
        results = list(threads.map(scan, range(64)))
    assert results == [list(range(max(low, 1), 100)) for low in range(64)]


@posix_only
def test_forked_children_scan_while_the_parent_does(path):
    script = """
        import signal, threading

        def churn():
            while not done:
                fb.clear_cache()
                table.scan("id > 3").to_arrow()

        print(table.scan().to_arrow().num_rows)
        done, unfinished = False, table.scan().to_arrow_batch_reader()
        unfinished.read_next_batch()
        (thread := threading.Thread(target=churn)).start()
        for _ in range(20):
            if not (child := os.fork()):
                signal.alarm(20)
                del unfinished
                os._exit(table.scan("id < 50").to_arrow().num_rows)
            print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
        done = True
        thread.join()
    """
    assert output_of(path, script) == ["99"] + ["49"] * 20


@posix_only
@pytest.mark.parametrize(
    "action",
    [
        "scan.to_arrow()",
        "scan.count()",
        "scan.to_arrow_batch_reader().read_all()",
        'sql("FROM t WHERE id != 7")',
        'sql("SELECT sum(hash(id + v)) FROM t")',
        'sql("FROM range(1e12::long) WHERE range < 200000 OR hash(range) = 5")',
    ],
)
def test_ctrl_c_stops_a_scan_and_the_next_one_works(vast, warehouse, action):
    script = f"""
        import signal
        signal.signal(signal.SIGINT, signal.default_int_handler)
        scan = table.scan("id != 7 OR v != 7")
        catalog = fb.load_catalog(warehouse={str(warehouse)!r})
        sql = lambda query: catalog.sql(query, tables=dict(t=table))
        sql("SELECT 1")
        try:
            print("started")
            {action}
        except KeyboardInterrupt:
            print("interrupted", table.scan(limit=3).to_arrow().num_rows)
    """
    with subprocess.Popen(command(vast, script), stdout=subprocess.PIPE, text=True) as child:
        try:
            assert child.stdout.readline() == "started\n"
            time.sleep(0.5)
            child.send_signal(signal.SIGINT)
            assert child.communicate(timeout=10)[0] == "interrupted 3\n"
        finally:
            child.kill()


@pytest.mark.skipif(sys.platform != "linux", reason="reads the resident size from /proc")
def test_a_slow_consumer_holds_a_bounded_number_of_batches(vast):
    script = """
        def megabytes():
            pages = int(open("/proc/self/statm").read().split()[1])
            return pages * os.sysconf("SC_PAGE_SIZE") >> 20

        before, reader = megabytes(), table.scan().to_arrow_batch_reader()
        for _ in range(40):
            reader.read_next_batch()
            time.sleep(0.05)
            print(megabytes() - before)
    """
    assert max(map(int, output_of(vast, script))) < 300


def test_a_limit_and_a_count_do_not_read_the_table(vast):
    table = fb.open_table(vast)
    assert table.scan(limit=5).to_arrow().num_rows == 5
    assert table.scan("id = 7", limit=5).count() == 5
    assert table.scan().count() == FILES * ROWS
