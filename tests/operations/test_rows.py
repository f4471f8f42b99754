import datetime as dt
import math
import os
import uuid
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

import floeberg as fb
from tests.support.oracles import assert_same_rows
from tests.support.tables import (
    MODES,
    assert_tidy,
    data_files,
    digests,
    every_kind,
    files_under,
    head,
    ids_of,
    lineage_of,
    pairs,
    settings_of,
    values_of,
)

both_modes = pytest.mark.parametrize("mode", MODES)
NAN = math.nan


@both_modes
@pytest.mark.parametrize("partition_by", [None, "x"])
@pytest.mark.parametrize(
    ("kind", "stored", "condition", "left"),
    [
        ("long", [1, 2, None], "x = 2", [1, None]),
        ("long", [5, None], "x != 5", [5, None]),
        ("long", [1, None], "x != 5", [None]),
        ("long", [1, None], "x NOT IN (5, 6)", [None]),
        ("long", [None, None], "x != 5", [None, None]),
        ("long", [1, 2, 3], "x = 1.5", [1, 2, 3]),
        ("double", [1.0, NAN], "x = 1", [NAN]),
        ("double", [1.0, NAN], "x < 5", [NAN]),
        ("double", [1.0, NAN, None], "NOT (x < 5)", [1.0, None]),
    ],
)
def test_only_rows_whose_filter_is_true_are_deleted(
    create, mode, partition_by, kind, stored, condition, left
):
    table = create({"x": kind}, partition_by=partition_by, properties=settings_of(2, mode))
    table.append({"x": stored})
    assert table.scan(condition).count() == len(stored) - len(left)
    assert table.delete(condition) == len(stored) - len(left)
    assert_same_rows(table.scan().to_arrow(), {"x": left})


@every_kind
def test_each_mode_writes_its_own_kind_of_file(catalog, version, mode):
    table = catalog.write("db.t", pairs(1, 2, 3, 4), properties=settings_of(version, mode))
    original, first = digests(data_files(table)), head(table)
    assert table.delete("id = 1") == table.delete(fb.col("id") <= 2) == 1
    summary = table.current_snapshot().summary
    assert ids_of(table) == [3, 4]
    assert ids_of(table, snapshot_id=first) == [1, 2, 3, 4]
    assert digests(original) == original
    if mode == "copy-on-write":
        assert (summary["operation"], summary["total-records"]) == ("overwrite", "2")
    else:
        assert data_files(table) == {*original}
        assert (summary["operation"], summary["total-position-deletes"]) == ("delete", "2")
        assert ("added-dvs" in summary) == (version == 3)
    assert table.delete("id IN (3, 4)") == 2
    assert not data_files(table)
    assert table.current_snapshot().summary["total-delete-files"] == "0"
    assert_tidy(table)


def test_version_1_has_no_delete_files_and_so_rewrites(catalog):
    table = catalog.write("db.t", pairs(1, 2), properties=settings_of(1, "merge-on-read"))
    table.delete("id = 1")
    assert table.current_snapshot().summary["total-records"] == "1"


@both_modes
def test_files_that_match_whole_are_dropped_unread(catalog, mode):
    table = catalog.write("db.t", pairs(1, 2), properties=settings_of(2, mode))
    table.append(pairs(3, 4))
    os.remove(*data_files(table, "id = 1"))
    assert table.delete("id < 3") == 2
    assert table.current_snapshot().operation == "delete"
    assert ids_of(table) == [3, 4]


def test_a_change_of_nothing_makes_no_commit(table):
    before = table.metadata_location
    table.append(pairs())
    assert table.delete("id = 9") == table.update({"v": "x"}, "id = 9") == 0
    assert table.upsert(pairs(1, 2), "id") == table.upsert(pairs(), "id")
    assert table.refresh().metadata_location == before
    table.append(pairs(), {"offset": 7})
    assert table.current_snapshot().summary["offset"] == "7"


@pytest.mark.parametrize("missing", [None, "", " "])
def test_a_missing_filter_does_not_mean_every_row(table, missing):
    for change in (table.delete, lambda f: table.overwrite(pairs(1), f)):
        with pytest.raises(fb.FilterError, match="empty"):
            change(missing)
    assert ids_of(table.refresh()) == [1, 2, 3]


@every_kind
def test_update_moves_rows_between_partitions(create, version, mode):
    columns = {"id": "long", "a": "int", "b": "int"}
    table = create(columns, partition_by="a", properties=settings_of(version, mode))
    table.append({"id": [1, 2, 3], "a": [1, 1, 1], "b": [10, 20, None]})
    assert table.update({"A": pc.field("b"), "b": pc.field("a") + pc.field("id")}, "id > 1") == 2
    assert_same_rows(
        table.scan().to_arrow(), {"id": [1, 2, 3], "a": [1, 20, None], "b": [10, 3, 4]}
    )
    assert ids_of(table, "a = 20") == [2]


def test_update_keeps_computed_values_with_their_rows(catalog):
    table = catalog.write("db.t", {"id": pa.array(range(200_000)), "n": pa.repeat(0, 200_000)})
    table.update({"n": pc.field("id") * 2})
    rows = table.scan().to_arrow()
    assert rows["n"] == pc.multiply(rows["id"], 2)


def test_update_takes_values_of_every_kind(create):
    values = {
        "price": ("decimal(5, 2)", Decimal("1.50")),
        "day": ("date", dt.date(2024, 3, 5)),
        "at": ("timestamptz", dt.datetime(2024, 3, 5, tzinfo=dt.timezone.utc)),
        "key": ("uuid", uuid.UUID(int=7)),
        "list": ("list<int>", [1, None]),
        "map": ("map<string, int>", [("a", 1)]),
        "home": ("struct<city: string, zip: int>", {"city": "Oslo", "zip": 1}),
        "id": ("long", None),
    }
    table = create({name: kind for name, (kind, _) in values.items()})
    table.append({"id": [1]})
    row = {name: value for name, (_, value) in values.items()}
    table.update(row)
    assert table.scan().to_arrow().to_pylist() == [row]
    table.append({"id": [2]})
    table.update({"home.zip": pa.scalar(9)})
    homes = table.scan().to_arrow().sort_by("id")["home"].to_pylist()
    assert homes == [{"city": None, "zip": 9}, {"city": "Oslo", "zip": 9}]


@both_modes
@pytest.mark.parametrize(
    ("values", "reason"),
    [
        ({}, "mapping"),
        ({"nope": 1}, "no column"),
        ({"n": 1.5}, r"1\.5"),
        ({"n": 2**40}, str(2**40)),
        ({"id": None}, "id"),
        ({"n": 1, "N": 2}, "both"),
        ({"n": pc.field("nope")}, "nope"),
        ({"n": pc.field("id") / pc.field("n")}, "divide by zero"),
        ({"n": pc.field("id") * 2**40}, str(2**40)),
    ],
)
def test_a_refused_update_changes_nothing(create, mode, values, reason):
    table = create({"id": "long not null", "n": "int"}, properties=settings_of(2, mode))
    table.append({"id": [1, 2], "n": [0, 0]})
    with pytest.raises(fb.FloebergError, match=reason):
        table.update(values, "id = 1")
    assert len(table.refresh().snapshots()) == 1
    assert_tidy(table)


@every_kind
def test_overwrite_is_one_snapshot(catalog, version, mode):
    table = catalog.write("db.t", pairs(1, 2, 3), properties=settings_of(version, mode))
    table.overwrite(pairs(3, 4, v="new"), "id >= 2")
    assert values_of(table) == {1: "old", 3: "new", 4: "new"}
    table.overwrite(pairs(9))
    assert ids_of(table) == [9]
    assert [s.operation for s in table.snapshots()] == ["append", "overwrite", "overwrite"]


@pytest.mark.parametrize("stray", [9, None])
def test_overwrite_refuses_a_row_outside_its_filter(catalog, stray):
    table = catalog.write("db.t", {"id": [1, 2], "day": [2, 9]}, partition_by="day")
    with pytest.raises(fb.InvalidArgumentError):
        table.overwrite({"id": [3, 4], "day": [2, stray]}, "day = 2")
    assert ids_of(table.refresh()) == [1, 2]
    assert_tidy(table)


@both_modes
@pytest.mark.parametrize(
    ("term", "old", "new", "kept"),
    [
        ("x", ["a", "b", None], [None, "a"], [1]),
        ("x", [NAN, 1.0, 2.0], [NAN, 2.0], [1]),
        ("truncate(10, x)", [-1, 0, 9], [5], [0]),
        ("truncate(2, x)", ["abc", "ab", "a"], ["abz"], [2]),
        ("bucket(2, x)", [1, 2, 3], [1], [2]),
        (
            "month(x)",
            [dt.date(1969, 12, 1), dt.date(1970, 1, 1), dt.date(1969, 12, 31)],
            [dt.date(1969, 12, 9)],
            [1],
        ),
    ],
)
@pytest.mark.parametrize("partitioned_from_the_start", [True, False])
def test_dynamic_overwrite_replaces_partitions_in_files_of_any_spec(
    catalog, mode, term, old, new, kept, partitioned_from_the_start
):
    layout = [term] if partitioned_from_the_start else []
    rows = {"id": [0, 1, 2], "x": old}
    table = catalog.write("db.t", rows, partition_by=layout, properties=settings_of(2, mode))
    if not partitioned_from_the_start:
        table.update_spec().add_field(term).commit()
    table.dynamic_partition_overwrite({"id": [9] * len(new), "x": new})
    assert ids_of(table) == kept + [9] * len(new)


def test_dynamic_overwrite_needs_partitions(table):
    with pytest.raises(fb.InvalidArgumentError, match="not partitioned"):
        table.dynamic_partition_overwrite(pairs(1))


@both_modes
def test_rows_keep_their_lineage_through_rewrites(catalog, mode):
    table = catalog.write("db.t", pairs(1, 2, 3, 4, 5), properties=settings_of(3, mode))
    table.delete("id = 1")
    table.update({"v": "set"}, "id = 2")
    table.upsert(pairs(3, 6, v="new"), "id")
    table.overwrite(pairs(4), "id = 4")
    lineage = lineage_of(table)
    assert [lineage[key] for key in (2, 3, 5)] == [(1, 3), (2, 4), (4, 1)]
    assert [lineage[key][1] for key in (6, 4)] == [4, 5]
    assert 5 <= lineage[6][0] < lineage[4][0] < table.metadata.next_row_id


def test_manifests_merge_as_they_pile_up(table):
    table.set_properties({"commit.manifest.min-count-to-merge": 4})
    for key in range(4, 20):
        table.append(pairs(key))
    assert table.inspect.manifests().num_rows <= 4
    assert ids_of(table) == [*range(1, 20)]
    assert len(files_under(f"{table.location()}/data")) == 17
    assert_tidy(table)


def test_a_file_that_is_listed_twice_gets_one_deletion_vector(catalog, tmp_path):
    pq.write_table(pairs(1, 2), tmp_path / "a.parquet")
    table = catalog.add_files("db.t", tmp_path / "a.parquet", properties=settings_of(3, MODES[1]))
    table.add_files(tmp_path / "a.parquet", check_duplicate_files=False)
    assert table.delete("id = 1") == 2
    assert ids_of(table) == [2, 2]


def test_an_old_spec_that_cannot_be_written_does_not_stop_appends(catalog, tmp_path):
    table = catalog.write("db.t", pairs(1), partition_by="bucket(2, id)")
    table.append(pairs(2))
    table.update_spec().remove_field("bucket(2, id)").commit()
    text = Path(table.metadata_location).read_text().replace("bucket[2]", "zorder")
    (tmp_path / "v1.metadata.json").write_text(text)
    foreign = catalog.register_table("db.foreign", tmp_path / "v1.metadata.json")
    foreign.set_properties({"commit.manifest.min-count-to-merge": 2}).append(pairs(3))
    assert ids_of(foreign) == [1, 2, 3]
