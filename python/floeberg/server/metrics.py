"""The server's Prometheus metrics. No label holds a name from the catalog."""

import os

from floeberg.extras import require

SHARED_FOLDER = "PROMETHEUS_MULTIPROC_DIR"
"""The environment variable by which several processes add up their metrics."""


class Metrics:
    def __init__(self) -> None:
        self._library = library = require("prometheus_client", "server", "Serving a catalog")
        self._registry = registry = library.CollectorRegistry()
        self._requests = library.Counter(
            "floeberg_requests",
            "Requests that were answered.",
            ["operation", "status"],
            registry=registry,
        )
        self._seconds = library.Histogram(
            "floeberg_request_seconds", "The time to answer.", ["operation"], registry=registry
        )
        self._reports = library.Counter(
            "floeberg_client_reports", "Metrics reports from clients.", ["type"], registry=registry
        )

    def count_request(self, operation: str, status: int, seconds: float) -> None:
        self._requests.labels(operation, status).inc()
        self._seconds.labels(operation).observe(seconds)

    def count_report(self, report_type: str) -> None:
        self._reports.labels(report_type).inc()

    def exposition(self) -> tuple[bytes, str]:
        """The metrics as text, and its content type."""
        registry = self._registry
        if SHARED_FOLDER in os.environ:
            registry = self._library.CollectorRegistry()
            collectors = require("prometheus_client.multiprocess", "server", "Serving a catalog")
            collectors.MultiProcessCollector(registry)
        return self._library.generate_latest(registry), "text/plain; version=0.0.4; charset=utf-8"
