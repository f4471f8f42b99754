"""Reads Parquet, ORC and Avro files, which declare their own types."""

import os
import shutil
import tempfile
from collections.abc import Generator, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager

import pyarrow as pa
import pyarrow.parquet

from floeberg import _native
from floeberg.convert.arrow_types import is_row_number
from floeberg.convert.names import fold_name
from floeberg.errors import CorruptFileError, FloebergError
from floeberg.load import encoding
from floeberg.load.reader import FileReader
from floeberg.load.remote_file import Version, changed_while_read
from floeberg.storage import open_storage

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
                size = min(max(rows, 1), 131_072)
                # Ctrl-C cannot stop Arrow's threads while they wait for a remote file.
                for batch in parquet.iter_batches(size, [index], use_threads=not self.file.url):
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


class OrcReader(FileReader):
    """The core decodes ORC. pyarrow would give nanoseconds, which end with the year 2262."""

    format = "orc"

    def declared_schema(self) -> pa.Schema:
        with self._open() as (reader, _):
            return reader.schema

    def batches(self, wanted: Sequence[pa.Field]) -> Iterator[pa.RecordBatch]:
        finest = {fold_name(each.name) for each in wanted if _has_nanoseconds(each.type)}
        names = self.declared_schema().names if finest else []
        nanos = [at for at, name in enumerate(names) if fold_name(name) in finest]
        with self._open(nanos) as (reader, total):
            done = 0
            for batch in reader:
                done += len(batch)
                self.file.on_read(self.file.size * done // total)
                yield batch
        file = self.file
        if file.storage and file.url and file.version:
            found = Version(*file.storage.read_part(file.url, 0, 1)[1])
            if not file.version.matches(found):
                raise changed_while_read(file.name)

    @contextmanager
    def _open(self, nanos: Sequence[int] = ()) -> Iterator[tuple[_native.Reader, int]]:
        file, storage = self.file, self.file.storage
        with file.open() as (content, raw), ExitStack() as stack:
            location = file.url or os.path.abspath(file.path or file.name)
            # The core needs to seek, and takes only names that are valid Unicode.
            if content is not raw or not location.isprintable():
                folder = stack.enter_context(tempfile.TemporaryDirectory())
                location, storage = os.path.join(folder, "copy"), None
                with open(location, "wb") as copy:
                    shutil.copyfileobj(content, copy, 1 << 20)
            try:
                yield _native.read_orc(storage or open_storage({}), location, nanos)
            except FloebergError as error:
                message = str(error).replace(location, file.name)
                raise type(error)(message, file=file.location) from None


def _has_nanoseconds(kind: pa.DataType) -> bool:
    inner = (kind.field(at).type for at in range(kind.num_fields))
    return getattr(kind, "unit", "") == "ns" or any(map(_has_nanoseconds, inner))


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
