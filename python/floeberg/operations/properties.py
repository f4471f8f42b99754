"""Sets and removes table properties, and upgrades the format version."""

import uuid
from collections.abc import Iterable, Mapping, Sequence

from floeberg.catalog.state import TableState
from floeberg.commit import MetadataChange, PendingCommit
from floeberg.commit.journal import is_journal_key
from floeberg.errors import InvalidArgumentError
from floeberg.spec import updates as u
from floeberg.spec.ignored import warn_if_ignored
from floeberg.spec.properties import FORMAT_VERSION, checked_properties, format_version_of
from floeberg.spec.rules.schemas import check_schema


def set_properties(pending: PendingCommit, *given: Mapping[str, object] | None) -> None:
    properties = {key: value for part in given for key, value in checked_properties(part).items()}
    # Writing back properties that were read earlier must not take the journal back too.
    properties = {key: value for key, value in properties.items() if not is_journal_key(key)}
    warn_if_ignored(properties, pending.state.metadata.schema().column_names)
    if FORMAT_VERSION in properties:
        upgrade(pending, properties.pop(FORMAT_VERSION))

    def updates(state: TableState) -> Sequence[u.Update]:
        changed = not properties.items() <= state.metadata.properties.items()
        return [u.SetProperties(properties)] if changed else []

    pending.add(MetadataChange(updates))


def remove_properties(pending: PendingCommit, keys: Iterable[str]) -> None:
    wanted = tuple(keys)
    if not all(isinstance(key, str) for key in wanted):
        raise InvalidArgumentError("remove_properties takes the names as separate arguments")

    def updates(state: TableState) -> Sequence[u.Update]:
        present = tuple(key for key in wanted if key in state.metadata.properties)
        return [u.RemoveProperties(present)] if present else []

    pending.add(MetadataChange(updates))


def upgrade(pending: PendingCommit, format_version: object) -> None:
    version = format_version_of(format_version)

    def updates(state: TableState) -> Sequence[u.Update]:
        now = state.metadata
        if version == now.format_version:
            return []
        if version > now.format_version:
            check_schema(now.schema(), version, now)
        assign = [] if now.table_uuid else [u.AssignUuid(str(uuid.uuid4()))]
        return [*assign, u.UpgradeFormatVersion(version)]

    pending.add(MetadataChange(updates))
