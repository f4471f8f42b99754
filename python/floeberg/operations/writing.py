"""Turns input into data files."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, cast

import pyarrow as pa

from floeberg import _native, convert, load
from floeberg.catalog.state import TableState
from floeberg.commit import PendingCommit
from floeberg.convert.frames import is_ray_dataset
from floeberg.convert.omitted import OmittedValues
from floeberg.operations.file_writer import FileWriter, gather
from floeberg.operations.update_schema import evolve_to_fit
from floeberg.spec.properties import TARGET_FILE_SIZE
from floeberg.spec.schema import Schema

if TYPE_CHECKING:
    from floeberg.load import ReadOptions

_RAY_TASK_BYTES = 256 << 20


@dataclass(frozen=True)
class Input:
    """Rows as the caller gave them. They may be readable only once."""

    df: object
    options: ReadOptions
    evolve: bool = False

    def open(
        self, pending: PendingCommit, omitted: OmittedValues | None = None
    ) -> pa.RecordBatchReader:
        """Open the rows in their own types. With `evolve`, also stage the columns they need."""
        schema, storage = pending.state.metadata.schema(), pending.base.input_storage
        reader = load.open_input(self.df, omitted, schema=schema, storage=storage, **self.options)
        if self.evolve:
            evolve_to_fit(pending, reader.schema)
        return reader

    def conform(
        self, schema: Schema, reader: pa.RecordBatchReader, *, partial: bool = False
    ) -> pa.RecordBatchReader:
        truncate = bool(self.options.get("truncate_nanoseconds"))
        return convert.conform(reader, schema, partial=partial, truncate_nanoseconds=truncate)

    def write(
        self,
        pending: PendingCommit,
        reader: pa.RecordBatchReader,
        within: _native.Filter | None = None,
    ) -> _native.Files:
        """Write the rows that `open` returned. A row that does not match `within` is refused."""
        rows = self.conform(pending.state.metadata.schema(), reader)
        if is_ray_dataset(self.df) and (within is None or within.always_true):
            return pending.own(self._write_on_ray(pending.state))
        with new_files(pending.state, within=within) as writer:
            for batch in rows:
                writer.write(batch)
            return pending.own(writer.finish())

    def _write_on_ray(self, state: TableState) -> _native.Files:
        from floeberg.engines import ray

        write_blocks = partial(FileWriter._on_ray(state)._write, options=self.options)
        task_bytes = min(TARGET_FILE_SIZE.of(state.metadata), _RAY_TASK_BYTES)
        return gather(state, [*ray.write(cast(Any, self.df), write_blocks, task_bytes)])


@contextmanager
def new_files(
    state: TableState,
    *,
    lineage: bool = False,
    within: _native.Filter | None = None,
    lineage_below: tuple[int, int] | None = None,
) -> Iterator[_native.Writer]:
    """Open a writer whose files are deleted at once if the block fails.

    Garbage collection would delete them too, but a traceback can keep the writer alive for long.
    """
    writer = state.files.writer(lineage=lineage, within=within, lineage_below=lineage_below)
    try:
        yield writer
    except BaseException:
        writer.abort()
        raise
