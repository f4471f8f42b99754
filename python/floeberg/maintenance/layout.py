"""Measures how a table's rows are spread over its files, and advises what would improve that."""

import re
import shlex
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from itertools import pairwise

import msgspec

from floeberg import _native
from floeberg.catalog.state import TableState
from floeberg.maintenance.compact import CompactionSettings, usual_strategy
from floeberg.maintenance.layout_report import LayoutAdvice, LayoutReport
from floeberg.scan.explain import size_text
from floeberg.spec.clustering import cluster_fields, cluster_terms
from floeberg.spec.layout import PartitionField
from floeberg.spec.metadata import MAIN
from floeberg.spec.schema import Field
from floeberg.spec.schema.types import dotted, is_in_collection, kind_of, quote
from floeberg.spec.transforms import describe

_SIZE_CLASSES = (0, 10**5, 10**6, 8 * 10**6, 32 * 10**6, 128 * 10**6, 384 * 10**6, 10**9)
_UNORDERED = ("struct", "list", "map", "variant", "unknown", "geometry", "geography")
_KEY_KINDS = ("int", "long", "string", "uuid", "binary", "fixed")
_COARSER = {"hour": "day", "day": "month", "month": "year"}
_BLOOM_FILTER = "write.parquet.bloom-filter-enabled.column."

_MANY_PARTITIONS = 100
_ENOUGH_FILES = 8
"""With fewer files in a partition, there is little for a filter to skip."""
_SUGGESTED_COLUMNS = 2
_WELL_ORDERED = 0.25
"""A column that opens at most this share of the files has an order that is worth keeping."""


class _Column(msgspec.Struct):
    opened: float | None
    distinct_bounds: float
    is_constant: bool


class _Measured(msgspec.Struct):
    file_bytes: list[int]
    partitions: list[tuple[int, int]]
    largest_partition: str
    partition_values: list[tuple[int, int]]
    columns: list[_Column]


def layout(state: TableState) -> LayoutReport:
    """Measure the current snapshot of `main`."""
    metadata = state.metadata
    paths = [
        path
        for path in metadata.schema().paths.values()
        if not is_in_collection(path) and kind_of(path[-1].field_type) not in _UNORDERED
    ]
    plan = state.plan(metadata.snapshot_by_name(MAIN))
    measured = _native.table_layout(plan, [path[-1].field_id for path in paths])
    found = msgspec.json.decode(measured, type=_Measured)
    sizes, partitions = found.file_bytes, [size for _, size in found.partitions] or [0]
    starts = [*(bisect_left(sizes, least) for least in _SIZE_CLASSES), len(sizes)]
    counts = (end - start for start, end in pairwise(starts))
    return LayoutReport(
        state.name,
        data_files=len(sizes),
        data_bytes=sum(sizes),
        file_sizes=tuple(zip(_SIZE_CLASSES, counts, strict=True)),
        partitions=len(found.partitions),
        smallest_partition_bytes=partitions[0],
        median_partition_bytes=_median(partitions),
        largest_partition_bytes=partitions[-1],
        largest_partition=found.largest_partition,
        overlap={dotted(p): column.opened for p, column in zip(paths, found.columns, strict=True)},
        advice=tuple(_Adviser(state, plan, found, paths).advice()) if sizes else (),
    )


def _median(ascending: Sequence[int]) -> int:
    return ascending[len(ascending) // 2]


class _Adviser:
    """Metadata does not show what queries ask for, so advice on a column starts with "if"."""

    def __init__(
        self,
        state: TableState,
        plan: _native.Plan,
        found: _Measured,
        paths: Sequence[Sequence[Field]],
    ) -> None:
        self._state, self._metadata, self._plan, self._found = state, state.metadata, plan, found
        self._is_clustered = bool(cluster_fields(state.metadata))
        self._settings = CompactionSettings(strategy=usual_strategy(state))
        self._target = self._settings.target(state)
        self._partition_bytes = _median([size for _, size in found.partitions])
        self._partition_files = _median(sorted(files for files, _ in found.partitions))
        self._columns = measured = [*zip(paths, found.columns, strict=True)]
        self._overlapping = [(path, each) for path, each in measured if (each.opened or 0) >= 0.5]

    def advice(self) -> Iterator[LayoutAdvice]:
        coarser = [*self._small_partitions()]
        advise = self._unclustered_files if self._is_clustered else self._clustering
        clustering = [] if coarser else [*advise()]
        yield from self._bloom_filters()
        # Both of those rewrite the small files too.
        yield from coarser or clustering or self._small_files()

    def _command(self, command: str, *arguments: str) -> str:
        return shlex.join(["floeberg", command, self._state.name, *arguments])

    def _compact(self, *options: str) -> str:
        return self._command("maintain", "compact", *options)

    def _small_partitions(self) -> Iterator[LayoutAdvice]:
        count, size = len(self._found.partitions), self._partition_bytes
        fields = [field for field in self._metadata.spec().fields if field.transform != "void"]
        if count < _MANY_PARTITIONS or size >= self._target // 16:
            return
        reason = (
            f"The table has {count:,} partitions, and half of them hold {size_text(size)} or less"
        )
        rewrite = self._compact("--rewrite-all")
        if not fields:
            yield LayoutAdvice("partitions", f"{reason}. They are of an earlier spec", (rewrite,))
            return
        # Time is what most queries filter on, so another field is given up first.
        values = dict(self._found.partition_values)
        field = max(fields, key=lambda f: (f.transform not in _COARSER, values.get(f.field_id, 0)))
        term = describe(field, self._metadata.schema())
        change = ["--drop-partition", term]
        if wider := self._wider(field):
            change += ["--add-partition", wider]
        remedy = f"Partition by {wider} in place of {term}" if wider else f"Drop {term}"
        alter = self._command("alter", *change)
        yield LayoutAdvice("partitions", f"{reason}. {remedy}", (alter, rewrite))

    def _wider(self, field: PartitionField) -> str | None:
        """The term for a partition field with fewer values, if the same column allows one."""
        path = self._metadata.schema().paths.get(field.source_id or 0)
        if path is None:
            return None
        is_time = re.match("date|timestamp", kind_of(path[-1].field_type))
        transform = _COARSER.get("day" if field.transform == "identity" else field.transform)
        return f"{transform}({_term(path)})" if transform and is_time else None

    def _small_files(self) -> Iterator[LayoutAdvice]:
        small = bisect_left(self._found.file_bytes, self._target * 3 // 4)
        needed = sum(-(-size // self._target) or 1 for _, size in self._found.partitions)
        if self._partition_files >= 5 and len(self._found.file_bytes) >= 2 * needed:
            reason = f"{small:,} files are small, and about {needed:,} would hold the table"
            # Clustered files are not merged just for their size.
            options = ["--rewrite-all"] if self._is_clustered else []
            yield LayoutAdvice("compaction", reason, (self._compact(*options),))

    def _unclustered_files(self) -> Iterator[LayoutAdvice]:
        plan, policy = self._plan, self._settings.policy(self._state)
        due = sum(map(len, _native.Compaction(plan, 0, plan, _native.Files(), policy).groups()))
        if due >= max(len(plan) / 10, 2):
            terms = ", ".join(cluster_terms(self._metadata))
            reason = f"The table is clustered by {terms}, and {due:,} files need clustering"
            yield LayoutAdvice("clustering", reason, (self._compact("--cluster"),))

    def _clustering(self) -> Iterator[LayoutAdvice]:
        """It is advised only if the files are not so small that compaction should come first."""
        file_bytes = min(_median(self._found.file_bytes), self._target)
        varied = [(path, column) for path, column in self._overlapping if not column.is_constant]
        paths = [path for path, column in varied if not self._is_key(path, column)]
        paths = [path for path in paths if path[-1].field_type != "boolean"]
        is_worth_it = self._partition_files >= _ENOUGH_FILES and file_bytes >= self._target // 128
        if not (paths and is_worth_it):
            return
        paths.sort(key=lambda path: not re.match("date|timestamp", kind_of(path[-1].field_type)))
        terms = [*map(_term, paths[:_SUGGESTED_COLUMNS])]
        options = ["--cluster-by", ",".join(terms)]
        if self._partition_bytes < _ENOUGH_FILES * self._target:
            options += ["--target-size", str(file_bytes)]  # The default would leave too few files.
        reason = (
            f"A filter on {' or '.join(terms)} opens most files. If queries filter on such "
            "columns, cluster by those"
        )
        sources = {field.source_id for field in self._metadata.spec().fields}
        ordered = [p for p, column in self._columns if (column.opened or 1) <= _WELL_ORDERED]
        if lost := [_term(path) for path in ordered if path[-1].field_id not in sources]:
            reason += f". Add {' or '.join(lost[:_SUGGESTED_COLUMNS])} to keep skipping files by it"
        yield LayoutAdvice("clustering", reason, (self._compact(*options),))

    def _bloom_filters(self) -> Iterator[LayoutAdvice]:
        enabled = {k for k, value in self._metadata.properties.items() if value.lower() == "true"}
        keys = [dotted(path) for path, column in self._overlapping if self._is_key(path, column)]
        keys = [name for name in keys if _BLOOM_FILTER + name not in enabled and "=" not in name]
        keys = keys[:_SUGGESTED_COLUMNS]
        if keys and len(self._found.file_bytes) >= _ENOUGH_FILES:
            settings = (part for key in keys for part in ("--set", f"{_BLOOM_FILTER}{key}=true"))
            reason = (
                f"Looking up one value of {' or '.join(keys)} opens most files, though few hold "
                "it. If queries do that, add a bloom filter"
            )
            rewrite = self._compact("--rewrite-all")
            yield LayoutAdvice("bloom filter", reason, (self._command("alter", *settings), rewrite))

    def _is_key(self, path: Sequence[Field], column: _Column) -> bool:
        """If every file has another least value, then few files hold any one value."""
        field, keys = path[-1], self._metadata.schema().identifier_field_ids
        is_scattered = column.distinct_bounds >= 0.6 or tuple(keys) == (field.field_id,)
        return is_scattered and kind_of(field.field_type) in _KEY_KINDS


def _term(path: Sequence[Field]) -> str:
    return ".".join(quote(field.name) for field in path)
