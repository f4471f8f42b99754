"""The snapshot that takes the place of a branch's or a tag's, with the same rows but the erased."""

from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from floeberg import _native
from floeberg._native import Files
from floeberg.catalog.state import TableState
from floeberg.commit import NewSnapshot, WriteSettings
from floeberg.commit.snapshot import new_snapshot_id
from floeberg.errors import CorruptFileError
from floeberg.maintenance.table import with_property
from floeberg.operations.data_files import new_files
from floeberg.operations.rewrite import has_lineage
from floeberg.spec.layout import SortOrder
from floeberg.spec.metadata import Snapshot


class Copy:
    """The data files of a snapshot that must be replaced, and the copy of their other rows.

    `schema_id` is the schema that the snapshot is read with. A tag keeps its own, so the copy has
    the columns that were dropped since.
    """

    def __init__(
        self,
        state: TableState,
        head: Snapshot,
        schema_id: int,
        row_filter: _native.Filter,
        replaced: _native.Plan,
    ) -> None:
        self._state, self._schema_id, self._replaced = state, schema_id, replaced
        self._matches = state.plan(head, row_filter, schema_id).match_rows()
        self.erased_rows = self._matches.row_count
        self.files = Files()

    def fits(self, state: TableState, schema_id: int, replaced: _native.Plan) -> bool:
        """Whether the copy is still right for a later version of the table."""
        return (
            (schema_id, len(replaced)) == (self._schema_id, len(self._replaced))
            and state.metadata.format_version == self._state.metadata.format_version
            and self._replaced.changed_in(replaced) is None
        )

    def write(self) -> None:
        """Copy the live rows that stay, with their lineage."""
        state, lineage = _in_schema(self._state, self._schema_id), has_lineage(self._state)
        if len(others := self._replaced.without_files_of(self._matches.files)):
            with new_files(state, lineage=lineage) as writer:
                writer.write_all(others.read(lineage=lineage))
                self.files += writer.finish()
        if self.erased_rows:
            with new_files(state, lineage=lineage) as writer:
                self._matches.write_survivors(writer, lineage=lineage)
                self.files += writer.finish()
        # The old files are deleted at once, so a row that is missed here could not be recovered.
        if (missed := self._replaced.count() - self.erased_rows - self.files.record_count) > 0:
            raise CorruptFileError(
                f"the data files of table {state.name!r} hold {missed:,} rows fewer than its "
                "manifests count, so nothing was erased; maintenance.verify() names the files"
            )


class Successor(NewSnapshot):
    """Follows `head`, and keeps no entry for the files that it removes.

    `manifests` are those of `head` that have a trace.
    """

    def __init__(
        self, state: TableState, copy: Copy, removed: Files, manifests: Sequence[str]
    ) -> None:
        operation = "overwrite" if len(copy.files) else "delete"
        operation = operation if copy.erased_rows else "replace"
        super().__init__(state, WriteSettings(), operation, copy.files, removed)
        self._writer = self._forgetful = _native.Traces.snapshot_writer(
            self.snapshot_id, copy.files, removed, manifests
        )

    def following(self, state: TableState, head: Snapshot, schema_id: int) -> Snapshot:
        """Write the manifests, and return the snapshot."""
        # The summary must not name the partitions that the rows were in.
        state = with_property(state, "write.summary.partition-limit", 0)
        snapshot = self._write(self._forgetful, state, head)
        # A writer that started from `head` looks in the later snapshots for the entries of removed
        # files, and would find none. With an unknown parent, it sees that history is missing.
        return replace(snapshot, parent_snapshot_id=new_snapshot_id(), schema_id=schema_id)


def _in_schema(state: TableState, schema_id: int) -> TableState:
    """A copy of the state that writes files in an earlier schema. It is never committed."""
    metadata = state.metadata
    if schema_id == metadata.current_schema_id or not (schema := metadata.schema_by_id(schema_id)):
        return state

    def fit(source_ids: Iterable[int | None]) -> bool:
        return all(source_id in schema.paths for source_id in source_ids)

    specs = [metadata.spec(), *reversed(metadata.partition_specs)]
    usable = (s for s in specs if fit(f.source_id for f in s.fields if f.transform != "void"))
    order = metadata.sort_order()
    order = (
        order
        if fit(field.source_id for field in order.fields)
        else SortOrder(order_id=0, fields=())
    )
    return state.with_metadata(
        replace(
            metadata,
            current_schema_id=schema_id,
            default_spec_id=next(usable, specs[0]).spec_id,
            sort_orders=(order,),
            default_sort_order_id=order.order_id,
        )
    )
