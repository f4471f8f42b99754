"""A plan is the same with a planning index as without one, whatever state the index is in."""

import random
import shutil
import tempfile
import warnings
from pathlib import Path

import pyarrow as pa
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import floeberg as fb
from tests.scan.test_pruning_model import POOLS, random_filter, random_table
from tests.support import model
from tests.support.maintenance import grown, manifests_of, registered
from tests.support.plans import LOCATION, assert_same_plans, described
from tests.support.tables import MODES, ids_of, pairs, settings_of

pytestmark = pytest.mark.filterwarnings("error::floeberg.FloebergWarning")


@pytest.mark.parametrize("kind", POOLS)
@settings(max_examples=4, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(seed=st.integers(0, 2**32))
def test_random_tables_give_the_same_plans(kind, seed):
    rng = random.Random(f"{kind} {seed}")
    types = {"a": kind, "b": rng.choice(list(POOLS))}
    with tempfile.TemporaryDirectory() as folder, fb.load_catalog(warehouse=folder) as catalog:
        made, rows = random_table(rng, Path(folder) / "made", types)
        table = registered(catalog, made)
        table.maintenance.build_index()
        report = table.scan().explain()
        assert report.manifests_from_index == report.manifests > 0
        trees = [random_filter(rng, types, rng.choice([0, 0, 1, 3])) for _ in range(8)]
        filters = [model.text(tree, types) for tree in trees]
        assert_same_plans(table, [None, *filters])
        assert_same_plans(table, filters[:2], snapshot_id=table.snapshots()[0].snapshot_id)
        for tree, where in zip(trees, filters, strict=True):
            wanted = [i for i, row in rows.items() if model.truth(tree, row)]
            assert sorted(table.scan(where).to_arrow()["id"].to_pylist()) == wanted, where


@pytest.mark.parametrize("version", [2, 3])
def test_a_scan_opens_no_indexed_manifest(catalog, version):
    table = catalog.write("db.t", pairs(0, 1, 2), properties=settings_of(version, MODES[1]))
    table.append(pairs(3, 4))
    table.delete("id IN (1, 4)")
    table.maintenance.build_index()
    for path in manifests_of(table):
        Path(path).write_bytes(b"not a manifest")
    fb.clear_cache()
    assert ids_of(table) == [0, 2, 3]
    assert table.scan("id > 2").to_arrow()["id"].to_pylist() == [3]


def test_row_ids_and_sequence_numbers_are_inherited_from_the_list(catalog):
    table = catalog.write("db.t", pairs(0, 1), partition_by="id")
    table.upgrade_table_version(3)
    table.maintenance.build_index()
    # The first commit in version 3 gives row ids to the manifests that are already indexed.
    table.append(pairs(2))
    columns = ["id", "_row_id", "_last_updated_sequence_number"]
    fb.clear_cache()
    assert table.scan().explain().manifests_from_index == 1
    rows = table.scan(selected_fields=columns).to_arrow()
    table.maintenance.drop_index()
    fb.clear_cache()
    assert rows == table.scan(selected_fields=columns).to_arrow()
    assert sorted(rows["_row_id"].to_pylist()) == [0, 1, 2]


def test_equality_deletes_apply(catalog, make):
    made = make({"id": "long", "v": "string"})
    made.append({"id": [1, 2, 3], "v": ["a", "b", "c"]})
    made.commit(made.equality_deletes({"v": ["b"]}))
    table = registered(catalog, made)
    assert table.maintenance.build_index().manifests == 2
    assert_same_plans(table, [None, "id = 2"])
    assert ids_of(table) == [1, 3]


def test_the_schema_and_the_spec_can_change_after_the_build(catalog):
    def rows(n):
        return pa.table({"n": pa.array([n], pa.int32()), "p": pa.array([n % 2], pa.int32())})

    table = catalog.write("db.t", rows(0))
    table.append(rows(1))
    table.update_spec().add_identity("p").commit()
    table.append(rows(2))
    table.maintenance.build_index()
    with table.update_schema() as schema:
        schema.update_column("n", "long").rename_column("n", "m").add_column("late", "string")
    table.append({"m": [2**40], "p": [1], "late": ["x"]})
    filters = ["m = 1", "m > 5", "late = 'x'", "late IS NULL", "p = 0 AND m < 2", "p = 1 OR m = 2"]
    assert_same_plans(table, filters)
    fb.clear_cache()
    assert table.scan("m = 1").explain().manifests_from_index == 3

    # Partition values are stored in their type, so a promotion sends their manifests back to Avro.
    table.update_schema().update_column("p", "long").commit()
    assert_same_plans(table, filters)
    assert table.maintenance.build_index().read_manifests == 2
    assert_same_plans(table, filters)


def test_large_and_small_manifests_with_unsorted_values(catalog, make):
    made, rng = make({"id": "long", "v": "string"}), random.Random(0)
    template = made.data_file({"id": [0], "v": ["a"]})
    values = rng.sample(range(0, 20_000, 2), 9000)

    def file(value):
        bounds = {1: value.to_bytes(8, "little")}
        changed = {"file_path": f"/none/{value}", "lower_bounds": bounds, "upper_bounds": bounds}
        return type(template)(**vars(template) | {"fields": template.fields | changed})

    for start, end in [(0, 5000), (5000, 5010), (5010, 5020), (5020, 9000)]:
        made.commit(*map(file, values[start:end]))
    table = registered(catalog, made)
    table.maintenance.build_index()
    filters = [f"id = {values[at]}" for at in (0, 4999, 5015, 8999)]
    assert_same_plans(table, [*filters, "id = 777", "id < 20"])
    assert [len(table.scan(where).plan_files()) for where in filters] == [1] * 4

    # The next index copies the pages of the large manifests as they are.
    table.update_schema().add_column("late", "long").commit()
    table.append({"id": [777], "late": [1]})
    assert table.maintenance.build_index().read_manifests == 1
    assert_same_plans(table, [filters[1], "id = 777", "late = 2 AND id < 20"])
    fb.clear_cache()
    assert table.scan("id = 777").explain().manifests_from_index == 5


def test_explain_says_how_much_came_from_the_index(catalog):
    table = grown(catalog, 3)
    assert "index" not in str(table.scan().explain())
    table.maintenance.build_index()
    table.append(pairs(3))
    for _ in range(2):
        fb.clear_cache()
        for where in None, "id = 1", "id = 9":
            report = table.scan(where).explain()
            assert (report.manifests_from_index, report.files_from_index) == (3, 3)
    assert "The planning index supplied 3 of 4 manifests (3 files)" in str(report)


@pytest.fixture
def indexed(catalog):
    table = grown(catalog, 3, partition_by="v")
    table.maintenance.build_index()
    return table


def plans_and_warnings(catalog):
    fb.clear_cache()
    table = catalog.load_table("db.t")
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        plans = [described(table.scan(where)) for where in ("id = 1 AND v = 'old'", "id = 7", None)]
    return plans, [str(warning.message) for warning in caught]


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda path, other: path.unlink(), "does not exist"),
        (lambda path, other: path.write_bytes(b""), "not a whole Puffin file"),
        (lambda path, other: path.write_bytes(path.read_bytes()[:-9]), "not a whole Puffin file"),
        (lambda path, other: path.write_bytes(path.read_bytes()[9:]), "damaged"),
        (lambda path, other: shutil.copyfile(other, path), "built for another table"),
    ],
    ids=["missing", "empty", "cut", "shifted", "foreign"],
)
def test_an_unusable_index_gives_one_warning_and_is_replaced(catalog, indexed, damage, cause):
    expected, _ = plans_and_warnings(catalog)
    other = grown(catalog, 3, "db.other").maintenance.build_index().location
    damage(Path(indexed.properties[LOCATION]), other)
    plans, [warning] = plans_and_warnings(catalog)
    assert plans == expected
    assert cause in warning
    assert "build_index()" in warning
    assert indexed.maintenance.build_index().read_manifests == 3
    assert plans_and_warnings(catalog) == (expected, [])


def test_no_flipped_bit_changes_a_plan(catalog, indexed):
    expected, _ = plans_and_warnings(catalog)
    path = Path(indexed.properties[LOCATION])
    sound, noticed = path.read_bytes(), 0
    places = range(0, len(sound), 5)
    for at in places:
        path.write_bytes(sound[:at] + bytes([sound[at] ^ 1 << at % 8]) + sound[at + 1 :])
        plans, messages = plans_and_warnings(catalog)
        assert (plans, len(messages) <= 1) == (expected, True), at
        noticed += len(messages)
    # The rest of the bits are in pages that these plans do not need.
    assert noticed > 0.7 * len(places)


def test_ranges_that_a_plan_remembers_do_not_change_later_plans(catalog):
    table = catalog.write("db.t", {"id": [0], "day": [0]}, partition_by="day")
    for number in range(1, 6):
        table.append({"id": [number, 10 * number], "day": [number // 2, number % 3]})
    filters = [
        "id = 3",
        "id = 99",
        "day = 1 AND id = 40",
        "day > 0 AND id > 45",
        "day = 2 OR id = 0",
    ]
    assert_same_plans(table, filters)
