"""A damaged table gives an error that names the file, and never fewer or other rows."""

import os
import random
import shutil
from pathlib import Path

import fastavro
import pyarrow as pa
import pytest

import floeberg as fb
from tests.support.scans import raises_naming, selected

LIVE = [2, 4, 5, 7, 8]
PARTS = [
    "metadata",
    "list",
    "manifest",
    "delete manifest",
    "parquet",
    "avro",
    "positions",
    "keys",
    "puffin",
]


@pytest.fixture
def files(make):
    """The path of one file of each kind. The Avro files have a block for each record."""
    made = make({"id": "int"}, block=1)
    data = [made.data_file({"id": [0, 1, 2]}), made.data_file({"id": [3, 4, 5]})]
    data.append(made.data_file({"id": [6, 7, 8]}, format="avro", block=1))
    made.commit(*data)
    deletes = [made.position_deletes({data[0]: [0]}), made.equality_deletes({"id": [1, 6]})]
    made.commit(*deletes)
    made.metadata["format-version"] = 3
    made.commit(*(vectors := made.deletion_vectors({data[1]: [0]})))
    _, delete_manifest, manifest = made.manifest_paths
    paths = [made.save(), made.manifest_list, manifest, delete_manifest]
    paths += [file.path for file in (data[0], data[2], *deletes, *vectors)]
    assert selected(fb.open_table(paths[0])) == LIVE
    fb.clear_cache()
    return dict(zip(PARTS, map(Path, paths), strict=True))


def read(files):
    fb.clear_cache()
    return sorted(fb.open_table(str(files["metadata"])).scan().to_arrow()["id"].to_pylist())


def block_starts(path):
    with open(path, "rb") as source:
        return [block.offset for block in fastavro.block_reader(source)]


@pytest.mark.parametrize("part", PARTS)
def test_a_missing_file(files, part):
    files[part].unlink()
    with raises_naming(fb.FloebergError, files[part]):
        read(files)


@pytest.mark.parametrize("part", PARTS)
def test_a_file_cut_anywhere(files, part):
    path, whole = files[part], files[part].read_bytes()
    # A vector is read by its offset, so the Puffin footer after it may be lost without harm.
    end = whole.index(b"PFA1", 4) if part == "puffin" else len(whole)
    boundaries = block_starts(path) if part == "list" else []
    for length in sorted({*range(0, end, end // 40 or 1), *range(end - 20, end)} - {*boundaries}):
        path.write_bytes(whole[:length])
        with raises_naming(fb.CorruptFileError, path):
            read(files)


@pytest.mark.parametrize("part", ["manifest", "delete manifest", "avro"])
def test_a_file_cut_at_a_block_boundary(files, part):
    for length in reversed(block_starts(files[part])):
        os.truncate(files[part], length)
        with raises_naming(fb.CorruptFileError, files[part]):
            read(files)


@pytest.mark.parametrize("where", ["true", "id = 8", "id > 0"])
@pytest.mark.parametrize("action", ["plan_files", "count"])
def test_a_cut_manifest_is_noticed_by_every_plan_though_it_was_cached(files, where, action):
    table = fb.open_table(str(files["metadata"]))
    getattr(table.scan(where), action)()
    os.truncate(files["manifest"], block_starts(files["manifest"])[-1])
    with raises_naming(fb.CorruptFileError, files["manifest"]):
        getattr(table.scan(where), action)()


def test_a_manifest_list_cut_after_its_header(files, tmp_path):
    os.truncate(files["list"], block_starts(files["list"])[0])
    with raises_naming(fb.CorruptFileError, files["list"]):
        read(files)
    catalog = fb.load_catalog(warehouse=str(tmp_path / "lake"))
    catalog.create_namespace("db")
    table = catalog.register_table("db.t", str(files["metadata"]))
    with raises_naming(fb.CorruptFileError, files["list"]):
        table.append({"id": [9]})
    assert catalog.load_table("db.t").metadata_location == str(files["metadata"])


def test_a_manifest_list_short_of_its_summary_is_a_warning(make):
    made = make({"id": "int"}, block=1)
    made.append({"id": [0]})
    made.append({"id": [1]})
    os.truncate(made.manifest_list, block_starts(made.manifest_list)[1])
    for _ in "cold", "cached":
        with pytest.warns(fb.FloebergWarning, match=os.path.basename(made.manifest_list)):
            assert made.open().scan().to_arrow()["id"].to_pylist() == [1]


@pytest.mark.filterwarnings("error")
def test_a_table_that_was_emptied_is_not_damaged(make):
    made = make({"id": "int"})
    made.commit(remove=made.append({"id": [0]}))
    assert selected(made.open()) == []
    made.commit()
    assert selected(made.open()) == []


def test_a_damaged_vector_fails_its_checksum(files):
    path, whole = files["puffin"], files["puffin"].read_bytes()
    for at in range(4, whole.index(b"PFA1", 4)):
        path.write_bytes(whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :])
        with raises_naming(fb.CorruptFileError, path):
            read(files)


def test_two_vectors_for_one_file(make):
    made = make({"id": "int"}, version=3)
    (file,) = made.append({"id": [0, 1, 2]})
    made.commit(*made.deletion_vectors({file: [0]}), *made.deletion_vectors({file: [1]}))
    with raises_naming(fb.CorruptFileError, file.path):
        made.open().scan().to_arrow()


def test_an_equality_delete_file_without_its_key(make):
    made = make({"id": "int", "key": "int"})
    made.append({"id": [0], "key": [None]})
    made.commit(deletes := made.equality_deletes({"id": [5]}, keys=["key"]))
    with raises_naming(fb.CorruptFileError, deletes.path):
        made.open().scan().to_arrow()


@pytest.mark.parametrize(
    ("part", "other"),
    [
        ("manifest", "list"),
        ("list", "manifest"),
        ("manifest", "parquet"),
        ("positions", "keys"),
        ("metadata", "list"),
    ],
)
def test_a_file_of_another_kind(files, part, other):
    shutil.copy(files[other], files[part])
    with raises_naming(fb.CorruptFileError, files[part]):
        read(files)


@pytest.mark.filterwarnings("ignore::floeberg.FloebergWarning")
@pytest.mark.parametrize("part", PARTS)
def test_changed_bytes_raise_nothing_but_floeberg_errors(files, part):
    """Other writers' files have few checksums, so some changed bytes are not detected."""
    rng, whole, refused = random.Random(part), files[part].read_bytes(), 0
    for _ in range(60):
        at = rng.randrange(len(whole))
        files[part].write_bytes(
            whole[:at] + bytes([rng.choice([0, 1, 127, 128, 255])]) + whole[at + 1 :]
        )
        folder = str(files["metadata"].parents[1])
        fb.clear_cache()
        try:
            # `relocate` keeps a changed path from leading out of the folder.
            fb.open_table(str(files["metadata"]), relocate={folder: folder}).scan().to_arrow()
        except fb.InternalError:
            raise
        except fb.FloebergError:
            refused += 1
    assert refused


def test_a_panic_is_not_called_damage(catalog):
    table = catalog.write("db.t", {"id": [1], "v": [1]})
    # No public call is known to panic. This mask is too short for its rows.
    gaps = [("v", pa.array([], pa.bool_()))]
    source = table._state.files.upsert_rows(table.scan().to_arrow(), [1], gaps)
    with pytest.raises(fb.InternalError, match="floeberg") as raised:
        table._state.plan(table.current_snapshot()).match_keys(source)
    assert "damaged" not in str(raised.value)
