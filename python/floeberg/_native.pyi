"""The Rust core. It is private, so its names may change in any release.

Schemas, snapshots and table metadata are passed as JSON, with the keys that the table spec uses.
Calls release the GIL, notice Ctrl-C, and raise the classes of `floeberg.errors`.
"""

from collections.abc import Callable, Sequence
from typing import Any, Literal, TypeAlias, final

import pyarrow as pa

__all__ = [
    "DEBUG_BUILD",
    "DEFAULT_MANIFEST_TARGET_SIZE",
    "DEFAULT_TARGET_FILE_SIZE",
    "INDEX_LOCATION_PROPERTY",
    "ChangeRows",
    "ClusteredManifests",
    "Compaction",
    "Files",
    "Filter",
    "Inventory",
    "KeyIndex",
    "Lake",
    "Matches",
    "PackedValues",
    "Plan",
    "Reader",
    "RowSet",
    "SnapshotWriter",
    "Storage",
    "Sweep",
    "TableFiles",
    "Traces",
    "UpsertRows",
    "Writer",
    "__version__",
    "arrow_schema",
    "avro_extent",
    "build_index",
    "catch_up",
    "chain_plans",
    "changed_rows",
    "check_statistics",
    "clear_cache",
    "default_value",
    "hash_rows",
    "inspect_history",
    "inspect_snapshots",
    "outdated_files",
    "pack_literals",
    "read_avro",
    "read_orc",
    "rewrite_files",
    "set_cache_size",
    "table_health",
    "table_layout",
    "transfer_files",
    "transform",
    "verify_files",
    "write_partition_statistics",
    "write_sketches",
]

__version__: str
DEBUG_BUILD: bool
DEFAULT_MANIFEST_TARGET_SIZE: int
DEFAULT_TARGET_FILE_SIZE: int
INDEX_LOCATION_PROPERTY: str

def clear_cache() -> None:
    """Empty the manifest cache."""

def set_cache_size(budget: int) -> None:
    """Set the most bytes that the manifest cache may hold."""

def arrow_schema(schema: bytes) -> pa.Schema:
    """Convert an Iceberg schema to the Arrow schema that scans return and writers take.

    The Arrow fields carry no field ids.
    """

def default_value(field: bytes) -> pa.Array:
    """Return an array of one element: the `write-default` of an Iceberg field, or null."""

def transform(name: str, source_type: str, values: pa.Array) -> pa.Array:
    """Apply a partition transform, such as `bucket[16]`, to values of an Iceberg type."""

def hash_rows(columns: Sequence[pa.Array]) -> pa.UInt64Array:
    """Hash each row. Equal keys of the same types get the same hash in any process."""

def avro_extent(data: bytes) -> tuple[int, int] | None:
    """Return where the header ends and where the last complete block ends.

    `data` is the beginning of an Avro file. The result is None if it holds no complete header.
    """

def inspect_history(name: Literal["snapshots", "history", "refs"], history: bytes) -> pa.Table:
    """Return a metadata table that needs only the metadata file.

    `history` holds the table's `snapshots`, `snapshot-log`, `refs` and `current-snapshot-id`.
    """

def inspect_snapshots(
    name: Literal["manifests", "entries", "files", "data_files", "delete_files", "partitions"],
    table: TableFiles,
    snapshots: bytes,
    schema_id: int | None,
    row_filter: Filter | None,
    history: bytes | None,
) -> tuple[pa.Table, str | None]:
    """Return a metadata table of a JSON list of snapshots, and any warning about them.

    Only `partitions` uses `row_filter` and `history`.
    """

def read_avro(data: bytes) -> Reader:
    """Read the rows of a plain Avro container file."""

def read_orc(storage: Storage, location: str, nanos: Sequence[int]) -> tuple[Reader, int]:
    """Read the rows of a plain ORC file. Also returns their number.

    The timestamps in the columns at the places in `nanos` are read in nanoseconds.
    """

@final
class Storage:
    """All file I/O. Locations are absolute paths or URLs, spelled as metadata records them."""

    def __new__(
        cls,
        properties: dict[str, str],
        relocate: dict[str, str] | None = None,
        credentials: Callable[[str, bool], tuple[list[tuple[str, dict[str, str]]], float | None]]
        | None = None,
        signer: Callable[[str, str, str, dict[str, list[str]]], tuple[str, dict[str, list[str]]]]
        | None = None,
    ) -> Storage:
        """Create a storage from its properties.

        `relocate` maps recorded location prefixes to the places where the files are now.

        `credentials` is called with a URL scheme, and whether the store refused the credentials
        that it returned last. It returns the properties for each location prefix, and the number of
        seconds after which to call it again.

        `signer` signs the requests to S3 for which there are no keys. It is called with the region,
        method, URL and headers, and returns the URL and the headers to send.
        """
    def within(self, folders: Sequence[str]) -> Storage:
        """Return a storage that refuses locations outside these folders, by `..` or links too."""
    def metered(self) -> Storage:
        """Return a storage with the same connections that counts what is read through it."""
    def take_costs(self) -> bytes:
        """Return what manifest lists, delete files and other files have cost since the last call.

        The result is a JSON list of three objects. It is all zeros unless this is `metered`.
        """
    def skipping(self) -> bytes:
        """Return the counts of row groups and pages as JSON. They are zero unless `metered`."""
    def reaches(self, location: str) -> bool:
        """Return whether the location is one that `within` allows."""
    def undeletable(self, locations: Sequence[str]) -> list[tuple[str, str]]:
        """Return the locations that the settings forbid deleting, with the reasons."""
    def read(self, location: str) -> bytes:
        """Read a whole file."""
    def write(self, location: str, data: bytes) -> None:
        """Create a file and its folders. On the local disk, they are synced before this returns."""
    def exists(self, location: str) -> bool:
        """Return whether a file exists."""
    def delete(self, locations: Sequence[str]) -> list[tuple[str, str]]:
        """Delete files, and return the location and the reason of each failure.

        A file that does not exist is not a failure.
        """
    def read_part(
        self, location: str, start: int, end: int
    ) -> tuple[bytes, tuple[int, int, str | None]]:
        """Read as much of a range as the file has. An empty range only describes the file.

        Also returns the `size`, `modified_ms` and `tag` of the version that was read.
        """
    def list_level(self, folder: str) -> tuple[pa.RecordBatch, list[str]]:
        """List the files directly in a folder and its subfolders, both by their names alone."""
    def list(self, folder: str, *, recursive: bool = True) -> pa.RecordBatch:
        """List the files under a folder, as `location`, `size`, `modified_ms` and `tag`.

        A folder that does not exist is empty. The tag is the store's ETag, if it has one.
        """

_Path: TypeAlias = tuple[str, ...]
_FilterStep: TypeAlias = (
    tuple[Literal["constant"], bool]
    | tuple[Literal["and", "or"], int]
    | tuple[Literal["not"]]
    | tuple[Literal["text"], str]
    | tuple[Literal["column", "is_null", "is_nan"], _Path]
    | tuple[Literal["compare"], _Path, str, object]
    | tuple[Literal["in"], _Path, pa.Array | PackedValues]
    | tuple[Literal["like"], _Path, str, str | None]
    | tuple[Literal["starts_with"], _Path, str]
)
"""One node of a filter, for type checkers only. Its operands are the nodes that follow it. The
value of a comparison is as `floeberg.filters.literals.encode` gives it."""

@final
class PackedValues:
    """The values of an `IN`, in an Arrow array that has not been handed to pyarrow."""

    def to_arrow(self) -> pa.Array:
        """The array. Uuids arrive as fixed-size binary."""

def pack_literals(
    values: list[object], encode: Callable[[object], object]
) -> tuple[list[PackedValues], list[int]]:
    """Pack the values of an `IN` into one array for each type, of which the first holds the nulls.

    Also returns the indexes of the values that no array can hold. `encode` is called for each value
    whose type is not built in.
    """

@final
class Filter:
    """A filter bound to field ids, so it keeps its meaning when columns are renamed."""

    @property
    def always_true(self) -> bool: ...
    def steps(self) -> list[_FilterStep]:
        """Return the filter with the schema's own names, and literals of the columns' types."""

@final
class Files:
    """An immutable list of data and delete files with their statistics. Picklable."""

    def __new__(cls, state: bytes | None = None) -> Files: ...
    def __len__(self) -> int: ...
    def __add__(self, other: Files, /) -> Files: ...
    def __radd__(self, other: Files, /) -> Files: ...
    def __reduce__(self) -> tuple[Any, ...]: ...
    def paths(self) -> list[str]:
        """Return the distinct locations. Several deletion vectors may share one."""
    @property
    def record_count(self) -> int: ...
    @property
    def size(self) -> int: ...

@final
class Reader:
    """A stream of batches, read ahead on other threads in bounded memory."""

    @property
    def schema(self) -> pa.Schema: ...
    def read_all(self) -> pa.Table:
        """Read all remaining batches."""
    def stop(self) -> None:
        """From any thread, make the thread that waits for a batch raise `KeyboardInterrupt`."""
    def __iter__(self) -> Reader: ...
    def __next__(self) -> pa.RecordBatch: ...

@final
class Writer:
    """Writes batches as data files, in the table's default partition spec and sort order."""

    @property
    def schema(self) -> pa.Schema:
        """The schema of the batches: the table's, then the two lineage columns if requested."""
    def write(self, batch: pa.RecordBatch) -> None:
        """Add a batch. After a failure, the writer is closed and its files are deleted."""
    def write_all(self, reader: Reader) -> None:
        """Write all batches of a reader with the same schema, without going through Python."""
    def finish(self) -> Files:
        """Close and sync every file, and return the files."""
    def abort(self) -> None:
        """Delete the files written so far. Dropping an unfinished writer does that too."""

_PackedMatches: TypeAlias = tuple[str, int, int | None, bytes | None, bytes | None]
"""A file's location, its numbers of changed and of all rows, and the positions of its changed and
of its unchanged rows. For type checkers only."""

@final
class Plan:
    """Data files to read, each with the delete files that apply to it."""

    def __len__(self) -> int: ...
    @property
    def warnings(self) -> list[str]:
        """The signs of damage that did not stop planning."""
    def report(self) -> bytes:
        """Return JSON that counts what each stage of planning skipped."""
    def to_arrow(self) -> pa.Table:
        """Return a row for each data file."""
    def tasks(self, start: int, stop: int) -> pa.RecordBatch:
        """Return a row for the data file of each task, then one for each of its delete files."""
    def residuals(self, start: int, stop: int) -> tuple[list[list[_FilterStep]], list[int]]:
        """Return the distinct residuals of these tasks, and for each task the index of its own."""
    def read(
        self,
        columns: Sequence[str] | None = None,
        *,
        limit: int | None = None,
        lineage: bool = False,
        case_sensitive: bool = False,
        compact: bool = False,
    ) -> Reader:
        """Read the live rows that pass the filter.

        `lineage` appends the two row-lineage columns. With `compact`, top-level strings are read as
        dictionaries, and decimals of 10 to 18 digits as 64-bit values.
        """
    def count(self, limit: int | None = None) -> int:
        """Count the live rows that pass the filter, up to `limit`."""
    def split(self, count: int) -> list[tuple[bytes, int, int | None]]:
        """Divide the plan into at most `count` splits of about equal work.

        Large files are divided between row groups. Each split is returned as its state for
        `TableFiles.restore`, its size in bytes, and its number of rows if metadata proves it.
        """
    def groups(self, count: int) -> list[bytes]:
        """Divide the plan into at most `count` groups of whole files, for `TableFiles.restore`.

        The files of a partition are adjacent.
        """
    @property
    def size(self) -> int:
        """The bytes of the data files."""
    def serve(
        self,
        start: int,
        page_bytes: int,
        conjuncts: Sequence[tuple[bytes, Sequence[int] | None]],
        statistics: Sequence[int],
    ) -> tuple[bytes, bytes, int]:
        """Encode a page of tasks and their delete files as two JSON arrays of the REST protocol.

        Also returns where the next page starts. A residual has those of the `conjuncts` whose
        columns are still undecided or are None. `statistics` are field ids.
        """
    def without_deletes(self) -> Plan:
        """Return a plan of the same files that ignores their delete files."""
    def differing_from(self, other: Plan) -> Plan:
        """Return a plan of the data files that the other plan lacks, or gives other deletes."""
    def without_files_of(self, other: Plan) -> Plan:
        """Return a plan of those of the data files that the other plan lacks."""
    def data_files(self) -> Files:
        """Return the planned data files."""
    def delete_files(self) -> Files:
        """Return the delete files that apply to at least one planned data file."""
    def changed_in(self, later: Plan) -> str | None:
        """Return the reason why these files can no longer be replaced, if there is one.

        `later` is a plan of a later snapshot with the same filter. There is a reason if it lacks
        one of the files, or applies different delete files to it.
        """
    def match_rows(self) -> Matches:
        """Find the live rows that pass the filter. A file whose rows all match is not read."""
    def match_partitions(self, files: Files) -> Matches:
        """Find the live rows in the partitions of these data files, which must have one spec.

        The plan must have been made with their `TableFiles.partitions_filter`.
        """
    def match_keys(self, rows: UpsertRows) -> Matches:
        """Find the live rows whose key is among `rows`, with a hash join."""
    def files_allowing(self, rows: UpsertRows) -> Plan:
        """Keep the files whose statistics allow one of the keys in all of its columns at once."""
    def read_with_addresses(self, columns: Sequence[int]) -> Reader:
        """Read the top-level columns at these places, followed by each row's address.

        An address is a 64-bit number that identifies a row within this plan.
        """
    def read_at(
        self, addresses: RowSet, columns: Sequence[int], *, lineage: bool = False
    ) -> Reader:
        """Read the rows at these addresses, in order. `lineage` is as for `Matches.rows`."""
    def unpack_matches(self, files: Sequence[_PackedMatches]) -> Matches:
        """Join what `Matches.pack` returned for groups of this plan."""
    def match_addresses(self, changed: RowSet, seen: RowSet) -> Matches:
        """Take the rows at `changed` as the changed rows, and the others at `seen` as matched."""

@final
class RowSet:
    """A compressed set of addresses, or of the numbers of rows in a stream."""

    def __new__(cls) -> RowSet: ...
    def __len__(self) -> int: ...
    def add(self, numbers: pa.Int64Array) -> int | None:
        """Add the numbers, and return the first of them that was already in the set."""
    def lacks(self, first: int, count: int) -> pa.BooleanArray:
        """For each of `count` numbers from `first` up, tell whether it is not in the set."""

@final
class UpsertRows:
    """The incoming rows of an upsert, hashed by key."""

    @property
    def filter(self) -> Filter:
        """The filter to plan with. It keeps only files whose statistics allow one of the keys."""

@final
class ChangeRows:
    """A batch of changes, each of which puts a row under its key or deletes the key.

    `rows` must have been made with `keys_only`. The changes apply in the order of their values in
    `order`, and then of their positions. `order_id` is that column's field id, if the table has it.
    """

    def __new__(
        cls,
        table: TableFiles,
        rows: UpsertRows,
        deletes: pa.BooleanArray,
        order: pa.Array | None,
        order_id: int | None,
    ) -> ChangeRows: ...
    @property
    def newer_filter(self) -> Filter:
        """A filter that passes the stored rows which are newer than the oldest change."""
    def effects(
        self, plan: Plan, newer: Plan, index: KeyIndex | None
    ) -> tuple[Matches, Matches, pa.RecordBatch, tuple[int, int, int]]:
        """Work out the net effect, given plans with the keys' filter and with `newer_filter`.

        Returns the rows to remove; those of them whose new versions `Matches.rows` must read; the
        other new rows; and the numbers of keys that are updated, inserted and deleted.
        """

@final
class KeyIndex:
    """A cache from keys to the rows of data files, which takes up to `budget` bytes.

    Tests pass a small `hash_mask` to make hashes collide.
    """

    def __new__(cls, budget: int, hash_mask: int | None = None) -> KeyIndex: ...
    def bytes(self) -> int:
        """Return the memory that the index takes."""
    def is_due_to_shrink(self, plan: Plan) -> bool:
        """Return whether to call `retain` before a lookup in this plan."""
    def retain(self, plan: Plan) -> None:
        """Forget the files that are not in this unfiltered plan."""

@final
class Matches:
    """The rows that a delete, update or upsert changes, as positions in data files.

    For an upsert these are the rows whose key matched and in which some value differs.
    """

    @property
    def row_count(self) -> int:
        """The number of changed rows."""
    @property
    def files(self) -> Plan:
        """The files that hold a changed row. A commit must check them with `Plan.changed_in`."""
    @property
    def key_files(self) -> Plan:
        """The files that hold a matched row, whether or not it changes."""
    def unmatched(self) -> pa.Array:
        """For an upsert, return the indices of the incoming rows whose key is not in the table."""
    def rows(self, *, lineage: bool = False) -> Reader:
        """Read the changed rows in the current schema, to be written as new versions.

        For an upsert, the incoming values replace the stored ones. With `lineage`, `_row_id` is
        kept and `_last_updated_sequence_number` is null.
        """
    def write_survivors(self, writer: Writer, *, lineage: bool = False) -> None:
        """Write the live rows of `files` that do not change. The writer takes no rows afterwards.

        Copy-on-write writes these rows, and removes `files.data_files()`.
        """
    def found_again(self, then: Plan, now: Plan, whole_files: bool) -> Matches | None:
        """Find the same rows in a later snapshot, by their values if their files were replaced.

        `then` and `now` are the unfiltered plans of the two snapshots. With `whole_files`, all live
        rows of `files` count as changed. Returns None if one of the rows is gone.
        """
    def pack(self) -> list[_PackedMatches]:
        """Return the matches in each file, in a form that can be pickled."""
    def write_deletes(self) -> tuple[Files, Files]:
        """Write position deletes (format version 2) or deletion vectors (3) for merge-on-read.

        Returns the files to add and the files to remove. The latter are superseded delete files,
        and data files that have no live row left.
        """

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
        """Write the snapshot on top of `parent`. Call it once for each attempt to commit.

        It merges small manifests as the table's properties say, and drops the delete files of
        removed data files.

        Returns the location of the manifest list, the counts for the summary, and the amount by
        which `next-row-id` advances. Raises `CommitConflictError` if a concurrent commit removed a
        file that this snapshot removes.
        """
    def written(self) -> list[str]:
        """Return every manifest and manifest list that any attempt wrote or began to write."""
    def in_use(self) -> list[str]:
        """Return the files of `written` that the last successful attempt refers to."""

@final
class TableFiles:
    """The part of one version of a table's metadata that is needed to read and write its files.

    `metadata` is table metadata as JSON, with the keys of format version 2. Only `format-version`,
    `location`, `properties`, and the schemas, specs and sort orders with their current ids are
    read, so the snapshots should be left out. A `schema_id` of None means the current schema.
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
        """Return a filter that passes the rows in the partitions of these data files.

        It works on files of any spec. It may pass other rows too; `Plan.match_partitions` is exact.
        """
    def counters(self, snapshot: bytes) -> tuple[int, int]:
        """Return the highest sequence number and the next free row id in a manifest list."""
    def upsert_rows(
        self,
        rows: pa.Table,
        keys: Sequence[int],
        gaps: Sequence[tuple[str, pa.BooleanArray]] = ...,
        *,
        keys_only: bool = False,
    ) -> UpsertRows:
        """Hash the rows of an upsert by their key columns.

        `rows` holds top-level columns of the current schema, with exactly their names and types.
        `keys` are field ids. Null equals null, and duplicate keys raise `InvalidArgumentError`. For
        some columns, `gaps` marks the rows that keep the stored value. With `keys_only`, keys may
        repeat, and every row that matches one counts as changed.
        """
    def test_rows(self, row_filter: Filter, rows: pa.RecordBatch) -> pa.BooleanArray:
        """Tell which rows pass the filter. They must start with the current schema's columns."""
    def plan(
        self,
        snapshot: bytes | None,
        row_filter: Filter | None = None,
        schema_id: int | None = None,
        *,
        added_only: bool = False,
    ) -> Plan:
        """Plan a scan of a snapshot. Without a snapshot, the plan is empty.

        With `added_only`, it has only the data files that this snapshot itself added, without their
        delete files.
        """
    def outline(self, snapshot: bytes, row_filter: Filter, most_files: int) -> bytes:
        """Return JSON that lists each manifest and its first files, and what planning decides."""
    def restore(
        self, state: bytes, row_filter: Filter | None = None, schema_id: int | None = None
    ) -> Plan:
        """Rebuild one split of `Plan.split`, given the filter and schema of the original plan."""
    def served_plan(self, pages: bytes, row_filter: Filter, schema_id: int | None) -> Plan:
        """Build a plan from a JSON array of a REST catalog's replies, with floats as strings."""
    def buffer_bytes(self) -> int:
        """Return the size of the rows that a write may hold in memory before it spills them."""
    def plan_files(self, files: Files) -> Plan:
        """Plan a scan of the data files among `files`, which need not be committed."""
    def writer(
        self,
        *,
        lineage: bool = False,
        within: Filter | None = None,
        lineage_below: tuple[int, int] | None = None,
    ) -> Writer:
        """Create a writer. Writing a row that fails `within` raises `InvalidArgumentError`.

        Row ids and sequence numbers from those in `lineage_below` up are written as null.
        """
    def changes_of(self, snapshot: bytes) -> tuple[Files, Files]:
        """Return the files that a snapshot added, and the files that it removed."""
    def snapshot_writer(
        self,
        snapshot_id: int,
        added: Files,
        removed: Files,
        *,
        data_sequence_number: int | None = None,
    ) -> SnapshotWriter:
        """Prepare a snapshot that adds and removes these files.

        Compaction passes `data_sequence_number` to give the added data files an earlier sequence
        number than the snapshot's.
        """

@final
class Lake:
    """Parquet files to adopt, given as files or folders. The constructor reads their footers.

    `progress` is called with the name of a stage, the number of files done, and the total.
    """

    def __new__(
        cls, storage: Storage, locations: Sequence[str], progress: Callable[[str, int, int], None]
    ) -> Lake: ...
    @staticmethod
    def of_files(
        storage: Storage,
        columns: Sequence[str],
        files: Sequence[tuple[str, Sequence[str | None]]],
        progress: Callable[[str, int, int], None],
    ) -> Lake:
        """Take exactly these files. Their values for the partition `columns` act as folders."""
    def layouts(self) -> list[tuple[str, pa.Schema, list[str]]]:
        """Return each distinct layout: its first file, its columns, and its Hive folder names."""
    def folders(self) -> list[tuple[str, set[str | None]]]:
        """Return the partition folders' names, outermost first, with their distinct values."""
    def skipped(self) -> list[str]:
        """Return the visible files that were left out because they are not named like data."""
    def first_in(self, files: Files) -> str | None:
        """Return a file of the lake that is among `files`, under any spelling of its location."""
    def adopt(
        self,
        table: TableFiles,
        folder_ids: dict[str, int],
        progress: Callable[[str, int, int], None],
    ) -> Files:
        """Describe the files as data files in the default spec, leaving out those without rows.

        The table's name mapping must cover their columns. `folder_ids` maps each folder name to the
        field id of its column.
        """

def catch_up(
    plan: Plan,
    kept: set[str],
    described: Files,
    vectors: dict[str, tuple[tuple[str, int, int] | bytes, int]],
) -> tuple[Files, Files, Files]:
    """Return the data and delete files to add and the files to remove, to catch up with a source.

    The data files of the unfiltered `plan` stay if they are in `kept`. Those of `described` are
    added unless they are. `vectors` gives a data file's deletion vector, as a location with a start
    and an end or as bytes, and its number of rows. Delete files are written for those that changed.
    """

@final
class Compaction:
    """The groups of files that one compaction rewrites.

    `plan` is the unfiltered plan of the snapshot with this sequence number. Only files that are in
    `selected` and not in `spared` are considered. `policy` is JSON.
    """

    def __new__(
        cls, plan: Plan, sequence_number: int, selected: Plan, spared: Files, policy: bytes
    ) -> Compaction: ...
    def groups(self) -> list[Plan]:
        """Return the files of each group."""
    def committable_on(
        self, now: Plan, rewritten: Sequence[tuple[int, Files]], may_add_deletes: bool
    ) -> tuple[list[int], Files, Files, Files, Files]:
        """Find what can be committed on the snapshot whose unfiltered plan is `now`.

        `rewritten` has the index and the new files of each group to commit. If rows of a group were
        deleted meanwhile, it needs delete files, which are written if `may_add_deletes` is set.

        Returns the indices of the groups that can be committed, their new data files, the delete
        files written for those, their old data files, and the delete files that become obsolete.
        """

def rewrite_files(plan: Plan, clustering: bytes | None = None) -> Files:
    """Rewrite the live rows with their lineage, in the default spec and sorted as a whole.

    With the JSON of a `clustering`, they are in its order and not in the table's sort order.
    """

def table_health(plan: Plan, snapshot: bytes | None, target_bytes: int) -> bytes:
    """Count the files, small files, deletes and manifests of an unfiltered plan, as JSON."""

def table_layout(plan: Plan, field_ids: Sequence[int]) -> bytes:
    """Measure the files and partitions of an unfiltered plan, and its columns' overlap, as JSON."""

@final
class ClusteredManifests:
    """A snapshot's manifests, rewritten in the order of their partitions where that helps."""

    def __new__(cls, table: TableFiles, snapshot: bytes) -> ClusteredManifests: ...
    def old_sizes(self) -> list[int]:
        """Return the size of each manifest that is replaced."""
    def new_sizes(self) -> list[int]:
        """Return the size of each new manifest."""
    def snapshot_writer(self, snapshot_id: int) -> SnapshotWriter:
        """Prepare a snapshot that has the new manifests in place of the old ones.

        Its `write` fails if a concurrent commit replaced a manifest that is being rewritten.
        """

@final
class Sweep:
    """Finds the files in a table's own folders that nothing reaches, and deletes them.

    It gathers candidates, and then spares those that are reachable. All candidates must be gathered
    before any file is spared. Snapshots are passed as a JSON list.
    """

    def __new__(cls, table: TableFiles) -> Sweep: ...
    def consider(self, files: Sequence[tuple[str, int]], statistics: bool) -> None:
        """Add files as candidates, each given by its location and size."""
    def list_indexes(self, table: TableFiles, before_ms: int | None) -> None:
        """Add the index files that were superseded before a time, or for None all of them."""

    def list(self, folder: str | None, before_ms: int | None) -> None:
        """Add the files in a folder, or in the table's folders, as candidates.

        With `before_ms`, newer files and hidden files are left out.
        """
    def list_metadata(self) -> None:
        """List the table metadata files, for `consider_superseded_metadata`."""
    def consider_superseded_metadata(self, history: bytes) -> None:
        """Add the table's listed metadata files that are older than its log as candidates.

        `history` is as for `check_sole_owner`, and commits of another catalog raise here too.
        """
    def check_sole_owner(self, history: bytes) -> None:
        """Raise if listing found the metadata of another table, or commits of another catalog.

        `history` is JSON with the table's `table-uuid` and `metadata-log`.
        """
    def expire(self, expired: bytes, retained: bytes, lenient: bool) -> None:
        """Add the files of the `expired` snapshots as candidates, and spare those of `retained`.

        With `lenient`, missing or damaged metadata of expired snapshots is skipped.
        """
    def spare(self, table: TableFiles, retained: bytes, files: Sequence[str]) -> None:
        """Spare `files`, and every file that the `retained` snapshots reach."""
    def unreachable(self) -> Sequence[tuple[str, int, str]]:
        """Return the location, size and kind of each candidate that was not spared."""
    def delete(self) -> Sequence[tuple[str, str]]:
        """Delete the unreachable files, and return the location and the reason of each failure."""
    def remove_empty_partitions(self) -> None:
        """Remove the table's empty partition folders from the local disk."""
    def remove_empty_folders(self) -> None:
        """Remove the table's empty folders from the local disk, after a purge."""

@final
class Traces:
    """Finds the files that have a trace of the rows that pass a filter.

    `earlier` has the same filter bound to the table's other schemas, by their ids.
    """

    def __new__(
        cls, table: TableFiles, row_filter: Filter, earlier: Sequence[tuple[int, Filter]]
    ) -> Traces: ...
    def filter_in(self, schema_id: int) -> Filter | None:
        """Return the filter for a schema in which it names a column that is now dropped."""
    def search(self, table: TableFiles, snapshots: bytes) -> list[list[str]]:
        """Return each snapshot's manifests that have a trace. No file is read a second time."""
    def files(self) -> list[tuple[str, int]]:
        """Return the location and size of each data file and delete file with a trace."""
    def replaced_in(self, plan: Plan) -> tuple[Plan, Files]:
        """Return an unfiltered plan's data files to rewrite, and its delete files to drop."""
    def among_orphans(
        self, table: TableFiles, orphans: Sequence[tuple[str, int]]
    ) -> list[tuple[str, bool]]:
        """Return the orphans that may have a trace, each with whether it could be decoded."""
    @staticmethod
    def snapshot_writer(
        snapshot_id: int, added: Files, removed: Files, manifests: Sequence[str]
    ) -> SnapshotWriter:
        """Prepare a snapshot without deleted entries, for `removed` or in `manifests`."""

@final
class Inventory:
    """A listing of a table's folders."""

    def __new__(cls, table: TableFiles) -> Inventory: ...
    def usage(self, table: TableFiles, tiers: bytes, named: Sequence[str], before_ms: int) -> bytes:
        """Return JSON that counts the files of each tier, and the kinds of orphans.

        `tiers` is a JSON list of lists of snapshots, and a file counts for the first that uses it.
        `named` are further metadata files. Orphans from before `before_ms` are old.
        """

def build_index(table: TableFiles, heads: bytes, dry_run: bool) -> bytes:
    """Write a planning index of the snapshots' manifests, unless the table's is up to date.

    Returns JSON with the counts, and the location that the caller must commit.
    """

def write_sketches(plan: Plan, request: bytes) -> bytes:
    """Write a Puffin file of theta sketches of a plan's rows. It takes and returns JSON."""

def write_partition_statistics(
    table: TableFiles, snapshot: bytes, history: bytes, location: str
) -> int | None:
    """Write a partition statistics file and return its size, unless there are no partitions."""

def check_statistics(table: TableFiles, location: str) -> None:
    """Read a statistics file of either kind, and raise if it is missing or damaged."""

def verify_files(
    table: TableFiles,
    all: bytes,
    heads: bytes,
    others: Sequence[tuple[str, int | None]],
    deep: bool,
) -> bytes:
    """Check the files of `all` snapshots and the files in `others`, and return problems as JSON.

    The snapshots in `heads` are also planned. With `deep`, every row is read.
    """

def transfer_files(table: TableFiles, target: Storage, request: bytes) -> bytes:
    """Put the files of some snapshots in a new place, with the locations in them rewritten.

    The request and the result are JSON, as `floeberg.transfer.files` describes them.
    """

def outdated_files(plan: Plan) -> Plan:
    """Return the Parquet files whose float columns have a sort order that many readers refuse."""

def changed_rows(
    before: Plan, after: Plan, snapshot_id: int, columns: Sequence[str], case_sensitive: bool
) -> tuple[Reader, Reader]:
    """Return readers of the rows that only `before` has, and of those that only `after` has.

    The rows have the extra columns `_change_type` and `_commit_snapshot_id`.
    """

def chain_plans(first: Plan, later: Sequence[Plan]) -> Plan:
    """Join plans that have the same filter and no delete files."""
