"""A part of a scan that any process can read."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from floeberg.catalog.portable import PortableFiles
from floeberg.filters import Expression, to_steps

if TYPE_CHECKING:
    import pyarrow as pa

    from floeberg.spec.schema import Schema


@dataclass(frozen=True)
class SplitContext:
    """The table, filter and columns, which all the splits of one scan share."""

    table: PortableFiles
    schema_id: int | None
    schema: Schema
    row_filter: Expression
    columns: tuple[str, ...]
    case_sensitive: bool


@dataclass(frozen=True, eq=False)
class ScanSplit:
    """A part of a scan that any process can read. `Scan.split` makes them.

    It covers some data files, or some row groups of a large one, with their deletes. It can be
    pickled, and is read without the catalog or the manifests. A pickled split holds the table's
    storage settings, including any keys.

    Attributes:
        size_in_bytes: About how many bytes of data files it covers.
        record_count: The number of rows that it gives, or None if metadata cannot prove that.
    """

    size_in_bytes: int
    record_count: int | None
    _context: SplitContext = field(repr=False)
    _files: bytes = field(repr=False)

    def to_arrow_batch_reader(self) -> pa.RecordBatchReader:
        """Read its rows as a stream, with the deletes and the scan's filter applied."""
        import pyarrow as pa

        context, table = self._context, self._context.table.files
        exact = context.case_sensitive
        steps = to_steps(context.row_filter, lambda: context.schema, case_sensitive=exact)
        bound = table.filter(steps, context.schema_id, case_sensitive=exact)
        plan = table.restore(self._files, bound, context.schema_id)
        reader = plan.read(context.columns, case_sensitive=exact)
        return pa.RecordBatchReader.from_batches(reader.schema, reader)

    def to_arrow(self) -> pa.Table:
        """Read all its rows into memory, with the deletes and the scan's filter applied."""
        return self.to_arrow_batch_reader().read_all()

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        """Export its rows to any library that takes an Arrow stream.

        Args:
            requested_schema: A capsule with the Arrow schema to cast the rows to, or None.

        Returns:
            A capsule with an Arrow C stream.

        Raises:
            ValueError: If the requested schema has other columns.
        """
        return self.to_arrow_batch_reader().__arrow_c_stream__(requested_schema)
