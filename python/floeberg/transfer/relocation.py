"""Makes a warehouse that was moved or copied writable in its new place.

Each table is rewritten beside its old metadata, and then switched with one commit. Until then it is
read-only, so no writer can be overtaken. Nothing is deleted, and nothing outside the warehouse is
changed. The namespaces go first, since only tables and views show where the warehouse came from.
"""

import logging
import os
import uuid
from collections.abc import Mapping
from contextlib import suppress
from pathlib import PurePath

from msgspec.structs import replace

from floeberg.catalog.backend import Backend
from floeberg.catalog.copies import local_path
from floeberg.catalog.names import dotted
from floeberg.catalog.sql import SqlBackend
from floeberg.catalog.state import Identifier, TableState
from floeberg.errors import (
    CommitConflictError,
    CorruptFileError,
    FloebergError,
    NoSuchFileError,
    NoSuchTableError,
    NoSuchViewError,
    UnsupportedError,
)
from floeberg.spec.properties import FOLDER_PROPERTIES
from floeberg.sql.names import namespaces
from floeberg.transfer import marks
from floeberg.transfer.files import Paths, transfer
from floeberg.transfer.reports import RelocationReport

_LOG = logging.getLogger(__name__)
_DAMAGED = (CorruptFileError, NoSuchFileError, UnsupportedError)


def relocate(backend: Backend) -> RelocationReport:
    """Relocate all that can be. If a table cannot, raise its error after the others are done."""
    if not isinstance(backend, SqlBackend):
        raise UnsupportedError(
            f"catalog {backend.name!r} is not an embedded warehouse or another SQL catalog, so it "
            "cannot be relocated; copy_table moves its tables to another place"
        )
    levels = [*namespaces(backend)]
    names = [name for level in levels for name in sorted(backend.list_tables(level))]
    for name in names:
        _check_is_separable(backend, name)
    moves = backend.copies.moves()
    changed = [dotted(level) for level in levels if _relocate_namespace(backend, level, moves)]
    tables, views, rewritten = [], [], 0
    failures: dict[str, FloebergError] = {}
    for name in names:
        try:
            if (count := _relocate_table(backend, name)) is not None:
                tables.append(dotted(name))
                rewritten += count
        except _DAMAGED as error:
            failures[dotted(name)] = error
    for name in (name for level in levels for name in sorted(backend.list_views(level))):
        try:
            views += [dotted(name)] * _relocate_view(backend, name)
        except _DAMAGED as error:
            failures[dotted(name)] = error
    backend.copies.forget()
    for first, cause in failures.items():
        raise type(cause)(
            f"could not relocate {', '.join(map(repr, failures))}, but all else is relocated. The "
            f"cause for {first!r}: {cause}",
            file=cause.file,
        ) from cause
    return RelocationReport(tables, views, changed, rewritten)


def _check_is_separable(backend: SqlBackend, identifier: Identifier) -> None:
    """Raise if the table shares a folder with the original, which it would then change."""
    try:
        table = backend.load(identifier)
    except (NoSuchTableError, *_DAMAGED):
        return
    if table.relocate is None:
        try:
            backend.check_writable(table)
        except UnsupportedError:
            raise _shared(table, table.metadata.location) from None
        return
    old, _ = _move_of(table.relocate)
    if os.path.exists(f"{local_path(table.metadata.location)}/metadata"):
        folders = map(table.metadata.properties.get, FOLDER_PROPERTIES)
        for folder in filter(None, [table.metadata.location, *folders]):
            if _moved(folder, {old: ""}) == folder:
                raise _shared(table, folder)


def _shared(table: TableState, folder: str) -> UnsupportedError:
    return UnsupportedError(
        f"nothing was relocated, because table {table.name!r} has files in {folder} that were not "
        "copied with this warehouse, and the original still uses them. Give this warehouse its "
        "own copy of the table with copy_table if it needs one, and drop the shared table here"
    )


def _move_of(relocation: Mapping[str, str]) -> tuple[str, str]:
    return next(iter(relocation.items()))


def _moved(text: str, moves: Mapping[str, str]) -> str:
    """The new form of a path in a moved folder. Any other text is returned as it is."""
    path = PurePath(local_path(text) or "")
    for old, new in moves.items():
        if path.is_relative_to(old) and ".." not in path.parts:
            return str(new / path.relative_to(old))
    return text


def _moved_values(properties: Mapping[str, str], moves: Mapping[str, str]) -> dict[str, str]:
    return {key: _moved(value, moves) for key, value in properties.items()}


def _relocate_namespace(backend: Backend, namespace: Identifier, moves: dict[str, str]) -> bool:
    # The new folder may lie inside the old one, and its own paths must not be moved again.
    inner = {new: new for old, new in moves.items() if PurePath(new).is_relative_to(old)}
    properties = backend.namespace_properties(namespace)
    if updates := dict(_moved_values(properties, inner | moves).items() - properties.items()):
        backend.update_namespace(namespace, set(), updates)
    return bool(updates)


def _relocate_table(backend: SqlBackend, identifier: Identifier) -> int | None:
    """Return the number of rewritten files, or None if the table needed no change."""
    # A dropped table needs nothing, and only another relocation can have committed first.
    with suppress(NoSuchTableError, CommitConflictError):
        table = backend.load(identifier)
        if table.relocate is None:
            return None
        old, new = _move_of(table.relocate)
        location = _moved(table.metadata.location, {old: new})
        paths = Paths(old, new, location, in_place=True, tag=uuid.uuid4().hex[:12])
        try:
            moved, written = transfer(table, backend.storage, paths)
        except NoSuchFileError:
            if backend.load(identifier).relocate is None:
                return None
            raise
        moved = replace(moved, properties=_moved_values(moved.properties, {old: new}))
        # A backup that is relocated must still count as untouched.
        if table.metadata.properties.get(marks.FINGERPRINT) == marks.fingerprint(table.metadata):
            moved.properties[marks.FINGERPRINT] = marks.fingerprint(moved)
        backend.replace_metadata(table, moved)
        _LOG.info("relocated table %r", table.name)
        return written.rewritten_files
    return None


def _relocate_view(backend: SqlBackend, identifier: Identifier) -> bool:
    with suppress(NoSuchViewError, CommitConflictError):
        view = backend.load_view(identifier)
        if (relocation := backend.copies.relocation(view.metadata_location)) is None:
            return False
        moves, old = dict([_move_of(relocation)]), view.metadata
        location, properties = _moved(old.location, moves), _moved_values(old.properties, moves)
        backend.replace_view_metadata(view, replace(old, location=location, properties=properties))
        return True
    return False
