"""Replaces a table's sort order."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from floeberg.catalog.state import TableState
from floeberg.commit import MetadataChange, PendingCommit
from floeberg.errors import InvalidArgumentError
from floeberg.operations.builder import Builder, Submit
from floeberg.spec import updates as u
from floeberg.spec.apply import make_current
from floeberg.spec.layout import SortField, SortOrder
from floeberg.spec.metadata import TableMetadata
from floeberg.spec.schema.model import column_name
from floeberg.spec.transforms import bind, parse_transform, sort_field

if TYPE_CHECKING:
    from typing_extensions import Self


class UpdateSortOrder(Builder):
    """Collects a new order for the rows in a table's new files.

    `Table.update_sort_order` makes one. Use it in a `with` block, or call `commit` at the end.
    The fields that are added replace the whole of the previous order, so without any the table
    becomes unsorted. Existing files are not rewritten.

    Example:
        >>> import floeberg as fb
        >>> catalog = fb.load_catalog(warehouse="lake")
        >>> table = catalog.write("shop.sales", {"id": [1], "price": [9.5]})
        >>> table.update_sort_order().desc("price").asc("id").commit()
        >>> [(field.source_id, field.direction) for field in table.sort_order().fields]
        [(2, 'desc'), (1, 'asc')]
    """

    def __init__(self, submit: Submit, metadata: TableMetadata, case_sensitive: bool) -> None:
        super().__init__(submit)
        self._schema = metadata.schema()
        self._case_sensitive = case_sensitive
        self._fields: list[SortField] = []

    def asc(
        self,
        source_column_name: str,
        transform: object = "identity",
        null_order: object = "nulls-last",
    ) -> Self:
        """Add a column to sort by in ascending order, after those added before.

        Args:
            source_column_name: The column.
            transform: A transform whose result is sorted by, such as `"day"` or `"bucket[16]"`.
            null_order: `"nulls-first"` or `"nulls-last"`.

        Returns:
            This builder, so that calls can be chained.

        Raises:
            SchemaError: If there is no such column, or the transform does not fit it.
            InvalidArgumentError: If there is no such transform or null order.
        """
        return self._add(source_column_name, transform, False, null_order)

    def desc(
        self,
        source_column_name: str,
        transform: object = "identity",
        null_order: object = "nulls-last",
    ) -> Self:
        """Add a column to sort by in descending order, after those added before.

        Args:
            source_column_name: The column.
            transform: A transform whose result is sorted by, such as `"day"` or `"bucket[16]"`.
            null_order: `"nulls-first"` or `"nulls-last"`.

        Returns:
            This builder, so that calls can be chained.

        Raises:
            SchemaError: If there is no such column, or the transform does not fit it.
            InvalidArgumentError: If there is no such transform or null order.
        """
        return self._add(source_column_name, transform, True, null_order)

    def _add(self, name: str, transform: object, descending: bool, null_order: object) -> Self:
        nulls = str(null_order).lower().replace(" ", "-")
        if nulls not in ("nulls-first", "nulls-last"):
            raise InvalidArgumentError(f"null_order is nulls-first or nulls-last, not {nulls!r}")
        column = self._schema.find_field(column_name(name), self._case_sensitive)
        term = bind(self._schema, column.field_id, parse_transform(transform))
        self._fields.append(sort_field(*term, descending, nulls == "nulls-last"))
        return self

    def _stage(self, pending: PendingCommit) -> None:
        set_sort_order(pending, tuple(self._fields))


def set_sort_order(pending: PendingCommit, fields: tuple[SortField, ...]) -> None:
    def updates(state: TableState) -> Sequence[u.Update]:
        now = state.metadata
        if now.sort_order().fields == fields:
            return []
        last_id = max((order.order_id for order in now.sort_orders), default=0)
        order = SortOrder(last_id + 1 if fields else 0, fields)
        return make_current(now, u.AddSortOrder(order))

    pending.add(MetadataChange(updates))
