"""A server can decode the requests that the REST client encodes."""

import json

import msgspec
import pytest

from floeberg.protocol import messages
from floeberg.spec.create import creation_updates, define_table
from floeberg.spec.requirements import requirements_for
from floeberg.spec.updates import AddSnapshot


def round_trip(message):
    """The message's JSON, after checking that it decodes to the same message."""
    encoded = msgspec.json.encode(message)
    assert msgspec.json.decode(encoded, type=type(message)) == message
    return json.loads(encoded)


@pytest.mark.parametrize("location", [None, "s3://bucket/t"])
def test_a_request_to_create_a_table(table, location):
    definition = define_table(table.schema(), partition_by="id", sort_by="v", location=location)
    sent = round_trip(messages.CreateTableRequest.of("t", definition, stage=False))
    keys = {"name", "schema", "partition-spec", "write-order", "stage-create", "properties"}
    assert sent.keys() == keys | ({"location"} if location else set())
    assert sent["properties"] == {}


def test_a_request_to_commit(table):
    updates = [*creation_updates(table.metadata), AddSnapshot(table.current_snapshot())]
    request = messages.CommitTableRequest(
        identifier=messages.TableIdentifier.of(table.name()),
        requirements=requirements_for(table.metadata, updates, ["main"]),
        updates=updates,
    )
    sent = round_trip(request)
    assert sent["identifier"] == {"namespace": ["db"], "name": "t"}
    assert sent["requirements"][0]["type"] == "assert-table-uuid"
    assert sent["updates"][-1]["action"] == "add-snapshot"
