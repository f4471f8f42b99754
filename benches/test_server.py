"""`floeberg serve` against Iceberg Java's REST server, each in its own process and on SQLite."""

import http.client
import itertools
import json
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest

import floeberg as fb
from benches.harness import AtMost, Faster, Figure, Job, Rate, Within
from benches.planning_table import order_in
from benches.test_planning import CACHE_BUDGET_MB, TABLE
from tests.servers.jvm import rest_server
from tests.servers.served import served_process
from tests.support.killed_server import kill_under_writers

OURS, JAVA = "floeberg", "Iceberg Java's server"
CLIENTS, LOAD_COUNT, COMMIT_COUNT = 4, 4000, 400
LOADS = Job(
    f"Load a table of 20 snapshots {LOAD_COUNT:,} times, over {CLIENTS} connections",
    Faster(OURS, times=2),
    Rate(OURS, LOAD_COUNT, "loads"),
)
COMMITS = Job(
    f"Make {COMMIT_COUNT} commits to {CLIENTS} such tables, over {CLIENTS} connections",
    Faster(OURS, times=1),
    Rate(OURS, COMMIT_COUNT, "commits"),
)
THROUGH, LOCAL = "floeberg, for Iceberg Java's client", "Iceberg Java"
SELECTIVE = Job(
    "Plan 1 of 200,000 files over HTTP, with a new literal",
    Faster(OURS, than=LOCAL, times=100),
    Faster(THROUGH, than=LOCAL, times=20),
)
LARGE = Job("Plan all 200,000 files over HTTP", Within(OURS, megabytes=CACHE_BUDGET_MB + 300))
BESIDE, ALONE = "floeberg, beside that plan", "floeberg, idle"
SMALL = Job("Load a table, 99th percentile", AtMost(BESIDE, than=ALONE))
KILLS = Job(
    "Kill the server 50 times under 16 writers",
    Figure(OURS, "wrong", "{:.0f} commits lost or doubled", at_most=0),
)


class Connection(http.client.HTTPConnection):
    """httpx would take more time than either server."""

    def __init__(self, uri):
        super().__init__(uri.removeprefix("http://"))

    def ask(self, path, body=None):
        method, content = ("GET", None) if body is None else ("POST", json.dumps(body).encode())
        self.request(
            method,
            f"/v1/namespaces/db/tables/{path}",
            content,
            {"Content-Type": "application/json"},
        )
        reply = self.getresponse()
        content = reply.read()
        assert reply.status == 200, content
        return content


@pytest.fixture(scope="module", params=[OURS, JAVA])
def contender(request, tmp_path_factory):
    """The name and the URI of a server that has a table for each client."""
    folder = tmp_path_factory.mktemp("server")
    with (
        served_process(folder)
        if request.param == OURS
        else rest_server(folder, timed=True) as server
    ):
        uri = getattr(server, "uri", server)
        catalog = fb.load_catalog("served", uri=uri)
        for client, key in itertools.product(range(CLIENTS), range(20)):
            catalog.write(f"db.t{client}", {"id": [key], "name": ["a"], "price": [1.5]})
        yield request.param, uri


def in_parallel(uri, count, request):
    def client(number):
        with closing(Connection(uri)) as connection:
            return [request(connection, f"t{number}") for _ in range(count // CLIENTS)][-1]

    with ThreadPoolExecutor(CLIENTS) as pool:
        return [
            len(json.loads(last)["metadata"]["snapshots"])
            for last in pool.map(client, range(CLIENTS))
        ]


def test_loads(measure, contender):
    name, uri = contender
    measure(
        LOADS,
        name,
        lambda: in_parallel(uri, LOAD_COUNT, Connection.ask),
        expect=[20] * CLIENTS,
        warmup=5,
    )


def test_commits(measure, contender):
    (name, uri), numbers = contender, itertools.count()

    def commit(connection, table):
        update = {"action": "set-properties", "updates": {"n": str(next(numbers))}}
        return connection.ask(table, {"requirements": [], "updates": [update]})

    measure(
        COMMITS,
        name,
        lambda: in_parallel(uri, COMMIT_COUNT, commit),
        expect=[20] * CLIENTS,
        warmup=5,
    )


@pytest.fixture(scope="module")
def planner(tmp_path_factory):
    folder = tmp_path_factory.mktemp("planner")
    catalog = fb.load_catalog(warehouse=folder / "lake")
    catalog.write("db.small", {"id": [1]})
    catalog.register_table("db.t", TABLE.metadata_file())
    with served_process(folder) as process:
        yield process


def test_a_selective_plan(measure, planner):
    orders = map(order_in, itertools.count(1000))
    with closing(Connection(planner.uri)) as connection:

        def run():
            test = {"type": "eq", "term": "order_id", "value": next(orders)}
            return len(json.loads(connection.ask("t/plan", {"filter": test}))["file-scan-tasks"])

        measure(SELECTIVE, OURS, run, expect=1, rounds=200, warmup=1)


@pytest.mark.parametrize(
    ("name", "mode", "rounds"), [(LOCAL, "client", 5), (THROUGH, "server", 200)]
)
def test_a_selective_plan_for_java(measure, planner, spark, name, mode, rounds):
    """Only `planFiles` and reading its tasks are timed, with two calls into the JVM."""
    iceberg, orders = spark.jvm.org.apache.iceberg, map(order_in, itertools.count(2000))
    settings = {"uri": planner.uri, "scan-planning-mode": mode}
    catalog = iceberg.CatalogUtil.buildIcebergCatalog(
        mode, {"type": "rest"} | settings, spark.jvm.org.apache.hadoop.conf.Configuration()
    )
    table = catalog.loadTable(iceberg.catalog.TableIdentifier.parse("db.t"))
    size = iceberg.relocated.com.google.common.collect.Iterables.size

    def scan():
        return (
            table.newScan().filter(iceberg.expressions.Expressions.equal("order_id", next(orders))),
        )

    measure(
        SELECTIVE,
        name,
        lambda it: size(it.planFiles()),
        setup=scan,
        expect=1,
        rounds=rounds,
        warmup=rounds,
    )


def plan_everything(uri):
    """The pages are searched and not parsed, so that this process stays free for other requests."""
    with closing(Connection(uri)) as connection:
        page, files = connection.ask("t/plan", {}), 0
        while True:
            files += page.count(b'"data-file"')
            if (at := page.rfind(b'"plan-tasks"')) < 0:
                return files
            page = connection.ask(
                "t/tasks", {"plan-task": json.loads(b"{" + page[at:])["plan-tasks"][0]}
            )


def test_a_large_plan_beside_small_requests(measure, result_of, planner):
    def slow_load(is_done):
        times = []
        with closing(Connection(planner.uri)) as connection:
            while not is_done(times):
                started = time.perf_counter()
                connection.ask("small")
                times.append(time.perf_counter() - started)
        return statistics.quantiles(times, n=100)[-1]

    result = measure(LARGE, OURS, lambda: plan_everything(planner.uri), expect=TABLE.files)
    result_of(SMALL, ALONE).seconds = slow_load(lambda times: len(times) >= 2000)
    with ThreadPoolExecutor(1) as pool:
        large = pool.submit(lambda: [plan_everything(planner.uri) for _ in range(5)])
        result_of(SMALL, BESIDE).seconds = slow_load(lambda _: large.done())
    status = dict(
        line.split(":", 1) for line in Path(f"/proc/{planner.pid}/status").read_text().splitlines()
    )
    result.megabytes = int(status["VmHWM"].split()[0]) * 1024 / 1e6


@pytest.mark.full
def test_kills_lose_no_commit(result_of, tmp_path):
    acknowledged, wrong = kill_under_writers(tmp_path, 50)
    result_of(KILLS, OURS).figures["wrong"] = len(wrong)
    assert (acknowledged >= 800, wrong) == (True, [])
