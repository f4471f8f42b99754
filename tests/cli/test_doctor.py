"""`floeberg doctor`, and the warnings about catalog properties that it shares with the library."""

import re
from pathlib import Path

import pytest

import floeberg as fb
from floeberg.catalog.known import is_known
from tests.servers.process import HOST, free_ports
from tests.servers.proxy import ALWAYS, HttpProxy, answer

pytestmark = pytest.mark.servers


def configure(folder, **settings):
    lines = "".join(f"    {key}: '{value}'\n" for key, value in settings.items())
    (folder / ".floeberg.yaml").write_text(f"catalog:\n  prod:\n{lines}")


def test_a_healthy_warehouse(floeberg, sales):
    with pytest.warns(fb.FloebergWarning):
        sales.set_properties({"write.merge.mdoe": "merge-on-read"})
    report = floeberg("doctor")
    assert len(re.findall("^  ok ", report, re.MULTILINE)) == 4
    assert "warehouse = lake  (from an argument)" in report
    assert re.search(r"shop.sales at .*read a row(.|\n)*Did you mean write.merge.mode", report)


def test_a_missing_file_fails_the_last_check(floeberg, sales):
    for task in sales.scan().plan_files():
        Path(task.file.file_path).unlink()
    code, report, _ = floeberg.run("doctor", "shop.sales", "--warehouse", "lake")
    assert code == 1
    assert re.search(r"FAILED  read a table: .*parquet.*\n +Likely remedy: .*storage", report)


def test_each_setting_has_its_origin_and_no_secret_shows(floeberg, tmp_path, monkeypatch):
    with HttpProxy() as server:
        config = {
            "defaults": {"s3.session-token": "hush-1"},
            "overrides": {"prefix": "p", "\x1b[2J": "x"},
        }
        server.on("/v1/config", answer(200, config))
        server.on("namespaces", answer(200, {"namespaces": []}), ALWAYS)
        uri = server.url.replace("//", "//me:hush-2@") + "?key=hush-3"
        others = {"header.x-api": "hush-6", "py-io-impl": "x", "glue.id": "1"}
        others |= {"auth.basic.pasword": "hush-7", "auth.entra.client_assertion": "hush-8"}
        others |= {"table-default.passphrase": "hush-9", "warehouse": "s3://a:hush?10@b/c"}
        configure(tmp_path, uri=uri, token="hush-4", tokne="hush-5", **others)
        monkeypatch.setattr(floeberg, "variables", {"PYICEBERG_CATALOG__PROD__S3__REGION": "north"})
        code, report, errors = floeberg.run("doctor", "--catalog", "prod")
    assert (code, errors) == (0, "")
    assert not re.search("hush|\x1b", report)
    for expected in (
        f"token = ***  (from {tmp_path}/.floeberg.yaml)",
        "s3.region = north  (from PYICEBERG_CATALOG__PROD__S3__REGION)",
        "s3.session-token = ***  (from a default)",
        "(from an override)",
        "skipped read a table: there is no table",
        "tokne has no effect. Did you mean token?",
        "py-io-impl has no effect",
        "glue.id has no effect: it applies to catalogs of type glue",
    ):
        assert expected in report


@pytest.mark.parametrize(
    ("path", "reply", "settings", "step", "remedy"),
    [
        ("config", answer(401), {}, "authenticate", "current token"),
        ("config", answer(404), {}, "reach the catalog", "without /v1"),
        ("namespaces", answer(403), {}, "list tables", "right to use"),
        (
            "oauth",
            answer(400, {"error": "invalid_scope"}),
            {"credential": "a:b"},
            "auth",
            "ROLE:ALL",
        ),
        ("", None, {"uri": f"http://{HOST}:{free_ports(1)[0]}"}, "reach the catalog", "firewall"),
    ],
    ids=["token", "uri", "rights", "scope", "network"],
)
def test_a_failure_has_its_remedy(floeberg, tmp_path, path, reply, settings, step, remedy):
    with HttpProxy() as server:
        server.on(path, reply)
        server.on("config", answer(200, {}))
        configure(tmp_path, **{"uri": server.url, "rest.client.max-retries": 0} | settings)
        code, report, _ = floeberg.run("doctor", "--catalog", "prod")
    assert code == 1
    assert re.search(rf"FAILED  {step}.*\n +Likely remedy: .*{remedy}", report), report


@pytest.mark.parametrize(
    "uri", ["sqlite:///absent/passwords.db", "me:hush@host/db", "host=a password=hush"]
)
def test_a_mistaken_database_fails_and_shows_no_secret(floeberg, tmp_path, uri):
    configure(tmp_path, type="sql", uri=uri)
    code, report, errors = floeberg.run("doctor", "--catalog", "prod")
    assert (code, "hush" in report + errors) == (1, False)
    assert re.search(r"FAILED  reach.*\n.*remedy: (check the path|correct the setting)", report)


def test_a_near_miss_of_a_catalog_property_warns(tmp_path, recwarn):
    with pytest.warns(fb.FloebergWarning, match="Did you mean s3.endpoint"):
        fb.load_catalog(warehouse=tmp_path, **{"s3.endpiont": "http://127.0.0.1:1"})
    fb.load_catalog(warehouse=tmp_path, **{"py-io-impl": "x", "team": "a", "s3.sse.md5": "b"})
    assert not recwarn


def test_every_property_in_the_manual_is_known():
    pages = [Path(__file__).parents[2] / "docs" / name for name in ("catalogs.md", "services.md")]
    found = re.findall(
        r"^(?:\| `| {4})([a-z][\w.-]+)[`:]", "".join(map(Path.read_text, pages)), re.M
    )
    kinds = ("sql", "rest", "glue", "hive")
    unknown = {key for key in found if not any(is_known(key, kind) for kind in kinds)}
    assert len(found) > 50
    assert unknown <= {*kinds, "auth", "ssl", "engine.hive.enabled", "gc.enabled"}
