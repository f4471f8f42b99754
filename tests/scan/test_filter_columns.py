"""A column that a scan both filters on and returns is decoded once, and must stay in step."""

from decimal import Decimal

import pyarrow as pa
import pyarrow.compute as pc
import pytest

from tests.support.tables import MODES, settings_of

ROWS = 150_000


@pytest.fixture(scope="module")
def rows():
    ids = pa.array(range(ROWS))
    columns = {
        "id": ids,
        # Long values make this column's batches shorter than those of the others.
        "text": pc.binary_repeat(ids.cast(pa.string()), 40),
        "n": pc.bit_wise_and(pc.multiply(ids, 7919), 1023),
    }
    columns["price"] = columns["n"].cast(pa.decimal128(21, 2)).cast(pa.decimal128(12, 2))
    return pa.table(columns)


@pytest.mark.parametrize("deletes", [False, True])
def test_filtered_columns_line_up_with_the_others(catalog, rows, deletes):
    table = catalog.write("db.t", rows, properties=settings_of(2, MODES[1]))
    if deletes:
        table.delete("n = 5 OR id BETWEEN 65000 AND 66000")
        gone = (pc.field("n") == 5) | ((pc.field("id") >= 65000) & (pc.field("id") <= 66000))
        rows = rows.filter(~gone)
    for where, wanted in [
        ("n < 700", pc.field("n") < 700),
        ("price < 9 AND id > 70000", (pc.field("price") < Decimal(9)) & (pc.field("id") > 70000)),
    ]:
        for columns in ["n", "text", "price", "id"], ["text", "id"], ["price", "n"]:
            found = table.scan(where, selected_fields=columns).to_arrow()
            expected = rows.filter(wanted).select(found.column_names)
            assert found.equals(expected.cast(found.schema)), (where, columns)
