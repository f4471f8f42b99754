"""Small files are read several to a job, and large ones by row group, with the same rows."""

import random
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import floeberg as fb


@pytest.fixture
def table(catalog):
    """100 files. Most hold one row, some are over 1 MiB, and some exceed 1 MiB only together."""
    chance = random.Random(7)
    counts = [1] * 88 + [400] * 8 + [1200] * 4
    chance.shuffle(counts)
    parts = [part for part, count in enumerate(counts) for _ in range(count)]
    noise = [chance.randbytes(1000) for _ in parts]
    rows = pa.table({"id": range(len(parts)), "part": parts, "noise": noise})
    return catalog.write("db.t", rows, partition_by="part")


def paths_of(table):
    return [task.file.file_path.removeprefix("file://") for task in table.scan().plan_files()]


def test_rows_come_once_each_in_the_order_of_the_plan(table):
    stored = [pq.ParquetFile(path).read(["id"])["id"] for path in paths_of(table)]
    expected = [key for ids in stored for key in ids.to_pylist()]

    assert len(stored) == 100
    assert table.scan().to_arrow()["id"].to_pylist() == expected
    assert table.scan(limit=3000).to_arrow()["id"].to_pylist() == expected[:3000]


def test_each_missing_file_fails_the_scan_by_its_own_name(table):
    for path in map(Path, paths_of(table)[:20]):
        hidden = path.rename(path.with_suffix(".hidden"))
        with pytest.raises(fb.NoSuchFileError, match=path.name):
            table.scan().to_arrow()
        hidden.rename(path)
