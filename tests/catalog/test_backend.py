"""The back ends without the facade, as a server would use them."""

import copy
import json
import pickle
import subprocess
import sys

import floeberg as fb

ALONE = """
import json, sys
from floeberg.catalog.connect import open_backend
from floeberg.catalog.request import CommitRequest
from floeberg.spec.apply import apply_updates
from floeberg.spec.create import define_table
from floeberg.spec.requirements import requirements_for
from floeberg.spec.schema import Schema
from floeberg.spec.updates import SetProperties

def commit(base, key):
    updates = [SetProperties({key: "yes"})]
    requirements = requirements_for(base.metadata if base.metadata_location else None, updates)
    expected = apply_updates(base.metadata, updates, 0)
    backend.commit(CommitRequest(base, requirements, updates, expected, frozenset()))

backend, name = open_backend("tests", json.loads(sys.argv[1])), (sys.argv[2], "events")
column = {"id": 1, "name": "id", "type": "long", "required": False}
schema = Schema.from_json(json.dumps({"type": "struct", "fields": [column]}))
backend.create_namespace(name[:1], {})
staged = backend.stage(name, define_table(schema))
# A service that cannot stage a table shows it at once.
assert backend.table_exists(name) == (staged.metadata_location is not None)
commit(staged, "created")
commit(backend.load(name), "changed")
assert [*backend.list_tables(name[:1])] == [name]
backend.close()
"""
BELOW = {"_native", "errors", "extras", "lazy", "warn", "spec", "storage", "protocol", "catalog"}


def modules_after(program, *arguments):
    listing = "\nimport sys; print(*sys.modules)"
    command = [sys.executable, "-c", program + listing, *arguments]
    return {*subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout.split()}


def test_a_back_end_creates_loads_and_commits_without_the_layers_above(backend, catalog, namespace):
    modules = modules_after(ALONE, json.dumps(backend.properties), f"{namespace}_alone")
    assert {name.split(".")[1] for name in modules if name.startswith("floeberg.")} <= BELOW
    table = catalog.load_table(f"{namespace}_alone.events")
    assert (table.properties["created"], table.properties["changed"]) == ("yes", "yes")


def test_a_table_state_needs_no_back_end():
    modules = modules_after("import floeberg.catalog.state")
    assert {name for name in modules if name.startswith("floeberg.catalog.")} == {
        "floeberg.catalog.state"
    }
    assert not modules & {"sqlalchemy", "httpx", "boto3", "thrift"}


def test_the_facade_shows_its_back_end_and_can_be_copied(tmp_path):
    with fb.load_catalog(warehouse=tmp_path) as catalog:
        copies = [copy.copy(catalog), copy.deepcopy(catalog), pickle.loads(pickle.dumps(catalog))]
        catalog.create_namespace("db")
    for each in [catalog, *copies]:
        assert isinstance(each, fb.Catalog)
        assert (each.name, each.properties["warehouse"]) == ("default", str(tmp_path))
        assert repr(each) == "SqlCatalog('default')"
        assert each.list_namespaces() == [("db",)]
