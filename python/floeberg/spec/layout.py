"""How rows are laid out in files: partition specs and sort orders."""

from typing import Literal

from floeberg.spec.schema.types import Model

FIRST_PARTITION_FIELD_ID = 1000


class PartitionField(Model, frozen=True, kw_only=True):
    """A transform of a column, such as `day` or `bucket[16]`, whose value groups rows in files."""

    source_id: int | None = None
    source_ids: tuple[int, ...] | None = None
    field_id: int
    name: str
    transform: str


class PartitionSpec(Model, frozen=True):
    """One way in which a table is, or once was, partitioned."""

    spec_id: int
    fields: tuple[PartitionField, ...]

    def is_unpartitioned(self) -> bool:
        """Whether all rows lie in one partition."""
        return all(field.transform == "void" for field in self.fields)


class SortField(Model, frozen=True, kw_only=True):
    """A transform of a column by which rows are sorted."""

    transform: str
    source_id: int | None = None
    source_ids: tuple[int, ...] | None = None
    direction: Literal["asc", "desc"]
    null_order: Literal["nulls-first", "nulls-last"]


class SortOrder(Model, frozen=True):
    """The order of the rows in a data file. Order 0 is no order."""

    order_id: int
    fields: tuple[SortField, ...]

    @property
    def is_unsorted(self) -> bool:
        """Whether it promises no order."""
        return not self.fields


def sources_of(field: PartitionField | SortField) -> tuple[int, ...]:
    """The ids of the columns that a field is computed from."""
    return field.source_ids or (() if field.source_id is None else (field.source_id,))
