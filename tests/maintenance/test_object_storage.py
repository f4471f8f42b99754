"""The object storage layout, and data paths that several tables share."""

from pathlib import Path

import pyarrow.parquet as pq
import pytest
from pyiceberg.table.locations import load_location_provider

import floeberg as fb
from tests.support.maintenance import NOW, data_files, stray
from tests.support.tables import files_under, ids_of, pairs

HASHED = {"write.object-storage.enabled": "true"}
FLAT = {"write.object-storage.partitioned-paths": "false"}


def create(catalog, name, location, properties, **how):
    catalog.create_namespace_if_not_exists("db")
    schema = pairs(0).schema
    return catalog.create_table(f"db.{name}", schema, str(location), properties=properties, **how)


@pytest.mark.parametrize("is_shared", [False, True])
@pytest.mark.parametrize(
    ("partition_by", "settings"),
    [(None, {}), ("truncate(10, id)", {"format-version": 3}), ("truncate(10, id)", FLAT)],
)
def test_data_and_delete_files_go_where_java_puts_them(
    catalog, tmp_path, is_shared, partition_by, settings
):
    """PyIceberg has Java's hash, but does not name the table in a data path outside it."""
    properties = HASHED | settings | {"write.delete.mode": "merge-on-read"}
    properties |= {"write.data.path": f"{tmp_path}/wh/"} if is_shared else {}
    table = create(catalog, "t", tmp_path / "wh/ns/t", properties, partition_by=partition_by)
    table.append({"id": [1, 2]})
    table.delete("id = 1")
    paths = table.inspect.files()["file_path"].to_pylist()
    assert (len(paths), ids_of(table)) == (2, [2])
    oracle = load_location_provider(table.location(), HASHED | {"write.data.path": "D"})
    folder = "id_trunc_10=0/" if partition_by and settings is not FLAT else ""
    for path in paths:
        name = path[path.rindex("00000-") :]
        hashed = oracle.new_data_location(folder + name)[2:25]
        if is_shared:
            assert path == f"{tmp_path}/wh/{hashed}/ns/t/{folder}{name}"
        else:
            joint = "-" if settings is FLAT else "/"
            assert path == f"{table.location()}/data/{hashed}{joint}{folder}{name}"


@pytest.mark.parametrize("settings", [{}, FLAT])
def test_an_orphan_among_the_tables_own_hashes_is_found(catalog, tmp_path, settings):
    table = create(catalog, "t", tmp_path / "t", HASHED | settings, partition_by="id")
    table.append(pairs(1))
    orphan = stray(Path(data_files(table)[0].file_path).with_name("orphan.parquet"))
    assert table.maintenance.remove_orphans(NOW).paths == (orphan,)


@pytest.mark.parametrize("data_path", ["wh", "elsewhere", "wh/a/ns/t/data"])
def test_no_step_deletes_the_files_of_a_table_with_the_same_data_path(catalog, tmp_path, data_path):
    """Both tables' locations end in `ns/t`, so even the paths of their files look alike."""
    properties = HASHED | {"write.data.path": str(tmp_path / data_path)}
    ours, theirs = (create(catalog, n, tmp_path / f"wh/{n}/ns/t", properties) for n in "ab")
    theirs.append(pairs(9))
    ours.append(pairs(0))
    ours.overwrite(pairs(1))
    their_file = Path(data_files(theirs)[0].file_path)
    assert ours.maintenance.remove_orphans(NOW).paths == ()
    for folder in (tmp_path / data_path, their_file.parents[5], their_file.parent):
        if data_path.endswith("data"):
            assert ours.maintenance.remove_orphans(NOW, location=folder).paths == ()
        else:
            with pytest.raises(fb.InvalidArgumentError, match="other tables may share"):
                ours.maintenance.remove_orphans(NOW, location=folder)
    assert ours.maintenance.expire_snapshots(retain_last=1).data_files == 1
    catalog.purge_table("db.a")
    assert {path for path in files_under(tmp_path) if path.endswith("parquet")} == {str(their_file)}
    assert ids_of(theirs) == [9]


@pytest.mark.parametrize("settings", [{}, HASHED])
@pytest.mark.parametrize("step", ["expire", "purge"])
def test_a_file_adopted_from_elsewhere_in_the_warehouse_stays(catalog, tmp_path, settings, step):
    properties = settings | {"write.data.path": str(tmp_path / "wh")}
    table = create(catalog, "t", tmp_path / "wh/ns/t", properties)
    adopted = [tmp_path / f"wh/{folder}/a.parquet" for folder in ("ns/other/data", "prod/ns/t")]
    for path in adopted:
        path.parent.mkdir(parents=True)
        pq.write_table(pairs(9), path)
    table.add_files(adopted)
    table.append(pairs(0))
    if step == "expire":
        table.delete()
        table.maintenance.expire_snapshots(retain_last=1)
    else:
        catalog.purge_table("db.t")
    assert {*(tmp_path / "wh").rglob("*.parquet")} == {*adopted}
