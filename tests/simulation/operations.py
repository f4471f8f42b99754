"""What the actors do. Each write leaves a mark of its own, so the final rows show how often it
was applied, in whatever order the writes came.

Operation number `k` owns the first table's row `k`, the new ids `100 * k` and `100 * k + 1`, and
one digit of a counter that all share. The table `db.twin` starts with the same rows, and operations
on both tables leave their marks there too.
"""

import atexit
import json
import shutil
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import datetime, timedelta, timezone

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

import floeberg as fb
from tests.simulation.world import Violation
from tests.support.ray_stand_in import in_blocks

COUNTER = 0
"""The id of the row whose `n` is the shared counter."""
OPERATIONS = {}
ON_SECOND_TABLE = ("write_second_table", "create_second_table")
ON_SECOND_TABLE += ("write_second_table_from_new_files",)
ON_BOTH_TABLES = ("append_to_both", "change_both", "append_to_twin_beside_no_snapshot", "script")


def rows(*ids, n=0, note="text", **more):
    columns = {"id": ids, "n": [n] * len(ids), "note": pa.array([note] * len(ids), pa.string())}
    return pa.table(columns | more)


@dataclass(eq=False)
class Call:
    """One operation, and what came of it."""

    name: str
    number: int
    run: object
    catalog: fb.Catalog = None
    table: fb.Table = None
    outcome: str = "not begun"
    """Once the call has ended, this is "acknowledged", "failed" or "unknown"."""
    marks: set = field(default_factory=set)
    """Which of `adds`, `deletes`, `counts`, `sets` and `evolves` it does if it is applied."""
    twin_marks: set = field(default_factory=set)
    """The same for the table `db.twin`."""

    @property
    def ids(self):
        return 100 * self.number, 100 * self.number + 1

    @property
    def digit(self):
        return 4**self.number

    def meanwhile(self, action):
        """Another client does `action` just before this one's next commit reaches the catalog."""
        send = self.catalog._backend.commit

        def late(request):
            del self.catalog._backend.commit
            with self.run.world.outside():
                action(self.run.backend.open().load_table("db.t"))
            return send(request)

        self.catalog._backend.commit = late


def operation(role, *marks, twin=()):
    def register(function):
        OPERATIONS[function.__name__] = (role, function, {*marks}, {*twin})
        return function

    return register


@operation("writer", "adds")
def append(call):
    key = call.run.world.dice.choice([None, f"load-{call.number}"])
    call.table.append(rows(*call.ids), idempotency_key=key)


@operation("writer", "adds", "evolves")
def append_with_new_column(call):
    call.table.append(rows(*call.ids, **{f"c{call.number}": call.ids}), evolve=True)


@operation("writer", "adds")
def write_second_table(call):
    call.catalog.write("db.second", rows(*call.ids), properties=call.run.properties)


@operation("writer", "adds")
def create_second_table(call):
    schema, properties = rows(0).schema, call.run.properties
    with call.catalog.create_table_transaction("db.second", schema, properties=properties) as new:
        for key in call.ids:
            new.append(rows(key))


@operation("writer", "adds")
def commit_raw_updates(call):
    """As a tool does that writes its own manifests."""
    table = call.table.refresh()
    staged = table.transaction()
    staged.append(rows(*call.ids))
    head, new = table.current_snapshot(), staged.table_metadata.current_snapshot()
    ref = {"ref-name": "main", "type": "branch", "snapshot-id": new.snapshot_id}
    call.catalog.commit_table(
        table,
        [{"type": "assert-ref-snapshot-id", "ref": "main", "snapshot-id": head.snapshot_id}],
        [
            {"action": "add-snapshot", "snapshot": json.loads(new.to_json())},
            {"action": "set-snapshot-ref", **ref},
        ],
    )


@operation("writer", "deletes")
def delete(call):
    call.table.delete(f"id = {call.number}")


@operation("writer", "counts")
def update(call):
    call.table.update({"n": pc.field("n") + call.digit}, f"id = {COUNTER}")


@operation("writer", "adds", "sets")
def upsert(call):
    call.table.upsert(rows(call.number, *call.ids, n=1), "id")


@operation("writer", "deletes")
def delete_keys(call):
    call.table.delete(pa.table({"id": [call.number]}))


@operation("writer", "adds", "deletes", "counts")
def merge(call, source=lambda call, rows: rows):
    merger = call.table.merge(source(call, rows(COUNTER, call.number, *call.ids)), on="id")
    merger.when_matched_update({"n": f"t.n + {call.digit}"}, f"s.id = {COUNTER}")
    merger.when_matched_delete().when_not_matched_insert_all().execute()


@operation("writer", "adds", "deletes")
def overwrite(call):
    call.table.overwrite(rows(*call.ids), f"id in {(call.number, *call.ids)}")


def _on_ray(call, given):
    """A dataset that claims to be small, or large enough to be divided into buckets."""
    return in_blocks(given, 2, size=call.run.world.dice.choice([1, 1 << 40]))


@operation("writer", "adds", "sets")
def upsert_on_ray(call):
    call.table.upsert(_on_ray(call, rows(call.number, *call.ids, n=1)), "id")


@operation("writer", "adds", "deletes", "counts")
def merge_on_ray(call):
    merge(call, _on_ray)


@operation("writer", "adds", "deletes")
def overwrite_on_ray(call):
    call.table.overwrite(_on_ray(call, rows(*call.ids)), f"id in {(call.number, *call.ids)}")


@operation("writer", "adds", "deletes", "counts")
def transaction(call):
    with call.table.transaction() as changes:
        changes.append(rows(*call.ids))
        changes.delete(f"id = {call.number}")
        changes.update({"n": pc.field("n") + call.digit}, f"id = {COUNTER}")
        changes.set_properties({f"p{call.number}": "set"})


@operation("writer", "adds", "deletes")
def transaction_behind_a_compaction(call):
    with call.table.transaction() as changes:
        changes.upsert(rows(*call.ids), "id")
        changes.delete(f"id = {call.number}")
        call.meanwhile(lambda other: _try(other.maintenance.compact, rewrite_all=True))


@operation("writer", "deletes")
def delete_during_a_compaction(call):
    _delete_during(call, compact)


@operation("writer", "deletes")
def delete_during_a_clustering(call):
    _delete_during(call, cluster)


def _delete_during(call, rewrite):
    deleted = []

    def delete_now(other):
        call.outcome = "unknown"
        _try(lambda: deleted.append(other.delete(f"id = {call.number}")))

    call.meanwhile(delete_now)
    rewrite(call)
    if not deleted:
        delete(call)


def _try(action, *arguments, **more):
    with suppress(fb.FloebergError):
        action(*arguments, **more)


def _changes(call):
    return rows(call.number, *call.ids).append_column("op", pa.array([*"dcu"]))


@operation("writer", "adds", "deletes")
def apply_changes(call):
    call.table.apply_changes(_changes(call), "id", op="op", checkpoint={f"s{call.number}": 1})


@contextmanager
def _stream(table, **arguments):
    """Without a timer, a stream commits and does its upkeep in the actor's own thread."""
    stream = None
    try:
        with (stream := table.stream(commit_every=None, **arguments)):
            yield stream
    finally:
        if stream:
            atexit.unregister(stream.close)


@operation("writer", "adds", "deletes")
def stream_changes(call):
    with _stream(call.table, key="id", op="op", retain_last=2) as stream:
        stream.write(_changes(call))


@operation("writer", "adds")
def stream_the_same_checkpoint_twice(call):
    """Another process resumes from the same checkpoint, as after a failover."""

    def append_once(table):
        with _stream(table, maintain=False) as stream:
            stream.write(rows(*call.ids), checkpoint={f"s{call.number}": 1})

    def other_process(table):
        call.outcome = "unknown"
        _try(append_once, table)

    call.meanwhile(other_process)
    append_once(call.table)


def _deliver(call, folder):
    """Put the call's rows into a landing folder, and return that."""
    landing = call.run.warehouse.with_name(folder)
    with call.run.world.outside():
        landing.mkdir(exist_ok=True)
        pq.write_table(rows(*call.ids), landing / f"{call.number}.parquet")
    return landing


@operation("writer", "adds")
def load_new_files(call):
    """All calls share the folder, so a later one loads the file of a call that failed."""
    landing, call.outcome = _deliver(call, "landing"), "unknown"
    if call.run.world.dice.random() < 0.3:
        call.meanwhile(lambda other: _try(other.append, landing, new_only=True))
    call.table.append(landing, new_only=True)


@operation("writer", "adds")
def upsert_new_files_of_its_own(call):
    """It shares the table's record with the other loads, but none of their files."""
    call.table.upsert(_deliver(call, f"landing{call.number}"), "id", new_only=True)


@operation("writer", "adds")
def write_second_table_from_new_files(call):
    landing, call.outcome = _deliver(call, "second landing"), "unknown"
    call.catalog.write("db.second", landing, properties=call.run.properties, new_only=True)


@operation("writer")
def adopt(call):
    """All calls share a Hive lake that only grows, so its table may never lose a row."""
    run, lake = call.run, _deliver(call, "source")
    stated = {"properties": run.properties}
    if run.world.dice.random() < 0.3:
        call.meanwhile(lambda other: _try(other.catalog.adopt, "db.adopted", lake, **stated))
    table = call.catalog.adopt("db.adopted", lake, **stated)
    run.adopted += call.ids
    if run.world.dice.random() < 0.3 and table._state.has_history:
        table.maintenance.compact(rewrite_all=True)
        table.maintenance.expire_snapshots(retain_last=1)


@operation("writer", "adds", twin=["adds"])
def append_to_both(call):
    key = call.run.world.dice.choice([None, f"load-{call.number}"])
    with call.catalog.transaction() as changes:
        for name in call.run.world.dice.sample(["db.t", "db.twin"], 2):
            changes.table(name).append(rows(*call.ids), idempotency_key=key)


@operation("writer", "deletes", "counts", twin=["adds", "counts"])
def change_both(call):
    with call.catalog.transaction() as changes:
        changes.table("db.t").delete(f"id = {call.number}")
        changes.table("db.twin").append(rows(*call.ids))
        for name in ("db.t", "db.twin"):
            changes.table(name).update({"n": pc.field("n") + call.digit}, f"id = {COUNTER}")


@operation("writer", twin=["adds"])
def append_to_twin_beside_no_snapshot(call):
    """The other table's request leaves no snapshot to look for, or changes nothing at all."""
    with call.catalog.transaction() as changes:
        changes.table("db.twin").append(rows(*call.ids))
        if call.run.world.dice.random() < 0.5:
            changes.table("db.t").set_properties({"shared": str(call.number % 2)})
        else:
            changes.table("db.t").delete("id < -1000")


@operation("writer", "deletes", twin=["adds", "counts"])
def script(call):
    statements = f"""BEGIN;
        DELETE FROM db.t WHERE id IN (SELECT {call.number});
        INSERT INTO db.twin FROM new;
        UPDATE db.twin SET n = n + {call.digit} WHERE id = {COUNTER};
        COMMIT"""
    call.catalog.execute(statements, tables={"new": rows(*call.ids)})


@operation("writer", twin=["adds"])
def replace_twin(call):
    statement = "REPLACE TABLE db.twin AS SELECT * FROM db.twin UNION ALL SELECT * FROM new"
    call.catalog.execute(statement, tables={"new": rows(*call.ids)})


@operation("writer", twin=["counts"])
def update_twin(call):
    table = call.catalog.load_table("db.twin")
    table.update({"n": pc.field("n") + call.digit}, f"id = {COUNTER}")


@operation("writer", "adds")
def append_files_then_discard(call):
    writer = call.table.file_writer()
    files = writer.write(rows(*call.ids))
    try:
        call.table.append_files(files)
    finally:
        with suppress(fb.FloebergError):
            writer.discard(files)


@operation("writer", "adds")
def append_files_twice(call):
    files = call.table.file_writer().write(rows(*call.ids))
    try:
        call.table.append_files(files)
    finally:
        # An engine that took over a lost Hive lock has finished by then.
        call.run.world.sleep(0.5)
        call.outcome = "unknown"
        # A forked child has only a copy of the simulated server, so it must not commit.
        if not call.run.world.is_child:
            with suppress(fb.FloebergError):
                if call.run.world.dice.random() < 0.7:
                    compact(call)
                    expire(call)
                call.table.append_files(files)


@operation("writer", "adds")
def cherry_pick(call):
    table, branch = call.table.refresh(), f"audit{call.number}"
    with table.transaction() as changes:
        head = table.current_snapshot().snapshot_id
        changes.manage_snapshots().create_branch(head, branch).commit()
        # With two snapshots, the pick cannot be a fast-forward.
        changes.append(rows(-call.number), branch=branch)
        changes.append(rows(*call.ids), branch=branch)
        picked = changes.table_metadata.snapshot_by_name(branch).snapshot_id
        changes.manage_snapshots().remove_branch(branch).commit()
    if call.run.world.dice.random() < 0.5:
        soon = datetime.now(timezone.utc) + timedelta(minutes=1)
        call.meanwhile(lambda other: other.maintenance.expire_snapshots(older_than=soon))
    table.manage_snapshots().cherrypick(picked).commit()


@operation("writer", "adds", "deletes")
def publish(call):
    table, branch = call.table.refresh(), f"audit{call.number}"
    with table.transaction() as changes:
        changes.manage_snapshots().create_branch(None, branch).commit()
        changes.append(rows(*call.ids), branch=branch)
        changes.delete(f"id = {call.number}", branch=branch)
    try:
        table.publish(branch)
    finally:
        if call.run.world.dice.random() < 0.3 and not call.run.world.is_child:
            call.outcome = "unknown"
            call.run.world.sleep(0.5)
            _try(lambda: table.refresh().publish(branch))


@operation("writer", "adds")
def restore_and_append(call):
    """In one commit, rows are added, and a mistake is made and undone."""
    with call.table.refresh().transaction() as changes:
        # An earlier snapshot would bring back its schema, which other operations rely on.
        good = changes.append(rows(*call.ids)).snapshot_id
        changes.delete(f"id <= {call.number}")
        changes.restore(good)


@operation("writer", "adds")
def append_null_to_required_column(call):
    def require(other):
        while not other.refresh().schema().find_field("note").required:
            with suppress(fb.CommitConflictError):
                schema = other.update_schema(allow_incompatible_changes=True)
                schema.update_column("note", required=True).commit()

    if call.run.world.dice.random() < 0.5:
        call.meanwhile(require)
    else:
        with call.run.world.outside():
            require(call.run.backend.open().load_table("db.t"))
    call.table.append(rows(*call.ids, note=None))
    raise Violation("a null was committed to a required column")


@operation("writer", "deletes")
def erase(call):
    """The rows leave in one commit, and an error may come from the steps after it."""
    try:
        call.table.erase(f"id = {call.number}")
    except fb.FloebergError:
        call.outcome = "unknown"
        raise


@operation("maintainer")
def compact(call):
    call.table.maintenance.compact(rewrite_all=True)


@operation("maintainer")
def compact_group_by_group(call):
    call.table.maintenance.compact(rewrite_all=True, max_group_bytes=1)


@operation("maintainer")
def cluster(call):
    call.table.maintenance.compact(strategy="cluster", cluster_by=["n", "bucket(4, id)"])


@operation("maintainer")
def run_maintenance(call):
    call.table.maintenance.run()


@operation("maintainer")
def expire(call):
    call.table.maintenance.expire_snapshots(retain_last=1)


@operation("maintainer")
def expire_chosen_snapshots(call):
    call.table.maintenance.expire_snapshots().older_than(timedelta(0)).commit()


@operation("maintainer")
def expire_twin(call):
    call.catalog.load_table("db.twin").maintenance.expire_snapshots(retain_last=1)


@operation("maintainer")
def rewrite_manifests(call):
    call.table.maintenance.rewrite_manifests()


@operation("maintainer")
def build_index(call):
    call.table.maintenance.build_index()
    # The other actors share this process's cache, and would otherwise never read the index.
    fb.clear_cache()


@operation("maintainer")
def build_and_drop_index(call):
    build_index(call)
    call.table.maintenance.drop_index()


@operation("maintainer")
def compute_statistics(call):
    """A sketch of a few ids is exact, so it must count the rows of the snapshot that it names."""
    upkeep = call.table.maintenance
    if call.run.world.dice.random() < 0.3:
        call.meanwhile(lambda other: _try(other.maintenance.compute_statistics, "n"))
    report = upkeep.compute_statistics(call.run.world.dice.choice([None, "id"]))
    with call.run.world.outside(), suppress(fb.NoSuchFileError, fb.NoSuchSnapshotError):
        count = call.table.scan(snapshot_id=report.snapshot_id).to_arrow().num_rows
        if report.distinct_values["id"] != count:
            raise Violation(f"{report.distinct_values} were sketched of {count} rows")


@operation("maintainer")
def work_on_a_copy(call):
    run = call.run
    if not (run.warehouse / "catalog.db").exists():
        return
    copy = run.warehouse.with_name(f"copy{call.number}")
    with run.world.outside():
        shutil.copytree(run.warehouse, copy)
    with fb.load_catalog(warehouse=copy) as catalog, suppress(fb.UnsupportedError):
        if run.world.dice.random() < 0.5:
            catalog.purge_table("db.t")
        else:
            upkeep = catalog.load_table("db.t").maintenance
            upkeep.compact(rewrite_all=True)
            upkeep.expire_snapshots(retain_last=1)


@operation("maintainer")
def relocate_a_copy(call):
    """Once it is relocated, a copy is changed and purged, which the original must not notice."""
    run = call.run
    if not (run.warehouse / "catalog.db").exists():
        return
    copy = run.warehouse.with_name(f"relocated{call.number}")
    before = [other for other in run.calls if other.outcome == "acknowledged"]
    with run.world.outside():
        shutil.copytree(run.warehouse, copy)
    with fb.load_catalog(warehouse=copy) as catalog:
        try:
            catalog.relocate()
        finally:
            with run.world.outside():
                catalog.relocate()
                run.check_read(catalog.load_table("db.t").scan().to_arrow().to_pylist(), before)
        upkeep = catalog.load_table("db.t").maintenance
        upkeep.compact(rewrite_all=True)
        upkeep.expire_snapshots(retain_last=1)
        catalog.purge_table("db.t")


@operation("maintainer")
def back_up(call):
    """All calls of a run share one backup, so each goes on from what the last one left."""
    run = call.run
    before = [other for other in run.calls if other.outcome == "acknowledged"]
    with fb.load_catalog(warehouse=run.warehouse.with_name("backup")) as backup:
        is_done = False
        try:
            call.catalog.copy_table("db.t", to=backup)
            is_done = True
        finally:
            with run.world.outside():
                if is_done or backup.table_exists("db.t"):
                    copy = backup.load_table("db.t")
                    if problems := copy.maintenance.verify().problems:
                        raise Violation(f"the backup is damaged: {problems}")
                    run.check_read(copy.scan().to_arrow().to_pylist(), before if is_done else [])


@operation("reader")
def read(call):
    before = [other for other in call.run.calls if other.outcome == "acknowledged"]
    # A snapshot can expire while it is being read.
    with suppress(fb.NoSuchFileError):
        call.run.check_read(call.table.refresh().scan().to_arrow().to_pylist(), before)


@operation("reader")
def follow(call):
    # Format version 1 has no checkpoints.
    with suppress(fb.NoSuchFileError, fb.UnsupportedError):
        found = call.table.changes(checkpoint=0, consumer="reader").to_arrow().to_pylist()
        call.run.check_read(found, [])


@operation("reader")
def read_both(call):
    with suppress(fb.NoSuchFileError):
        names = call.run.world.dice.sample(["db.t", "db.twin"], 2)
        found = {n: call.catalog.load_table(n).scan().to_arrow().to_pylist() for n in names}
        call.run.check_read_of_both(found)
