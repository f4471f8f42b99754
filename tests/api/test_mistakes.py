"""Common mistakes in calls are refused with the reason, and change nothing."""

import pyarrow.compute as pc
import pytest

import floeberg as fb


@pytest.mark.parametrize(
    ("slip", "reason"),
    [
        (lambda t: t.update({1: 5}), "named by a string"),
        (lambda t: t.update({"v": pc.field("V")}), "no column is named exactly 'V'"),
        (lambda t: t.upsert({"id": [1]}, 1), r"join_cols takes a list such as \['id'\]"),
        (lambda t: t.update_schema().delete_column(1), "named by a string"),
        (lambda t: t.update_schema().add_column(None, "int"), "named by a string"),
        (lambda t: t.update_schema().add_column("V", "int").commit(), "only in case"),
        (lambda t: t.update_schema().rename_column("v", "ID").commit(), "only in case"),
        (lambda t: t.update_spec().add_field(None), "named by a string"),
        (lambda t: t.update_sort_order().asc(1), "named by a string"),
        (lambda t: t.manage_snapshots().cherrypick(t.current_snapshot()).commit(), "snapshot_id"),
        (lambda t: t.manage_snapshots().rollback_to_snapshot("7").commit(), "snapshot_id"),
        (lambda t: fb.open_table(None), "a path or a URL"),
    ],
)
def test_a_slip_is_explained(table, slip, reason):
    before = table.metadata_location
    with pytest.raises(fb.FloebergError, match=reason):
        slip(table)
    assert table.refresh().metadata_location == before


def test_names_may_differ_only_in_case_on_request(table):
    table.update_schema(case_sensitive=True).add_column("V", "int").commit()
    table.update_schema().add_column("n", "int").commit()
    assert table.schema().column_names == ["id", "v", "V", "n"]


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("write.metadata.path", "relative"),
        ("write.data.path", "./data"),
        ("write.avro.compression-codec", "lzo"),
        ("write.parquet.compression-level", "high"),
        ("write.parquet.row-group-limit", 0),
        ("write.parquet.bloom-filter-enabled.column.id", "yes"),
        ("schema.name-mapping.default", '{"id": 1}'),
    ],
)
def test_a_property_that_would_break_the_table_is_refused(table, key, value):
    with pytest.raises(fb.InvalidArgumentError, match=key):
        table.set_properties({key: value})
