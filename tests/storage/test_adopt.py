"""Each kind of source is adopted from every store, with the catalog's own settings."""

from types import SimpleNamespace

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import floeberg as fb
from tests.support.datafiles import save_orc
from tests.support.oracles import assert_same_rows
from tests.support.sources import Delta, Hudi, adopt, contents

pytestmark = pytest.mark.servers


@pytest.fixture
def adopted_rows(place, tmp_path):
    catalog = fb.load_catalog(warehouse=tmp_path / "lake", **place.properties)
    storage = place.storage()

    def upload_and_adopt(source):
        for path, data in contents(source.folder).items():
            location = f"{place.folder}/{path.relative_to(source.folder)}"
            if not storage.exists(location):
                storage.write(location, data)
        return adopt(catalog, f"{place.folder}/").scan().to_arrow()

    return upload_and_adopt


def test_delta(adopted_rows, place, tmp_path):
    delta, settings = Delta(tmp_path / "delta"), {"delta.enableDeletionVectors": "true"}
    delta.write({"id": [1, 2], "p": ["a b:c"] * 2}, partition_by="p", configuration=settings)
    assert_same_rows(adopted_rows(delta), delta.rows())
    delta.mark_deleted(delta.live_files()[0], [0])
    delta.table.create_checkpoint()
    delta.write({"id": [3], "p": ["d"]})
    assert_same_rows(adopted_rows(delta), {"id": [2, 3], "p": ["a b:c", "d"]})
    catalog = fb.load_catalog(warehouse=tmp_path / "lake", **place.properties)
    for method in (catalog.write, catalog.add_files):
        with pytest.raises(fb.InvalidArgumentError, match="is a part of the table at"):
            method("old.part", f"{place.folder}/p=d")


def test_a_hive_lake_of_orc_and_parquet(adopted_rows, tmp_path):
    hive = SimpleNamespace(folder=tmp_path / "hive")
    save_orc(hive.folder / "p=a/000000_0", pa.table({"id": [1]}))
    assert_same_rows(adopted_rows(hive), {"id": [1], "p": ["a"]})
    pq.write_to_dataset(pa.table({"id": [2], "p": ["b"]}), hive.folder, ["p"])
    assert_same_rows(adopted_rows(hive), {"id": [1, 2], "p": ["a", "b"]})


def test_hudi(adopted_rows, tmp_path):
    hudi = Hudi(tmp_path / "hudi")
    hudi.write({("a b", "f1"): {"id": [1]}, ("c", "f2"): {"id": [2]}})
    assert_same_rows(adopted_rows(hudi), {"id": [1, 2], "city": ["a b", "c"]})
    hudi.write({("c", "f2"): {"id": [3]}})
    assert_same_rows(adopted_rows(hudi), {"id": [1, 3], "city": ["a b", "c"]})
