from contextlib import ExitStack
from dataclasses import dataclass

import pytest

import floeberg as fb
from tests.servers.cloud import KEYS, REGION
from tests.support.racing import unique


@dataclass
class Backend:
    kind: str
    properties: dict
    cleanup: ExitStack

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
        case "glue":
            return {
                "type": "glue",
                "glue.endpoint": request.getfixturevalue("moto_endpoint"),
                "glue.region": REGION,
                "glue.access-key-id": "admin",
                "glue.secret-access-key": KEYS["admin"],
                **warehouse,
            }


@pytest.fixture(
    params=[
        "sqlite",
        "sqlalchemy",
        *(
            pytest.param(k, marks=pytest.mark.servers)
            for k in ("postgres", "rest", "served", "hive", "glue")
        ),
    ]
)
def kind(request):
    """A module about one back end overrides this."""
    return request.param


@pytest.fixture
def backend(kind, request, tmp_path):
    with ExitStack() as cleanup:
        yield Backend(kind, properties_of(kind, request, tmp_path), cleanup)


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
