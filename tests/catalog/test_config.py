import os
import subprocess
import sys

import pytest

import floeberg as fb
from floeberg.catalog.config import resolve

PYICEBERG = """\
default-catalog: prod
catalog:
  prod:
    uri: https://127.0.0.1:1/api
    token: t0ken
    glue.id: 012345678901
    rest.sigv4-enabled: no
    ssl:
      client:
        cert: client.pem
  Data_Lake:
    type: GLUE
"""


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    for variable in list(os.environ):
        if variable.upper().startswith(("FLOEBERG_", "PYICEBERG_")):
            monkeypatch.delenv(variable)
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")
    (tmp_path / ".pyiceberg.yaml").write_text(PYICEBERG)
    return tmp_path


def test_pyicebergs_file_is_read_with_every_value_as_text():
    assert resolve(None, {}) == (
        "prod",
        {
            "type": "rest",
            "uri": "https://127.0.0.1:1/api",
            "token": "t0ken",
            "glue.id": "012345678901",
            "rest.sigv4-enabled": "no",
            "ssl.client.cert": "client.pem",
        },
    )


def test_the_same_file_and_variables_give_what_pyiceberg_finds(monkeypatch):
    from pyiceberg.utils.config import Config

    monkeypatch.setenv("PYICEBERG_CATALOG__PROD__S3__ACCESS_KEY_ID", "key")
    monkeypatch.setenv("PYICEBERG_CATALOG__PROD__TOKEN", "newer")
    theirs = dict(Config().get_catalog_config("prod"))
    theirs |= {"type": "rest", "ssl.client.cert": theirs.pop("ssl")["client"]["cert"]}
    assert resolve("prod", {})[1] == theirs


def test_arguments_beat_our_variables_which_beat_pyicebergs(monkeypatch):
    for key in "ABC":
        monkeypatch.setenv(f"PYICEBERG_CATALOG__DATA_LAKE__{key}", "theirs")
    for key in "BC":
        monkeypatch.setenv(f"FLOEBERG_CATALOG__DATA_LAKE__{key}", "ours")
    _, found = resolve("data_lake", {"c": True, "d": None})
    assert found == {"type": "glue", "a": "theirs", "b": "ours", "c": "true"}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_our_file_replaces_a_catalog_whole_and_leaves_the_others(home, encoding):
    text = "catalog:\r\n  prod:\r\n    uri: thrift://127.0.0.1:1 # 운영\r\n"
    (home / "work/.floeberg.yaml").write_bytes(text.encode(encoding))
    assert resolve("prod", {})[1] == {"type": "hive", "uri": "thrift://127.0.0.1:1"}
    assert resolve("Data_Lake", {})[1] == {"type": "glue"}


@pytest.mark.parametrize("other", [{"uri": "http://127.0.0.1:2"}, {"type": "glue"}])
def test_the_default_catalogs_secrets_do_not_follow_other_arguments(other):
    name, found = resolve(None, other)
    assert (name, "token" in found) == ("default", False)
    assert resolve(None, {"uri": "https://127.0.0.1:1/api/"})[1]["token"] == "t0ken"


def test_a_named_catalog_opens(home):
    settings = f"catalog:\n  local:\n    uri: sqlite:///{home}/c.db\n    warehouse: {home}/w\n"
    (home / ".floeberg.yaml").write_text(settings)
    with fb.load_catalog("local") as catalog:
        assert catalog.write("a.b", {"id": [1]}).metadata.location.startswith(f"{home}/w")


def test_pyicebergs_catalog_in_memory_opens(home):
    with fb.load_catalog("scratch", type="in-memory", warehouse=home / "w") as catalog:
        assert catalog.write("a.b", {"id": [1]}).scan().count() == 1
    assert [path.name for path in (home / "w").iterdir()] == ["a"]


@pytest.mark.parametrize("key", ["botocore_session", "client", "adls.credential"])
def test_an_identity_given_as_an_object_is_not_ignored(key):
    with pytest.raises(fb.InvalidArgumentError, match=f"{key} is not supported"):
        resolve("Data_Lake", {key: object()})


def test_a_password_with_a_bare_at_sign_is_not_shown():
    with pytest.raises(fb.InvalidArgumentError, match="%40") as caught:
        fb.load_catalog("other", uri="postgresql://me:pass@hunter2@127.0.0.1:1/db")
    assert "hunter2" not in str(caught.value)


def test_a_warehouse_alone_reads_no_configuration(home):
    (home / ".floeberg.yaml").write_text("catalog: [")
    with fb.load_catalog(warehouse="lake") as catalog:
        assert (catalog.name, catalog.list_namespaces()) == ("default", [])


def test_an_unknown_name_lists_the_known_ones():
    with pytest.raises(fb.InvalidArgumentError, match=r"FLOEBERG_CATALOG__PORD__URI.*Lake, prod"):
        fb.load_catalog("pord")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("catalog:\n  prod:\n    token: s3cret: x\n", "not valid YAML at line 3"),
        ("- a\n", "must hold a mapping"),
        ("catalog: prod\n", "must map names"),
        ("catalog:\n  prod: s3cret\n", "must be a mapping"),
        ("catalog:\n  prod:\n    type: dynamodb\n", "unknown type 'dynamodb'"),
        ("catalog:\n  prod:\n    uri: ftp://me:s3cret@127.0.0.1\n", "implies no type"),
        ("catalog:\n  prod:\n    type: rest\n", "needs a uri"),
    ],
)
def test_a_bad_file_is_explained_without_being_quoted(home, text, message):
    (home / ".floeberg.yaml").write_text(text)
    with pytest.raises(fb.InvalidArgumentError, match=message) as caught:
        fb.load_catalog("prod")
    assert "s3cret" not in str(caught.value)


@pytest.mark.parametrize(
    ("module", "properties", "extra"),
    [("boto3", {"type": "glue"}, "glue"), ("thrift", {"uri": "thrift://127.0.0.1:1"}, "hive")],
)
def test_a_missing_extra_gives_its_install_command(monkeypatch, module, properties, extra):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(fb.UnsupportedError, match=rf"pip install '\.\[{extra}\]'"):
        fb.load_catalog("other", **properties)


def test_the_embedded_catalog_imports_no_client_library():
    program = (
        "import sys, floeberg; floeberg.load_catalog(warehouse='lake').list_namespaces();"
        "print(*{'boto3', 'httpx', 'thrift', 'yaml'} & sys.modules.keys())"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "\n"
