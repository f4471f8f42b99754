"""The servers that run on the JVM: Iceberg's REST catalog, the Hive Metastore and HDFS."""

from contextlib import contextmanager
from pathlib import Path

from tests.servers.jars import ICEBERG_VERSION, SQLITE_JDBC, classpath, compiled, jars
from tests.servers.process import HOST, free_ports, listening, serving

_HADOOP_VERSION = "3.4.2"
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
    """Yields the metastore's URI. Its warehouse is on local disk."""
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
def hdfs_server(folder):
    """Yields the file system's URI."""
    libraries = jars(
        f"org.apache.hadoop:hadoop-client-minicluster:{_HADOOP_VERSION}",
        "junit:junit:4.13.2",
        "org.mockito:mockito-core:4.11.0",
    )
    [port] = free_ports(1)
    with serving(
        java_command("HdfsServer", libraries + hadoop(), port), folder, (folder / "ready").exists
    ):
        yield f"hdfs://{HOST}:{port}"


def hadoop():
    clients = [f"org.apache.hadoop:hadoop-client-{p}:{_HADOOP_VERSION}" for p in ("api", "runtime")]
    return jars(*clients, transitive=True)


def java_command(name, libraries, *arguments):
    classes = compiled(Path(__file__).parent / "java" / f"{name}.java", libraries)
    path = classpath([classes, *libraries])
    return ["java", *_QUICK_START, "-cp", path, name, *map(str, arguments)]
