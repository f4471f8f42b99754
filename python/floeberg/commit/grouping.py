"""Works out which snapshots were committed together.

A transaction makes a snapshot for each of its writes, and readers only ever see the last. Iceberg
does not record these groups, so they are inferred from the best evidence that a table has:

1. floeberg gives the snapshots of one commit the same id in their summaries.
2. Each commit writes one metadata file, so two snapshots that first appear in the same file were
   committed together. Only the latest files are listed, and they may have been deleted.
3. The snapshot log says where `main` has pointed. Java and floeberg leave out a transaction's
   inner snapshots. PyIceberg does not, and expiry cuts the log short.
"""

from bisect import bisect_left
from collections.abc import Iterator
from hashlib import sha256

from floeberg.catalog.state import TableState
from floeberg.errors import CorruptFileError, StorageError
from floeberg.spec.codec import decode_metadata
from floeberg.spec.metadata import Snapshot

COMMIT_ID = "floeberg.commit-id"


def commit_id(base: TableState) -> str:
    """The id of a commit on top of `base`. Only one commit can follow a version of a table."""
    return sha256(f"{base.metadata.table_uuid} {base.metadata_location}".encode()).hexdigest()[:16]


def commits(state: TableState, head: Snapshot, *, of_main: bool) -> Iterator[list[Snapshot]]:
    """Group `head` and its ancestors by commit. Commits and their snapshots come newest first.

    With `of_main`, snapshots that reached `main` in one step, as in a fast-forward, are one commit.
    """
    history = [*state.metadata.ancestors(head)]
    logged = {entry.snapshot_id for entry in state.metadata.snapshot_log}
    places = [place for place, snapshot in enumerate(history) if snapshot.snapshot_id in logged]
    files, commit = _MetadataFiles(state), [head]
    for place, parent in enumerate(history[1:], start=1):
        is_logged = parent.snapshot_id in logged
        # Whether `main` went past this snapshot without ever pointing to it.
        is_skipped = not is_logged and bool(places) and places[0] < place < places[-1]
        together = (of_main and is_skipped) or files.together(parent, commit[-1], is_logged)
        if not (is_skipped if together is None else together):
            yield commit
            commit = []
        commit.append(parent)
    yield commit


class _MetadataFiles:
    """A table's metadata files, oldest first. Each is read only if it is needed."""

    def __init__(self, state: TableState) -> None:
        self._storage = state.storage
        self._files = [entry.metadata_file for entry in state.metadata.metadata_log]
        self._ids = {len(self._files): {s.snapshot_id for s in state.metadata.snapshots}}
        self._files.append(state.metadata_location or "")
        self._unreadable: set[int] = set()

    def together(self, parent: Snapshot, child: Snapshot, is_logged: bool) -> bool | None:
        """Whether one commit made both snapshots. None if that cannot be told."""
        if COMMIT_ID in parent.summary or COMMIT_ID in child.summary:
            return parent.summary.get(COMMIT_ID) == child.summary.get(COMMIT_ID)
        earlier = range(len(self._files) - 1)
        # Find the first metadata file that has the child.
        first = bisect_left(earlier, True, key=lambda at: child.snapshot_id in self._snapshots(at))
        if first == 0:
            # A table can be created with several snapshots, or be converted with its history.
            is_creation = self._files[0].rpartition("/")[2].startswith("00000-")
            return True if is_creation and not is_logged else None
        before = self._snapshots(first - 1)
        return None if first - 1 in self._unreadable else parent.snapshot_id not in before

    def _snapshots(self, version: int) -> set[int]:
        if version not in self._ids:
            file = self._files[version]
            try:
                snapshots = decode_metadata(self._storage.read(file), file).snapshots
            except (StorageError, CorruptFileError):
                snapshots = ()
                self._unreadable.add(version)
            self._ids[version] = {snapshot.snapshot_id for snapshot in snapshots}
        return self._ids[version]
