"""Records and removes a table's statistics files."""

from __future__ import annotations

from collections.abc import Mapping
from numbers import Integral
from typing import TYPE_CHECKING, Any

import msgspec

from floeberg.commit import MetadataChange, PendingCommit
from floeberg.errors import InvalidArgumentError
from floeberg.operations.builder import Builder, Submit
from floeberg.operations.raw_commit import as_json_value
from floeberg.spec import updates as u

if TYPE_CHECKING:
    from typing_extensions import Self

    from floeberg.catalog.state import TableState


class _Blob(msgspec.Struct, rename="kebab"):
    type: str
    snapshot_id: int
    sequence_number: int
    fields: list[int]
    properties: dict[str, str] | None = None


class _StatisticsFile(msgspec.Struct, rename="kebab"):
    """What other engines need to find, or they cannot load the table."""

    snapshot_id: int
    statistics_path: str
    file_size_in_bytes: int
    file_footer_size_in_bytes: int
    blob_metadata: list[_Blob]


class UpdateStatistics(Builder):
    """Collects changes to the list of a table's Puffin statistics files.

    `Table.update_statistics` gives one. Other engines plan their joins with such files, and
    `Maintenance.compute_statistics` writes and records one.
    """

    def __init__(self, submit: Submit) -> None:
        super().__init__(submit)
        self._updates: list[u.Update] = []

    def set_statistics(self, statistics_file: Mapping[str, Any] | object) -> Self:
        """Record a snapshot's statistics file, in place of any that it has.

        Args:
            statistics_file: PyIceberg's `StatisticsFile`, or a dict in the table spec's JSON form.

        Returns:
            This builder.

        Raises:
            InvalidArgumentError: If a key that the spec requires is missing, or has a wrong type.
        """
        file = as_json_value(statistics_file)
        try:
            msgspec.convert(file, _StatisticsFile)
        except msgspec.ValidationError as error:
            raise InvalidArgumentError(f"this describes no statistics file: {error}") from None
        self._updates.append(u.SetStatistics(dict(file)))
        return self

    def remove_statistics(self, snapshot_id: int) -> Self:
        """Remove a snapshot's statistics file from the list. The file itself is not deleted.

        Args:
            snapshot_id: The id of the snapshot.

        Returns:
            This builder.

        Raises:
            InvalidArgumentError: If `snapshot_id` is not an integer.
        """
        if not isinstance(snapshot_id, Integral):
            raise InvalidArgumentError(f"snapshot_id is an integer, not {snapshot_id!r:.80}")
        self._updates.append(u.RemoveStatistics(int(snapshot_id)))
        return self

    def _stage(self, pending: PendingCommit) -> None:
        def updates(state: TableState) -> list[u.Update]:
            for update in self._updates:
                if isinstance(update, u.SetStatistics):
                    state.metadata.require_snapshot(update.statistics["snapshot-id"])
            return self._updates

        pending.add(MetadataChange(updates))
