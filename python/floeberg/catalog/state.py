"""One version of one table, with everything that a scan or a write needs, or of one view."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, ClassVar, Literal, TypeAlias

from floeberg import _native
from floeberg.lazy import cached_property
from floeberg.spec.codec import encode_layout
from floeberg.spec.metadata import Snapshot, TableMetadata
from floeberg.warn import warn

if TYPE_CHECKING:
    from floeberg.spec.view import ViewMetadata

Kind: TypeAlias = Literal["table", "view"]
"""What a name in a catalog stands for. Tables and views share one set of names."""
Identifier: TypeAlias = tuple[str, ...]
"""The levels of a namespace, followed by the table's own name if it identifies a table."""
ScanRange: TypeAlias = int | tuple[int | None, int]
"""The id of a snapshot to scan, or the ids of the snapshots after and up to which appends count."""
Planner: TypeAlias = Callable[["TableState", ScanRange, _native.Filter, int | None], _native.Plan]
"""Has a catalog plan a scan of a table, given the filter and the id of the schema."""


@dataclass(frozen=True, eq=False)
class TableState:
    """A table's metadata, and the storage that holds its files.

    `metadata_location` is None for a table that is staged but not yet created. `storage` was made
    from `storage_properties` and `relocate`, which another process needs to make its own.
    """

    kind: ClassVar[Kind] = "table"

    identifier: Identifier
    metadata: TableMetadata = field(repr=False)
    metadata_location: str | None
    storage: _native.Storage = field(repr=False)
    storage_properties: Mapping[str, str] = field(default_factory=dict, repr=False)
    relocate: Mapping[str, str] | None = field(default=None, repr=False)
    planner: Planner | None = field(default=None, repr=False)
    """Set if the catalog wants to plan scans itself."""

    @property
    def name(self) -> str:
        """The table's name as messages show it."""
        return ".".join(self.identifier)

    @cached_property
    def files(self) -> _native.TableFiles:
        """The core's handle for reading and writing this table's files."""
        return _native.TableFiles(self.storage, encode_layout(self.metadata))

    def with_metadata(self, metadata: TableMetadata) -> TableState:
        """This table with changes that are not committed yet, which its catalog cannot plan."""
        return replace(self, metadata=metadata, planner=None)

    def plan(
        self,
        snapshot: Snapshot | None,
        row_filter: _native.Filter | None = None,
        schema_id: int | None = None,
        *,
        added_only: bool = False,
    ) -> _native.Plan:
        """Plan a scan of a snapshot, or of the empty table for None. Issues the plan's warnings."""
        encoded = None if snapshot is None else snapshot.to_json()
        plan = self.files.plan(encoded, row_filter, schema_id, added_only=added_only)
        for message in plan.warnings:
            warn(message)
        return plan


@dataclass(frozen=True, eq=False)
class ViewState:
    """A view's metadata, and the file that it was read from."""

    kind: ClassVar[Kind] = "view"

    identifier: Identifier
    metadata: ViewMetadata = field(repr=False)
    metadata_location: str

    @property
    def name(self) -> str:
        """The view's name as messages show it."""
        return ".".join(self.identifier)


State: TypeAlias = TableState | ViewState
