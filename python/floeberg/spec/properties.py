"""The table properties that commits obey, and the checks on what users set."""

import os
import re
from collections.abc import Callable, Mapping
from typing import Generic, Protocol, TypeVar

import msgspec
from msgspec.structs import replace

from floeberg import _native
from floeberg.errors import InvalidArgumentError, UnsupportedError
from floeberg.spec.layout import MAX_CLUSTER_FIELDS, Clustering

_T = TypeVar("_T")
_D = TypeVar("_D")

FORMAT_VERSION = "format-version"
ADOPTED_FROM = "floeberg.adopted-from"
NAME_MAPPING = "schema.name-mapping.default"
FOLDER_PROPERTIES = tuple(
    f"write.{name}.path" for name in ("data", "metadata", "object-storage", "folder-storage")
)
"""The properties that send new files to other folders than the table's."""
_RESERVED = {
    *("uuid", "snapshot-count", "current-snapshot-id", "current-snapshot-summary"),
    *("current-snapshot-timestamp-ms", "current-schema"),
    *("default-partition-spec", "default-sort-order"),
}


class HasProperties(Protocol):
    """The metadata of a table or of a view."""

    @property
    def properties(self) -> Mapping[str, str]: ...


class Property(msgspec.Struct, Generic[_T], frozen=True):
    key: str
    default: _T
    parse: Callable[[str], _T]
    expected: str

    def of(self, metadata: HasProperties) -> _T:
        text = metadata.properties.get(self.key)
        return self.default if text is None else self.read(text)

    def read(self, text: str) -> _T:
        try:
            return self.parse(text.strip().lower())
        except (ValueError, KeyError):
            raise InvalidArgumentError(
                f"table property {self.key} must be {self.expected}, not {text!r}"
            ) from None


_FLAGS = {"true": True, "false": False}
_KNOWN: dict[str, Callable[[str], object]] = {}


def _known(key: str, default: _T, parse: Callable[[str], _T], expected: str) -> Property[_T]:
    known = Property(key, default, parse, expected)
    _KNOWN[key] = known.read
    return known


def _whole(least: int) -> tuple[Callable[[str], int], str]:
    def parse(text: str) -> int:
        if not re.fullmatch(r"\d{1,19}", text, re.ASCII) or not least <= int(text) < 2**63:
            raise ValueError
        return int(text)

    return parse, f"a whole number, {least} or more"


def _number(key: str, default: _D, least: int = 0) -> Property[int | _D]:
    return _known(key, default, *_whole(least))


def _flag(key: str, default: _D) -> Property[bool | _D]:
    return _known(key, default, _FLAGS.__getitem__, "true or false")


def _choice(key: str, *choices: str, default: _D) -> Property[str | _D]:
    parse = {choice: choice for choice in choices}.__getitem__
    return _known(key, default, parse, " or ".join(choices))


def _absolute(text: str) -> str:
    """Refuse a relative path, whose meaning would depend on each reader's working directory."""
    if not (os.path.isabs(text) or re.match(r"[a-z][\w+.-]+:/", text)):
        raise ValueError
    return text


def _probability(text: str) -> float:
    if not re.fullmatch(r"[\d.e+-]+", text, re.ASCII) or not 0 < float(text) < 1:
        raise ValueError
    return float(text)


def _metrics_mode(text: str) -> str:
    if not re.fullmatch(r"none|counts|full|truncate\([1-9]\d{0,8}\)", text):
        raise ValueError
    return text


class MappedField(msgspec.Struct, rename="kebab"):
    """One column in a name mapping, which gives field ids to the columns of files that lack them.

    Attributes:
        names: Each name that the column has in such a file.
        field_id: The column's id in the table, or None if the table does not use it.
        fields: The entries of its nested fields, if it has any.
    """

    names: list[str] = msgspec.field(default_factory=list)
    field_id: int | None = None
    fields: "list[MappedField] | None" = None


def metadata_folder(location: str, properties: Mapping[str, str]) -> str:
    """The folder for the new metadata files of a table or a view. It may end in a slash."""
    return properties.get("write.metadata.path") or f"{location}/metadata"


def name_mapping_of(table: HasProperties) -> list[MappedField] | None:
    if (text := table.properties.get(NAME_MAPPING)) is None:
        return None
    _KNOWN[NAME_MAPPING](text)
    return _name_mapping(text)


def _name_mapping(text: str) -> list[MappedField]:
    try:
        return msgspec.json.decode(text, type=list[MappedField])
    except (msgspec.DecodeError, RecursionError):
        raise ValueError from None


def _clustering(text: str) -> Clustering:
    try:
        found = msgspec.json.decode(text, type=Clustering)
    except msgspec.DecodeError:
        raise ValueError from None
    size = found.target_file_size_bytes
    if not 1 <= len(found.fields) <= MAX_CLUSTER_FIELDS or not (size is None or 0 < size < 2**63):
        raise ValueError
    return found


RETRIES = _number("commit.retry.num-retries", 2**63)
MIN_WAIT_MS = _number("commit.retry.min-wait-ms", 10)
MAX_WAIT_MS = _number("commit.retry.max-wait-ms", 1000)
TOTAL_TIMEOUT_MS = _number("commit.retry.total-timeout-ms", 1_800_000)
STATUS_CHECK_RETRIES = _number("commit.status-check.num-retries", 3)
STATUS_CHECK_WAIT_MS = _number("commit.status-check.min-wait-ms", 200)
STATUS_CHECK_MAX_WAIT_MS = _number("commit.status-check.max-wait-ms", 60_000)
STATUS_CHECK_TIMEOUT_MS = _number("commit.status-check.total-timeout-ms", 1_800_000)
PREVIOUS_VERSIONS_MAX = _number("write.metadata.previous-versions-max", 100)
DELETE_AFTER_COMMIT = _flag("write.metadata.delete-after-commit.enabled", False)
AUTO_INDEX = _flag("floeberg.index.auto", True)
METADATA_CODEC = _choice("write.metadata.compression-codec", "none", "gzip", default="none")
TARGET_FILE_SIZE = _number(
    "write.target-file-size-bytes", _native.DEFAULT_TARGET_FILE_SIZE, least=1
)
CLUSTERING: Property[Clustering | None] = _known(
    "floeberg.clustering", None, _clustering, "the JSON that a compaction with cluster_by stores"
)
GC_ENABLED = _flag("gc.enabled", True)
OWN_GC_ENABLED = _flag("floeberg.gc.enabled", False)
"""Lets floeberg delete the table's own files although `gc.enabled` forbids it to other engines."""
MAX_SNAPSHOT_AGE_MS = _number("history.expire.max-snapshot-age-ms", 5 * 86_400_000)
MIN_SNAPSHOTS_TO_KEEP = _number("history.expire.min-snapshots-to-keep", 1, least=1)
MAX_REF_AGE_MS = _number("history.expire.max-ref-age-ms", 2**63 - 1, least=1)
MANIFEST_TARGET_SIZE = _number(
    "commit.manifest.target-size-bytes", _native.DEFAULT_MANIFEST_TARGET_SIZE, least=1
)
WRITE_MODE = {
    command: _choice(
        f"write.{command}.mode", "copy-on-write", "merge-on-read", default="copy-on-write"
    )
    for command in ("delete", "update", "merge")
}
WRITE_MODE["changes"] = replace(WRITE_MODE["merge"], default="merge-on-read")
ISOLATION = {
    command: _choice(
        f"write.{command}.isolation-level", "serializable", "snapshot", default="serializable"
    )
    for command in ("delete", "update", "merge", "overwrite")
}

# Only views have these, so they are not among the properties that are checked for a table.
VIEW_VERSIONS_TO_KEEP = replace(
    MIN_SNAPSHOTS_TO_KEEP, key="version.history.num-entries", default=10
)
DROP_DIALECT_ALLOWED = replace(GC_ENABLED, key="replace.drop-dialect.allowed", default=False)

# Each default is written once, in the language that reads the property. Only the Rust core reads
# these, so they have no default here. They are listed so that setting a bad value is refused.
_flag("commit.manifest-merge.enabled", None)
_number("commit.manifest.min-count-to-merge", None)
_number("write.parquet.row-group-limit", None, least=1)
_number("write.parquet.bloom-filter-max-bytes", None, least=1)
_number("write.summary.partition-limit", None)
_flag("write.object-storage.enabled", None)
_flag("write.object-storage.partitioned-paths", None)
_number("write.metadata.metrics.max-inferred-column-defaults", None)
_number("floeberg.write.buffer-bytes", None, least=1)
for _key in ("write.avro.compression-codec", "write.manifest.compression-codec"):
    _choice(
        _key,
        *("gzip", "deflate", "zstd", "zstandard", "snappy", "bzip2", "uncompressed", "null"),
        default=None,
    )
for _key in ("write.data.path", "write.metadata.path"):
    _known(_key, None, _absolute, "an absolute path or a URL")
_known(NAME_MAPPING, None, _name_mapping, "a JSON list of mapped fields")
for _start in ("write.parquet", "write.delete.parquet"):
    for _key in ("row-group-size-bytes", "page-size-bytes", "page-row-limit", "dict-size-bytes"):
        _number(f"{_start}.{_key}", None, least=1)
    _known(f"{_start}.compression-level", None, int, "a whole number")
    _choice(
        f"{_start}.compression-codec",
        *("zstd", "gzip", "snappy", "lz4", "lz4_raw", "brotli", "uncompressed", "none"),
        default=None,
    )
_METRICS = (_metrics_mode, "none, counts, truncate(N) or full")
_known("write.metadata.metrics.default", None, *_METRICS)
_PER_COLUMN: dict[str, tuple[Callable[[str], object], str]] = {
    "write.metadata.metrics.column.": _METRICS,
    "write.parquet.bloom-filter-enabled.column.": (_FLAGS.__getitem__, "true or false"),
    "write.parquet.bloom-filter-fpp.column.": (_probability, "a number between 0 and 1"),
    "write.parquet.bloom-filter-ndv.column.": _whole(1),
    "write.parquet.stats-enabled.column.": (_FLAGS.__getitem__, "true or false"),
    "write.parquet.dict-encoding-enabled.column.": (_FLAGS.__getitem__, "true or false"),
}
PER_COLUMN_PREFIXES = tuple(_PER_COLUMN)


def checked_keys() -> set[str]:
    """The keys whose values `checked_properties` checks, apart from those that name a column."""
    return {*_KNOWN}


def as_strings(given: Mapping[str, object] | None, what: str) -> dict[str, str]:
    """Convert properties to the strings that metadata stores. `what` names them in errors."""
    if given is not None and not isinstance(given, Mapping):
        raise InvalidArgumentError(f"{what} must be a mapping, not {type(given).__name__}")
    strings = {}
    for key, value in (given or {}).items():
        if not isinstance(key, str) or not isinstance(value, str | int | float):
            raise InvalidArgumentError(
                f"{what} map names to text, numbers or booleans; {key!r} is given "
                f"{type(value).__name__}"
            )
        strings[key] = str(value).lower() if isinstance(value, bool) else str(value)
        check_text(key + strings[key], f"{what}: {key!r}")
    return strings


def check_text(text: str, what: str) -> None:
    """Refuse a string that JSON cannot hold, such as one from a file name that is not UTF-8."""
    try:
        text.encode()
    except UnicodeError:
        raise InvalidArgumentError(f"{what} is not valid Unicode") from None


def checked_properties(given: Mapping[str, object] | None) -> dict[str, str]:
    """Table properties as text. A value that would break later writes is refused now."""
    properties = as_strings(given, "table properties")
    for key, value in properties.items():
        if key in _RESERVED:
            raise InvalidArgumentError(f"{key} is reserved, and cannot be set as a table property")
        if key == "encryption.key-id":
            raise UnsupportedError("floeberg does not support table encryption")
        if key in _KNOWN:
            _KNOWN[key](value)
        for prefix, (parse, expected) in _PER_COLUMN.items():
            if key.startswith(prefix):
                Property(key, None, parse, expected).read(value)
    return properties


def format_version_of(value: object) -> int:
    """Parse a format version that a user gave as a number or a string."""
    if str(value) in ("1", "2", "3"):
        return int(str(value))
    if re.fullmatch(r"[1-9]\d*", str(value)):
        raise UnsupportedError(f"format version {value}: floeberg supports 1 to 3")
    raise InvalidArgumentError(f"the format version must be 1, 2 or 3, not {value!r}")
