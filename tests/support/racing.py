"""Small tables of ids, for tests of who committed what."""

import threading
import uuid
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa

QUICK_RETRIES = {
    "commit.retry.num-retries": "50",
    "commit.retry.min-wait-ms": "5",
    "commit.retry.max-wait-ms": "200",
    "commit.status-check.min-wait-ms": "5",
}


def unique(prefix):
    return f"{prefix}_{uuid.uuid4().hex[:10]}"


def rows(*numbers):
    return pa.table({"id": pa.array(numbers, pa.int64())})


def ids(table):
    """Of a floeberg or a PyIceberg table."""
    return sorted(table.scan().to_arrow()["id"].to_pylist())


def race(work, count):
    """Start `work(0)`, `work(1)`... at the same moment, and return their results."""
    barrier = threading.Barrier(count)

    def run(index):
        barrier.wait()
        return work(index)

    with ThreadPoolExecutor(count) as threads:
        return list(threads.map(run, range(count)))
