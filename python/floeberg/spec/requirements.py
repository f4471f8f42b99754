"""The REST protocol's requirements: what must still hold for a list of updates to apply."""

from collections.abc import Iterable, Iterator

import msgspec

from floeberg.errors import CommitConflictError
from floeberg.spec import updates as u
from floeberg.spec.metadata import MAIN, TableMetadata
from floeberg.spec.schema import Schema


class Requirement(msgspec.Struct, frozen=True, rename="kebab", tag_field="type"):
    """A condition that the table must meet at the moment of the commit."""


class AssertCreate(Requirement, frozen=True, tag="assert-create"):
    pass


class AssertTableUuid(Requirement, frozen=True, tag="assert-table-uuid"):
    uuid: str


class AssertRefSnapshotId(Requirement, frozen=True, tag="assert-ref-snapshot-id"):
    ref: str
    snapshot_id: int | None = None


class AssertLastAssignedFieldId(Requirement, frozen=True, tag="assert-last-assigned-field-id"):
    last_assigned_field_id: int


class AssertCurrentSchemaId(Requirement, frozen=True, tag="assert-current-schema-id"):
    current_schema_id: int


class AssertLastAssignedPartitionId(
    Requirement, frozen=True, tag="assert-last-assigned-partition-id"
):
    last_assigned_partition_id: int


class AssertDefaultSpecId(Requirement, frozen=True, tag="assert-default-spec-id"):
    default_spec_id: int


class AssertDefaultSortOrderId(Requirement, frozen=True, tag="assert-default-sort-order-id"):
    default_sort_order_id: int


def requirements_for(
    base: TableMetadata | None, updates: Iterable[u.Update], branches: Iterable[str] = ()
) -> list[Requirement]:
    """The requirements of `updates`, which were worked out by reading `branches` of `base`.

    `base` is None if the table is being created.
    """
    if base is None:
        return [AssertCreate()]
    found: list[Requirement] = [AssertTableUuid(base.table_uuid)] if base.table_uuid else []
    for branch in branches:
        found += [_ref_as_found(base, branch), AssertCurrentSchemaId(base.current_schema_id)]
    for update in updates:
        found += _relied_on(base, update)
    return [*dict.fromkeys(found)]


def check_requirements(metadata: TableMetadata | None, requirements: Iterable[Requirement]) -> None:
    """Raise `CommitConflictError` unless all hold. `metadata` is None if there is no table."""
    for requirement in requirements:
        found = AssertCreate() if metadata is None else _as_found(metadata, requirement)
        if found != requirement:
            raise CommitConflictError(f"the table has changed: {requirement} does not hold")


def _relied_on(base: TableMetadata, update: u.Update) -> Iterator[Requirement]:
    schema = AssertCurrentSchemaId(base.current_schema_id)
    spec = AssertDefaultSpecId(base.default_spec_id)
    order = AssertDefaultSortOrderId(base.default_sort_order_id)
    match update:
        case u.SetSnapshotRef(name) | u.RemoveSnapshotRef(name):
            yield _ref_as_found(base, name)
        case u.AddSnapshot():
            yield schema
        case u.AddSchema(new):
            yield AssertLastAssignedFieldId(base.last_column_id)
            if _promotes_a_date(base.schema(), new):
                # The dates of every branch were checked against the range of the new type.
                yield from (_ref_as_found(base, name) for name in [MAIN, *base.refs])
        case u.SetCurrentSchema():
            yield from (schema, spec, order)
        case u.AddSpec():
            yield AssertLastAssignedPartitionId(base.last_partition_id)
        case u.SetDefaultSpec():
            yield from (schema, spec)
        case u.SetDefaultSortOrder():
            yield from (schema, order)
        case u.RemoveSchemas() | u.RemovePartitionSpecs() | u.RemoveSnapshots():
            yield from (schema, spec)
            yield from (_ref_as_found(base, name) for name in base.refs)


def _promotes_a_date(old: Schema, new: Schema) -> bool:
    dates = (field_id for field_id, path in old.paths.items() if path[-1].field_type == "date")
    return any(new.paths[at][-1].field_type != "date" for at in dates if at in new.paths)


def _ref_as_found(metadata: TableMetadata, name: str) -> Requirement:
    ref = metadata.refs.get(name)
    return AssertRefSnapshotId(name, ref.snapshot_id if ref else None)


def _as_found(metadata: TableMetadata, requirement: Requirement) -> Requirement | None:
    """The requirement of the same kind that `metadata` meets."""
    match requirement:
        case AssertTableUuid(uuid):
            same = uuid.lower() == (metadata.table_uuid or "").lower()
            return requirement if same else None
        case AssertRefSnapshotId(name):
            return _ref_as_found(metadata, name)
        case AssertLastAssignedFieldId():
            return AssertLastAssignedFieldId(metadata.last_column_id)
        case AssertCurrentSchemaId():
            return AssertCurrentSchemaId(metadata.current_schema_id)
        case AssertLastAssignedPartitionId():
            return AssertLastAssignedPartitionId(metadata.last_partition_id)
        case AssertDefaultSpecId():
            return AssertDefaultSpecId(metadata.default_spec_id)
        case AssertDefaultSortOrderId():
            return AssertDefaultSortOrderId(metadata.default_sort_order_id)
    return None
