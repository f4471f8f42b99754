"""Table metadata in one form, whichever format version it was read from."""

import time
from collections.abc import Iterator
from numbers import Integral
from typing import Any, Literal

import msgspec

from floeberg.errors import CorruptFileError, InvalidArgumentError, NoSuchSnapshotError
from floeberg.lazy import cached_property
from floeberg.spec.layout import PartitionSpec, SortOrder
from floeberg.spec.schema.model import Schema
from floeberg.spec.schema.types import Encodable, Model

MAIN = "main"
MAX_FORMAT_VERSION = 3


class Snapshot(Encodable, frozen=True, kw_only=True):
    """The table's files after one commit."""

    snapshot_id: int
    parent_snapshot_id: int | None = None
    sequence_number: int = 0
    timestamp_ms: int
    manifest_list: str | None = None
    manifests: tuple[str, ...] | None = None
    summary: dict[str, str] = msgspec.field(default_factory=dict)
    schema_id: int | None = None
    first_row_id: int | None = None
    added_rows: int | None = None
    key_id: str | None = None

    @property
    def operation(self) -> str:
        """`append`, `overwrite`, `delete`, or `replace`, which leaves the rows as they were."""
        return self.summary.get("operation", "overwrite")


class SnapshotRef(Model, frozen=True):
    """A branch or a tag, with how long expiry keeps it and its snapshots."""

    snapshot_id: int
    type: Literal["branch", "tag"]
    min_snapshots_to_keep: int | None = None
    max_snapshot_age_ms: int | None = None
    max_ref_age_ms: int | None = None

    @property
    def snapshot_ref_type(self) -> Literal["branch", "tag"]:
        """`type`, under PyIceberg's name."""
        return self.type


class SnapshotLogEntry(Model, frozen=True):
    """When a snapshot became the current one."""

    snapshot_id: int
    timestamp_ms: int


class MetadataLogEntry(Model, frozen=True):
    """An earlier metadata file."""

    metadata_file: str
    timestamp_ms: int


class UnknownKey(Model, frozen=True):
    """A JSON key that floeberg does not know, kept to be written back where it was found."""

    path: tuple[str | int, ...]
    key: str
    value: Any


class TableMetadata(Model, frozen=True, kw_only=True, dict=True):
    """Everything that a metadata file says about a table."""

    format_version: int
    table_uuid: str | None = None
    location: str
    last_sequence_number: int = 0
    last_updated_ms: int
    last_column_id: int
    schemas: tuple[Schema, ...]
    current_schema_id: int
    partition_specs: tuple[PartitionSpec, ...]
    default_spec_id: int
    last_partition_id: int
    sort_orders: tuple[SortOrder, ...]
    default_sort_order_id: int
    properties: dict[str, str] = msgspec.field(default_factory=dict)
    current_snapshot_id: int | None = None
    next_row_id: int | None = None
    refs: dict[str, SnapshotRef] = msgspec.field(default_factory=dict)
    snapshots: tuple[Snapshot, ...] = ()
    snapshot_log: tuple[SnapshotLogEntry, ...] = ()
    metadata_log: tuple[MetadataLogEntry, ...] = ()
    statistics: tuple[dict[str, Any], ...] = ()
    partition_statistics: tuple[dict[str, Any], ...] = ()
    encryption_keys: tuple[dict[str, Any], ...] = ()
    _unknown_keys: tuple[UnknownKey, ...] = msgspec.field(default=(), name="floeberg:unknown-keys")

    def schema(self) -> Schema:
        """The current schema."""
        return {schema.schema_id: schema for schema in self.schemas}[self.current_schema_id]

    def schema_by_id(self, schema_id: int) -> Schema | None:
        """The schema with this id, if the table still has it."""
        return next((schema for schema in self.schemas if schema.schema_id == schema_id), None)

    def spec(self) -> PartitionSpec:
        """The partition spec of new files."""
        return self.specs()[self.default_spec_id]

    def specs(self) -> dict[int, PartitionSpec]:
        """Every partition spec, by id."""
        return {spec.spec_id: spec for spec in self.partition_specs}

    def sort_order(self) -> SortOrder:
        """The sort order of new files."""
        orders = {order.order_id: order for order in self.sort_orders}
        return orders.get(self.default_sort_order_id, SortOrder(0, ()))

    def current_snapshot(self) -> Snapshot | None:
        """The head of the branch `main`; None until the first write."""
        return self.snapshot_by_id(self.current_snapshot_id)

    def snapshot_by_id(self, snapshot_id: int | None) -> Snapshot | None:
        """The snapshot with this id, if the table has it."""
        return None if snapshot_id is None else self._snapshots_by_id.get(snapshot_id)

    def snapshot_by_name(self, name: str) -> Snapshot | None:
        """The snapshot that a branch or tag points to, if there is one of this name."""
        return self.snapshot_by_id(self.refs[name].snapshot_id) if name in self.refs else None

    def require_snapshot(self, snapshot_id: int) -> Snapshot:
        """Like `snapshot_by_id`, but raises `NoSuchSnapshotError`."""
        if not isinstance(snapshot_id, Integral):
            raise InvalidArgumentError(
                f"a snapshot is given by its snapshot_id, not by a {type(snapshot_id).__name__}"
            )
        snapshot = self.snapshot_by_id(snapshot_id)
        if snapshot is None:
            raise no_such_snapshot(self, snapshot_id)
        return snapshot

    def ancestors(self, snapshot: Snapshot | None) -> Iterator[Snapshot]:
        """A snapshot, its parent and so on, as far back as they are kept."""
        for _ in range(len(self.snapshots) + 2):
            if snapshot is None:
                return
            yield snapshot
            snapshot = self.snapshot_by_id(snapshot.parent_snapshot_id)
        raise CorruptFileError(f"a snapshot of the table at {self.location} is its own ancestor")

    @cached_property
    def _snapshots_by_id(self) -> dict[int, Snapshot]:
        return {snapshot.snapshot_id: snapshot for snapshot in self.snapshots}


def no_such_snapshot(table: TableMetadata, snapshot_id: int) -> NoSuchSnapshotError:
    """The error for a snapshot id that the table does not have."""
    return NoSuchSnapshotError(
        f"the table at {table.location} has no snapshot {snapshot_id!r}; it may have expired"
    )


def now_ms() -> int:
    return time.time_ns() // 1_000_000
