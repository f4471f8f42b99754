"""The core's log records arrive in `logging`, whatever the threads and processes are doing."""

import logging
import os
import re
import subprocess
import sys
import textwrap
from pathlib import Path

import pyarrow as pa
import pytest

import floeberg as fb

MS = r"in \d+\.\d ms"


def messages(caplog, module):
    return [r.getMessage() for r in caplog.records if r.name == f"floeberg.core.{module}"]


def run(table, script):
    start = "import logging, os, sys, threading, floeberg as fb\n"
    start += "table = fb.open_table(sys.argv[1])\n"
    command = [sys.executable, "-u", "-c", start + textwrap.dedent(script), table.metadata_location]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout.splitlines()


def test_plans_and_scans_are_logged_with_counts_and_bytes(sales, caplog):
    scan = sales.scan("id >= 12")
    size = sum(task.file.file_size_in_bytes for task in scan.plan_files())
    with caplog.at_level(logging.DEBUG, "floeberg"):
        sales.scan("id >= 12").to_arrow()
    where, snapshot = re.escape(sales.location()), sales.current_snapshot().snapshot_id
    (plan,), (read,) = messages(caplog, "plan"), messages(caplog, "read")
    assert re.fullmatch(
        rf"planned snapshot {snapshot} of {where} {MS}: 1 of 1 manifests, "
        rf"2 of 5 data files \({size} bytes\), 0 delete files",
        plan,
    )
    assert re.fullmatch(
        rf"scanned {where} {MS}: 8 rows \([1-9]\d+ bytes in memory\) "
        rf"from 2 data files \({size} bytes\)",
        read,
    )


def test_no_record_holds_a_value_or_comes_from_another_crate(catalog, caplog):
    with caplog.at_level(1):
        table = catalog.write("db.t", {"id": [1, 2], "v": ["hunter2", "b"]}, partition_by="v")
        assert table.scan("v = 'hunter2'").count() == 1
        table.delete("v = 'hunter2' and id = 1")
    from_rust = [record for record in caplog.records if record.pathname.endswith(".rs")]
    assert all(record.name.startswith("floeberg.core.") for record in from_rust)
    assert not [record for record in from_rust if "hunter2" in record.getMessage()]
    assert re.match(rf"wrote 2 rows to \S+ {MS}: 2 data files", messages(caplog, "write")[0])
    assert re.match(rf"counted 1 rows of \S+ {MS}: 1 of 1 ", messages(caplog, "read")[0])


def test_a_record_holds_no_login(make, caplog):
    made = make({"id": "int"})
    made.append({"id": [1]})
    path = Path(made.save())
    location = fb.open_table(path).location()
    path.write_text(path.read_text().replace(f'"{location}"', '"s3://key:hunter2@bucket/t"'))
    with caplog.at_level(logging.DEBUG, "floeberg.core"):
        fb.open_table(path).scan().to_arrow()
    assert "s3://***@bucket/t" in messages(caplog, "plan")[0]
    assert "hunter2" not in caplog.text


def test_a_level_takes_effect_at_once_and_for_one_module_alone(table, caplog):
    table.scan().to_arrow()
    with caplog.at_level(logging.DEBUG, "floeberg.core.read"):
        table.scan().to_arrow()
    caplog.handler.setLevel(0)
    table.scan().to_arrow()
    core = [record.name for record in caplog.records if record.name.startswith("floeberg.core")]
    assert core == ["floeberg.core.read"]


def test_a_handler_may_call_floeberg_and_its_ctrl_c_is_raised(table, caplog):
    class Handler(logging.Handler):
        def emit(self, record):
            assert table.scan().to_arrow().num_rows == 3
            raise KeyboardInterrupt

    logger, handler = logging.getLogger("floeberg.core.plan"), Handler()
    logger.addHandler(handler)
    try:
        with caplog.at_level(logging.DEBUG, logger.name), pytest.raises(KeyboardInterrupt):
            table.scan().to_arrow()
    finally:
        logger.removeHandler(handler)
    assert table.scan().count() == 3


def test_a_failed_clean_up_is_a_warning_without_partition_values(create, caplog):
    properties = {"floeberg.write.buffer-bytes": 1 << 30}
    table = create({"v": "string"}, partition_by="v", properties=properties)
    writer = table._state.files.writer()
    # One batch of this size is written at once, before the writer is finished.
    batch = pa.record_batch([pa.repeat("hunter2" * 150, 20_000)], schema=writer.schema)
    folder = Path(table.location().removeprefix("file://"))
    while not (files := list(folder.rglob("*.parquet"))):
        writer.write(batch)
    files[0].unlink()
    files[0].mkdir()
    writer.abort()
    (record,) = [record for record in caplog.records if record.levelno == logging.WARNING]
    assert record.getMessage().startswith("could not delete 1 files of an abandoned write")
    assert "hunter2" not in caplog.text


@pytest.mark.skipif(os.name != "posix", reason="needs fork")
def test_a_waiting_record_is_delivered_once_at_exit_and_not_in_a_forked_child(table):
    script = """
        import warnings; warnings.simplefilter("ignore", DeprecationWarning)
        logging.basicConfig(stream=sys.stdout, format="%(message).7s")
        logging.getLogger("floeberg.core.read").setLevel("DEBUG")
        reader = table._state.plan(table.current_snapshot()).read()
        next(reader)
        del reader
        if os.fork() == 0:
            table.scan().count()
            os._exit(0)
        os.wait()
    """
    assert run(table, script) == ["counted", "scanned"]


def test_the_interpreter_exits_while_daemon_threads_log(table):
    script = """
        import time
        entered = threading.Event()

        class Slow(logging.Handler):
            def handle(self, record):
                entered.set()
                for _ in range(50):
                    time.sleep(0.001)

        def scan():
            while True:
                plan.count()

        plan = table._state.plan(table.current_snapshot())
        logging.getLogger("floeberg.core").addHandler(Slow())
        logging.getLogger("floeberg.core").setLevel("DEBUG")
        for _ in range(3):
            threading.Thread(target=scan, daemon=True).start()
        print(entered.wait())
    """
    assert run(table, script) == ["True"]
