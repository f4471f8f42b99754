"""The REST protocol's table updates. msgspec encodes each class in the protocol's JSON form."""

from typing import Any, Literal

import msgspec

from floeberg.spec.layout import PartitionSpec, SortOrder
from floeberg.spec.metadata import Snapshot, SnapshotRef
from floeberg.spec.schema.model import Schema

LAST_ADDED = -1
"""An id that stands for the schema, spec or sort order that the same commit added last."""


class Update(msgspec.Struct, frozen=True, rename="kebab", omit_defaults=True, tag_field="action"):
    """One step of a commit."""


class AssignUuid(Update, frozen=True, tag="assign-uuid"):
    uuid: str


class UpgradeFormatVersion(Update, frozen=True, tag="upgrade-format-version"):
    format_version: int


class AddSchema(Update, frozen=True, tag="add-schema"):
    schema: Schema
    last_column_id: int | None = None


class SetCurrentSchema(Update, frozen=True, tag="set-current-schema"):
    schema_id: int


class RemoveSchemas(Update, frozen=True, tag="remove-schemas"):
    schema_ids: tuple[int, ...]


class AddSpec(Update, frozen=True, tag="add-spec"):
    spec: PartitionSpec


class SetDefaultSpec(Update, frozen=True, tag="set-default-spec"):
    spec_id: int


class RemovePartitionSpecs(Update, frozen=True, tag="remove-partition-specs"):
    spec_ids: tuple[int, ...]


class AddSortOrder(Update, frozen=True, tag="add-sort-order"):
    sort_order: SortOrder


class SetDefaultSortOrder(Update, frozen=True, tag="set-default-sort-order"):
    sort_order_id: int


class AddSnapshot(Update, frozen=True, tag="add-snapshot"):
    snapshot: Snapshot


class RemoveSnapshots(Update, frozen=True, tag="remove-snapshots"):
    snapshot_ids: tuple[int, ...]


class SetSnapshotRef(Update, frozen=True, tag="set-snapshot-ref"):
    ref_name: str
    snapshot_id: int
    type: Literal["branch", "tag"]
    min_snapshots_to_keep: int | None = None
    max_snapshot_age_ms: int | None = None
    max_ref_age_ms: int | None = None

    @classmethod
    def of(cls, name: str, ref: SnapshotRef) -> "SetSnapshotRef":
        return cls(name, *msgspec.structs.astuple(ref))

    @property
    def ref(self) -> SnapshotRef:
        return SnapshotRef(*msgspec.structs.astuple(self)[1:])


class RemoveSnapshotRef(Update, frozen=True, tag="remove-snapshot-ref"):
    ref_name: str


class SetLocation(Update, frozen=True, tag="set-location"):
    location: str


class SetProperties(Update, frozen=True, tag="set-properties"):
    updates: dict[str, str]


class RemoveProperties(Update, frozen=True, tag="remove-properties"):
    removals: tuple[str, ...]


class SetStatistics(Update, frozen=True, tag="set-statistics"):
    statistics: dict[str, Any]


class RemoveStatistics(Update, frozen=True, tag="remove-statistics"):
    snapshot_id: int


class SetPartitionStatistics(Update, frozen=True, tag="set-partition-statistics"):
    partition_statistics: dict[str, Any]


class RemovePartitionStatistics(Update, frozen=True, tag="remove-partition-statistics"):
    snapshot_id: int
