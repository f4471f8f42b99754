"""Runs the queries of a merge in bounded memory, and returns their results in chunks."""

import os
import re
from collections.abc import Generator, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager

import pyarrow as pa

from floeberg.catalog.state import TableState
from floeberg.engines.duckdb.query import stream
from floeberg.engines.provider import FrameProvider
from floeberg.engines.sources import Finder
from floeberg.errors import QueryError
from floeberg.operations.merge.source import KeptRows
from floeberg.operations.merge.syntax import used_parameters
from floeberg.operations.merge.tables import ADDRESS, ROW_NUMBER, WithTables
from floeberg.operations.sql_values import quoted_name

_CHUNK_BYTES = 32 << 20
"""A result is handled in chunks of this size, for each of which the updated rows are read."""
_THREAD_BYTES = 128 << 20
"""What each of DuckDB's threads needs in order to spill, and not run out of memory."""
_HIDDEN_COLUMNS = re.compile(rf',? ?"(?:\w+\.)?(?:{ADDRESS}|{ROW_NUMBER})"')
"""DuckDB suggests these in place of an unknown column."""


def result_chunks(
    state: TableState,
    query: str,
    parameters: Mapping[str, object],
    finder: Finder,
    *,
    keep_sides: bool = False,
    by_address: bool = False,
) -> Generator[pa.Table, None, None]:
    """Run a query. With `keep_sides`, the right side of each join is the one that is hashed.

    With `by_address`, the rows are sorted afterwards. An ORDER BY in the query would not do, since
    DuckDB runs out of memory if a join and a sort both have to spill.
    """
    with _stream(state, query, parameters, finder, keep_sides) as reader:
        if not by_address:
            yield from _chunks(reader)
            return
        rows = KeptRows(reader)
    with closing(rows):
        if rows.is_in_memory:
            yield rows.reader().read_all().sort_by(ADDRESS)
            return
        unsorted = FrameProvider("floeberg rows", rows.reader, rows.schema)
        sort = f"SELECT * FROM {quoted_name(unsorted.name)} ORDER BY {quoted_name(ADDRESS)}"
        yield from result_chunks(state, sort, {}, WithTables(None, [unsorted]))


def _chunks(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.Table]:
    chunk, size = list[pa.RecordBatch](), 0
    for batch in batches:
        chunk.append(batch)
        if (size := size + batch.get_total_buffer_size()) >= _CHUNK_BYTES:
            yield pa.Table.from_batches(chunk)
            chunk, size = [], 0
    if chunk:
        yield pa.Table.from_batches(chunk)


@contextmanager
def _stream(
    state: TableState,
    query: str,
    parameters: Mapping[str, object],
    finder: Finder,
    keep_sides: bool,
) -> Iterator[pa.RecordBatchReader]:
    memory = max(state.files.buffer_bytes(), 2 * _THREAD_BYTES)
    settings: dict[str, str | int | bool] = {
        "memory_limit": f"{memory}B",
        "threads": min(os.cpu_count() or 1, memory // _THREAD_BYTES),
    }
    if keep_sides:
        settings["disabled_optimizers"] = "join_order,build_side_probe_side"
    used = used_parameters(query, parameters)
    try:
        with stream(query, used, finder, settings=settings, exact=True) as reader:
            yield reader
    except QueryError as error:
        message = _HIDDEN_COLUMNS.sub("", str(error))
        if "Out of Memory Error" in message:
            remedy = "to give DuckDB more, raise the table property floeberg.write.buffer-bytes"
            message = f"{message.splitlines()[0]}; {remedy}"
        error.args = (message,)
        raise
