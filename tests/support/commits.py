"""Ways to interfere with the commits of an embedded catalog."""

import floeberg as fb
from tests.support.tables import pairs

QUICK = {"commit.status-check.min-wait-ms": 0, "commit.retry.min-wait-ms": 0}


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
