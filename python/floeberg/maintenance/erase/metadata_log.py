"""Takes the earlier metadata files out of a table's log, so that they can be deleted.

They describe expired snapshots, whose summaries can name partitions. No update shortens the log,
and a REST catalog writes the log itself. So one commit lowers the log's greatest length to 1, and
the next restores it. In between, another property holds the setting, in case the run is killed.
"""

from collections.abc import Sequence

from floeberg.catalog.state import TableState
from floeberg.commit import MetadataChange
from floeberg.errors import CorruptFileError, NoSuchFileError
from floeberg.maintenance.table import MaintainedTable
from floeberg.spec.codec import decode_metadata
from floeberg.spec.properties import PREVIOUS_VERSIONS_MAX
from floeberg.spec.updates import RemoveProperties, SetProperties, Update

_LENGTH = PREVIOUS_VERSIONS_MAX.key
_SAVED = "floeberg.erasure.previous-versions-max"
_UNSET = "default"


def logs_expired_snapshots(state: TableState) -> bool:
    """Whether a file in the log may describe a snapshot that the table no longer has."""
    for entry in state.metadata.metadata_log:
        try:
            earlier = decode_metadata(state.storage.read(entry.metadata_file), entry.metadata_file)
        except NoSuchFileError:
            continue
        except CorruptFileError:
            return True
        if not all(state.metadata.snapshot_by_id(s.snapshot_id) for s in earlier.snapshots):
            return True
    return False


def shorten_log(table: MaintainedTable) -> None:
    """Drop every file from the log that is older than the table's current one."""

    def updates(state: TableState) -> Sequence[Update]:
        properties = state.metadata.properties
        saved = properties.get(_SAVED, properties.get(_LENGTH, _UNSET))
        return [SetProperties({_SAVED: saved, _LENGTH: "1"})]

    table.commit(lambda pending: pending.add(MetadataChange(updates)))


def restore_log_length(table: MaintainedTable) -> None:
    """Put back the setting that `shorten_log` changed, in this run or in one that was killed."""

    def updates(state: TableState) -> Sequence[Update]:
        if (saved := state.metadata.properties.get(_SAVED)) is None:
            return []
        if saved == _UNSET:
            return [RemoveProperties((_SAVED, _LENGTH))]
        return [SetProperties({_LENGTH: saved}), RemoveProperties((_SAVED,))]

    if _SAVED in table.state.metadata.properties:
        table.commit(lambda pending: pending.add(MetadataChange(updates)))
