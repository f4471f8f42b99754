"""One function for each task of PyIceberg's API guide, written to run with either library.

A task takes `s`, a `Script`, and returns what it can see afterwards. The only difference between
the libraries is where `load_catalog` and `StaticTable` come from.
"""

import datetime as dt
import time
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from pyiceberg.expressions import EqualTo, GreaterThanOrEqual
from pyiceberg.partitioning import PartitionField, PartitionSpec
from pyiceberg.schema import Schema
from pyiceberg.table.sorting import NullOrder, SortField, SortOrder
from pyiceberg.table.statistics import BlobMetadata, StatisticsFile
from pyiceberg.transforms import BucketTransform, DayTransform, IdentityTransform
from pyiceberg.types import (
    DoubleType,
    FloatType,
    IntegerType,
    LongType,
    NestedField,
    StringType,
    StructType,
    TimestampType,
)
from pyiceberg.view import SQLViewRepresentation, ViewVersion

from floeberg.lazy import cached_property

TASKS = {}
NAME = "zoo.animals"
ROWS = pa.table(
    {
        "id": pa.array([1, 2, 3], pa.int64()),
        "kind": ["owl", "yak", None],
        "weight": pa.array([1.5, 400.0, None], pa.float32()),
        "seen": [dt.datetime(2024, 3, day) for day in (1, 2, 3)],
        "pen": [{"area": "north", "gate": gate} for gate in (1, 2, 3)],
    }
)
MORE = pa.Table.from_pylist([{"id": 4, "kind": "emu", "weight": 40.0}], ROWS.schema)
HEAVY = {"row_filter": GreaterThanOrEqual("weight", 10.0), "selected_fields": ("id", "kind")}
PAIRS = Schema(
    NestedField(1, "kind", StringType(), required=True),
    NestedField(2, "count", IntegerType(), required=True),
    identifier_field_ids=[1],
)


@dataclass
class Script:
    load_catalog: object
    StaticTable: object
    settings: dict
    folder: Path

    @cached_property
    def catalog(self):
        catalog = self.load_catalog("zoo", **self.settings)
        catalog.create_namespace("zoo")
        return catalog

    @cached_property
    def table(self):
        """It has two snapshots."""
        table = self.catalog.create_table(NAME, schema=ROWS.schema)
        table.append(ROWS)
        time.sleep(0.002)  # The metadata tables tell snapshots apart by their milliseconds.
        table.append(MORE)
        return table

    @property
    def ids(self):
        return [snapshot.snapshot_id for snapshot in self.table.snapshots()]


def task(function):
    TASKS[function.__name__] = function
    return function


def tasks(**functions):
    TASKS.update(functions)


def rows(found):
    found = found.scan().to_arrow() if hasattr(found, "scan") else found
    return sorted(found.to_pylist(), key=repr)


def layout(table):
    """The table's columns, partitioning and sort order, without ids."""
    schema = table.schema()

    def columns(fields):
        for field in fields:
            inner = getattr(field.field_type, "fields", None)
            kind = str(field.field_type) if inner is None else [*columns(inner)]
            yield field.name, kind, field.required, field.doc

    def term(field):
        return schema.find_field(field.source_id).name, str(field.transform)

    def word(value):
        return getattr(value, "value", value)

    return (
        [*columns(schema.fields)],
        [(field.name, *term(field)) for field in table.spec().fields],
        [(*term(f), word(f.direction), word(f.null_order)) for f in table.sort_order().fields],
    )


def refs(s):
    return {
        name: (
            s.ids.index(ref.snapshot_id),
            ref.max_ref_age_ms,
            ref.max_snapshot_age_ms,
            ref.min_snapshots_to_keep,
        )
        for name, ref in s.table.refs().items()
    }


def user_properties(table):
    """floeberg records the codec of a new table, as Iceberg Java does."""
    return {k: v for k, v in table.properties.items() if k != "write.parquet.compression-codec"}


# Catalogs and tables


@task
def configure_a_catalog_in_a_file(s):
    lines = "".join(f"    {key}: {value}\n" for key, value in s.settings.items())
    (s.folder / ".pyiceberg.yaml").write_text(f"catalog:\n  zoo:\n{lines}")
    s.settings = {}
    return s.catalog.list_namespaces()


@task
def create_and_list_namespaces(s):
    s.catalog.create_namespace("farm")
    return sorted(s.catalog.list_namespaces())


@task
def change_namespace_properties(s):
    done = s.catalog.update_namespace_properties("zoo", removals={"no"}, updates={"owner": "me"})
    return done.updated, done.missing, s.catalog.load_namespace_properties("zoo")["owner"]


@task
def drop_a_namespace(s):
    s.catalog.drop_namespace("zoo")
    return s.catalog.list_namespaces()


@task
def create_a_table_with_a_spec_and_an_order(s):
    # As in the guide, the nested field repeats an id.
    keeper = StructType(NestedField(field_id=2, name="name", field_type=StringType()))
    schema = Schema(
        NestedField(field_id=1, name="seen", field_type=TimestampType(), required=True),
        NestedField(field_id=3, name="kind", field_type=StringType(), required=True),
        NestedField(field_id=2, name="weight", field_type=FloatType(), required=False),
        NestedField(field_id=4, name="keeper", field_type=keeper, required=False),
    )
    spec = PartitionSpec(PartitionField(source_id=1, field_id=1000, transform="day", name="day"))
    order = SortOrder(SortField(source_id=3, transform="identity"))
    return layout(
        s.catalog.create_table(
            identifier=NAME, schema=schema, partition_spec=spec, sort_order=order
        )
    )


@task
def create_a_table_in_a_transaction(s):
    with s.catalog.create_table_transaction(identifier=NAME, schema=ROWS.schema) as creation:
        with creation.update_schema() as update:
            update.add_column(path="note", field_type=StringType())
        with creation.update_spec() as update:
            update.add_identity("kind")
        creation.set_properties(a="1", b="2")
    table = s.catalog.load_table(NAME)
    return layout(table), user_properties(table)


@task
def register_a_table(s):
    location = s.table.metadata_location
    return rows(s.catalog.register_table(identifier="zoo.again", metadata_location=location))


@task
def register_over_a_table(s):
    location = s.table.metadata_location
    s.catalog.create_table("zoo.old", PAIRS)
    s.catalog.register_table(identifier="zoo.old", metadata_location=location, overwrite=True)
    return rows(s.catalog.load_table("zoo.old"))


@task
def rename_a_table(s):
    s.catalog.rename_table(from_identifier=s.table.name(), to_identifier="zoo.moved")
    return s.catalog.list_tables("zoo")


@task
def drop_a_table(s):
    s.catalog.drop_table(s.table.name())
    return s.catalog.list_tables("zoo"), len([*s.folder.rglob("*.parquet")])


@task
def purge_a_table(s):
    s.catalog.purge_table(s.table.name())
    return s.catalog.list_tables("zoo"), [*s.folder.rglob("*.parquet")]


@task
def open_a_static_table_by_its_folder(s):
    folder = Path(s.table.location().removeprefix("file://"))
    (folder / "metadata/version-hint.text").write_text(Path(s.table.metadata_location).name)
    return rows(s.StaticTable.from_metadata(str(folder)))


tasks(
    configure_a_catalog_by_arguments=lambda s: s.catalog.name,
    create_a_table_from_an_arrow_schema=lambda s: layout(s.table),
    load_a_table=lambda s: s.table and rows(s.catalog.load_table(("zoo", "animals"))),
    open_a_static_table=lambda s: rows(s.StaticTable.from_metadata(s.table.metadata_location)),
    check_for_a_table=lambda s: s.table and [*map(s.catalog.table_exists, [NAME, "zoo.no"])],
)

# Writing


def changing(change):
    return lambda s: (change(s.table), rows(s.table))[1]


tasks(
    append=changing(lambda table: table.append(MORE)),
    overwrite=changing(lambda table: table.overwrite(MORE)),
    append_a_stream=changing(lambda table: table.append(ROWS.to_reader(1))),
    append_in_the_tables_schema=changing(
        lambda table: table.append(pa.Table.from_pylist([{"id": 9}], table.schema().as_arrow()))
    ),
    delete=changing(lambda table: table.delete(delete_filter="kind == 'owl'")),
    overwrite_by_a_filter=changing(
        lambda table: table.overwrite(MORE, overwrite_filter=EqualTo("kind", "owl"))
    ),
)


def pairs(**counts):
    return pa.table([[*counts], [*counts.values()]], schema=PAIRS.as_arrow())


@task
def overwrite_partitions(s):
    by_kind = PartitionField(source_id=1, field_id=1001, transform=IdentityTransform(), name="k")
    table = s.catalog.create_table(NAME, schema=PAIRS, partition_spec=PartitionSpec(by_kind))
    table.append(pairs(owl=1, yak=2))
    table.dynamic_partition_overwrite(pairs(owl=5))
    return rows(table)


@task
def upsert(s):
    table = s.catalog.create_table(NAME, schema=PAIRS)
    table.append(pairs(owl=1, yak=2))
    done = table.upsert(pairs(owl=1, yak=3, emu=4))
    return done.rows_updated, done.rows_inserted, rows(table)


def loose_file(s):
    pq.write_table(MORE, path := s.folder / "loose.parquet")
    return [str(path)]


@task
def add_files(s):
    s.table.add_files(file_paths=loose_file(s))
    return rows(s.table)


@task
def add_files_with_options(s):
    s.table.add_files(loose_file(s), snapshot_properties={"a": "b"}, check_duplicate_files=True)
    mapping = [(field.field_id, [*field.names]) for field in s.table.name_mapping()]
    return mapping, s.table.metadata.snapshots[-1].summary["a"]


@task
def give_snapshot_properties(s):
    s.table.append(MORE, snapshot_properties={"a": "b"})
    first = s.table.metadata.snapshots[-1].summary["a"]
    s.table.overwrite(MORE, snapshot_properties={"a": "c"})
    return first, s.table.metadata.snapshots[-1].summary["a"]


# Metadata tables: all of PyIceberg's columns exist, and those named here have the same values.


def inspecting(name, *compared):
    def run(s):
        found = getattr(s.table.inspect, name)()
        return Columns(found.column_names), rows(found.select(compared))

    return run


class Columns(set):
    """Equal to PyIceberg's columns, on the left, if none of them is missing."""

    def __eq__(self, ours):
        # Like Spark, floeberg leaves out the empty `partition` of an unpartitioned table.
        return self - {"partition"} <= ours


tasks(
    inspect_snapshots=inspecting("snapshots", "operation"),
    inspect_partitions=inspecting("partitions", "record_count", "file_count"),
    inspect_entries=inspecting("entries", "status", "sequence_number"),
    inspect_refs=inspecting("refs", "name", "type", "min_snapshots_to_keep"),
    inspect_manifests=inspecting("manifests", "content", "added_data_files_count"),
    inspect_the_metadata_log=inspecting(
        "metadata_log_entries", "latest_schema_id", "latest_sequence_number"
    ),
    inspect_history=inspecting("history", "is_current_ancestor"),
    inspect_files=inspecting("files", "content", "record_count", "spec_id"),
    inspect_an_earlier_snapshot=lambda s: len(s.table.inspect.entries(snapshot_id=s.ids[0])),
)

# Evolution


def evolving(builder, change, *, in_transaction=False, **options):
    def run(s):
        owner = s.table.transaction() if in_transaction else s.table
        with getattr(owner, builder)(**options) as update:
            change(update)
        if in_transaction:
            owner.commit_transaction()
        return layout(s.table)

    return run


def add_a_struct(update):
    update.add_column("visits", IntegerType(), "How often")
    update.add_column("keeper", StructType())


def move_columns(update):
    update.move_first("kind")
    update.move_after("id", "weight")
    update.move_before(("pen", "gate"), ("pen", "area"))


def update_columns(update):
    update.update_column("weight", field_type=DoubleType())
    update.update_column("kind", required=False)
    update.update_column("kind", doc="The species")


def add_partition_fields(update):
    update.add_field("id", BucketTransform(16), "bucketed")
    update.add_field("seen", DayTransform(), "day")


def sort(update):
    update.desc("seen", DayTransform(), NullOrder.NULLS_FIRST)
    update.asc("kind", IdentityTransform(), NullOrder.NULLS_LAST)


def after_partitioning(change):
    first = evolving("update_spec", add_partition_fields)
    return lambda s: first(s) and evolving("update_spec", change)(s)


WIDER = Schema(NestedField(1, "id", LongType()), NestedField(20, "legs", LongType()))
SCHEMA, SPEC, RISKY = "update_schema", "update_spec", {"allow_incompatible_changes": True}
tasks(
    add_a_column=evolving(SCHEMA, lambda u: u.add_column("legs", IntegerType(), "How many")),
    add_a_column_in_a_transaction=evolving(
        SCHEMA, lambda u: u.add_column("legs", IntegerType()), in_transaction=True
    ),
    union_by_name=evolving(SCHEMA, lambda u: u.union_by_name(WIDER)),
    add_an_empty_struct=evolving(SCHEMA, add_a_struct),
    add_a_nested_column=evolving(SCHEMA, lambda u: u.add_column(("pen", "to"), StringType(), "A")),
    rename_columns=evolving(
        SCHEMA, lambda u: u.rename_column("kind", "sort").rename_column(("pen", "area"), "zone")
    ),
    move_columns=evolving(SCHEMA, move_columns),
    update_columns=evolving(SCHEMA, update_columns),
    require_a_column=evolving(SCHEMA, lambda u: u.update_column("id", required=True), **RISKY),
    delete_columns=evolving(
        SCHEMA, lambda u: u.delete_column("kind").delete_column(("pen", "gate")), **RISKY
    ),
    add_partition_fields=evolving(SPEC, add_partition_fields),
    add_partition_fields_in_a_transaction=evolving(SPEC, add_partition_fields, in_transaction=True),
    add_an_identity_partition=evolving(SPEC, lambda u: u.add_identity("kind")),
    remove_a_partition_field=after_partitioning(lambda u: u.remove_field("day")),
    rename_a_partition_field=after_partitioning(lambda u: u.rename_field("bucketed", "shard")),
    update_the_sort_order=evolving("update_sort_order", sort),
)


@task
def set_and_remove_properties(s):
    with s.table.transaction() as change:
        change.set_properties(a="b")
    first = user_properties(s.table)
    with s.table.transaction() as change:
        change.remove_properties("a")
    return first, user_properties(s.table)


@task
def chain_changes_of_properties(s):
    first = user_properties(s.table.transaction().set_properties(a="b").commit_transaction())
    return first, user_properties(s.table.transaction().remove_properties("a").commit_transaction())


# Snapshots


def managing(*changes):
    def run(s):
        for change in changes:
            change(s.table.manage_snapshots(), *s.ids).commit()
        return refs(s)

    return run


def tag(manage, first, _):
    return manage.create_tag(snapshot_id=first, tag_name="v1")


def branch(manage, first, _):
    return manage.create_branch(snapshot_id=first, branch_name="dev")


LIMITS = {"max_ref_age_ms": 9**9, "max_snapshot_age_ms": 8**9, "min_snapshots_to_keep": 10}
tasks(
    create_a_tag=managing(tag),
    create_two_tags=managing(lambda m, a, b: m.create_tag(a, "v1").create_tag(b, "v2")),
    create_a_tag_that_ages=managing(lambda m, a, _: m.create_tag(a, "v1", max_ref_age_ms=9**9)),
    remove_a_tag=managing(tag, lambda m, *_: m.remove_tag("v1")),
    create_a_branch=managing(branch),
    create_a_branch_with_limits=managing(lambda m, a, _: m.create_branch(a, "dev", **LIMITS)),
    remove_a_branch=managing(branch, lambda m, *_: m.remove_branch("dev")),
)


@task
def manage_snapshots_in_a_block(s):
    with s.table.manage_snapshots() as manage:
        manage.create_branch(s.ids[0], "dev").create_tag(s.ids[1], "v2")
    return refs(s)


@task
def expire_old_snapshots(s):
    second = dt.datetime.fromtimestamp(s.table.snapshots()[1].timestamp_ms / 1000, dt.timezone.utc)
    s.table.maintenance.expire_snapshots().older_than(second - dt.timedelta(days=3)).commit()
    before = len(s.ids)
    s.table.maintenance.expire_snapshots().older_than(second + dt.timedelta(seconds=1)).commit()
    return before, len(s.ids), rows(s.table)


@task
def expire_a_snapshot(s):
    s.table.maintenance.expire_snapshots().by_id(s.ids[0]).commit()
    return len(s.ids), rows(s.table)


@task
def expire_snapshots_in_a_block(s):
    s.table.append(MORE)
    with s.table.maintenance.expire_snapshots() as expire:
        for snapshot_id in s.ids[:2]:
            expire.by_id(snapshot_id)
    return len(s.ids), rows(s.table)


def statistics(snapshot_id):
    blob = BlobMetadata(
        type="apache-datasketches-theta-v1", snapshot_id=snapshot_id, sequence_number=1, fields=[1]
    )
    sizes = {"file_size_in_bytes": 90, "file_footer_size_in_bytes": 30}
    path = "/stats.puffin"
    return StatisticsFile(
        snapshot_id=snapshot_id, statistics_path=path, blob_metadata=[blob], **sizes
    )


def snapshots_with_statistics(s):
    from pyiceberg.table import StaticTable

    metadata = StaticTable.from_metadata(s.table.metadata_location).metadata
    return [s.ids.index(file.snapshot_id) for file in metadata.statistics]


@task
def set_statistics(s):
    s.table.update_statistics().set_statistics(statistics_file=statistics(s.ids[0])).commit()
    return snapshots_with_statistics(s)


@task
def chain_changes_of_statistics(s):
    set_statistics(s)
    # In the other order, PyIceberg 0.12 loses the file that was set.
    change = s.table.update_statistics().remove_statistics(s.ids[0])
    change.set_statistics(statistics(s.ids[1])).commit()
    return snapshots_with_statistics(s)


@task
def change_statistics_in_a_block(s):
    set_statistics(s)
    with s.table.update_statistics() as update:
        update.remove_statistics(s.ids[0])
        update.set_statistics(statistics(s.ids[1]))
    return snapshots_with_statistics(s)


# Views


def view(s, schema=PAIRS):
    query = SQLViewRepresentation(type="sql", sql="SELECT 'owl' kind, 1 count", dialect="spark")
    version = ViewVersion(
        schema_id=1,
        summary={"engine-name": "a"},
        representations=[query],
        default_namespace=["zoo"],
    )
    made = s.catalog.create_view(identifier="zoo.v", schema=schema, view_version=version)
    return [field.name for field in made.schema().fields]


@task
def register_a_view(s):
    view(s)
    [location] = s.folder.rglob("*.metadata.json")
    s.catalog.drop_view("zoo.v")
    s.catalog.register_view(identifier="zoo.again", metadata_location=str(location))
    return s.catalog.list_views("zoo")


VIEW_TASKS = {
    "create_a_view": view,
    "create_a_view_from_an_arrow_schema": lambda s: view(s, pa.schema([("kind", pa.string())])),
    "load_a_view": lambda s: view(s) and s.catalog.load_view(("zoo", "v")).sql_for("spark").sql,
    "check_for_a_view": lambda s: view(s) and [*map(s.catalog.view_exists, ["zoo.v", "zoo.no"])],
    "list_views": lambda s: view(s) and s.catalog.list_views("zoo"),
    "drop_a_view": lambda s: (view(s), s.catalog.drop_view("zoo.v"), s.catalog.list_views("zoo")),
    "register_a_view": register_a_view,
}
tasks(**VIEW_TASKS)
ON_REST = (*VIEW_TASKS, "register_over_a_table")
"""The tasks that PyIceberg can do only in a REST catalog."""

# Queries


@task
def query_with_polars_lazily(s):
    import polars as pl

    return s.table.to_polars().filter(pl.col("id") > 2).select("id").collect().sort("id").rows()


@task
def query_with_daft(s):
    frame = s.table.to_daft()
    return sorted(frame.where(frame["weight"] >= 10.0).select("id").to_pydict()["id"])


tasks(
    scan_with_a_limit=lambda s: len(s.table.scan(**HEAVY, limit=1).to_arrow()),
    plan_files=lambda s: [
        task.file.record_count for task in s.table.scan(row_filter="weight > 50.0").plan_files()
    ],
    query_with_arrow=lambda s: rows(s.table.scan(**HEAVY).to_arrow()),
    read_batches=lambda s: sum(map(len, s.table.scan().to_arrow_batch_reader())),
    query_with_pandas=lambda s: sorted(s.table.scan(**HEAVY).to_pandas().values.tolist()),
    query_with_duckdb=lambda s: (
        s.table.scan(**HEAVY).to_duckdb(table_name="heavy").execute("FROM heavy ORDER BY id")
    ).fetchall(),
    query_with_polars=lambda s: s.table.scan(**HEAVY).to_polars().sort("id").rows(),
    query_with_ray=lambda s: sorted(s.table.scan(**HEAVY).to_ray().take(2), key=repr),
    # This is the call that DataFusion's `register_table` makes.
    query_with_datafusion=lambda s: s.table.__datafusion_table_provider__(None),
    query_with_bodo=lambda s: s.table.to_bodo(),
)
