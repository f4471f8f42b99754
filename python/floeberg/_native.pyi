"""The Rust core. Private: its names may change in any release.

Schemas, snapshots and table metadata cross as JSON in the table spec's own spelling.
Calls release the GIL, notice Ctrl-C, and raise the classes of `floeberg.errors`.
"""

from collections.abc import Callable, Sequence
from typing import Any, Literal, TypeAlias, final

import pyarrow as pa

__all__ = [
    "DEBUG_BUILD",
    "DEFAULT_MANIFEST_TARGET_SIZE",
    "DEFAULT_TARGET_FILE_SIZE",
    "ClusteredManifests",
    "Compaction",
    "Files",
    "Filter",
    "Lake",
    "Matches",
    "Plan",
    "Reader",
    "SnapshotWriter",
    "Storage",
    "Sweep",
    "TableFiles",
    "UpsertRows",
    "Writer",
    "__version__",
    "arrow_schema",
    "avro_extent",
    "cache_usage",
    "chain_plans",
    "changed_rows",
    "clear_cache",
    "default_value",
    "inspect_history",
    "inspect_snapshot",
    "outdated_files",
    "pack_literals",
    "read_avro",
    "rewrite_files",
    "set_cache_size",
    "table_health",
    "transform",
    "verify_files",
]

__version__: str
DEBUG_BUILD: bool
DEFAULT_MANIFEST_TARGET_SIZE: int
DEFAULT_TARGET_FILE_SIZE: int

def clear_cache() -> None: ...
def set_cache_size(budget: int) -> None: ...
def cache_usage() -> tuple[int, int]:
    """Bytes held by the manifest cache, and its budget."""

def arrow_schema(schema: bytes) -> pa.Schema:
    """The Arrow form of an Iceberg schema: what scans return and writers take. No field ids."""

def default_value(field: bytes) -> pa.Array:
    """One element: the `write-default` of this Iceberg field, or null."""

def transform(name: str, source_type: str, values: pa.Array) -> pa.Array:
    """Apply a partition transform, such as `bucket[16]`, to values of an Iceberg type."""

def avro_extent(data: bytes) -> tuple[int, int] | None:
    """In the start of an Avro file: where its header ends, and where its last whole block does."""

def inspect_history(name: Literal["snapshots", "history", "refs"], history: bytes) -> pa.Table:
    """`history` is the `snapshots`, `snapshot-log`, `refs` and `current-snapshot-id` of a table."""

def inspect_snapshot(
    name: Literal["manifests", "entries", "files", "data_files", "delete_files", "partitions"],
    table: TableFiles,
    snapshot: bytes | None,
    row_filter: Filter | None,
    history: bytes | None,
) -> tuple[pa.Table, str | None]:
    """The table, and any warning. Only `partitions` uses the last two arguments."""

def read_avro(data: bytes) -> Reader:
    """The rows of a plain Avro container file."""

@final
class Storage:
    """All file I/O. Locations are absolute paths or URLs, spelled as metadata records them."""

    def __new__(
        cls,
        properties: dict[str, str],
        relocate: dict[str, str] | None = None,
        credentials: Callable[[str, bool], tuple[list[tuple[str, dict[str, str]]], float | None]]
        | None = None,
    ) -> Storage:
        """`credentials` is told a scheme, and whether the store refused its last answer. It returns
        properties for the locations under each prefix, and in how many seconds to ask again."""
    def read(self, location: str) -> bytes: ...
    def write(self, location: str, data: bytes) -> None:
        """Create a file and its folders. On local disk all is synced on return."""
    def exists(self, location: str) -> bool: ...
    def delete(self, locations: Sequence[str]) -> list[tuple[str, str]]:
        """Delete files; a missing one is no failure. Returns (location, why) for each failure."""
    def list(self, folder: str, *, recursive: bool = True) -> pa.RecordBatch:
        """The files under a folder (none if it is missing): `location`, `size`, `modified_ms`."""

_Path: TypeAlias = tuple[str, ...]
_FilterStep: TypeAlias = (
    tuple[Literal["constant"], bool]
    | tuple[Literal["and", "or"], int]
    | tuple[Literal["not"]]
    | tuple[Literal["text"], str]
    | tuple[Literal["column", "is_null", "is_nan"], _Path]
    | tuple[Literal["compare"], _Path, str, object]
    | tuple[Literal["in"], _Path, pa.Array]
    | tuple[Literal["like"], _Path, str, str | None]
    | tuple[Literal["starts_with"], _Path, str]
)
"""One node of a filter, for type checkers only. Its operands are the nodes that follow it. The
value of a comparison is as `floeberg.filters.literals.encode` gives it."""

def pack_literals(
    values: list[object], encode: Callable[[object], object]
) -> tuple[list[pa.Array], list[int]]:
    """Pack the values of an `IN` into one array for each type, of which the first holds the nulls.

    Also returns the indexes of the values that no array can hold. `encode` is called for each value
    whose type is not built in.
    """

@final
class Filter:
    """A filter bound to field ids, so it keeps its meaning when columns are renamed."""

    @property
    def always_true(self) -> bool: ...

@final
class Files:
    """An immutable list of data and delete files with their statistics. Picklable."""

    def __new__(cls, state: bytes | None = None) -> Files: ...
    def __len__(self) -> int: ...
    def __add__(self, other: Files, /) -> Files: ...
    def __radd__(self, other: Files, /) -> Files: ...
    def __reduce__(self) -> tuple[Any, ...]: ...
    def paths(self) -> list[str]:
        """Distinct locations."""
    @property
    def record_count(self) -> int: ...
    @property
    def size(self) -> int: ...

@final
class Reader:
    """A stream of batches, read ahead on other threads in bounded memory."""

    @property
    def schema(self) -> pa.Schema: ...
    def read_all(self) -> pa.Table: ...
    def stop(self) -> None:
        """From any thread: make whoever waits for a batch raise `KeyboardInterrupt`."""
    def __iter__(self) -> Reader: ...
    def __next__(self) -> pa.RecordBatch: ...

@final
class Writer:
    """Turns batches into partitioned data files of the default spec and sort order."""

    @property
    def schema(self) -> pa.Schema:
        """What `write` takes: the current schema, then the two lineage columns if asked for."""
    def write(self, batch: pa.RecordBatch) -> None: ...
    def write_all(self, reader: Reader) -> None:
        """Drain a reader with the same schema, without passing through Python."""
    def finish(self) -> Files:
        """Close and sync every file."""
    def abort(self) -> None:
        """Delete whatever was written. Also happens if it is dropped unfinished."""

@final
class Plan:
    """Data files to read, each with the delete files that apply to it."""

    def __len__(self) -> int: ...
    @property
    def warnings(self) -> list[str]: ...
    def report(self) -> bytes:
        """What each stage of planning skipped, as JSON."""
    def to_arrow(self) -> pa.Table: ...
    def tasks(self, start: int, stop: int) -> pa.RecordBatch:
        """A row for each data file, followed by one for each of its delete files."""
    def residuals(self, start: int, stop: int) -> tuple[list[list[_FilterStep]], list[int]]:
        """The distinct residuals of these tasks, and for each task the index of its own."""
    def read(
        self,
        columns: Sequence[str] | None = None,
        *,
        limit: int | None = None,
        lineage: bool = False,
        case_sensitive: bool = False,
        compact: bool = False,
    ) -> Reader:
        """Live rows that pass the filter. `lineage` appends the two row-lineage columns. With
        `compact`, top-level strings are dictionaries and decimals of 10 to 18 digits 64 bits."""
    def count(self, limit: int | None = None) -> int: ...
    def split(self, count: int) -> list[tuple[bytes, int, int | None]]:
        """At most `count` parts of about equal work, cutting large files between row groups: for
        each, what `TableFiles.restore` takes, its bytes, and its rows if metadata proves them."""
    def without_deletes(self) -> Plan:
        """The same files with all the rows that they store, deleted or not."""
    def data_files(self) -> Files: ...
    def delete_files(self) -> Files: ...
    def changed_in(self, later: Plan) -> str | None:
        """Why these files cannot be replaced any more, if one of them is gone or has gained a
        delete in `later`: a plan of a later snapshot under the same filter."""
    def match_rows(self) -> Matches:
        """Find the live rows that pass the filter. Files that match whole are not opened."""
    def match_partitions(self, files: Files) -> Matches:
        """Find the live rows in the partitions of these data files, which have one spec. The
        plan must have been made with their `partitions_filter`."""
    def match_keys(self, source: UpsertRows) -> Matches:
        """Find the live rows whose key is in `source`, by a hash join."""

@final
class UpsertRows:
    """The incoming rows of an upsert, hashed by key."""

    @property
    def filter(self) -> Filter:
        """Plan with this: it keeps only files whose statistics can hold one of the keys."""

@final
class Matches:
    """The rows that a delete, update or upsert changes, as positions in data files.

    For an upsert these are the rows whose key matched and in which some value differs.
    """

    @property
    def row_count(self) -> int: ...
    @property
    def files(self) -> Plan:
        """The files that hold a changed row: what `Plan.changed_in` must check."""
    @property
    def key_files(self) -> Plan:
        """The files that hold a matched row, changed or not."""
    def unmatched(self) -> pa.Array:
        """Upsert: the numbers of the source rows whose key was not found."""
    def rows(self, *, lineage: bool = False) -> Reader:
        """The changed rows, in the current schema. Upsert: with the source's values put in.
        With `lineage`, `_row_id` is kept and `_last_updated_sequence_number` is null."""
    def survivors(self, *, lineage: bool = False) -> Reader:
        """Copy-on-write: the other live rows of `files`. Write them, and remove
        `files.data_files()`."""
    def write_deletes(self) -> tuple[Files, Files]:
        """Merge-on-read: write position deletes (v2) or deletion vectors (v3). Returns the
        files to add and to remove: data files left with no row, and superseded deletes."""

@final
class SnapshotWriter:
    """Writes the manifests and the manifest list of one new snapshot."""

    def write(
        self,
        table: TableFiles,
        parent: bytes | None,
        sequence_number: int,
        first_row_id: int | None,
    ) -> tuple[str, dict[str, str], int]:
        """Write it on top of `parent`; call again for each attempt to commit. Merges small
        manifests as the table's properties say, and drops deletes of removed data files.

        Returns the manifest list's location; the summary's added, removed and total counts; and
        how far `next-row-id` advances. Raises `CommitConflictError` if a file to remove is gone.
        """
    def written(self) -> list[str]:
        """Every manifest and manifest list that any attempt has written, or has begun to write."""
    def in_use(self) -> list[str]:
        """Those of `written` that the last successful attempt uses."""

@final
class TableFiles:
    """One version of a table's metadata, as far as reading and writing its files needs it.

    `metadata` is table metadata JSON in the v2 spelling. Only `format-version`, `location`,
    `properties`, and the schemas, specs and sort orders with their current ids are read, so
    leave the snapshots out. Where `schema_id` is None, the current schema is meant.
    """

    def __new__(cls, storage: Storage, metadata: bytes) -> TableFiles: ...
    def filter(
        self,
        steps: Sequence[_FilterStep],
        schema_id: int | None = None,
        *,
        case_sensitive: bool = False,
    ) -> Filter:
        """Bind a filter to a schema, by default the current one."""
    def partitions_filter(self, files: Files) -> Filter:
        """Holds for the rows, in files of any spec, that lie in the partitions of these data
        files. It may hold for other rows too: `Plan.match_partitions` is exact."""
    def counters(self, snapshot: bytes) -> tuple[int, int]:
        """The highest sequence number in a snapshot's manifest list, and the first row id above
        those that the list hands out."""
    def upsert_rows(
        self, rows: pa.Table, keys: Sequence[int], gaps: Sequence[tuple[str, pa.BooleanArray]]
    ) -> UpsertRows:
        """`rows` holds some top-level columns of the current schema, by exact name and type.
        `keys` are field ids. Duplicate keys raise `InvalidArgumentError`. Null matches null.
        `gaps` marks, for some columns, the rows that leave the stored value as it is."""
    def plan(
        self,
        snapshot: bytes | None,
        row_filter: Filter | None = None,
        schema_id: int | None = None,
        *,
        added_only: bool = False,
    ) -> Plan:
        """Plan a scan; None is the empty table. With `added_only`, only the data files that
        this very snapshot added, without their deletes."""
    def outline(self, snapshot: bytes, row_filter: Filter, most_files: int) -> bytes:
        """JSON: each manifest with some of its files, and at which stage planning skips them."""
    def restore(
        self, state: bytes, row_filter: Filter | None = None, schema_id: int | None = None
    ) -> Plan:
        """One part of `Plan.split`, given the filter and schema that it was planned with."""
    def writer(self, *, lineage: bool = False, within: Filter | None = None) -> Writer:
        """A row outside `within` raises `InvalidArgumentError`."""
    def changes_of(self, snapshot: bytes) -> tuple[Files, Files]:
        """The files that a snapshot added and removed."""
    def snapshot_writer(
        self,
        snapshot_id: int,
        added: Files,
        removed: Files,
        *,
        data_sequence_number: int | None = None,
    ) -> SnapshotWriter: ...

@final
class Lake:
    """Parquet files to adopt, given as files or folders. Making one reads their footers.

    `progress` is told a stage's name, how many files are done, and how many there are.
    """

    def __new__(
        cls, storage: Storage, locations: Sequence[str], progress: Callable[[str, int, int], None]
    ) -> Lake: ...
    def layouts(self) -> list[tuple[str, pa.Schema, list[str]]]:
        """For each kind of file: the first one, its columns, and the names of its Hive folders."""
    def folders(self) -> list[tuple[str, set[str | None]]]:
        """The lake's own folder names, from the outermost in, each with its distinct values."""
    def skipped(self) -> list[str]:
        """Visible files that are named like something other than Parquet."""
    def first_in(self, files: Files) -> str | None:
        """A file of the lake that is among `files`, however its location is spelled there."""
    def adopt(
        self,
        table: TableFiles,
        folder_ids: dict[str, int],
        progress: Callable[[str, int, int], None],
    ) -> Files:
        """The files that hold rows, with their statistics and partitions in the default spec. The
        name mapping must know their columns; `folder_ids` gives the column of each folder name."""

@final
class Compaction:
    """The groups of files to rewrite, in the unfiltered `plan` of a snapshot.

    Only files that are in `selected` and not in `spared` are taken. `policy` is JSON.
    """

    def __new__(
        cls, plan: Plan, sequence_number: int, selected: Plan, spared: Files, policy: bytes
    ) -> Compaction: ...
    def groups(self) -> list[Plan]: ...
    def settle(self, now: Plan) -> tuple[list[int], Files, Files]:
        """Given the unfiltered plan of the snapshot to commit on: the numbers of the groups that
        still stand, their data files, and the delete files that would then apply to nothing."""

def rewrite_files(plan: Plan) -> Files:
    """Write the live rows anew, with their lineage, in the default spec and wholly sorted."""

def table_health(plan: Plan, snapshot: bytes | None, target_bytes: int) -> bytes:
    """JSON: the counts of files, small files, deletes and manifests in an unfiltered plan."""

@final
class ClusteredManifests:
    """A snapshot's manifests, encoded anew in the order of their partitions where that helps."""

    def __new__(cls, table: TableFiles, snapshot: bytes) -> ClusteredManifests: ...
    def old_sizes(self) -> list[int]: ...
    def new_sizes(self) -> list[int]: ...
    def snapshot_writer(self, snapshot_id: int) -> SnapshotWriter:
        """Its `write` conflicts if the parent lacks one of the old manifests."""

@final
class Sweep:
    """Gathers candidates in a table's own folders, spares what is reachable, deletes the rest.

    All candidates must be gathered before anything is spared. Snapshots cross as a JSON list.
    """

    def __new__(cls, table: TableFiles) -> Sweep: ...
    def consider(self, files: Sequence[tuple[str, int]], statistics: bool) -> None:
        """Gather files by location and size."""
    def list(self, folder: str | None, before_ms: int | None) -> None:
        """Gather by listing. With a time, newer files and hidden ones are left out."""
    def check_sole_owner(self, lineage: bytes) -> None:
        """Raise if listing met others' metadata. `lineage` has `table-uuid` and `metadata-log`."""
    def expire(self, going: bytes, staying: bytes, lenient: bool) -> None:
        """Gather what only `going` reaches, and spare `staying`. `lenient` passes over damage to
        the former."""
    def spare(self, table: TableFiles, staying: bytes, files: Sequence[str]) -> None: ...
    def unreachable(self) -> Sequence[tuple[str, int, str]]:
        """The location, size and kind of each candidate that is not spared."""
    def delete(self) -> Sequence[tuple[str, str]]:
        """Delete those. Returns (location, why) for each failure."""
    def remove_empty_folders(self) -> None: ...

def verify_files(
    table: TableFiles,
    all: bytes,
    heads: bytes,
    others: Sequence[tuple[str, int | None]],
    deep: bool,
) -> bytes:
    """JSON: the problems of the files that `all` snapshots reach, and of `others`, with sizes."""

def outdated_files(plan: Plan) -> Plan:
    """The Parquet files whose float columns have an order that many readers refuse."""

def changed_rows(
    before: Plan, after: Plan, snapshot_id: int, columns: Sequence[str], case_sensitive: bool
) -> tuple[Reader, Reader]:
    """The rows that only `before` has, and those that only `after` has, labelled as changes."""

def chain_plans(first: Plan, later: Sequence[Plan]) -> Plan:
    """One plan of the files of several, which have one filter and no deletes."""
