"""Tables that other engines wrote: see tests/interop/test_public_tables.py."""

import json
import re
import shutil
from collections import Counter
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import floeberg as fb
from floeberg.storage import open_storage
from tests.interop.test_public_tables import FOLDERS, pytestmark  # noqa: F401
from tests.support.maintenance import replayed
from tests.support.oracles import assert_same_rows, comparable_rows
from tests.support.plans import assert_same_plans
from tests.support.statistics import hashes_in


@pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)
@pytest.mark.servers
def test_rows_survive_and_replay(catalog, tmp_path, folder):
    case = json.loads((folder / "case.json").read_text())
    copy = shutil.copytree(folder, tmp_path / "copy", copy_function=shutil.copyfile)
    origins = [case["recorded_location"], *case.get("other_recorded_locations", [])]
    location = fb.open_table(copy / case["metadata"]).location()
    if not location.startswith(tuple(origins)):
        origins.append(location)
    # A copy is read-only, but this storage keeps every write inside it.
    catalog._backend._copies.relocation_of_registered = lambda table: None
    catalog._backend._storage = open_storage({}, dict.fromkeys([*origins, str(copy)], str(copy)))
    catalog.create_namespace("db")
    table = catalog.register_table("db.t", copy / case["metadata"])
    expected = pq.read_table(folder / "expected.parquet")
    if whole_history(table):
        changes = table.changes().to_arrow()
        assert replayed(pa.table({}), changes) == Counter(comparable_rows(expected))
    # Several were edited by hand, and record sizes or counts that their files do not have.
    for problem in table.maintenance.verify(deep=True).problems:
        assert problem.kind == "inconsistent"
        assert re.match(r"it (has \d+ bytes|holds \d+ rows), but", problem.detail)
    check_statistics(table, expected)
    table.maintenance.build_index()
    assert_same_plans(table, [None, *filters_on(expected)])
    fb.clear_cache()
    assert_same_rows(table.scan().to_arrow(), expected)
    table.maintenance.rewrite_manifests()
    assert_same_rows(table.scan().to_arrow(), expected)
    table.maintenance.compact(rewrite_all=True)
    assert_same_rows(table.scan().to_arrow(), expected)
    assert table.inspect.delete_files().num_rows == 0


def filters_on(rows):
    """Comparisons with a value of the first integer or string column."""
    plain = [f for f in rows.schema if pa.types.is_integer(f.type) or pa.types.is_string(f.type)]
    for field in plain[:1]:
        for value in rows[field.name].drop_null()[:1].to_pylist():
            yield from (fb.col(field.name) == value, fb.col(field.name) > value)


def check_statistics(table, expected):
    """Trino has left sketches in several tables, which ours must repeat."""
    current = table.metadata.current_snapshot_id
    if (current or 0) >= 2**63:
        with pytest.raises(fb.InvalidArgumentError, match="snapshot-id"):
            table.maintenance.compute_statistics()
        return
    folder, theirs = Path(table.metadata_location).parent, {}
    for file in table.metadata.statistics:
        if {blob["snapshot-id"] for blob in file["blob-metadata"]} == {current}:
            theirs = hashes_in(folder / Path(file["statistics-path"]).name)
    report = table.maintenance.compute_statistics(recompute=bool(theirs))
    for name, estimate in report.distinct_values.items():
        values = {*comparable_rows(expected.select([name]))} - {(None,), ("",), (b"",)}
        assert estimate == pytest.approx(len(values), rel=0.05), name
    if theirs:
        ours = hashes_in(folder / Path(report.statistics_file).name)
        assert {at: ours[at] for at in theirs} == {at: sorted(theirs[at]) for at in theirs}


def whole_history(table):
    """Edited tables are left out, because they have `replace` snapshots that change rows."""
    *later, first = table.metadata.ancestors(table.current_snapshot())
    return first.parent_snapshot_id is None and all(s.operation != "replace" for s in later)
