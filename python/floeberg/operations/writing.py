"""Turns input into data files."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING

import pyarrow as pa

from floeberg import _native, ingest
from floeberg.commit import Draft
from floeberg.operations.update_schema import evolve_to_fit

if TYPE_CHECKING:
    from floeberg.ingest import ReadOptions


@dataclass(frozen=True)
class Input:
    """Rows as the caller gave them. They may be readable only once."""

    df: object
    options: ReadOptions
    evolve: bool = False

    def open(self, draft: Draft) -> pa.RecordBatchReader:
        """The rows in their own types. With `evolve`, first stages the columns that they need."""
        reader = ingest.open_input(self.df, schema=draft.state.metadata.schema(), **self.options)
        if self.evolve:
            evolve_to_fit(draft, reader.schema)
        return reader

    def conform(
        self, draft: Draft, reader: pa.RecordBatchReader, *, partial: bool = False
    ) -> pa.RecordBatchReader:
        return ingest.conform(
            reader,
            draft.state.metadata.schema(),
            partial=partial,
            truncate_nanoseconds=bool(self.options.get("truncate_nanoseconds")),
        )

    def write(
        self, draft: Draft, reader: pa.RecordBatchReader, within: _native.Filter | None = None
    ) -> _native.Files:
        """Write all the rows that `open` gave. One outside `within` is refused."""
        rows = self.conform(draft, reader)
        with new_files(draft, within=within) as writer:
            for batch in rows:
                writer.write(batch)
            return draft.own(writer.finish())


@contextmanager
def new_files(
    draft: Draft, *, lineage: bool = False, within: _native.Filter | None = None
) -> Iterator[_native.Writer]:
    """A writer whose files are deleted at once if the block fails.

    Dropping it would do the same, but a traceback can keep it alive for long.
    """
    writer = draft.state.files.writer(lineage=lineage, within=within)
    try:
        yield writer
    except BaseException:
        writer.abort()
        raise
