"""Lets DuckDB read a scan's Parquet files itself, where that gives the same rows.

DuckDB knows neither the size of an Arrow stream nor the range of its values, so it orders joins
blindly and misses faster ways to aggregate. It knows both for Parquet files. But it applies no
deletes, matches columns by name, and verifies no checksum. So files are handed over only if none
of that matters, and after floeberg has read the query's columns of them once in this process.
"""

import logging
import os
from collections import OrderedDict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

import pyarrow as pa
from pyarrow import types

from floeberg.engines.duckdb.syntax import fold, quoted
from floeberg.engines.provider import TableProvider
from floeberg.engines.pushdown import push_down
from floeberg.errors import FloebergError
from floeberg.filters import Constant, Expression, from_steps
from floeberg.scan.description import ScanDescription

_log = logging.getLogger(__name__)

_FEWEST_ROWS = 50_000
"""With fewer rows in all, the order of joins hardly matters."""
_FEWEST_ROWS_PER_FILE = 10_000
_FEW_FILES = 16
_MOST_FILES = 2_000
_MOST_BYTES = 8 * 2**30
_MOST_REMEMBERED = 20_000


@dataclass(frozen=True)
class Use:
    """How a statement reads one table."""

    provider: TableProvider
    hint: Expression
    columns: Collection[str]
    is_hint_whole: bool
    """False if DuckDB may push down a filter that skips more files than the hint does."""


@dataclass
class _Known:
    """What has been found out about a file."""

    columns: frozenset[tuple[str, int, pa.DataType]] | None = None
    """The name, field id and type of each. None until the footer is read."""
    verified: set[str] = field(default_factory=set)


_known: OrderedDict[tuple[object, ...], _Known] = OrderedDict()
"""By each file's path, identity, size and times of change."""


def file_queries(uses: Sequence[Use], is_join: bool) -> list[str] | None:
    """For each table, a query of its files. None unless all can be handed over and are worth it,
    because DuckDB would take any remaining stream for the smallest table."""
    try:
        if not all(map(_has_plain_columns, uses)):
            return None
        if sum(recorded_rows(use.provider.scan) for use in uses) < _FEWEST_ROWS:
            return None
        listings = [_Listing(use) for use in uses]
        if sum(each.rows for each in listings) < _FEWEST_ROWS:
            return None
        if all(each.is_worth_it(is_join) for each in listings) and all(map(_is_sound, listings)):
            return [each.query() for each in listings]
    except (_UnfitError, FloebergError, OSError, pa.ArrowException) as error:
        # If the query does need a damaged file, its scan reports that.
        _log.debug("DuckDB is not given the files of a query: %s", type(error).__name__)
    return None


def recorded_rows(scan: ScanDescription) -> int:
    """The rows of the whole snapshot according to its summary, or 0 if that does not say."""
    snapshot = scan.version()[0]
    total = snapshot.summary.get("total-records", "") if snapshot else ""
    return int(total) if total.isdecimal() else 0


class _UnfitError(Exception):
    pass


class _Listing:
    """The files that one table's hint leaves."""

    def __init__(self, use: Use) -> None:
        self.use, self.scan = use, use.provider.scan
        pruning = push_down(use.hint, use.provider)[0]
        self.plan = (self.scan if pruning is None else self.scan.filtered(pruning)).plan
        most = _MOST_FILES if use.is_hint_whole else _FEW_FILES
        if not 0 < len(self.plan) <= most or len(self.plan.delete_files()):
            raise _UnfitError
        files = self.plan.data_files()
        self.rows = files.record_count
        self.paths = [*map(_local_path, files.paths())]
        if files.size > _MOST_BYTES or len(self.paths) != len(self.plan):
            raise _UnfitError
        self.is_new = False
        self.files = [*map(self._remembered, self.paths)]

    def _remembered(self, path: str) -> _Known:
        status = os.stat(path)
        key = path, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
        self.is_new |= key not in _known
        known = _known.setdefault(key, _Known())
        if len(_known) > _MOST_REMEMBERED:
            _known.popitem(last=False)
        return known

    def is_worth_it(self, is_join: bool) -> bool:
        """Without a join there is less to gain. Then floeberg is faster at opening small files and
        at picking rows out of files, and verifying pays only for files that are read again."""
        if is_join:
            return True
        if self.rows < _FEWEST_ROWS_PER_FILE * len(self.paths):
            return False
        residuals, indexes = self.plan.residuals(0, len(self.plan))
        are_whole = [isinstance(from_steps(steps), Constant) for steps in residuals]
        return not self.is_new and 2 * sum(are_whole[at] for at in indexes) > len(indexes)

    def query(self) -> str:
        columns = ", ".join(quoted((name,)) for name in self.use.provider.schema.names)
        paths = ", ".join("'" + path.replace("'", "''") + "'" for path in self.paths)
        options = (
            f"hive_partitioning = false, can_have_nan = true, explicit_cardinality = {self.rows}"
        )
        return f"SELECT {columns} FROM read_parquet([{paths}], {options})"


def _has_plain_columns(use: Use) -> bool:
    """Whether the scan is of a whole snapshot, in types that DuckDB reads alike from both forms."""
    scan, schema = use.provider.scan, use.provider.schema
    is_whole = scan.columns == ("*",) and scan.limit is None and not scan.state.relocate
    if type(scan) is not ScanDescription or not is_whole or "*" in schema.names:
        return False
    tests = types.is_primitive, types.is_string, types.is_binary, types.is_decimal128
    return scan.bind(scan.row_filter).always_true and all(
        any(test(kind) for test in tests) and getattr(kind, "unit", "us") == "us"
        for kind in schema.types
    )


def _local_path(location: str) -> str:
    """Raises unless DuckDB takes the path for this one file, and not for a pattern or a URL."""
    path = location.removeprefix("file://" if location.startswith("file:///") else "file:")
    if not path.startswith("/") or any(sign in path for sign in "*?[\\"):
        raise _UnfitError
    return path


def _is_sound(listing: _Listing) -> bool:
    """Whether each file has every column under its present name and type, and is undamaged."""
    scan, schema = listing.scan, listing.use.provider.schema
    schema_id, metadata = scan.version()[1], scan.state.metadata
    stored = metadata.schema() if schema_id is None else metadata.schema_by_id(schema_id)
    ids = [column.field_id for column in stored.fields] if stored else []
    wanted = {*zip(schema.names, ids, schema.types, strict=True)}
    for path, known in zip(listing.paths, listing.files, strict=True):
        if known.columns is None:
            known.columns = _columns_of(path)
        if not wanted <= known.columns:
            return False
    unread = [c for c in listing.use.columns if any(c not in f.verified for f in listing.files)]
    if unread:
        [(files, _, _)] = listing.plan.split(1)
        unfiltered = scan.state.files.restore(files, None, schema_id)
        if (
            sum(map(len, unfiltered.read(unread, case_sensitive=True, compact=True)))
            != listing.rows
        ):
            return False
        for known in listing.files:
            known.verified.update(unread)
    return True


def _columns_of(path: str) -> frozenset[tuple[str, int, pa.DataType]]:
    import pyarrow.parquet as pq

    schema = pq.read_schema(path)
    if len({*map(fold, schema.names)}) < len(schema):
        return frozenset()
    narrow = {pa.large_string(): pa.string(), pa.large_binary(): pa.binary()}
    return frozenset(
        (each.name, int(field_id), narrow.get(each.type, each.type))
        for each in schema
        if (field_id := (each.metadata or {}).get(b"PARQUET:field_id"))
    )
