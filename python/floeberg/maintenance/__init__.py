"""Keeps a table healthy: compaction, manifests, expiry, orphans, and checks."""

from floeberg.maintenance.reports import (
    CompactionReport,
    DeletionReport,
    ExpiryReport,
    Health,
    ManifestReport,
    Problem,
    RunReport,
    VerifyReport,
)

__all__ = [
    "CompactionReport",
    "DeletionReport",
    "ExpiryReport",
    "Health",
    "ManifestReport",
    "Problem",
    "RunReport",
    "VerifyReport",
]
