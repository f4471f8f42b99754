"""Reads the timeline of an Apache Hudi table, through `hudi`.

A Hudi table is a set of file *slices*. Each has a base file, and in a merge-on-read table it may
have log files with later changes. Iceberg's readers can use only a slice without log files.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from dataclasses import replace as changed
from hashlib import sha256
from pathlib import Path
from typing import Any, NoReturn

import pyarrow as pa
from msgspec.structs import replace

from floeberg import _native, convert
from floeberg.adopt.local_copy import LocalCopy, library_errors, local_copy, sizes_in
from floeberg.adopt.logged import LoggedSource
from floeberg.adopt.source import SourceFiles
from floeberg.adopt.source_columns import NO_ID
from floeberg.commit import PendingCommit
from floeberg.errors import CommitConflictError, UnsupportedError
from floeberg.extras import require
from floeberg.load.file_names import HIVE_NULL
from floeberg.operations.data_files import new_files
from floeberg.operations.new_columns import to_schema
from floeberg.progress import report
from floeberg.spec.schema import Field
from floeberg.spec.schema.types import children, with_children

PARTITION_MARK = ".hoodie_partition_metadata"

_TIMELINES = (".hoodie", ".hoodie/timeline")
_DELETING_ACTIONS = {"clean", "restore"}
_ATTEMPTS = 3


@dataclass
class HudiSource(LoggedSource):
    title = "Hudi table"
    cleaner = "Hudi's cleaner"

    slices_with_logs: _SliceReader | None = field(default=None, repr=False)

    def stage(self, pending: PendingCommit, branch: str, earlier: str | None) -> SourceFiles:
        files = super().stage(pending, branch, earlier)
        if self.slices_with_logs is None:
            return files
        schema = pending.state.metadata.schema()
        with new_files(pending.state) as writer:
            for rows in self.slices_with_logs.batches():
                for batch in convert.conform(pa.table(rows).to_reader(), schema):
                    writer.write(batch)
            return changed(files, described=files.described + pending.own(writer.finish()))


@dataclass(frozen=True)
class _SliceReader:
    """Merges the base file of each slice with its log files."""

    table: Any
    slices: Sequence[Any]
    folder: str
    root: Path
    copy: LocalCopy | None

    def batches(self) -> Iterator[pa.RecordBatch]:
        with library_errors("hudi", self.folder, self.root):
            reader = self.table.create_file_group_reader_with_options()
            for done, each in enumerate(self.slices):
                report("Rewriting slices", done, len(self.slices))
                paths = _paths_of(each)
                if self.copy:
                    self.copy.download(paths)
                for batch in reader.read_file_slice_stream(each):
                    yield batch.select([name for name in batch.schema.names if _is_data(name)])
                if self.copy:
                    self.copy.leave_empty(dict.fromkeys(paths, 0))


@contextmanager
def open_hudi(storage: _native.Storage, folder: str, rewrite_logs: bool) -> Iterator[HudiSource]:
    """Read the latest version of the Hudi table in a folder. It can be used within the block."""
    hudi = require("hudi", "hudi", "adopting a Hudi table")
    for _ in range(_ATTEMPTS):
        with local_copy(storage, folder) as empty:
            timeline = _timeline(storage, folder)
            copy = None if Path(folder).is_absolute() else _filled(empty, timeline)
            root = copy.root if copy else Path(folder)
            with library_errors("hudi", folder, root):
                # The copy has no metadata table, which holds only what a listing shows.
                table = hudi.HudiTable(root.as_uri(), {"hoodie.metadata.enable": "false"})
                _check_supported(table.hudi_options(), storage, folder)
                slices = table.get_file_slices()
                source = _describe(table, slices, storage, folder, timeline)
            # Files that were deleted between reading the timeline and listing them would be missed.
            if _deletions(_timeline(storage, folder)) - _deletions(timeline):
                continue
            if with_logs := [each for each in slices if each.has_log_files()]:
                if not rewrite_logs:
                    _refuse_logs(with_logs, folder)
                source.slices_with_logs = _SliceReader(table, with_logs, folder, root, copy)
            yield source
            return
    raise CommitConflictError(f"the Hudi table at {folder} kept being cleaned while it was listed")


def _timeline(storage: _native.Storage, folder: str) -> set[str]:
    """The files of the active timeline, and the table's properties."""
    return {path for at in _TIMELINES for path in sizes_in(storage, folder, at, recursive=False)}


def _deletions(timeline: set[str]) -> set[str]:
    """The instants, finished or not, that delete the files of finished commits."""
    names = (path.rpartition("/")[2] for path in timeline)
    return {name[:17] for name in names if _DELETING_ACTIONS.intersection(name.split("."))}


def _filled(copy: LocalCopy, timeline: set[str]) -> LocalCopy:
    """Give the copy the timeline, and an empty file for each data file."""
    copy.download(timeline)
    listed = sizes_in(copy.storage, copy.folder)
    folders = {path.rpartition("/")[0] for path in listed}
    files = (path for path in listed if not path.startswith(".hoodie/") and path not in folders)
    copy.leave_empty({path: listed[path] for path in files})
    return copy


def _check_supported(options: Mapping[str, str], storage: _native.Storage, folder: str) -> None:
    def refuse(what: str) -> NoReturn:
        raise UnsupportedError(
            f"the Hudi table at {folder} has {what}, which floeberg cannot adopt"
        )

    if (kind := options.get("hoodie.table.base.file.format", "PARQUET")).upper() != "PARQUET":
        refuse(f"{kind} base files")
    if options.get("hoodie.table.multiple.base.file.formats.enable", "").lower() == "true":
        refuse("base files of several formats")
    if options.get("hoodie.bootstrap.base.path"):
        refuse("bootstrapped files (hoodie.bootstrap.base.path)")
    if sizes_in(storage, folder, ".hoodie/.schema"):
        refuse("schema evolution on read (hoodie.schema.on.read.enable)")


def _describe(
    table: Any, slices: Sequence[Any], storage: _native.Storage, folder: str, timeline: set[str]
) -> HudiSource:
    columns = pa.schema(column for column in table.get_schema() if _is_data(column.name))
    # A partition whose folder is computed from a timestamp holds many values of that column.
    partition_by = [name for name in table.get_partition_schema().names if name in columns.names]
    if any(HIVE_NULL in each.partition_path for each in slices):
        # That partition holds both nulls and empty strings, which are two partitions to Iceberg.
        partition_by = [name for name in partition_by if columns.field(name).type != pa.string()]
    plain = (each for each in slices if not each.has_log_files())
    files = {f"{folder}/{each.base_file_relative_path()}": () for each in plain}
    fields = _unnumbered(to_schema(columns, 2).fields)
    # A log file can grow, so its name alone does not show that a slice is unchanged.
    state = sorted([*_paths_of(each), *map(str, each.log_file_sizes)] for each in slices)
    commits = sorted(path for path in timeline if path.endswith("commit"))
    digest = sha256(repr((folder, state, commits[-1:], fields)).encode()).hexdigest()[:32]
    return HudiSource(storage, folder, digest, fields, partition_by, files)


def _refuse_logs(slices: Sequence[Any], folder: str) -> NoReturn:
    first = min(path for each in slices for path in each.log_files_relative_paths())
    more = f" and {len(slices) - 1:,} more" if len(slices) > 1 else ""
    raise UnsupportedError(
        f"the Hudi table at {folder} has log files, which Iceberg's readers cannot merge, in the "
        f"slice of {first}{more}; compact it in Hudi first, or pass rewrite_logs=True to copy the "
        "rows of those slices"
    )


def _paths_of(file_slice: Any) -> list[str]:
    base = [file_slice.base_file_relative_path()] if file_slice.base_file_name else []
    return [*base, *file_slice.log_files_relative_paths()]


def _is_data(column: str) -> bool:
    return not column.startswith("_hoodie_")


def _unnumbered(fields: Sequence[Field]) -> tuple[Field, ...]:
    """All fields become optional, since older files may lack any column that has a default."""
    return tuple(
        replace(
            each,
            field_id=NO_ID,
            required=False,
            field_type=with_children(each.field_type, _unnumbered(children(each.field_type))),
        )
        for each in fields
    )
