"""Describes a MERGE, UPDATE or DELETE. Its conditions and values are SQL in DuckDB's dialect."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, TypeAlias

When: TypeAlias = Literal["matched", "not matched", "not matched by source"]
Action: TypeAlias = Literal["update", "delete", "insert", "nothing"]
Assignment: TypeAlias = tuple[tuple[str, ...] | str | int, str | None]
"""A column and its new value.

The column is a path through structs, a name that may have dots in it, or a position in the table
from 0 up. The value is an SQL expression, or None for the column's default.
"""


@dataclass(frozen=True)
class Clause:
    """What to do with some rows. For each row, only the first clause that applies is used.

    Attributes:
        when: The rows that the clause is for. In an UPDATE or a DELETE, this is `"matched"`.
        action: What to do with them.
        condition: What else must be true for the clause to apply.
        values: For an update or an insert, the assignments, or how the source's columns are
            assigned to the table's.
        except_columns: The source's columns to leave out when they are assigned by name.
    """

    when: When
    action: Action
    condition: str | None = None
    values: Sequence[Assignment] | Literal["by name", "by position"] = ()
    except_columns: Sequence[str] = ()


@dataclass(frozen=True)
class RowChange:
    """One statement that changes rows.

    Attributes:
        command: Which statement it is. This chooses the table's write mode and isolation level.
        target_name: What the SQL calls the table: an alias, or a namespace and a name.
        clauses: The WHEN clauses of a MERGE, in order. An UPDATE or a DELETE has a single one.
        condition: The ON condition of a MERGE, or the WHERE condition of an UPDATE or a DELETE.
        join_columns: The columns that must be equal in the source and the table, for a MERGE.
        source: What would follow FROM in a query of the other tables, with their aliases. That is
            one item for a MERGE, and the whole FROM or USING list for an UPDATE or a DELETE.
        source_name: What the SQL of a MERGE calls its source, in the same form.
        latest_by: The source's columns that decide which of its rows with one key is used.
        with_clause: The statement's common table expressions, starting with WITH.
        parameters: The values of `$name` parameters. It may hold some that are not used.
        evolve: Whether to add the source's new columns to the table, and widen its numeric types.
    """

    command: Literal["merge", "update", "delete"]
    target_name: tuple[str, ...]
    clauses: Sequence[Clause]
    condition: str | None = None
    join_columns: Sequence[str] = ()
    source: str | None = None
    source_name: tuple[str, ...] = ("",)
    latest_by: Sequence[str] = ()
    with_clause: str = ""
    parameters: Mapping[str, object] = field(default_factory=dict)
    evolve: bool = False

    def expressions(self) -> list[str]:
        """All conditions and values."""
        found = [self.condition]
        for clause in self.clauses:
            found.append(clause.condition)
            found += [] if isinstance(clause.values, str) else [sql for _, sql in clause.values]
        return [sql for sql in found if sql is not None]


@dataclass(frozen=True)
class MergeResult:
    """The number of rows that a merge or `Table.apply_changes` changed.

    Attributes:
        rows_updated: How many rows were updated, whether or not a value differs.
        rows_inserted: How many new rows were added.
        rows_deleted: How many rows were removed.
    """

    rows_updated: int = 0
    rows_inserted: int = 0
    rows_deleted: int = 0
