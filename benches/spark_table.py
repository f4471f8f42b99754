"""A table that Spark wrote, with the orders of `planning_table` and a file for each hour."""

import shutil
from dataclasses import dataclass

from benches.harness import CACHE

_OTHER_COLUMNS = ["id * 7", "md5(string(id))", "id / 3", "int(id % 1000)", "hex(id)"] * 3


@dataclass(frozen=True)
class SparkTable:
    files: int = 4000
    commits: int = 8

    @property
    def _warehouse(self):
        return CACHE / f"spark-{self.files}-{self.commits}"

    def metadata_file(self):
        return str(self._warehouse / "db/orders/metadata" / f"v{self.commits + 1}.metadata.json")

    def is_written(self):
        return (self._warehouse / "written").exists()

    def write(self, spark):
        shutil.rmtree(self._warehouse, ignore_errors=True)
        spark.add_catalog("bench", type="hadoop", warehouse=self._warehouse)
        others = ", ".join(f"{value} AS c{n}" for n, value in enumerate(_OTHER_COLUMNS))
        rows = f"""
            SELECT 1000 * (id DIV 2) + 899 * (id % 2) AS order_id,
                timestamp_seconds(1704067200 + 1800 * id) AS ts, id % 977 AS customer_id,
                char(65 + id % 26) AS country, id / 7 AS amount, {others}
        """
        spark.sql(
            "CREATE TABLE bench.db.orders USING iceberg PARTITIONED BY (hours(ts)) "
            f"AS {rows} FROM range(0)"
        )
        step = 2 * self.files // self.commits
        for first in range(0, 2 * self.files, step):
            spark.sql(f"INSERT INTO bench.db.orders {rows} FROM range({first}, {first + step})")
        (self._warehouse / "written").touch()
