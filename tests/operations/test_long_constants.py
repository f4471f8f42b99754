"""A long value that is repeated for every row comes in batches that 32-bit offsets can hold."""

import pyarrow as pa
import pyarrow.compute as pc
import pytest

from floeberg.convert import conform
from floeberg.operations.update import _NewValues

LONG = "x" * 100_000
ROWS = 24_000
"""Together these take 2.4 GB, which is more than one Arrow array of strings can hold."""
FEWER = 1_500
"""Enough rows to need several batches, for the tests that look at the batches' sizes."""
MOST_BYTES = 65 << 20


def table_of(catalog, rows):
    catalog.create_namespace("db")
    table = catalog.create_table("db.t", rows.schema, properties={"format-version": "3"})
    table.append(rows)
    return table


def nested(shape, count):
    """`count` structs with an `n`, and the path of a struct. Lists and maps hold several each."""
    structs = pa.StructArray.from_arrays([pa.array(range(count))], ["n"])
    offsets = pa.array([*range(0, count, 100), count], pa.int32())
    if shape == "list":
        return pa.ListArray.from_arrays(offsets, structs), ("c", "element")
    if shape == "map":
        return pa.MapArray.from_arrays(offsets, structs.field(0), structs), ("c", "value")
    return structs, ("c",)


def structs_in(column):
    if pa.types.is_map(column.type):
        column = column.cast(pa.list_(column.type.field(0))).flatten().field(1)
    return column.flatten() if pa.types.is_list(column.type) else column


def test_a_default_over_more_rows_than_one_array_holds(catalog):
    table = table_of(catalog, pa.table({"id": range(ROWS)}))
    with table.update_schema() as schema:
        schema.add_column("text", "string", default_value=LONG)
    ids = []
    for batch in table.scan().to_arrow_batch_reader():
        assert batch["text"][-1].as_py() == LONG
        ids += batch["id"].to_pylist()
    assert ids == [*range(ROWS)]


def test_an_update_of_more_rows_than_one_array_holds(catalog):
    table = table_of(catalog, pa.table({"id": range(ROWS), "text": [""] * ROWS}))
    assert table.update({"text": LONG}) == ROWS
    last = table.scan(f"id = {ROWS - 1}").to_arrow()
    assert (table.scan().count(), last["text"].to_pylist()) == (ROWS, [LONG])


@pytest.mark.parametrize("shape", ["struct", "list", "map"])
def test_a_nested_default_in_old_rows(catalog, shape):
    column, path = nested(shape, FEWER)
    table = table_of(catalog, pa.table({"c": column}))
    with table.update_schema() as schema:
        schema.add_column((*path, "text"), "string", default_value=LONG)
    numbers = []
    for batch in table.scan().to_arrow_batch_reader():
        batch.validate(full=True)
        assert batch.get_total_buffer_size() < MOST_BYTES
        structs = structs_in(batch["c"])
        assert pc.all(pc.equal(structs.field("text"), LONG)).as_py()
        numbers += structs.field("n").to_pylist()
    assert numbers == [*range(FEWER)]


@pytest.mark.parametrize("shape", ["top", "struct", "list", "map"])
def test_a_default_in_new_rows(catalog, shape):
    column, path = nested(shape, FEWER)
    rows = pa.table({"c": column})
    table = table_of(catalog, rows.slice(0, 0))
    with table.update_schema() as schema:
        schema.add_column(
            "text" if shape == "top" else (*path, "text"), "string", default_value=LONG
        )
    numbers = []
    for batch in conform(rows.to_reader(), table.schema()):
        assert batch.get_total_buffer_size() < MOST_BYTES
        structs = structs_in(batch["c"])
        texts = batch["text"] if shape == "top" else structs.field("text")
        assert pc.all(pc.equal(texts, LONG)).as_py()
        numbers += structs.field("n").to_pylist()
    assert numbers == [*range(FEWER)]


@pytest.mark.parametrize("value", [LONG, pc.scalar(LONG)], ids=["constant", "expression"])
def test_an_update_makes_small_batches(catalog, value):
    rows = pa.table({"id": range(FEWER), "text": [""] * FEWER})
    new_values = _NewValues(table_of(catalog, rows)._state, {"text": value}, False)
    ids = []
    for batch in new_values.applied(rows.to_batches()):
        assert batch.get_total_buffer_size() < MOST_BYTES
        assert pc.all(pc.equal(batch["text"], LONG)).as_py()
        ids += batch["id"].to_pylist()
    assert ids == [*range(FEWER)]
