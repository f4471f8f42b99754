"""Kills `floeberg serve` again and again while many clients append to its tables."""

import random
import signal
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import floeberg as fb
from tests.servers.process import HOST, free_ports
from tests.servers.served import served_process

_PATIENT = {"commit.retry.num-retries": 100, "commit.status-check.min-wait-ms": 50}


def kill_under_writers(folder, kills, writers=16):
    """Returns the number of acknowledged appends, and the ids that were lost, doubled or false."""
    catalog, [port], dice = (
        fb.load_catalog(warehouse=folder / "lake"),
        free_ports(1),
        random.Random(0),
    )
    tables = [catalog.write(f"db.t{n}", {"id": [-n - 1]}, properties=_PATIENT) for n in range(4)]
    acknowledged, unknown, numbers, done = [], [], count(), threading.Event()

    def write(writer):
        table = None
        while not done.is_set():
            number = next(numbers)
            try:
                if table is None:
                    remote = fb.load_catalog("served", uri=f"http://{HOST}:{port}")
                    table = remote.load_table(f"db.t{writer % len(tables)}")
                table.append({"id": [number]})
                acknowledged.append(number)
            except fb.CommitStateUnknownError:
                unknown.append(number)
            except (fb.CatalogError, fb.CommitConflictError):
                pass

    with ThreadPoolExecutor(writers) as pool:
        running = [pool.submit(write, writer) for writer in range(writers)]
        try:
            for _ in range(kills):
                with served_process(folder, port=port, stop=signal.SIGKILL):
                    before = len(acknowledged)
                    while len(acknowledged) < before + writers and not any(
                        w.done() for w in running
                    ):
                        time.sleep(0.01)
                    time.sleep(dice.random() / 5)
        finally:
            done.set()
        with served_process(folder, port=port):
            for writer in running:
                writer.result()
    found = Counter(
        n for t in tables for n in t.refresh().scan("id >= 0").to_arrow()["id"].to_pylist()
    )
    return len(acknowledged), [
        *(Counter(acknowledged) - found),
        *(found - Counter(acknowledged + unknown)),
    ]
