"""Nessie's own server, with its versions in memory and its warehouse in S3."""

from contextlib import contextmanager

from tests.servers.cloud import BUCKET, KEYS, REGION
from tests.servers.jars import jars
from tests.servers.process import HOST, conda_programs, free_ports, listening, serving

# Maven Central has no later release as a program that runs by itself.
_RUNNER = "org.projectnessie.nessie:nessie-quarkus:0.99.0:runner"


@contextmanager
def nessie_server(folder, s3):
    """Yields the URI of its Iceberg endpoint. It signs its clients' requests to S3."""
    port, management = free_ports(2)
    store = "nessie.catalog.service.s3.default-options"
    settings = {
        "quarkus.http.host": HOST,
        "quarkus.http.port": port,
        "quarkus.management.host": HOST,
        "quarkus.management.port": management,
        "quarkus.otel.sdk.disabled": "true",
        "nessie.catalog.default-warehouse": "lake",
        "nessie.catalog.warehouses.lake.location": f"s3://{BUCKET}/nessie",
        f"{store}.endpoint": s3.endpoint,
        f"{store}.region": REGION,
        f"{store}.path-style-access": "true",
        f"{store}.access-key": "urn:nessie-secret:quarkus:keys",
        "keys.name": "admin",
        "keys.secret": KEYS["admin"],
    }
    flags = [f"-D{key}={value}" for key, value in settings.items()]
    java = conda_programs("openjdk=21") / "java"
    command = [java, "-XX:TieredStopAtLevel=1", "-Xmx1g", *flags, "-jar", *jars(_RUNNER)]
    with serving(command, folder, lambda: listening(port) and listening(management)):
        yield f"http://{HOST}:{port}/iceberg"
