"""Ways to interfere with the commits of an embedded catalog."""

import time
from types import SimpleNamespace

import floeberg as fb
from floeberg.commit import retry
from tests.support.tables import pairs

QUICK = {"commit.status-check.min-wait-ms": 0, "commit.retry.min-wait-ms": 0}


def record_waits(monkeypatch):
    """Skip the waits between attempts, and return a list that collects their lengths.

    `time.sleep` itself is left alone, since other threads use it, such as those of Spark's client.
    """
    waits = []
    fake_time = SimpleNamespace(monotonic=time.monotonic, sleep=waits.append)
    monkeypatch.setattr(retry, "time", fake_time)
    return waits


def intercept(monkeypatch, catalog, behaviour):
    """Replace the catalog's commit by `behaviour(send)`, where `send` makes the real one."""
    real = catalog._backend.commit
    monkeypatch.setattr(catalog._backend, "commit", lambda *args: behaviour(lambda: real(*args)))


def always_second(monkeypatch, catalog, warehouse, times):
    """Another writer commits just before each of the next commits."""
    rival, keys = fb.load_catalog(warehouse=warehouse), iter(range(100, 100 + times))

    def lose(send):
        if (key := next(keys, None)) is not None:
            rival.write("db.t", pairs(key))
        return send()

    intercept(monkeypatch, catalog, lose)
