"""Turns input into data files."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass
from typing import TYPE_CHECKING

import pyarrow as pa
from msgspec.structs import replace

from floeberg import _native, convert, load
from floeberg.commit import PendingCommit
from floeberg.convert.frames import is_ray_dataset, ray_schema, schema_of_blocks
from floeberg.convert.omitted import OmittedValues
from floeberg.engines.provider import empty_table
from floeberg.filters import TRUE, from_steps
from floeberg.operations.data_files import new_files
from floeberg.operations.update_schema import evolve_to_fit
from floeberg.spec.schema import Schema

if TYPE_CHECKING:
    from floeberg.load import ReadOptions


@dataclass(frozen=True)
class Input:
    """Rows as the caller gave them. They may be readable only once."""

    df: object
    options: ReadOptions
    evolve: bool = False
    columns: pa.Schema | None = None
    """Those of a materialized Ray dataset, if it has any."""

    def open(
        self, pending: PendingCommit, omitted: OmittedValues | None = None
    ) -> pa.RecordBatchReader:
        """Open the rows in their own types. With `evolve`, also stage the columns they need.

        The stream of a Ray dataset has only its columns, since the workers read its rows.
        """
        schema, storage = pending.state.metadata.schema(), pending.base.input_storage
        df = self.df
        if self.is_on_ray:
            columns = self.columns or ray_schema(df, schema.column_names)
            df = empty_table(columns) if columns else []
        reader = load.open_input(df, omitted, schema=schema, storage=storage, **self.options)
        if self.evolve:
            evolve_to_fit(pending, reader.schema)
        return reader

    def conform(
        self, schema: Schema, reader: pa.RecordBatchReader, *, partial: bool = False
    ) -> pa.RecordBatchReader:
        truncate = bool(self.options.get("truncate_nanoseconds"))
        return convert.conform(reader, schema, partial=partial, truncate_nanoseconds=truncate)

    def conform_given(self, schema: Schema, rows: pa.Table, omitted: Collection[str]) -> pa.Table:
        """Convert only the columns that the rows have. Some rows lack those in `omitted`.

        Those may be null even if they are required, since a matching stored row has the value.
        """
        fields = [replace(f, required=f.required and f.name not in omitted) for f in schema.fields]
        return self.conform(Schema(tuple(fields)), rows.to_reader(), partial=True).read_all()

    @property
    def is_on_ray(self) -> bool:
        return is_ray_dataset(self.df)

    def materialized(self) -> Input:
        """The same rows of a Ray dataset, which is computed now and kept in the cluster."""
        from floeberg.engines import ray

        dataset = ray.materialized(self.df)
        columns = self.columns or schema_of_blocks(dataset) or ray_schema(dataset, ())
        return Input(dataset, self.options, self.evolve, columns)

    def write(
        self,
        pending: PendingCommit,
        reader: pa.RecordBatchReader,
        within: _native.Filter | None = None,
    ) -> _native.Files:
        """Write the rows that `open` returned. A row that does not match `within` is refused."""
        rows = self.conform(pending.state.metadata.schema(), reader)
        if self.is_on_ray:
            from floeberg.operations.on_ray.write import write_dataset

            required = TRUE if within is None else from_steps(within.steps())
            return write_dataset(pending, self.df, self.options, required)
        with new_files(pending.state, within=within) as writer:
            for batch in rows:
                writer.write(batch)
            return pending.own(writer.finish())
