"""Writes a command's result to standard output or a file, in the format that was chosen."""

import io
import os
import shutil
import stat
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import IO, Any

import pyarrow as pa
import pyarrow.compute as pc
from rich.console import Console

from floeberg.cli import grid
from floeberg.cli.messages import PipeClosed, counted, note, progress, visible, visible_json
from floeberg.cli.options import Format
from floeberg.cli.values import encode_json, json_values, text_values
from floeberg.errors import InvalidArgumentError, StorageError, UnsupportedError

_BY_SUFFIX = {f".{kind.value}": kind for kind in Format} | {
    ".ndjson": Format.jsonl,
    ".txt": Format.table,
}
_ROWS_AT_ONCE = 16_384
_UNLIMITED_WIDTH = 100_000


class Output:
    """The destination of a command's result, as set by `--format` and `--output`."""

    def __init__(self, chosen: Format | None, path: str | None) -> None:
        self._path = None if path == "-" else path
        suffix = os.path.splitext(self._path or "")[1].lower()
        self._chosen = chosen or _BY_SUFFIX.get(suffix)
        if suffix and not self._chosen:
            raise InvalidArgumentError(
                f"cannot write a {suffix} file: end its name in one of {', '.join(_BY_SUFFIX)}, "
                "or pass --format"
            )
        # A command must not make its change, and then fail for want of a place for its result.
        if self._path and not _is_writable(os.path.expanduser(self._path)):
            raise StorageError(f"cannot write {self._path}: its folder is missing or read-only")
        self._to_terminal = self._path is None and sys.stdout.isatty()
        if self._to_terminal:
            self._refuse_parquet()

    @property
    def is_screen(self) -> bool:
        """Whether the rows will be drawn on a terminal, where only the first few are useful."""
        return self._to_terminal and self._chosen in (None, Format.table)

    @property
    def is_standard_output(self) -> bool:
        return self._path is None

    @property
    def is_table(self) -> bool:
        return self.is_screen or self._chosen is Format.table

    @property
    def is_drawn(self) -> bool:
        """Whether a `report` will be laid out for people, rather than written as data."""
        return self._chosen in (None, Format.table)

    @property
    def is_self_describing(self) -> bool:
        """Whether each row names its columns, so that results can simply follow one another."""
        return self._chosen is Format.jsonl

    def check_can_follow(self) -> None:
        """Refuse a destination that is of no use until all rows are written."""
        if self._path is not None or self._chosen in (Format.json, Format.parquet):
            raise InvalidArgumentError(
                "--follow never ends, so it prints a table, csv or jsonl to standard output"
            )

    def rows(self, rows: pa.Table | pa.RecordBatchReader) -> None:
        """Write rows. The default format is a table on a terminal, and CSV anywhere else."""
        reader = rows.to_reader() if isinstance(rows, pa.Table) else rows
        batches: Iterable[pa.RecordBatch] = (
            batch.slice(start, _ROWS_AT_ONCE)
            for batch in reader
            for start in range(0, len(batch), _ROWS_AT_ONCE)
        )
        if self.is_table:
            with self._console() as console:
                grid.draw(console, reader.schema, batches)
            return
        with self._open() as file, _counting(batches, file) as batches:
            _WRITERS[self._chosen or Format.csv](
                self._escaped_for_terminal(file), reader.schema, batches
            )

    def preview(self, rows: pa.RecordBatchReader, most: int, flags: str) -> None:
        """Draw up to `most` rows, then say how many there are or which `flags` give the rest."""
        batches: list[pa.RecordBatch] = []
        with progress(after=0.5):
            while sum(map(len, batches)) <= most and (batch := next(rows, None)) is not None:
                batches.append(batch)
        head = pa.Table.from_batches(batches, rows.schema)
        self.rows(head.slice(0, most))
        more = f"The first {most} rows. For more, pass {flags}."
        note(more if len(head) > most else counted(len(head), "row"))

    def text(self, text: str) -> None:
        with self._console() as console:
            console.print(*map(grid.plain, text.splitlines()), sep="\n", soft_wrap=True)

    def report(
        self,
        facts: Mapping[str, Any],
        draw: Callable[[Console], None],
        rows: Callable[[], pa.Table] | None = None,
    ) -> None:
        """Write a result that is not rows: `draw` it, or write `facts` (JSON) or `rows` (CSV)."""
        if self.is_drawn:
            with self._console() as console:
                draw(console)
        elif self._chosen in (Format.json, Format.jsonl):
            with self._open() as file:
                self._escaped_for_terminal(file).write(encode_json(facts) + b"\n")
        else:
            self.rows(rows() if rows else pa.Table.from_pylist([facts]))

    def summary(
        self, facts: Mapping[str, Any], text: str, rows: Callable[[], pa.Table] | None = None
    ) -> None:
        """Write a report whose form for people is `text`."""
        if self.is_drawn:
            self.text(text)
        else:
            self.report(facts, lambda _: None, rows)

    def done(self, facts: Mapping[str, Any], sentence: str) -> None:
        """Write the result of a change, whose form for people is one sentence."""
        self.report(facts, lambda console: console.print(grid.plain(sentence), soft_wrap=True))

    def _refuse_parquet(self) -> None:
        if self._chosen is Format.parquet:
            raise InvalidArgumentError("Parquet is not for a terminal; pass --output FILE")

    def _escaped_for_terminal(self, file: IO[bytes]) -> IO[bytes]:
        """Escape control characters if `file` is a terminal, which would obey them."""
        if not file.isatty():
            return file
        self._refuse_parquet()
        is_json = self._chosen in (Format.json, Format.jsonl)
        return _Escaping(file, visible_json if is_json else visible)

    @contextmanager
    def _console(self) -> Iterator[Console]:
        if self._to_terminal:
            yield Console(markup=False, highlight=False, emoji=False)
            return
        with self._open() as file:
            yield Console(
                file=_Text(file), width=_UNLIMITED_WIDTH, markup=False, highlight=False, emoji=False
            )

    @contextmanager
    def _open(self) -> Iterator[IO[bytes]]:
        """Open the destination. A file is replaced only once all of the result is written."""
        if self._path is None:
            yield sys.stdout.buffer
            return
        path = os.path.expanduser(self._path)
        if os.path.exists(path) and not os.path.isfile(path):
            with open(path, "wb") as device:
                yield device
            return
        path = os.path.realpath(path)
        partial = f"{path}.{os.getpid()}.partial"
        try:
            with open(partial, "wb") as file:
                with suppress(OSError):  # The file is new, or the disk has no file modes.
                    shutil.copymode(path, partial)
                yield file
            os.replace(partial, path)
        except OSError as error:
            raise StorageError(f"cannot write {self._path}: {error.strerror}") from error
        finally:
            with suppress(OSError):
                os.unlink(partial)


def _is_writable(path: str) -> bool:
    is_device = os.path.exists(path) and not os.path.isfile(path)
    return is_device or os.access(os.path.dirname(os.path.realpath(path)), os.W_OK)


@contextmanager
def _counting(
    batches: Iterable[pa.RecordBatch], file: IO[bytes]
) -> Iterator[Iterable[pa.RecordBatch]]:
    """Show how many rows are written. A pipe is exempt: its reader may use the same terminal."""
    if not (sys.stderr.isatty() and stat.S_ISREG(os.fstat(file.fileno()).st_mode)):
        yield batches
        return

    def counted_off(show: Callable[[str, int, int], None]) -> Iterator[pa.RecordBatch]:
        rows = 0
        for batch in batches:
            yield batch
            rows += len(batch)
            show(f"Wrote {counted(rows, 'row')}", 0, 0)

    with progress() as show:
        yield counted_off(show)


class _Text(io.StringIO):
    """A text stream for Rich that writes to a binary file as UTF-8."""

    def __init__(self, file: IO[bytes]) -> None:
        super().__init__()
        self._file = file

    def write(self, text: str) -> int:
        try:
            self._file.write(text.encode(errors="backslashreplace"))
        except BrokenPipeError:
            raise PipeClosed from None
        return len(text)


class _Escaping(io.BytesIO):
    """A binary stream that writes lines of text to a file with control characters escaped."""

    def __init__(self, file: IO[bytes], escape: Callable[[str], str]) -> None:
        super().__init__()
        self._file, self._escape = file, escape

    def write(self, data: Any) -> int:
        lines = bytes(data).decode(errors="backslashreplace").split("\n")
        self._file.write("\n".join(map(self._escape, lines)).encode())
        return len(data)


def _csv(file: IO[bytes], schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> None:
    """Write CSV, in which null is an empty field and the empty string is a pair of quotes."""
    file.write(",".join(_quoted(pa.array(schema.names, pa.string())).to_pylist()).encode() + b"\n")
    for batch in batches:
        cells = [_quoted(text_values(column)).fill_null("") for column in batch.columns]
        lines = pc.binary_join_element_wise(*cells, ",")
        whole = pc.binary_join(pa.ListArray.from_arrays([0, len(lines)], lines), "\n")
        file.write(whole[0].as_buffer())
        file.write(b"\n")


def _quoted(text: pa.Array) -> pa.Array:
    needed = pc.match_substring_regex(text, r'^$|[",\r\n]')
    if not needed.true_count:
        return text
    quoted = pc.binary_join_element_wise('"', pc.replace_substring(text, '"', '""'), '"', "")
    return pc.if_else(needed, quoted, text)


def _objects(batch: pa.RecordBatch) -> list[bytes]:
    return [encode_json(row) for row in json_values(batch.to_struct_array())]


def _json(file: IO[bytes], schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> None:
    started = False
    for batch in batches:
        file.write((b",\n" if started else b"[\n") + b",\n".join(_objects(batch)))
        started = True
    file.write(b"\n]\n" if started else b"[]\n")


def _jsonl(file: IO[bytes], schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> None:
    for batch in batches:
        file.write(b"\n".join(_objects(batch)) + b"\n")


def _parquet(file: IO[bytes], schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> None:
    from pyarrow.parquet import ParquetWriter

    try:
        writer = ParquetWriter(file, schema, compression="zstd")
    except pa.ArrowNotImplementedError as error:
        raise UnsupportedError(f"Parquet cannot hold this result: {error}") from None
    with writer:
        group: list[pa.RecordBatch] = []
        size = 0
        for batch in batches:
            group.append(batch)
            size += batch.nbytes
            if size >= 128 << 20:
                writer.write_table(pa.Table.from_batches(group))
                group, size = [], 0
        if group:
            writer.write_table(pa.Table.from_batches(group))


_WRITERS = {Format.csv: _csv, Format.json: _json, Format.jsonl: _jsonl, Format.parquet: _parquet}
