"""Ways to take one safeguard out of floeberg, to show that the simulation notices.

Each comes with a narrow scenario, in which few seeds are enough.
"""

import functools
import os
import threading

from floeberg._native import Files
from floeberg.catalog import copies, hive, sqlite, sqlite_file
from floeberg.catalog.request import Outcome
from floeberg.commit import attempt, checkpoints, cleanup, pending, snapshot
from floeberg.maintenance import replacement
from floeberg.operations import append_written, cherry_pick, file_writer, new_only, row_snapshot
from floeberg.spec.requirements import AssertCurrentSchemaId

FIXES = {}


def fix(backend, faults, operations):
    def register(take_out):
        scenario = {"backend": backend, "faults": faults, "operations": operations}
        FIXES[take_out.__name__] = (take_out, scenario)

    return register


@fix("sqlite", ["read lock"], ["append", "expire"])
def fresh_connections(patch):
    patch.setattr(sqlite, "connect", functools.cache(sqlite.connect))
    patch.setattr(sqlite, "_close_all", sqlite._OPEN.clear)


@fix("sqlite", ["ctrl-c in commit"], ["append", "read"])
def closing_after_an_interrupt(patch):
    patch.setattr(sqlite._Connection, "close", sqlite.sqlite3.Connection.close)
    patch.setattr(sqlite, "_close_all", sqlite._OPEN.clear)


class _LockOfEachProcess:
    """A fork does not wait for this lock, and the child leaves its parent's connections open."""

    def __init__(self):
        self._locks = {os.getpid(): threading.RLock()}

    def __enter__(self):
        if os.getpid() not in self._locks:
            self._locks[os.getpid()] = threading.RLock()
            self._inherited, sqlite._OPEN = sqlite._OPEN, []
        self._locks[os.getpid()].acquire()

    def __exit__(self, *error):
        self._locks[os.getpid()].release()


@fix("sqlite", ["fork in commit"], ["append"])
def forks_wait_for_sqlite(patch):
    patch.setattr(sqlite, "_IN_USE", _LockOfEachProcess())


@fix("rest", ["409 and a late copy"], ["append"])
def a_refused_request_may_still_land(patch):
    patch.setattr(attempt, "outcome_if_delayed", lambda request, now: Outcome.FAILED)


@fix("sqlite", ["child exits"], ["transaction"])
def only_the_writing_process_cleans_up(patch):
    delete = cleanup.Ledger._delete_unneeded

    def in_any_process(ledger, entries):
        ledger._process = os.getpid()
        delete(ledger, entries)

    patch.setattr(cleanup.Ledger, "_delete_unneeded", in_any_process)


@fix("sqlite", [], ["append", "work_on_a_copy"])
def copies_are_recognized(patch):
    patch.setattr(copies, "_original_folder", lambda database, location: None)


@fix("sqlite", [], ["append_files_then_discard"])
def committed_files_are_not_discarded(patch):
    def discard(writer, files):
        writer._portable.storage.delete(files.paths)

    patch.setattr(file_writer.FileWriter, "discard", discard)


@fix("sqlite", [], ["append_files_twice"])
def written_files_are_committed_once(patch):
    patch.delattr(append_written._WrittenAppend, "updates")
    patch.delattr(append_written._WrittenAppend, "check_before_sending")


@fix("sqlite", [], ["append_to_both", "append"])
def every_pointer_moves_or_none(patch):
    patch.setattr(sqlite_file, "check_all_matched", lambda counts: None)


@fix("rest", ["request dropped"], ["append_to_twin_beside_no_snapshot"])
def a_property_proves_no_other_tables_commit(patch):
    patch.setattr(attempt, "_is_unmistakable", lambda request: True)


@fix("hive", ["lock lost"], ["append"])
def a_lost_lock_is_reported(patch):
    patch.setattr(hive, "LockLostError", hive.CommitStateUnknownError)


@fix("rest", [], ["cherry_pick"])
def a_picked_snapshot_must_still_exist(patch):
    change = cherry_pick.MetadataChange
    patch.setattr(cherry_pick, "MetadataChange", lambda updates: change(lambda state: []))


@fix("rest", [], ["append_null_to_required_column"])
def the_schema_is_a_requirement(patch):
    def without_schema(*arguments, of=pending.requirements_for):
        return [each for each in of(*arguments) if not isinstance(each, AssertCurrentSchemaId)]

    patch.setattr(pending, "requirements_for", without_schema)


@fix("sqlite", [], ["append_null_to_required_column"])
def new_rows_must_fit_the_schema(patch):
    patch.setattr(snapshot, "stricter_columns", lambda written, now: [])


@fix("sqlite", [], ["delete_during_a_compaction"])
def a_compaction_carries_deletes_over(patch):
    settle = replacement.Replacement.settle

    def without_deletes(change, now):
        settle(change, now)
        change._carried = Files()

    patch.setattr(replacement.Replacement, "settle", without_deletes)


@fix("sqlite", [], ["transaction_behind_a_compaction"])
def an_overtaken_writer_follows_its_rows(patch):
    patch.setattr(row_snapshot.RowSnapshot, "_follow_rows", lambda change, now: True)


@fix("sqlite", [], ["stream_the_same_checkpoint_twice"])
def a_checkpoint_is_checked_at_the_commit(patch):
    patch.setattr(checkpoints.CheckpointGuard, "updates", lambda guard, state: [])


@fix("sqlite", [], ["load_new_files"])
def loaded_files_are_checked_at_the_commit(patch):
    record = new_only._Recording
    patch.setattr(new_only, "_Recording", lambda at, read, _, added: record(at, read, {}, added))


@fix("nessie", ["sent twice"], ["append", "update"])
def journal_of_hidden_commits(patch):
    patch.setattr(pending, "journal_updates", lambda table, updates: [])
