"""Whatever a write is given, as one stream of batches."""

import io
import os
import pickle
import shutil
import tempfile
import weakref
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, count, islice
from typing import Any

import pyarrow as pa

from floeberg.convert.cast import Caster
from floeberg.convert.conforming import pieces
from floeberg.convert.frames import frame_reader, is_ray_dataset, ray_blocks
from floeberg.convert.gaps import Gaps
from floeberg.convert.records import Conversion, batch_of
from floeberg.convert.storable import infer_schema
from floeberg.convert.target import Target, default_bytes, overlay, pair_up, targets_of
from floeberg.errors import InvalidArgumentError, SchemaError
from floeberg.load.merged import open_parts, part_of
from floeberg.load.options import ReadOptions, checked_options
from floeberg.load.part import Part
from floeberg.load.paths import InputFile, input_files
from floeberg.spec.schema import Field, Schema, to_type
from floeberg.spec.schema.types import renumber

_ROWS = 50_000
_NOTHING = object()


def open_input(
    data: object, gaps: Gaps | None = None, /, *, schema: Schema | None = None, **read_options: Any
) -> pa.RecordBatchReader:
    """The rows of a frame, an Arrow stream, an iterable of frames or of dicts, an open file, or
    one or more paths, globs and folders.

    `schema` is that of the table to be written, if it exists: its types rule the reading of text.
    The result has the columns that the data has, so it still needs `conform`. `gaps` is told of
    the rows that lack a column which others have.
    """
    options = checked_options(read_options)
    table = targets_of(schema) if schema else []
    named = _named_types(options.get("column_types", {}), table)
    reader = _open(data, table + named, options, gaps, retype=bool(named))
    for target, index in zip(
        named, pair_up(reader.schema.names, [t.field.name for t in named]), strict=True
    ):
        if index is None:
            raise SchemaError(
                f"column_types names {target.path!r}, but the data has only {reader.schema.names}"
            )
    return reader


def _open(
    data: Any, known: list[Target], options: ReadOptions, gaps: Gaps | None, *, retype: bool
) -> pa.RecordBatchReader:
    if isinstance(data, str | os.PathLike):
        return _files(input_files([data]), known, options, gaps)
    if isinstance(data, io.IOBase):
        return _open_file(data, known, options, gaps)
    wanted = [target.field for target in known]
    if is_ray_dataset(data):
        schema, data = ray_blocks(data)
        if schema is not None:
            return _frames(
                pa.RecordBatchReader.from_batches(schema, []), data, known, options, gaps
            )
    if (reader := frame_reader(data, wanted)) is not None:
        return _frames(reader, (), known, options, gaps) if retype else reader
    if isinstance(data, bytes | bytearray) or not isinstance(data, Iterable):
        raise _unusable(f"a {type(data).__name__}")
    rest = iter(data)
    head = next(rest, _NOTHING)
    if head is _NOTHING:
        if not known:
            raise InvalidArgumentError("the data is empty, so it has no columns to make a table of")
        return pa.RecordBatchReader.from_batches(pa.schema(wanted), [])
    if isinstance(head, str | os.PathLike):
        return _files(input_files([head, *rest]), known, options, gaps)
    if isinstance(head, Mapping):
        rows = data if isinstance(data, Sequence) else chain([head], rest)
        return open_parts([_Dicts(rows, options)], known, options, gaps)
    if (reader := frame_reader(head, wanted)) is None:
        raise _unusable(f"a {type(data).__name__} of {type(head).__name__}")
    return _frames(reader, rest, known, options, gaps)


def _unusable(what: str) -> Exception:
    return InvalidArgumentError(
        f"cannot write {what}: give a frame, an Arrow table or stream, a list of dicts, or a path"
    )


def _named_types(column_types: Mapping[str, Any], table: list[Target]) -> list[Target]:
    existing = pair_up([target.field.name for target in table], list(column_types))
    fields = [
        Field(0, name, to_type(given), required=False)
        for (name, given), index in zip(column_types.items(), existing, strict=True)
        if index is None
    ]
    return targets_of(Schema(renumber(fields, count(1)))) if fields else []


def _files(
    files: list[InputFile], known: list[Target], options: ReadOptions, gaps: Gaps | None
) -> Any:
    return open_parts([part_of(file, options, known) for file in files], known, options, gaps)


def _open_file(
    stream: Any, known: list[Target], options: ReadOptions, gaps: Gaps | None
) -> pa.RecordBatchReader:
    """Copied to disk first, because a pipe can be read only once."""
    handle, path = tempfile.mkstemp(prefix="floeberg-")
    name = getattr(stream, "name", None)
    file = InputFile(name if isinstance(name, str) else "the input", 0, path=path)
    weakref.finalize(file, os.unlink, path)
    if isinstance(stream, io.TextIOBase):
        options = {**options, "encoding": "utf-8"}
        with open(handle, "w", encoding="utf-8", newline="") as text:
            shutil.copyfileobj(stream, text)
    else:
        with open(handle, "wb") as binary:
            shutil.copyfileobj(stream, binary)
    file.size = os.path.getsize(path)
    return _files([file], known, options, gaps)


def _frames(
    first: pa.RecordBatchReader,
    rest: Iterable[Any],
    known: list[Target],
    options: ReadOptions,
    gaps: Gaps | None,
) -> pa.RecordBatchReader:
    """The first frame says which columns there are: the rest can be seen only once."""
    fields = [pa.field(field.name, field.type) for field in infer_schema(first.schema, 3)]
    targets = overlay(fields, known)
    schema = pa.schema([target.field for target in targets])
    caster = Caster(options.get("truncate_nanoseconds", False), gaps=gaps)
    repeated = default_bytes(targets)

    def batches() -> Iterator[pa.RecordBatch]:
        rows = 0
        for number, frame in enumerate(chain([first], rest), start=1):
            reader = frame_reader(frame, list(schema))
            if reader is None:
                raise _unusable(f"a {type(frame).__name__} among frames")
            names = reader.schema.names
            for name, index in zip(names, pair_up(schema.names, names), strict=True):
                if index is None:
                    raise SchemaError(f"frame {number} has a column {name!r} that the first lacks")
            for piece in chain.from_iterable(pieces(batch, repeated) for batch in reader):
                try:
                    columns = caster.batch(piece, targets, rows)
                except SchemaError as error:
                    if known or number == 1:
                        raise
                    hint = "the first frame set the types; name others in column_types={...}"
                    raise SchemaError(f"{error}; {hint}") from None
                yield pa.RecordBatch.from_arrays(columns, schema=schema)
                rows += len(piece)

    return pa.RecordBatchReader.from_batches(schema, batches())


class _Dicts(Part):
    """Rows from a generator are spooled to disk, so that a late key or type can still count."""

    def __init__(self, rows: Iterable[Any], options: ReadOptions) -> None:
        super().__init__(InputFile("the list of dicts", 0), options)
        self._rows = rows
        self._spooled = 0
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
        return (batch_of(chunk, wanted, Conversion(marks_gaps=self.marks_gaps)) for chunk in chunks)


def _chunks(rows: Iterable[Any]) -> Iterator[list[dict[Any, Any]]]:
    remaining = iter(rows)
    # Each is copied, because a generator may hand out one dict again and again.
    while chunk := [_row(row) for row in islice(remaining, _ROWS)]:
        yield chunk


def _row(row: Any) -> dict[Any, Any]:
    if not isinstance(row, Mapping):
        raise _unusable(f"a {type(row).__name__} among dicts")
    return dict(row)
