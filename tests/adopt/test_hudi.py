"""Hudi tables that are written by hand. `test_public_tables.py` has some that Hudi wrote."""

import pyarrow as pa
import pytest

import floeberg as fb
from floeberg.adopt import hudi
from tests.support.oracles import assert_same_rows, duckdb_rows
from tests.support.sources import Hudi, adopt


@pytest.fixture(params=["path", "url"])
def caught_up(request, catalog):
    """A URL goes through a local copy of the timeline, as a table on an object store does."""

    def rows(source, **arguments):
        folder = source.folder if request.param == "path" else f"file://{source.folder}"
        table = adopt(catalog, folder, **arguments)
        assert_same_rows(duckdb_rows(table), found := table.scan().to_arrow())
        return found

    return rows


def test_the_latest_finished_file_of_each_group(catalog, caught_up, tmp_path):
    source = Hudi(tmp_path / "my 100%25 #1")
    source.write(
        {
            ("a", "f1"): {"id": pa.array([1, 2], "int32")},
            ("b", "f2"): {"id": pa.array([3], "int32")},
        }
    )
    assert_same_rows(caught_up(source), {"id": [1, 2, 3], "city": [*"aab"]})

    source.write({("b", "f2"): {"id": [-1]}, ("c", "f3"): {"id": [-2]}}, finish=False)
    source.write({("a", "f1"): {"id": [2**40], "fare": [7]}})
    assert_same_rows(caught_up(source), {"id": [2**40, 3], "fare": [7, None], "city": [*"ab"]})

    source.write({("b", "f4"): {"id": [4], "fare": [8]}}, replaced=[("b", "f2")])
    assert_same_rows(caught_up(source), {"id": [2**40, 4], "fare": [7, 8], "city": [*"ab"]})
    table = catalog.load_table("old.t")
    assert (len(table.snapshots()), len(table.scan("city = 'b'").plan_files())) == (3, 1)


def test_the_partition_of_nulls_and_empty_strings(catalog, tmp_path):
    source, expected = Hudi(tmp_path / "t"), {"id": [1, 2, 3], "city": ["a", "", None]}
    source.write({("a", "f1"): {"id": [1]}})
    early = adopt(catalog, source.folder, "old.early")
    source.write({("__HIVE_DEFAULT_PARTITION__", "f2"): {"id": [2, 3], "city": ["", None]}})
    assert_same_rows(adopt(catalog, source.folder).scan().to_arrow(), expected)
    with pytest.raises(fb.InvalidArgumentError, match="both empty and null in it; partition"):
        adopt(catalog, source.folder, "old.early")
    early.update_spec().remove_field("city").commit()
    assert_same_rows(adopt(catalog, source.folder, "old.early").scan().to_arrow(), expected)


def test_a_listing_is_repeated_if_the_cleaner_ran_meanwhile(catalog, tmp_path, monkeypatch):
    source, filled = Hudi(tmp_path / "t"), hudi._filled
    source.write({("a", "f1"): {"id": [1]}})

    def commit_and_clean(copy, timeline):
        monkeypatch.undo()
        (old,) = source.folder.glob("*/*.parquet")
        source.write({("a", "f1"): {"id": [2]}})
        (source.folder / ".hoodie/20240102000000000.clean.inflight").touch()
        old.unlink()
        return filled(copy, timeline)

    monkeypatch.setattr(hudi, "_filled", commit_and_clean)
    table = adopt(catalog, f"file://{source.folder}")
    assert_same_rows(table.scan().to_arrow(), {"id": [2], "city": ["a"]})


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        ({"table.base.file.format": "ORC"}, "(?i)orc"),
        ({"bootstrap.base.path": "/elsewhere"}, "bootstrapped files"),
        ({"datasource.write.drop.partition.columns": "true"}, "drop.partition.columns"),
        ({"table.version": 99}, "(?i)version"),
        ({}, "schema evolution on read"),
    ],
)
def test_what_cannot_be_adopted_is_refused_by_name(catalog, tmp_path, settings, named):
    source = Hudi(tmp_path / "t", **settings)
    source.write({("a", "f1"): {"id": [1]}})
    (source.folder / ".hoodie/.schema").mkdir()
    if not settings:
        (source.folder / ".hoodie/.schema/20240101000001000.schemacommit").write_text("{}")
    with pytest.raises(fb.UnsupportedError, match=named):
        adopt(catalog, source.folder)


def test_a_slice_with_a_log_file_is_refused_with_the_remedy(catalog, tmp_path):
    source = Hudi(tmp_path / "t", **{"table.type": "MERGE_ON_READ"})
    source.write({("a", "f1"): {"id": [1]}})
    (source.folder / "city=a/.f1-0_20240101000001000.log.1_0-1-1").write_bytes(b"#HUDI#")
    with pytest.raises(fb.UnsupportedError, match=r"city=a/\.f1-0_.*compact it.*rewrite_logs=True"):
        adopt(catalog, source.folder)
