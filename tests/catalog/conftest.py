from contextlib import ExitStack
from dataclasses import dataclass, field

import pytest

import floeberg as fb
from tests.servers.cloud import KEYS, REGION
from tests.servers.nessie import nessie_server
from tests.servers.services import JAVA_LACKS, NESSIE_LACKS, SERVICES, imitating
from tests.support.racing import unique


@dataclass
class Backend:
    kind: str
    properties: dict
    cleanup: ExitStack
    lacks: dict = field(default_factory=dict)

    def open(self, **changes):
        return self.cleanup.enter_context(fb.load_catalog("tests", **self.properties | changes))

    def pyiceberg(self):
        from pyiceberg.catalog import load_catalog

        return self.cleanup.enter_context(load_catalog("tests", **self.properties))


def properties_of(kind, request, folder):
    warehouse = {"warehouse": f"file://{folder}/warehouse"}
    match kind:
        case "sqlite":
            return {"uri": f"sqlite:///{folder}/catalog.db", **warehouse}
        case "sqlalchemy":
            return {"uri": f"sqlite+pysqlite:///{folder}/catalog.db", **warehouse}
        case "postgres":
            return {"uri": request.getfixturevalue("postgres_uri"), **warehouse}
        case "rest":
            return {"uri": request.getfixturevalue("rest_uri")}
        case "served":
            return {"uri": request.getfixturevalue("served_uri")}
        case "hive":
            return {"uri": request.getfixturevalue("hive_uri"), "hive.hive2-compatible": "true"}
        case "hive3" | "hive4":
            return {"uri": request.getfixturevalue(f"{kind}_uri")}
        case "real-nessie":
            return {
                "uri": request.getfixturevalue("nessie_uri"),
                "view-endpoints-supported": "true",
            }
        case _ if kind in SERVICES:
            return {"uri": request.getfixturevalue("service").url, **SERVICES[kind].settings}
        case "glue":
            return {
                "type": "glue",
                "glue.endpoint": request.getfixturevalue("moto_endpoint"),
                "glue.region": REGION,
                "glue.access-key-id": "admin",
                "glue.secret-access-key": KEYS["admin"],
                **warehouse,
            }


def adapt_pyiceberg_to_hive_4(patch):
    """PyIceberg makes two calls that Hive 4.0.1 has removed. Send their successors instead."""
    from hive_metastore.ThriftHiveMetastore import Client
    from hive_metastore.ttypes import GetTableRequest, GetTablesRequest

    def get_table(client, dbname, tbl_name):
        return client.get_table_req(GetTableRequest(dbname, tbl_name)).table

    def get_tables(client, dbname, tbl_names):
        return client.get_table_objects_by_name_req(GetTablesRequest(dbname, tbl_names)).tables

    patch.setattr(Client, "get_table", get_table)
    patch.setattr(Client, "get_table_objects_by_name", get_tables)


@pytest.fixture(
    params=[
        "sqlite",
        "sqlalchemy",
        *(
            pytest.param(k, marks=pytest.mark.servers)
            for k in (
                "postgres",
                "rest",
                "served",
                "hive",
                "hive3",
                "hive4",
                "glue",
                *SERVICES,
            )
        ),
    ]
)
def kind(request):
    """A module about one back end overrides this."""
    return request.param


@pytest.fixture
def backend(kind, request, tmp_path):
    with ExitStack() as cleanup:
        if kind == "hive4":
            adapt_pyiceberg_to_hive_4(cleanup.enter_context(pytest.MonkeyPatch.context()))
        family = "hive" if kind.startswith("hive") else kind
        lacks = {"rest": JAVA_LACKS, "real-nessie": NESSIE_LACKS}.get(kind, {})
        lacks = JAVA_LACKS | SERVICES[kind].lacks if kind in SERVICES else lacks
        yield Backend(family, properties_of(kind, request, tmp_path), cleanup, lacks)


@pytest.fixture
def service(kind, rest_uri):
    with imitating(kind, rest_uri) as proxy:
        yield proxy


@pytest.fixture(scope="session")
def nessie_uri(tmp_path_factory, s3):
    with nessie_server(tmp_path_factory.mktemp("nessie"), s3) as uri:
        yield uri


@pytest.hookimpl(wrapper=True)
def pytest_pyfunc_call(pyfuncitem):
    """On a service that lacks what a test `needs`, the test must end in an error that says so."""
    needed = [feature for mark in pyfuncitem.iter_markers("needs") for feature in mark.args]
    lacks = getattr(pyfuncitem.funcargs.get("backend"), "lacks", {})
    if not (refusals := [lacks[feature] for feature in needed if feature in lacks]):
        return (yield)
    with pytest.raises(fb.FloebergError, match="|".join(refusals)):
        yield
    return True


@pytest.fixture
def catalog(backend):
    return backend.open()


@pytest.fixture
def namespace(catalog):
    name = unique("ns")
    catalog.create_namespace(name)
    return name


@pytest.fixture
def name(namespace):
    """The name of a table that does not exist yet."""
    return f"{namespace}.events"
