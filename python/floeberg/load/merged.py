"""Several files, or one, as a single stream with one schema."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import accumulate

import pyarrow as pa

from floeberg.convert.cast import Caster
from floeberg.convert.conforming import pieces
from floeberg.convert.folders import as_folder_column, folder_types
from floeberg.convert.gaps import Gaps
from floeberg.convert.storable import folded, refuse_duplicates
from floeberg.convert.target import Target, default_bytes, overlay, pair_up
from floeberg.errors import InvalidArgumentError, SchemaError
from floeberg.load.binary_files import AvroPart, ParquetPart
from floeberg.load.conventions import Ambiguous, Conventions
from floeberg.load.csv_file import CsvPart
from floeberg.load.json_file import JsonPart
from floeberg.load.options import ReadOptions
from floeberg.load.part import Part
from floeberg.load.paths import InputFile
from floeberg.load.survey import Survey
from floeberg.progress import report

_KEPT_BYTES = 256 << 20


def part_of(file: InputFile, options: ReadOptions, known: Sequence[Target]) -> Part:
    match options.get("file_format") or file.format():
        case "parquet":
            return ParquetPart(file, options)
        case "avro":
            return AvroPart(file, options)
        case "json":
            return JsonPart(file, options)
    return CsvPart(file, options, {folded(target.field.name) for target in known})


def open_parts(
    parts: Sequence[Part], known: Sequence[Target], options: ReadOptions, gaps: Gaps | None
) -> pa.RecordBatchReader:
    """Columns among `known` come in its types. The others take a first pass over the rows."""
    conventions = Conventions(parts, options, [target.field for target in known])
    kept: dict[Part, list[pa.RecordBatch]] = {}
    fields = _columns(parts, known, conventions, kept)
    in_files = {folded(field.name) for field in fields}
    folders = folder_types(pair for part in parts for pair in part.file.folders.items())
    targets = overlay(fields + [f for f in folders if folded(f.name) not in in_files], known)
    if not fields and known and all(part.has_no_rows for part in parts):
        return pa.RecordBatchReader.from_batches(pa.schema(t.field for t in known), [])
    if not targets:
        others = " and the other files hold" if len(parts) > 1 else " holds"
        raise InvalidArgumentError(f"{parts[0].file.name}{others} no columns and no rows")
    schema = pa.schema(
        target.field if place < len(fields) else as_folder_column(target.field)
        for place, target in enumerate(targets)
    )
    truncate = options.get("truncate_nanoseconds", False)
    repeated = default_bytes(targets)

    def batches() -> Iterator[pa.RecordBatch]:
        for part in _reporting(parts, "Loading"):
            spelling = partial(conventions.spelling, part)
            cast = partial(Caster, truncate, gaps=gaps)
            caster = cast(spelling) if part.typed_by_hand else cast()
            # Without defaults, only an upsert treats a missing key otherwise than a null.
            part.marks_gaps = gaps is not None or repeated > 0
            rows = 0
            for batch in _again(part, kept.pop(part, None), schema):
                for piece in pieces(batch, repeated):
                    try:
                        whole = _with_folders(piece, part, targets, Caster(truncate, spelling))
                        columns = caster.batch(whole, targets, rows)
                    except Ambiguous:
                        raise
                    except SchemaError as error:
                        raise SchemaError(f"{part.file.name}: {error}") from None
                    yield pa.RecordBatch.from_arrays(columns, schema=schema)
                    rows += len(piece)

    return pa.RecordBatchReader.from_batches(schema, batches())


def _columns(
    parts: Sequence[Part],
    known: Sequence[Target],
    conventions: Conventions,
    kept: dict[Part, list[pa.RecordBatch]],
) -> list[pa.Field]:
    """Fills `kept` with the rows of CSV files, while they are few, to spare parsing them again."""
    survey = Survey(conventions, known)
    names, room = [target.field.name for target in known], _KEPT_BYTES
    for part in _reporting(parts, "Finding types"):
        declared = part.declared()
        if declared is not None:
            refuse_duplicates(declared.names, part.file.name)
            if not part.only_strings:
                survey.declare(declared)
                continue
            if None not in pair_up(names, declared.names):
                survey.declare(pa.schema((name, pa.null()) for name in declared.names))
                continue
        rows = 0
        if part.only_strings:
            kept[part] = []
        for batch in part.batches([target.field for target in known]):
            survey.observe(part, batch, rows)
            rows += len(batch)
            if part in kept:
                room -= batch.get_total_buffer_size()
                kept[part].append(batch)
                if room < 0:
                    del kept[part]
    return survey.fields()


def _again(
    part: Part, kept: list[pa.RecordBatch] | None, schema: pa.Schema
) -> Iterator[pa.RecordBatch]:
    if kept is None:
        yield from part.batches(list(schema))
        return
    for done, batch in enumerate(kept, start=1):
        part.file.on_read(part.file.size * done // len(kept))
        yield batch


def _reporting(parts: Sequence[Part], stage: str) -> Iterable[Part]:
    starts = list(accumulate((part.file.size for part in parts), initial=0))
    for part, start in zip(parts, starts, strict=False):
        part.file.on_read = partial(_report, stage, start, starts[-1])
        yield part


def _report(stage: str, start: int, total: int, position: int) -> None:
    report(stage, start + position, total)


def _with_folders(
    batch: pa.RecordBatch, part: Part, targets: Sequence[Target], caster: Caster
) -> pa.RecordBatch:
    """With the columns that the file's folders give. One in the file itself outranks its folder."""
    folders = part.file.folders
    if not folders:
        return batch
    matched = pair_up([target.field.name for target in targets], list(folders))
    own = pair_up(batch.schema.names, list(folders))
    for (name, text), place, present in zip(folders.items(), matched, own, strict=True):
        if place is None:
            continue
        value = partial(caster.column, target=targets[place])
        named = pa.array([text], pa.string())
        if present is None:
            batch = batch.append_column(name, pa.repeat(value(named)[0], len(batch)))
            continue
        with suppress(SchemaError):  # such as `date=2024-03` above a column of dates
            if text and value(named) != value(batch.column(present)[:1]):
                part.warn(f"{part.file.name}: kept its column {name!r}, not its folder's value")
    return batch
