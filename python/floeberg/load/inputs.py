"""Opens whatever a write is given as one stream of batches."""

import io
import os
import pickle
import shutil
import tempfile
import weakref
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, count, dropwhile, islice
from typing import Any

import pyarrow as pa

from floeberg._native import Storage
from floeberg.convert.arrow_types import infer_schema
from floeberg.convert.cast import Caster
from floeberg.convert.frames import frame_reader, is_ray_dataset, ray_blocks, ray_schema
from floeberg.convert.names import match_names
from floeberg.convert.omitted import OmittedValues
from floeberg.convert.python_values import Conversion, batch_of
from floeberg.convert.target import Target, find_targets, targets_for, targets_of
from floeberg.errors import InvalidArgumentError, SchemaError
from floeberg.load.binary_files import AvroReader, OrcReader, ParquetReader
from floeberg.load.combine import TypeGuess, combine
from floeberg.load.csv_file import CsvReader
from floeberg.load.debezium import (
    DebeziumReader,
    Envelopes,
    declared_types,
    is_envelope,
    is_tombstone,
)
from floeberg.load.input_file import InputFile
from floeberg.load.json_file import JsonReader
from floeberg.load.options import ReadOptions, checked_options
from floeberg.load.paths import connect, input_files
from floeberg.load.reader import FileReader
from floeberg.spec.schema import Field, Schema, to_type
from floeberg.spec.schema.types import renumber

_READERS = {
    reader.format: reader
    for reader in (ParquetReader, OrcReader, AvroReader, JsonReader, CsvReader)
}
_ROWS = 50_000
_NOTHING = object()
_NO_ROWS = pa.table({})


def open_input(
    data: object,
    omitted: OmittedValues | None = None,
    guess: TypeGuess | None = None,
    /,
    *,
    schema: Schema | None = None,
    envelope_fields: Sequence[str] | None = None,
    storage: Storage | None = None,
    **read_options: Any,
) -> pa.RecordBatchReader:
    """Open the input of a write.

    Args:
        data: A frame, an Arrow stream, an iterable of frames or of dicts, an open file, or one or
            more paths, URLs, globs and folders. It may also be a list of `InputFile`s.
        omitted: If given, it records the rows that lack a column which other rows have.
        guess: If given, the types of CSV files may be guessed, as `TypeGuess` describes.
        schema: The schema of the table, if it exists. Its types decide how text is parsed.
        envelope_fields: If given, the input is a batch of changes. It may then be empty, or consist
            of Debezium's events. These fields of each event are added to its row.
        storage: The storage that reads URLs. By default it has only the environment's settings.
        **read_options: See `ReadOptions`.

    Returns:
        A stream with the columns that the data has, so it still needs `convert.conform`.
    """
    options = checked_options(read_options)
    table = targets_of(schema) if schema else []
    typed = _column_type_targets(options.get("column_types", {}), table)
    opener = _Opener(table + typed, options, omitted, guess, envelope_fields, storage)
    reader = opener.open(data, cast_frames=bool(typed))
    names = reader.schema.names
    for target, index in zip(typed, match_names(names, [t.path for t in typed]), strict=True):
        if index is None:
            raise SchemaError(f"column_types names {target.path!r}, but the data has only {names}")
    return reader


def _column_type_targets(column_types: Mapping[str, Any], table: list[Target]) -> list[Target]:
    """Return targets for the entries of `column_types` that are not columns of the table."""
    entries = zip(column_types.items(), find_targets(table, list(column_types)), strict=True)
    fields = [Field(0, name, to_type(t), required=False) for (name, t), old in entries if not old]
    return targets_of(Schema(renumber(fields, count(1)))) if fields else []


class _Opener:
    """Opens each kind of input. `known` are the columns whose types are given."""

    def __init__(
        self,
        known: list[Target],
        options: ReadOptions,
        omitted: OmittedValues | None,
        guess: TypeGuess | None,
        envelope_fields: Sequence[str] | None,
        storage: Storage | None,
    ) -> None:
        self._storage = storage
        self._known, self._options, self._omitted = known, options, omitted
        self._guess, self._envelope_fields = guess, envelope_fields
        self._fields = [target.field for target in known]

    def open(self, data: Any, *, cast_frames: bool) -> pa.RecordBatchReader:
        """Without `cast_frames`, a single frame keeps its own types."""
        if isinstance(data, str | os.PathLike):
            return self._files(input_files([data], self._storage))
        if isinstance(data, io.IOBase):
            return self._open_file(data)
        if is_ray_dataset(data):
            schema = ray_schema(data, [field.name for field in self._fields])
            data = ray_blocks(data)
            if schema is not None:
                return self._frames(pa.RecordBatchReader.from_batches(schema, []), data)
        if (reader := frame_reader(data, self._fields)) is not None:
            return self._frames(reader, ()) if cast_frames else reader
        if isinstance(data, bytes | bytearray) or not isinstance(data, Iterable):
            raise _unusable(f"a {type(data).__name__}")
        rest = iter(data) if self._envelope_fields is None else dropwhile(is_tombstone, data)
        head = next(rest, _NOTHING)
        if head is _NOTHING and self._envelope_fields is not None:
            return _NO_ROWS.to_reader()
        if head is _NOTHING and self._known:
            return pa.RecordBatchReader.from_batches(pa.schema(self._fields), [])
        if head is _NOTHING:
            raise InvalidArgumentError("the data is empty, so it has no columns to make a table of")
        if isinstance(head, str | os.PathLike):
            return self._files(input_files([head, *rest], self._storage))
        if isinstance(head, InputFile):
            return self._files([head, *rest])
        if isinstance(head, Mapping):
            rows = data if isinstance(data, Sequence) else chain([head], rest)
            if self._envelope_fields is not None and is_envelope(head, self._fields):
                unit, rows = self._options.get("time_unit"), [*rows]
                self._declare(declared_types(rows))
                rows = [*Envelopes(self._fields, unit, self._envelope_fields).rows(rows)]
            dicts = _DictReader(rows, self._options, self._fields)
            return combine([dicts], self._known, self._omitted)
        if (reader := frame_reader(head, self._fields)) is None:
            raise _unusable(f"a {type(data).__name__} of {type(head).__name__}")
        return self._frames(reader, rest)

    def _files(self, files: list[InputFile]) -> pa.RecordBatchReader:
        connect(files, self._storage)
        given = self._options.get("file_format")
        readers: list[FileReader] = [
            _READERS[given or file.format()](file, self._options, self._fields) for file in files
        ]
        if self._envelope_fields is not None:
            readers = [*filter(None, map(self._for_changes, readers))]
            if not readers:
                return _NO_ROWS.to_reader()
        return combine(readers, self._known, self._omitted, self._guess)

    def _for_changes(self, reader: FileReader) -> FileReader | None:
        """The reader for a file of changes, or None if the file holds none."""
        if not isinstance(reader, JsonReader):
            return reader if reader.file.size else None
        events = DebeziumReader(reader.file, self._options, self._fields)
        events.extra = self._envelope_fields or ()
        if (first := events.first_event()) is None:
            return None
        if not is_envelope(first, self._fields):
            return reader
        self._declare(events.declared_types())
        return events

    def _declare(self, column_types: Mapping[str, str]) -> None:
        """Give types to more columns. The readers share the list of fields."""
        added = _column_type_targets(column_types, self._known)
        self._known = self._known + added
        self._fields += [target.field for target in added]

    def _open_file(self, stream: Any) -> pa.RecordBatchReader:
        """Copy the stream to disk first, because a pipe can be read only once."""
        handle, path = tempfile.mkstemp(prefix="floeberg-")
        name = getattr(stream, "name", None)
        file = InputFile(name if isinstance(name, str) else "the input", 0, path=path)
        weakref.finalize(file, os.unlink, path)
        with open(handle, "w", encoding="utf-8", newline="") as copy:
            if is_text := isinstance(stream, io.TextIOBase):
                self._options["encoding"] = "utf-8"
            shutil.copyfileobj(stream, copy if is_text else copy.buffer)
        file.size = os.path.getsize(path)
        return self._files([file])

    def _frames(self, first: pa.RecordBatchReader, rest: Iterable[Any]) -> pa.RecordBatchReader:
        """The first frame decides the columns, because the others can be read only once."""
        fields = [pa.field(field.name, field.type) for field in infer_schema(first.schema, 3)]
        truncate = self._options.get("truncate_nanoseconds", False)
        caster = Caster(targets_for(fields, self._known), truncate, omitted=self._omitted)

        def batches() -> Iterator[pa.RecordBatch]:
            for number, frame in enumerate(chain([first], rest), start=1):
                if (reader := frame_reader(frame, list(caster.schema))) is None:
                    raise _unusable(f"a {type(frame).__name__} among frames")
                names = reader.schema.names
                if None in (indices := match_names(caster.schema.names, names)):
                    name = names[indices.index(None)]
                    raise SchemaError(f"frame {number} has a column {name!r} that the first lacks")
                for batch in reader:
                    try:
                        yield from caster.cast(batch)
                    except SchemaError as error:
                        if self._known or number == 1:
                            raise
                        hint = "the first frame set the types; name others in column_types={...}"
                        raise SchemaError(f"{error}; {hint}") from None

        return pa.RecordBatchReader.from_batches(caster.schema, batches())


def _unusable(what: str) -> Exception:
    return InvalidArgumentError(
        f"cannot write {what}: give a frame, an Arrow table or stream, a list of dicts, or a path"
    )


class _DictReader(FileReader):
    """Reads dicts as if they were a file.

    Those of a generator are first spooled to disk, so that a late key or type can still count.
    """

    def __init__(self, rows: Iterable[Any], options: ReadOptions, known: list[pa.Field]) -> None:
        super().__init__(InputFile("the list of dicts", 0), options, known)
        self._rows, self._spooled = rows, 0
        if not isinstance(rows, Sequence):
            self._spool = tempfile.TemporaryFile()  # noqa: SIM115
            weakref.finalize(self, self._spool.close)
            for chunk in _chunks(rows):
                pickle.dump(chunk, self._spool, pickle.HIGHEST_PROTOCOL)
                self._spooled += 1

    def batches(self, wanted: Sequence[pa.Field]) -> Iterator[pa.RecordBatch]:
        chunks = _chunks(self._rows)
        if self._spooled:
            self._spool.seek(0)
            chunks = (pickle.load(self._spool) for _ in range(self._spooled))
        how = Conversion(marks_omitted=self.marks_omitted)
        return (batch_of(chunk, wanted, how) for chunk in chunks)


def _chunks(rows: Iterable[Any]) -> Iterator[list[dict[Any, Any]]]:
    copies = map(_copy_row, rows)
    while chunk := list(islice(copies, _ROWS)):
        yield chunk


def _copy_row(row: Any) -> dict[Any, Any]:
    """Copy a row, because a generator may yield the same dict again with other values."""
    if not isinstance(row, Mapping):
        raise _unusable(f"a {type(row).__name__} among dicts")
    return dict(row)
