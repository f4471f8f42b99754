"""One version of one table, with everything that a scan or a write needs, or of one view."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields, replace
from typing import TYPE_CHECKING, Any, ClassVar, Literal, TypeAlias

from floeberg import _native
from floeberg.lazy import cached_property
from floeberg.spec.codec import encode_layout
from floeberg.spec.metadata import Snapshot, TableMetadata
from floeberg.spec.properties import GC_ENABLED, OWN_GC_ENABLED
from floeberg.storage import open_storage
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
    reopen: Callable[[], _native.Storage] | None = field(default=None, repr=False)
    """Set if the storage needs the catalog, to renew credentials or to sign. It opens the storage
    in another process, and so holds the catalog's own credentials."""
    has_history: bool = True
    """False if the catalog shows only the current snapshot, and not even its parent's id."""
    catalog_properties: Mapping[str, str] | None = field(default=None, repr=False)
    """The catalog's own storage settings, if it gives each table others."""

    def __reduce__(self) -> tuple[Callable[..., TableState], tuple[object, ...]]:
        return _unpickle, ({f.name: getattr(self, f.name) for f in fields(self)} | {"storage": 0},)

    @property
    def name(self) -> str:
        """The table's name as messages show it."""
        return ".".join(self.identifier)

    @property
    def may_collect_files(self) -> bool:
        """Whether a file that this metadata does not reach may be taken for unused."""
        return self.has_history and self.is_gc_enabled

    @property
    def is_gc_enabled(self) -> bool:
        """Whether the table's properties let floeberg delete its files."""
        return GC_ENABLED.of(self.metadata) or OWN_GC_ENABLED.of(self.metadata)

    @cached_property
    def files(self) -> _native.TableFiles:
        """The core's handle for reading and writing this table's files."""
        return _native.TableFiles(self.storage, encode_layout(self.metadata))

    @cached_property
    def input_storage(self) -> _native.Storage:
        """The storage for the files that a write loads, which the table's keys may not reach."""
        if self.catalog_properties is None and self.relocate is None:
            return self.storage
        own = self.catalog_properties
        return open_storage(self.storage_properties if own is None else own)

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


def _unpickle(values: dict[str, Any]) -> TableState:
    state = TableState(**values)
    if state.reopen:
        return replace(state, storage=state.reopen())
    return replace(state, storage=open_storage(state.storage_properties, state.relocate))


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
