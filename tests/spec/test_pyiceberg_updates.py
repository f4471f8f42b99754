"""PyIceberg evolves tables at random, and its requests are applied as a REST server would."""

import datetime as dt
import json
import random
import uuid
from collections import Counter
from contextlib import suppress
from decimal import Decimal

import msgspec
import pytest
from msgspec.structs import replace
from pyiceberg import transforms, types
from pyiceberg.catalog.noop import NoopCatalog
from pyiceberg.exceptions import ResolveError, ValidationError
from pyiceberg.io import load_file_io
from pyiceberg.schema import Schema
from pyiceberg.table import CommitTableResponse, Table
from pyiceberg.table.metadata import TableMetadataUtil
from pyiceberg.table.update import update_table_metadata

from floeberg import Field
from floeberg.spec import decode_metadata, encode_metadata
from floeberg.spec.apply import apply_updates
from tests.spec.tables import NOW, UPDATES, add, append, commit, new_table

DEFAULTS = {
    types.IntegerType(): 7,
    types.LongType(): 2**40,
    types.FloatType(): 1.1,
    types.BooleanType(): True,
    types.StringType(): "a",
    types.DecimalType(9, 2): Decimal("1.50"),
    types.DateType(): dt.date(2024, 3, 5),
    types.TimeType(): dt.time(10, 0, 1),
    types.TimestampType(): dt.datetime(2024, 3, 5, 10),
    types.UUIDType(): uuid.UUID(int=7),
    types.BinaryType(): b"\x0a\xff",
}
WIDER = [types.LongType(), types.DoubleType(), types.DecimalType(20, 2)]
TRANSFORMS = [
    transforms.IdentityTransform(),
    transforms.BucketTransform(4),
    transforms.TruncateTransform(3),
    transforms.YearTransform(),
    transforms.DayTransform(),
    transforms.HourTransform(),
]


class Server(NoopCatalog):
    def __init__(self, metadata):
        super().__init__("server")
        self.metadata, self.actions = metadata, Counter()

    def response(self):
        return TableMetadataUtil.parse_raw(encode_metadata(self.metadata).decode())

    def commit_table(self, table, requirements, updates):
        wire = [json.loads(update.model_dump_json()) for update in updates]
        self.actions.update(update["action"] for update in wire)
        received = msgspec.json.decode(json.dumps(wire), type=UPDATES)
        theirs = update_table_metadata(self.response(), updates).model_dump_json()
        self.metadata = apply_updates(self.metadata, received, NOW)
        assert facts(self.metadata) == facts(decode_metadata(theirs.encode(), "theirs"))
        return CommitTableResponse(metadata=self.response(), metadata_location="/lake/t/m.json")


def facts(table):
    names = {n: (path[-1].name, path[-1].required) for n, path in table.schema().paths.items()}
    layout = table.spec().fields, table.sort_order().fields
    return names, layout, table.refs, {snapshot.snapshot_id for snapshot in table.snapshots}


def any_type(rng, depth=0):
    match rng.randrange(8 if depth < 2 else 5):
        case 5:
            return types.StructType(types.NestedField(1, "a", any_type(rng, depth + 1)))
        case 6:
            return types.ListType(1, any_type(rng, depth + 1), False)
        case 7:
            return types.MapType(1, types.StringType(), 2, any_type(rng, depth + 1), False)
    return rng.choice([*DEFAULTS])


def evolve_schema(rng, tx, name):
    metadata = tx.table_metadata
    schema = metadata.schema()
    column = rng.choice(schema.column_names)
    path, field = tuple(column.split(".")), schema.find_field(column)
    # PyIceberg leaves it to the catalog to refuse the loss of a column that is in use.
    in_use = [f.source_id for f in (*metadata.spec().fields, *metadata.sort_order().fields)]
    is_needed = any(f"{schema.find_column_name(n)}.".startswith(f"{column}.") for n in in_use)
    with tx.update_schema(allow_incompatible_changes=True) as update:
        match rng.randrange(9):
            case 0:
                update.add_column(name, any_type(rng), required=rng.random() < 0.3)
            case 1:
                update.add_column((*path, name), any_type(rng))
            case 2 if not is_needed and len(schema.fields) > 3:
                update.delete_column(path)
            case 3:
                update.rename_column(path, name)
            case 4:
                for wider in WIDER:
                    if str(field.field_type)[:3] + str(wider)[:3] in ("intlon", "flodou", "decdec"):
                        update.update_column(path, wider)
            case 5:
                update.update_column(path, required=not field.required, doc=name)
            case 6:
                update.move_first(path)
            case 7:
                update.union_by_name(Schema(types.NestedField(1, name, rng.choice([*DEFAULTS]))))
            case 8:
                update.set_identifier_fields(*[column][: rng.randrange(2)])


def any_term(rng, schema):
    field = rng.choice([field for field in schema.fields if field.field_type.is_primitive])
    return field.name, rng.choice([t for t in TRANSFORMS if t.can_transform(field.field_type)])


def evolve_spec(rng, tx, name):
    fields = [f for f in tx.table_metadata.spec().fields if str(f.transform) != "void"]
    column, transform = any_term(rng, schema := tx.table_metadata.schema())
    # PyIceberg can add a field that the spec already has, under the same id. That is invalid.
    term = schema.find_field(column).field_id, transform
    is_present = term in [(field.source_id, field.transform) for field in fields]
    with tx.update_spec() as update:
        if not is_present and (not fields or rng.random() < 0.5):
            update.add_field(column, transform, rng.choice([None, name]))
        elif rng.random() < 0.7:
            update.remove_field(rng.choice(fields).name)
        else:
            update.rename_field(rng.choice(fields).name, name)


def evolve_order(rng, tx, name):
    with tx.update_sort_order() as update:
        for _ in range(rng.randrange(1, 3)):
            rng.choice([update.asc, update.desc])(*any_term(rng, tx.table_metadata.schema()))


def evolve_settings(rng, tx, name):
    tx.set_properties({name: "1"})
    if rng.random() < 0.2:
        tx.upgrade_table_version(2)


def evolve_refs(rng, table, name):
    snapshot_id, refs = rng.choice(table.snapshots()).snapshot_id, table.refs()
    tags = [name for name, ref in refs.items() if ref.snapshot_ref_type == "tag"]
    match rng.randrange(4):
        case 0:
            table.manage_snapshots().create_tag(snapshot_id, name, 1000).commit()
        case 1:
            table.manage_snapshots().create_branch(snapshot_id, name, 1, 2, 3).commit()
        case 2 if tags:
            table.manage_snapshots().remove_tag(rng.choice(tags)).commit()
        case 3:
            table.maintenance.expire_snapshots().by_id(snapshot_id).commit()


def run(seed, commits):
    rng = random.Random(seed)
    start = commit(new_table(1 + seed % 2), append(1))
    server = Server(replace(commit(start, append(2)), properties={}))
    table = Table(("db", "t"), server.response(), "/lake/t/m.json", load_file_io(), server)
    steps = [evolve_schema] * 4 + [evolve_spec] * 2 + [evolve_order, evolve_settings]
    for number in range(commits):
        # What PyIceberg refuses is never sent. floeberg's own errors must not be caught here.
        with table.transaction() as tx:
            for step in range(rng.randrange(1, 4)):
                with suppress(ValueError, ValidationError, ResolveError):
                    rng.choice(steps)(rng, tx, f"c{number}_{step}")
        try:
            evolve_refs(rng, table, f"r{number}")
        except ValueError as error:
            if type(error) is not ValueError:
                raise
    return server.actions


@pytest.mark.parametrize("seed", range(4))
def test_what_pyiceberg_sends_is_accepted_with_the_same_result(seed):
    actions = run(seed, commits=12)
    assert {"add-schema", "add-spec", "set-snapshot-ref"} <= actions.keys()


@pytest.mark.parametrize("field_type", DEFAULTS, ids=str)
def test_pyicebergs_spelling_of_a_default_is_accepted(field_type):
    value = DEFAULTS[field_type]
    field = types.NestedField(17, "x", field_type, initial_default=value, write_default=value)
    sent = msgspec.json.decode(field.model_dump_json(), type=Field)
    assert commit(new_table(3), add(sent)).schema().fields[-1] == sent
