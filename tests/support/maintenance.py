"""Tables that need maintenance, and ways to interfere with it."""

import datetime as dt
import json
import os
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.support.oracles import comparable_rows
from tests.support.tables import avro_records, files_under, pairs, version_hint

NOW = dt.timedelta(0)
DAY = dt.timedelta(days=1)
DELETED = 2


def grown(catalog, count, name="db.t", **how):
    table = catalog.write(name, pairs(0), **how)
    for key in range(1, count):
        table.append(pairs(key))
    return table


def registered(catalog, handmade, name="db.made"):
    catalog.create_namespace_if_not_exists("db")
    return catalog.register_table(name, handmade.save())


def repoint(catalog, table, metadata_location):
    """Make a handmade version the current one, as if another writer had committed it."""
    catalog.drop_table(table.name())
    return catalog.register_table(table.name(), metadata_location)


def with_metadata(catalog, table, change):
    """The table after `change` has edited its metadata JSON."""
    path = Path(table.metadata_location)
    metadata = json.loads(path.read_text())
    change(metadata)
    path.write_text(json.dumps(metadata))
    return catalog.load_table(table.name())


def data_files(table, **at):
    return [task.file for task in table.scan(**at).plan_files()]


def manifests_of(table):
    return table.inspect.manifests()["path"].to_pylist()


def needed_files(table):
    """What the table's metadata and the live entries of its manifests name, without floeberg."""
    metadata = json.loads(Path(table.refresh().metadata_location).read_text())
    found = {table.metadata_location, *(e["metadata-file"] for e in metadata["metadata-log"])}
    lists = {snapshot["manifest-list"] for snapshot in metadata["snapshots"]}
    manifests = {record["manifest_path"] for path in lists for record in avro_records(path)}
    for path in manifests:
        found |= {e["data_file"]["file_path"] for e in avro_records(path) if e["status"] != DELETED}
    return found | lists | manifests | version_hint(table)


def assert_exact(table):
    """The table's folder holds every file that it needs, and no other."""
    assert files_under(table.location()) == needed_files(table)


def stray(path, age=10 * DAY, content=b"stray"):
    """Make a file that was last changed `age` ago."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    then = time.time() - age.total_seconds()
    os.utime(path, (then, then))
    return str(path)


def cut(path, keep=0.5):
    data = Path(path).read_bytes()
    Path(path).write_bytes(data[: int(len(data) * keep)])


def replayed(rows, changes):
    """The multiset of `rows` after a changelog. No row may be deleted while it is absent."""
    state = Counter(comparable_rows(rows))
    for *row, kind, _ in comparable_rows(changes):
        state[tuple(row)] += {"insert": 1, "delete": -1}[kind]
        assert state[tuple(row)] >= 0, f"{row} is deleted, but is not there"
    return +state


class Meanwhile(ThreadPoolExecutor):
    """An executor under which the next action happens between each plan and its commit."""

    def __init__(self, *actions):
        super().__init__(1)
        self.actions, self.planned = [*actions], None

    def submit(self, function, group):
        if group.table is not self.planned and self.actions:
            self.actions.pop(0)()
        self.planned = group.table
        return super().submit(function, group)


def before_commit(monkeypatch, catalog, action):
    """Do `action` once, when the next commit to `catalog` is ready to be sent."""
    commit = catalog._backend.commit

    def delayed(*arguments):
        monkeypatch.setattr(catalog._backend, "commit", commit)
        action()
        return commit(*arguments)

    monkeypatch.setattr(catalog._backend, "commit", delayed)
