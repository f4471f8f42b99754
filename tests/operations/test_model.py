"""Random sequences of every operation, against lists of dicts."""

import contextlib
import copy
import itertools
import os

import pyarrow as pa
import pyarrow.compute as pc
from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

import floeberg as fb
from tests.support.oracles import assert_same_rows, duckdb_rows, pyiceberg_table
from tests.support.tables import assert_tidy, every_kind, settings_of

# The model knows columns by keys that are never reused, as the table does by field ids.
KEY, GROUP = 0, 1
PICK = st.integers(0, 99)
CELL = st.none() | st.integers(-3, 6)
ROWS = st.lists(st.tuples(st.integers(-5, 12), CELL, CELL), max_size=6)
TESTS = {
    "= {}": lambda x, n: x is not None and x == n,
    "!= {}": lambda x, n: x is not None and x != n,
    "< {}": lambda x, n: x is not None and x < n,
    ">= {}": lambda x, n: x is not None and x >= n,
    "NOT IN ({}, 2)": lambda x, n: x is not None and x not in (n, 2),
    "IS NULL": lambda x, n: x is None,
}
FILTER = st.tuples(PICK, st.sampled_from(sorted(TESTS)), st.integers(-3, 8))
TERMS = {
    "group": (GROUP, "identity", lambda x: x),
    "fours": (KEY, "truncate[4]", lambda x: x - x % 4),
    "twos": (GROUP, "truncate[2]", lambda x: None if x is None else x - x % 2),
}
WRITE = st.tuples(
    st.sampled_from(["append", "delete", "update", "overwrite", "dynamic", "upsert"]),
    ROWS,
    FILTER,
    PICK,
)


class Machine(RuleBasedStateMachine):
    def __init__(self, catalog, name, properties):
        super().__init__()
        self.catalog, self.fresh = catalog, itertools.count(3)
        self.names = {KEY: "id", GROUP: "g", 2: "c2"}
        self.table = catalog.create_table(
            name, dict.fromkeys(self.names.values(), "int"), properties=properties
        )
        self.first_version = self.table.format_version
        self.defaults, self.terms = {}, set()
        self.branches = {"main": []}
        self.snapshots = {}
        self.appended = {}
        self.keys = set()

    def arrow(self, rows, names=None):
        return pa.table(
            {
                name: pa.array([row.get(key, self.defaults.get(key)) for row in rows], pa.int64())
                for key, name in (names or self.names).items()
            }
        )

    def given(self, tuples):
        """Rows that hold every column, all but the first two with the same value."""
        return [dict.fromkeys(self.names, c) | {KEY: k, GROUP: g} for k, g, c in tuples]

    def cell(self, row, key):
        return row.get(key, self.defaults.get(key))

    def condition(self, choice):
        pick, test, number = choice
        key = choose(self.names, pick)
        text = f"{self.names[key]} {test.format(number)}"
        return text, lambda row: TESTS[test](self.cell(row, key), number)

    def apply(self, target, old, write, **how):
        """Make a write on `target`, if there is one, and return what the rows `old` become."""
        kind, tuples, choice, pick = write
        rows, (text, passes) = self.given(tuples), self.condition(choice)
        column = choose([key for key in self.names if key != KEY], pick)

        def call(method, *arguments, returns=None):
            if target is not None:
                result = getattr(target, method)(*arguments, **how)
                assert returns is None or result == returns

        if kind == "delete":
            call("delete", text, returns=sum(map(passes, old)))
            return [row for row in old if not passes(row)]
        if kind == "update":
            value = pc.field(self.names[KEY]) - 1 if pick % 2 else None
            call("update", {self.names[column]: value}, text, returns=sum(map(passes, old)))
            return [r | {column: r[KEY] - 1 if pick % 2 else None} if passes(r) else r for r in old]
        if kind == "overwrite":
            rows = [*filter(passes, rows)]
            call("overwrite", self.arrow(rows), text)
            return [row for row in old if not passes(row)] + rows
        if kind == "dynamic" and self.terms:
            call("dynamic_partition_overwrite", self.arrow(rows))
            replaced = {self.partition(row) for row in rows}
            return [row for row in old if self.partition(row) not in replaced] + rows
        if kind == "upsert":
            new = {row[KEY]: {KEY: row[KEY], column: row[column]} for row in rows}
            names = {key: self.names[key] for key in (column, KEY)}
            call("upsert", self.arrow(new.values(), names), self.names[KEY])
            known = {row[KEY] for row in old}
            inserted = [row for key, row in new.items() if key not in known]
            return [row | new.get(row[KEY], {}) for row in old] + inserted
        call("append", self.arrow(rows))
        return old + rows

    def partition(self, row):
        return tuple(TERMS[term][2](row.get(TERMS[term][0])) for term in sorted(self.terms))

    def record(self, branch, rows):
        self.branches[branch] = rows
        if snapshot := self.table.snapshot_by_name(branch):
            self.snapshots.setdefault(snapshot.snapshot_id, (rows, copy.copy(self.names)))

    @initialize(tuples=ROWS, term=st.none() | st.sampled_from(sorted(TERMS)))
    def start(self, tuples, term):
        if term:
            self.repartition(term)
        self.write(("append", [(0, 0, 0), (1, 0, None), *tuples], (0, "IS NULL", 0), 0), 0)

    @rule(write=WRITE, pick=PICK)
    def write(self, write, pick):
        branch = choose(self.branches, pick)
        old, before = self.branches[branch], self.table.snapshot_by_name(branch)
        self.record(branch, self.apply(self.table, old, write, branch=branch))
        if write[0] == "append" and (after := self.table.snapshot_by_name(branch)) != before:
            self.appended[after.snapshot_id] = self.branches[branch][len(old) :]

    @rule(first=WRITE, second=WRITE)
    def write_behind_another_writer(self, first, second):
        rows = self.apply(self.catalog.load_table(self.table.name()), self.branches["main"], first)
        if second[0] in ("overwrite", "dynamic"):
            self.table.refresh()
        self.record("main", self.apply(self.table, rows, second))
        self.table.refresh()

    @rule(writes=st.lists(WRITE, min_size=1, max_size=3), keep=st.booleans())
    def transaction(self, writes, keep):
        rows, tx = self.branches["main"], self.table.transaction()
        for write in writes:
            rows = self.apply(tx, rows, write)
        if keep:
            tx.commit_transaction()
            self.record("main", rows)
        else:
            tx.abort()

    @rule(ours=st.lists(WRITE, min_size=1, max_size=2), theirs=WRITE)
    def transaction_beside_another_writer(self, ours, theirs):
        """It conflicts, or else ends as if it had begun after the other's commit."""
        rows, tx = self.branches["main"], self.table.transaction()
        for write in ours:
            rows = self.apply(tx, rows, write)
        rows = self.apply(self.catalog.load_table(self.table.name()), self.branches["main"], theirs)
        with contextlib.suppress(fb.CommitConflictError):
            tx.commit_transaction()
            for write in ours:
                rows = self.apply(None, rows, write)
        self.table.refresh()
        self.record("main", rows)

    @rule(tuples=ROWS, key=st.sampled_from("ab"))
    def append_once(self, tuples, key):
        self.table.append(self.arrow(self.given(tuples)), idempotency_key=key)
        if key not in self.keys:
            self.record("main", self.branches["main"] + self.given(tuples))
        self.keys.add(key)

    @rule(kind=st.sampled_from(["add", "drop", "rename", "promote", "move"]), pick=PICK)
    def change_schema(self, kind, pick):
        key, new = choose(self.names, pick), next(self.fresh)
        name = self.names[key]
        with self.table.update_schema() as schema:
            if kind == "rename":
                schema.rename_column(name, f"c{new}")
                self.names[key] = f"c{new}"
            elif kind == "promote":
                schema.update_column(name, "long")
            elif kind == "move":
                schema.move_first(name)
                self.names = {key: name} | self.names
            elif kind == "drop" and key > GROUP:
                schema.delete_column(self.names.pop(key))
            else:
                name = f"c{new}" if "c2" in self.names.values() else "c2"
                self.defaults[new] = pick if self.table.format_version == 3 and pick % 2 else None
                schema.add_column(name, "int", default_value=self.defaults[new])
                self.names[new] = name

    @rule(term=st.sampled_from(sorted(TERMS)))
    def repartition(self, term):
        key, transform, _ = TERMS[term]
        with self.table.update_spec() as spec:
            if term in self.terms:
                spec.remove_field(term)
            else:
                spec.add_field(self.names[key], transform, term)
        self.terms ^= {term}

    @rule(key=st.sampled_from([KEY, GROUP]))
    def sort(self, key):
        self.table.update_sort_order().desc(self.names[key]).commit()

    @precondition(lambda self: self.table.format_version < 3 and len(self.snapshots) > 4)
    @rule()
    def upgrade(self):
        self.table.upgrade_table_version(self.table.format_version + 1)

    @rule(pick=PICK, kind=st.sampled_from(["branch", "rollback", "forward", "pick"]))
    def move_a_branch(self, pick, kind):
        snapshot_id, refs = choose(self.snapshots, pick), self.table.manage_snapshots()
        branch, rows = "main", self.snapshots[snapshot_id][0]
        if kind == "branch":
            branch = f"b{next(self.fresh)}"
            refs.create_branch(snapshot_id, branch)
        elif kind == "rollback":
            refs.set_current_snapshot(snapshot_id)
        elif kind == "forward":
            source = choose(self.branches, pick)
            refs.fast_forward_branch("main", source)
            rows = self.branches[source]
        else:
            snapshot_id = choose(self.appended, pick)
            refs.cherrypick(snapshot_id)
            rows = self.branches["main"] + self.appended[snapshot_id]
        try:
            refs.commit()
        except fb.InvalidArgumentError:
            assert kind in ("forward", "pick")
        else:
            self.record(branch, rows)

    @rule(choice=FILTER)
    def scan(self, choice):
        text, passes = self.condition(choice)
        expected = self.arrow([*filter(passes, self.branches["main"])])
        assert_same_rows(self.table.scan(text).to_arrow(), expected)
        assert self.table.scan(text).count() == expected.num_rows

    @invariant()
    def every_branch_has_its_rows(self):
        for branch, rows in self.branches.items():
            at = {} if branch == "main" else {"ref": branch}
            assert_same_rows(self.table.scan(**at).to_arrow(), self.arrow(rows))

    @invariant()
    def no_two_rows_share_a_row_id(self):
        snapshot = self.table.current_snapshot()
        if snapshot and snapshot.first_row_id is not None:
            reader = self.table._state.plan(snapshot).read([self.names[KEY]], lineage=True)
            ids = [row_id for batch in reader for row_id in batch["_row_id"].to_pylist()]
            assert len({*ids}) == len(ids)
            assert all(row_id < self.table.metadata.next_row_id for row_id in ids)

    def teardown(self):
        for snapshot_id, (rows, _) in self.snapshots.items():
            schema = self.table.schemas()[self.table.snapshot_by_id(snapshot_id).schema_id]
            names = self.snapshots[snapshot_id][1]
            assert schema.column_names == [*names.values()]
            found = self.table.scan(snapshot_id=snapshot_id).to_arrow()
            assert_same_rows(found, self.arrow(rows, names))
        assert_tidy(self.table)
        # DuckDB refuses the entries of version 1 manifests, once the table has been upgraded.
        if self.first_version == 1 and self.table.format_version > 1:
            theirs = pyiceberg_table(self.table).scan().to_arrow()
        else:
            theirs = duckdb_rows(self.table)
        assert_same_rows(theirs, self.arrow(self.branches["main"]))


def choose(options, pick):
    return [*options][pick % len(options)]


@every_kind
def test_any_sequence_of_operations_matches_the_model(catalog, version, mode):
    """FLOEBERG_MODEL_RUNS asks for a longer search, which also shrinks what it finds."""
    catalog.create_namespace("db")
    numbers = itertools.count()
    properties = settings_of(version, mode) | {"commit.manifest.min-count-to-merge": 4}
    runs = int(os.environ.get("FLOEBERG_MODEL_RUNS", "6"))
    # Shrinking a failure takes minutes, and would look like a hang.
    phases = [*Phase] if "FLOEBERG_MODEL_RUNS" in os.environ else [Phase.generate]
    run_state_machine_as_test(
        lambda: Machine(catalog, f"db.t{next(numbers)}", properties),
        settings=settings(max_examples=runs, stateful_step_count=25, phases=phases),
    )
