"""Random writes and maintenance steps, compared with a model that keeps rows as dicts."""

import itertools
import os
from collections import Counter

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import rule, run_state_machine_as_test

from tests.operations.test_model import FILTER, PICK, WRITE, Machine, choose
from tests.support.maintenance import NOW, Meanwhile, assert_exact, replayed, stray
from tests.support.oracles import assert_same_rows, comparable_rows, duckdb_rows
from tests.support.tables import every_kind, settings_of

pytestmark = pytest.mark.servers


class Maintained(Machine):
    """`snapshots` holds the rows of those that are kept, and is checked after each deletion."""

    def lineage(self):
        reader = self.table._state.plan(self.table.current_snapshot()).read(["*"], lineage=True)
        return Counter(tuple(row.values()) for batch in reader for row in batch.to_pylist())

    @rule(pick=PICK, choice=st.none() | FILTER, everything=st.booleans(), tiny=st.booleans())
    def compact(self, pick, choice, everything, tiny):
        branch, lineage = choose(self.branches, pick), self.lineage()
        sorts = everything and not self.table.sort_order().is_unsorted
        self.table.maintenance.compact(
            choice and self.condition(choice)[0],
            strategy="sort" if sorts else "binpack",
            rewrite_all=everything,
            max_group_bytes=2000 if tiny else None,
            branch=branch,
        )
        self.record(branch, self.branches[branch])
        assert self.lineage() == lineage or any(None in row[-2:] for row in lineage)

    @rule(writes=st.lists(WRITE, min_size=1, max_size=2))
    def compact_beside_a_writer(self, writes):
        def rival(write):
            table = self.catalog.load_table(self.table.name())
            self.branches["main"] = self.apply(table, self.branches["main"], write)

        writers = Meanwhile(*(lambda write=write: rival(write) for write in writes))
        self.table.maintenance.compact(rewrite_all=True, max_group_bytes=2000, executor=writers)
        self.record("main", self.branches["main"])

    @rule(pick=PICK)
    def rewrite_manifests(self, pick):
        branch = choose(self.branches, pick)
        self.table.maintenance.rewrite_manifests(branch=branch)
        self.record(branch, self.branches[branch])

    @rule(last=st.integers(1, 4), pick=st.none() | PICK)
    def expire(self, last, pick):
        if pick is not None:
            tag = choose(self.snapshots, pick), f"t{next(self.fresh)}"
            self.table.manage_snapshots().create_tag(*tag).commit()
        refs = self.table.refs()
        report = self.table.maintenance.expire_snapshots(NOW, last)
        assert self.table.refs() == refs
        for snapshot_id in report.expired_snapshots:
            self.snapshots.pop(snapshot_id, None)
            self.appended.pop(snapshot_id, None)
        summaries = [snapshot.summary for snapshot in self.table.snapshots()]
        self.keys &= {summary.get("floeberg.idempotency-key") for summary in summaries}
        # The base machine needs an append to cherry-pick.
        self.write(("append", [(0, 0, 0)], (0, "IS NULL", 0), 0), 0)
        self.every_snapshot_has_its_rows()

    @rule()
    def remove_orphans(self):
        orphan = stray(f"{self.table.location()}/data/orphan.parquet")
        assert self.table.maintenance.remove_orphans(NOW).paths == (orphan,)

    @rule()
    def run(self):
        self.table.maintenance.run()
        self.record("main", self.branches["main"])

    @rule(end=PICK, start=PICK, choice=st.none() | FILTER)
    def replay(self, end, start, choice):
        metadata = self.table.metadata
        last = metadata.snapshot_by_id(choose(self.snapshots, end))
        line = [s.snapshot_id for s in metadata.ancestors(last) if s.snapshot_id in self.snapshots]
        text, passes = self.condition(choice) if choice else (None, lambda row: True)
        ends = choose(line, start), last.snapshot_id
        old, new = (self.arrow([*filter(passes, self.snapshots[at][0])]) for at in ends)
        changes = self.table.changes(*ends, row_filter=text).to_arrow()
        assert replayed(old, changes) == Counter(comparable_rows(new))
        kinds = {(*row, commit): set() for *row, _, commit in comparable_rows(changes)}
        for *row, kind, commit in comparable_rows(changes):
            kinds[(*row, commit)].add(kind)
        assert all(len(both) == 1 for both in kinds.values()), "a row was only carried over"

    def every_snapshot_has_its_rows(self):
        for snapshot_id, (rows, names) in self.snapshots.items():
            found = self.table.scan(snapshot_id=snapshot_id).to_arrow()
            assert_same_rows(found, self.arrow(rows, names))

    def teardown(self):
        self.every_snapshot_has_its_rows()
        for end in range(len(self.snapshots))[-3:]:
            self.replay(end, -1, None)
        assert_exact(self.table)
        assert self.table.maintenance.verify(deep=True).problems == ()
        assert_same_rows(duckdb_rows(self.table), self.arrow(self.branches["main"]))


@every_kind
def test_maintenance_changes_no_rows_and_changelogs_replay(catalog, version, mode):
    """FLOEBERG_MODEL_RUNS asks for a longer search."""
    catalog.create_namespace("db")
    numbers = itertools.count()
    properties = settings_of(version, mode) | {
        "commit.manifest.min-count-to-merge": 4,
        "write.metadata.previous-versions-max": 1000,
    }
    runs = int(os.environ.get("FLOEBERG_MODEL_RUNS", "8"))
    run_state_machine_as_test(
        lambda: Maintained(catalog, f"db.t{next(numbers)}", properties),
        settings=settings(max_examples=runs, stateful_step_count=25),
    )
