"""The note of the files that an erasure has yet to delete, kept in the table's metadata folder.

Once the erasure has committed, the table no longer leads to those files, and they would look like
the files of a running write. The note proves that they are not. It holds locations, and no filter.
"""

import uuid

import msgspec

from floeberg.catalog.state import TableState
from floeberg.errors import NoSuchFileError
from floeberg.spec.metadata import Snapshot
from floeberg.spec.properties import metadata_folder


class Worklist(msgspec.Struct):
    """What one erasure frees.

    Attributes:
        snapshots: The snapshots that it expires, without their summaries.
        traced: The size of each file with a trace of the rows, by its location.
    """

    snapshots: list[Snapshot] = []
    traced: dict[str, int] = {}

    def is_committed(self, state: TableState) -> bool:
        """Whether the table has lost the snapshots, so that their files are due to be deleted."""
        return not any(state.metadata.snapshot_by_id(s.snapshot_id) for s in self.snapshots)

    def write(self, state: TableState) -> str:
        """Store the note in a new file, and return its location."""
        location = f"{_prefix(state)}{uuid.uuid4().hex}.json"
        state.storage.write(location, msgspec.json.encode(self))
        return location


def stored_worklists(state: TableState) -> dict[str, Worklist]:
    """The notes in the table's folder, by their locations."""
    prefix, found = _prefix(state), {}
    listed = state.storage.list(prefix.rpartition("/")[0], recursive=False)
    for location in listed["location"].to_pylist():
        if location.startswith(prefix):
            try:
                found[location] = msgspec.json.decode(state.storage.read(location), type=Worklist)
            except msgspec.DecodeError:  # Its writer was killed, and so never committed.
                found[location] = Worklist()
            except NoSuchFileError:  # Another erasure has just finished.
                continue
    return found


def _prefix(state: TableState) -> str:
    """Orphan removal passes over this folder. Several tables may share it."""
    metadata = state.metadata
    folder = metadata_folder(metadata.location, metadata.properties)
    table_id = "".join(filter(str.isalnum, metadata.table_uuid or ""))
    return f"{folder.rstrip('/')}/_floeberg/erasure-{table_id}-"
