"""Runs a scan, and measures each of its stages."""

import time
from dataclasses import replace

import msgspec

from floeberg import _native
from floeberg.scan.description import ScanDescription
from floeberg.scan.explain import Explanation, ScanStage


class _Cost(msgspec.Struct):
    seconds: float
    files: int
    requests: int
    bytes: int
    rows: int

    def as_stage(self, name: str) -> ScanStage:
        return ScanStage(name, self.seconds, self.files, self.requests, self.bytes, self.rows)


def analyze(scan: ScanDescription) -> Explanation:
    """Plan the scan again and read its rows, through a storage that counts for this scan alone."""
    storage = scan.state.storage.metered()
    scan = replace(scan, state=replace(scan.state, storage=storage))
    scan.arrow_schema()  # This imports pyarrow, whose time belongs to no stage.

    started = time.perf_counter()
    explanation = scan.explain()
    seconds = time.perf_counter() - started
    manifest_list, _, manifests = _take_costs(storage)
    manifests.seconds = max(0.0, seconds - manifest_list.seconds)
    manifests.rows = explanation.files - explanation.skipped_by_manifest

    started = time.perf_counter()
    rows = sum(map(len, scan.read()))
    seconds = time.perf_counter() - started
    _, delete_files, data_files = _take_costs(storage)
    data_files.seconds, data_files.rows = max(0.0, seconds - delete_files.seconds), rows

    stages = (
        manifest_list.as_stage("manifest list"),
        manifests.as_stage("manifests or index"),
        delete_files.as_stage("delete files"),
        data_files.as_stage("data files"),
    )
    skipping = msgspec.json.decode(storage.skipping(), type=dict[str, int])
    return msgspec.structs.replace(explanation, stages=stages, **skipping)


def _take_costs(storage: _native.Storage) -> list[_Cost]:
    return msgspec.json.decode(storage.take_costs(), type=list[_Cost])
