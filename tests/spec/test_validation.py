"""`apply_updates` refuses what would damage a table, and nothing else that clients send."""

import json
import random
from collections import Counter

import msgspec
import pytest
from msgspec.structs import replace

import floeberg as fb
from floeberg import Field
from floeberg.spec import SnapshotRef
from floeberg.spec import updates as u
from floeberg.spec.apply import apply_updates
from floeberg.spec.create import creation_updates
from floeberg.spec.schema import ListType, MapType, StructType
from tests.spec.tables import (
    NOW,
    UPDATES,
    add,
    append,
    change,
    commit,
    drop,
    edited,
    lines_run,
    new_table,
    partition,
    schema_with,
    snapshot,
    sort,
    spec_of,
    use_schema,
)

UUID = "9c12d441-03fe-4693-9a96-a0705ddf69c1"
DAY = (3, 1000, "day", "identity")
STATISTICS = {
    "snapshot-id": 1,
    "statistics-path": "/lake/t/s.puffin",
    "file-size-in-bytes": 9,
    "file-footer-size-in-bytes": 4,
    "blob-metadata": [{"type": "ndv", "snapshot-id": 1, "sequence-number": 1, "fields": [1]}],
}
KEEP_LAYOUT = [u.SetDefaultSpec(0), u.SetDefaultSortOrder(1)]


def written(version=2):
    return commit(new_table(version), append(1))


def column(field_type, default=None, required=False):
    return Field(17, "x", field_type, required, None, default, default)


def struct(*fields):
    return StructType(tuple(Field(n, name, "int", False) for n, name in fields))


def nested(depth):
    field_type = "int"
    for level in range(depth):
        field_type = ListType(100 + level, field_type, False)
    return field_type


def deep_value(depth):
    return [deep_value(depth - 1)] if depth else []


BAD_SCHEMAS = [
    (2, change(1, field_type="string"), "'id' from long to string"),
    (2, change(1, field_type="int"), "from long to int"),
    (2, change(2, field_type="double"), "from int to double"),
    (2, change(4, field_type="decimal(4, 2)"), "same scale"),
    (2, change(4, field_type="decimal(9, 3)"), "same scale"),
    (2, change(10, field_type="string"), "'home.zip' from int"),
    (2, change(12, field_type="float"), "'pets.element.kilos' from double"),
    (2, change(14, field_type="int"), "'tags.value' from long"),
    (2, change(15, field_type="string"), "'tags.key.k' from int"),
    (2, change(3, field_type="timestamp"), "from date to timestamp"),
    (3, change(3, field_type="timestamptz"), "from date to timestamptz"),
    (3, change(3, field_type="timestamp"), "partition field day would change"),
    (3, change(8, field_type="unknown"), "from string to unknown"),
    (2, change(8, field_type=struct((17, "a"))), "from string to struct"),
    (2, change(5, field_type="string"), "'home' from struct"),
    (2, change(6, field_type=struct((17, "a"))), "from list"),
    (2, change(11, field_id=17), "keep their ids"),
    (2, change(14, field_id=17), "keep their ids"),
    (2, drop(16), "keep their ids"),
    (2, change(5, field_id=17), "'home.city'.*cannot move"),
    (2, add(Field(2, "x", "int", False)), "'n' and 'x' share the id 2"),
    (2, add(column(ListType(17, "int", False))), "share the id 17"),
    (2, add(Field(17, "n", "int", False)), "two columns named 'n'"),
    (2, change(9, name="zip"), "struct 'home' cannot have two columns named 'zip'"),
    (2, add(Field(-1, "x", "int", False)), "has the id -1"),
    (2, add(Field(2**31 - 200, "x", "int", False)), "ids are 0 to 2147483447"),
    *[
        (3, add(column(name)), "which Iceberg lacks")
        for name in ("bigint", "", "struct", "decimal", "decimal(39, 0)", "fixed[0]", "int ")
    ],
    (3, add(column("geography(srid:1, flat)")), "which Iceberg lacks"),
    *[
        (version, add(column(name)), "needs format version 3")
        for name in ("timestamp_ns", "unknown", "variant", "geometry", "geography(srid:4326)")
        for version in (1, 2)
    ],
    (2, add(column(ListType(18, "variant", False))), "'x.element'.*needs format version 3"),
    (2, add(column("int", 7)), "default value needs format version 3"),
    (3, add(column("unknown", required=True)), "cannot be required"),
    *[
        (3, add(column(field_type, default)), "cannot default to")
        for field_type, default in [
            ("int", "seven"),
            ("int", 2**31),
            ("long", 1.5),
            ("boolean", 1),
            ("string", 7),
            ("decimal(3, 1)", "1.25"),
            ("date", 19_000),
            ("time", "25:00:00"),
            ("timestamp", "yesterday"),
            ("uuid", "x"),
            ("binary", "xyz"),
            ("fixed[2]", "ff"),
            ("variant", "a"),
            (ListType(18, "int", True), [None]),
            (MapType(18, "int", 19, "int", False), {"keys": [1], "values": []}),
            (struct((18, "a")), {"18": "text"}),
            (struct((18, "a")), {"19": 1}),
        ]
    ],
    (3, change(2, initial_default=7), "initial default"),
    (2, schema_with(identifier_field_ids=(99,)), "identifier field 99"),
    (2, schema_with(identifier_field_ids=(2,)), "'n' is optional"),
    (2, schema_with(identifier_field_ids=(15,)), "inside a list or a map"),
    (2, drop(3), "cannot drop 'day': the table is partitioned by day"),
    (2, drop(2), "cannot drop 'n': the table is sorted by n"),
]
BAD_LAYOUTS = [
    (2, partition((99, 1001, "p", "identity")), "partition by the id 99: no column has it"),
    (2, u.AddSpec(spec_of((99, 1001, "p", "identity"))), "no column has it"),
    (2, partition((8, 1001, "p", "day")), r"day\(note\)"),
    (2, partition((3, 1001, "p", "hour")), r"hour\(day\)"),
    (2, partition((3, 1001, "p", "truncate[2]")), "of type date"),
    (2, partition((5, 1001, "p", "identity")), "of type struct"),
    (2, partition((12, 1001, "p", "identity")), "inside a list"),
    *[
        (2, partition((1, 1001, "p", name)), "no such transform")
        for name in ("bucket", "bucket[0]", "bucket[-1]", f"bucket[{2**31}]", "days", "zorder")
    ],
    (2, partition((None, 1001, "p", "identity")), "source-id"),
    (2, partition((1, 1001, "p", "identity"), (2, 1001, "q", "identity")), "id of its own"),
    (2, partition((1, 2**31, "p", "identity")), "id of its own"),
    (2, partition((1, 1001, "p", "identity"), (2, 1002, "p", "identity")), "name of its own"),
    (2, partition((1, 1001, "", "identity")), "name of its own"),
    (2, partition(DAY, (3, 1001, "again", "identity")), "already partitioned by day"),
    (2, partition((1, 1001, "note", "identity")), "both a column and the partition field"),
    (2, partition((1, 1000, "p", "identity")), "earlier spec"),
    (2, partition((3, 1000, "p", "month")), "earlier spec"),
    (1, partition((1, 1000, "p", "void")), "earlier spec"),
    (1, partition((1, 1001, "p", "identity")), "without gaps"),
    (2, sort(99), "sort by the id 99: no column has it"),
    (2, sort(99)[0], "no column has it"),
    (2, sort(99, "void"), "no column has it"),
    (2, sort(8, "year"), r"year\(note\)"),
    (2, sort(6), "of type list"),
    (2, sort(1, "zorder"), "no such transform"),
]
BAD_ARGUMENTS = [
    (2, u.AssignUuid("not-a-uuid"), "'not-a-uuid' is not a UUID"),
    (2, u.AssignUuid(UUID.replace("-", "")), "not a UUID"),
    (2, u.AssignUuid(UUID), "keeps it"),
    (2, u.UpgradeFormatVersion(1), "downgraded"),
    (1, u.UpgradeFormatVersion(0), "downgraded"),
    *[(2, u.SetLocation(place), "location") for place in ("", "/", "a\0b")],
    (2, lambda t: u.AddSchema(t.schema(), 2**31), "last-column-id"),
    (2, u.SetCurrentSchema(9), "no schema 9"),
    (2, u.SetDefaultSpec(9), "no partition spec 9"),
    (2, u.SetDefaultSortOrder(9), "no sort order 9"),
    *[
        (2, choose(u.LAST_ADDED), "none was added")
        for choose in (u.SetCurrentSchema, u.SetDefaultSpec, u.SetDefaultSortOrder)
    ],
    (2, u.RemoveSchemas((0,)), "current schema"),
    (2, lambda t: [*drop(8)(t), u.RemoveSchemas((0,))], "snapshot 1 still uses"),
    (2, u.RemovePartitionSpecs((0,)), "default partition spec"),
    (2, append(-1), "other than -1"),
    (2, append(2**63), "64-bit"),
    (2, append(2, parent_snapshot_id=2**63), "64-bit"),
    (2, append(2, parent_snapshot_id=2), "its own ancestor"),
    (
        1,
        lambda t: append(2, parent_snapshot_id=3)(t) + append(3, parent_snapshot_id=2)(t),
        "its own ancestor",
    ),
    (2, append(2, timestamp_ms=-5), "timestamp-ms"),
    (2, append(2, timestamp_ms=1_750_000_000_000_000), "timestamp-ms.*too high"),
    (2, append(2, sequence_number=2**63), "sequence-number"),
    (1, append(2, sequence_number=1), "no sequence numbers"),
    (3, append(2, added_rows=-1), "added-rows"),
    (3, append(2, added_rows=None), "lacks added-rows"),
    (3, append(2, first_row_id=2**63 - 1), "last row id"),
    (1, append(2, manifest_list=None), "manifest list"),
    (2, append(2, manifest_list=""), "manifest list"),
    (2, append(2, manifest_list=None, manifests=("m.avro",)), "manifest list"),
    (2, append(2, summary={}), "operation"),
    (1, append(2, summary={"operation": "upsert"}), "not 'upsert'"),
    (2, append(2, schema_id=9), "no schema 9"),
    (2, u.SetSnapshotRef("main", 1, "tag"), "main must be a branch"),
    (2, u.SetSnapshotRef("", 1, "tag"), "needs a name"),
    (2, u.SetSnapshotRef("b", 1, "branch", min_snapshots_to_keep=0), "positive"),
    (2, u.SetSnapshotRef("b", 1, "branch", min_snapshots_to_keep=2**31), "positive"),
    (2, u.SetSnapshotRef("b", 1, "branch", max_ref_age_ms=-1), "positive"),
    (2, u.SetSnapshotRef("t", 1, "tag", max_snapshot_age_ms=1), "applies to branches"),
    (2, u.SetProperties({"schema.name-mapping.default": "{"}), "name-mapping"),
    (2, u.SetProperties({"commit.retry.num-retries": "many"}), "num-retries"),
    (2, u.SetProperties({"write.metadata.compression-codec": "zip"}), "none or gzip"),
    (2, u.SetStatistics({}), "snapshot-id"),
    (2, u.SetStatistics(STATISTICS | {"snapshot-id": [1]}), "snapshot-id"),
    (2, u.SetStatistics(STATISTICS | {"blob-metadata": [{}]}), "blob-metadata"),
    (2, u.SetPartitionStatistics({"snapshot-id": 1}), "statistics-path"),
]
MISSING_SNAPSHOTS = [
    (2, u.SetSnapshotRef("b", 9, "branch"), "no snapshot 9"),
    (2, [u.RemoveSnapshots((1,)), u.SetSnapshotRef("t", 1, "tag")], "no snapshot 1"),
]
UNSUPPORTED = [
    (3, u.UpgradeFormatVersion(4), "format version 4"),
    (2, add(column(nested(32))), "'x' nests more than 32"),
    (3, append(2, key_id="k"), "encryption"),
    (3, u.SetProperties({"encryption.key-id": "k"}), "encryption"),
    (2, u.SetStatistics(STATISTICS | {"vendor": deep_value(118)}), "120 levels"),
]
CONFLICTS = [
    (2, append(1), "already has a snapshot 1"),
    (2, append(2, sequence_number=1), "sequence number 1 is taken"),
    (2, append(2, "other", sequence_number=1, parent_snapshot_id=None), "is taken"),
    (2, append(2, sequence_number=0), "is taken"),
    (2, lambda t: [u.RemoveSnapshots((1,)), *append(2, sequence_number=1)(t)], "is taken"),
    (3, append(2, first_row_id=9), "row ids from 9"),
    (3, append(2, first_row_id=None), "lacks first-row-id"),
]
REFUSED = {
    fb.SchemaError: BAD_SCHEMAS + BAD_LAYOUTS,
    fb.InvalidArgumentError: BAD_ARGUMENTS,
    fb.NoSuchSnapshotError: MISSING_SNAPSHOTS,
    fb.UnsupportedError: UNSUPPORTED,
    fb.CommitConflictError: CONFLICTS,
}


@pytest.mark.parametrize(
    ("error", "version", "step", "reason"),
    [pytest.param(error, *case, id=case[-1]) for error, cases in REFUSED.items() for case in cases],
)
def test_a_bad_update_is_refused_with_its_reason(error, version, step, reason):
    table = written(version)
    updates = step(table) if callable(step) else step
    with pytest.raises(error, match=reason):
        apply_updates(table, updates if isinstance(updates, list) else [updates], NOW)


def test_an_empty_table_refuses_a_bad_promotion_too():
    with pytest.raises(fb.SchemaError, match="from long to string"):
        commit(new_table(), change(1, field_type="string"))
    with pytest.raises(fb.SchemaError, match="from long to string"):
        commit(new_table(), lambda table: change(1, field_type="string")(table)[0])


def test_a_schema_too_deep_for_the_stack_is_refused():
    table = new_table()
    with pytest.raises(fb.UnsupportedError, match="nests more than 32"):
        apply_updates(table, add(column(nested(3000)))(table), NOW)


@pytest.mark.parametrize(
    ("version", "step"),
    [
        (2, change(2, field_type="long")),
        (2, change(15, field_type="long")),
        (2, change(4, field_type="decimal(38,2)")),
        (2, change(8, required=True)),
        (2, change(3, name="date")),
        (2, add(column("int", required=True))),
        (2, add(column(StructType(())))),
        (2, add(column(nested(31)))),
        (2, add(column("decimal(5, 10)"))),
        (2, change(8, write_default="none")),
        (2, drop(9)),
        (3, add(column("geography('OGC:CRS84', 'karney')"))),
        (3, add(column("time", "10:00:00.5"))),
        (3, add(column("timestamptz_ns", "2024-03-05T10:00:00.123456789+00:00"))),
        (3, add(column("double", "NaN"))),
        (3, add(column("fixed[2]", "0AFF"))),
        (3, add(column(struct((18, "a")), {}))),
        (3, add(column(MapType(18, "string", 19, "int", False), {"keys": ["a"], "values": [1]}))),
        (2, partition((3, 1001, "day", "month"))),
        (2, partition((3, 1001, "y", "year"), (3, 1002, "m", "month"))),
        (2, partition((3, 1000, "renamed", "identity"), (10, 1001, "home.zip", "identity"))),
        (1, partition((3, 1000, "day", "void"), (1, 1001, "b", "bucket[4]"))),
        (2, sort(10, "truncate[10]")),
        (1, append(2, manifest_list=None, manifests=("m.avro",), summary={})),
        (2, append(-2, sequence_number=7, parent_snapshot_id=99, schema_id=None)),
        (3, append(2, first_row_id=500)),
        (2, u.RemoveSnapshots((1, 99))),
        (2, u.RemoveSnapshotRef("main")),
        (2, u.SetProperties({"write.parquet.compression-codec": "lzo"})),
        (2, u.SetStatistics(STATISTICS | {"vendor": deep_value(116)})),
        (2, u.SetPartitionStatistics(STATISTICS)),
    ],
)
def test_a_legitimate_update_is_applied(version, step):
    table = written(version)
    assert replace(commit(table, step), last_updated_ms=table.last_updated_ms) != table


def test_an_update_that_changes_nothing_is_accepted():
    table = written()
    steps = [
        u.AssignUuid(table.table_uuid.upper()),
        u.UpgradeFormatVersion(2),
        *use_schema(table.schema()),
        *partition(DAY),
        u.RemoveSchemas((9,)),
        u.RemovePartitionSpecs((9,)),
        u.RemoveSnapshotRef("none"),
        u.RemoveProperties(("none",)),
        u.RemoveStatistics(9),
    ]
    assert commit(table, steps) == table


def test_the_parts_need_to_fit_only_after_the_last_update():
    table = written()
    after = commit(
        table,
        partition((17, 1001, "x", "identity")),
        schema_with(fields=(*edited(table.schema().fields, 2, {}), column("timestamp_ns"))),
        sort(17),
        u.UpgradeFormatVersion(3),
    )
    assert (after.spec().fields[0].source_id, after.sort_order().fields[0].source_id) == (17, 17)
    after = commit(table, partition((8, 1001, "note", "identity")), drop(8), u.SetDefaultSpec(0))
    assert (len(after.specs()), after.default_spec_id) == (2, 0)


def test_a_void_field_outlives_its_column():
    table = commit(written(1), partition((3, 1000, "day", "void")), drop(3))
    table = commit(table, add(Field(17, "day", "string", False)))
    table = commit(table, partition((3, 1000, "day_1000", "void"), (17, 1001, "day", "identity")))
    assert [field.source_id for field in table.spec().fields] == [3, 17]


def test_an_old_spec_must_fit_before_it_is_used_again():
    table = commit(written(), partition(), drop(3))
    with pytest.raises(fb.SchemaError, match="partition by the id 3"):
        commit(table, u.SetDefaultSpec(0))
    assert commit(table, u.SetDefaultSpec(0), u.SetCurrentSchema(0)).spec().fields


def test_a_column_cannot_take_the_name_of_a_field_of_an_old_spec():
    table = commit(commit(written(), partition((1, 1001, "x", "bucket[4]"))), partition())
    with pytest.raises(fb.SchemaError, match="cannot be named 'x'"):
        commit(table, add(column("int")))


def test_only_the_dropped_column_itself_gets_its_id_back():
    table = commit(written(), drop(8))
    with pytest.raises(fb.SchemaError, match=r"'other' cannot have the id 8.*'note'"):
        commit(table, add(Field(8, "other", "string", False)))
    with pytest.raises(fb.SchemaError, match="from string to long"):
        commit(table, add(Field(8, "note", "long", False)))
    assert commit(table, add(Field(8, "note", "string", False, "back"))).current_schema_id == 2
    forgetful = commit(table, u.RemoveSnapshots((1,)), u.RemoveSchemas((0,)))
    with pytest.raises(fb.SchemaError, match="an earlier column"):
        commit(forgetful, add(Field(8, "note", "string", False)))


@pytest.mark.parametrize("branch", ["main", "other"])
def test_a_promotion_can_be_taken_back_until_rows_are_written(branch):
    promoted = commit(written(), change(2, field_type="long"))
    assert commit(promoted, u.SetCurrentSchema(0)).current_schema_id == 0
    used = commit(promoted, append(2, branch))
    for back in (u.SetCurrentSchema(0), change(2, field_type="int")):
        with pytest.raises(fb.SchemaError, match="from long to int"):
            commit(used, back)
    rolled_back = commit(used, u.SetCurrentSchema(0), u.SetSnapshotRef(branch, 1, "branch"))
    assert rolled_back.current_schema_id == 0


def test_spelling_is_no_change_of_type_or_default():
    table = commit(written(3), add(column("float", 1.1), Field(18, "g", "geography", False)))
    table = commit(table, change(18, field_type="geography(OGC:CRS84, spherical)"))
    table = commit(table, change(17, initial_default=1.100000023841858))
    table = commit(table, change(17, field_type="double"))
    for default in (1.5, None):
        with pytest.raises(fb.SchemaError, match="initial default"):
            commit(table, change(17, initial_default=default))


def test_replacing_a_table_may_give_a_column_any_type():
    retype, first = change(1, field_type="string"), append(2, parent_snapshot_id=None, schema_id=1)
    for table, steps in [
        (written(), [u.RemoveSnapshotRef("main"), retype]),
        (written(), [u.RemoveSnapshotRef("main"), retype, first]),
        (new_table(), [KEEP_LAYOUT, retype]),
        # Another writer's first snapshot came in between, and took the same sequence number.
        (written(), [KEEP_LAYOUT, retype, append(2, parent_snapshot_id=None, sequence_number=1)]),
    ]:
        assert commit(table, *steps).schema().fields[0].field_type == "string"
    for keeps_rows in (KEEP_LAYOUT, [u.RemoveSnapshotRef("main"), *append(2)(written())]):
        with pytest.raises(fb.SchemaError, match="from long to string"):
            commit(written(), retype, keeps_rows)


@pytest.mark.parametrize("version", [1, 2, 3])
def test_a_creation_must_be_complete_and_valid(version):
    staged = replace(new_table(version), last_updated_ms=NOW)
    updates = creation_updates(staged)
    assert commit(None, updates) == staged
    for needed in (u.SetCurrentSchema, u.SetDefaultSpec, u.SetDefaultSortOrder, u.SetLocation):
        with pytest.raises(fb.InvalidArgumentError, match="a new table needs"):
            commit(None, [update for update in updates if type(update) is not needed])
    with pytest.raises(fb.SchemaError, match="no column has it"):
        commit(None, updates, sort(99))


def test_an_upgrade_from_version_1_needs_a_uuid():
    table = replace(written(1), table_uuid=None)
    with pytest.raises(fb.InvalidArgumentError, match="need a UUID"):
        commit(table, u.UpgradeFormatVersion(2))
    assert commit(table, u.UpgradeFormatVersion(2), u.AssignUuid(UUID)).table_uuid == UUID


def test_a_table_keeps_its_old_faults_but_gains_no_new_one():
    table = written()
    odd_columns = (
        Field(17, "note", "varchar(9)", False),
        Field(18, "at", "timestamp_ns", False, None, "long ago"),
    )
    odd_fields = (DAY, (99, 1001, "gone", "identity"), (1, 1002, "n", "hilbert"))
    table = replace(
        table,
        table_uuid="1",
        schemas=(replace(table.schema(), fields=table.schema().fields + odd_columns),),
        partition_specs=(replace(spec_of(*odd_fields), spec_id=0),),
        sort_orders=(replace(sort(98)[0].sort_order, order_id=1),),
        properties={"commit.retry.num-retries": "-1"},
        refs={"main": SnapshotRef(1, "branch", min_snapshots_to_keep=0)},
    )
    after = commit(
        table,
        u.AssignUuid("1"),
        add(Field(100, "x", "int", False)),
        partition(*odd_fields, (100, 1003, "x", "identity")),
        u.AddSnapshot(snapshot(table, 2)),
        u.SetSnapshotRef("main", 2, "branch", min_snapshots_to_keep=0),
        u.SetProperties({"a": "b"}),
    )
    assert (after.current_schema_id, after.default_spec_id, after.current_snapshot_id) == (1, 1, 2)
    for step in (add(Field(100, "x", "varchar(9)", False)), sort(97), drop(3)):
        with pytest.raises(fb.SchemaError):
            commit(table, step)


def test_a_snapshot_with_an_unsigned_id_can_have_a_child():
    table = new_table()
    parent, main = snapshot(table, 2**64 - 5), SnapshotRef(2**64 - 5, "branch")
    table = replace(table, snapshots=(parent,), refs={"main": main}, last_sequence_number=1)
    after = commit(table, append(2, parent_snapshot_id=parent.snapshot_id))
    assert [*after.ancestors(after.current_snapshot())][-1] == parent


def test_a_version_1_spec_that_has_gaps_can_still_grow():
    table = replace(written(1), last_partition_id=1005)
    assert commit(table, partition(DAY, (1, 1006, "id", "identity"))).last_partition_id == 1006


def test_work_grows_in_proportion_to_snapshots_and_columns():
    def work(size):
        table = new_table(3, {f"c{n}": "int" for n in range(size)}, "c0", "c1")
        fields = tuple(replace(field, field_type="long") for field in table.schema().fields)
        updates = schema_with(fields=fields)(table)
        for n in range(1, size):
            new = snapshot(
                table, n, parent_snapshot_id=n - 1, sequence_number=n, first_row_id=10 * n
            )
            updates += [u.AddSnapshot(new), u.SetSnapshotRef(f"b{n}", n, "branch")]
        removals = [u.SetCurrentSchema(0), *(u.RemoveSnapshots((n,)) for n in range(size // 2))]
        return lines_run(lambda: apply_updates(apply_updates(table, updates, NOW), removals, NOW))

    assert work(400) < 4.2 * work(100)


def places_in(value):
    for key in value if isinstance(value, dict) else range(len(value)):
        yield value, key
        if isinstance(value[key], dict | list):
            yield from places_in(value[key])


def test_any_value_anywhere_in_a_request_is_refused_or_leaves_a_readable_table():
    table, rng, outcomes = written(3), random.Random(0), Counter()
    steps = [
        *add(column("timestamp", "2024-03-05T10:00:00"))(table),
        *partition(DAY, (17, 1001, "h", "hour")),
        *sort(1, "bucket[4]"),
        *append(2)(table),
        u.SetStatistics(STATISTICS),
    ]
    values = [None, -1, 0, 3, 2**31, 2**64, 1.5, True, "", "x", "int", "date", "void", [], [1], {}]
    for _ in range(600):
        request = json.loads(msgspec.json.encode(steps))
        place, key = rng.choice([*places_in(request)])
        place[key] = rng.choice(values)
        try:
            updates = msgspec.convert(request, UPDATES)
        except msgspec.ValidationError:
            continue
        try:
            after = commit(table, updates)
        except tuple(REFUSED) as error:
            outcomes[type(error)] += 1
        else:
            assert all(schema.as_arrow().names == schema.column_names for schema in after.schemas)
            outcomes["applied"] += 1
    assert min(outcomes[kind] for kind in ("applied", fb.SchemaError, fb.InvalidArgumentError)) > 0
