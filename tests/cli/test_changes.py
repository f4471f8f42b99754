"""`load --changes` and `changes --follow`."""

import json
import signal
import subprocess
import time

import pytest

from tests.support.tables import pairs, values_of

pytestmark = pytest.mark.servers


LAKE = ("--warehouse", "lake")


def test_a_file_of_changes_creates_a_table_and_is_applied_once(floeberg, catalog, save):
    path = save("Op,id,v,seq\nc,1,a,1\nc,2,b,2\nu,1,c,4\nd,2,,3\nu,1,late,2\n")
    command = ["load", "db.t", path, "--changes", "--key", "id", "--order-by", "seq"]
    said = floeberg(*command, "--checkpoint", "file=1")
    assert said == "Applied the changes to db.t: updated 0, inserted 1, deleted 0.\n"
    assert floeberg(*command, "--checkpoint", "file=1").startswith("Skipped the changes")
    again = json.loads(floeberg(*command, "--checkpoint", "file=1", "--format", "json"))
    assert (again["rows_updated"], again["checkpoints"]) == (0, {"file": 1})
    assert catalog.load_table("db.t").scan().to_arrow().to_pylist() == [
        {"id": 1, "v": "c", "seq": 4}
    ]


def test_bad_changes_create_nothing(floeberg, catalog, save):
    path = save("op,id\nc,1\nx,2\n")
    assert "row 2: the op 'x'" in floeberg.fails("load", "db.t", path, "--changes", "--key", "id")
    assert "need --changes" in floeberg.fails("load", "db.t", path, "--key", "id", code=2)
    assert catalog.list_namespaces() == []


def test_debezium_events_come_from_standard_input(floeberg, table):
    events = (
        '{"op":"d","before":{"id":1},"after":null}\nnull\n{"op":"c","after":{"id":4,"v":"x"}}\n'
    )
    floeberg("load", "db.t", "-", "--changes", "--key", "id", stdin=events)
    assert values_of(table.refresh()) == {2: "old", 3: "old", 4: "x"}


def test_a_pipe_is_committed_while_it_stays_open(floeberg, table):
    command = ["load", "db.t", "-", "--changes", "--key", "id", "--commit-every", 0.01, *LAKE]
    with floeberg.start(*command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdin.write(b'{"op": "d", "id": 1}\n{"op": "u", "id": 2, ')
        process.stdin.flush()
        while table.refresh().scan().count() == 3 and process.poll() is None:
            time.sleep(0.02)
        said, _ = process.communicate(b'"v": "new"}', timeout=120)
    assert said == b"Applied 2 changes to db.t.\n"
    assert values_of(table.refresh()) == {2: "new", 3: "old"}


@pytest.mark.parametrize(
    "bad", ["{", '{"op": "x", "id": 3}', '{"id": 3}', '{"op": "u", "id": "a"}']
)
def test_the_lines_before_a_bad_one_are_committed(floeberg, table, bad):
    lines = f'{{"op": "d", "id": 1}}\n\n{bad}\n{{"op": "d", "id": 2}}\n'
    options = ["--changes", "--key", "id", "--commit-every", 60, "--retain-last", 1]
    assert "line 3 of the input" in floeberg.fails("load", "db.t", "-", *options, stdin=lines)
    assert (values_of(table.refresh()), len(table.snapshots())) == ({2: "old", 3: "old"}, 1)


def test_sigterm_commits_the_buffered_lines(floeberg, table):
    command = ["load", "db.t", "-", "--changes", "--key", "id", "--commit-every", 600, *LAKE]
    with floeberg.start(*command, stdin=subprocess.PIPE) as process:
        # The blank lines exceed the pipe's capacity, so the first line is buffered by now.
        process.stdin.write(b'{"op": "d", "id": 1}\n' + (b" " * 2**16 + b"\n") * 40)
        process.stdin.flush()
        process.terminate()
        process.wait(120)
    assert values_of(table.refresh()) == {2: "old", 3: "old"}


def test_a_follower_prints_new_commits_and_a_consumer_resumes(floeberg, table):
    command = ["changes", "db.t", "--follow", "--all", "--consumer", "c", "--columns", "id", *LAKE]

    def follow(lines, *more, between=lambda: None):
        with floeberg.start(*command, *more, stdout=subprocess.PIPE, text=True) as process:
            try:
                read = [process.stdout.readline() for _ in range(lines)]
                between()
                read.append(process.stdout.readline())
                while (
                    table.refresh().snapshot_by_name("floeberg-consumer-c")
                    != table.current_snapshot()
                ):
                    time.sleep(0.02)
            finally:
                process.send_signal(signal.SIGTERM)
        return read

    first = follow(4, between=lambda: table.delete("id = 2"))
    shown = [line.rpartition(",")[0] for line in first]
    assert shown == ["id,_change_type", "1,insert", "2,insert", "3,insert", "2,delete"]
    table.append(pairs(4))
    assert json.loads(follow(0, "--format", "jsonl")[0])["id"] == 4
