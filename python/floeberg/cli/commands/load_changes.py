"""The part of the command `load` that applies changes by key."""

from __future__ import annotations

import io
import json
import re
import signal
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, replace
from itertools import chain
from typing import TYPE_CHECKING, Any

from floeberg.cli import messages
from floeberg.cli.commands.load_reports import file_counts, nothing_new
from floeberg.commit import WriteSettings
from floeberg.commit.checkpoints import is_reached
from floeberg.convert.python_values import JsonNumber
from floeberg.errors import InvalidArgumentError, SchemaError
from floeberg.operations.apply_changes import ApplyChanges
from floeberg.operations.change_batch import ChangeBatch, ChangeForm
from floeberg.operations.merge.change import MergeResult
from floeberg.operations.new_columns import to_schema
from floeberg.operations.new_only import NewFiles, step_for
from floeberg.spec.create import requested_format_version
from floeberg.storage import open_storage

if TYPE_CHECKING:
    from floeberg import Catalog, Table
    from floeberg.cli.output import Output
    from floeberg.stream.stream import Stream

_CHUNK_BYTES = 1 << 20


@dataclass(frozen=True)
class ChangeLoad:
    """One run of `load --changes`. `layout` has the arguments for creating the table."""

    catalog: Catalog
    name: str
    form: ChangeForm
    branch: str
    layout: Mapping[str, Any]

    def apply(
        self, data: object, checkpoint: Mapping[str, str], key: str | None, out: Output
    ) -> None:
        """Apply all of the input in one commit. `key` is its idempotency key."""
        numbers = {source: _integer(text) for source, text in checkpoint.items()}
        table, batch = self._read(data)
        is_skipped = (
            is_reached(numbers, table.checkpoints(branch=self.branch)) if numbers else False
        )
        result = table.apply_changes(
            batch, **self._arguments(), checkpoint=numbers, idempotency_key=key
        )
        sentence = f"Skipped the changes, because {self.name} has reached their checkpoint."
        self._report(table, result, {}, sentence if is_skipped else None, out)

    def apply_new(self, files: NewFiles, key: str | None, out: Output) -> None:
        """Apply the files that the table has not loaded, in the order of their names."""
        form = replace(self.form, finds_op=True)
        settings = WriteSettings.checked({}, self.branch, key)
        table = self._existing() or self._read(files.find(open_storage(self.catalog.properties)))[0]
        step = step_for(files, settings, lambda df, to: ApplyChanges(df, form, to).stage)
        result = table._change_rows(step) or MergeResult()
        counts = file_counts(files, table)
        sentence = None if counts["input_files"] else nothing_new(self.name)
        self._report(table, result, counts, sentence, out)

    def _report(
        self,
        table: Table,
        result: MergeResult,
        more: Mapping[str, int],
        sentence: str | None,
        out: Output,
    ) -> None:
        counts, checkpoints = asdict(result), table.checkpoints(branch=self.branch)
        done = [f"{what.removeprefix('rows_')} {count:,}" for what, count in counts.items()]
        out.done(
            {"table": self.name, **counts, **more, "checkpoints": checkpoints},
            sentence or f"Applied the changes to {self.name}: {', '.join(done)}.",
        )

    def follow(
        self, source: object, commit_every: float, retain_last: int | None, out: Output
    ) -> None:
        """Apply JSON Lines as they arrive. However that ends, the lines so far are committed."""
        if not isinstance(source, io.BufferedIOBase):
            raise InvalidArgumentError("--commit-every reads from a pipe: give - as the file")
        chunks, count = _objects(source), 0
        if (first := next(chunks, None)) is not None:
            table = self._existing() or self._read([*first.values()])[0]
            # If the first line has an op, a line without one must not be taken for a put.
            head, stored = next(iter(first.values())), map(str.lower, table.schema().column_names)
            has_op = isinstance(head, dict) and "op" in {*map(str.lower, head)} - {*stored}
            job = (
                replace(self, form=replace(self.form, op=self.form.op or "op")) if has_op else self
            )
            signal.signal(signal.SIGTERM, signal.default_int_handler)
            pace: dict[str, Any] = {"commit_every": commit_every, "retain_last": retain_last}
            with table.stream(**self._arguments(), **pace) as stream:
                for chunk in chain([first], chunks):
                    job._write(stream, table, chunk)
                    count += len(chunk)
        sentence = f"Applied {messages.counted(count, 'change')} to {self.name}."
        out.done({"table": self.name, "changes": count}, sentence)

    def _write(self, stream: Stream, table: Table, lines: Mapping[int, Any]) -> None:
        """Write lines, given by their numbers. If one is refused, those before it are written."""
        try:
            stream.write(self._read([*lines.values()], table)[1])
        except (InvalidArgumentError, SchemaError) as error:
            stream.flush()  # This raises if the fault is an earlier commit's.
            numbers = [*lines]
            if len(numbers) == 1:
                cause = re.sub(r"\b(row|event) 1\b", r"its \1", str(error))
                raise InvalidArgumentError(f"line {numbers[0]} of the input: {cause}") from None
            for half in numbers[: len(numbers) // 2], numbers[len(numbers) // 2 :]:
                self._write(stream, table, {number: lines[number] for number in half})

    def _existing(self) -> Table | None:
        if not self.catalog.table_exists(self.name):
            return None
        if any(self.layout.values()):
            # A write of no rows raises if the table has another layout.
            self.catalog.write(self.name, [], **self.layout)
        return self.catalog.load_table(self.name)

    def _arguments(self) -> dict[str, Any]:
        form = self.form
        named = {"key": form.key, "order_by": form.order_by, "evolve": form.evolve}
        return {**named, "branch": self.branch, **form.options}

    def _read(self, data: object, table: Table | None = None) -> tuple[Table, ChangeBatch]:
        """Read the changes. If the table is missing, create it once they are known to be valid."""
        table, form = table or self._existing(), replace(self.form, finds_op=True)
        storage = table._state.input_storage if table else open_storage(self.catalog.properties)
        batch = ChangeBatch.read(data, table.schema() if table else None, form, storage)
        if table is not None:
            return table, batch
        if not (len(batch) and form.key):
            raise InvalidArgumentError(f"to create {self.name}, give --key and at least one change")
        version = requested_format_version(self.layout["properties"])
        batch.fitted(to_schema(batch.rows.schema, version), form)
        return self.catalog.write(self.name, batch.rows.slice(0, 0), **self.layout), batch


def _integer(text: str) -> int:
    try:
        return int(text)
    except ValueError:
        raise InvalidArgumentError(f"a checkpoint is an integer, not {text!r}") from None


def _objects(source: io.BufferedIOBase) -> Iterator[dict[int, Any]]:
    """Parse JSON Lines. Yields the objects that could be read without waiting, by line number."""
    rest, number = b"", 0
    while (chunk := source.read1(_CHUNK_BYTES)) or rest:
        *lines, rest = (rest + (chunk or b"\n")).split(b"\n")
        objects: dict[int, Any] = {}
        for line in lines:
            number += 1
            try:
                parsed = json.loads(line.strip() or b"null", parse_float=JsonNumber)
            except (ValueError, RecursionError):
                yield from filter(None, [objects])
                raise InvalidArgumentError(f"line {number} of the input is not JSON") from None
            if parsed is not None:
                objects[number] = parsed
        yield from filter(None, [objects])
