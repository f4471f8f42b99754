"""`floeberg serve` and `floeberg client`, as processes."""

import http.client
import signal
import ssl
import subprocess
import sys
import time

import httpx
import pytest
import trustme

import floeberg as fb
from tests.servers.served import served_process
from tests.support.killed_server import kill_under_writers
from tests.support.tables import ids_of, pairs

pytestmark = pytest.mark.servers


def run(folder, *arguments):
    command = [sys.executable, "-m", "floeberg", *arguments]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=120)


def test_several_workers_with_tls_and_an_access_file(tmp_path):
    secret = run(tmp_path, "client", "etl", "--access", "a.yaml", "--admin", "db").stdout.strip()
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(
        tmp_path / "tls.pem"
    )
    options = "--access", "a.yaml", "--tls-cert", "tls.pem", "--workers", "2"
    with served_process(tmp_path, *options) as process:
        uri, trust = process.uri.replace("http", "https"), {"cabundle": tmp_path / "ca.pem"}
        for key in range(4):
            with fb.load_catalog("served", uri=uri, token=secret, ssl=trust) as catalog:
                assert ids_of(catalog.write("db.t", pairs(key))) == [*range(key + 1)]
        login, context = (
            {"Authorization": f"Bearer {secret}"},
            ssl.create_default_context(cafile=trust["cabundle"]),
        )
        metrics = httpx.get(f"{uri}/metrics", headers=login, verify=context).text
        assert 'floeberg_requests_total{operation="commit_table",status="200"} 4.0' in metrics
    assert process.returncode == 0
    assert (tmp_path / "server.log").read_text().count("client 'etl': commit_table 'db.t'") == 4


def test_a_request_that_is_under_way_is_finished_at_shutdown(tmp_path):
    with served_process(tmp_path) as process:
        connection, body = http.client.HTTPConnection(process.uri[7:]), b'{"namespace": ["db"]}'
        headers = {"Content-Type": "application/json", "Content-Length": len(body)}
        connection.request("POST", "/v1/namespaces", body[:5], headers)
        assert httpx.get(f"{process.uri}/health").json() == {"status": "ok"}
        process.send_signal(signal.SIGINT)
        time.sleep(0.3)
        connection.send(body[5:])
        assert (connection.getresponse().status, process.wait(60)) == (200, 0)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("serve -w lake --host 0.0.0.0", "Give --access"),
        ("serve -w lake --port 0 --access none.yaml", "none.yaml cannot be read"),
        ("serve -w lake --port 0 --tls-cert none.pem", "cannot use the certificate"),
        ("client a:b --access a.yaml --read db", "cannot name a client"),
    ],
)
def test_mistakes_are_reported_in_one_line(tmp_path, arguments, message):
    done = run(tmp_path, *arguments.split())
    assert (bool(done.returncode), done.stderr.count("\n")) == (True, 1)
    assert message in done.stderr


def test_kills_lose_no_acknowledged_commit(tmp_path):
    acknowledged, wrong = kill_under_writers(tmp_path, 3)
    assert (acknowledged >= 48, wrong) == (True, [])
