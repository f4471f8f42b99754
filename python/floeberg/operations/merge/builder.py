"""`TableMerger`, which collects the clauses of `Table.merge`."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Literal, TypeAlias

from floeberg.commit import PendingCommit, WriteSettings
from floeberg.commit.conflicts import branch_head
from floeberg.errors import InvalidArgumentError
from floeberg.filters import Arithmetic, Expression
from floeberg.operations.merge.change import (
    Action,
    Assignment,
    Clause,
    MergeResult,
    RowChange,
    When,
)
from floeberg.operations.merge.run import stage_with_source
from floeberg.operations.merge.source import KeptRows, in_plain_types
from floeberg.operations.writing import Input
from floeberg.spec.schema import Schema
from floeberg.spec.schema.model import column_name
from floeberg.spec.transforms import terms_of

if TYPE_CHECKING:
    from typing_extensions import Self

_Submit: TypeAlias = Callable[[Callable[[PendingCommit], MergeResult]], MergeResult | None]


class TableMerger:
    """Collects the clauses of a merge. `Table.merge` makes one, and `execute` runs it.

    There are three kinds of row: a row of the table that matches a source row, a source row that
    matches none, and a row of the table that no source row matches. For each row, the first clause
    of its kind whose condition is true applies. A row to which none applies is left alone.

    A value is an SQL expression, such as `"t.n + s.n"` or `"'sold'"`, which is cast to its column's
    type as SQL would cast it. Anything but a string is taken as a constant.

    Example:
        >>> import floeberg as fb
        >>> catalog = fb.load_catalog(warehouse="lake")
        >>> table = catalog.write("shop.stock", {"id": [1, 2], "n": [5, 5]})
        >>> merge = table.merge({"id": [2], "n": [7]}, "t.id = s.id")
        >>> merge.when_matched_update_all().when_not_matched_by_source_delete().execute()
        MergeResult(rows_updated=1, rows_inserted=0, rows_deleted=1)
    """

    def __init__(
        self, submit: _Submit, rows: Input, change: RowChange, settings: WriteSettings
    ) -> None:
        self._submit, self._rows, self._change, self._settings = submit, rows, change, settings
        self._source: KeptRows | None = None
        self._is_used = False

    def when_matched_update(
        self, updates: Mapping[str, object], predicate: str | None = None
    ) -> Self:
        """Set columns of the rows that match.

        Args:
            updates: The new value of each column, or of each struct field by its dotted name.
            predicate: A condition on the two rows. Without one, the clause always applies.

        Returns:
            This builder.

        Raises:
            InvalidArgumentError: If `updates` is empty, or the condition is not text.
        """
        return self._add("matched", "update", predicate, self._assignments(updates))

    def when_matched_update_all(
        self, predicate: str | None = None, except_cols: str | Sequence[str] | None = None
    ) -> Self:
        """Copy the source's columns, by name, into the rows that match.

        A column that the source lacks keeps its value, and one that the table lacks is ignored.
        Values are converted as `Table.append` converts them.

        Args:
            predicate: A condition on the two rows. Without one, the clause always applies.
            except_cols: The source's columns to leave out.

        Returns:
            This builder.

        Raises:
            InvalidArgumentError: If the condition is not text, or `except_cols` are not names.
        """
        return self._add("matched", "update", predicate, "by name", except_cols)

    def when_matched_delete(self, predicate: str | None = None) -> Self:
        """Delete the rows that match.

        Args:
            predicate: A condition on the two rows. Without one, the clause always applies.

        Returns:
            This builder.

        Raises:
            InvalidArgumentError: If the condition is not text.
        """
        return self._add("matched", "delete", predicate)

    def when_not_matched_insert(
        self, updates: Mapping[str, object], predicate: str | None = None
    ) -> Self:
        """Insert a row for each source row that matches none.

        Args:
            updates: The value of each column. Any other column takes its default, or null.
            predicate: A condition on the source row. Without one, the clause always applies.

        Returns:
            This builder.

        Raises:
            InvalidArgumentError: If `updates` is empty, or the condition is not text.
        """
        return self._add("not matched", "insert", predicate, self._assignments(updates))

    def when_not_matched_insert_all(
        self, predicate: str | None = None, except_cols: str | Sequence[str] | None = None
    ) -> Self:
        """Insert the source rows that match none, with their columns matched by name.

        A column that the source lacks takes its default, or null, and one that the table lacks is
        ignored. Values are converted as `Table.append` converts them.

        Args:
            predicate: A condition on the source row. Without one, the clause always applies.
            except_cols: The source's columns to leave out.

        Returns:
            This builder.

        Raises:
            InvalidArgumentError: If the condition is not text, or `except_cols` are not names.
        """
        return self._add("not matched", "insert", predicate, "by name", except_cols)

    def when_not_matched_by_source_update(
        self, updates: Mapping[str, object], predicate: str | None = None
    ) -> Self:
        """Set columns of the table's rows that no source row matches.

        Args:
            updates: The new value of each column, or of each struct field by its dotted name.
            predicate: A condition on the table's row. Without one, every file has to be read.

        Returns:
            This builder.

        Raises:
            InvalidArgumentError: If `updates` is empty, or the condition is not text.
        """
        return self._add("not matched by source", "update", predicate, self._assignments(updates))

    def when_not_matched_by_source_delete(self, predicate: str | None = None) -> Self:
        """Delete the table's rows that no source row matches.

        Args:
            predicate: A condition on the table's row. Without one, every file has to be read.

        Returns:
            This builder.

        Raises:
            InvalidArgumentError: If the condition is not text.
        """
        return self._add("not matched by source", "delete", predicate)

    def execute(self) -> MergeResult:
        """Read the source, and make the changes in one commit. A builder runs only once.

        In a transaction, the changes take effect when the transaction commits. The table property
        `write.merge.mode` chooses between rewriting data files and writing delete files.

        Returns:
            The numbers of rows updated, inserted and deleted.

        Raises:
            InvalidArgumentError: If two source rows would change the same row, there is no clause,
                a clause follows one of its kind that has no condition, or the source is not rows.
            QueryError: If a condition or a value is invalid, or cannot be computed.
            SchemaError: If a column does not exist, or a value does not fit its column.
            NoSuchFileError: If an input file does not exist.
            NoSuchSnapshotError: If the branch does not exist.
            CommitConflictError: If other writers' commits conflict with it until the retries run
                out.
            CommitStateUnknownError: If the catalog did not confirm whether the commit succeeded.
        """
        if self._is_used:
            raise InvalidArgumentError("this merge is used up; start another")
        if not self._change.clauses:
            raise InvalidArgumentError("a merge needs a clause, such as when_matched_update_all()")
        self._is_used = True
        try:
            return self._submit(self._stage) or MergeResult()
        finally:
            if self._source is not None:
                self._source.close()

    def _stage(self, pending: PendingCommit) -> MergeResult:
        if pending.skips(self._settings):
            return MergeResult()
        branch_head(pending.state, self._settings.branch)
        if self._rows.is_on_ray:
            from floeberg.operations.on_ray.merge import merge

            self._rows = self._rows.materialized()
            return merge(pending, self._rows, self._change, self._settings)
        self._source = self._source or KeptRows(in_plain_types(self._rows.open(pending)))
        truncate = bool(self._rows.options.get("truncate_nanoseconds"))
        return stage_with_source(
            pending, self._change, self._settings, self._source, None, truncate
        )

    def _add(
        self,
        when: When,
        action: Action,
        predicate: str | None,
        values: Sequence[Assignment] | Literal["by name"] = (),
        except_cols: str | Sequence[str] | None = None,
    ) -> Self:
        excepted = terms_of(except_cols, "except_cols")
        clause = Clause(when, action, _condition(predicate), values, excepted)
        self._change = replace(self._change, clauses=[*self._change.clauses, clause])
        return self

    def _assignments(self, updates: Mapping[str, object]) -> list[Assignment]:
        if not isinstance(updates, Mapping) or not updates:
            raise InvalidArgumentError("a clause takes a mapping such as {'price': 's.price'}")
        parameters, assignments = dict(self._change.parameters), list[Assignment]()
        for column, value in updates.items():
            if isinstance(value, Arithmetic | Expression):
                raise InvalidArgumentError(f"in a merge, write the value of {column!r} as SQL text")
            if not isinstance(value, str):
                name = f"floeberg_constant_{len(parameters)}"
                parameters[name], value = value, f"${name}"
            path = column_name(column)
            assignments.append((path if isinstance(path, str) else tuple(path), value))
        self._change = replace(self._change, parameters=parameters)
        return assignments


def checked_merge(
    schema: Schema,
    predicate: str | None,
    on: str | Sequence[str] | None,
    aliases: tuple[str, str],
    latest_by: str | Sequence[str] | None,
    parameters: Mapping[str, object] | None,
    evolve: bool,
) -> RowChange:
    """Check the arguments of `Table.merge`, and describe a merge that has no clauses yet."""
    source_alias, target_alias = aliases
    if not all(isinstance(alias, str) and alias for alias in aliases):
        raise InvalidArgumentError(f"the aliases must be names, not {aliases!r}")
    if source_alias.lower() == target_alias.lower():
        raise InvalidArgumentError(f"the source and the table cannot both be {source_alias!r}")
    if parameters is not None and not isinstance(parameters, Mapping):
        raise InvalidArgumentError("parameters takes a mapping, such as {'day': value} for $day")
    if isinstance(predicate, list | tuple):
        raise InvalidArgumentError(f"to match rows on columns, pass on={predicate!r}")
    columns = terms_of(on, "on")
    if not columns and predicate is None:
        paths = [schema.paths[key] for key in schema.identifier_field_ids]
        if not paths or any(len(path) > 1 for path in paths):
            raise InvalidArgumentError("merge needs `on`, or a predicate such as 't.id = s.id'")
        columns = [path[0].name for path in paths]
    return RowChange(
        "merge",
        (target_alias,),
        clauses=(),
        condition=_condition(predicate),
        join_columns=columns,
        source_name=(source_alias,),
        latest_by=terms_of(latest_by, "latest_by"),
        parameters=dict(parameters or {}),
        evolve=bool(evolve),
    )


def _condition(predicate: object) -> str | None:
    """An empty condition is refused, so that a slip cannot change every row."""
    if predicate is None or (isinstance(predicate, str) and predicate.strip()):
        return predicate
    raise InvalidArgumentError(f"a condition is SQL text such as 't.n < s.n', not {predicate!r}")
