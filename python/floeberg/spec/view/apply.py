"""Creates view metadata, and applies updates to it by the same rules as Iceberg Java."""

import uuid
from collections import Counter
from collections.abc import Sequence
from itertools import takewhile

from msgspec.structs import replace

from floeberg.errors import InvalidArgumentError, UnsupportedError
from floeberg.spec import updates as u
from floeberg.spec.metadata import MAX_FORMAT_VERSION
from floeberg.spec.properties import DROP_DIALECT_ALLOWED, METADATA_CODEC, VIEW_VERSIONS_TO_KEEP
from floeberg.spec.rules.faults import refuse_new
from floeberg.spec.rules.schemas import schema_faults
from floeberg.spec.schema.model import Schema, same_columns
from floeberg.spec.view.metadata import (
    FORMAT_VERSION,
    ViewDefinition,
    ViewHistoryEntry,
    ViewMetadata,
    ViewVersion,
    representation_fault,
)
from floeberg.spec.view.updates import AddViewVersion, SetCurrentViewVersion, ViewUpdate

_NO_VERSION = 0


def new_view(definition: ViewDefinition, location: str) -> ViewMetadata:
    """The first metadata of a view."""
    blank = ViewMetadata(
        view_uuid=str(uuid.uuid4()),
        format_version=FORMAT_VERSION,
        location=location,
        schemas=(),
        current_version_id=_NO_VERSION,
        versions=(),
        version_log=(),
    )
    updates = replacement_updates(blank, definition)
    return apply_view_updates(blank, updates, definition.version.timestamp_ms)


def replacement_updates(view: ViewMetadata, definition: ViewDefinition) -> list[ViewUpdate]:
    """The updates that give a view a definition. There are none if it already has that one.

    A schema or version that the view already has is chosen by its id, because Iceberg Java refuses
    `LAST_ADDED` after an addition that added nothing.
    """
    updates: list[ViewUpdate] = []
    if definition.location not in (None, view.location):
        updates.append(u.SetLocation(str(definition.location)))
    if definition.properties.items() - view.properties.items():
        updates.append(u.SetProperties(definition.properties))
    if (schema_id := _known_schema(view, definition.schema)) is None:
        updates.append(u.AddSchema(definition.schema))
        schema_id = u.LAST_ADDED
    version = replace(definition.version, schema_id=schema_id, version_id=_next_version_id(view))
    # A server may store a summary of its own in place of the one that it was sent.
    known = [
        each.version_id
        for each in view.versions
        if _is_same(each, replace(version, summary=each.summary))
    ]
    if not known:
        updates += [AddViewVersion(version), SetCurrentViewVersion(u.LAST_ADDED)]
    elif view.current_version_id not in known:
        updates.append(SetCurrentViewVersion(known[-1]))
    return updates


def apply_view_updates(
    base: ViewMetadata, updates: Sequence[ViewUpdate], now_ms: int
) -> ViewMetadata:
    """Work out a view's metadata after a commit. The updates may come from any client.

    Raises:
        SchemaError: A schema is invalid.
        UnsupportedError: The view would have another format version than 1.
        InvalidArgumentError: An update or a property is invalid, or the view would lose a dialect.
    """
    commit = _Commit(base)
    for update in updates:
        commit.apply(update)
    return commit.finish(now_ms)


class _Commit:
    """The view after the updates so far."""

    def __init__(self, base: ViewMetadata) -> None:
        self._base = self._view = base
        self._added_schemas: list[int] = []
        self._added_versions: list[int] = []

    def apply(self, update: ViewUpdate) -> None:
        view = self._view
        match update:
            case u.AssignUuid(new) if new.lower() != view.view_uuid.lower():
                raise InvalidArgumentError("a view's UUID cannot be changed")
            case u.UpgradeFormatVersion(version) if version != FORMAT_VERSION:
                raise UnsupportedError(
                    f"view format version {version}: floeberg supports {FORMAT_VERSION}"
                )
            case u.SetLocation(location):
                if not location:
                    raise InvalidArgumentError("a location cannot be empty")
                self._view = replace(view, location=location)
            case u.SetProperties(properties):
                self._view = replace(view, properties=view.properties | properties)
            case u.RemoveProperties(removals):
                kept = {key: value for key, value in view.properties.items() if key not in removals}
                self._view = replace(view, properties=kept)
            case u.AddSchema(schema):
                self._add_schema(schema)
            case AddViewVersion(added):
                self._add_version(added)
            case SetCurrentViewVersion(version_id):
                known = [each.version_id for each in view.versions]
                version_id = _resolved(version_id, self._added_versions, known, "version")
                self._view = replace(view, current_version_id=version_id)

    def finish(self, now_ms: int) -> ViewMetadata:
        view = self._view
        METADATA_CODEC.of(view)
        may_drop_dialects = DROP_DIALECT_ALLOWED.of(view)
        if view.current_version_id != self._base.current_version_id:
            current = view.current_version()
            if self._base.versions and not may_drop_dialects:
                _check_keeps_dialects(self._base.current_version(), current)
            is_new = current not in self._base.versions
            entry = ViewHistoryEntry(current.timestamp_ms if is_new else now_ms, current.version_id)
            view = replace(view, version_log=(*view.version_log, entry))
        return _without_old_versions(view, {view.current_version_id, *self._added_versions})

    def _add_schema(self, schema: Schema) -> None:
        view = self._view
        if (schema_id := _known_schema(view, schema)) is None:
            refuse_new(schema_faults(schema, MAX_FORMAT_VERSION), ())
            schema_id = max((each.schema_id for each in view.schemas), default=-1) + 1
            schemas = (*view.schemas, replace(schema, schema_id=schema_id))
            self._view = replace(view, schemas=schemas)
        self._added_schemas.append(schema_id)

    def _add_version(self, version: ViewVersion) -> None:
        view = self._view
        if fault := representation_fault(version):
            raise InvalidArgumentError(fault)
        sql = (each for each in version.representations if each["type"] == "sql")
        for dialect, count in Counter(each["dialect"].lower() for each in sql).items():
            if count > 1:  # The server passes this on, and clients match on Iceberg Java's words.
                raise InvalidArgumentError(
                    f"Invalid view version: Cannot add multiple queries for dialect {dialect}"
                )
        known = [schema.schema_id for schema in view.schemas]
        schema_id = _resolved(version.schema_id, self._added_schemas, known, "schema")
        version = replace(version, schema_id=schema_id)
        same = (each.version_id for each in view.versions if _is_same(each, version))
        if (version_id := next(same, None)) is None:
            version_id = max(version.version_id, _next_version_id(view))
            versions = (*view.versions, replace(version, version_id=version_id))
            self._view = replace(view, versions=versions)
        self._added_versions.append(version_id)


def _resolved(given: int, added: list[int], known: list[int], what: str) -> int:
    if given == u.LAST_ADDED and added:
        return added[-1]
    if given not in known:
        raise InvalidArgumentError(f"the view has no {what} {given}")
    return given


def _known_schema(view: ViewMetadata, schema: Schema) -> int | None:
    return next((each.schema_id for each in view.schemas if same_columns(each, schema)), None)


def _is_same(one: ViewVersion, other: ViewVersion) -> bool:
    """Whether two versions differ in nothing but their ids and their times."""
    return one == replace(other, version_id=one.version_id, timestamp_ms=one.timestamp_ms)


def _next_version_id(view: ViewMetadata) -> int:
    return max((version.version_id for version in view.versions), default=_NO_VERSION) + 1


def _check_keeps_dialects(before: ViewVersion, after: ViewVersion) -> None:
    if lost := sorted(before.queries().keys() - after.queries().keys()):
        raise InvalidArgumentError(
            f"the view has a query in the dialect {lost[0]!r} and its replacement has none, so "
            "that engine may no longer be able to read it. To replace it anyway, set the view's "
            f"property {DROP_DIALECT_ALLOWED.key} to true"
        )


def _without_old_versions(view: ViewMetadata, needed: set[int]) -> ViewMetadata:
    """Keep the needed versions, and as many of the latest others as the view's limit allows."""
    others = sorted({version.version_id for version in view.versions} - needed, reverse=True)
    kept = {*needed, *others[: max(0, VIEW_VERSIONS_TO_KEEP.of(view) - len(needed))]}
    if len(kept) == len(view.versions):
        return view
    # A log with a gap would give a wrong answer for the time of the gap.
    log = [*takewhile(lambda entry: entry.version_id in kept, reversed(view.version_log))]
    versions = tuple(version for version in view.versions if version.version_id in kept)
    return replace(view, versions=versions, version_log=tuple(reversed(log)))
