"""The part of the command `load` that applies changes by key."""

from __future__ import annotations

import io
import json
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, replace
from itertools import chain
from typing import TYPE_CHECKING, Any

from floeberg.cli import messages
from floeberg.convert.python_values import JsonNumber
from floeberg.errors import InvalidArgumentError
from floeberg.operations.change_batch import ChangeBatch, ChangeForm
from floeberg.operations.new_columns import to_schema
from floeberg.spec.create import requested_format_version

if TYPE_CHECKING:
    from floeberg import Catalog, Table
    from floeberg.cli.output import Output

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
        result = table.apply_changes(
            batch, **self._arguments(), checkpoint=numbers, idempotency_key=key
        )
        counts = asdict(result)
        done = [f"{what.removeprefix('rows_')} {count:,}" for what, count in counts.items()]
        sentence = f"Applied the changes to {self.name}: {', '.join(done)}."
        out.done(
            {"table": self.name, **counts, "checkpoints": table.checkpoints(branch=self.branch)},
            sentence,
        )

    def follow(self, source: object, commit_every: float, out: Output) -> None:
        """Apply JSON Lines as they arrive, until the input ends."""
        if not isinstance(source, io.BufferedIOBase):
            raise InvalidArgumentError("--commit-every reads from a pipe: give - as the file")
        chunks, count = _objects(source), 0
        if (first := next(chunks, None)) is not None:
            table, _ = self._read(first)
            with table.stream(**self._arguments(), commit_every=commit_every) as stream:
                for chunk in chain([first], chunks):
                    stream.write(self._read(chunk, table)[1])
                    count += len(chunk)
        sentence = f"Applied {messages.counted(count, 'change')} to {self.name}."
        out.done({"table": self.name, "changes": count}, sentence)

    def _arguments(self) -> dict[str, Any]:
        form = self.form
        named = {"key": form.key, "order_by": form.order_by, "evolve": form.evolve}
        return {**named, "branch": self.branch, **form.options}

    def _read(self, data: object, table: Table | None = None) -> tuple[Table, ChangeBatch]:
        """Read the changes. If the table is missing, create it once they are known to be valid."""
        if table is None and self.catalog.table_exists(self.name):
            if any(self.layout.values()):
                self.catalog.write(self.name, [], **self.layout)  # This checks that they agree.
            table = self.catalog.load_table(self.name)
        form = replace(self.form, usual_op="op")
        batch = ChangeBatch.read(data, table.schema() if table else None, form)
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


def _objects(source: io.BufferedIOBase) -> Iterator[list[Any]]:
    """Parse JSON Lines. Each list has the objects that could be read without waiting."""
    rest, number = b"", 0
    while (chunk := source.read1(_CHUNK_BYTES)) or rest:
        *lines, rest = (rest + (chunk or b"\n")).split(b"\n")
        objects = []
        for line in lines:
            number += 1
            try:
                objects.append(json.loads(line.strip() or b"null", parse_float=JsonNumber))
            except (ValueError, RecursionError):
                raise InvalidArgumentError(f"line {number} of the input is not JSON") from None
        if objects := [each for each in objects if each is not None]:
            yield objects
