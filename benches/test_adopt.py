"""Adopting a Delta table, beside listing its files with `deltalake` and calling `add_files`."""

import itertools

import deltalake
import numpy as np
import pyarrow as pa
import pytest

import floeberg as fb
from benches.harness import CACHE, AtMost, Job

BY_HAND = "deltalake and add_files"
ADOPT = Job("Adopt a Delta table of 10,000 files", AtMost("floeberg", than=BY_HAND, times=2))
DAYS, COMMITS, FILE_ROWS = 500, 20, 20

pytestmark = pytest.mark.filterwarnings("ignore:.* uses the files of")


@pytest.fixture(scope="module")
def folder():
    """Each commit adds a file to every day."""
    folder = CACHE / "delta-lake"
    if not (folder / "_SUCCESS").exists():
        for commit in range(COMMITS):
            ids = np.arange(DAYS * FILE_ROWS) + commit * DAYS * FILE_ROWS
            columns = {"id": ids, "dt": np.datetime64("2024-01-01") + ids // FILE_ROWS % DAYS}
            columns |= {"price": ids / 4, "item": ids.astype(str), "paid": ids % 2 == 0}
            mode = "append" if commit else "overwrite"
            deltalake.write_deltalake(folder, pa.table(columns), partition_by="dt", mode=mode)
        (folder / "_SUCCESS").touch()
    return folder


def _has_the_files(table):
    assert table.scan().count() == DAYS * COMMITS * FILE_ROWS
    assert len(table.scan("dt = '2024-01-05'").plan_files()) == COMMITS
    assert len(table.scan("id = 12345").plan_files()) == 1


@pytest.mark.parametrize("contender", ["floeberg", BY_HAND])
def test_adopt(measure, folder, tmp_path, contender):
    catalog, names = fb.load_catalog(warehouse=tmp_path), (f"db.t{n}" for n in itertools.count())

    def run():
        if contender == "floeberg":
            return catalog.adopt(next(names), folder)
        return catalog.add_files(next(names), deltalake.DeltaTable(folder).file_uris())

    measure(ADOPT, contender, run, check=_has_the_files, warmup=1)
