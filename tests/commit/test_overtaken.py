"""Writers and compactions overtake each other, and the rows are as if they had taken turns."""

import random

import pytest

import floeberg as fb
from tests.support.maintenance import Meanwhile, assert_exact, before_commit, data_files
from tests.support.oracles import assert_same_rows, duckdb_rows, pyiceberg_table
from tests.support.tables import MODES, every_kind, lineage_of, pairs, settings_of, values_of

LAYOUTS = {
    "plain": {},
    "sorted": {"sort_by": "id desc"},
    "partitioned": {"partition_by": "bucket(2, id)"},
}
WRITES = {
    "delete": lambda t, k: t.delete(f"id IN ({k}, {k + 7})"),
    "delete a file": lambda t, k: t.delete(f"id >= {k // 8 * 8} AND id < {k // 8 * 8 + 8}"),
    "delete keys": lambda t, k: t.delete({"id": [k]}),
    "update": lambda t, k: t.update({"v": f"u{k}"}, f"id <= {k} AND id > {k - 9}"),
    "upsert": lambda t, k: t.upsert(pairs(k, k + 1, k + 100, v=["old", "new"][k % 2]), "id"),
    "overwrite": lambda t, k: t.overwrite(pairs(k, v="over"), f"id IN ({k}, {k + 9})"),
    "changes": lambda t, k: t.apply_changes({"id": [k, k + 9], "op": [*"du"]}, "id", op="op"),
    "merge": lambda t, k: (
        t.merge(pairs(k, k + 8, k + 200, v="m"), on="id")
        .when_matched_update_all(f"t.id = {k}")
        .when_not_matched_insert_all()
        .execute()
    ),
    "append": lambda t, k: t.append(pairs(k + 300 + t.scan().count() * 1000)),
}


def twins(catalog, name, version, mode, layout):
    """Two tables with the ids 0 to 31 in four commits."""
    how = {"properties": settings_of(version, mode), **LAYOUTS[layout]}
    for start in range(0, 32, 8):
        made = [
            catalog.write(f"db.{name}{n}", pairs(*range(start, start + 8)), **how) for n in "ab"
        ]
    return made


def assert_same(table, calm):
    assert values_of(table.refresh()) == values_of(calm)
    if table.format_version == 3:
        # New rows may get other ids, so only those of the first 32 rows are compared.
        ours, theirs = (
            {k: row_id for k, (row_id, _) in lineage_of(t).items()} for t in (table, calm)
        )
        assert len({*ours.values()}) == len(ours)
        assert {k: v for k, v in ours.items() if v < 32} == {
            k: v for k, v in theirs.items() if v < 32
        }
    assert_exact(table)


@every_kind
@pytest.mark.parametrize("how", ["rollback", "register"])
def test_an_undone_compaction_doubles_no_row(catalog, monkeypatch, version, mode, how):
    table, _ = twins(catalog, "t", version, mode, "plain")
    other, head = catalog.load_table(table.name()), table.current_snapshot().snapshot_id
    change = table.transaction()
    change.upsert(pairs(1, v="new"), "id")
    other.maintenance.compact()
    undo = {
        "rollback": other.manage_snapshots().rollback_to_snapshot(head).commit,
        "register": lambda: catalog.register_table(table.name(), table.metadata_location, True),
    }
    before_commit(monkeypatch, catalog, undo[how])
    with pytest.raises(fb.CommitConflictError):
        change.commit_transaction()
    assert table.refresh().scan().count() == 32


@every_kind
@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_transaction_finds_its_rows_again(catalog, monkeypatch, version, mode, layout):
    dice = random.Random(f"{version}{mode}{layout}")
    for number, names in enumerate(zip(*[iter(dice.sample([*WRITES], 9))] * 3, strict=True)):
        table, calm = twins(catalog, f"t{number}", version, mode, layout)
        upkeep, tx = catalog.load_table(table.name()).maintenance, table.transaction()
        for name in names:
            key = dice.randrange(24)
            WRITES[name](tx, key), WRITES[name](calm, key)
        assert upkeep.compact().added_files
        before_commit(monkeypatch, catalog, lambda u=upkeep: u.compact(rewrite_all=True))
        tx.commit_transaction()
        assert_same(table, calm)


@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_compaction_carries_deletes_over(catalog, monkeypatch, version, layout):
    dice = random.Random(f"{version}{layout}")
    for number, names in enumerate(zip(*[iter(dice.sample([*WRITES], 9))] * 3, strict=True)):
        table, calm = twins(catalog, f"t{number}", version, MODES[1], layout)
        rival = catalog.load_table(table.name())

        def write(name, rival=rival, calm=calm):
            key = dice.randrange(24)
            WRITES[name](rival, key), WRITES[name](calm, key)

        def meanwhile(names=names, write=write):
            write(names[1])
            before_commit(monkeypatch, catalog, lambda: write(names[2]))

        write(names[0])
        old = {file.file_path for file in data_files(rival)}
        report = table.maintenance.compact(
            executor=Meanwhile(meanwhile), target_file_size_bytes=1500
        )
        assert (report.groups, report.conflicted_files) == (1, 0)
        assert not old & {file.file_path for file in data_files(table)}
        assert_same(table, calm)
        assert table.changes(table.current_snapshot().parent_snapshot_id).to_arrow().num_rows == 0
        for found in duckdb_rows(table), pyiceberg_table(table).scan().to_arrow():
            assert_same_rows(found, calm.scan().to_arrow())


@every_kind
def test_equal_rows_are_removed_as_often_as_they_matched(catalog, version, mode):
    table = catalog.write("db.t", pairs(1, 1, 2), properties=settings_of(version, mode))
    table.append(pairs(1, 3, 3))
    table.append(pairs(1, 4))
    tx = table.transaction()
    tx.delete("id IN (2, 3)")
    catalog.load_table("db.t").maintenance.compact()
    tx.commit_transaction()
    assert sorted(table.scan().to_arrow()["id"].to_pylist()) == [1, 1, 1, 1, 4]
    assert version < 3 or len({*table.scan(None, ["_row_id"]).to_arrow()[0].to_pylist()}) == 5


def in_a_new_column(table):
    table.update_schema().add_column("w", "int").commit()
    table.update({"w": 1}, "id = 1")


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("compacts_first", [True, False])
@pytest.mark.parametrize(
    "theirs",
    [lambda t: t.delete("id = 1"), lambda t: t.update({"v": "theirs"}, "id = 1"), in_a_new_column],
    ids=["delete", "update", "update a new column"],
)
@pytest.mark.parametrize(
    "ours",
    [lambda t: t.update({"v": "ours"}, "id = 1"), lambda t: t.upsert(pairs(1, 9), "id")],
    ids=["changed", "only read"],
)
def test_a_compaction_hides_no_conflict(catalog, mode, compacts_first, theirs, ours):
    properties = settings_of(2, mode) | {"write.update.isolation-level": "snapshot"}
    table = catalog.write("db.t", pairs(1, 2, 3), properties=properties)
    rival, tx = catalog.load_table("db.t"), table.transaction()
    ours(tx)
    steps = [lambda t: t.maintenance.compact(rewrite_all=True), theirs]
    for step in steps if compacts_first else steps[::-1]:
        step(rival)
    with pytest.raises(fb.CommitConflictError):
        tx.commit_transaction()
    assert_exact(table)


def test_a_writer_that_may_not_retry_is_not_failed_by_a_compaction(catalog):
    table = catalog.write("db.t", pairs(1, 2), properties={"commit.retry.num-retries": 0})
    catalog.load_table("db.t").maintenance.compact(rewrite_all=True)
    assert (table.delete("id = 1"), values_of(table)) == (1, {2: "old"})


def test_a_copy_on_write_table_is_given_no_delete_files(catalog):
    table = catalog.write("db.t", pairs(1, 2))
    table.append(pairs(*range(3, 9)))
    rival = catalog.load_table("db.t")
    table.maintenance.compact(executor=Meanwhile(lambda: rival.delete("id = 1")))
    assert (len(data_files(table)), table.inspect.delete_files().num_rows) == (1, 0)


@pytest.mark.servers
@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize("mode", MODES)
def test_with_spark_on_the_other_side(spark, version, mode):
    name = spark.new_name()
    table, calm = twins(spark.catalog, name.partition(".")[2], version, mode, "plain")
    name = ".".join(table.name())
    tx = table.transaction()
    for write in "update", "delete", "upsert":
        WRITES[write](tx, 11), WRITES[write](calm, 11)
    options = "options => map('rewrite-all', 'true')"
    spark.sql(f"CALL system.rewrite_data_files(table => '{name}', {options})")
    tx.commit_transaction()
    assert "replace" in [snapshot.operation for snapshot in table.snapshots()]
    calm.delete("id = 20")
    delete = Meanwhile(
        lambda: spark.sql(f"REFRESH TABLE {name}", f"DELETE FROM {name} WHERE id = 20")
    )
    assert table.maintenance.compact(rewrite_all=True, executor=delete).conflicted_files == 0
    assert table.inspect.delete_files().num_rows == (mode == "merge-on-read")
    assert_same_rows(spark.rows(table), calm.scan().to_arrow())


def test_a_busy_copy_on_write_writer_spoils_only_a_part_of_a_compaction(catalog):
    for start in range(0, 48, 2):
        table = catalog.write("db.busy", pairs(start, start + 1))
    writer = catalog.load_table("db.busy")
    upserts = [lambda k=k: writer.refresh().upsert(pairs(k, v="new"), "id") for k in (0, 20, 40)]
    report = table.maintenance.compact(executor=Meanwhile(*upserts))
    assert 0 < report.conflicted_files <= 3 < 18 <= report.rewritten_files
    assert values_of(table) == {k: "new" if k in (0, 20, 40) else "old" for k in range(48)}
    assert not any(task.delete_files for task in table.scan().plan_files())
