"""Loading files from each kind of store."""

import gzip
import io
import json
import os
import random
import signal
import subprocess
import sys
import threading

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import floeberg as fb
from tests.servers.cloud import BUCKET
from tests.support.racing import ids, race, rows, unique

pytestmark = pytest.mark.servers


def test_files_folders_and_globs_are_loaded(place, tmp_path):
    draw, parquet = random.Random(1), io.BytesIO()
    large = [draw.getrandbits(62) for _ in range(400_000)]  # It takes several requests.
    pq.write_table(pa.table({"id": large}), parquet, row_group_size=100_000)
    files = {
        "k=a b/1.csv.gz": gzip.compress(b"id\n1\n"),
        "k=50%25/2 [#?].jsonl": b'{"id": 2}\n',
        "k=서울/3.parquet": parquet.getvalue(),
        "k=서울/_SUCCESS": b"",
    }
    for name, data in files.items():
        place.storage().write(f"{place.folder}/{name}", data)
    catalog = fb.load_catalog(warehouse=str(tmp_path), **place.properties)

    table = catalog.write("db.all", place.folder)
    assert ids(table) == sorted([1, 2, *large])
    assert table.scan("id < 3").to_arrow().sort_by("id")["k"].to_pylist() == ["a b", "50%"]
    for pattern, wanted in {"k=a*": 1, "**/*.jsonl": 2, "k=50%25/2 [#?].jsonl": 2}.items():
        table.overwrite(f"{place.folder}/{pattern}")
        assert ids(table) == [wanted]
    for name in ("absent", "absent.csv", "*/*.avro"):
        with pytest.raises(fb.NoSuchFileError, match=r"does not exist|no file matches"):
            table.append(f"{place.folder}/{name}")


def test_overlapping_runs_load_a_landing_folder_once(place, tmp_path):
    storage, landing = place.storage(), f"{place.folder}/landing"
    settings = {"uri": f"sqlite:///{tmp_path}/c.db", "warehouse": place.folder, **place.properties}
    table = fb.load_catalog("t", **settings).write("db.t", rows())
    assert table.append(landing, new_only=True).snapshot_id is None
    for number in range(5):
        storage.write(f"{landing}/{number}.csv", b"id\n%d\n" % number)
    race(lambda _: fb.load_catalog("t", **settings).write("db.t", landing, new_only=True), 3)
    # A listing and a look at one file must agree on its version.
    assert table.append(f"{landing}/0.csv", new_only=True).snapshot_id is None
    storage.write(f"{landing}/0.csv", b"id\n9\n")
    with pytest.raises(fb.InvalidArgumentError, match=r"0\.csv has changed"):
        table.append(landing, new_only=True)
    table.append(landing, new_only=True, if_changed="load")
    table.maintenance.expire_snapshots(retain_last=1)
    assert table.append(landing, new_only=True).snapshot_id is None
    assert ids(table) == [0, 1, 2, 3, 4, 9]


def test_the_command_loads_what_boto3_uploads_into_a_rest_catalog(s3, served_uri, tmp_path):
    folder, name = unique("landing"), f"{unique('db')}.t"
    settings = {"uri": served_uri, **s3.properties()}
    variables = {
        f"PYICEBERG_CATALOG__PROD__{key.upper().replace('.', '__').replace('-', '_')}": value
        for key, value in settings.items()
    }

    def load(*numbers):
        for number in numbers:
            s3.client().put_object(
                Bucket=BUCKET, Key=f"{folder}/{number}.csv", Body=f"id\n{number}"
            )
        arguments = ["load", name, f"s3://{BUCKET}/{folder}", "--new-only", "--catalog", "prod"]
        command = [sys.executable, "-m", "floeberg", *arguments, "--format", "json"]
        done = subprocess.run(command, env=os.environ | variables, capture_output=True, check=True)
        return json.loads(done.stdout)["input_files"]

    # The second upload of 1 has the same bytes, so it has not changed.
    assert [load(), load(1, 2), load(1, 3)] == [0, 2, 1]
    assert ids(fb.load_catalog("prod", **settings).load_table(name)) == [1, 2, 3]


_LOAD = """
import json, sys
import floeberg as fb
fb.load_catalog(warehouse=sys.argv[1], **json.loads(sys.argv[2])).write("db.t", sys.argv[3])
"""


def test_ctrl_c_ends_a_program_that_waits_for_a_store(bucket, tmp_path):
    parquet, is_waiting, is_over = io.BytesIO(), threading.Event(), threading.Event()
    numbers = pa.array(range(200_000))
    pq.write_table(pa.table({"a": numbers, "b": numbers}), parquet, compression="none")
    bucket.objects["a.parquet"], serve = parquet.getvalue(), bucket.server._rules[0][1]

    def stall_in_the_middle(request, forward):
        if request.headers.get("range", "").startswith("bytes=262144-"):
            is_waiting.set()
            is_over.wait()
        return serve(request, forward)

    bucket.server._rules[0][1] = stall_in_the_middle
    arguments = [tmp_path, json.dumps(bucket.properties), "s3://lake/a.parquet"]
    with subprocess.Popen([sys.executable, "-c", _LOAD, *arguments]) as program:
        try:
            assert is_waiting.wait(60)
            program.send_signal(signal.SIGINT)
            assert program.wait(30) == -signal.SIGINT
        finally:
            is_over.set()
