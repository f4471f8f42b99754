"""The behaviour that all remote stores share."""

import multiprocessing
import random
import time
from datetime import datetime, timedelta, timezone

import pyarrow as pa
import pyarrow.compute as pc
import pytest

import floeberg as fb
from floeberg.storage import open_storage
from tests.servers.process import HOST, free_ports
from tests.support.oracles import assert_same_rows
from tests.support.racing import QUICK_RETRIES, ids, race, rows

pytestmark = pytest.mark.servers

AWKWARD = ["a b", "50%", "a%2Fb", "a#b", "a?b=c", "a+b&c", "서울", "x=1/y=[2]"]


@pytest.fixture
def connect(place, tmp_path):
    uri = f"sqlite:///{tmp_path}/catalog.db"
    return lambda: fb.load_catalog("tests", uri=uri, warehouse=place.folder, **place.properties)


def test_files_are_written_read_listed_and_deleted(place):
    storage, folder = place.storage(), place.folder
    files = {f"{folder}/a": b"one", f"{folder}/empty": b"", f"{folder}/sub/b": b"three"}
    for location, data in files.items():
        storage.write(location, data)
    storage.write(f"{folder}-sibling/c", b"not in the folder")
    assert {location: storage.read(location) for location in files} == files

    listed = storage.list(folder).to_pylist()
    assert {f["location"]: f["size"] for f in listed} == {k: len(v) for k, v in files.items()}
    assert all(abs(f["modified_ms"] / 1000 - time.time()) < 600 for f in listed)
    assert storage.list(f"{folder}/", recursive=False)["location"].to_pylist() == [*files][:2]
    assert storage.list(f"{folder}/absent").num_rows == 0

    assert [storage.exists(f"{folder}/{n}") for n in ("a", "absent")] == [True, False]
    assert storage.delete([*files, f"{folder}/absent"]) == []
    assert storage.list(folder).num_rows == 0
    with pytest.raises(fb.NoSuchFileError, match=f"{folder}/a: it does not exist"):
        storage.read(f"{folder}/a")


def test_names_are_taken_literally(place):
    storage, locations = place.storage(), sorted(f"{place.folder}/{name}" for name in AWKWARD)
    for location in locations:
        storage.write(location, location.encode())
    assert storage.list(place.folder)["location"].to_pylist() == locations
    assert [storage.read(location).decode() for location in locations] == locations
    assert not storage.exists(f"{place.folder}/a/b")
    assert storage.delete(locations) == []
    assert storage.list(place.folder).num_rows == 0


def test_a_table_is_loaded_scanned_and_changed(place, connect):
    data = pa.table({"id": range(40), "city": AWKWARD * 5})
    catalog = connect()
    table = catalog.write("shop.sales", data, partition_by="city")
    assert_same_rows(table.scan("city = '50%'").to_arrow(), data.filter(pc.field("city") == "50%"))
    table.delete("id < 10")
    with table.transaction() as change:
        change.set_properties({"write.delete.mode": "merge-on-read"})
    table.delete("id >= 30")

    fb.clear_cache()
    assert_same_rows(catalog.load_table("shop.sales").scan().to_arrow(), data[10:30])
    assert ids(fb.open_table(table.location(), properties=place.properties)) == [*range(10, 30)]


def test_a_file_of_many_parts_comes_back_whole(connect):
    chance = random.Random(1)
    data = pa.table({"id": range(2000), "blob": [chance.randbytes(10_000) for _ in range(2000)]})
    table = connect().write("shop.blobs", data)
    assert table.scan().to_arrow().equals(data)
    assert table.scan("id = 1999").to_arrow().equals(data[1999:])


def test_concurrent_appends_all_land(connect):
    connect().write("shop.sales", rows(99), properties=QUICK_RETRIES)
    tables = [connect().load_table("shop.sales") for _ in range(4)]
    race(lambda writer: [tables[writer].append(rows(writer * 3 + n)) for n in range(3)], 4)
    assert ids(connect().load_table("shop.sales")) == [*range(12), 99]


def test_a_forked_child_has_connections_of_its_own(connect):
    table = connect().write("shop.sales", rows(1))
    assert ids(table) == [1]  # This leaves idle connections for the child to inherit.
    fb.clear_cache()
    child = multiprocessing.get_context("fork").Process(target=table.append, args=[rows(2)])
    child.start()
    child.join(60)
    child.kill()
    assert (child.exitcode, ids(table.refresh())) == (0, [1, 2])


@pytest.mark.parametrize("keep", [0, 200])
def test_a_cut_data_file_is_called_damaged(place, connect, keep):
    table, storage = connect().write("shop.sales", rows(*range(1000))), place.storage()
    [task] = table.scan().plan_files()
    storage.write(task.file.file_path, storage.read(task.file.file_path)[:keep])
    with pytest.raises(fb.CorruptFileError, match=task.file.file_path):
        table.scan().to_arrow()


@pytest.mark.parametrize("place", ["hdfs"], indirect=True)
def test_hdfs_takes_its_address_and_user_from_the_properties(place, hdfs_uri):
    host, port = hdfs_uri.removeprefix("hdfs://").split(":")
    bare, address = (
        place.folder.replace(f"{host}:{port}", ""),
        {"hdfs.host": host, "hdfs.port": port},
    )
    place.storage(**address).write(f"{bare}//a", b"data")
    assert place.storage().read(f"{place.folder}/a") == b"data"
    without_port = place.folder.replace(f":{port}", "")
    assert place.storage(**{"hdfs.port": port}).read(f"{without_port}/a") == b"data"
    with pytest.raises(fb.StorageError, match="Permission denied: user=guest"):
        place.storage(**{"hdfs.user": "guest"}).write(f"{place.folder}/b", b"data")


@pytest.mark.parametrize("place", ["azure"], indirect=True)
def test_azure_signs_keys_with_empty_segments(place):
    storage, folder = place.storage(), f"{place.folder}//deep"
    storage.write(f"{folder}/a//b", b"data")
    assert storage.read(f"{folder}/a//b") == b"data"
    assert storage.list(folder)["location"].to_pylist() == [f"{folder}/a//b"]
    assert storage.delete([f"{folder}/a//b"]) == []
    assert storage.list(place.folder).num_rows == 0


@pytest.mark.parametrize("place", ["azure"], indirect=True)
def test_azure_takes_a_signature_and_never_shows_it(place, azure_connection):
    from azure.storage.blob import BlobServiceClient, generate_container_sas

    client = BlobServiceClient.from_connection_string(azure_connection)
    container, _, rest = place.folder.removeprefix("abfss://").partition("@")
    host, _, folder = rest.partition("/")
    client.get_blob_client(container, f"{folder}/50% #서울").upload_blob(b"data")
    signature = generate_container_sas(
        client.account_name,
        container,
        client.credential.account_key,
        permission="r",
        expiry=datetime.now(timezone.utc) + timedelta(hours=1),
    )
    address = {"adls.blob-storage-authority": client.url.split("/")[2]}
    address["adls.blob-storage-scheme"] = "http"
    storage = open_storage({**address, f"adls.sas-token.{host}": signature})
    assert storage.read(f"{place.folder}/50% #서울") == b"data"
    with pytest.raises(fb.StorageError, match="access is denied") as caught:
        storage.write(f"{place.folder}/b", b"data")
    assert "sig=" not in str(caught.value)


def test_a_name_node_that_is_not_there_is_named_as_the_cause():
    with pytest.raises(fb.StorageError, match="check the name node's address"):
        open_storage({"hdfs.request-timeout": "30"}).read(f"hdfs://{HOST}:{free_ports(1)[0]}/a")
