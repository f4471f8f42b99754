"""An adopted table keeps the field ids of its source, although a server numbers columns itself."""

import pytest

from tests.support.oracles import assert_same_rows
from tests.support.sources import Delta, Hudi, adopt

pytestmark = pytest.mark.servers


def test_a_delta_table_with_column_mapping(catalog, name, tmp_path):
    delta, first = Delta(tmp_path / "delta"), {"s": [{"x": [{"y": 1}]}], "gone": [2], "p": ["a"]}
    delta.write(first, partition_by="p", configuration={"delta.columnMapping.mode": "id"})
    delta.alter(lambda fields, _: fields.pop(1))
    del first["gone"]
    assert_same_rows(adopt(catalog, delta.folder, name).scan("p = 'a'").to_arrow(), first)

    def add_column(fields, settings):
        settings["delta.columnMapping.maxColumnId"] = "6"
        notes = {"delta.columnMapping.id": 6, "delta.columnMapping.physicalName": "col-new"}
        fields.append({"name": "n", "type": "long", "nullable": True, "metadata": notes})

    delta.alter(add_column)
    delta.write(first | {"n": [3]})
    assert_same_rows(adopt(catalog, delta.folder, name).scan().to_arrow(), delta.rows())


def test_a_hudi_table(catalog, name, tmp_path):
    hudi = Hudi(tmp_path / "hudi")
    hudi.write({("a", "f1"): {"id": [1]}})
    adopt(catalog, hudi.folder, name)
    hudi.write({("b", "f2"): {"id": [2], "n": [3]}})
    table = adopt(catalog, hudi.folder, name)
    assert_same_rows(table.scan().to_arrow(), {"id": [1, 2], "n": [None, 3], "city": [*"ab"]})
