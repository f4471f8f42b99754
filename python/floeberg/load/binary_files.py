"""Parquet and Avro files, which say their own types."""

import shutil
import tempfile
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, contextmanager

import pyarrow as pa
import pyarrow.parquet

from floeberg import _native
from floeberg.convert.storable import is_row_number
from floeberg.errors import CorruptFileError, FloebergError
from floeberg.load import encoding
from floeberg.load.part import Part

_BATCH_BYTES = 32 << 20


class ParquetPart(Part):
    def declared(self) -> pa.Schema:
        with self._open() as parquet:
            return pa.schema(_meant(parquet))

    def batches(self, wanted: Sequence[pa.Field]) -> Iterator[pa.RecordBatch]:
        with self._open() as parquet:
            done, total = 0, parquet.metadata.num_rows
            kept = [at for at, field in enumerate(parquet.schema_arrow) if not is_row_number(field)]
            for index in range(parquet.num_row_groups):
                group = parquet.metadata.row_group(index)
                rows = group.num_rows * _BATCH_BYTES // max(group.total_byte_size, 1)
                for batch in parquet.iter_batches(min(max(rows, 1), 131_072), [index]):
                    done += len(batch)
                    self.file.on_read(self.file.size * done // max(total, 1))
                    yield batch.select(kept)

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


def _meant(parquet: pyarrow.parquet.ParquetFile) -> Iterator[pa.Field]:
    """Spark and Hive store instants as INT96, which Arrow reads as times without a zone."""
    is_arrows = b"ARROW:schema" in (parquet.metadata.metadata or {})
    instants = {leaf.path for leaf in parquet.schema if leaf.physical_type == "INT96"}
    for field in parquet.schema_arrow:
        if field.name in instants and not is_arrows:
            yield field.with_type(pa.timestamp("us", "UTC"))
        elif not is_row_number(field):
            yield field


class AvroPart(Part):
    def declared(self) -> pa.Schema:
        with self._naming_errors(), closing(self._pieces(1 << 16)) as pieces:
            return _native.read_avro(next(pieces)).schema

    def batches(self, wanted: Sequence[pa.Field]) -> Iterator[pa.RecordBatch]:
        with self._naming_errors():
            for piece in self._pieces(encoding.BLOCK_BYTES):
                yield from _native.read_avro(piece)

    def _pieces(self, size: int) -> Generator[bytes, None, None]:
        """Small Avro files, each with the header of this one and some of its blocks."""
        with self.file.open() as (content, raw):
            data = b""
            while more := content.read(max(size, len(data))):
                self.file.on_read(raw.tell())
                data += more
                if extent := _native.avro_extent(data):
                    header, end = extent
                    yield data[:end]
                    data = data[:header] + data[end:]
                if len(data) > encoding.RECORD_LIMIT:
                    raise CorruptFileError(f"a block has over {encoding.RECORD_LIMIT >> 20} MB")
            yield data

    @contextmanager
    def _naming_errors(self) -> Iterator[None]:
        try:
            yield
        except FloebergError as error:
            if self.file.name in str(error):
                raise
            raise type(error)(f"cannot read {self.file.name} as Avro: {error}") from error
