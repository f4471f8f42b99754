"""Requests to storage are debug records, and retries are warnings. Neither names a folder."""

import logging
import re

import pytest

import floeberg as fb
from floeberg.storage import open_storage
from tests.servers.proxy import ALWAYS, HttpProxy, answer, hang_up

MS = r"in \d+\.\d ms"
FOLDER = "s3://lake/t/data/v=hunter2"
FILE = f"{FOLDER}/a.parquet"
KEYS = {
    "s3.access-key-id": "hunter2-key",
    "s3.secret-access-key": "hunter2-secret",
    "s3.session-token": "hunter2-token",
}
FOUND = answer(200, b"data", ETag='"1"', Last_Modified="Mon, 01 Jan 2024 00:00:00 GMT")


@pytest.fixture
def server():
    with HttpProxy() as scripted:
        yield scripted


@pytest.fixture
def s3_storage(server):
    return open_storage(KEYS | {"s3.endpoint": server.url})


@pytest.fixture
def logged(caplog):
    """Gives the storage's messages of one level, after checking all for the planted value."""
    caplog.set_level(logging.DEBUG, "floeberg.core.storage")

    def messages(level):
        records = [r for r in caplog.records if r.name == "floeberg.core.storage"]
        assert not [r for r in records if "hunter2" in r.getMessage()]
        return [re.sub(f" {MS}$", " in T", r.getMessage()) for r in records if r.levelno == level]

    return messages


def test_each_local_operation_is_logged_with_its_size(tmp_path, logged):
    storage, folder = open_storage({}), tmp_path / "v=hunter2"
    file = str(folder / "a.bin")
    storage.write(file, b"12345")
    storage.read(file)
    storage.exists(file)
    storage.list(str(folder))
    storage.delete([file])
    with pytest.raises(fb.FloebergError, match="does not exist"):
        storage.read(file)
    assert logged(logging.DEBUG) == [
        "write .../a.bin: 5 bytes in T",
        "sync ...: 1 files in T",
        "read .../a.bin: 5 bytes in T",
        "look for .../a.bin: 1 files in T",
        "list ...: 1 files in T",
        "delete .../a.bin: 1 files in T",
        "read .../a.bin: failed (NotFound) in T",
    ]
    assert logged(logging.WARNING) == []


def test_data_files_are_logged_without_their_partition(tmp_path, logged):
    catalog = fb.load_catalog(warehouse=str(tmp_path))
    table = catalog.write("db.t", {"v": ["hunter2"]}, partition_by="v")
    (task,) = table.scan().plan_files()
    assert table.scan().to_arrow().num_rows == 1
    assert "hunter2" in task.file.file_path
    name, size = task.file.file_path.rpartition("/")[2], task.file.file_size_in_bytes
    assert [message for message in logged(logging.DEBUG) if name in message] == [
        f"write .../{name}: {size} bytes in T",
        f"read the end of .../{name}: {size} bytes in T",
    ]


def test_requests_are_not_logged_above_the_debug_level(tmp_path, caplog):
    caplog.set_level(logging.INFO, "floeberg")
    open_storage({}).write(str(tmp_path / "a.bin"), b"12345")
    assert caplog.records == []


@pytest.mark.parametrize(
    ("fault", "cause"), [(answer(503, b"hunter2"), "HTTP 503"), (hang_up, "the connection broke")]
)
def test_a_retried_request_is_a_warning(server, s3_storage, logged, fault, cause):
    server.on("GET", fault)
    server.on("GET", FOUND)
    assert s3_storage.read(FILE) == b"data"
    host = server.url.removeprefix("http://")
    assert logged(logging.WARNING) == [
        f"a GET request to {host} failed ({cause}), and may be retried"
    ]
    assert logged(logging.DEBUG) == ["read s3://lake/.../a.parquet: 4 bytes in T"]


def test_a_retry_in_another_region_is_a_warning(server, s3_storage, logged):
    server.on("GET", answer(301, x_amz_bucket_region="ap-northeast-2"))
    server.on("GET", FOUND)
    assert s3_storage.read(FILE) == b"data"
    assert logged(logging.WARNING) == [
        "retrying a request to read in s3://lake/... in the bucket's own region"
    ]


@pytest.mark.parametrize("can_renew", [True, False])
def test_renewing_refused_credentials_is_a_warning(server, logged, can_renew):
    def vendor(refused):
        if refused and not can_renew:
            raise fb.StorageError("hunter2")
        return [("", KEYS | {"s3.session-token": f"hunter2-{refused}"})], None

    server.on("GET", answer(403))
    server.on("GET", FOUND)
    storage = open_storage({"s3.endpoint": server.url}, vendor=vendor)
    if can_renew:
        assert storage.read(FILE) == b"data"
        expected = "retrying a request to read in s3://lake/... with new credentials"
    else:
        with pytest.raises(fb.StorageError):
            storage.read(FILE)
        expected = "could not renew the credentials that s3://lake/... refused"
    (warning,) = logged(logging.WARNING)
    assert warning.startswith(expected)


def test_falling_back_from_a_bulk_delete_is_a_warning(server, s3_storage, logged):
    server.on("POST", answer(405), ALWAYS)
    server.on("DELETE", answer(204), ALWAYS)
    assert s3_storage.delete([f"{FOLDER}/{number}" for number in range(12)]) == []
    assert logged(logging.WARNING) == [
        "a bulk delete in s3://lake/... left 12 of 12 files; retrying them one by one"
    ]


@pytest.mark.parametrize(("status", "warnings"), [(204, 0), (403, 1)])
def test_an_upload_that_cannot_be_aborted_is_a_warning(
    server, s3_storage, logged, status, warnings
):
    server.on("POST .*uploads", answer(200, b"<Result><UploadId>hunter2</UploadId></Result>"))
    server.on("PUT", answer(403), ALWAYS)
    server.on("DELETE", answer(status), ALWAYS)
    with pytest.raises(fb.StorageError, match="access is denied"):
        s3_storage.write(FILE, bytes(9 << 20))
    assert len(server.seen("DELETE .*uploadId")) == 1
    assert logged(logging.WARNING) == warnings * [
        "could not abort the upload of s3://lake/.../a.parquet; the store may keep its parts, "
        "and bill them"
    ]
    assert logged(logging.DEBUG) == ["write s3://lake/.../a.parquet: failed (Storage) in T"]
