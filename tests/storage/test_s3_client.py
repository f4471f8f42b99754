"""The S3 client against a scripted server: who it says it is, and how it gives up."""

import os
import re
import signal
import sys
import threading
import time
from urllib.parse import parse_qs

import pytest

import floeberg as fb
from floeberg.storage import open_storage
from tests.servers.process import HOST, free_ports
from tests.servers.proxy import ALWAYS, HttpProxy, answer, stall

FILE = "s3://lake/file"
KEYS = {"s3.access-key-id": "key", "s3.secret-access-key": "the-secret-key"}
FOUND = answer(200, b"data", ETag='"1"', Last_Modified="Mon, 01 Jan 2024 00:00:00 GMT")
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
    shared = {"client.access-key-id": "shared", "client.secret-access-key": "secret"}
    assert signer_of_a_read(server, shared)[0] == "shared"
    assert signer_of_a_read(server, shared | KEYS)[0] == "key"
    with pytest.raises(fb.StorageError, match="absent"):
        storage(server, {"s3.profile-name": "absent"}).read(FILE)


def test_a_role_is_assumed_once(server, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL_STS", server.url)
    assumed = (
        b"<AssumeRoleResponse><AssumeRoleResult><Credentials><AccessKeyId>assumed</AccessKeyId>"
        b"<SecretAccessKey>secret</SecretAccessKey><SessionToken>session</SessionToken>"
        b"<Expiration>2100-01-01T00:00:00Z</Expiration></Credentials></AssumeRoleResult>"
        b"</AssumeRoleResponse>"
    )
    server.on("POST", answer(200, assumed))
    server.on("GET", FOUND, ALWAYS)
    role = "arn:aws:iam::000000000000:role/reader"
    files = storage(server, KEYS | {"s3.role-arn": role, "s3.region": "us-east-1"})
    assert [files.read(FILE), files.read(FILE)] == [b"data"] * 2
    assert [signer(request)[0] for request in server.requests] == ["key", "assumed", "assumed"]
    assert parse_qs(server.requests[0].body.decode())["RoleArn"] == [role]
    assert server.requests[1].headers["x-amz-security-token"] == "session"


@pytest.mark.parametrize("has_boto3", [True, False])
def test_no_credentials_is_said_at_once(server, monkeypatch, has_boto3):
    for variable in ("AWS_METADATA_ENDPOINT", "AWS_EC2_METADATA_SERVICE_ENDPOINT"):
        monkeypatch.setenv(variable, server.url)
    if not has_boto3:
        monkeypatch.setitem(sys.modules, "boto3", None)
    with pytest.raises(fb.StorageError, match=r"no AWS credentials.*s3\.anonymous"):
        storage(server, {}).read(FILE)
    assert server.requests == []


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
    with pytest.raises(fb.StorageError, match="cannot connect to the server"):
        open_storage(KEYS | dead).read(FILE)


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
        ("s3://lake/a//file", {}, "an empty step"),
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
