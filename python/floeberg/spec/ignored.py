"""Finds the table properties that will not have the effect that their user expects."""

import re
from collections.abc import Mapping, Sequence
from itertools import product

from floeberg import _native
from floeberg.spec.properties import FORMAT_VERSION, PER_COLUMN_PREFIXES, checked_keys
from floeberg.warn import warn

_NO_PROVIDERS = "it cannot load a location provider; see write.object-storage.enabled"
_ONLY_DATA_PATH = "the property is deprecated, so set write.data.path instead"
_IGNORED: dict[str, tuple[str | None, str]] = {
    "write.format.default": ("parquet", "it always writes Parquet data files"),
    "write.delete.format.default": ("parquet", "it writes Parquet files or deletion vectors"),
    "write.delete.granularity": ("file", "it writes a delete file for each data file"),
    "write.delete.target-file-size-bytes": (None, "it writes a delete file for each data file"),
    "write.parquet.page-version": ("v1", "it always writes version 1 pages"),
    "write.delete.parquet.page-version": ("v1", "it always writes version 1 pages"),
    "write.parquet.shred-variants": ("false", "it stores each variant whole"),
    "write.manifest.compression-level": (None, "it compresses manifests at a fixed level"),
    "write.location-provider.impl": (None, _NO_PROVIDERS),
    "write.py-location-provider.impl": (None, _NO_PROVIDERS),
    "write.object-storage.path": (None, _ONLY_DATA_PATH),
    "write.folder-storage.path": (None, _ONLY_DATA_PATH),
}
"""For each property: the value that describes what floeberg does anyway, and why others fail."""

_PER_FILE_KIND = (
    *("parquet.row-group-check-min-record-count", "parquet.row-group-check-max-record-count"),
    *("avro.compression-codec", "avro.compression-level", "distribution-mode"),
    *("orc.stripe-size-bytes", "orc.block-size-bytes", "orc.vectorized.batch-size"),
    *("orc.compression-codec", "orc.compression-strategy"),
)
_OTHER_VALID_KEYS = (
    *(f"{start}.{name}" for start in ("write", "write.delete") for name in _PER_FILE_KIND),
    *("write.update.distribution-mode", "write.merge.distribution-mode"),
    *("write.orc.bloom.filter.columns", "write.orc.bloom.filter.fpp"),
    *("write.parquet.variant-inference-buffer-size", "write.parquet.bloom-filter-adaptive-enabled"),
    "write.parquet.row-group-size-track-uncompressed",
    *("write.wap.enabled", "write.upsert.enabled", "write.spark.fanout.enabled"),
    *("write.spark.accept-any-schema", "write.spark.auto-schema-evolution.enabled"),
    *("write.spark.advisory-partition-size-bytes", "read.split.adaptive-size.enabled"),
    *("read.split.target-size", "read.split.metadata-target-size"),
    *("read.split.planning-lookback", "read.split.open-file-cost"),
    *("read.parquet.vectorization.enabled", "read.parquet.vectorization.batch-size"),
    *("read.orc.vectorization.enabled", "read.orc.vectorization.batch-size"),
    *("read.data-planning-mode", "read.delete-planning-mode", "identifier-fields.rely"),
    *("compatibility.snapshot-id-inheritance.enabled", "engine.hive.enabled"),
    *("engine.hive.lock-enabled", "encryption.key-id", "encryption.data-key-length"),
    *(FORMAT_VERSION, _native.INDEX_LOCATION_PROPERTY),
)
"""The rest of the keys that Iceberg Java or floeberg defines. Most tune only one engine."""

_RESERVED_COLUMNS = ("file_path", "pos", "_row_id", "_last_updated_sequence_number")
"""The columns of position delete files and of row lineage, which properties may name too."""

_NEAR = 0.88
"""How alike two keys must be, as `difflib` measures it, for one to count as a misspelling."""


def ignored_properties(properties: Mapping[str, str]) -> dict[str, str]:
    """Explain each property that floeberg's writes ignore, or that looks like a misspelling."""
    valid = {*checked_keys(), *_IGNORED, *_OTHER_VALID_KEYS}
    sentences = {}
    for key, value in properties.items():
        if key in _IGNORED:
            usual, reason = _IGNORED[key]
            if value.strip().lower() != usual:
                sentences[key] = f"floeberg ignores the table property {key}: {reason}"
        elif key in valid or key.startswith(PER_COLUMN_PREFIXES):
            continue
        elif likely := _likely_key(key, valid):
            sentences[key] = f"the table property {key} has no effect. Did you mean {likely}?"
    return sentences


def warn_if_ignored(properties: Mapping[str, str], columns: Sequence[str]) -> None:
    """Warn about the properties that a user is setting in vain, on a table with these columns."""
    for sentence in ignored_properties(properties).values():
        warn(sentence)
    columns = [*columns, *_RESERVED_COLUMNS]
    for key, prefix in product(properties, PER_COLUMN_PREFIXES):
        name = key.removeprefix(prefix)
        if name != key and not any(f"{name}.".startswith(f"{column}.") for column in columns):
            warn(f"the table property {key} has no effect: no column is named exactly {name!r}")


def _likely_key(key: str, valid: set[str]) -> str | None:
    """The valid key that `key` nearly is, if any. Case and the kind of separator do not count."""
    from difflib import SequenceMatcher

    def likeness(one: list[str], other: list[str]) -> float:
        # A key such as `my.write.merge.mode` is in its user's own namespace.
        if SequenceMatcher(None, one[0], other[0]).ratio() < 0.75:
            return 0
        return SequenceMatcher(None, ".".join(one), ".".join(other)).ratio()

    def words(text: str) -> list[str]:
        return re.split(r"[._-]", text.strip().lower())

    scores = [(likeness(words(key), words(each)), each) for each in valid]
    for prefix in PER_COLUMN_PREFIXES:
        # Leave out the column's name, which may be missing together with the word `column`.
        family = words(prefix.removesuffix(".column."))
        score = likeness(words(key)[: len(family)], family)
        scores.append((score - 0.05, f"{prefix}<column>"))
    score, likely = max(scores)
    return likely if score >= _NEAR else None
