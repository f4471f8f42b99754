"""The snapshot of a row-level change, which follows its rows if a compaction moves them."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Protocol

from floeberg._native import Files, Filter, Matches, Plan, UpsertRows
from floeberg.catalog.state import TableState
from floeberg.commit import BranchRead, NewSnapshot, WriteSettings
from floeberg.commit.conflicts import branch_head
from floeberg.operations.data_files import new_files
from floeberg.operations.rewrite import Rewrite, has_lineage
from floeberg.spec.properties import ISOLATION


class FoundRows(Protocol):
    """What a commit needs of `Matches`. On Ray, something else stands in for those."""

    @property
    def row_count(self) -> int: ...
    @property
    def files(self) -> Plan: ...
    @property
    def key_files(self) -> Plan: ...
    def found_again(self, then: Plan, now: Plan, whole_files: bool) -> Matches | None: ...


@dataclass(frozen=True)
class RowsRead:
    """The rows that decided what a change writes.

    Attributes:
        branch: The branch as the change saw it.
        matches: The rows that were found.
        row_filter: The filter of the plan that they were found in.
        check_new_rows: Given a later version of the table, it raises a conflict if other writers
            have added rows that the change should have found.
    """

    branch: BranchRead
    matches: FoundRows
    row_filter: Filter | None
    check_new_rows: Callable[[TableState], None]

    @classmethod
    def by_filter(
        cls,
        read: BranchRead,
        matches: FoundRows,
        row_filter: Filter,
        command: str,
        holds_any: Callable[[Plan], bool] = lambda plan: plan.count() > 0,
    ) -> "RowsRead":
        """Rows that match a filter. `holds_any` tells whether other writers' new files have one."""
        serializable = ISOLATION[command].of(read.state.metadata) == "serializable"

        def check(now: TableState) -> None:
            if serializable:
                read.check_no_new_rows(now, row_filter, holds_any)

        return cls(read, matches, row_filter, check)

    @classmethod
    def by_key(cls, read: BranchRead, matches: Matches, keys: UpsertRows) -> "RowsRead":
        """Rows with certain keys, which the change inserts if they are missing.

        If another writer has inserted one of them, it would be duplicated. So that is a conflict at
        any isolation level.
        """
        bound = keys.filter

        def check(now: TableState) -> None:
            read.check_no_new_rows(now, bound, lambda new: len(new.match_keys(keys).key_files) > 0)

        return cls(read, matches, bound, check)


class RowSnapshot(NewSnapshot):
    """One snapshot of the rewritten `files` and the `inserted` ones.

    A compaction changes no row, so it is no reason to fail. If one has replaced the files that the
    change read, their rows are found in the new files and removed from those instead. The new
    versions of the rows are still right, and are not computed again.
    """

    def __init__(
        self,
        rows: RowsRead,
        files: Rewrite,
        settings: WriteSettings,
        inserted: Files | None = None,
        summary: Mapping[str, str] | None = None,
    ) -> None:
        self._rows, self._files, self._read = rows, files, rows.branch
        self._inserted = Files() if inserted is None else inserted
        self._is_overwrite = bool(summary)
        self._all_files: Plan | None = None
        """The unfiltered plan that the rows were last found in, if they have been found again."""
        self._written_later: list[str] = []
        self._is_provisional = len(files.data) > 0 and _has_provisional_lineage(rows)
        operation, added, removed = self._contents()
        super().__init__(
            self._read.state,
            settings,
            operation,
            added,
            removed,
            validate=self._catch_up,
            summary=summary,
        )

    def written_files(self) -> Iterable[str]:
        return [*super().written_files(), *self._written_later]

    def counts(self) -> tuple[int, int, int, int]:
        """Rows that a rewrite only copies are not counted."""
        return self._inserted.record_count, self._rows.matches.row_count, *super().counts()[2:]

    def _contents(self) -> tuple[str, Files, Files]:
        """The snapshot's operation, the files that it adds, and those that it removes."""
        files = self._files
        data = files.data + self._inserted
        if len(files.removed) or len(files.deletes) or self._is_overwrite:
            operation = "overwrite" if len(data) else "delete"
        else:
            operation = "append" if len(data) else "delete"
        return operation, data + files.deletes, files.removed

    def _catch_up(self, now: TableState) -> None:
        read, rows = self._read, self._rows
        read.check_same_meaning(now)
        must_renumber = self._is_provisional and _counters(now) != _counters(read.state)
        if must_renumber and not (read.was_compacted(now) and _had_row_ids(read)):
            read.conflict("it took the row ids or the sequence number of this transaction's rows")
        reason = read.change_to_files(now, rows.matches.key_files, rows.row_filter)
        if not reason and self._all_files is not None:
            # The compaction that the rows were followed into may since have been rolled back.
            reason = rows.matches.key_files.changed_in(now.plan(branch_head(now, self.branch)))
        if reason and not read.was_compacted(now):
            read.conflict(reason)
        rows.check_new_rows(now)
        if reason and not self._follow_rows(now):
            read.conflict(reason)
        if must_renumber:
            self._renumber(now)
        if reason or must_renumber:
            self.replace_files(now, *self._contents())

    def _follow_rows(self, now: TableState) -> bool:
        """Remove the rows from the files that now hold them. Returns False if a row is gone."""
        files, plan = self._files, now.plan(branch_head(now, self.branch))
        then = self._read.plan() if self._all_files is None else self._all_files
        if (matches := self._rows.matches.found_again(then, plan, files.is_copy)) is None:
            return False
        if files.is_copy:
            lineage = has_lineage(now)
            with new_files(now, lineage=lineage, lineage_below=self._own_lineage(now)) as writer:
                matches.write_survivors(writer, lineage=lineage)
                data = files.data + self._own(writer.finish())
            self._files = replace(files, data=data, removed=matches.files.data_files())
        elif len(files.removed) or len(files.deletes):
            deletes, removed = matches.write_deletes()
            self._files = replace(files, deletes=self._own(deletes), removed=removed)
        self._rows, self._all_files = replace(self._rows, matches=matches, row_filter=None), plan
        return True

    def _renumber(self, now: TableState) -> None:
        """Write the rows again without the lineage that this commit's earlier steps gave them."""
        limits = self._own_lineage(self._read.state)
        with new_files(now, lineage=True, lineage_below=limits) as writer:
            writer.write_all(now.files.plan_files(self._files.data).read(lineage=True))
            self._files = replace(self._files, data=self._own(writer.finish()))
        self._is_provisional = False

    def _own_lineage(self, state: TableState) -> tuple[int, int] | None:
        """The first row id and the first sequence number that this commit's earlier steps took."""
        own = (state.metadata.snapshot_by_id(each.snapshot_id) for each in self._read.own[::-1])
        first = next(filter(None, own), None)
        return None if first is None else (first.first_row_id or 0, first.sequence_number)

    def _own(self, files: Files) -> Files:
        self._written_later += files.paths()
        return files


def _has_provisional_lineage(rows: RowsRead) -> bool:
    """Whether rows were copied with lineage that an earlier step of the same commit gave them.

    Those numbers change if another commit comes first, and the copies would then be wrong.
    """
    read, files = rows.branch, rows.matches.files
    if not (read.own and has_lineage(read.state) and len(files)):
        return False
    if not _had_row_ids(read):
        return True
    paths = {*files.data_files().paths()}
    added = (read.state.files.changes_of(snapshot.to_json())[0] for snapshot in read.own)
    return any(paths.intersection(files.paths()) for files in added)


def _had_row_ids(read: BranchRead) -> bool:
    """Whether the committed rows have ids. After an upgrade, the next commit assigns them."""
    start = read.state.metadata.snapshot_by_id(read.start_id)
    return start is None or start.first_row_id is not None


def _counters(state: TableState) -> tuple[int | None, int]:
    """The counters from which the next commit takes its row ids and its sequence number."""
    return state.metadata.next_row_id, state.metadata.last_sequence_number
