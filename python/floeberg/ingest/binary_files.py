"""Parquet and Avro files, which say their own types."""

import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import pyarrow as pa
import pyarrow.parquet

from floeberg import _native
from floeberg.errors import CorruptFileError
from floeberg.ingest.part import Part

_BATCH_BYTES = 32 << 20


class ParquetPart(Part):
    def declared(self) -> pa.Schema:
        with self._open() as parquet:
            return parquet.schema_arrow

    def batches(self, wanted: Sequence[pa.Field]) -> Iterator[pa.RecordBatch]:
        with self._open() as parquet:
            done, total = 0, parquet.metadata.num_rows
            for index in range(parquet.num_row_groups):
                group = parquet.metadata.row_group(index)
                rows = group.num_rows * _BATCH_BYTES // max(group.total_byte_size, 1)
                for batch in parquet.iter_batches(min(max(rows, 1), 131_072), [index]):
                    done += len(batch)
                    self.file.on_read(self.file.size * done // max(total, 1))
                    yield batch

    @contextmanager
    def _open(self) -> Iterator[pyarrow.parquet.ParquetFile]:
        try:
            with self._seekable() as source:
                # INT96 in nanoseconds wraps around outside the years 1677 to 2262.
                yield pyarrow.parquet.ParquetFile(
                    source,
                    buffer_size=1 << 20,
                    pre_buffer=False,
                    coerce_int96_timestamp_unit="us",
                    arrow_extensions_enabled=True,
                    page_checksum_verification=True,
                )
        except pa.ArrowException as error:
            raise CorruptFileError(f"cannot read {self.file.name} as Parquet: {error}") from error

    @contextmanager
    def _seekable(self) -> Iterator[object]:
        with self.file.open() as (content, raw):
            if content is raw:
                yield raw
                return
            with tempfile.TemporaryFile() as copy:
                shutil.copyfileobj(content, copy, 1 << 20)
                yield copy


class AvroPart(Part):
    def declared(self) -> pa.Schema:
        with self._open() as reader:
            return reader.schema

    def batches(self, wanted: Sequence[pa.Field]) -> Iterator[pa.RecordBatch]:
        with self._open() as reader:
            yield from reader

    @contextmanager
    def _open(self) -> Iterator[_native.Reader]:
        with self.file.open() as (content, _):
            try:
                yield _native.read_avro(content.read())
            except CorruptFileError as error:
                raise CorruptFileError(f"cannot read {self.file.name}: {error}") from error
