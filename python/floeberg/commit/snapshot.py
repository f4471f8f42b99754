"""The change that adds a snapshot to a branch."""

import secrets
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from floeberg import _native
from floeberg.commit.change import Change
from floeberg.commit.conflicts import branch_head
from floeberg.commit.pending import IDEMPOTENCY_KEY
from floeberg.errors import CommitConflictError, InvalidArgumentError, NoSuchFileError
from floeberg.metadata.model import MAIN, Snapshot, SnapshotRef, now_ms
from floeberg.metadata.properties import as_strings, check_text
from floeberg.metadata.state import TableState
from floeberg.metadata.updates import AddSnapshot, SetSnapshotRef, Update


@dataclass(frozen=True)
class WriteSettings:
    """What every write takes besides its rows."""

    snapshot_properties: Mapping[str, str] = field(default_factory=dict)
    branch: str = MAIN
    idempotency_key: str | None = None

    @classmethod
    def checked(
        cls, snapshot_properties: Mapping[str, object] | None, branch: str | None, key: str | None
    ) -> "WriteSettings":
        properties = as_strings(snapshot_properties, "snapshot properties")
        for name in ("operation", IDEMPOTENCY_KEY):
            if name in properties:
                raise InvalidArgumentError(f"the snapshot property {name!r} is floeberg's to set")
        if key is not None and not (isinstance(key, str) and key):
            raise InvalidArgumentError(f"idempotency_key must be a non-empty string, not {key!r}")
        check_text(key or "", "idempotency_key")
        if not isinstance(branch, str):
            raise InvalidArgumentError(f"branch must be the name of a branch, not {branch!r}")
        return cls(properties, branch, key)


class NewSnapshot(Change):
    """Adds and removes files, on top of whatever the branch's head is at the commit.

    `read` is the table that the files were worked out on. If the commit finds a later version,
    `validate` is given it, and raises `CommitConflictError` to refuse. A change to no file is
    validated too, but makes a snapshot only if `settings` hold something to record.
    """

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
    ) -> None:
        self.snapshot_id = secrets.randbelow(2**63 - 1) + 1
        self.idempotency_key = settings.idempotency_key
        self._read_location = read.metadata_location
        self._branch = settings.branch
        self._operation = operation
        self._added = added
        self._removed = _native.Files() if removed is None else removed
        self._validate = validate
        self._data_sequence_number = data_sequence_number
        self._summary = {**settings.snapshot_properties, **(summary or {})}
        if settings.idempotency_key:
            self._summary[IDEMPOTENCY_KEY] = settings.idempotency_key
        self.adds_snapshot = bool(len(added) or len(self._removed) or self._summary)
        # Manifests of one format version are of no use in another.
        self._writers: dict[int, _native.SnapshotWriter] = {}

    def updates(self, state: TableState) -> Sequence[Update]:
        parent = branch_head(state, self._branch)
        if self._validate and state.metadata_location != self._read_location:
            try:
                self._validate(state)
            except NoSuchFileError as error:
                raise CommitConflictError(
                    f"table {state.name!r} has changed, and its history has expired: {error}"
                ) from error
        if not self.adds_snapshot:
            return []
        snapshot = self._write(state, parent)
        ref = state.metadata.refs.get(self._branch, SnapshotRef(0, "branch"))
        moved = replace(ref, snapshot_id=self.snapshot_id)
        return [AddSnapshot(snapshot), SetSnapshotRef.of(self._branch, moved)]

    def committed(self) -> None:
        for version, writer in self._writers.items():
            if version == max(self._writers):
                writer.committed()
            else:
                writer.abort()

    def abort(self) -> None:
        for writer in self._writers.values():
            writer.abort()

    def _write(self, state: TableState, parent: Snapshot | None) -> Snapshot:
        """Write the manifests and their list, and describe them."""
        metadata, version = state.metadata, state.metadata.format_version
        sequence_number = metadata.last_sequence_number + 1 if version > 1 else 0
        first_row_id = (metadata.next_row_id or 0) if version >= 3 else None
        if version not in self._writers:
            self._writers[version] = self._new_writer(state)
        manifest_list, counts, added_rows = self._writers[version].write(
            state.files, parent.to_json() if parent else None, sequence_number, first_row_id
        )
        engine = {"engine-name": "floeberg", "engine-version": _native.__version__}
        return Snapshot(
            snapshot_id=self.snapshot_id,
            parent_snapshot_id=parent.snapshot_id if parent else None,
            sequence_number=sequence_number,
            timestamp_ms=max(now_ms(), metadata.last_updated_ms),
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
