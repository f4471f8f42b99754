"""A real S3 server, watched and disturbed through a proxy."""

import random

import pyarrow as pa
import pytest

import floeberg as fb
from floeberg.storage import open_storage
from tests.servers.cloud import BUCKET, KEYS, PUBLIC_BUCKET
from tests.servers.proxy import (
    ALWAYS,
    HttpProxy,
    after_server,
    answer,
    cut_body,
    hang_up,
    lose_reply,
    stall,
)
from tests.support.oracles import assert_same_rows
from tests.support.racing import ids, rows, unique

pytestmark = pytest.mark.servers

LARGE = random.Random(1).randbytes(17 << 20)


@pytest.fixture
def proxy(s3):
    with HttpProxy(s3.endpoint) as running:
        yield running


@pytest.fixture
def properties(s3, proxy):
    return s3.properties(endpoint=proxy.url)


@pytest.fixture
def key():
    return unique("key")


@pytest.fixture
def settings(properties, key, tmp_path):
    return {"uri": f"sqlite:///{tmp_path}/c.db", "warehouse": f"s3://{BUCKET}/{key}", **properties}


@pytest.fixture
def catalog(settings):
    with fb.load_catalog("tests", **settings) as opened:
        yield opened


def test_an_access_control_list_is_sent_only_where_an_object_is_created(proxy, properties, key):
    storage = open_storage(properties | {"s3.acl": "bucket-owner-full-control"})
    for name, data in [("small", b"data"), ("large", LARGE)]:
        storage.write(f"s3://{BUCKET}/{key}/{name}", data)
        assert storage.read(f"s3://{BUCKET}/{key}/{name}") == data
    with_list = [request for request in proxy.requests if "x-amz-acl" in request.headers]
    assert with_list == proxy.seen("PUT .*small$|POST .*uploads")
    assert [request.headers["x-amz-acl"] for request in with_list] == [
        "bucket-owner-full-control"
    ] * 2


def test_the_key_in_the_bucket_is_the_locations_own_text(s3, properties, key):
    name = f"{key}/a%20b c#d?e+서울"
    open_storage(properties).write(f"s3a://{BUCKET}/{name}", b"data")
    [stored] = s3.client().list_objects_v2(Bucket=BUCKET, Prefix=key)["Contents"]
    assert stored["Key"] == name


def test_folder_markers_are_not_files(s3, properties, key):
    for name in ("", "data/", "data/file"):
        s3.client().put_object(Bucket=BUCKET, Key=f"{key}/{name}", Body=b"")
    listed = open_storage(properties).list(f"s3a://{BUCKET}/{key}")
    assert listed["location"].to_pylist() == [f"s3a://{BUCKET}/{key}/data/file"]


def test_a_listing_goes_past_its_first_page(properties, proxy, key):
    storage, locations = open_storage(properties), [f"s3://{BUCKET}/{key}/{n}" for n in range(3)]
    for location in locations:
        storage.write(location, b"x")
    first_page = (
        "<ListBucketResult><NextContinuationToken>{0}/0</NextContinuationToken><Contents>"
        "<Key>{0}/0</Key><Size>1</Size><LastModified>2024-01-01T00:00:00Z</LastModified>"
        "</Contents></ListBucketResult>"
    )
    proxy.on("list-type", answer(200, first_page.format(key).encode()))
    assert storage.list(f"s3://{BUCKET}/{key}")["location"].to_pylist() == locations


def test_pyiceberg_shares_a_table_on_s3(s3, catalog, settings):
    from pyiceberg.catalog import load_catalog

    ours, theirs = (pa.table({"id": [n], "city": ["서울 50%/#?"]}) for n in (1, 2))
    table = catalog.write("shop.sales", ours, partition_by="city")
    with load_catalog("tests", **settings | s3.properties()) as peer:
        peer.load_table("shop.sales").append(theirs)
        assert ids(peer.load_table("shop.sales")) == [1, 2]
    assert_same_rows(table.refresh().scan().to_arrow(), pa.concat_tables([ours, theirs]))


def test_a_scan_lists_nothing_and_a_repeated_plan_asks_nothing(catalog, proxy):
    for number in range(5):
        catalog.write("shop.sales", rows(number))
    fb.clear_cache()
    proxy.reset()
    table = catalog.load_table("shop.sales")
    assert table.scan("id >= 3").to_arrow().num_rows == 2
    kinds = sorted(f"{r.method} {r.path.rpartition('.')[2]}" for r in proxy.requests)
    assert kinds == ["GET avro"] * 6 + ["GET json"] + ["GET parquet"] * 2

    proxy.reset()
    assert len(table.scan("id = 1").plan_files()) == 1
    assert len(table.refresh().scan("id < 2").plan_files()) == 2
    assert proxy.requests == []


def test_other_credentials_do_not_share_the_cache(catalog, settings, proxy):
    table = catalog.write("shop.sales", rows(1))
    table.scan().plan_files()
    other = {"s3.access-key-id": "reader", "s3.secret-access-key": KEYS["reader"]}
    table = fb.load_catalog("tests", **settings | other).load_table("shop.sales")
    proxy.on("avro", answer(403), ALWAYS)
    with pytest.raises(fb.StorageError, match="access is denied"):
        table.scan().plan_files()


def test_columns_are_read_in_few_ranges_and_the_others_not_at_all(catalog, proxy):
    blobs = [LARGE[start : start + 4000] for start in range(0, 4_000_000, 4000)]
    narrow = {f"c{n}": range(n, 1000 + n) for n in range(20)}
    table = catalog.write("shop.wide", pa.table({**narrow, "blob": blobs}))
    proxy.reset()
    wanted = [*narrow][::2]
    assert table.scan(selected_fields=wanted).to_arrow() == pa.table(narrow).select(wanted)
    footer, columns = (request.headers["range"] for request in proxy.seen("parquet"))
    assert footer.startswith("bytes=-")
    assert int(columns.rpartition("-")[2]) < 1_000_000


@pytest.mark.parametrize(
    "fault",
    [answer(429), answer(500), answer(503), hang_up, lose_reply, cut_body, stall(3)],
    ids=["429", "500", "503", "hang-up", "lost reply", "cut body", "slow"],
)
def test_each_kind_of_request_survives_a_fault(settings, proxy, fault):
    catalog = fb.load_catalog("tests", **settings, **{"s3.request-timeout": 1})
    for method in ("PUT", "GET"):
        for ending in ("parquet", "avro", "json"):
            proxy.on(f"{method} .*{ending}$", fault)
    proxy.on("list-type", fault)
    catalog.write("shop.sales", rows(1, 2))
    fb.clear_cache()
    assert ids(catalog.load_table("shop.sales")) == [1, 2]


def test_a_large_file_goes_up_in_parts_despite_faults(s3, properties, proxy, key):
    proxy.on("POST .*uploads", cut_body)
    proxy.on("partNumber=2", answer(500))
    proxy.on("partNumber=3", lose_reply)
    proxy.on("POST .*uploadId", after_server(answer(502)))
    proxy.on("POST .*uploadId", answer(404, b"<Error><Code>NoSuchUpload</Code></Error>"))
    open_storage(properties).write(f"s3://{BUCKET}/{key}", LARGE)
    assert s3.client().get_object(Bucket=BUCKET, Key=key)["Body"].read() == LARGE
    assert sorted({len(r.body) for r in proxy.seen("partNumber")}) == [1 << 20, 8 << 20]


def test_a_failed_upload_leaves_neither_file_nor_parts(s3, properties, proxy, key):
    proxy.on("partNumber=2", answer(403), ALWAYS)
    storage = open_storage(properties)
    with pytest.raises(
        fb.StorageError, match=f"cannot write s3://{BUCKET}/{key}: access is denied"
    ):
        storage.write(f"s3://{BUCKET}/{key}", LARGE)
    assert not storage.exists(f"s3://{BUCKET}/{key}")
    assert not s3.client().list_multipart_uploads(Bucket=BUCKET, Prefix=key).get("Uploads")


@pytest.mark.parametrize(
    ("changes", "bucket", "cause"),
    [
        ({"s3.secret-access-key": "not-the-secret"}, BUCKET, "the secret key is wrong"),
        ({"s3.access-key-id": "nobody"}, BUCKET, "the access key is not known"),
        ({"s3.anonymous": "true"}, BUCKET, "access is denied"),
        ({}, "absent", "the bucket does not exist"),
    ],
)
def test_an_error_names_the_location_and_the_cause(properties, changes, bucket, cause):
    with pytest.raises(fb.StorageError, match=f"cannot read s3://{bucket}/ready: {cause}"):
        open_storage(properties | changes).read(f"s3://{bucket}/ready")


def test_a_public_bucket_needs_no_keys(proxy):
    storage = open_storage({"s3.endpoint": proxy.url, "s3.anonymous": "true"})
    assert storage.read(f"s3://{PUBLIC_BUCKET}/ready").startswith(b"ready")
    assert "authorization" not in proxy.requests[0].headers
