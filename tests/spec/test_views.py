"""View metadata: its JSON, and the rules for updates."""

import gzip
import json

import msgspec
import pytest
from msgspec.structs import replace

import floeberg as fb
from floeberg.protocol.messages import CommitViewRequest
from floeberg.spec import updates as u
from floeberg.spec.view import ViewDefinition
from floeberg.spec.view.apply import apply_view_updates, replacement_updates
from floeberg.spec.view.codec import decode_view, encode_view
from floeberg.spec.view.updates import (
    AddViewVersion,
    AssertViewUuid,
    SetCurrentViewVersion,
    check_view_requirements,
)

UUID = "0d9b1c1e-6a43-4c0e-9a55-3f2f6f7f2a10"


def sql(text, dialect="trino"):
    return {"type": "sql", "sql": text, "dialect": dialect}


def document(**changes):
    column = {"id": 1, "name": "n", "required": False, "type": "int", "x-column": 1}
    version = {
        "version-id": 1,
        "schema-id": 0,
        "timestamp-ms": 10,
        "summary": {},
        "default-catalog": "prod",
        "default-namespace": ["db"],
        "representations": [sql("SELECT 1") | {"x-hint": [1]}, {"type": "plan", "bytes": "AA=="}],
        "x-version": {"a": None},
    }
    return {
        "view-uuid": UUID,
        "format-version": 1,
        "location": "/lake/v",
        "schemas": [
            {"type": "struct", "schema-id": 0, "fields": [column], "identifier-field-ids": []}
        ],
        "current-version-id": 1,
        "versions": [version],
        "version-log": [{"timestamp-ms": 10, "version-id": 1}],
        "x-view": True,
    } | changes


def decoded(**changes):
    return decode_view(json.dumps(document(**changes)).encode(), "v.json")


def with_query(view, *representations, **properties):
    version = replace(view.current_version(), representations=representations)
    updates = replacement_updates(view, ViewDefinition(view.schema(), version, properties))
    # A server gets the updates as JSON.
    sent = msgspec.json.encode(CommitViewRequest(updates=updates))
    return apply_view_updates(view, msgspec.json.decode(sent, type=CommitViewRequest).updates, 99)


def test_what_floeberg_does_not_know_survives_a_replacement():
    view = decode_view(gzip.compress(json.dumps(document()).encode()), "v.json")
    assert json.loads(encode_view(view)) == document()
    after = json.loads(encode_view(with_query(view, sql("SELECT 2"))))
    assert after["versions"][0] == document()["versions"][0]
    assert "x-version" not in after["versions"][1]
    assert (after["x-view"], after["schemas"]) == (True, document()["schemas"])


@pytest.mark.parametrize(
    "changes",
    [
        {"versions": []},
        {"schemas": []},
        {"view-uuid": None},
        {"format-version": "1"},
        {"version-log": 3},
        {"versions": [document()["versions"][0] | {"representations": [{"type": "sql"}]}]},
    ],
)
def test_damaged_metadata_is_refused(changes):
    with pytest.raises(fb.CorruptFileError, match="not valid view metadata"):
        decoded(**changes)


def test_a_later_format_is_refused():
    with pytest.raises(fb.UnsupportedError, match="format version 2"):
        decoded(**{"format-version": 2})


def test_old_versions_expire_with_their_part_of_the_log():
    view = decoded(properties={"version.history.num-entries": "3"})
    for number in (2, 3, 4, 2, 5):
        view = with_query(view, sql(f"SELECT {number}"))
    assert [version.version_id for version in view.versions] == [3, 4, 5]
    assert [entry.version_id for entry in view.version_log] == [5]


def test_going_back_to_a_version_is_logged_at_the_time_of_the_commit():
    view = apply_view_updates(
        with_query(decoded(), sql("SELECT 2")), [SetCurrentViewVersion(1)], 77
    )
    assert [(e.version_id, e.timestamp_ms) for e in view.version_log] == [(1, 10), (2, 10), (1, 77)]


def test_a_dialect_is_dropped_only_if_the_view_allows_it():
    with pytest.raises(fb.InvalidArgumentError, match="'trino'"):
        with_query(decoded(), sql("SELECT 2", "duckdb"))
    allowed = {"replace.drop-dialect.allowed": "true"}
    view = with_query(decoded(), sql("SELECT 2", "duckdb"), **allowed)
    assert view.current_version().queries() == {"duckdb": "SELECT 2"}


def adding(**changes):
    return AddViewVersion(replace(decoded().current_version(), **changes))


@pytest.mark.parametrize(
    "update",
    [
        u.AssignUuid(UUID.replace("0", "1")),
        u.UpgradeFormatVersion(2),
        u.SetLocation(""),
        u.SetProperties({"write.metadata.compression-codec": "lz4"}),
        u.AddSchema(fb.Schema(decoded().schema().fields * 2)),
        SetCurrentViewVersion(2),
        SetCurrentViewVersion(u.LAST_ADDED),
        adding(schema_id=5),
        adding(schema_id=u.LAST_ADDED),
        adding(representations=(sql("a"), sql("b", "Trino"))),
        adding(representations=({"sql": "a"},)),
    ],
)
def test_an_invalid_update_is_refused(update):
    with pytest.raises((fb.InvalidArgumentError, fb.UnsupportedError, fb.SchemaError)):
        apply_view_updates(decoded(), [update], 0)


def test_the_uuid_is_a_requirement():
    check_view_requirements(decoded(), [AssertViewUuid(UUID.upper())])
    with pytest.raises(fb.CommitConflictError):
        check_view_requirements(decoded(), [AssertViewUuid(UUID.replace("0", "1"))])
