"""Several files, or one, as a single stream with one schema."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import accumulate

import pyarrow as pa

from floeberg.errors import InvalidArgumentError, SchemaError
from floeberg.ingest.binary_files import AvroPart, ParquetPart
from floeberg.ingest.cast import Caster
from floeberg.ingest.conforming import pieces
from floeberg.ingest.conventions import Ambiguous, Conventions
from floeberg.ingest.csv_file import CsvPart
from floeberg.ingest.folders import folder_types
from floeberg.ingest.json_file import JsonPart
from floeberg.ingest.options import ReadOptions
from floeberg.ingest.part import Part
from floeberg.ingest.paths import InputFile
from floeberg.ingest.progress import report
from floeberg.ingest.storable import folded, refuse_duplicates
from floeberg.ingest.survey import Survey
from floeberg.ingest.target import Target, overlay, pair_up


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
    parts: Sequence[Part], known: Sequence[Target], options: ReadOptions
) -> pa.RecordBatchReader:
    """Columns among `known` come in its types. The others take a first pass over the rows."""
    conventions = Conventions(parts, options)
    targets = overlay(_columns(parts, known, conventions), known)
    if not targets:
        others = " and the other files hold" if len(parts) > 1 else " holds"
        raise InvalidArgumentError(f"{parts[0].file.name}{others} no columns and no rows")
    schema = pa.schema([target.field for target in targets])
    truncate = options.get("truncate_nanoseconds", False)

    def batches() -> Iterator[pa.RecordBatch]:
        for part in _reporting(parts, "Loading"):
            spelling = partial(conventions.spelling, part)
            caster = Caster(truncate, spelling) if part.typed_by_hand else Caster(truncate)
            constants, rows = None, 0
            for batch in part.batches(list(schema)):
                for piece in pieces(batch):
                    try:
                        if constants is None:
                            constants = _folder_values(part, targets, Caster(truncate, spelling))
                        columns = caster.batch(_with(piece, constants), targets, rows)
                    except Ambiguous:
                        raise
                    except SchemaError as error:
                        raise SchemaError(f"{part.file.name}: {error}") from None
                    yield pa.RecordBatch.from_arrays(columns, schema=schema)
                    rows += len(piece)

    return pa.RecordBatchReader.from_batches(schema, batches())


def _columns(
    parts: Sequence[Part], known: Sequence[Target], conventions: Conventions
) -> list[pa.Field]:
    survey = Survey(conventions, known)
    names = [target.field.name for target in known]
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
        for batch in part.batches([target.field for target in known]):
            survey.observe(part, batch, rows)
            rows += len(batch)
    fields = survey.fields()
    in_files = {folded(field.name) for field in fields}
    folders = folder_types(part.file.folders for part in parts)
    return fields + [field for field in folders if folded(field.name) not in in_files]


def _reporting(parts: Sequence[Part], stage: str) -> Iterable[Part]:
    starts = list(accumulate((part.file.size for part in parts), initial=0))
    for part, start in zip(parts, starts, strict=False):
        part.file.on_read = partial(_report, stage, start, starts[-1])
        yield part


def _report(stage: str, start: int, total: int, position: int) -> None:
    report(stage, start + position, total)


def _folder_values(part: Part, targets: Sequence[Target], caster: Caster) -> dict[str, pa.Array]:
    """One element for each column that the file's folders give."""
    folders = part.file.folders
    matched = pair_up([target.field.name for target in targets], list(folders))
    return {
        name: caster.column(pa.array([value], pa.string()), targets[index])
        for (name, value), index in zip(folders.items(), matched, strict=True)
        if index is not None
    }


def _with(batch: pa.RecordBatch, constants: dict[str, pa.Array]) -> pa.RecordBatch:
    """A column in the file itself outranks its folder."""
    present = {folded(name) for name in batch.schema.names} if constants else set()
    for name, value in constants.items():
        if folded(name) not in present:
            batch = batch.append_column(name, pa.repeat(value[0], len(batch)))
    return batch
