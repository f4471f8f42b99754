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
YEAR_10000_MS = 253_402_300_800_000
"""The first time, in milliseconds since 1970, that a `datetime` cannot hold."""


class Snapshot(Encodable, frozen=True, kw_only=True):
    """The state of a table's files after one change.

    Attributes:
        snapshot_id: The snapshot's id, which is unique in the table.
        parent_snapshot_id: The id of the snapshot that it follows, or None for the first one.
        sequence_number: Its position in the order of the table's changes. It is 0 in format
            version 1.
        timestamp_ms: When it was made, in milliseconds since 1970.
        manifest_list: The location of the file that lists its manifests.
        manifests: The locations of its manifests, if it is so old that it has no manifest list.
        summary: The operation, counts such as `added-records`, and the writer's
            `snapshot_properties`. All values are strings.
        schema_id: The id of the schema that was current when it was made, if that was recorded.
        first_row_id: The first row id that it assigns, in format version 3.
        added_rows: How many row ids it assigns at most, in format version 3.
        key_id: The id of the key that encrypts its manifest list. floeberg cannot read such
            tables.

    Example:
        >>> import floeberg as fb
        >>> catalog = fb.load_catalog(warehouse="lake")
        >>> table = catalog.write("shop.sales", {"id": [1, 2]})
        >>> snapshot = table.current_snapshot()
        >>> snapshot.operation, snapshot.summary["added-records"]
        ('append', '2')
    """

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
        """The kind of change: `append`, `overwrite`, `delete`, or `replace` (no row changes)."""
        return self.summary.get("operation", "overwrite")


def had_predecessors(oldest: Snapshot) -> bool:
    """Whether snapshots before the oldest one of a history have expired.

    PyIceberg's expiry removes a snapshot's link to its parent. Then the only sign is that the
    snapshot holds files that it did not add, or has removed some.
    """
    added, total = (oldest.summary.get(f"{n}-data-files", "0") for n in ("added", "total"))
    inherits_files = added.isdecimal() and total.isdecimal() and int(total) > int(added)
    removed_files = oldest.summary.get("deleted-data-files", "0") != "0"
    return oldest.parent_snapshot_id is not None or inherits_files or removed_files


class SnapshotRef(Model, frozen=True):
    """A branch or a tag, with the limits that snapshot expiry applies to it.

    Where a limit is None, the table's `history.expire` properties apply.

    Attributes:
        snapshot_id: The id of the snapshot that it points to.
        type: `"branch"` or `"tag"`.
        min_snapshots_to_keep: How many of a branch's latest snapshots are kept, whatever their
            age.
        max_snapshot_age_ms: The age at which a branch's other snapshots expire.
        max_ref_age_ms: Expiry removes the branch or tag itself once the snapshot that it points
            to is this old. `main` is never removed.
    """

    snapshot_id: int
    type: Literal["branch", "tag"]
    min_snapshots_to_keep: int | None = None
    max_snapshot_age_ms: int | None = None
    max_ref_age_ms: int | None = None

    @property
    def snapshot_ref_type(self) -> Literal["branch", "tag"]:
        """The same as `type`, under PyIceberg's name."""
        return self.type


class SnapshotLogEntry(Model, frozen=True):
    """A record of when a snapshot became the current one.

    Attributes:
        snapshot_id: The snapshot's id.
        timestamp_ms: When it became current, in milliseconds since 1970.
    """

    snapshot_id: int
    timestamp_ms: int


class MetadataLogEntry(Model, frozen=True):
    """A record of an earlier metadata file of the table.

    Attributes:
        metadata_file: The file's location.
        timestamp_ms: When it was written, in milliseconds since 1970.
    """

    metadata_file: str
    timestamp_ms: int


class UnknownKey(Model, frozen=True):
    """A JSON key that floeberg does not know, kept to be written back where it was found."""

    path: tuple[str | int, ...]
    key: str
    value: Any


class TableMetadata(Model, frozen=True, kw_only=True, dict=True):
    """Everything that one metadata file says about a table.

    It is immutable, and has the same form in all format versions.

    Attributes:
        format_version: The version of the table format: 1, 2 or 3.
        table_uuid: The table's unique id. It may be None in format version 1.
        location: The folder under which the table's files are written by default.
        last_sequence_number: The highest sequence number that a snapshot has been given.
        last_updated_ms: When the table was last changed, in milliseconds since 1970.
        last_column_id: The highest field id that a column has been given.
        schemas: The current schema and the earlier ones.
        current_schema_id: The id of the current schema.
        partition_specs: The current partition spec and the earlier ones.
        default_spec_id: The id of the partition spec of new files.
        last_partition_id: The highest id that a partition field has been given.
        sort_orders: The current sort order and the earlier ones.
        default_sort_order_id: The id of the sort order of new files.
        properties: The table properties.
        current_snapshot_id: The id of the head of the branch `main`, or None before the first
            write.
        next_row_id: The next unused row id, in format version 3.
        refs: The branches and tags, by name.
        snapshots: The snapshots that have not expired.
        snapshot_log: When each snapshot became the current one, oldest first.
        metadata_log: The latest of the earlier metadata files, oldest first.
        statistics: The table's Puffin statistics files, in the table spec's JSON form.
        partition_statistics: Its partition statistics files, in the same form.
        encryption_keys: Always empty, because floeberg refuses to load an encrypted table.

    Example:
        >>> import floeberg as fb
        >>> catalog = fb.load_catalog(warehouse="lake")
        >>> table = catalog.write("shop.sales", {"id": [1]})
        >>> table.delete("id = 1")
        1
        >>> metadata = table.metadata
        >>> [snapshot.operation for snapshot in metadata.ancestors(metadata.current_snapshot())]
        ['delete', 'append']
    """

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
        """Look up the current schema or an earlier one.

        Args:
            schema_id: The schema's id.

        Returns:
            The schema, or None if the table does not have it.
        """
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
        """The head of the branch `main`, or None before the first write."""
        return self.snapshot_by_id(self.current_snapshot_id)

    def snapshot_by_id(self, snapshot_id: int | None) -> Snapshot | None:
        """Look up a snapshot by its id.

        Args:
            snapshot_id: The snapshot's id. None is allowed, and finds nothing.

        Returns:
            The snapshot, or None if the table does not have it.
        """
        return None if snapshot_id is None else self._snapshots_by_id.get(snapshot_id)

    def snapshot_by_name(self, name: str) -> Snapshot | None:
        """Look up the snapshot that a branch or tag points to.

        Args:
            name: The name of the branch or tag.

        Returns:
            The snapshot, or None if the table has no branch or tag of this name.
        """
        return self.snapshot_by_id(self.refs[name].snapshot_id) if name in self.refs else None

    def require_snapshot(self, snapshot_id: int) -> Snapshot:
        """Look up a snapshot that must exist.

        Args:
            snapshot_id: The snapshot's id.

        Returns:
            The snapshot.

        Raises:
            NoSuchSnapshotError: If the table does not have it, perhaps because it has expired.
            InvalidArgumentError: If `snapshot_id` is not an integer.
        """
        if not isinstance(snapshot_id, Integral):
            raise InvalidArgumentError(
                f"a snapshot is given by its snapshot_id, not by a {type(snapshot_id).__name__}"
            )
        snapshot = self.snapshot_by_id(snapshot_id)
        if snapshot is None:
            raise no_such_snapshot(self, snapshot_id)
        return snapshot

    def ancestors(self, snapshot: Snapshot | None) -> Iterator[Snapshot]:
        """Iterate over a snapshot's history, from the newest to the oldest.

        Args:
            snapshot: The snapshot to start at. None gives an empty history.

        Returns:
            The snapshot, its parent and so on, as far back as they have not expired.

        Raises:
            CorruptFileError: If a snapshot is its own ancestor.
        """
        for _ in range(len(self.snapshots) + 2):
            if snapshot is None:
                return
            yield snapshot
            snapshot = self.snapshot_by_id(snapshot.parent_snapshot_id)
        raise CorruptFileError(f"a snapshot of the table at {self.location} is its own ancestor")

    @cached_property
    def _snapshots_by_id(self) -> dict[int, Snapshot]:
        return {snapshot.snapshot_id: snapshot for snapshot in self.snapshots}


def snapshot_as_of(table: TableMetadata, timestamp_ms: int) -> Snapshot | None:
    """The snapshot that was current at a time, unless there was none or it has expired."""
    earlier = (entry for entry in table.snapshot_log[::-1] if entry.timestamp_ms <= timestamp_ms)
    return next((table.snapshot_by_id(entry.snapshot_id) for entry in earlier), None)


def no_such_snapshot(table: TableMetadata, snapshot_id: int) -> NoSuchSnapshotError:
    """The error for a snapshot id that the table does not have."""
    return NoSuchSnapshotError(
        f"the table at {table.location} has no snapshot {snapshot_id!r}; it may have expired"
    )


def now_ms() -> int:
    """The current time in milliseconds since 1970."""
    return time.time_ns() // 1_000_000
