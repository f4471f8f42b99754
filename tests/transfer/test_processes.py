"""Copies and relocations that are killed, and copies to and from real servers."""

import os
import shutil
import signal
import subprocess
import sys
import time
from datetime import timedelta

import pytest

import floeberg as fb
from tests.servers.cloud import BUCKET
from tests.support.racing import unique
from tests.support.tables import data_files, head, ids_of, pairs, settings_of
from tests.support.transfers import (
    assert_others_read,
    assert_stands_alone,
    history_of,
    with_history,
)

pytestmark = pytest.mark.servers


def kill_once(program, has_begun):
    """Run a program that hangs before it can finish, and kill it as soon as it has got that far."""
    with subprocess.Popen([sys.executable, "-c", f"import floeberg as fb; {program}"]) as child:
        try:
            while not has_begun():
                assert child.poll() is None
                time.sleep(0.005)
        finally:
            child.kill()
    assert child.returncode == -signal.SIGKILL


def block(path):
    """Put a pipe in a file's place, so that opening it hangs. Returns a function to undo that."""
    aside = shutil.move(path, f"{path}.aside")
    os.mkfifo(path)
    return lambda: os.replace(aside, path)


def test_a_killed_copy_is_finished_by_a_repeat(catalog, warehouse, tmp_path):
    rows = {"id": [*range(80)], "v": [str(number // 2) for number in range(80)]}
    settings = settings_of(2, "merge-on-read")
    table = catalog.write("db.t", rows, partition_by="v", properties=settings)
    table.delete("id in (0, 10, 20)")
    folder, unblock = tmp_path / "backup", block(min(data_files(table)))
    kill_once(
        f"fb.load_catalog(warehouse={str(warehouse)!r})"
        f".copy_table('db.t', fb.load_catalog(warehouse={str(folder)!r}))",
        lambda: len([*folder.glob("db/t/data/*/*.parquet")]) >= 20,
    )
    unblock()
    backup = fb.load_catalog(warehouse=folder)
    assert not backup.table_exists("db.t")
    assert 1 <= catalog.copy_table("db.t", backup).copied_files <= 20
    copy = backup.load_table("db.t")
    copy.maintenance.remove_orphans(timedelta(0))
    assert [*folder.rglob("*.partial")] == []
    assert history_of(copy) == history_of(table)
    assert_stands_alone(copy, folder)


def test_a_killed_relocation_is_finished_by_a_repeat(catalog, warehouse, tmp_path):
    before = {name: history_of(with_history(catalog, 2, name)) for name in ("db.a", "db.b")}
    folder = shutil.move(warehouse, tmp_path / "moved")
    unblock = block(min(folder.glob("db/b/data/*/*-deletes.parquet")))
    kill_once(
        f"fb.load_catalog(warehouse={str(folder)!r}).relocate()",
        lambda: [*folder.glob("db/b/data/*/*-moved-*")],
    )
    unblock()
    moved = fb.load_catalog(warehouse=folder)
    assert {name: history_of(moved.load_table(name)) for name in before} == before
    assert moved.relocate().tables == ["db.b"]
    assert {name: history_of(moved.load_table(name)) for name in before} == before
    assert_stands_alone(moved.load_table("db.b"), folder)


def test_to_s3_and_back(catalog, warehouse, tmp_path, s3):
    table = with_history(catalog, 2)
    table.append(
        {"id": [*range(10, 30)], "v": ["big"] * 20, "blob": [*map(os.urandom, [2**20] * 20)]},
        evolve=True,
    )
    folder = f"s3://{BUCKET}/{unique('backup')}"
    uri = f"sqlite:///{tmp_path}/cloud.db"
    cloud = fb.load_catalog(type="sql", uri=uri, warehouse=folder, **s3.properties())
    assert catalog.copy_table("db.t", cloud).location == f"{folder}/db/t"
    table.delete("id = 1")
    assert catalog.copy_table("db.t", cloud).copied_files == 0
    expected, rows = history_of(table), table.scan().to_arrow().sort_by("id")
    shutil.rmtree(warehouse)
    restored = fb.load_catalog(warehouse=tmp_path / "restored")
    cloud.copy_table("db.t", restored)
    table = restored.load_table("db.t")
    assert history_of(table) == expected
    assert table.scan().to_arrow().sort_by("id") == rows
    assert_stands_alone(table, tmp_path / "restored")


@pytest.mark.parametrize("server", ["served_uri", "rest_uri"])
def test_to_a_rest_catalog(catalog, request, server):
    table = with_history(catalog, 2, name := f"{unique('copied')}.t")
    rest = fb.load_catalog(type="rest", uri=request.getfixturevalue(server))
    catalog.copy_table(name, rest)
    table.upgrade_table_version(3).update_schema().add_column("extra", "long").commit()
    table.update_spec().remove_field("v").commit()
    table.append(pairs(7))
    table.delete("id = 1")
    table.manage_snapshots().remove_tag("first").create_tag(head(table), "last").commit()
    table.maintenance.expire_snapshots(retain_last=1)
    assert catalog.copy_table(name, rest).new_snapshots == 1
    assert not catalog.copy_table(name, rest).changed
    copy = rest.load_table(name)
    assert history_of(copy) == history_of(table)
    assert_others_read(copy, [3, 5, 6, 7])
    copy.append(pairs(8))
    with pytest.raises(fb.TableAlreadyExistsError, match="commits of its own"):
        catalog.copy_table(name, rest)
    assert ids_of(rest.load_table(name)) == [3, 5, 6, 7, 8]
