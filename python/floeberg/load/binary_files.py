"""Reads Parquet and Avro files, which declare their own types."""

import shutil
import tempfile
from collections.abc import Generator, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager

import pyarrow as pa
import pyarrow.parquet

from floeberg import _native
from floeberg.convert.arrow_types import is_row_number
from floeberg.errors import CorruptFileError, FloebergError
from floeberg.load import encoding
from floeberg.load.reader import FileReader

_BATCH_BYTES = 32 << 20


class ParquetReader(FileReader):
    format = "parquet"

    def declared_schema(self) -> pa.Schema:
        with self._open() as parquet:
            # Spark and Hive store instants as INT96, which Arrow reads as times without a zone.
            instants = {leaf.path for leaf in parquet.schema if leaf.physical_type == "INT96"}
            if b"ARROW:schema" in (parquet.metadata.metadata or {}):
                instants.clear()
            return pa.schema(
                field.with_type(pa.timestamp("us", "UTC")) if field.name in instants else field
                for field in parquet.schema_arrow
                if not is_row_number(field)
            )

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
            with self.file.open() as (content, raw), ExitStack() as stack:
                if content is not raw:  # Parquet needs to seek, which a decompressor cannot do.
                    raw = stack.enter_context(tempfile.TemporaryFile())
                    shutil.copyfileobj(content, raw, 1 << 20)
                yield pyarrow.parquet.ParquetFile(
                    raw,
                    buffer_size=1 << 20,
                    pre_buffer=False,
                    # In nanoseconds, INT96 wraps around outside the years 1677 to 2262.
                    coerce_int96_timestamp_unit="us",
                    arrow_extensions_enabled=True,
                    page_checksum_verification=True,
                )
        except pa.ArrowException as error:
            raise CorruptFileError(
                f"cannot read {self.file.name} as Parquet: {error}", file=self.file.location
            ) from error


class AvroReader(FileReader):
    format = "avro"

    def declared_schema(self) -> pa.Schema:
        with self._naming_the_file(), closing(self._pieces(1 << 16)) as pieces:
            return _native.read_avro(next(pieces)).schema

    def batches(self, wanted: Sequence[pa.Field]) -> Iterator[pa.RecordBatch]:
        with self._naming_the_file():
            for piece in self._pieces(encoding.BLOCK_BYTES):
                yield from _native.read_avro(piece)

    def _pieces(self, size: int) -> Generator[bytes, None, None]:
        """Cut the file into small Avro files, each with its header and some of its blocks."""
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
    def _naming_the_file(self) -> Iterator[None]:
        try:
            yield
        except FloebergError as error:
            if self.file.name in str(error):
                raise
            raise type(error)(f"cannot read {self.file.name} as Avro: {error}") from error
