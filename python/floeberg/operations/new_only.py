"""Restricts a write to the input files that the branch has not loaded, and records them."""

from __future__ import annotations

import io
import os
from collections.abc import Callable, Iterable, Iterator, Sequence, Set
from dataclasses import replace
from typing import TypeVar, cast

from floeberg._native import Files, Storage
from floeberg.catalog.state import TableState
from floeberg.commit import Change, NewSnapshot, PendingCommit, WriteSettings
from floeberg.commit.checkpoints import LOADED_FILES
from floeberg.commit.conflicts import branch_head
from floeberg.commit.loaded_files import Entries, LoadRecord, entry, record_number
from floeberg.errors import CommitConflictError, InvalidArgumentError
from floeberg.load.input_file import InputFile
from floeberg.load.paths import input_files
from floeberg.operations.append import append_files
from floeberg.spec.metadata import Snapshot, TableMetadata
from floeberg.spec.updates import Update
from floeberg.warn import warn

_Result = TypeVar("_Result")
Write = Callable[[object, WriteSettings], Callable[[PendingCommit], _Result]]
"""Makes the step that writes an input with some settings."""

_FILE_COUNT = "floeberg.input-files"
"""The key in a snapshot's summary for the number of files that it loaded."""
_POLICIES = ("error", "skip", "load")


def selected(df: object, new_only: bool, if_changed: str) -> object:
    """Return the input of a write that has these arguments."""
    if if_changed not in _POLICIES:
        choices = ", ".join(map(repr, _POLICIES))
        raise InvalidArgumentError(f"if_changed must be one of {choices}, not {if_changed!r}")
    if if_changed != "error" and not new_only:
        raise InvalidArgumentError("if_changed needs new_only=True")
    return NewFiles(df, if_changed) if new_only else df


def step_for(
    df: object, settings: WriteSettings, write: Write[_Result]
) -> Callable[[PendingCommit], _Result | None]:
    """The step that writes what `selected` returned. It gives None if there is nothing to write."""
    if isinstance(df, NewFiles):
        return lambda pending: df.stage(pending, settings, write)
    return write(df, settings)


class NewFiles:
    """Paths, of whose files only the new ones are written. It can be staged again.

    Attributes:
        found: How many files the paths stood for when they were last listed.
    """

    def __init__(self, df: object, if_changed: str) -> None:
        is_many = isinstance(df, Sequence | Set | Iterator)
        is_many = is_many and not isinstance(df, str | bytes | io.IOBase)
        self._paths: list[str | os.PathLike[str]] = []
        for path in cast(Iterable[object], df) if is_many else [df]:
            if not isinstance(path, str | os.PathLike):
                raise InvalidArgumentError(
                    f"new_only takes paths, URLs, globs or folders, not a {type(path).__name__}"
                )
            self._paths.append(path)
        self._if_changed = if_changed
        self.found = 0
        self._snapshot_ids: list[int] = []

    def find(self, storage: Storage) -> list[InputFile]:
        """List the files. One without any bytes may still be waiting for them, and is left out."""
        files = [file for file in input_files(self._paths, storage, may_be_empty=True) if file.size]
        for file in files:
            file.may_be_blank = True  # A job with nothing to export may leave an empty archive.
        return files

    def stage(
        self,
        pending: PendingCommit,
        settings: WriteSettings,
        write: Write[_Result],
        files: Sequence[InputFile] | None = None,
    ) -> _Result | None:
        """Stage the write and its record. `files` are those of `find`, if the caller has them."""
        if settings.checkpoint:
            raise InvalidArgumentError("give either new_only or a checkpoint")
        if pending.skips(settings):
            return None
        state = pending.begin_reading()
        record = LoadRecord(state, _number(state, settings.branch))
        files = self.find(pending.base.input_storage) if files is None else files
        listed = dict(map(_entry, files))
        by_key = dict(zip(listed, files, strict=True))
        added = {key: mark for key, mark in listed.items() if record.entries.get(key) != mark}
        self._note_changes([by_key[key] for key in added if key in record.entries], state)
        loads_all = self._if_changed == "load"
        wanted = [by_key[key] for key in added if loads_all or key not in record.entries]
        self.found = len(files)

        recording = _Recording(settings.branch, record, listed, added)
        pending.add(recording)
        if not added:
            return None
        settings = replace(
            settings,
            snapshot_properties={**settings.snapshot_properties, _FILE_COUNT: str(len(wanted))},
            checkpoint=recording.checkpoint,
        )
        result = write(wanted, settings)(pending) if wanted else None
        if not wanted:
            append_files(pending, Files(), settings)
        for file in wanted:
            file.check_unchanged()
        last = next(each for each in pending.changes[::-1] if isinstance(each, NewSnapshot))
        self._snapshot_ids.append(last.snapshot_id)
        return result

    def committed(self, table: TableMetadata) -> tuple[Snapshot | None, int]:
        """Which of the staged snapshots the table has, if any, and how many files that loaded."""
        snapshot = next(filter(None, map(table.snapshot_by_id, self._snapshot_ids)), None)
        return snapshot, int(snapshot.summary[_FILE_COUNT]) if snapshot else 0

    def _note_changes(self, changed: Sequence[InputFile], state: TableState) -> None:
        if not changed or self._if_changed == "load":
            return
        name = changed[0].name
        which = f"{name} and {len(changed) - 1:,} more have" if changed[1:] else f"{name} has"
        problem = f"{which} changed since being loaded into table {state.name!r}"
        if self._if_changed == "error":
            raise InvalidArgumentError(
                f'{problem}, so nothing was loaded; pass if_changed="skip" to leave out such '
                'files, or if_changed="load" to load all their rows again',
                file=name,
            )
        warn(f"{problem}; the new content was skipped")


class _Recording(Change):
    """Writes the record file for the snapshot that follows it in the commit.

    If another writer commits first, the file is written again on top of that writer's record. The
    two conflict only if their records differ in a file that this write has listed.

    Attributes:
        checkpoint: The snapshot's checkpoint. Each call of `updates` brings it up to date.
    """

    branch: str

    def __init__(self, branch: str, record: LoadRecord, listed: Entries, added: Entries) -> None:
        self.branch, self._record, self._listed, self._added = branch, record, listed, added
        self.checkpoint: dict[str, int] = {}
        self._written: list[str] = []
        self._is_written = False

    def updates(self, state: TableState) -> Sequence[Update]:
        if (number := _number(state, self.branch)) != self._record.number:
            read, now = self._record.entries, LoadRecord(state, number)
            if any(read.get(key) != now.entries.get(key) for key in self._listed):
                raise CommitConflictError(
                    f"another writer has changed which of these files table {state.name!r} has "
                    "loaded"
                )
            self._record, self._is_written = now, False
        if self._added and not self._is_written:
            number, location, data = self._record.extended(self._added)
            self._written.append(location)
            state.storage.write(location, data)
            self.checkpoint[LOADED_FILES], self._is_written = number, True
        return []

    def written_files(self) -> Iterable[str]:
        return self._written

    def used_files(self) -> Iterable[str]:
        return self._written[-1:]


def _number(state: TableState, branch: str) -> int:
    return record_number(state.metadata, branch_head(state, branch))


def _entry(file: InputFile) -> tuple[bytes, bytes]:
    assert file.version is not None
    size, modified_ms, tag = file.version
    return entry(file.identity, f"{size} {tag or modified_ms}")
