"""Remote signing, against a store that checks signatures."""

import subprocess

import httpx
import pytest

import floeberg as fb
from floeberg.protocol.messages import RemoteSignRequest
from floeberg.server.s3 import Effect, S3Signer
from tests.servers.cloud import BUCKET, KEYS
from tests.servers.jars import ICEBERG_VERSION, jars
from tests.servers.jvm import java_command
from tests.support.racing import unique
from tests.support.tables import ids_of, pairs


@pytest.fixture
def lake(web_server, s3, tmp_path, access, grant):
    """A served catalog on S3 with the tables `db.t`, `db.t2` and `private.t`."""
    settings = {
        "uri": f"sqlite:///{tmp_path}/catalog.db",
        "warehouse": f"s3://{BUCKET}/{unique('w')}",
    }
    catalog = fb.load_catalog("lake", **settings, **s3.properties())
    for name in "db.t", "db.t2", "private.t":
        catalog.write(name, pairs(1))
    grant("root", {"*": "admin"})
    web_server.serve(catalog, access=access)
    return catalog


@pytest.mark.servers
def test_a_client_without_keys_works_as_far_as_its_grant_goes(web_server, lake, grant):
    writer = web_server.client(token=(secret := grant("etl", {"db": "write"})))
    table = writer.write("db.new 서울", pairs(1, 2, v="a b+c/%"), partition_by="v")
    table.append(pairs(3))
    table.delete("id = 1")
    assert table.maintenance.expire_snapshots(retain_last=1).deleted_files
    assert ids_of(lake.load_table("db.new 서울")) == [2, 3]
    assert writer.purge_table("db.new 서울").deleted_files
    assert not lake.load_table("db.t")._state.storage.list(table.location()).num_rows
    assert KEYS["admin"] not in web_server.ask("GET namespaces/db/tables/t", token=secret).text

    readable = web_server.client(token=grant("guest", {"db": "read"})).load_table("db.t")
    assert ids_of(readable) == [1]
    with pytest.raises(fb.StorageError, match="needs the grant write"):
        readable.append(pairs(2))


@pytest.mark.servers
def test_iceberg_java_signs_remotely(web_server, lake, grant):
    parts = (
        f"org.apache.iceberg:iceberg-{name}:{ICEBERG_VERSION}"
        for name in ("core", "aws", "aws-bundle")
    )
    command = java_command(
        "SignedFiles", jars(*parts, transitive=True), web_server.uri, grant("etl", {"db": "write"})
    )
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert done.stdout.splitlines() == ["read 7", "listed 2", "exists false"], done.stderr
    assert ids_of(lake.load_table("db.t")) == [], done.stderr


@pytest.mark.servers
def test_nothing_beyond_the_table_is_signed(web_server, s3, lake, grant):
    secret, table = grant("etl", {"db": "write"}), lake.load_table("db.t")
    bucket, root = f"{s3.endpoint}/{BUCKET}", table.location().split("/")[3]
    own, current = f"{bucket}/{root}/db/t", table.metadata_location.rpartition("/")[2]

    def sign(method, uri, name="t", headers=(), body=None):
        request = {
            "region": "us-east-1",
            "method": method,
            "uri": uri,
            "headers": dict(headers),
            "body": body,
        }
        return web_server.ask(f"POST namespaces/db/tables/{name}/sign", request, secret)

    def deleting(*keys):
        return (
            f"<Delete>{''.join(f'<Object><Key>{root}/{k}</Key></Object>' for k in keys)}</Delete>"
        )

    refused = [
        *(
            sign("GET", f"{own}{rest}")
            for rest in ("2/x", "/../t2/x", "/%2e%2e/t2/x", "//x", "/x?acl")
        ),
        sign("GET", f"{bucket}?list-type=2&prefix={root}/db/t"),
        sign("GET", f"{bucket}?list-type=2"),
        sign("GET", f"{bucket}?policy"),
        sign("GET", own.replace("127.0.0.1", "localhost") + "/x"),
        sign("PUT", f"{own}/metadata/{current}"),
        sign("DELETE", f"{own}/metadata/{current}"),
        sign("PUT", f"{own}/x", headers={"X-Amz-Copy-Source": [f"{BUCKET}/{root}/private/t/x"]}),
        sign("PUT", f"{own}/x", headers={"x-amz-acl": ["public-read"]}),
        sign("POST", f"{bucket}?delete", body=deleting("db/t/x", "private/t/x")),
        sign("GET", f"{own}2/x", name="staged"),
        sign("GET", f"{bucket}/{root}/db/landing/x", name="landing"),
        sign("PUT", f"{own}/metadata/a.staged"),
        sign("PUT", f"{bucket}/{root}/private/new/x", name="staged"),
        sign("GET", f"{bucket}?list-type=2&prefix={root}/db/", name="staged"),
    ]
    assert [reply.status_code for reply in refused] == [403] * len(refused)

    def send(method, uri, signed, content=None, added=()):
        headers = {name: values[0] for name, values in signed.json()["headers"].items()} | dict(
            added
        )
        return httpx.request(method, uri, headers=headers, content=content).is_success

    signed = sign("GET", listing := f"{bucket}?list-type=2&prefix={root}%2Fdb%2Ft%2F")
    assert (send("GET", listing, signed), send("GET", listing[:-3], signed)) == (True, False)
    signed, private = sign("PUT", f"{own}/x"), lake.load_table("private.t").metadata_location
    assert send("PUT", f"{own}/x", signed, b"x")
    assert not send("PUT", f"{own}/x", signed, added={"x-amz-copy-source": private[4:]})
    signed = sign("POST", f"{bucket}?delete", body=deleting("db/t/x"))
    assert send("POST", f"{bucket}?delete", signed, deleting("db/t/x"))


@pytest.mark.parametrize(
    ("uri", "location"),
    [
        ("https://lake.s3.amazonaws.com/a%20b+c", "s3://lake/a b+c"),
        ("https://my.s3.lake.s3.eu-west-1.amazonaws.com/k", "s3://my.s3.lake/k"),
        ("https://s3.us-gov-west-1.amazonaws.com/lake/k", "s3://lake/k"),
    ],
)
def test_amazons_addresses_are_understood(uri, location):
    request = RemoteSignRequest("us-east-1", uri, "GET", {})
    assert S3Signer({}).effect_of(request) == Effect("read", [location])
