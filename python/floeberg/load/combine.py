"""Combines the files of an input into one stream with one schema."""

import logging
import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import islice

import pyarrow as pa

from floeberg.convert.cast import Caster
from floeberg.convert.folders import as_folder_column, folder_types
from floeberg.convert.names import fold_name, match_names, refuse_duplicates
from floeberg.convert.omitted import OmittedValues
from floeberg.convert.target import Target, default_bytes, find_targets, targets_for
from floeberg.errors import InvalidArgumentError, SchemaError, hide_url_secrets
from floeberg.load.inference import Examined, SchemaInference
from floeberg.load.notation import AmbiguousError, ColumnNotation, Notations
from floeberg.load.reader import FileReader
from floeberg.progress import report

_log = logging.getLogger(__name__)

_CACHE_BYTES = 256 << 20
"""Up to this size, the CSV batches of the first pass are kept, to spare parsing them again."""
_Cache = dict[FileReader, list[Examined]]
_Rows = Callable[[FileReader, list[Target]], Iterable[pa.RecordBatch]]
"""Gives the batches of a file, in any types that can be cast to the targets."""


class TypeGuess:
    """Allows an input's types to be guessed from its first block, so that it is read only once.

    All later values are still examined, and the stream raises `SchemaError` if they lead to other
    types. The caller must be able to undo all that it has done with the stream.

    Attributes:
        start_again: While the guess is unconfirmed, this opens the input without guessing. Call it
            after any error that may be due to the types.
    """

    start_again: Callable[[], pa.RecordBatchReader] | None = None


def combine(
    readers: Sequence[FileReader],
    known: Sequence[Target],
    omitted: OmittedValues | None,
    guess: TypeGuess | None = None,
) -> pa.RecordBatchReader:
    """Return the rows of all readers, with the columns of their Hive-style folders.

    The `known` columns come in their given types. Unless they are guessed, finding those of the
    others may take a first pass over the rows, which happens before this returns.
    """
    can_guess = not known and omitted is None and all(reader.only_strings for reader in readers)
    if guess and can_guess and (guessed := _GuessingPass(readers, guess).stream()) is not None:
        return guessed
    notations = Notations(readers)
    fields, cache = _infer_fields(readers, known, notations)

    def rows(reader: FileReader, targets: list[Target]) -> Iterable[pa.RecordBatch]:
        if reader in cache:
            return (examined.closest_to(targets) for examined in _replay(reader, cache))
        return _parsed_again(reader, targets)

    return _stream(readers, fields, known, omitted, notations, rows)


def _parsed_again(reader: FileReader, targets: list[Target]) -> Iterable[pa.RecordBatch]:
    return reader.batches([target.field for target in targets])


class _GuessingPass:
    """A first pass whose batches are cast as they come, to the types of the first of them."""

    def __init__(self, readers: Sequence[FileReader], guess: TypeGuess) -> None:
        self._readers, self._guess = readers, guess
        self._notations = Notations(readers)
        self._inference = SchemaInference(self._notations, [])
        self._unexamined = {reader: self._inference.examine(reader) for reader in readers}
        self._examined_bytes = 0

    def stream(self) -> pa.RecordBatchReader | None:
        """Return the rows, or None if the first batch does not settle their types."""
        head = [*islice(self._unexamined[next(_with_progress(self._readers, "Loading"))], 1)]
        try:
            fields = self._inference.fields()
        except SchemaError:  # Later values may settle what is ambiguous.
            return None
        # Comparing a column with its folder's value in the wrong type could give a false warning.
        in_folders = {fold_name(name) for reader in self._readers for name in reader.file.folders}
        if not fields or any(fold_name(field.name) in in_folders for field in fields):
            return None

        def rows(reader: FileReader, targets: list[Target]) -> Iterator[pa.RecordBatch]:
            while (examined := head.pop() if head else self._next(reader)) is not None:
                self._examined_bytes += examined.size()
                if self._inference.fields() != fields:
                    raise SchemaError("a value contradicts the types that the first rows have")
                yield examined.closest_to(targets)

        self._guess.start_again = self._start_again
        return _stream(self._readers, fields, [], None, self._notations, rows)

    def _next(self, reader: FileReader) -> Examined | None:
        # An error of reading is not due to the guess, and neither is one after the last row.
        self._guess.start_again = None
        examined = next(self._unexamined[reader], None)
        if examined is not None or reader is not self._readers[-1]:
            self._guess.start_again = self._start_again
        return examined

    def _start_again(self) -> pa.RecordBatchReader:
        self._guess.start_again = None
        if self._examined_bytes <= _CACHE_BYTES:
            # A new first pass keeps its batches, which spares parsing the rest twice.
            self._unexamined.clear()
            return combine(self._readers, [], None)
        for reader in _with_progress(self._readers, "Finding types"):
            deque(self._unexamined[reader], maxlen=0)
        fields = self._inference.fields()
        return _stream(self._readers, fields, [], None, self._notations, _parsed_again)


def _stream(
    readers: Sequence[FileReader],
    fields: list[pa.Field],
    known: Sequence[Target],
    omitted: OmittedValues | None,
    notations: Notations,
    rows: _Rows,
) -> pa.RecordBatchReader:
    """Cast the rows of each reader to `fields`, and add the columns of its folders."""
    if not fields and known and all(r.is_empty_array or r.file.may_be_blank for r in readers):
        return pa.RecordBatchReader.from_batches(pa.schema(t.field for t in known), [])
    in_files = {fold_name(field.name) for field in fields}
    folders = folder_types(pair for reader in readers for pair in reader.file.folders.items())
    targets = targets_for(fields + [f for f in folders if fold_name(f.name) not in in_files], known)
    if not targets:
        others = " and the other files hold" if len(readers) > 1 else " holds"
        raise InvalidArgumentError(f"{readers[0].file.name}{others} no columns and no rows")
    targets[len(fields) :] = [
        replace(target, field=as_folder_column(target.field)) for target in targets[len(fields) :]
    ]
    schema = pa.schema(target.field for target in targets)
    # A missing key differs from a null only in an upsert, or where a column has a default.
    marks_omitted = omitted is not None or default_bytes(targets) > 0

    def batches() -> Iterator[pa.RecordBatch]:
        for reader in _with_progress(readers, "Loading"):
            reader.marks_omitted = marks_omitted
            truncate = reader.options.get("truncate_nanoseconds", False)
            notation = partial(ColumnNotation, notations, reader)
            caster = Caster(targets, truncate, notation if reader.is_text else None, omitted)
            folder_caster = Caster([], truncate, notation)
            for batch in rows(reader, targets):
                try:
                    yield from caster.cast(_with_folders(batch, reader, targets, folder_caster))
                except AmbiguousError:
                    raise  # It names the file already.
                except SchemaError as error:
                    raise SchemaError(
                        f"{reader.file.name}: {error}",
                        file=reader.file.location,
                        column=error.column,
                    ) from None
            _log_read(reader, caster.rows)

    return pa.RecordBatchReader.from_batches(schema, batches())


def _infer_fields(
    readers: Sequence[FileReader], known: Sequence[Target], notations: Notations
) -> tuple[list[pa.Field], _Cache]:
    inference, room = SchemaInference(notations, known), _CACHE_BYTES
    cache: _Cache = {}
    by_naming: dict[bool, str] = {}
    for reader in _with_progress(readers, "Finding types"):
        if (declared := reader.declared_schema()) is not None:
            if reader.format == "orc" and declared.names:
                by_naming[declared.names[0] == "_col0"] = reader.file.name
            if len(by_naming) > 1:
                raise SchemaError(
                    f"Hive named the columns of {by_naming[True]} _col0, _col1 and so on, while "
                    f"{by_naming[False]} has real names; load the two kinds of file apart"
                )
            refuse_duplicates(declared.names, reader.file.name)
            if not reader.only_strings or all(find_targets(known, declared.names)):
                inference.add_schema(declared)
                continue
        if reader.only_strings:
            cache[reader] = []
        for examined in inference.examine(reader):
            if reader in cache:
                cache[reader].append(examined)
                if (room := room - examined.size()) < 0:
                    del cache[reader]
    return inference.fields(), cache


def _replay(reader: FileReader, cache: _Cache) -> Iterator[Examined]:
    batches = cache.pop(reader)
    for done, batch in enumerate(batches, start=1):
        reader.file.on_read(reader.file.size * done // len(batches))
        yield batch


def _with_progress(readers: Sequence[FileReader], stage: str) -> Iterator[FileReader]:
    """Yield each reader, set up to report its progress as a share of all files."""
    start, total = 0, sum(reader.file.size for reader in readers)
    for reader in readers:
        reader.file.on_read = partial(lambda start, at: report(stage, start + at, total), start)
        yield reader
        start += reader.file.size


def _with_folders(
    batch: pa.RecordBatch, reader: FileReader, targets: Sequence[Target], caster: Caster
) -> pa.RecordBatch:
    """Add the columns that the file's folders stand for, unless the file has them itself."""
    if not (folders := reader.file.folders):
        return batch
    matched = find_targets(targets, list(folders)), match_names(batch.schema.names, list(folders))
    for (name, text), target, own in zip(folders.items(), *matched, strict=True):
        value = pa.array([text], pa.string())
        if target and own is None:
            batch = batch.append_column(
                name, pa.repeat(caster.column(value, target)[0], len(batch))
            )
        elif target and text:
            with suppress(SchemaError):  # `date=2024-03` may stand above a column of dates.
                if caster.column(value, target) != caster.column(batch.column(own)[:1], target):
                    reader.warn(
                        f"{reader.file.name}: kept its column {name!r}, not its folder's value"
                    )
    return batch


def _log_read(reader: FileReader, rows: int) -> None:
    if reader.format and _log.isEnabledFor(logging.DEBUG):
        # A folder such as `customer=ann` holds a value of the rows.
        name = re.sub(r"=[^/\\]*(?=[/\\])", "=...", hide_url_secrets(reader.file.name))
        details = reader.format, reader.encoding or None, reader.delimiter or None, reader.file.size
        _log.debug(
            "read %r: format=%s encoding=%s delimiter=%r bytes=%d rows=%d", name, *details, rows
        )
