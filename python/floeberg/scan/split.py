"""A part of a scan that any process can read."""

from dataclasses import dataclass, field

import pyarrow as pa

from floeberg.catalog.portable import PortableFiles


@dataclass(frozen=True)
class SplitContext:
    """What the splits of one scan share."""

    table: PortableFiles
    schema_id: int | None
    row_filter: str
    columns: tuple[str, ...]
    case_sensitive: bool


@dataclass(frozen=True, eq=False)
class ScanSplit:
    """Some files of a scan, or some row groups of a large one, with their deletes.

    It can be pickled, and is read without the catalog or the manifests. It holds the storage
    settings of its table, keys included.
    """

    size_in_bytes: int
    """About how much of the data files it covers."""
    record_count: int | None
    """How many rows it gives, if metadata proves that."""
    _context: SplitContext = field(repr=False)
    _files: bytes = field(repr=False)

    def to_arrow_batch_reader(self) -> pa.RecordBatchReader:
        """Its live rows that pass the scan's filter, as a stream."""
        context, table = self._context, self._context.table.files
        exact = context.case_sensitive
        bound = table.filter(context.row_filter, context.schema_id, case_sensitive=exact)
        plan = table.restore(self._files, bound, context.schema_id)
        reader = plan.read(context.columns, case_sensitive=exact)
        return pa.RecordBatchReader.from_batches(reader.schema, reader)

    def to_arrow(self) -> pa.Table:
        """Its live rows that pass the scan's filter."""
        return self.to_arrow_batch_reader().read_all()

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self.to_arrow_batch_reader().__arrow_c_stream__(requested_schema)
