"""`Catalog.adopt`: makes a table of a source, or catches up with it, in one commit."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack
from dataclasses import replace

from floeberg import _native
from floeberg.adopt.recognize import canonical
from floeberg.adopt.source import Source
from floeberg.adopt.source_columns import ADOPT_ANEW
from floeberg.catalog.backend import Backend
from floeberg.catalog.state import Identifier, TableState
from floeberg.commit import MetadataChange, NewSnapshot, PendingCommit, WriteSettings, commit
from floeberg.commit.conflicts import branch_head
from floeberg.commit.summary_keys import ADOPTED_LAYOUT, ADOPTED_VERSION
from floeberg.errors import (
    CommitConflictError,
    InvalidArgumentError,
    TableAlreadyExistsError,
    ViewAlreadyExistsError,
    hide_url_secrets,
)
from floeberg.operations.create_or_change import CreateOrChange
from floeberg.operations.properties import set_properties
from floeberg.spec.layout import PartitionSpec
from floeberg.spec.metadata import Snapshot
from floeberg.spec.properties import ADOPTED_FROM, GC_ENABLED, NAME_MAPPING, OWN_GC_ENABLED
from floeberg.spec.updates import Update
from floeberg.warn import warn

_PROTECTION = {GC_ENABLED.key: "false", OWN_GC_ENABLED.key: "true"}
"""Other engines delete any file that a table stops using; floeberg, only those in its folders."""


class SharedFolderError(InvalidArgumentError):
    """The table's folder and its source's are the same, or one is inside the other."""


class Adoption(CreateOrChange):
    """One call of `Catalog.adopt`."""

    def __init__(
        self,
        backend: Backend,
        identifier: Identifier,
        folder: str,
        open_source: Callable[[str], AbstractContextManager[Source]],
        settings: WriteSettings,
        partition_by: str | Sequence[str] | None,
        properties: Mapping[str, object] | None,
        location: str | None,
    ) -> None:
        super().__init__(backend, identifier, settings, partition_by, properties)
        self._folder, self._open_source, self._location = folder, open_source, location
        self._opened = ExitStack()
        self._sources: dict[int | None, Source] = {}

    def run(self) -> TableState:
        with self._opened:
            return super().run()

    def _source_after(self, last: Snapshot | None) -> Source:
        """The source, read later than this catch-up, so that the table never goes back in time."""
        key = last.snapshot_id if last else None
        if key not in self._sources:
            self._sources = {key: self._opened.enter_context(self._open_source(self._folder))}
        return self._sources[key]

    def _create(self) -> TableState:
        source = self._source_after(None)
        definition = source.define(self._terms(), self._properties | {ADOPTED_FROM: source.folder})
        if source.dictates_layout and not self._backend.stages_locally:
            # A REST server numbers the columns itself. The source's ids and partitioning follow.
            definition = replace(definition, spec=PartitionSpec(0, ()))
        try:
            state = self._stage(replace(definition, location=self._location))
        except ViewAlreadyExistsError:
            raise
        except TableAlreadyExistsError:
            return self._change(self._backend.load(self._identifier))
        state = self._change(state)
        if source.cleaner:
            warn(
                f"table {state.name!r} uses the files of the {source.title} at "
                f"{hide_url_secrets(source.folder)}, "
                f"which {source.cleaner} can delete. Adopt it again after each change there. After "
                "the last, give it files of its own with maintenance.compact(rewrite_all=True)"
            )
        return state

    def _change(self, state: TableState) -> TableState:
        return commit(PendingCommit(self._backend, state), self._catch_up, redo=True)[1]

    def _catch_up(self, pending: PendingCommit) -> None:
        settings, read = self._settings, pending.base
        if pending.skips(settings):
            return
        if not is_adopted_from(read, self._folder):
            recorded = read.metadata.properties.get(ADOPTED_FROM)
            origin = f"was adopted from {recorded}" if recorded else "exists, and was not adopted"
            raise TableAlreadyExistsError(
                f"table {read.name!r} {origin}; adopt {self._folder} under another name"
            )
        # The table's files are recorded under the first spelling of the folder, so keep to that.
        self._folder = read.metadata.properties[ADOPTED_FROM]
        last = _last_catch_up(read, self._folder, settings.branch)
        _check_apart(read, self._folder)
        if last:
            # The source's folders may have added partition fields, so those are not compared.
            self._partition_by = None
            self._check_agrees(read)
        source, earlier = self._source_after(last), last.summary[ADOPTED_VERSION] if last else None
        if earlier and source.is_still(earlier):
            return

        def check_unchanged(state: TableState) -> Sequence[Update]:
            if _what_is_compared(state, settings.branch) != _what_is_compared(
                read, settings.branch
            ):
                raise CommitConflictError(f"table {state.name!r} was changed during the adoption")
            return []

        pending.add(MetadataChange(check_unchanged))
        files = source.stage(pending, settings.branch, earlier)
        state = pending.state
        if source.version == earlier:
            return
        plan = state.plan(branch_head(state, settings.branch))
        added, deletes, removed = _native.catch_up(plan, files.kept, files.described, files.vectors)
        added += pending.own(deletes)
        if last and not (len(added) or len(removed)) and _layout(state) == _layout(read):
            return
        if GC_ENABLED.of(read.metadata) and GC_ENABLED.key not in self._stated:
            set_properties(pending, _PROTECTION, self._stated)
        operation = "overwrite" if len(removed) or len(deletes) else "append"
        summary = {
            ADOPTED_VERSION: source.version,
            ADOPTED_LAYOUT: _layout(state, source.dictates_layout),
        }
        pending.add(
            NewSnapshot(pending.state, settings, operation, added, removed, summary=summary)
        )
        if read.metadata_location is None:
            self._make_namespace()


def is_adopted_from(state: TableState, folder: str) -> bool:
    """Whether the folder is the table's source, however it is spelled."""
    recorded = state.metadata.properties.get(ADOPTED_FROM)
    return recorded is not None and canonical(recorded) == canonical(folder)


def _last_catch_up(state: TableState, folder: str, branch: str) -> Snapshot | None:
    """The snapshot of the last catch-up. Raises unless the table is still as that left it.

    Maintenance is allowed, since it changes no row. floeberg's own repeats the catch-up's summary
    keys, so that they outlast expiry.
    """
    metadata, name = state.metadata, state.name
    head = branch_head(state, branch)
    if not metadata.snapshots:
        return None
    layouts = {each.summary.get(ADOPTED_LAYOUT) for each in metadata.snapshots}
    history = metadata.ancestors(head)
    last = next(
        (s for s in history if ADOPTED_VERSION in s.summary or s.operation != "replace"), None
    )
    if last is None:
        reason = "the snapshot of its last catch-up has expired, so it may have been written to"
    elif ADOPTED_VERSION not in last.summary:
        reason = f"it has been written to since its last catch-up, by snapshot {last.snapshot_id}"
    elif not {_layout(state, True), _layout(state, False)} & layouts:
        reason = "its columns or its partitioning have been changed since its last catch-up"
    else:
        return last
    raise InvalidArgumentError(
        f"table {name!r} cannot catch up with {folder}: {reason}. Catching up would lose that "
        f"change; roll it back first, or {ADOPT_ANEW}"
    )


def _layout(state: TableState, with_spec: bool = True) -> str:
    """The user may change the partitioning, unless the source dictates it."""
    metadata = state.metadata
    return f"{metadata.current_schema_id}" + f" {metadata.default_spec_id}" * with_spec


def _what_is_compared(state: TableState, branch: str) -> tuple[object, ...]:
    """The parts of a table on which the result of a catch-up depends."""
    table = state.metadata
    ids = table.table_uuid, table.format_version, table.last_column_id, table.last_partition_id
    definitions = table.schemas, table.partition_specs, table.properties.get(NAME_MAPPING)
    return ids, definitions, _layout(state), branch_head(state, branch)


def _check_apart(state: TableState, folder: str) -> None:
    """Each table's maintenance deletes the files in its folder that it does not know."""
    properties, source = state.metadata.properties, canonical(folder)
    elsewhere = (properties.get(f"write.{kind}.path") for kind in ("data", "metadata"))
    for own in filter(None, [state.metadata.location, *elsewhere]):
        if source.startswith(canonical(own)) or canonical(own).startswith(source):
            raise SharedFolderError(
                f"table {state.name!r} would keep its own files in {own}, which overlaps {folder}, "
                "so the maintenance of one could delete the other's; give it another location"
            )
