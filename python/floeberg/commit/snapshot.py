"""The change that adds a snapshot to a branch."""

import secrets
from collections.abc import Callable, Iterable, Mapping, Sequence

from msgspec.structs import replace

from floeberg import _native
from floeberg.catalog.state import TableState
from floeberg.commit.change import Change
from floeberg.commit.checkpoints import summary_entries
from floeberg.commit.conflicts import branch_head
from floeberg.commit.fit import retyped_columns, stricter_columns
from floeberg.commit.grouping import COMMIT_ID, commit_id
from floeberg.commit.settings import WriteSettings
from floeberg.commit.summary_keys import ADOPTED_LAYOUT, ADOPTED_VERSION, IDEMPOTENCY_KEY
from floeberg.errors import CommitConflictError, CorruptFileError, NoSuchFileError, SchemaError
from floeberg.spec import counters
from floeberg.spec.metadata import Snapshot, SnapshotRef, now_ms
from floeberg.spec.schema import Schema
from floeberg.spec.updates import AddSnapshot, SetSnapshotRef, Update


def new_snapshot_id() -> int:
    return secrets.randbelow(2**63 - 1) + 1


class NewSnapshot(Change):
    """Adds and removes files, on top of whatever the branch's head is at the commit.

    `read` is the version of the table that the operation worked on. If the commit finds a later
    version, it passes that to `validate`, which raises `CommitConflictError` if the two conflict.
    A change that adds and removes no file is validated too, but it makes a snapshot only if there
    are properties, an idempotency key or a checkpoint to record. `schemas` are those that the added
    files were written with, and default to the schema of `read`.
    """

    branch: str
    is_repeat = False
    """Whether the branch turned out to have this change already."""
    resets_checkpoints = False
    """Whether its checkpoints replace the branch's, and so may go back."""

    def __init__(
        self,
        read: TableState,
        settings: WriteSettings,
        operation: str,
        added: _native.Files,
        removed: _native.Files | None = None,
        *,
        validate: Callable[[TableState], None] | None = None,
        data_sequence_number: int | None = None,
        summary: Mapping[str, str] | None = None,
        schemas: Sequence[Schema] | None = None,
    ) -> None:
        self.snapshot_id = new_snapshot_id()
        self.idempotency_key = settings.idempotency_key
        self._read_location = read.metadata_location
        self.branch = settings.branch
        self._operation = operation
        self._added = added
        self._removed = _native.Files() if removed is None else removed
        self._validate = validate
        self._data_sequence_number = data_sequence_number
        self._summary = {**settings.snapshot_properties, **(summary or {})}
        if settings.idempotency_key:
            self._summary[IDEMPOTENCY_KEY] = settings.idempotency_key
        self._checkpoint = settings.checkpoint
        self.adds_snapshot = self._has_content()
        self._schemas = [read.metadata.schema()] if schemas is None else schemas
        self._writer: _native.SnapshotWriter | None = None
        self._earlier_writers: list[_native.SnapshotWriter] = []

    def replace_files(
        self, state: TableState, operation: str, added: _native.Files, removed: _native.Files
    ) -> None:
        """Add and remove other files from now on. Any new ones were written for `state`."""
        self._operation, self._added, self._removed = operation, added, removed
        # These files do not fit the version that was read, should the table go back to it.
        self._read_location = state.metadata_location
        self._schemas = [*self._schemas, state.metadata.schema()]
        self._earlier_writers += filter(None, [self._writer])
        self._writer, self.adds_snapshot = None, self._has_content()

    def was_written_earlier(self, schemas: Sequence[Schema]) -> None:
        """Validate the change even on the version that was read, and its files for these too."""
        self._read_location, self._schemas = "", [*self._schemas, *schemas]

    def updates(self, state: TableState) -> Sequence[Update]:
        parent = branch_head(state, self.branch)
        if self._validate and state.metadata_location != self._read_location:
            try:
                self._validate(state)
            except NoSuchFileError as error:
                raise CommitConflictError(
                    f"table {state.name!r} has changed, and its history has expired: {error}"
                ) from error
        if not self.adds_snapshot:
            return []
        self._check_rows_fit(state)
        self._writer = self._writer or self._new_writer(state)
        snapshot = self._write(self._writer, state, parent)
        ref = state.metadata.refs.get(self.branch, SnapshotRef(0, "branch"))
        moved = replace(ref, snapshot_id=self.snapshot_id)
        return [AddSnapshot(snapshot), SetSnapshotRef.of(self.branch, moved)]

    def written_files(self) -> Iterable[str]:
        writers = filter(None, [self._writer, *self._earlier_writers])
        return [path for writer in writers for path in writer.written()]

    def used_files(self) -> Iterable[str]:
        return [*self._added.paths(), *(self._writer.in_use() if self._writer else ())]

    def counts(self) -> tuple[int, int, int, int]:
        """The numbers of rows added and deleted, and of files added and removed."""
        added, removed = self._added, self._removed
        return added.record_count, removed.record_count, len(added), len(removed)

    def plan_added(self, state: TableState) -> _native.Plan:
        """A scan of the added data files alone, with the columns of `state`."""
        return state.files.plan_files(self._added)

    def _has_content(self) -> bool:
        return bool(len(self._added) or len(self._removed) or self._summary or self._checkpoint)

    def _check_rows_fit(self, state: TableState) -> None:
        """If a column has become stricter since the files were written, read it to check it."""
        if not len(self._added):
            return
        schema = state.metadata.schema()

        def conflict(name: str) -> CommitConflictError:
            return CommitConflictError(
                f"the column {name!r} of table {state.name!r} has become required or has "
                "changed its type, and the new rows no longer fit it"
            )

        if retyped := [name for old in self._schemas for name in retyped_columns(old, schema)]:
            raise conflict(retyped[0])
        for name in sorted({n for old in self._schemas for n in stricter_columns(old, schema)}):
            try:
                for _ in self.plan_added(state).read([name], case_sensitive=True):
                    pass
            except (CorruptFileError, SchemaError) as error:
                raise conflict(name) from error

    def _write(
        self, writer: _native.SnapshotWriter, state: TableState, parent: Snapshot | None
    ) -> Snapshot:
        """Write the manifests and the manifest list, and return the snapshot that names them."""
        metadata, version = state.metadata, state.metadata.format_version
        # The parent's manifests may show that the table's counters are too low.
        used_number, used_ids = state.files.counters(parent.to_json()) if parent else (0, 0)
        last_number = max(counters.last_sequence_number(metadata), used_number)
        sequence_number = last_number + 1 if version > 1 else 0
        first_row_id = max(counters.next_row_id(metadata), used_ids) if version >= 3 else None
        manifest_list, counts, added_rows = writer.write(
            state.files, parent.to_json() if parent else None, sequence_number, first_row_id
        )
        engine = {"engine-name": "floeberg", "engine-version": _native.__version__}
        counts[COMMIT_ID] = commit_id(state)
        counts |= summary_entries(metadata, parent, self._checkpoint, self.resets_checkpoints)
        if parent and self._operation == "replace":  # The rows are still those of the source.
            kept = parent.summary.keys() & {ADOPTED_VERSION, ADOPTED_LAYOUT}
            counts |= {key: parent.summary[key] for key in kept}
        return Snapshot(
            snapshot_id=self.snapshot_id,
            parent_snapshot_id=parent.snapshot_id if parent else None,
            sequence_number=sequence_number,
            timestamp_ms=max(now_ms(), counters.last_updated_ms(metadata)),
            manifest_list=manifest_list,
            summary={"operation": self._operation, **engine, **self._summary, **counts},
            schema_id=metadata.current_schema_id,
            first_row_id=first_row_id,
            added_rows=added_rows if version >= 3 else None,
        )

    def _new_writer(self, state: TableState) -> _native.SnapshotWriter:
        return state.files.snapshot_writer(
            self.snapshot_id,
            self._added,
            self._removed,
            data_sequence_number=self._data_sequence_number,
        )
