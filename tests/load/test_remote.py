"""Loading from URLs, against a scripted bucket. `test_stores` does so on real servers."""

import gzip
import io
import random
from urllib.parse import parse_qs, urlsplit

import fastavro
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import floeberg as fb
from floeberg.load import remote_file
from floeberg.load.paths import input_files
from floeberg.storage import open_storage
from tests.servers.proxy import HttpProxy, answer
from tests.storage.literal_bucket import LiteralBucket


@pytest.fixture
def bucket():
    with HttpProxy() as server:
        yield LiteralBucket(server)


@pytest.fixture
def lake(bucket, tmp_path):
    """A local warehouse, whose catalog has the keys of the bucket."""
    return fb.load_catalog(warehouse=str(tmp_path / "lake"), **bucket.properties)


@pytest.fixture
def small_pieces(monkeypatch):
    sizes = {"WHOLE": 16, "END": 4, "PIECE": 32, "AHEAD": 64, "CACHE": 256}
    for name, kilobytes in sizes.items():
        monkeypatch.setattr(remote_file, f"_{name}_BYTES", kilobytes << 10)


def parquet(table, **options):
    sink = io.BytesIO()
    pq.write_table(table, sink, **options)
    return sink.getvalue()


def ids(table):
    return sorted(table.scan().to_arrow()["id"].to_pylist())


def fetched_bytes(bucket):
    ranges = (r.headers["range"][6:].split("-") for r in bucket.server.seen("GET /lake/"))
    return sum(int(last) - int(first) + 1 for first, last in ranges)


def listed_prefixes(bucket):
    return {parse_qs(urlsplit(r.path).query)["prefix"][0] for r in bucket.server.seen("list-type")}


def test_a_folder_of_every_format_costs_one_request_for_each_file(bucket, lake):
    avro, fields = io.BytesIO(), [{"name": "id", "type": "long"}]
    fastavro.writer(avro, {"type": "record", "name": "r", "fields": fields}, [{"id": 4}])
    data = {
        "in/city=a%2Fb/1.csv.gz": gzip.compress(b"id\n1\n"),
        "in/city=서울/2.jsonl": b'{"id": 2}\n',
        "in/city=__HIVE_DEFAULT_PARTITION__/3.parquet": parquet(pa.table({"id": [3]})),
        "in/city=50% #1/4.avro": avro.getvalue(),
    }
    hidden = ["in/_SUCCESS", "in/_temporary/5.csv", "in/6.csv._COPYING_", "in-other/7.csv"]
    bucket.objects |= data | dict.fromkeys(hidden, b"id\n9\n")
    rows = lake.write("db.t", "s3://lake/in").scan().to_arrow().sort_by("id")
    assert rows.to_pydict() == {"id": [1, 2, 3, 4], "city": ["a/b", "서울", None, "50% #1"]}
    assert len(bucket.server.seen("GET /lake/")) == len(data)


def test_every_write_takes_a_url(bucket, lake, tmp_path):
    bucket.objects |= {f"{n}.csv": f"id,part\n{n},{n}\n".encode() for n in range(10)}
    (tmp_path / "local.csv").write_text("id,part\n10,10\n")
    table = lake.write("db.t", "s3://lake/9.csv", partition_by="part")
    table = lake.write("db.t", "s3://lake/8.csv", mode="replace", partition_by="part")
    table.overwrite("s3://lake/0.csv")
    table.append(["s3a://lake/1.csv", tmp_path / "local.csv"])
    table.dynamic_partition_overwrite("s3://lake/2.csv")
    table.upsert("s3://lake/3.csv", "id")
    table.merge("s3://lake/4.csv", on="id").when_not_matched_insert_all().execute()
    table.apply_changes("s3://lake/5.csv", key="id")
    table.append_files(table.file_writer().write("s3://lake/6.csv"))
    with table.stream() as stream:
        stream.write("s3://lake/7.csv")
    assert ids(table.refresh()) == [*range(8), 10]


NAMES = ["a.csv", "b.txt", "x1/a.csv", "x1/x2.csv", "x1/y/a.csv", "x2/b.csv", "x2/c.json"]
NAMES += [
    "k=1/a.csv",
    "k=2/j=3/a.csv",
    "[a].csv",
    "_x/a.csv",
    "x1/.a.csv",
    "x1/README.md",
    "x[1]/c.csv",
]


@pytest.mark.filterwarnings("ignore:left out")
def test_a_glob_matches_what_it_does_on_the_disk(bucket, tmp_path):
    for name in NAMES:
        bucket.objects[f"in/{name}"] = b"id\n1\n"
        (tmp_path / "in" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "in" / name).write_text("id\n1\n")
    storage, draw = open_storage(bucket.properties), random.Random(1)
    steps = ["*", "**", "x*", "x1", "*.csv", "?.*", "[ab].csv", "k=*", "k=2", "[!x]*"]
    patterns = {"/".join(draw.choices(steps, k=draw.randint(1, 3))) for _ in range(60)}
    matched = 0
    for pattern in sorted({*patterns, "", "*/", "x*/", "[a].csv", "x[1]", "k=2/j=3/a.csv"}):

        def found(root, pattern=pattern):
            try:
                files = input_files([f"{root}/in/{pattern}"], storage)
            except fb.NoSuchFileError:
                return {}
            return {file.name.removeprefix(root): file.folders for file in files}

        local = found(str(tmp_path))
        assert found("s3://lake") == local, pattern
        matched += bool(local)
    assert matched > 25


def test_a_glob_lists_only_the_folders_that_can_match(bucket, lake):
    days = ["2024-02-29", "2024-03-01", "2024-03-02"]
    bucket.objects |= {f"logs/dt={day}/a.csv": b"id\n1\n" for day in days} | {"b/a.csv": b""}
    assert lake.write("db.t", "s3://lake/logs/dt=2024-03-*/*.csv").scan().count() == 2
    wanted = {"logs/", "logs/dt=2024-03-01/", "logs/dt=2024-03-02/"}
    assert listed_prefixes(bucket) == wanted


@pytest.mark.usefixtures("small_pieces")
@pytest.mark.parametrize(("name", "most"), [("a.csv", 3.1), ("groups.pq", 1.2), ("one.pq", 2.2)])
def test_a_file_larger_than_the_cache_is_read_in_ranges(bucket, lake, name, most):
    draw = random.Random(2)
    rows = pa.table({c: [draw.getrandbits(60) for _ in range(12_000)] for c in ["id", *"abcd"]})
    if name == "a.csv":
        rows = rows.select(["id", "a"])
        lines = (f"{row['id']},{row['a']}\n" for row in rows.to_pylist())
        bucket.objects[name] = "".join(["id,a\n", *lines]).encode()
    else:
        bucket.objects[name] = parquet(rows, row_group_size=2000 if name == "groups.pq" else None)
    table = lake.write("db.t", f"s3://lake/{name}")
    assert table.scan().to_arrow().to_pydict() == rows.to_pydict()
    assert len(bucket.objects[name]) <= fetched_bytes(bucket) < most * len(bucket.objects[name])


@pytest.mark.usefixtures("small_pieces")
@pytest.mark.parametrize("name", ["a.csv", "a.parquet", "a.csv.gz"])
def test_a_failure_in_the_middle_of_a_file_is_named_and_leaves_nothing(bucket, lake, name):
    rows = pa.table({"id": random.Random(3).sample(range(10**15), 10_000)})
    text = "\n".join(["id", *map(str, rows["id"].to_pylist())]).encode()
    data = {"a.csv": text, "a.parquet": parquet(rows), "a.csv.gz": gzip.compress(text)}[name]
    bucket.objects[name] = data
    serve, middle = bucket.server._rules[0][1], "bytes=4096-36863"

    def replaced(request, forward):
        if request.headers.get("range") == middle:
            bucket.objects[name] = data + b"1"
        return serve(request, forward)

    def refused(request, forward):
        action = answer(403) if request.headers.get("range") == middle else serve
        return action(request, forward)

    for fault, message in [(replaced, "changed while it was being read"), (refused, "403|denied")]:
        bucket.objects[name], bucket.server._rules[0][1] = data, fault
        with pytest.raises(fb.StorageError, match=f"s3://lake/{name}.*({message})"):
            lake.write("db.t", f"s3://lake/{name}")
        assert not lake.table_exists("db.t")


@pytest.mark.parametrize(
    ("urls", "message"),
    [
        ("s3://lake/in/b.csv", "s3://lake/in/b.csv does not exist"),
        ("s3://lake/nothing/", "s3://lake/nothing/ does not exist"),
        ("s3://lake/in/*.json", "no file matches"),
        ("s3://lake/pictures", "holds no Parquet"),
        ("s3://lake/delta", "s3://lake/delta is a Delta table"),
        ("s3://lake/delta/*.csv", "s3://lake/delta is a Delta table"),
        ("s3://lake/ice/**/*.csv", "s3://lake/ice/t is an Iceberg table"),
        (["s3://lake/in", "s3a://lake/in/a.csv"], "given twice"),
        (["s3://lake/in", 1], "int among paths"),
        ("ftp://lake/a.csv", "ftp:// is not supported"),
        ("s3://key:hunter2@lake/in/b.csv", "lake/in/b.csv"),
    ],
    ids=range(11),
)
def test_what_cannot_be_loaded_is_named(bucket, lake, urls, message):
    names = ["in/a.csv", "pictures/a.png", "delta/a.csv", "delta/_delta_log/0.json"]
    names += ["ice/t/data/a.csv", "ice/t/metadata/v1.metadata.json"]
    bucket.objects |= dict.fromkeys(names, b"id\n1\n")
    with pytest.raises(fb.FloebergError, match=message) as caught:
        lake.write("db.t", urls)
    assert "hunter2" not in f"{caught.value} {caught.value.file}"
    assert not lake.table_exists("db.t")
