"""The two properties by which a repeat recognizes its own copy, and sees that nobody changed it."""

import hashlib
from collections.abc import Mapping

import msgspec

from floeberg._native import INDEX_LOCATION_PROPERTY
from floeberg.catalog.state import Kind, State
from floeberg.errors import TableAlreadyExistsError, ViewAlreadyExistsError
from floeberg.spec.metadata import TableMetadata
from floeberg.transfer.files import without

SOURCE = "floeberg.copy.source"
"""The UUID of the table or view that was copied."""
FINGERPRINT = "floeberg.copy.fingerprint"
"""A hash of the state in which the last copy left this table or view."""


def digest(*parts: object) -> str:
    return hashlib.sha256(msgspec.json.encode(parts, order="deterministic")).hexdigest()[:32]


def source_id(table: TableMetadata) -> str:
    """Format version 1 may have no UUID. Then the table is known by its folder."""
    return (table.table_uuid or digest(table.location)).lower()


def unmarked(properties: Mapping[str, str]) -> dict[str, str]:
    return without(properties, SOURCE, FINGERPRINT, INDEX_LOCATION_PROPERTY)


def fingerprint(table: TableMetadata) -> str:
    """Hash all that a commit can change, apart from locations, which a relocation changes too."""
    return digest(
        table.format_version,
        sorted(snapshot.snapshot_id for snapshot in table.snapshots),
        {name: msgspec.structs.astuple(ref) for name, ref in table.refs.items()},
        [table.current_schema_id, *sorted(schema.schema_id for schema in table.schemas)],
        [table.default_spec_id, *sorted(table.specs())],
        [table.default_sort_order_id, *sorted(order.order_id for order in table.sort_orders)],
        sorted(file["snapshot-id"] for file in table.statistics),
        sorted(file["snapshot-id"] for file in table.partition_statistics),
        unmarked(table.properties),
    )


def check_is_untouched_copy(target: State, found: str, source: str, source_name: str) -> None:
    """Raise unless `target`, whose fingerprint is `found`, is as a copy of `source` left it."""
    properties, kind = target.metadata.properties, target.kind
    if properties.get(SOURCE) != source:
        raise refusal(kind, target.name, f"is not a copy of {source_name!r}")
    if properties.get(FINGERPRINT) != found:
        raise refusal(kind, target.name, "has commits of its own since it was copied")


def refusal(kind: Kind, name: str, why: str) -> TableAlreadyExistsError | ViewAlreadyExistsError:
    error = TableAlreadyExistsError if kind == "table" else ViewAlreadyExistsError
    return error(
        f"the target {kind} {name!r} {why}, so it was left as it is; copy under another name, or "
        "rename or drop the target"
    )
