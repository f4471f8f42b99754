"""The servers that run on the JVM: Iceberg's REST catalog, Hive Metastores, Unity and HDFS."""

from contextlib import contextmanager
from pathlib import Path

from tests.servers.jars import ICEBERG_VERSION, SQLITE_JDBC, classpath, compiled, jars
from tests.servers.process import HOST, free_ports, listening, serving

_HADOOP_VERSION = "3.4.2"
_STANDALONE_HIVE = {
    3: "org.apache.hive:hive-standalone-metastore:3.1.3",
    4: "org.apache.hive:hive-standalone-metastore-server:4.0.1",
}
_QUICK_START = ["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Xmx1g"]


@contextmanager
def rest_server(folder, *, timed=False):
    """Yields the catalog's URI. Its warehouse is on local disk. `timed` turns all compilers on."""
    libraries = jars(
        f"org.apache.iceberg:iceberg-core:{ICEBERG_VERSION}",
        f"org.apache.iceberg:iceberg-core:{ICEBERG_VERSION}:tests",
        "org.eclipse.jetty.ee10:jetty-ee10-servlet:12.1.12",
        SQLITE_JDBC,
        transitive=True,
    )
    [port] = free_ports(1)
    command = java_command("RestServer", libraries + hadoop(), port, f"file://{folder}/warehouse")
    command = [word for word in command if not (timed and word in _QUICK_START)]
    with serving(command, folder, lambda: listening(port)):
        yield f"http://{HOST}:{port}"


@contextmanager
def hive_server(folder):
    """Yields the URI of a metastore 2.3. Its warehouse is on local disk."""
    unused = [
        "org.apache.hbase:*",
        "co.cask.tephra:*",
        "org.apache.hadoop:*",
        "org.apache.parquet:*",
        "org.eclipse.jetty.aggregate:*",
        "org.eclipse.jetty.orbit:*",
        "org.apache.hive.shims:hive-shims-scheduler",
        "org.apache.logging.log4j:log4j-web",
        "org.pentaho:*",
    ]
    libraries = jars("org.apache.hive:hive-metastore:2.3.10", transitive=True, exclude=unused)
    libraries += jars("org.apache.hive:hive-exec:2.3.10:core")
    [port] = free_ports(1)
    command = java_command("HiveServer", libraries + hadoop(), port, f"file://{folder}/warehouse")
    with serving(command, folder, lambda: listening(port)):
        yield f"thrift://{HOST}:{port}"


@contextmanager
def standalone_hive_server(folder, major):
    """Yields the URI of a metastore 3 or 4, with separate managed and external warehouses."""
    unused = [
        "com.cronutils:*",
        "com.nimbusds:*",
        "io.grpc:*",
        "io.netty:*",
        "jline:*",
        "org.apache.curator:*",
        "org.apache.datasketches:*",
        "org.apache.hadoop:*",
        "org.apache.orc:*",
        "org.apache.zookeeper:*",
        "org.pac4j:*",
        "sqlline:*",
    ]
    # Hive expects this from Hadoop, whose client jars have it under another name.
    collections = "commons-collections:commons-collections:3.2.2"
    libraries = jars(_STANDALONE_HIVE[major], collections, transitive=True, exclude=unused)
    libraries += hadoop() + _minicluster()  # Hive 4 names an exception of the HDFS server.
    [port] = free_ports(1)
    command = java_command("StandaloneHiveServer", libraries, port, major, f"file://{folder}")
    with serving(command, folder, lambda: listening(port)):
        yield f"thrift://{HOST}:{port}"


@contextmanager
def unity_server(folder):
    """Yields two URLs of one Unity Catalog. The Iceberg endpoint under the second is read-only."""
    unused = [
        "com.amazonaws:*",
        "com.google.api.grpc:*",
        "com.google.cloud.opentelemetry:*",
        "dev.cel:*",
        "io.grpc:*",
        "io.netty:netty-all",
        "io.netty:netty-codec",
        "io.netty:netty-tcnative-boringssl-static",
        "io.opentelemetry:*",
        "io.projectreactor.netty:*",
        "org.conscrypt:*",
        "org.postgresql:*",
    ]
    libraries = jars(
        "io.unitycatalog:unitycatalog-server:0.8.0",
        # Unity asks for 1.41.1 of these two, which not every Maven repository has.
        "com.linecorp.armeria:armeria:1.40.0",
        "com.linecorp.armeria:armeria-prometheus1:1.36.0",
        transitive=True,
        exclude=unused,
    )
    ports = free_ports(2)
    command = java_command("UnityServer", libraries, *ports, folder)
    with serving(command, folder, lambda: all(map(listening, ports))):
        yield [f"http://{HOST}:{port}/api/2.1/unity-catalog" for port in ports]


@contextmanager
def hdfs_server(folder):
    """Yields the file system's URI."""
    [port] = free_ports(1)
    command = java_command("HdfsServer", _minicluster() + hadoop(), port)
    with serving(command, folder, (folder / "ready").exists):
        yield f"hdfs://{HOST}:{port}"


def _minicluster():
    return jars(
        f"org.apache.hadoop:hadoop-client-minicluster:{_HADOOP_VERSION}",
        "junit:junit:4.13.2",
        "org.mockito:mockito-core:4.11.0",
    )


def hadoop():
    clients = [f"org.apache.hadoop:hadoop-client-{p}:{_HADOOP_VERSION}" for p in ("api", "runtime")]
    return jars(*clients, transitive=True)


def java_command(name, libraries, *arguments):
    classes = compiled(Path(__file__).parent / "java" / f"{name}.java", libraries)
    path = classpath([classes, *libraries])
    return ["java", *_QUICK_START, "-cp", path, name, *map(str, arguments)]
