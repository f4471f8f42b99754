"""The S3 client against a scripted server: which credentials it sends, and when it gives up."""

import os
import re
import signal
import socket
import ssl
import subprocess
import sys
import threading
import time
from urllib.parse import parse_qs, parse_qsl

import pytest
import trustme

import floeberg as fb
from floeberg.storage import open_storage
from tests.servers.process import HOST, free_ports
from tests.servers.proxy import ALWAYS, HttpProxy, answer, stall

FILE = "s3://lake/file"
KEYS = {"s3.access-key-id": "key", "s3.secret-access-key": "the-secret-key"}
FOUND = answer(200, b"data", ETag='"1"', Last_Modified="Mon, 01 Jan 2024 00:00:00 GMT")
ROLE = "arn:aws:iam::000000000000:role/reader"
ASSUMED = (
    b"<AssumeRoleResponse><AssumeRoleResult><Credentials><AccessKeyId>assumed</AccessKeyId>"
    b"<SecretAccessKey>secret</SecretAccessKey><SessionToken>session</SessionToken>"
    b"<Expiration>2100-01-01T00:00:00Z</Expiration></Credentials></AssumeRoleResult>"
    b"</AssumeRoleResponse>"
)
PROFILES = """\
[default]
aws_access_key_id = usual
aws_secret_access_key = 100%secret
[work]
aws_access_key_id = at-work
aws_secret_access_key = secret
"""


@pytest.fixture
def server():
    with HttpProxy() as scripted:
        yield scripted


@pytest.fixture(params=["with boto3", "without boto3"])
def profiles(request, tmp_path, monkeypatch):
    (tmp_path / "credentials").write_text(PROFILES)
    (tmp_path / "config").write_text("[profile work]\nregion = eu-west-3\n")
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(tmp_path / "credentials"))
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "config"))
    if request.param == "without boto3":
        monkeypatch.setitem(sys.modules, "boto3", None)


def storage(server, properties):
    return open_storage({"s3.endpoint": server.url, **properties})


def signer(request):
    """The access key and the region."""
    return re.search(r"Credential=([^/]+)/\d+/([^/]+)", request.headers["authorization"]).groups()


def signer_of_a_read(server, properties):
    server.on("GET", FOUND)
    assert storage(server, properties).read(FILE) == b"data"
    return signer(server.requests[-1])


@pytest.mark.usefixtures("profiles")
def test_keys_come_from_properties_then_the_environment_then_profiles(server, monkeypatch):
    assert signer_of_a_read(server, {}) == ("usual", "us-east-1")
    monkeypatch.setenv("AWS_PROFILE", "work")
    assert signer_of_a_read(server, {}) == ("at-work", "eu-west-3")
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "ambient")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "secret")
    assert signer_of_a_read(server, {})[0] == "ambient"
    named = {"s3.profile-name": "work", "s3.region": "ap-northeast-2"}
    assert signer_of_a_read(server, named) == ("at-work", "ap-northeast-2")
    named = {"s3.profile-name": "work", "client.region": "sa-east-1"}
    assert signer_of_a_read(server, named) == ("at-work", "sa-east-1")
    shared = {"client.access-key-id": "shared", "client.secret-access-key": "secret"}
    assert signer_of_a_read(server, shared)[0] == "shared"
    assert signer_of_a_read(server, shared | KEYS)[0] == "key"
    with pytest.raises(fb.StorageError, match="absent"):
        storage(server, {"s3.profile-name": "absent"}).read(FILE)


def test_a_role_is_assumed_once(server, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL_STS", server.url)
    server.on("POST", answer(200, ASSUMED))
    server.on("GET", FOUND, ALWAYS)
    files = storage(server, KEYS | {"s3.role-arn": ROLE, "s3.region": "us-east-1"})
    assert [files.read(FILE), files.read(FILE)] == [b"data"] * 2
    assert [signer(request)[0] for request in server.requests] == ["key", "assumed", "assumed"]
    assert parse_qs(server.requests[0].body.decode())["RoleArn"] == [ROLE]
    assert server.requests[1].headers["x-amz-security-token"] == "session"


def test_a_role_can_be_named_as_in_iceberg_java(server, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL_STS", server.url)
    server.on("POST", answer(200, ASSUMED))
    role = {"arn": ROLE, "session-name": "nightly", "external-id": "outside", "tags.team": "data"}
    role |= {"timeout-sec": "1800", "region": "eu-west-3"}
    settings = {f"client.assume-role.{name}": value for name, value in role.items()}
    assert signer_of_a_read(server, KEYS | settings) == ("assumed", "eu-west-3")
    expected = {"RoleArn": ROLE, "RoleSessionName": "nightly", "ExternalId": "outside"}
    expected |= {"DurationSeconds": "1800", "Tags.member.1.Key": "team"}
    assert expected.items() <= dict(parse_qsl(server.requests[0].body.decode())).items()


@pytest.fixture(params=["with boto3", "without boto3"])
def instance(request, monkeypatch):
    """A metadata service on loopback, in place of the cloud's, on a machine with no profiles."""
    if request.param == "without boto3":
        monkeypatch.setitem(sys.modules, "boto3", None)
    with HttpProxy() as service:
        for variable in ("AWS_METADATA_ENDPOINT", "AWS_EC2_METADATA_SERVICE_ENDPOINT"):
            monkeypatch.setenv(variable, service.url)
        yield service


@pytest.mark.parametrize("half_a_source", [None, "AWS_ROLE_ARN", "AWS_WEB_IDENTITY_TOKEN_FILE"])
def test_no_credentials_is_said_at_once(server, instance, monkeypatch, half_a_source):
    if half_a_source:
        monkeypatch.setenv(half_a_source, os.devnull)
    with pytest.raises(fb.StorageError, match="AWS credentials"):
        storage(server, {}).read(FILE)
    assert server.requests == instance.requests == []


def test_an_instance_has_keys_of_its_own(server, instance, monkeypatch):
    monkeypatch.delenv("AWS_EC2_METADATA_DISABLED")
    with pytest.raises(fb.StorageError, match=r"no (AWS )?credentials"):
        storage(server, {}).read(FILE)
    keys = {"AccessKeyId": "machine", "SecretAccessKey": "secret", "Token": "session"}
    instance.on("PUT /latest/api/token", answer(200, b"token"), ALWAYS)
    instance.on("credentials/$", answer(200, b"role"), ALWAYS)
    instance.on("/role$", answer(200, keys | {"Expiration": "2100-01-01T00:00:00Z"}), ALWAYS)
    assert signer_of_a_read(server, {})[0] == "machine"


@pytest.mark.usefixtures("instance")
def test_without_a_signer_remote_signing_is_refused_unless_there_are_other_keys(
    server, monkeypatch
):
    offered = {"s3.remote-signing-enabled": "true"}
    with pytest.raises(fb.UnsupportedError, match="remote signing works only"):
        storage(server, offered).read(FILE)
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "ambient")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "secret")
    assert signer_of_a_read(server, offered)[0] == "ambient"


def test_threads_share_one_failure_to_get_credentials(server):
    asked = []

    def vendor(refused):
        asked.append(refused)
        raise fb.CatalogError("the catalog is down")

    files = open_storage(KEYS | {"s3.endpoint": server.url}, vendor=vendor)
    failures = files.delete([f"{FILE}{number}" for number in range(100)])
    assert [why.endswith("the catalog is down") for _, why in failures] == [True] * 100
    assert len(asked) < 10


def test_the_buckets_region_is_learnt_from_one_refusal(server):
    server.on("GET", answer(301, x_amz_bucket_region="ap-northeast-2"))
    assert signer_of_a_read(server, KEYS) == signer_of_a_read(server, KEYS)
    assert [signer(r)[1] for r in server.requests] == ["us-east-1"] + ["ap-northeast-2"] * 2


def test_encryption_and_the_payer_are_stated(server):
    server.on("PUT", FOUND)
    stated = {"s3.sse-kms-key-id": "alias/lake", "s3.requester-pays": "true"}
    storage(server, KEYS | stated).write(FILE, b"data")
    headers = server.requests[0].headers
    assert headers["x-amz-server-side-encryption"] == "aws:kms"
    assert headers["x-amz-server-side-encryption-aws-kms-key-id"] == "alias/lake"
    assert headers["x-amz-request-payer"] == "requester"


def test_a_proxy_is_used(server):
    unreachable = f"http://{HOST}:{free_ports(1)[0]}"
    signer_of_a_read(server, KEYS | {"s3.endpoint": unreachable, "s3.proxy-uri": server.url})
    assert server.requests[0].path == f"{unreachable}/lake/file"


@pytest.mark.parametrize(
    ("fault", "cause"),
    [(answer(503), "overloaded"), (answer(500), "server failed"), (stall(1), "request-timeout")],
)
def test_retries_are_bounded(server, fault, cause):
    server.on("GET", fault, ALWAYS)
    limits = {"s3.retry.num-retries": "2", "s3.request-timeout": "0.5"}
    with pytest.raises(fb.StorageError, match=f"cannot read {FILE}: .*{cause}"):
        storage(server, KEYS | limits).read(FILE)
    assert len(server.requests) == 3


def test_a_dead_endpoint_is_named_as_the_cause():
    dead = {"s3.endpoint": f"http://{HOST}:{free_ports(1)[0]}", "s3.retry.num-retries": "0"}
    with pytest.raises(fb.StorageError, match=f"connect to the server at {dead['s3.endpoint']};"):
        open_storage(KEYS | dead).read(FILE)


def test_an_endpoint_that_is_no_store_is_named_as_the_cause(server):
    files = storage(server, KEYS)
    for call in (lambda: files.write(FILE, b"data"), lambda: files.list(FILE)):
        with pytest.raises(fb.StorageError, match=f"check the endpoint.*{server.url}"):
            call()
    server.on("PUT", answer(200, b"<html>Sign in</html>"))
    with pytest.raises(fb.StorageError, match="not a store's"):
        files.write(FILE, b"data")


def test_a_private_authority_is_trusted_only_when_it_is_named(tmp_path):
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert(HOST).configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    with HttpProxy(tls=context) as server:
        server.on("GET", FOUND)
        with pytest.raises(fb.StorageError, match=r"certificate.*SSL_CERT_FILE"):
            storage(server, KEYS).read(FILE)
        # A process reads its certificate authorities only once.
        read = f"open_storage({KEYS | {'s3.endpoint': server.url}}).read({FILE!r})"
        program = [sys.executable, "-c", f"from floeberg.storage import open_storage; {read}"]
        subprocess.run(program, env=os.environ | {"SSL_CERT_FILE": tmp_path / "ca.pem"}, check=True)
    assert len(server.requests) == 1


def test_an_endpoint_without_its_scheme_is_explained():
    with socket.create_server((HOST, 0)) as listener:

        def refuse_as_a_web_server_does():
            with listener.accept()[0] as client:
                client.recv(1 << 16)
                client.sendall(b"HTTP/1.1 400 Bad Request\r\n\r\n")

        threading.Thread(target=refuse_as_a_web_server_does, daemon=True).start()
        endpoint = {"s3.endpoint": f"{HOST}:{listener.getsockname()[1]}"}
        with pytest.raises(fb.StorageError, match="start the endpoint with http://"):
            open_storage(KEYS | endpoint).read(FILE)


def test_the_bucket_can_go_into_the_host_name(server):
    port = server.url.rpartition(":")[2]
    hosted = {"s3.endpoint": f"http://localhost:{port}", "s3.force-virtual-addressing": "true"}
    signer_of_a_read(server, KEYS | hosted | {"s3.proxy-uri": server.url})
    assert server.requests[0].path == f"http://lake.localhost:{port}/file"


@pytest.mark.parametrize(
    ("bucket_name", "settings", "host"),
    [
        ("lake", {"s3.region": "cn-north-1"}, "lake.s3.cn-north-1.amazonaws.com.cn"),
        ("my.lake", {"client.region": "cn-northwest-1"}, "s3.cn-northwest-1.amazonaws.com.cn"),
        ("lake", {"s3.region": "eu-west-3"}, "lake.s3.eu-west-3.amazonaws.com"),
        ("lake", {"s3.path-style-access": "true"}, "s3.us-east-1.amazonaws.com"),
    ],
)
def test_amazons_host_follows_from_the_region(server, bucket_name, settings, host):
    """The scripted server is the proxy, and opens no tunnel."""
    through = {"s3.proxy-uri": server.url, "s3.retry.num-retries": "0"}
    with pytest.raises(fb.StorageError, match="cannot connect"):
        open_storage(KEYS | through | settings).read(f"s3://{bucket_name}/file")
    assert [(r.method, r.path) for r in server.requests] == [("CONNECT", f"{host}:443")]


def test_an_echoed_token_is_not_shown(server):
    echo = b"<Error><Code>ExpiredToken</Code><Token-0>hunter2-token</Token-0></Error>"
    server.on("GET", answer(400, echo), ALWAYS)
    with pytest.raises(fb.StorageError, match="credentials have expired") as caught:
        storage(server, KEYS | {"s3.session-token": "hunter2-token"}).read(FILE)
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize(
    ("location", "changes", "message"),
    [
        (FILE, {"s3.session-token": "hunter2\nx"}, "s3.session-token holds"),
        (FILE, {"s3.secret-access-key": ""}, "go together"),
        (FILE, {"s3.request-timeout": "soon"}, "s3.request-timeout must be"),
        (FILE, {"s3.endpoint": "ftp://127.0.0.1"}, "s3.endpoint must be"),
        ("s3://me:hunter2@lake/file", {}, "no valid bucket name"),
        ("s3://lake/a/../file", {}, "a step that is"),
        (FILE, {"s3.acl": "everyone"}, "s3.acl must be one of"),
        ("ftp://127.0.0.1/file", {}, "ftp:// is not supported"),
    ],
)
def test_bad_settings_and_locations_are_refused_unsent(server, location, changes, message):
    with pytest.raises(fb.FloebergError, match=message) as caught:
        storage(server, KEYS | changes).read(location)
    assert "hunter2" not in str(caught.value)
    assert server.requests == []


@pytest.mark.parametrize("files", [1, 8])
def test_ctrl_c_does_not_wait_for_a_stalled_server(server, files):
    released, pressed = threading.Event(), threading.Lock()

    def press_and_stall(request, forward):
        if pressed.acquire(blocking=False):
            os.kill(os.getpid(), signal.SIGINT)
        released.wait(30)

    server.on("DELETE", press_and_stall, ALWAYS)
    started = time.monotonic()
    with pytest.raises(KeyboardInterrupt):
        storage(server, KEYS).delete([f"{FILE}{number}" for number in range(files)])
    assert time.monotonic() - started < 20
    released.set()


@pytest.mark.parametrize("has_bulk", [True, False])
def test_many_files_are_deleted_in_bulk_where_the_store_can(server, has_bulk):
    def deleted(request, forward):
        keys = re.findall(r"<Key>.*?</Key>", request.body.decode())
        body = "".join(f"<Deleted>{key}</Deleted>" for key in keys)
        return answer(200, f"<DeleteResult>{body}</DeleteResult>".encode())(request, forward)

    server.on("POST .*delete", deleted if has_bulk else answer(405), ALWAYS)
    server.on("DELETE", answer(204), ALWAYS)
    count = 2500 if has_bulk else 50
    storage(server, KEYS).delete([f"{FILE}{number}" for number in range(count)])
    in_bulk = sum(request.body.count(b"<Key>") for request in server.seen("POST"))
    assert len(server.seen("DELETE")) == (0 if has_bulk else count)
    assert not has_bulk or (len(server.seen("POST")), in_bulk) == (3, count)
