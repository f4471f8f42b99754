"""Copying a table to another warehouse on the same disk."""

import itertools
import os
import shutil
import statistics
import subprocess
import time

import pyarrow as pa
import pytest

import floeberg as fb
from benches.harness import Faster, Job

JOBS = {
    files: Job(
        f"Copy a table of 512 MB in {files} files",
        Faster("floeberg", than="cp -r, then sync", times=0.7),
        Faster("floeberg", than="cp -r", times=0.7),
    )
    for files in (16, 512)
}
TABLE_BYTES, ROW_BYTES, COMMITS, ROUNDS = 2**29, 4096, 8, 5


def filled(catalog, files):
    count = TABLE_BYTES // ROW_BYTES // COMMITS
    for _ in range(COMMITS):
        data = pa.py_buffer(os.urandom(count * ROW_BYTES))
        blobs = pa.Array.from_buffers(pa.binary(ROW_BYTES), count, [None, data]).cast("binary")
        rows = pa.table({"part": [n * files // COMMITS // count for n in range(count)], "b": blobs})
        table = catalog.write("db.t", rows, partition_by="part")
    assert len(table.scan().plan_files()) == files
    return table


@pytest.mark.parametrize("files", JOBS)
def test_copy(result_of, tmp_path, files):
    """The contenders take turns, because a disk's speed drifts. floeberg syncs what it copies."""
    catalog, target = fb.load_catalog(warehouse=tmp_path / "lake"), tmp_path / "copy"
    table = filled(catalog, files)

    def ours():
        assert catalog.copy_table("db.t", fb.load_catalog(warehouse=target)).copied_files == files

    def cp():
        subprocess.run(["cp", "-r", table.location(), target], check=True)

    contenders = {"floeberg": ours, "cp -r": cp, "cp -r, then sync": lambda: (cp(), os.sync())}
    seconds = {name: [] for name in contenders}
    for _, (name, run) in itertools.product(range(ROUNDS), contenders.items()):
        os.sync()
        started = time.perf_counter()
        run()
        seconds[name].append(time.perf_counter() - started)
        shutil.rmtree(target)
    shutil.rmtree(tmp_path / "lake")
    for name, times in seconds.items():
        result_of(JOBS[files], name).seconds = statistics.median(times)
