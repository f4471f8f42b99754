"""How rows are laid out in files: partition specs, sort orders and clusterings."""

from typing import Literal

from floeberg.spec.schema.types import Model

FIRST_PARTITION_FIELD_ID = 1000
MAX_CLUSTER_FIELDS = 16


class PartitionField(Model, frozen=True, kw_only=True):
    """A transform of a column, whose value decides which partition a row belongs to.

    Attributes:
        source_id: The id of the column that the transform is applied to.
        source_ids: The ids of the columns of a transform that takes several, or None. floeberg
            cannot write with such a transform.
        field_id: The id by which manifests refer to this partition field.
        name: The field's name, such as `"ts_day"`.
        transform: The transform in the table spec's spelling, such as `"identity"`, `"day"` or
            `"bucket[16]"`.
    """

    source_id: int | None = None
    source_ids: tuple[int, ...] | None = None
    field_id: int
    name: str
    transform: str


class PartitionSpec(Model, frozen=True):
    """One way in which a table is, or once was, partitioned.

    Attributes:
        spec_id: The id by which manifests refer to this spec.
        fields: The partition fields, in order.
    """

    spec_id: int
    fields: tuple[PartitionField, ...]

    def is_unpartitioned(self) -> bool:
        """Whether all rows are in one partition, because the spec has no fields but void ones."""
        return all(field.transform == "void" for field in self.fields)


class SortField(Model, frozen=True, kw_only=True):
    """A transform of a column by which rows are sorted.

    Attributes:
        transform: The transform in the table spec's spelling, such as `"identity"`, `"day"` or
            `"bucket[16]"`.
        source_id: The id of the column that the transform is applied to.
        source_ids: The ids of the columns of a transform that takes several, or None. floeberg
            cannot write with such a transform.
        direction: `"asc"` or `"desc"`.
        null_order: `"nulls-first"` or `"nulls-last"`.
    """

    transform: str
    source_id: int | None = None
    source_ids: tuple[int, ...] | None = None
    direction: Literal["asc", "desc"]
    null_order: Literal["nulls-first", "nulls-last"]


class SortOrder(Model, frozen=True):
    """The order of the rows within a data file.

    Attributes:
        order_id: The id by which data files refer to this order. The id 0 means unsorted.
        fields: The sort fields, the most significant first.
    """

    order_id: int
    fields: tuple[SortField, ...]

    @property
    def is_unsorted(self) -> bool:
        """Whether the order has no fields, so that rows may be in any order."""
        return not self.fields


class ClusterField(Model, frozen=True):
    """A transform of a column by which rows are clustered."""

    source_id: int
    transform: str


class Clustering(Model, frozen=True):
    """How compaction clusters a table. Iceberg has no such concept, so it is a table property."""

    fields: tuple[ClusterField, ...]
    target_file_size_bytes: int | None = None


def sources_of(field: PartitionField | SortField | ClusterField) -> tuple[int, ...]:
    """The ids of the columns that a field is computed from."""
    if isinstance(field, ClusterField):
        return (field.source_id,)
    return field.source_ids or (() if field.source_id is None else (field.source_id,))
