"""Spark with Iceberg Java, on loopback, sharing an SQLite catalog with floeberg."""

import json
import os
import sys
import uuid
from pathlib import Path
from unittest import mock

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import floeberg as fb
from tests.servers.jars import ICEBERG_VERSION, SQLITE_JDBC, classpath, compiled, jars

RUNTIME = f"org.apache.iceberg:iceberg-spark-runtime-4.1_2.13:{ICEBERG_VERSION}"
_EXTENSIONS = "org.apache.iceberg.spark.extensions.IcebergSparkSessionExtensions"

_JVM_OPTIONS = "-Xms1g -Duser.timezone=UTC"
# In tests, tables are tiny and the JVM lives for a minute, so compiling costs more than it saves.
_UNCOMPILED = {
    "spark.driver.extraJavaOptions": f"{_JVM_OPTIONS} -XX:TieredStopAtLevel=1 -XX:+UseSerialGC",
    "spark.sql.codegen.wholeStage": "false",
    "spark.sql.codegen.factoryMode": "NO_CODEGEN",
}
_SETTINGS = {
    "spark.master": "local[2]",
    "spark.driver.host": "127.0.0.1",
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.driver.memory": "2g",
    "spark.log.level": "ERROR",
    "spark.ui.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
    "spark.default.parallelism": "1",
    "spark.sql.shuffle.partitions": "1",
    "spark.sql.adaptive.enabled": "false",
    "spark.sql.artifact.isolation.enabled": "false",
    "spark.sql.session.timeZone": "UTC",
    "spark.sql.extensions": _EXTENSIONS,
    "spark.sql.defaultCatalog": "default",
    # Iceberg loads a table by its path through the catalog of this name.
    "spark.sql.catalog.default_iceberg": "org.apache.iceberg.spark.SparkCatalog",
    "spark.sql.catalog.default_iceberg.type": "hadoop",
    "spark.sql.catalog.default_iceberg.cache-enabled": "false",
}


class Spark:
    """One Spark session. Its current catalog is the one that `catalog` opens with floeberg.

    A `table` argument is a name in that catalog, or any table on local disk: an object with a
    `metadata_location`, or the path of a metadata file.
    """

    def __init__(self, folder, *, timed=False):
        self._folder = folder
        self.warehouse = folder / "warehouse"
        self.warehouse.mkdir()
        self.session = _start(folder, self.warehouse, {} if timed else _UNCOMPILED)
        self.jvm = self.session._jvm
        self.sql("CREATE NAMESPACE db")

    @property
    def catalog(self):
        return fb.load_catalog(warehouse=str(self.warehouse))

    def new_name(self):
        """An unused table name, in a namespace that exists."""
        return f"db.t_{uuid.uuid4().hex[:12]}"

    def add_catalog(self, name, **properties):
        """Make another Iceberg catalog known, so that SQL can say `name.namespace.table`."""
        for key, value in _catalog_settings(name, properties).items():
            self.session.conf.set(key, value)

    def sql(self, *statements):
        """Run statements in order. Returns the last one's DataFrame."""
        return [self.session.sql(statement) for statement in statements][-1]

    def query(self, statement):
        return self.sql(statement).toArrow()

    def frame(self, table, snapshot_id=None, *, metadata_table=None):
        """A DataFrame of the table, or of one of its metadata tables such as `files`."""
        reader = self.session.read.format("iceberg")
        if snapshot_id is not None:
            reader = reader.option("versionAsOf", str(snapshot_id))
        suffix = f"#{metadata_table}" if metadata_table else ""
        return reader.load(self.metadata_location(table) + suffix)

    def rows(self, table, snapshot_id=None, *, where=None, columns=None):
        """The rows as Arrow, at a snapshot and in its schema, or else as they are now."""
        frame = self.frame(table, snapshot_id)
        frame = frame.where(where) if where else frame
        return (frame.selectExpr(*columns) if columns else frame).toArrow()

    def metadata_location(self, table):
        location = str(getattr(table, "metadata_location", table))
        if "/" in location:
            return location
        return self.java_table(location).operations().current().metadataFileLocation()

    def java_table(self, name):
        """The `org.apache.iceberg.Table` of that name, freshly loaded."""
        return self._java_catalog().loadTable(self._identifier(name))

    def java_create(self, name, schema, spec=(), properties=None):
        """Create a table from the JSON forms of a schema and of a list of partition fields."""
        iceberg = self.jvm.org.apache.iceberg
        parsed = iceberg.SchemaParser.fromJson(json.dumps(schema))
        fields = json.dumps({"spec-id": 0, "fields": list(spec)})
        partitioning = iceberg.PartitionSpecParser.fromJson(parsed, fields)
        self._java_catalog().createTable(
            self._identifier(name), parsed, partitioning, properties or {}
        )

    def java_append(self, name, rows):
        """Append an Arrow table with Java's generic writer, which has every Iceberg type."""
        self.jvm.SparkGenerics.append(self.java_table(name), self._staged(rows))

    def java_delete_keys(self, name, keys):
        """Commit an Arrow table as equality deletes on all its columns."""
        self.jvm.SparkGenerics.deleteKeys(
            self.java_table(name), self._staged(keys), keys.column_names
        )

    def java_rows(self, table, snapshot_id=None):
        """Like `rows`, by Java's generic reader."""
        target = self._scratch_file()
        snapshot = None if snapshot_id is None else str(snapshot_id)
        names = list(self.jvm.SparkGenerics.read(self.metadata_location(table), snapshot, target))
        if not os.path.exists(target):
            return pa.table({name: [] for name in names})
        return pq.read_table(target).rename_columns(names)

    def stop(self):
        gateway = self.session.sparkContext._gateway
        self.session.stop()
        gateway.shutdown()
        gateway.proc.kill()
        gateway.proc.wait()

    def _java_catalog(self):
        util = self.jvm.org.apache.iceberg.spark.Spark3Util
        return util.loadIcebergCatalog(self.session._jsparkSession, "default")

    def _identifier(self, name):
        return self.jvm.org.apache.iceberg.catalog.TableIdentifier.parse(name)

    def _scratch_file(self):
        return str(self._folder / f"{uuid.uuid4()}.parquet")

    def _staged(self, rows):
        path = self._scratch_file()
        pq.write_table(rows, path)
        return path


def _catalog_settings(name, properties):
    prefix = f"spark.sql.catalog.{name}"
    settings = {prefix: "org.apache.iceberg.spark.SparkCatalog", f"{prefix}.cache-enabled": "false"}
    return settings | {f"{prefix}.{key}": str(value) for key, value in properties.items()}


def _start(folder, warehouse, overrides):
    import pyspark
    from pyspark.sql import SparkSession

    libraries = jars(RUNTIME, SQLITE_JDBC)
    hadoop = sorted((Path(pyspark.__file__).parent / "jars").glob("hadoop-client-*.jar"))
    generics = compiled(Path(__file__).with_name("SparkGenerics.java"), libraries + hadoop)
    catalog = {
        "type": "jdbc",
        "uri": f"jdbc:sqlite:{warehouse / 'catalog.db'}",
        "jdbc.busy_timeout": 30_000,
        "jdbc.schema-version": "V1",
        "warehouse": warehouse,
    }
    settings = _SETTINGS | _catalog_settings("default", catalog)
    settings |= {
        "spark.driver.extraClassPath": classpath([*libraries, generics]),
        "spark.driver.extraJavaOptions": _JVM_OPTIONS,
        "spark.local.dir": str(folder / "local"),
        "spark.sql.warehouse.dir": str(folder / "unused"),
        "spark.sql.catalog.default_iceberg.warehouse": str(folder / "unused"),
    }
    environment = {
        "SPARK_LOCAL_IP": "127.0.0.1",
        "SPARK_LOCAL_HOSTNAME": "localhost",
        "PYSPARK_PYTHON": sys.executable,
        "AWS_EC2_METADATA_DISABLED": "true",
    }
    with mock.patch.dict(os.environ, environment):
        return SparkSession.builder.config(map=settings | overrides).getOrCreate()


@pytest.fixture(scope="session")
def spark(tmp_path_factory):
    """Tests that use it are marked `servers`."""
    started = Spark(tmp_path_factory.mktemp("spark"))
    yield started
    started.stop()
