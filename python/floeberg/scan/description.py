"""What a scan reads, and the steps that plan and read it."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import msgspec

from floeberg import _native
from floeberg.catalog.state import Planner, TableState
from floeberg.errors import InvalidArgumentError
from floeberg.filters import TRUE, Expression, RowFilter, to_steps
from floeberg.lazy import cached_property
from floeberg.scan.time_travel import Instant, choose
from floeberg.spec.metadata import Snapshot
from floeberg.spec.schema import Field, Schema
from floeberg.spec.schema.types import StructType

if TYPE_CHECKING:
    import pyarrow as pa
    from typing_extensions import Self

    from floeberg.scan.explain import Explanation
    from floeberg.scan.split import ScanSplit

_SEQUENCE_NUMBER = "_last_updated_sequence_number"
_MAX_COUNT = 2**63 - 1


@dataclass(frozen=True, eq=False, repr=False)
class ScanDescription:
    """A filter, some columns and a limit, applied to one snapshot of one version of a table.

    The defaults describe a scan of the whole table. Nothing is checked against the table until it
    is needed. The plan is made once and kept; a copy made by `dataclasses.replace` plans again.
    """

    state: TableState
    row_filter: Expression = TRUE
    columns: tuple[str, ...] = ("*",)
    case_sensitive: bool = False
    limit: int | None = None
    snapshot_id: int | str | None = None
    ref: str | None = None
    as_of: Instant | None = None

    def filtered(self, row_filter: RowFilter) -> Self:
        """The scan of the rows that also pass `row_filter`."""
        return replace(self, row_filter=self.row_filter & row_filter)

    def at_ref(self, name: str) -> Self:
        """The same scan of a branch or tag."""
        return replace(self, ref=name)

    def version(self) -> tuple[Snapshot | None, int | None]:
        """The snapshot to read, and the id of the schema to read it in (None: the current one)."""
        return choose(self.state, self.snapshot_id, self.ref, self.as_of)

    def schema(self) -> Schema:
        """The table's schema in the version that this scan reads."""
        schema_id, metadata = self.version()[1], self.state.metadata
        return (
            None if schema_id is None else metadata.schema_by_id(schema_id)
        ) or metadata.schema()

    def projection(self) -> Schema:
        """That schema with only the selected columns. Those of metadata are left out."""

        def selected(fields: Sequence[Field], arrow: Iterable[pa.Field]) -> Iterator[Field]:
            by_name = {field.name: field for field in fields}
            for column in (column for column in arrow if column.name in by_name):
                field = by_name[column.name]
                if isinstance(field.field_type, StructType):
                    inner = StructType((*selected(field.field_type.fields, column.type),))
                    field = msgspec.structs.replace(field, field_type=inner)
                yield field

        whole = self.schema()
        part = Schema((*selected(whole.fields, self.arrow_schema()),), whole.schema_id)
        keys = tuple(key for key in whole.identifier_field_ids if key in part.paths)
        return msgspec.structs.replace(part, identifier_field_ids=keys)

    def bind(self, row_filter: Expression) -> _native.Filter:
        """Check a filter against the schema that this scan reads."""
        return self._bind(row_filter, self.version()[1])

    def _bind(self, row_filter: Expression, schema_id: int | None) -> _native.Filter:
        steps = to_steps(row_filter, self.schema, case_sensitive=self.case_sensitive)
        return self.state.files.filter(steps, schema_id, case_sensitive=self.case_sensitive)

    @cached_property
    def plan(self) -> _native.Plan:
        """The files that can hold matching rows."""
        snapshot, schema_id = self.version()
        bound = self._bind(self.row_filter, schema_id)
        if snapshot and self.state.planner and (planner := self._planner(bound)):
            return planner(self.state, snapshot.snapshot_id, bound, schema_id)
        return self.state.plan(snapshot, bound, schema_id)

    def _planner(self, bound: _native.Filter) -> Planner | None:
        """The catalog's planner, unless the scan needs sequence numbers, which its plans lack."""
        named = (*self.columns, str(bound))
        return None if any(_SEQUENCE_NUMBER in n.lower() for n in named) else self.state.planner

    def explain(self) -> Explanation:
        """Report what each stage of planning skipped."""
        from floeberg.scan.explain import Explanation

        counts = msgspec.json.decode(self.plan.report(), type=Explanation)
        snapshot = self.version()[0]
        snapshot_id = None if snapshot is None else snapshot.snapshot_id
        return msgspec.structs.replace(counts, table=self.state.name, snapshot_id=snapshot_id)

    def arrow_schema(self, *, compact: bool = False) -> pa.Schema:
        """The schema of the rows. Finding it reads no manifest and no data file."""
        empty_plan = self.state.plan(None, self.bind(self.row_filter), self.version()[1])
        return empty_plan.read(
            self.columns, case_sensitive=self.case_sensitive, compact=compact
        ).schema

    def read(self) -> _native.Reader:
        """Start reading the rows."""
        return self.plan.read(self.columns, limit=self.limit, case_sensitive=self.case_sensitive)

    def splits(self, count: int, *, may_ask_catalog: bool = False) -> list[ScanSplit]:
        """Divide the scan into at most `count` parts of about equal size, ignoring its limit."""
        from floeberg.catalog.portable import PortableFiles
        from floeberg.scan.split import ScanSplit, SplitContext

        if not hasattr(count, "__index__") or count < 1:
            raise InvalidArgumentError(f"a scan is split into 1 or more parts, not {count!r}")
        context = SplitContext(
            PortableFiles(self.state, may_ask_catalog=may_ask_catalog),
            self.version()[1],
            self.schema(),
            self.row_filter,
            self.columns,
            self.case_sensitive,
        )
        parts = self.plan.split(min(operator.index(count), _MAX_COUNT))
        return [ScanSplit(size, rows, context, files) for files, size, rows in parts]


def checked_columns(names: Sequence[str] | None) -> tuple[str, ...]:
    """Check a user's `selected_fields`, which may also be a single name, or None for all."""
    is_single = isinstance(names, str) or not isinstance(names, Iterable)
    listed: list[Any] = ["*"] if names is None else [names] if is_single else [*names]
    if not all(isinstance(name, str) for name in listed):
        raise InvalidArgumentError(f"selected_fields takes column names, not {listed!r}")
    return (*listed,)


def checked_limit(limit: int | None) -> int | None:
    """Check a user's `limit`, and cap it at the largest number that the core takes."""
    if limit is None:
        return None
    if not hasattr(limit, "__index__") or limit < 0:
        raise InvalidArgumentError(f"limit is a number of rows from 0 up, not {limit!r}")
    return min(operator.index(limit), _MAX_COUNT)
