"""Keeps rows that a merge reads again later, such as those of its source."""

import tempfile
import threading
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from typing import IO

import pyarrow as pa

from floeberg.convert.arrow_types import supported_type
from floeberg.convert.cast import Caster
from floeberg.convert.names import refuse_duplicates
from floeberg.convert.target import new_target
from floeberg.errors import SchemaError, StorageError

_MEMORY_BYTES = 64 << 20
_BATCH_ROWS = 1 << 16


def has_local_zone(kind: pa.DataType) -> bool:
    """Whether the type is or contains a timestamp in a time zone other than UTC."""
    inner = (kind.field(at).type for at in range(kind.num_fields))
    return getattr(kind, "tz", None) not in (None, "UTC") or any(map(has_local_zone, inner))


def in_plain_types(rows: pa.RecordBatchReader) -> pa.RecordBatchReader:
    """Give a frame's columns the types that a table would have. Arrow cannot filter all others."""

    def plain(field: pa.Field) -> pa.Field:
        if not has_local_zone(field.type):
            with suppress(SchemaError):  # An expression may still use such a column.
                return pa.field(field.name, supported_type(field.type, field.name))
        return pa.field(field.name, field.type)

    refuse_duplicates(rows.schema.names, "the source")
    caster = Caster([new_target(plain(field)) for field in rows.schema])
    batches = chain.from_iterable(map(caster.cast, rows))
    return pa.RecordBatchReader.from_batches(caster.schema, batches)


class KeptRows:
    """All the batches of a stream. Those that do not fit in memory are in a temporary file."""

    def __init__(self, rows: pa.RecordBatchReader) -> None:
        self.schema = rows.schema
        self.row_count = 0
        self._batches: list[pa.RecordBatch | tuple[int, int]] = []
        """Each batch, or its offset and length in the file."""
        self._file: IO[bytes] | None = None
        self._lock = threading.Lock()
        size = 0
        for whole in rows:
            size += whole.get_total_buffer_size()
            self.row_count += len(whole)
            for start in range(0, len(whole), _BATCH_ROWS):
                batch = whole.slice(start, _BATCH_ROWS)
                self._batches.append(batch if size <= _MEMORY_BYTES else self._store(batch))

    def __iter__(self) -> Iterator[pa.RecordBatch]:
        return (self._load(*kept) if isinstance(kept, tuple) else kept for kept in self._batches)

    @property
    def is_in_memory(self) -> bool:
        return self._file is None

    def reader(self) -> pa.RecordBatchReader:
        return pa.RecordBatchReader.from_batches(self.schema, iter(self))

    def close(self) -> None:
        if self._file:
            self._file.close()

    def _store(self, batch: pa.RecordBatch) -> tuple[int, int]:
        encoded = pa.BufferOutputStream()
        with pa.ipc.new_stream(encoded, self.schema) as writer:
            writer.write(batch)
        try:
            self._file = self._file or tempfile.TemporaryFile()  # noqa: SIM115
            place = self._file.tell(), self._file.write(encoded.getvalue())
            self._file.flush()
        except OSError as error:
            raise StorageError(
                f"cannot keep rows in {tempfile.gettempdir()} (set TMPDIR to change it): {error}"
            ) from error
        return place

    def _load(self, offset: int, length: int) -> pa.RecordBatch:
        assert self._file is not None
        with self._lock:
            self._file.seek(offset)
            encoded = self._file.read(length)
        return pa.ipc.open_stream(encoded).read_next_batch()
