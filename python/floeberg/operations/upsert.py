"""Updates the rows whose key is in the input, and inserts the rest of the input."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import pyarrow as pa

from floeberg.commit import BranchRead, PendingCommit, WriteSettings
from floeberg.commit.conflicts import branch_head
from floeberg.convert.omitted import OmittedValues
from floeberg.errors import InvalidArgumentError, SchemaError
from floeberg.operations.rewrite import has_lineage, rewrite, with_null_lineage
from floeberg.operations.row_snapshot import RowSnapshot, RowsRead
from floeberg.operations.writing import Input
from floeberg.spec.schema import Schema
from floeberg.spec.schema.types import dotted, is_in_collection
from floeberg.spec.transforms import terms_of


@dataclass(frozen=True)
class UpsertResult:
    """The number of rows that `Table.upsert` changed.

    Attributes:
        rows_updated: How many existing rows were updated. A matched row in which no value
            differs is left alone, and does not count.
        rows_inserted: How many new rows were added.

    Example:
        >>> import floeberg as fb
        >>> catalog = fb.load_catalog(warehouse="lake")
        >>> table = catalog.write("shop.stock", {"id": [1, 2], "n": [5, 5]})
        >>> table.upsert({"id": [1, 2, 3], "n": [5, 0, 9]}, "id")
        UpsertResult(rows_updated=1, rows_inserted=1)
    """

    rows_updated: int = 0
    rows_inserted: int = 0


class Upsert:
    """One upsert. It keeps the input in memory, so that it can be staged again after a conflict."""

    def __init__(
        self,
        rows: Input,
        join_cols: str | Sequence[str] | None,
        update_matched: bool,
        insert_unmatched: bool,
        case_sensitive: bool,
        settings: WriteSettings,
    ) -> None:
        if not (update_matched or insert_unmatched):
            raise InvalidArgumentError("an upsert that neither updates nor inserts does nothing")
        self._rows = rows
        self._join_cols = terms_of(join_cols, "join_cols")
        self._update_matched = update_matched
        self._insert_unmatched = insert_unmatched
        self._case_sensitive = case_sensitive
        self._settings = settings
        self._omitted: dict[str, pa.BooleanArray] = {}
        """For each column that only some rows have, which rows lack it."""

    def stage(self, pending: PendingCommit) -> UpsertResult:
        if pending.skips(self._settings):
            return UpsertResult()
        branch_head(pending.state, self._settings.branch)
        if self._rows.is_on_ray:
            return self._stage_on_ray(pending)
        given = self._read_input(pending)
        read = BranchRead(pending, self._settings.branch)
        lineage = has_lineage(read.state)
        keys = self._key_ids(pending, given.column_names)
        source = read.state.files.upsert_rows(given, keys, [*self._omitted.items()])
        matches = read.plan(source.filter).match_keys(source)

        updating = self._update_matched and len(matches.files) > 0
        new = given.take(matches.unmatched()) if self._insert_unmatched else given.slice(0, 0)
        files = rewrite(
            pending,
            matches if updating else None,
            "merge",
            *([matches.rows(lineage=lineage)] if updating else []),
            *([self._with_all_columns(pending, new, lineage)] if new.num_rows else []),
        )
        pending.add(RowSnapshot(RowsRead.by_key(read, matches, source), files, self._settings))
        return UpsertResult(matches.row_count if updating else 0, new.num_rows)

    def _stage_on_ray(self, pending: PendingCommit) -> UpsertResult:
        from floeberg.operations.on_ray.upsert import upsert

        self._rows = rows = self._rows.materialized()
        opened = rows.open(pending)
        given = rows.conform(pending.state.metadata.schema(), opened, partial=True).schema
        keys, actions = (
            self._key_ids(pending, given.names),
            (self._update_matched, self._insert_unmatched),
        )
        return UpsertResult(*upsert(pending, rows, opened.schema, keys, *actions, self._settings))

    def _key_ids(self, pending: PendingCommit, given: Sequence[str]) -> list[int]:
        schema = pending.state.metadata.schema()
        return key_ids(schema, self._join_cols, given, "join_cols", self._case_sensitive)

    def _read_input(self, pending: PendingCommit) -> pa.Table:
        rows, omitted = self._rows, OmittedValues()
        opened = rows.open(pending, omitted).read_all()
        self._omitted = self._omitted or omitted.masks()
        given = rows.conform_given(pending.state.metadata.schema(), opened, self._omitted)
        self._rows = Input(given, {}, rows.evolve)
        return given

    def _with_all_columns(
        self, pending: PendingCommit, new: pa.Table, lineage: bool
    ) -> Iterator[pa.RecordBatch]:
        """The rows to insert. A column that the input lacks takes its default, or null."""
        for batch in self._rows.conform(pending.state.metadata.schema(), new.to_reader()):
            yield with_null_lineage(batch) if lineage else batch


def key_ids(
    schema: Schema,
    names: Sequence[str],
    given: Sequence[str] | None,
    argument: str,
    case_sensitive: bool = False,
) -> list[int]:
    """The field ids of a key, which defaults to the table's identifier fields.

    `given` are the columns of the input, and `argument` is what the caller passed `names` as.
    """
    wanted: Sequence[str | int] = names or schema.identifier_field_ids
    if not wanted:
        raise InvalidArgumentError(f"{argument} is needed: the table has no identifier fields")
    paths = [schema.find_path(key, case_sensitive) for key in wanted]
    for path in paths:
        if is_in_collection(path):
            raise SchemaError(f"the key {dotted(path)!r} is inside a list or a map")
        if given is not None and path[0].name not in given:
            raise SchemaError(f"the data lacks the key column {path[0].name!r}")
    return [*dict.fromkeys(path[-1].field_id for path in paths)]
