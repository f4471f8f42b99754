"""Warnings about table properties that floeberg ignores, or that are misspelt."""

import warnings

import pytest

import floeberg as fb
from floeberg.spec.ignored import ignored_properties

PARQUET = "write.parquet."


@pytest.mark.parametrize(
    ("key", "likely"),
    [
        ("write.merge.mdoe", "write.merge.mode"),
        ("wirte.merge.mode", "write.merge.mode"),
        ("Write_Merge_Mode", "write.merge.mode"),
        ("format_version", "format-version"),
        ("gc.enable", "gc.enabled"),
        ("write.target-file-size", "write.target-file-size-bytes"),
        ("write.distribution.mode", "write.distribution-mode"),
        ("write.metadata.metrics.defualt", "write.metadata.metrics.default"),
        (PARQUET + "bloom-filter-fpp", PARQUET + "bloom-filter-fpp.column.<column>"),
        (PARQUET + "bloom-filter-enabled.id", PARQUET + "bloom-filter-enabled.column.<column>"),
        (PARQUET + "stats-enable.column.a_b", PARQUET + "stats-enabled.column.<column>"),
    ],
)
def test_a_near_miss_names_the_likely_key(key, likely):
    assert ignored_properties({key: "x"})[key].endswith(f"Did you mean {likely}?")


def test_keys_of_users_and_of_other_engines_are_left_alone():
    keys = (
        *("", "owner", "comment", "comments", "format", "cdc.enabled", "my.write.merge.mode"),
        *("write.owner", "write.parquet.bloom-filter-fpp.column.id", "flink.max-committed"),
        *("write.delete.orc.compression-codec", "write.update.distribution-mode"),
        *("read.split.target-size", "write.spark.fanout.enabled", "write.wap.enabled"),
        *("floeberg.checkpoints.orders", "floeberg.index.location", "floeberg.folder"),
    )
    assert ignored_properties(dict.fromkeys(keys, "x")) == {}


def test_only_a_value_that_asks_for_something_else_is_ignored():
    assert ignored_properties({"write.format.default": "PARQUET"}) == {}
    assert "always writes Parquet" in str(ignored_properties({"write.format.default": "orc"}))


def test_creating_and_setting_warn_at_the_users_line_and_store_the_property(tmp_path):
    with fb.load_catalog(warehouse=tmp_path) as catalog:
        with pytest.warns(fb.FloebergWarning, match="Did you mean write.merge.mode") as caught:
            table = catalog.write("db.t", {"id": [1]}, properties={"write.merge.mdoe": "x"})
        assert [warning.filename for warning in caught] == [__file__]
        with pytest.warns(fb.FloebergWarning, match="ignores the table property write.format"):
            table.set_properties({"write.format.default": "avro"})
        with pytest.warns(fb.FloebergWarning, match="no column is named exactly 'ID'"):
            table.set_properties({"write.parquet.bloom-filter-enabled.column.ID": True})
        with warnings.catch_warnings():
            warnings.simplefilter("error")
            table.set_properties({"write.metadata.metrics.column.id": "full"}).append({"id": [2]})
        assert table.properties["write.merge.mdoe"] == "x"
