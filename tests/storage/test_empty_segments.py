"""Keys with `//`, which Glue and Athena have written."""

import io

import pyarrow.parquet as pq
import pytest

import floeberg as fb
from floeberg.storage import open_storage
from tests.support.maintenance import NOW
from tests.support.tables import ids_of, pairs

TWINS = ["/a/b", "a//b", "a///b", "a/b", "a/b//c & d"]


def test_each_spelling_is_an_object_of_its_own(bucket):
    storage = open_storage(bucket.properties)
    for key in TWINS:
        storage.write(f"s3://lake/{key}", key.encode())
    assert bucket.objects == {key: key.encode() for key in TWINS}
    assert [storage.read(f"s3://lake/{key}").decode() for key in TWINS] == TWINS
    bucket.objects |= {"a//": b"", "a/b//": b""}  # These mark folders.

    def listed(folder, **how):
        found = storage.list(f"s3://lake{folder}", **how)["location"].to_pylist()
        return {location.removeprefix("s3://lake/") for location in found}

    assert listed("") == {*TWINS}
    assert listed("//a") == {"/a/b"}
    assert listed("/a", recursive=False) == {"a/b"}


@pytest.mark.parametrize("count", [1, 12])
def test_a_delete_spares_the_key_with_one_slash(bucket, count):
    kept = {f"a/{number}": b"kept" for number in range(count)}
    doomed = [key.replace("/", "//") for key in kept] + [f"b{key}" for key in kept]
    bucket.objects = kept | dict.fromkeys(doomed, b"doomed")
    assert open_storage(bucket.properties).delete([f"s3://lake/{key}" for key in doomed]) == []
    assert bucket.objects == kept


def test_a_remote_signer_is_shown_the_real_key(bucket):
    urls = []

    def sign(region, method, url, headers):
        urls.append(url)
        raise fb.StorageError("not today")

    with pytest.raises(fb.StorageError, match="not today"):
        open_storage({"s3.endpoint": bucket.server.url}, signer=sign).read("s3://lake/a//b")
    assert urls == [f"{bucket.server.url}/lake/a//b"]


@pytest.mark.parametrize("folder", ["/db/t", "db//t"])
def test_a_table_in_such_a_folder_is_maintained_apart_from_its_twin(bucket, catalog_in, folder):
    catalog = catalog_in("s3://lake")
    catalog.create_namespace("db")
    twin = catalog.create_table("db.twin", pairs(9).schema, "s3://lake/db/t")
    twin.append(pairs(9))
    theirs = dict(bucket.objects)
    table = catalog.create_table("db.t", pairs(0).schema, f"s3://lake/{folder}")
    table.append(pairs(0))
    table.overwrite(pairs(1))
    bucket.objects[f"{folder}/data//orphan"] = b"orphan"
    assert table.maintenance.remove_orphans(NOW).paths == (f"s3://lake/{folder}/data//orphan",)
    assert table.maintenance.expire_snapshots(retain_last=1).data_files == 1
    fb.clear_cache()
    assert ids_of(fb.open_table(table.location(), bucket.properties)) == [1]
    catalog.purge_table("db.t")
    assert bucket.objects == theirs


@pytest.mark.parametrize("stored", ["data//x.parquet", "/data/x.parquet", "data/p//x.parquet"])
def test_a_live_file_is_no_orphan_under_either_spelling(bucket, catalog_in, stored):
    """Hadoop's file systems record `//` in the metadata, but store the file under one slash."""
    table, file = catalog_in().write("db.t", pairs(0)), io.BytesIO()
    pq.write_table(pairs(1), file)
    key = f"{table.location().removeprefix('s3://lake/')}/{stored}"
    bucket.objects[key] = file.getvalue()
    table.add_files([f"s3://lake/{key}"])
    assert ids_of(table) == [0, 1]
    bucket.objects[key.replace("//", "/")] = file.getvalue()
    assert table.maintenance.remove_orphans(NOW).paths == ()
    table.delete("id = 0")
    assert table.maintenance.expire_snapshots(retain_last=1).data_files == 1
    assert ids_of(table) == [1]
