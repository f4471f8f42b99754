"""Writes a small warehouse with this version of floeberg, for later versions to open.

    python -m tests.compatibility.warehouse

Do it once for each release, and never change an older one. Its archive holds the warehouse, each
snapshot's rows as Arrow files, and a folder that was loaded.
"""

import datetime as dt
import os
import shutil
import tarfile
import uuid
from decimal import Decimal
from pathlib import Path

import pyarrow as pa

import floeberg as fb

ARCHIVES = Path(__file__).with_name("warehouses")
# Metadata records absolute locations, so every archive is written, and unpacked, in one place.
HOME = Path("/tmp/floeberg-compatibility")
LAKE = HOME / "lake"
LANDING = HOME / "landing"
IDEMPOTENCY_KEY = "second-delivery"
CHECKPOINTS = {"orders": 41}
_COLUMNS = {
    "id": "long",
    "ts": "timestamptz",
    "user_id": "int",
    "price": "decimal(9, 2)",
    "token": "uuid",
    "tags": "list<string>",
    "place": "struct<city: string, height: double>",
}


def expected_file(snapshot_id):
    return HOME / "expected" / f"{snapshot_id}.arrow"


def _rows(*ids):
    return [
        {
            "id": n,
            "ts": dt.datetime(2024, 3, 4 + n % 2, 9, n, tzinfo=dt.timezone.utc),
            "user_id": None if n == 2 else 10 * n,
            "price": Decimal(n) / 4,
            "token": uuid.UUID(int=n),
            "tags": ["빙산"] * (n % 3),
            "place": {"city": "Lima", "height": n / 2},
        }
        for n in ids
    ]


def _write_table(catalog, version):
    modes = {f"write.{change}.mode": "merge-on-read" for change in ("delete", "update", "merge")}
    table = catalog.create_table(
        f"shop.v{version}",
        _COLUMNS,
        partition_by=["day(ts)"],
        sort_by=["id desc"],
        properties={"format-version": version, **(modes if version > 1 else {})},
    )
    table.append(_rows(1, 2, 3, 4))
    table.manage_snapshots().create_tag(table.current_snapshot().snapshot_id, "first").commit()
    table.update_spec().add_field("id", "bucket[2]").commit()
    table.append(_rows(5, 6), idempotency_key=IDEMPOTENCY_KEY)
    table.update_schema().rename_column("user_id", "customer_id").commit()
    table.delete("id = 3")
    table.upsert([{"id": 4, "customer_id": 7}], join_cols=["id"])
    table.manage_snapshots().create_branch(table.current_snapshot().snapshot_id, "tidy").commit()
    table.maintenance.compact(branch="tidy", rewrite_all=True)
    for snapshot in table.snapshots():
        rows = table.scan(snapshot_id=snapshot.snapshot_id).to_arrow().sort_by("id")
        with pa.ipc.new_file(expected_file(snapshot.snapshot_id), rows.schema) as out:
            out.write_table(rows)


def _write_live_table(catalog):
    """One table with all that floeberg keeps beside the format's own files, and a view of it."""
    catalog.create_namespace("live")
    properties = {"write.parquet.bloom-filter-enabled.column.id": True}
    table = catalog.create_table("live.t", {"id": "long", "x": "long"}, properties=properties)
    LANDING.mkdir()
    (LANDING / "first.csv").write_text("id,x\n" + "".join(f"{n},{n % 7}\n" for n in range(5000)))
    os.utime(LANDING / "first.csv", (1_700_000_000, 1_700_000_000))
    table.append(LANDING, new_only=True)
    changes = {"id": [0, 5000], "x": [None, 1], "op": ["d", "c"]}
    table.apply_changes(changes, "id", op="op", checkpoint=CHECKPOINTS)
    table.maintenance.compact(strategy="cluster", cluster_by=["id", "x"])
    table.maintenance.compute_statistics()
    table.maintenance.expire_snapshots(retain_last=1)
    table.maintenance.build_index()
    catalog.create_view("live.ones", "SELECT id FROM live.t WHERE x = 1")


def _anonymous(member):
    return member.replace(uid=0, gid=0, uname="", gname="", deep=False)


def main():
    (HOME / "expected").mkdir(parents=True)
    with fb.load_catalog(warehouse=LAKE) as catalog:
        catalog.create_namespace("shop", {"comment": "kept for good"})
        for version in 1, 2, 3:
            _write_table(catalog, version)
        _write_live_table(catalog)
    ARCHIVES.mkdir(exist_ok=True)
    with tarfile.open(ARCHIVES / f"{fb.__version__}.tar.xz", "x:xz") as archive:
        for part in sorted(HOME.iterdir()):
            archive.add(part, part.name, filter=_anonymous)
    shutil.rmtree(HOME)


if __name__ == "__main__":
    main()
